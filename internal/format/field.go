package format

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"s3-loader/internal/enriched"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typo"
)

// maxPathBytes bounds a field's path, and so how deep a search for it goes.
const maxPathBytes = 255

// bracketedIndex is how jq, and so Firehose, names an element of a list.
var bracketedIndex = regexp.MustCompile(`\.?\[(\d+)\]`)

// Field is a field of records, as a setting names it. It never changes.
type Field struct {
	// path has a dot between its steps, and none before them.
	path string
	// column is the index of an enriched event's field, or else -1.
	column int
}

// NewField reads a path such as user.id or .items[0].sku. In a self-describing record it starts inside data,
// and in an enriched event it is a column's name. Its errors leave the caller to name the setting.
func NewField(purpose Purpose, written string) (Field, error) {
	path := bracketedIndex.ReplaceAllString(strings.TrimSpace(written), ".$1")
	path, isJSONPath := strings.CutPrefix(path, "$.")
	if !isJSONPath {
		path = strings.TrimPrefix(path, ".")
	}
	switch {
	case len(path) > maxPathBytes:
		return Field{}, fmt.Errorf("a field's path has at most %d bytes", maxPathBytes)
	case slices.Contains(strings.Split(path, "."), ""), strings.ContainsAny(path, `*[]{}|"`):
		return Field{}, fmt.Errorf("%q does not name one field; write it like user.id or items[0].sku", written)
	case purpose == Enriched:
		return newColumnField(path)
	}
	return Field{path: path, column: -1}, nil
}

// ErrNoSuchColumn marks a name that enriched events do not have.
var ErrNoSuchColumn = errors.New("enriched events have no such column")

func newColumnField(name string) (Field, error) {
	var names []string
	for i, column := range &enriched.Columns {
		if strings.EqualFold(column.Name, name) {
			return Field{path: column.Name, column: i}, nil
		}
		names = append(names, column.Name)
	}
	return Field{}, fmt.Errorf("%w as %q; the nearest is %s", ErrNoSuchColumn, name, typo.Nearest(name, names))
}

// String is the path in its one spelling.
func (f Field) String() string { return f.path }

// Value is what a record has in a field.
type Value struct {
	// Text is what a string stands for, or the JSON of any other value. It is nil if the field is missing or null.
	Text []byte
	// IsNested says that the value is an object or a list.
	IsNested bool
}

// In finds the field's value, which is valid as long as the document. JSON must have been parsed with trees.
func (f Field) In(doc *Doc) Value {
	if f.column >= 0 {
		return Value{Text: enrichedField(doc.Line, f.column)}
	}
	switch node := find(doc.Fields, f.path); node.Kind() {
	case 0, 'n':
		return Value{}
	case '"':
		return Value{Text: node.Unquoted()}
	case '{', '[':
		return Value{Text: node.Text(), IsNested: true}
	default:
		return Value{Text: node.Text()}
	}
}

// enrichedField gives nil for a field that is empty or absent.
func enrichedField(line []byte, column int) []byte {
	for range column {
		_, line, _ = bytes.Cut(line, []byte{'\t'})
	}
	field, _, _ := bytes.Cut(line, []byte{'\t'})
	if len(field) == 0 {
		return nil
	}
	return field
}

// find follows a path down from a value. A dot may also be part of a member's name, as in {"log.level": "info"}.
// Where several members lead to a value, the last one counts.
func find(from jsonscan.Node, path string) (found jsonscan.Node) {
	if from.Kind() == '[' {
		return findInList(from, path)
	}
	// foundUnder is the length of the name that led to found.
	var foundUnder int
	for nameNode, value := range from.Members() {
		name := nameNode.Unquoted()
		switch {
		case len(name) > len(path) || string(name) != path[:len(name)]:
		case len(name) == len(path):
			found, foundUnder = value, len(name)
		case path[len(name)] == '.':
			// A repeated name replaces all that the earlier one held.
			if below := find(value, path[len(name)+1:]); below.Kind() != 0 || foundUnder == len(name) {
				found, foundUnder = below, len(name)
			}
		}
	}
	return found
}

func findInList(list jsonscan.Node, path string) jsonscan.Node {
	step, rest, goesOn := strings.Cut(path, ".")
	index, err := strconv.Atoi(step)
	switch {
	case err != nil:
		return jsonscan.Node{}
	case goesOn:
		return find(list.Element(index), rest)
	}
	return list.Element(index)
}
