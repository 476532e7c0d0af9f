package rows

import (
	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/schema"
)

// fieldsOf lists the columns that rows can fill. In this package, a column is known by its place in that list.
func fieldsOf(layout *schema.Layout) (fields []ice.NestedField) {
	for _, target := range layout.Targets {
		fields = append(fields, target.Field)
	}
	return append(fields, layout.Typed...)
}

// slot is a column, together with the type of some values that go there.
// Each version of a schema has its own, since their values differ in their fields.
type slot struct {
	column int
	t      *typed.Type
	// isElement says that a value is one element of the column's list.
	isElement bool
}

// noSlot is for values that have no column.
const noSlot = -1

// binding is where the values of one schema go in one version of the table.
type binding struct {
	// own is the schema's type. fitted reads the same JSON for the columns as they are, and is nil if none takes it.
	own, fitted *typed.Type
	// asIs says that the columns take own's values unchanged.
	asIs bool
	// leftoversMayFit says that the columns may also take what own leaves unmapped.
	leftoversMayFit bool
	// An entity has one slot for its whole value, and a JSON record one for each field. ownSlots are of use only with asIs.
	ownSlots, fittedSlots []int
	// columns are those that the values can fill.
	columns []int
	// A value has at most baseCells, and elementCells for each element of its lists.
	baseCells, elementCells int
}

func (b *binding) mostCells(p piece) int { return b.baseCells + p.elements*b.elementCells }

// bindings are those of one layout.
type bindings struct {
	layout   *schema.Layout
	slots    []slot
	bySerial map[uint64]*binding
	// leaves is a measure of the memory that they hold.
	leaves int
}

// holdsTooMuch reports whether the bindings should be dropped, and made again as they are needed.
// Those of one JSON schema are kept however wide it is, since each of its records would have to make them again.
func (s *bindings) holdsTooMuch() bool {
	const maxLeaves = 100_000
	// A schema has a second type, for its records with valid values that no column of the first can hold.
	const typesOfOneSchema = 2
	return s.leaves > maxLeaves && len(s.bySerial) > typesOfOneSchema
}

// isSchema tells a JSON record's type and an entity's column from an item's other Uses.
func isSchema(use any) bool {
	switch use.(type) {
	case *typed.Type, *typed.Column:
		return true
	}
	return false
}

// serialOf takes one of an item's Uses: a JSON record's type, or an entity's column.
func serialOf(use any) uint64 {
	if column, isEntity := use.(*typed.Column); isEntity {
		return column.Serial
	}
	return use.(*typed.Type).Serial
}

// bind takes one of an item's Uses.
func (s *bindings) bind(use any) *binding {
	serial := serialOf(use)
	b := s.bySerial[serial]
	if b != nil {
		return b
	}
	if column, isEntity := use.(*typed.Column); isEntity {
		b = s.bindEntity(column)
	} else if s.layout.Infers {
		b = s.bindInferred(use.(*typed.Type))
	} else {
		b = s.bindRecord(use.(*typed.Type))
	}
	b.elementCells = widestElement(b.own)
	s.leaves += b.own.Leaves()
	if b.fitted != nil {
		b.elementCells = max(b.elementCells, widestElement(b.fitted))
		s.leaves += b.fitted.Leaves()
	}
	s.bySerial[serial] = b
	return b
}

func (s *bindings) bindRecord(own *typed.Type) *binding {
	columns := s.layout.TypedStruct
	own = own.NamedFor(columns)
	b := &binding{own: own, fitted: own.Within(columns), asIs: own.StoredAsIs(columns)}
	columnOf := make(map[string]int, len(columns.Fields))
	for i, field := range b.fitted.Fields {
		columnOf[field.Name] = len(s.layout.Targets) + i
		b.fittedSlots = append(b.fittedSlots, s.add(slot{column: columnOf[field.Name], t: field.Type}))
	}
	for _, field := range own.Fields {
		if column, exists := columnOf[field.Name]; exists {
			b.columns = append(b.columns, column)
			b.ownSlots = append(b.ownSlots, s.add(slot{column: column, t: field.Type}))
		}
	}
	return b
}

func (s *bindings) bindEntity(entity *typed.Column) *binding {
	b := &binding{own: entity.Type}
	if entity.IsList {
		b.baseCells = entity.Merged.Leaves()
	}
	i, readAs := s.layout.EntityColumn(entity)
	if readAs == nil {
		return b
	}
	place := s.layout.TypedStruct.Fields[i].Type
	if entity.IsList {
		place = place.Element
		if place == nil {
			return b
		}
		b.baseCells = place.Leaves()
	}
	b.fitted = readAs.Within(place)
	if b.fitted == nil {
		return b
	}
	b.asIs = readAs == b.own && b.own.StoredAsIs(place)
	column := len(s.layout.Targets) + i
	b.columns = []int{column}
	b.ownSlots = []int{s.add(slot{column, b.own, entity.IsList})}
	b.fittedSlots = []int{s.add(slot{column, b.fitted, entity.IsList})}
	return b
}

func (s *bindings) add(next slot) int {
	s.slots = append(s.slots, next)
	return len(s.slots) - 1
}
