package iceberg

import (
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
)

// draft is the table's typed columns as some schemas need them. It only ever adds a field, makes one
// optional or widens one. So replicas converge in any order, and a second try finds nothing to do.
type draft struct {
	columns []ice.NestedField
	// taken are the top-level names that a new column must not have.
	taken map[string]bool
	// pinned fields keep their type, since manifests hold partition values of it.
	pinned map[int]bool
	// widens is false for entities, whose changes of type get a recovery column.
	widens bool
	lastID int
	// room is how many more leaves the cap allows.
	room int

	// These have the paths of fields. capped also has how many leaves each would have added.
	added, relaxed, widened []string
	capped                  map[string]int
}

// newDraft starts from a schema. own tells the loader's own columns from the typed ones.
func (s *Sink) newDraft(schema *ice.Schema, lastID int, specs []ice.PartitionSpec, own func(ice.NestedField) bool) *draft {
	d := &draft{
		taken: map[string]bool{}, pinned: map[int]bool{}, capped: map[string]int{},
		widens: s.opts.Shape == JSON, lastID: lastID, room: s.opts.MaxColumns - len(catalog.Leaves(schema.Fields())),
	}
	for _, field := range schema.Fields() {
		if own(field) {
			d.taken[strings.ToLower(field.Name)] = true
		} else {
			d.columns = append(d.columns, field)
		}
	}
	for _, spec := range specs {
		for _, field := range spec.Fields() {
			d.taken[strings.ToLower(field.Name)] = true
			if _, hashed := field.Transform.(ice.BucketTransform); !hashed {
				d.pinned[field.SourceID()] = true
			}
		}
	}
	return d
}

func (d *draft) changed() bool { return len(d.added)+len(d.relaxed)+len(d.widened) > 0 }

// takeRecord makes room for the rows of one JSON schema.
func (d *draft) takeRecord(want *typed.Type) { d.columns = d.takeFields(d.columns, want.Fields, "") }

// takeEntity makes room for one version of an Iglu schema.
func (d *draft) takeEntity(column *typed.Column, source typed.SourceField) {
	want := typed.Field{Name: column.Name, Type: entityType(column.Merged, source)}
	if i := findEntity(d.columns, column); i >= 0 {
		d.take(&d.columns[i], want, d.columns[i].Name)
	} else {
		d.columns = d.add(d.columns, want, want.Name)
	}
}

// entityType is the type of a whole column, which for contexts is a list.
func entityType(t *typed.Type, source typed.SourceField) *typed.Type {
	if source == typed.UnstructEvent {
		return t
	}
	return &typed.Type{Kind: typed.List, Element: t, ElementRequired: true}
}

func findEntity(columns []ice.NestedField, column *typed.Column) int {
	if i := slices.IndexFunc(columns, named(column.Name)); i >= 0 || column.Prefix == "" {
		return i
	}
	return slices.IndexFunc(columns, func(f ice.NestedField) bool { return column.Matches(strings.ToLower(f.Name)) })
}

func (d *draft) takeFields(fields []ice.NestedField, wanted []typed.Field, prefix string) []ice.NestedField {
	byName, fed := make(map[string]int, len(fields)), make([]bool, len(fields))
	for i, field := range fields {
		byName[strings.ToLower(field.Name)] = i
	}
	for _, want := range wanted {
		if i, exists := byName[want.Name]; exists {
			fed[i] = true
			d.take(&fields[i], want, prefix+want.Name)
		} else {
			fields = d.add(fields, want, prefix+want.Name)
		}
	}
	for i, isFed := range fed {
		if !isFed {
			d.relax(&fields[i], prefix+fields[i].Name)
		}
	}
	return fields
}

func (d *draft) relax(field *ice.NestedField, path string) {
	if field.Required {
		field.Required, d.relaxed = false, append(d.relaxed, path)
	}
}

// take reports whether the field now has a value for every value of want. If not, it must allow null.
func (d *draft) take(field *ice.NestedField, want typed.Field, path string) (fits bool) {
	switch kind := field.Type.(type) {
	case *ice.StructType:
		if want.Type.Kind == typed.Struct {
			kind.FieldList = d.takeFields(kind.FieldList, want.Type.Fields, path+".")
			fits = typeOf(kind).Kind == typed.Struct
		}
	case *ice.ListType:
		if want.Type.Kind == typed.List {
			element := kind.ElementField()
			element.Doc = field.Doc
			fits = d.take(&element, typed.Field{Type: want.Type.Element, Required: want.Type.ElementRequired}, path+".element")
			kind.Element, kind.ElementRequired = element.Type, element.Required
		}
	default:
		if kind.Equals(types.String) {
			fits = want.Type.Within(typeOfField(*field)) != nil
		} else if want.Type.Kind != typed.Struct && want.Type.Kind != typed.List {
			wanted := primitiveOf(want.Type)
			if fits = holds(kind, wanted); !fits && d.widens && !d.pinned[field.ID] && holds(wanted, kind) {
				field.Type, fits, d.widened = wanted, true, append(d.widened, path)
			}
		}
	}
	if !fits || !want.Required {
		d.relax(field, path)
	}
	return fits
}

// add appends a field, whole or not at all. It is optional, since older rows lack it.
func (d *draft) add(fields []ice.NestedField, want typed.Field, path string) []ice.NestedField {
	leaves := countLeaves(want.Type)
	if leaves == 0 || d.taken[path] {
		return fields
	}
	if leaves > d.room {
		d.capped[path] = max(d.capped[path], leaves)
		return fields
	}
	d.room, d.added, want.Required = d.room-leaves, append(d.added, path), false
	return append(fields, d.newField(want))
}

func (d *draft) newField(want typed.Field) ice.NestedField {
	d.lastID++
	field := ice.NestedField{ID: d.lastID, Name: want.Name, Required: want.Required}
	if innermost(want.Type).Kind == typed.JSON {
		field.Doc = jsonTextDoc
	}
	switch want.Type.Kind {
	case typed.Struct:
		inner := &ice.StructType{}
		for _, member := range want.Type.Fields {
			inner.FieldList = append(inner.FieldList, d.newField(member))
		}
		field.Type = inner
	case typed.List:
		element := d.newField(typed.Field{Type: want.Type.Element})
		field.Type = &ice.ListType{ElementID: element.ID, Element: element.Type, ElementRequired: want.Type.ElementRequired}
	default:
		field.Type = primitiveOf(want.Type)
	}
	return field
}
