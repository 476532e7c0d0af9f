package typed

import (
	"cmp"
	"fmt"
)

// mapper turns shapes into types.
type mapper struct {
	dialect   dialect
	overrides []Override
	// used marks the overrides that have given a field its type.
	used []bool
	// unitless marks the overrides that make a timestamp of a number, and give no unit.
	unitless []bool
	fields   int
	// tooDeep says that an object or an array lay deeper than MaxDepth, and became JSON text.
	tooDeep bool
}

// entityType is nil for a schema that has no column. It fails for a schema that exceeds a limit,
// since a shortened type would not match the Lake Loader's columns.
func (s *Schema) entityType() (*Type, error) {
	how := readOptions{document: newDocument(s.root()), dialect: iglu, levels: maxNesting}
	if how.root.Kind() != '{' {
		return nil, errNoObject
	}
	root, r := how.run()
	if r.err != nil {
		return nil, r.err
	}
	m := mapper{dialect: iglu}
	t := m.typeOf(root, nil, 1)
	switch {
	case m.tooDeep:
		return nil, fmt.Errorf("the schema nests objects and arrays deeper than %d levels", MaxDepth)
	case m.fields > MaxFields:
		return nil, fmt.Errorf("the schema has more than %d fields", MaxFields)
	case t != nil:
		t.nullable = root.allowsNull()
	}
	return t, nil
}

// typeOf is nil where no value but an empty object is possible. Path has the names of the fields down to s.
func (m *mapper) typeOf(s *shape, path []fieldNames, depth int) *Type {
	only := s.types &^ nullType
	if t := m.overrideFor(path, only); t != nil {
		return t
	}
	switch {
	case s.types == 0:
		return nil
	case depth > MaxDepth && (only == objectType || only == arrayType):
		m.tooDeep = true
		return m.jsonText()
	case only == objectType:
		if fields := m.fieldsOf(s, path, depth); len(fields) > 0 {
			return NewStruct(fields)
		} else if s.closed {
			return nil
		}
		return m.jsonText()
	case only == arrayType:
		items := cmp.Or(s.items, newShape(anyType))
		if element := m.typeOf(items, path, depth+1); element != nil {
			return &Type{Kind: List, Element: element, ElementRequired: !items.allowsNull()}
		}
		return nil
	}
	return m.scalarType(s)
}

func (m *mapper) jsonText() *Type { return &Type{Kind: JSON, alwaysJSON: m.dialect == iglu} }

func (m *mapper) scalarType(s *shape) *Type {
	only := s.types &^ nullType
	bounds := s.minimum.looser(s.maximum)
	listed := s.enum.types &^ nullType
	switch {
	case only == stringType && s.format == "date-time":
		return &Type{Kind: Timestamp}
	case only == stringType && s.format == "date":
		return &Type{Kind: Date}
	case only == stringType:
		return &Type{Kind: String}
	case only == booleanType:
		return &Type{Kind: Bool}
	case only == integerType, only == numberType && s.step.given && s.step.decimals == 0:
		if !bounds.given {
			return &Type{Kind: Long}
		}
		return numberTypeFor(bounds, 0)
	case only == numberType && s.step.given && bounds.given:
		return numberTypeFor(bounds, s.step.decimals)
	case only == numberType, only == numericTypes:
		return &Type{Kind: Double}
	case listed == stringType:
		return &Type{Kind: String}
	case listed != 0 && listed&^numericTypes == 0:
		return numberTypeFor(s.enum.numbers, s.enum.numbers.decimals)
	}
	return m.jsonText()
}

func numberTypeFor(numbers extent, scale int) *Type {
	if scale == 0 && numbers.integers != Decimal {
		return &Type{Kind: numbers.integers}
	}
	for _, precision := range []int{9, 18, maxPrecision} {
		if numbers.wholeDigits+scale <= precision {
			return &Type{Kind: Decimal, Precision: precision, Scale: scale}
		}
	}
	return &Type{Kind: Double}
}

// fieldOf gives the field for the property of s that path ends with. It reports false if the property needs none.
func (m *mapper) fieldOf(s *shape, path []fieldNames, depth int) (Field, bool) {
	names := path[len(path)-1]
	declared := s.properties[names.member]
	t := m.typeOf(declared.shape, path, depth+1)
	if t == nil {
		return Field{}, false
	}
	m.fields++
	required := s.required[names.member] && !declared.allowsNull() && !declared.partial
	return Field{Name: names.column, Type: t, Required: required, Members: []string{names.member}, tolerant: declared.partial && !s.closed}, true
}
