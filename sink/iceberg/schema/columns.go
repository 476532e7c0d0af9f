package schema

import (
	ice "github.com/apache/iceberg-go"
)

// Leaf is a column, or a field at any depth inside one, as a person would name it.
type Leaf struct {
	// Path is like items[].sku. Column is the top-level column's name.
	Path, Column string
	Type         string
	ID           int
	// Required is true only if all the fields on its path are.
	Required bool
}

// Leaves lists a schema's primitive fields, in order.
func Leaves(schema *ice.Schema) (leaves []Leaf) {
	var walk func(field ice.NestedField, leaf Leaf)
	walk = func(field ice.NestedField, leaf Leaf) {
		leaf.Required = leaf.Required && field.Required
		nested, isNested := field.Type.(ice.NestedType)
		if !isNested {
			leaf.Type, leaf.ID = field.Type.String(), field.ID
			leaves = append(leaves, leaf)
			return
		}
		for _, inner := range nested.Fields() {
			below := leaf
			if _, isList := nested.(*ice.ListType); isList {
				below.Path += "[]"
			} else {
				below.Path += "." + inner.Name
			}
			walk(inner, below)
		}
	}
	for _, field := range schema.Fields() {
		walk(field, Leaf{Path: field.Name, Column: field.Name, Required: true})
	}
	return leaves
}
