package typed

import "cmp"

// Within returns the type that reads values of t into a column that a table already has. The result has the column's
// fields, in their order, each filled from t's members. A member is left unmapped if the column lacks its field, or has
// it with a type that cannot hold it. The result is nil if the column cannot hold t at all.
//
// The column decides how a string is spelled, so that its old and new rows agree.
func (t *Type) Within(column *Type) *Type {
	switch {
	case t.Kind == Struct && column.Kind == Struct:
		own := t.fieldsByName()
		fields := make([]Field, len(column.Fields))
		for i, target := range column.Fields {
			fields[i] = Field{Name: target.Name, Type: target.Type, Required: target.Required}
			if source, declared := own[target.Name]; declared {
				if fitted := source.Type.Within(target.Type); fitted != nil {
					source.Type = fitted
					source.Required = target.Required
					fields[i] = source
				}
			}
		}
		return NewStruct(fields)
	case t.Kind == List && column.Kind == List:
		if element := t.Element.Within(column.Element); element != nil {
			return &Type{Kind: List, Element: element, ElementRequired: column.ElementRequired}
		}
	case t.Kind.isNumber() && column.Kind.isNumber():
		return &Type{Kind: column.Kind, Precision: column.Precision, Scale: column.Scale, overridden: t.overridden, exact: t.Kind == Decimal}
	case t.Kind == column.Kind, t.alwaysJSON && column.Kind == String:
		return t
	case column.Kind == JSON:
		return &Type{Kind: JSON}
	case column.Kind == String && (t.Kind == JSON || t.Kind == Date || t.Kind == Timestamp):
		return &Type{Kind: String, overridden: t.Kind == JSON || t.epoch != 0}
	}
	return nil
}

// StoredAsIs reports whether a column can take what Encode gives for a schema's type t, so that no second walk is needed.
// If so, Read by t.Within(column) would give the same for every record that Encode gives t for, once fields are
// matched by name and an int or a decimal is widened. Only the order of the unmapped members may differ.
func (t *Type) StoredAsIs(column *Type) bool {
	return !t.needsRereading && t.storedAsIs(column, false)
}

// In storedAsIs, forgiven says that Encode leaves a value unmapped here if it does not fit t. A column that is
// wider than t could hold such a value, so the record must then be read again.
func (t *Type) storedAsIs(column *Type, forgiven bool) bool {
	requiresAlike := func(own, target bool) bool { return own == target || own && !forgiven }
	switch {
	case t.Kind == Struct && column.Kind == Struct:
		own, targets := t.fieldsByName(), column.fieldsByName()
		for _, target := range column.Fields {
			if !requiresAlike(own[target.Name].Required, target.Required) {
				return false
			}
		}
		for _, field := range t.Fields {
			target, exists := targets[field.Name]
			lastRank := int32(len(field.Members) - 1)
			if !exists || !field.Type.storedAsIs(target.Type, forgiven || field.forgives(lastRank)) {
				return false
			}
		}
		// Two fields of one name cannot be told apart.
		return len(targets) == len(column.Fields)
	case t.Kind == List && column.Kind == List:
		return requiresAlike(t.ElementRequired, column.ElementRequired) && t.Element.storedAsIs(column.Element, forgiven)
	case t.Kind == Decimal && column.Kind == Decimal:
		return t.Scale == column.Scale && (t.Precision == column.Precision || t.Precision < column.Precision && !forgiven)
	case t.Kind == Int && column.Kind == Long:
		return !forgiven
	}
	return t.Kind == column.Kind || t.alwaysJSON && column.Kind == String
}

// Difference is a field whose column has another type than its schema gives it, where that matters.
type Difference struct {
	// Path is as in SQL, with a step named element for a list's elements. Pattern is the path as an override writes it.
	Path, Pattern  string
	Column, Schema *Type
	// Conflict is set if the column cannot hold some valid values. Outdated is set instead if the column was right for
	// a release that ignored $id. With neither, the column holds all values, but is not of the type that an override asks for.
	Conflict, Outdated bool

	// former is Schema as such a release read it, or nil.
	former *Type
}

// Differences compares t with the column of that name, which is empty for a whole record.
// Fields that the column lacks are left out.
func (t *Type) Differences(column *Type, name string) []Difference {
	return appendDifferences(nil, Difference{Path: name, Pattern: name, Column: column, Schema: t, former: t.former})
}

func appendDifferences(found []Difference, field Difference) []Difference {
	schema, column := field.Schema, field.Column
	former := cmp.Or(field.former, &Type{Kind: Unsupported})
	path := field.Path
	for schema.Kind == List && column.Kind == List {
		schema, column = schema.Element, column.Element
		former = cmp.Or(former.Element, former)
		path += ".element"
	}
	if schema.Kind != Struct || column.Kind != Struct {
		holdsAll := column.holdsAll(schema)
		field.Outdated = !holdsAll && former.Kind != Unsupported && column.holdsAll(former)
		field.Conflict = !holdsAll && !field.Outdated
		if !holdsAll || schema.overridden && schema.String() != column.String() {
			return append(found, field)
		}
		return found
	}
	columns := column.fieldsByName()
	for _, member := range schema.Fields {
		if target, exists := columns[member.Name]; exists {
			found = appendDifferences(found, Difference{
				Path: below(path, member.Name), Pattern: below(field.Pattern, member.Name), Column: target.Type, Schema: member.Type,
				former: former.typeOfMember(member),
			})
		}
	}
	return found
}

// typeOfMember takes a field of another struct. It returns the type that t has for that field's first member, or nil.
func (t *Type) typeOfMember(field Field) *Type {
	if target := t.members[field.memberName(0)]; target != nil {
		return t.Fields[target.field].Type
	}
	return nil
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
