package typed

import (
	"slices"
	"strings"
)

// ColumnPath finds the field of a record that a setting names, and gives its path as in SQL.
// Each step of the setting is the name of a property or of its column.
func (t *Type) ColumnPath(written string) (path string, found bool) {
	return t.columnPath(written, true)
}

// At gives the type at a path from ColumnPath. It is Unsupported if there is no such field, or the path goes through a list.
func (t *Type) At(path string) *Type {
	for step := range strings.SplitSeq(path, ".") {
		field, found := t.fieldsByName()[step]
		if !found {
			return &Type{Kind: Unsupported}
		}
		t = field.Type
	}
	return t
}

// ReadsTimes reports whether a field of this type stores its values as times or dates.
// A unit that is not zero says that the values are numbers, which a Timestamp reads only if it has a unit too.
func (t *Type) ReadsTimes(unit EpochUnit) bool {
	return t.Kind == Timestamp && (unit == 0 || t.epoch != 0) || t.Kind == Date
}

func (t *Type) columnPath(written string, atTop bool) (path string, found bool) {
	if t.Kind == List {
		path, found = t.Element.columnPath(strings.TrimPrefix(written, "element."), false)
		return "element." + path, found
	}
	// A dot is first taken for a step down, and then for a part of a property's name.
	steps := strings.Split(written, ".")
	for count := 1; count <= len(steps); count++ {
		field := t.fieldCalled(strings.Join(steps[:count], "."), atTop)
		if field == nil {
			continue
		}
		if count == len(steps) {
			return field.Name, true
		}
		path, found = field.Type.columnPath(strings.Join(steps[count:], "."), false)
		if found {
			return field.Name + "." + path, true
		}
	}
	return "", false
}

// fieldCalled prefers a property that is spelled just so. It gives nil if there is no such field.
func (t *Type) fieldCalled(name string, atTop bool) *Field {
	for _, matches := range []func(Field) bool{
		func(f Field) bool { return f.Members[0] == name },
		func(f Field) bool { return strings.EqualFold(f.Name, name) },
		func(f Field) bool { return strings.EqualFold(f.Members[0], name) },
	} {
		if i := slices.IndexFunc(t.Fields, matches); i >= 0 {
			return &t.Fields[i]
		}
	}
	// The first release gave a column to the property that sorts first.
	var first *Field
	for i, field := range t.Fields {
		if strings.EqualFold(FormerName(field.Members[0], atTop), name) && (first == nil || field.Members[0] < first.Members[0]) {
			first = &t.Fields[i]
		}
	}
	return first
}
