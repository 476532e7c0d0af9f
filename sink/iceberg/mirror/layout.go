package mirror

import (
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/typed"
)

// layout is how rows go into one version of a mirror's schema.
type layout struct {
	columns  []column
	bySource map[string]int
	// key has the place in columns of each of the key's columns, or noColumn. It is empty for a table with no key.
	key      []int
	keyNames []string
	// own are the mirror's own fields. Those of a table with no key are zero in any other.
	version, unmapped, changeID, op ice.NestedField
}

const noColumn = -1

func newLayout(schema *ice.Schema, key []string, overrides []typed.Override) *layout {
	l := &layout{bySource: map[string]int{}, keyNames: key}
	for _, field := range schema.Fields() {
		c, isSource := columnOf(field)
		if _, isRepeated := l.bySource[c.source]; !isSource || isRepeated {
			continue
		}
		// Only the setting knows what a number counts.
		if chosen := typed.Matching(overrides, c.source, field.Name); chosen != nil && c.t.Kind == change.Instant && chosen.Kind == typed.Timestamp {
			c.reading = chosen
		}
		l.bySource[c.source] = len(l.columns)
		l.columns = append(l.columns, c)
	}
	for _, name := range key {
		l.key = append(l.key, l.find(name))
	}
	l.version, _ = schema.FindFieldByName(versionColumn)
	l.unmapped, _ = schema.FindFieldByName(columns.Unmapped)
	if l.isKeyless() {
		l.changeID, _ = schema.FindFieldByName(changeColumn)
		l.op, _ = schema.FindFieldByName(opColumn)
	}
	return l
}

// find takes a column's name as a setting may spell it.
func (l *layout) find(name string) int {
	if i, found := l.bySource[name]; found {
		return i
	}
	return slices.IndexFunc(l.columns, func(c column) bool { return strings.EqualFold(c.source, name) || c.field.Name == name })
}

func (l *layout) isKeyless() bool { return len(l.key) == 0 }

// keyFields are what tells the rows apart. They are nil while some column of the key has never had a value.
func (l *layout) keyFields() (fields []ice.NestedField) {
	if l.isKeyless() {
		return []ice.NestedField{l.changeID}
	}
	if slices.Contains(l.key, noColumn) {
		return nil
	}
	for _, i := range l.key {
		fields = append(fields, l.columns[i].field)
	}
	return fields
}

// fields are the source's columns in their order, and then the mirror's own.
func (l *layout) fields() (fields []ice.NestedField) {
	for _, c := range l.columns {
		fields = append(fields, c.field)
	}
	fields = append(fields, l.version, l.unmapped)
	if l.isKeyless() {
		fields = append(fields, l.changeID, l.op)
	}
	return fields
}
