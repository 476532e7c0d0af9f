package typed

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// maxNameLength is Glue's limit for a column.
const maxNameLength = 255

// reservedColumns are the loader's own, and the metadata columns that engines add to an Iceberg table.
var reservedColumns = map[string]bool{
	"load_tstamp": true, "_unmapped": true,
	"_file": true, "_pos": true, "_deleted": true, "_spec_id": true, "_partition": true,
	"_row_id": true, "_last_updated_sequence_number": true,
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

// fieldName is a property's name in lower snake case.
func fieldName(member string) string {
	var name []byte
	for i, r := range member {
		if i > 0 && isUpper(member[i]) {
			before := member[i-1]
			if isLower(before) || isDigit(before) || isUpper(before) && i+1 < len(member) && isLower(member[i+1]) {
				name = append(name, '_')
			}
		}
		if r = unicode.ToLower(r); r > unicode.MaxASCII || !isLower(byte(r)) && !isDigit(byte(r)) {
			r = '_'
		}
		name = append(name, byte(r))
	}
	if len(name) == 0 || isDigit(name[0]) {
		return "_" + string(name)
	}
	return string(name)
}

// spelledAlike tells two spellings of one name from two words that lose their letters in snake case, as 名前 and 住所 do.
func spelledAlike(a, b string) bool {
	lost := func(r rune) rune {
		if r <= unicode.MaxASCII {
			return -1
		}
		return unicode.ToLower(r)
	}
	return strings.Map(lost, a) == strings.Map(lost, b)
}

var (
	separators = strings.NewReplacer(".", "_", "-", "_")
	wordStart  = regexp.MustCompile(`([^A-Z_])([A-Z])`)
)

// columnName follows another rule than fieldName does, as in the Lake Loader's tables.
func columnName(prefix string, key Key) string {
	name := wordStart.ReplaceAllString(separators.Replace(key.Name), "${1}_${2}")
	return strings.ToLower(prefix + "_" + separators.Replace(key.Vendor) + "_" + name + "_" + strconv.Itoa(key.Model))
}
