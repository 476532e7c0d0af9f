package typed

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"s3-loader/internal/jsonscan"
)

// maxNameLength is Glue's limit for a column, in bytes.
const maxNameLength = 255

// alphabet says which characters a name keeps, and which of them show where a word begins.
type alphabet struct{ keeps, isUpper, isLower, isDigit func(rune) bool }

func between(first, last rune) func(rune) bool {
	return func(r rune) bool { return first <= r && r <= last }
}

var ascii = alphabet{
	keeps:   func(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' },
	isUpper: between('A', 'Z'), isLower: between('a', 'z'), isDigit: between('0', '9'),
}

// SnakeCase turns orderPlaced into order_placed, as the Lake Loader names a property.
// It has _ for each character but the letters and digits of ASCII.
func SnakeCase(text string) string { return ascii.snakeCase(text) }

// snakeCase is in lower case, and has _ for each character that it does not keep.
func (a alphabet) snakeCase(text string) string {
	var name []rune
	runes := []rune(text)
	for i, r := range runes {
		if i > 0 && a.isUpper(r) {
			before := runes[i-1]
			endsCapitals := a.isUpper(before) && i+1 < len(runes) && a.isLower(runes[i+1])
			if a.isLower(before) || a.isDigit(before) || endsCapitals {
				name = append(name, '_')
			}
		}
		r = unicode.ToLower(r)
		if !a.keeps(r) {
			r = '_'
		}
		name = append(name, r)
	}
	if len(name) == 0 || a.isDigit(name[0]) {
		return "_" + string(name)
	}
	return string(name)
}

var (
	separators = strings.NewReplacer(".", "_", "-", "_")
	wordStart  = regexp.MustCompile(`([^A-Z_])([A-Z])`)
)

// columnName follows another rule than SnakeCase does, as in the Lake Loader's tables.
func columnName(prefix string, key Key) string {
	name := wordStart.ReplaceAllString(separators.Replace(key.Name), "${1}_${2}")
	return strings.ToLower(prefix + "_" + separators.Replace(key.Vendor) + "_" + name + "_" + strconv.Itoa(key.Model))
}

// hashLength is that of the hash which ends a recovery column's name.
const hashLength = 8

// hashedKeywords are those that the Lake Loader hashes, in its order.
var hashedKeywords = strings.Fields(`multipleOf minimum maximum maxLength minLength pattern format $schema items additionalItems
	minItems maxItems properties additionalProperties required patternProperties type enum oneOf anyOf description`)

// javaHash is Java's hash of the string that has been written to it.
type javaHash uint32

func (s *Schema) hash() string {
	var h javaHash
	h.writeSchema(s.root())
	return fmt.Sprintf("%0*x", hashLength, uint32(h))
}

func (h *javaHash) write(text string) {
	for _, unit := range utf16.Encode([]rune(text)) {
		*h = *h*31 + javaHash(unit)
	}
}

// writeSchema also takes a list of schemas, a boolean, or nothing.
func (h *javaHash) writeSchema(schema jsonscan.Node) {
	if schema.Kind() != '{' {
		h.writeValue(schema, h.writeSchema)
		return
	}
	keywords := childrenOf(schema)
	separator := "{"
	for _, keyword := range hashedKeywords {
		h.write(separator + `"` + keyword + `":`)
		separator = ","
		switch value := keywords[keyword]; keyword {
		case "items", "additionalItems", "additionalProperties", "oneOf", "anyOf":
			h.writeSchema(value)
		case "properties", "patternProperties":
			h.writeValue(value, h.writeSchema)
		default:
			h.writePlain(value)
		}
	}
	h.write("}")
}

func (h *javaHash) writePlain(value jsonscan.Node) { h.writeValue(value, h.writePlain) }

// writeValue leaves an object's values and an array's elements to inner.
func (h *javaHash) writeValue(value jsonscan.Node, inner func(jsonscan.Node)) {
	separator := ""
	switch value.Kind() {
	case 0:
		h.write("null")
	case '{':
		h.write("{")
		for name, member := range value.Members() {
			h.write(separator + respell(name) + ":")
			inner(member)
			separator = ","
		}
		h.write("}")
	case '[':
		h.write("[")
		for _, element := range value.Elements() {
			h.write(separator)
			inner(element)
			separator = ","
		}
		h.write("]")
	case '"':
		h.write(respell(value))
	default:
		h.write(string(value.Text()))
	}
}

// respell drops needless escapes, which differ from one host to the next.
func respell(quoted jsonscan.Node) string { return quote(textOf(quoted)) }
