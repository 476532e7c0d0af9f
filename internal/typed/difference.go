package typed

// Difference is a field whose column has another type than its schema gives it, where that matters.
type Difference struct {
	// Path is as in SQL, where a list's elements are a step named element. Pattern is as in an override.
	Path, Pattern  string
	Column, Schema *Type
	// Conflict is set if the column cannot hold some valid values. Otherwise it holds all, but not as an override asks.
	Conflict bool
}

// Differences compares t with the column of that name, which is empty for a whole record.
// Fields that the column lacks are left out.
func (t *Type) Differences(column *Type, name string) []Difference {
	return appendDifferences(nil, Difference{Path: name, Pattern: name, Column: column, Schema: t})
}

func appendDifferences(found []Difference, field Difference) []Difference {
	schema, column, path := field.Schema, field.Column, field.Path
	for schema.Kind == List && column.Kind == List {
		schema, column, path = schema.Element, column.Element, path+".element"
	}
	if schema.Kind != Struct || column.Kind != Struct {
		field.Conflict = !column.holdsAll(schema)
		if field.Conflict || schema.overridden && schema.String() != column.String() {
			return append(found, field)
		}
		return found
	}
	columns := column.fieldsByName()
	for _, member := range schema.Fields {
		if target, exists := columns[member.Name]; exists {
			found = appendDifferences(found, Difference{
				Path: below(path, member.Name), Pattern: below(field.Pattern, member.Name), Column: target.Type, Schema: member.Type,
			})
		}
	}
	return found
}

func below(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// holdsAll reports whether a column of type t has a value for every value of a schema's type.
func (t *Type) holdsAll(schema *Type) bool {
	switch {
	case !t.Kind.isNumber() || !schema.Kind.isNumber():
		return schema.Within(t) != nil
	case t.Kind == Double, t.Kind == Long && schema.Kind == Int, t.Kind == schema.Kind && t.Kind != Decimal:
		return true
	case schema.Kind == Double:
		return false
	}
	room := t.wholeDigits()
	if t.Kind != Decimal {
		room-- // an int or a long holds only some numbers of its longest length
	}
	return room >= schema.wholeDigits() && t.Scale >= schema.Scale
}

// wholeDigits is the most digits before the point of an Int, a Long or a Decimal.
func (t *Type) wholeDigits() int {
	switch t.Kind {
	case Int:
		return len("2147483647")
	case Long:
		return len("9223372036854775807")
	}
	return t.Precision - t.Scale
}
