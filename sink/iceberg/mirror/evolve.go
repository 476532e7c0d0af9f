package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
)

// draft is a mirror's next schema.
type draft struct {
	*plan
	// fields are those of the schema, and lastID is the highest id that the table has given.
	fields []ice.NestedField
	lastID int
	// at has the place in fields of each of the source's columns.
	at map[string]int
	// changesType says that some column's type changes. retypes says that it gets a new field, so that the rows must be written again.
	changesType, retypes bool
	// restores names a column that was dropped from the mirror, and comes back. It may be empty.
	restores string
	// formerSources are the columns that the mirror has ever had. It is filled on first need.
	formerSources map[string]bool
	// respeltKey names a column of the key whose values would no longer find their rows. It may be empty.
	respeltKey string
}

// draftSchema makes room for the pending changes.
func (p *plan) draftSchema(ctx context.Context) (*draft, error) {
	d := &draft{plan: p, at: map[string]int{}}
	if p.table != nil {
		d.fields, d.lastID = fieldsOf(p.table), p.table.Metadata().LastColumnID()
	}
	for i, field := range d.fields {
		c, isSource := columnOf(field)
		if _, isRepeated := d.at[c.source]; isSource && !isRepeated {
			d.at[c.source] = i
			d.change(c)
		}
	}
	for _, name := range p.declared.names {
		d.add(name, p.declared.types[name], false)
	}
	if p.infers {
		inferred, err := d.infer(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range inferred.names {
			d.add(name, inferred.types[name], true)
		}
	}
	for _, name := range p.declared.respelt {
		if _, isChosen := d.chosen(name, name, change.Type{}); d.isInKey([]byte(name)) && !isChosen {
			d.respeltKey = name
		}
	}
	if d.respeltKey != "" {
		return nil, &fault.Mistake{
			Problem: "the type of the key's column " + d.respeltKey + " has changed, so that changes would not find their rows", Remedy: reloadRemedy,
		}
	}
	return d, d.addOwn()
}

// notedComments gives the value of sourcesProperty.
func notedComments(tbl *table.Table) (byID map[int]string) {
	_ = json.Unmarshal([]byte(tbl.Properties()[sourcesProperty]), &byID) // without it, the fields' own comments count
	return byID
}

// fieldsOf gives a mirror's fields, with the loader's words put back into any comment that a user has replaced.
func fieldsOf(tbl *table.Table) []ice.NestedField {
	fields, noted := tbl.Schema().Fields(), notedComments(tbl)
	for i, field := range fields {
		if _, hasSource := columns.SourceIn(field.Doc); !hasSource && noted[field.ID] != "" {
			fields[i].Doc = strings.TrimPrefix(field.Doc+"; "+noted[field.ID], "; ")
		}
	}
	return fields
}

// layoutBefore is that of the rows which the mirror has.
func (p *plan) layoutBefore() *layout {
	return newLayout(ice.NewSchema(0, fieldsOf(p.table)...), p.next.Key, nil)
}

// chosen gives the type that the settings choose for a column, in place of the one that it would have.
func (d *draft) chosen(source, name string, usual change.Type) (t change.Type, found bool) {
	switch isHashed := d.opts.IsHashed(source); {
	case isHashed && usual.Kind == change.JSON:
		return usual, true
	case isHashed:
		return change.Type{Kind: change.String, IsList: usual.IsList}, true
	}
	if chosen := typed.Matching(d.override.ColumnTypes, source, name); chosen != nil {
		return typeOf(chosen), true
	}
	return change.Type{}, false
}

// change gives a column that exists the type that it should have now.
func (d *draft) change(c column) {
	given, isKnown := d.chosen(c.source, c.field.Name, c.t)
	wanted := given
	if !isKnown {
		given, isKnown = d.declared.types[c.source]
		wanted = given
		if !c.isInferred && !d.isReloaded() {
			wanted = widest(c.t, given)
		}
	}
	if isKnown && respells(c.t, given, wanted) && d.isInKey([]byte(c.source)) && !d.isReloaded() {
		d.respeltKey = c.source
	}
	field := &d.fields[d.at[c.source]]
	switch {
	case !isKnown, wanted == c.t && !c.isInferred:
		return
	case canPromote(c.t, wanted):
		field.Type = promoted(field.Type, scalarOf(wanted))
	case d.partitionsBy(field.ID):
		return // a partition field is bound to its source's id
	default:
		*field = d.newField(field.Name, wanted)
		d.retypes = true
	}
	d.changesType = d.changesType || wanted != c.t
	field.Doc = comment(c.source, wanted, false)
}

func promoted(from, scalar ice.Type) ice.Type {
	if list, isList := from.(*ice.ListType); isList {
		return &ice.ListType{ElementID: list.ElementID, Element: scalar}
	}
	return scalar
}

func (d *draft) partitionsBy(id int) bool {
	return slices.ContainsFunc(d.table.Metadata().PartitionSpecs(), func(spec ice.PartitionSpec) bool { return len(spec.FieldsBySourceID(id)) > 0 })
}

// add gives a column a field, unless it has one or is to have none.
func (d *draft) add(source string, t change.Type, isInferred bool) {
	if _, exists := d.at[source]; exists || d.opts.IsDropped(source) || len(d.at) >= d.opts.MaxColumns {
		return
	}
	name, hashed := typed.LowerCaseNames(source)
	for d.isTaken(name) {
		name, hashed = hashed, hashed+"_"
	}
	if chosen, found := d.chosen(source, name, t); found {
		t, isInferred = chosen, false
	}
	if d.table != nil && d.hadColumn(source) {
		d.restores = source
	}
	field := d.newField(name, t)
	field.Doc = comment(source, t, isInferred)
	d.at[source] = len(d.fields)
	d.fields = append(d.fields, field)
}

func (d *draft) hadColumn(source string) bool {
	if d.formerSources == nil {
		d.formerSources = map[string]bool{}
		for _, comment := range notedComments(d.table) {
			former, _ := columns.SourceIn(comment)
			d.formerSources[former] = true
		}
	}
	return d.formerSources[source]
}

func (d *draft) isTaken(name string) bool {
	if name == versionColumn || name == changeColumn || name == opColumn || d.indexOf(name) >= 0 {
		return true
	}
	// Iceberg keeps the name of a partition field for that field's source.
	return d.table != nil && slices.ContainsFunc(d.table.Metadata().PartitionSpecs(), func(spec ice.PartitionSpec) bool {
		for _, field := range spec.Fields() {
			if field.Name == name {
				return true
			}
		}
		return false
	})
}

func (d *draft) indexOf(name string) int {
	return slices.IndexFunc(d.fields, func(field ice.NestedField) bool { return strings.EqualFold(field.Name, name) })
}

// newField is optional, since a source can drop a column or its constraint at any time.
func (d *draft) newField(name string, t change.Type) ice.NestedField {
	d.lastID++
	field := ice.NestedField{ID: d.lastID, Name: name, Type: scalarOf(t)}
	if t.IsList {
		d.lastID++
		field.Type = &ice.ListType{ElementID: d.lastID, Element: field.Type}
	}
	return field
}

// addOwn fails if the table has lost a column that the rows cannot be merged without.
func (d *draft) addOwn() error {
	own := []string{versionColumn, columns.Unmapped}
	if len(d.next.Key) == 0 {
		own = append(own, changeColumn, opColumn)
	}
	for _, name := range own {
		if d.indexOf(name) >= 0 {
			continue
		}
		if name != columns.Unmapped && name != opColumn && d.rebuilds == "" {
			return d.lostColumn(name)
		}
		d.fields = append(d.fields, d.newField(name, change.Type{Kind: change.String}))
	}
	if d.rebuilds != "" || len(d.files) == 0 {
		return nil
	}
	if i := slices.Index(d.layoutBefore().key, noColumn); i >= 0 {
		return d.lostColumn(d.next.Key[i])
	}
	return nil
}

func (d *draft) lostColumn(name string) error {
	return &fault.Mistake{
		Problem: fmt.Sprintf("the mirror has lost its column %s", name),
		Remedy:  "undo that, or drop the mirror so that it is rebuilt",
	}
}
