package schema

import (
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
)

// Draft is the table's next schema. It only ever adds a field, makes one optional, widens one or notes its source.
// So replicas converge in any order, and a second try finds nothing to do.
type Draft struct {
	// These list the paths of the fields that change.
	Added, Relaxed, Widened, Claimed []string
	// Capped has the fields that MaxColumns keeps out, and how many leaves each would have added.
	Capped map[string]int
	// Folded has the structs that are added as JSON text, since MaxColumns leaves no room for their fields.
	Folded []string

	layout *Layout
	meta   table.Metadata
	// columns are the table's fields that are not our own, and then those that are added.
	columns []ice.NestedField
	// taken are the top-level names that a new typed column must not have.
	taken map[string]bool
	// pinned fields keep their type, since manifests hold partition values of it.
	pinned map[int]bool
	// widens is false for entities, whose changes of type get a recovery column.
	widens bool
	// notesSources is false for entities, whose fields may hold several properties.
	notesSources bool
	lastID       int
	// room is how many more leaves the cap allows.
	room int
}

func (r *Rules) emptyDraft(schema *ice.Schema, lastID int) *Draft {
	return &Draft{
		Capped: map[string]int{}, taken: map[string]bool{}, pinned: map[int]bool{},
		widens: r.HasTypedRecords(), notesSources: r.HasTypedRecords(),
		lastID: lastID, room: r.MaxColumns - len(catalog.Leaves(schema.Fields())),
	}
}

// NewDraft starts with the changes that our own columns need, if any. meta is the table that l was made for.
func (l *Layout) NewDraft(meta table.Metadata) *Draft {
	d := l.emptyDraft(l.Schema, meta.LastColumnID())
	d.layout = l
	d.meta = meta
	d.columns = slices.DeleteFunc(l.Schema.Fields(), l.isOwn)
	for _, target := range l.Targets {
		d.taken[strings.ToLower(target.Field.Name)] = true
	}
	for _, spec := range meta.PartitionSpecs() {
		for _, field := range spec.Fields() {
			d.taken[strings.ToLower(field.Name)] = true
			if _, hashed := field.Transform.(ice.BucketTransform); !hashed {
				d.pinned[field.SourceID()] = true
			}
		}
	}
	for _, field := range l.tooStrict {
		d.relax(&d.columns[slices.IndexFunc(d.columns, named(field.Name))], field.Name)
	}
	for _, column := range l.absent {
		d.lastID++
		d.columns = append(d.columns, ice.NestedField{ID: d.lastID, Name: column.Name, Type: primitiveOf(column.Type)})
		d.Added = append(d.Added, column.Name)
	}
	return d
}

// Changed reports whether there is anything to commit.
func (d *Draft) Changed() bool { return len(d.Added)+len(d.Relaxed)+len(d.Widened)+len(d.Claimed) > 0 }

// Change is the commit that puts the draft in force. It fails if the schema has changed meanwhile.
func (d *Draft) Change() (*commit.Change, error) {
	current, next := d.layout.Schema, d.Schema()
	for _, id := range next.IdentifierFieldIDs {
		if field, _ := next.FindFieldByID(id); !field.Required {
			return nil, &fault.Mistake{
				Problem: field.Name + " is an identifier field, but rows may have no value for it",
				Remedy:  "run ALTER TABLE ... DROP IDENTIFIER FIELDS " + field.Name,
			}
		}
	}
	return &commit.Change{
		Requirements: []table.Requirement{table.AssertCurrentSchemaID(current.ID), table.AssertLastAssignedFieldID(d.meta.LastColumnID())},
		Updates:      []table.Update{table.NewAddSchemaUpdate(next), table.NewSetCurrentSchemaUpdate(-1)},
	}, nil
}

// Schema is the table's schema with the draft's changes.
func (d *Draft) Schema() *ice.Schema {
	current := d.layout.Schema
	fields := current.Fields()
	drafted := d.columns
	for i, field := range fields {
		if !d.layout.isOwn(field) {
			fields[i] = drafted[0]
			drafted = drafted[1:]
		}
	}
	last := slices.MaxFunc(d.meta.Schemas(), func(a, b *ice.Schema) int { return a.ID - b.ID })
	return ice.NewSchemaWithIdentifiers(last.ID+1, current.IdentifierFieldIDs, append(fields, drafted...)...)
}

// TakeRecord makes room for the rows of one JSON schema.
func (d *Draft) TakeRecord(want *typed.Type) {
	want, folded := d.Claim(want).Fold(structOf(d.columns), d.room)
	d.columns = d.takeFields(d.columns, want.Fields, "")
	d.noteFolded(folded)
}

