package iceberg

import (
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
)

// typeOf describes a type of the table to the walk. It is Unsupported if nothing in it can be written.
func typeOf(kind ice.Type) *typed.Type {
	switch kind := kind.(type) {
	case *ice.StructType:
		if t := structOf(kind.FieldList); slices.ContainsFunc(t.Fields, func(f typed.Field) bool { return f.Type.Kind != typed.Unsupported }) {
			return t
		}
	case *ice.ListType:
		if element := typeOf(kind.Element); element.Kind != typed.Unsupported {
			return &typed.Type{Kind: typed.List, Element: element, ElementRequired: kind.ElementRequired}
		}
	case ice.DecimalType:
		return &typed.Type{Kind: typed.Decimal, Precision: kind.Precision(), Scale: kind.Scale()}
	case ice.TimestampType:
		return &typed.Type{Kind: typed.Timestamp}
	default:
		if i := slices.IndexFunc(primitives[:], func(p ice.Type) bool { return p != nil && p.Equals(kind) }); i >= 0 {
			return &typed.Type{Kind: typed.Kind(i)}
		}
	}
	return &typed.Type{Kind: typed.Unsupported}
}

// jsonTextDoc in a field's doc tells JSON text from plain text. A list's field has it for the elements.
const jsonTextDoc = "JSON text"

func typeOfField(field ice.NestedField) *typed.Type {
	t := typeOf(field.Type)
	if leaf := innermost(t); leaf.Kind == typed.String && strings.Contains(field.Doc, jsonTextDoc) {
		leaf.Kind = typed.JSON
	}
	return t
}

// innermost looks through lists.
func innermost(t *typed.Type) *typed.Type {
	for t.Kind == typed.List {
		t = t.Element
	}
	return t
}

// structOf lowers the names, as engines take two that differ only in case for one.
func structOf(fields []ice.NestedField) *typed.Type {
	t := &typed.Type{Kind: typed.Struct, Fields: make([]typed.Field, len(fields))}
	for i, field := range fields {
		t.Fields[i] = typed.Field{Name: strings.ToLower(field.Name), Type: typeOfField(field), Required: field.Required}
	}
	return t
}

var primitives = [...]ice.Type{
	typed.String: types.String, typed.JSON: types.String, typed.Bool: types.Bool, typed.Int: types.Int32, typed.Long: types.Int64,
	typed.Double: types.Float64, typed.Date: types.Date, typed.Timestamp: types.TimestampTz,
}

func primitiveOf(t *typed.Type) ice.Type {
	if t.Kind == typed.Decimal {
		return ice.DecimalTypeOf(t.Precision, t.Scale)
	}
	return primitives[t.Kind]
}

func countLeaves(t *typed.Type) (leaves int) {
	switch t.Kind {
	case typed.List:
		return countLeaves(t.Element)
	case typed.Struct:
		for _, field := range t.Fields {
			leaves += countLeaves(field.Type)
		}
		return leaves
	}
	return 1
}

// pathTo finds a field among structs, and gives the index of each step to it. The path is nil if there is none.
func pathTo(id int, fields []ice.NestedField) (path []int, found ice.NestedField) {
	for i, field := range fields {
		if field.ID == id {
			return []int{i}, field
		}
		if inner, isStruct := field.Type.(*ice.StructType); isStruct {
			if path, found = pathTo(id, inner.FieldList); path != nil {
				return append([]int{i}, path...), found
			}
		}
	}
	return nil, found
}

// valueAtPath follows pathTo's steps through a struct's value.
func valueAtPath(value typed.Value, path []int) typed.Value {
	for _, index := range path {
		value, _ = value.Seek(index)
	}
	return value
}
