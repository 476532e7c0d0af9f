package mirror

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"s3-loader/internal/change"
)

// maxWordBytes lets a name with all three tokens stay within the 255 bytes that catalogs allow.
const maxWordBytes = 64

var (
	token      = regexp.MustCompile(`\{[^{}]*\}`)
	notInWords = regexp.MustCompile(`[^a-z0-9_]+`)
)

// Names gives each source table the name of its mirror.
type Names struct{ template string }

// ParseNames takes a table's name with any of {database}, {schema} and {table} in it. Its errors leave the caller to name the setting.
func ParseNames(template string) (*Names, error) {
	for _, found := range token.FindAllString(template, -1) {
		if _, known := valueOf(found, change.Source{}); !known {
			return nil, fmt.Errorf("%s is not a token; write {database}, {schema} or {table}", found)
		}
	}
	if strings.ContainsAny(token.ReplaceAllString(template, ""), "{}") {
		return nil, errors.New("a brace has no partner; write each token like {table}")
	}
	return &Names{template}, nil
}

func valueOf(token string, source change.Source) (value string, known bool) {
	switch strings.ToLower(strings.Trim(token, "{ }")) {
	case "database":
		return source.Database, true
	case "schema":
		return source.Schema, true
	case "table":
		return source.Table, true
	}
	return "", false
}

// Example is a name of the template's shape.
func (n *Names) Example() string {
	plain, _ := n.of(change.Source{Database: "database", Schema: "schema", Table: "table"})
	return plain
}

// of gives the name that a source's mirror usually has, and another for when a source that is spelt alike has that.
func (n *Names) of(source change.Source) (plain, hashed string) {
	var values []string
	plain = token.ReplaceAllStringFunc(n.template, func(found string) string {
		value, _ := valueOf(found, source)
		values = append(values, value)
		word := notInWords.ReplaceAllString(strings.ToLower(value), "_")
		word = strings.Trim(word[:min(len(word), maxWordBytes)], "_")
		return cmp.Or(word, "x"+shortHash(value))
	})
	return plain, plain + "__" + shortHash(values...)
}

// tellsApart reports whether two sources differ in some token of the template.
func (n *Names) tellsApart(a, b change.Source) bool {
	_, ofA := n.of(a)
	_, ofB := n.of(b)
	return ofA != ofB
}

func shortHash(texts ...string) string { return hashOf(texts...)[:8] }

func hashOf(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return fmt.Sprintf("%x", sum[:12])
}