// TakeEntity makes room for one version of an Iglu schema.
func (d *Draft) TakeEntity(column *typed.Column) {
	want := typed.Field{Name: column.Name, Type: wholeColumn(column, column.Merged)}
	i := findEntity(d.columns, column)
	if i < 0 {
		i = len(d.columns)
		d.columns = d.add(d.columns, want, want.Name)
		if i < len(d.columns) {
			d.columns[i].Doc = columns.WithSource(d.columns[i].Doc, column.Source())
		}
		return
	}
	field := &d.columns[i]
	if _, found := columns.SourceIn(field.Doc); !found {
		d.noteSource(field, column.Source(), field.Name)
	}
	if isAnothers(*field, column) {
		if !canShare(*field, column) {
			return
		}
		want.Type = wholeColumn(column, column.WithSchemaField(column.Merged))
	}
	d.take(field, want, field.Name)
}

// wholeColumn is the type of a column that holds entities of type t.
func wholeColumn(column *typed.Column, t *typed.Type) *typed.Type {
	if !column.IsList {
		return t
	}
	return &typed.Type{Kind: typed.List, Element: t, ElementRequired: true}
}

func findEntity(fields []ice.NestedField, column *typed.Column) int {
	if i := slices.IndexFunc(fields, named(column.Name)); i >= 0 || column.Prefix == "" {
		return i
	}
	return slices.IndexFunc(fields, func(f ice.NestedField) bool { return column.Matches(strings.ToLower(f.Name)) })
}

// takeFields makes a struct's fields hold the wanted ones. Those that get no value become optional.
func (d *Draft) takeFields(fields []ice.NestedField, wanted []typed.Field, prefix string) []ice.NestedField {
	byName := placesByName(fields)
	filled := make([]bool, len(fields))
	for _, want := range wanted {
		if i, exists := byName[want.Name]; exists {
			filled[i] = true
			d.take(&fields[i], want, prefix+want.Name)
		} else {
			fields = d.add(fields, want, prefix+want.Name)
		}
	}
	for i, isFilled := range filled {
		if !isFilled {
			d.relax(&fields[i], prefix+fields[i].Name)
		}
	}
	return fields
}

func (d *Draft) relax(field *ice.NestedField, path string) {
	if field.Required {
		field.Required = false
		d.Relaxed = append(d.Relaxed, path)
	}
}

// take reports whether the field now has a value for every value of want. If not, it must allow null.
func (d *Draft) take(field *ice.NestedField, want typed.Field, path string) (fits bool) {
	switch kind := field.Type.(type) {
	case *ice.StructType:
		if want.Type.Kind == typed.Struct {
			kind.FieldList = d.takeFields(kind.FieldList, want.Type.Fields, path+".")
			fits = typeOf(*field).Kind == typed.Struct
		}
	case *ice.ListType:
		if want.Type.Kind == typed.List {
			element := elementOf(*field)
			fits = d.take(&element, typed.Field{Type: want.Type.Element, Required: want.Type.ElementRequired}, path+".element")
			kind.Element = element.Type
			kind.ElementRequired = element.Required
		}
	default:
		fits = d.takePrimitive(field, want.Type, path)
	}
	if !fits || !want.Required {
		d.relax(field, path)
	}
	return fits
}

func (d *Draft) takePrimitive(field *ice.NestedField, want *typed.Type, path string) (fits bool) {
	if field.Type.Equals(types.String) {
		return want.Within(typeOf(*field)) != nil
	}
	if want.Kind == typed.Struct || want.Kind == typed.List {
		return false
	}
	wanted := primitiveOf(want)
	if holds(field.Type, wanted) {
		return true
	}
	if !d.widens || d.pinned[field.ID] || !holds(wanted, field.Type) {
		return false
	}
	field.Type = wanted
	d.Widened = append(d.Widened, path)
	return true
}

// add appends a field, whole or not at all. It is optional, since older rows lack it.
func (d *Draft) add(fields []ice.NestedField, want typed.Field, path string) []ice.NestedField {
	leaves := want.Type.Leaves()
	if leaves == 0 || d.taken[path] {
		return fields
	}
	if leaves > d.room {
		d.Capped[path] = max(d.Capped[path], leaves)
		return fields
	}
	d.room -= leaves
	d.Added = append(d.Added, path)
	want.Required = false
	return append(fields, d.newField(want))
}

func (d *Draft) newField(want typed.Field) ice.NestedField {
	d.lastID++
	field := ice.NestedField{ID: d.lastID, Name: want.Name, Required: want.Required}
	if want.Type.Innermost().Kind == typed.JSON {
		field.Doc = columns.JSONText
	}
	// A list's element has no member.
	if d.notesSources && len(want.Members) > 0 {
		field.Doc = columns.WithSource(field.Doc, want.Members[0])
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
