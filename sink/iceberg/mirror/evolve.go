package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// declarations are the types of some of a source's columns.
type declarations struct {
	names []string
	types map[string]change.Type
}

// add takes a change's Types. It keeps at most so many columns.
func (d *declarations) add(types []byte, most int) {
	object, _ := new(jsonscan.Tree).Parse(types, jsonscan.StandardDepth) // what is not JSON declares nothing
	for name, value := range object.Members() {
		if t, ok := change.ParseType(string(value.Unquoted())); ok {
			d.widen(string(name.Unquoted()), t, most)
		}
	}
}

func (d *declarations) widen(name string, t change.Type, most int) {
	if d.types == nil {
		d.types = map[string]change.Type{}
	}
	if earlier, known := d.types[name]; known {
		d.types[name] = widest(earlier, t)
	} else if len(d.names) < most {
		d.names = append(d.names, name)
		d.types[name] = t
	}
}

// draft is a mirror's next schema.
type draft struct {
	*plan
	// fields are those of the schema, and lastID is the highest id that the table has given.
	fields []ice.NestedField
	lastID int
	// at has the place in fields of each of the source's columns.
	at map[string]int
	// retypes says that some column has got a new field, so that the rows must be written again.
	retypes bool
}

// draftSchema makes room for the pending changes.
func (p *plan) draftSchema(ctx context.Context) (*draft, error) {
	d := &draft{plan: p, at: map[string]int{}}
	if p.table != nil {
		d.fields, d.lastID = p.table.Schema().Fields(), p.table.Metadata().LastColumnID()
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
	if !p.infers {
		return d, d.addOwn()
	}
	inferred, err := d.infer(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range inferred.names {
		d.add(name, inferred.types[name], true)
	}
	return d, d.addOwn()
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
	wanted, isKnown := d.chosen(c.source, c.field.Name, c.t)
	if !isKnown {
		wanted, isKnown = d.declared.types[c.source]
		if !c.isInferred {
			wanted = widest(c.t, wanted)
		}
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
	field := d.newField(name, t)
	field.Doc = comment(source, t, isInferred)
	d.at[source] = len(d.fields)
	d.fields = append(d.fields, field)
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
	before := newLayout(d.table.Schema(), d.next.Key, nil)
	if i := slices.Index(before.key, noColumn); i >= 0 {
		return d.lostColumn(d.next.Key[i])
	}
	return nil
}

func (d *draft) lostColumn(name string) error {
	return &fault.Mistake{
		Problem: fmt.Sprintf("the mirror has lost its column %s, or that column's comment", name),
		Remedy:  "undo that, or drop the mirror so that it is rebuilt",
	}
}

// surveyedPerColumn is how many new members a survey counts, for each column that the mirror may have.
const surveyedPerColumn = 4

// infer chooses a type for each member of the pending rows that has no column. It follows the rules of any inferred table,
// but for the key, whose values must stay exact.
func (d *draft) infer(ctx context.Context) (inferred declarations, err error) {
	var known []typed.Field
	for source := range d.at {
		known = append(known, typed.Field{Members: []string{source}, Type: &typed.Type{Kind: typed.String}})
	}
	inference := typed.Inference{MaxColumns: d.opts.MaxColumns}
	survey := inference.NewSurvey(typed.NewStruct(known), surveyedPerColumn*d.opts.MaxColumns)
	// seen has the new members, as JSON text until the survey says better. It has nothing to say of {} or [].
	var seen declarations
	hasFraction := map[string]bool{}
	var tree jsonscan.Tree
	err = d.history.each(ctx, d.pending(rowPart), func(e *event) error {
		if !e.op().HasRow() || d.next.truncates(e) {
			return nil
		}
		row, _ := tree.Parse(e.parts[rowPart], jsonscan.StandardDepth) // what is not JSON has no key, and is rejected later
		hasNew := false
		for quoted, value := range row.Members() {
			name := quoted.Unquoted()
			if _, exists := d.at[string(name)]; exists || value.Kind() == 'n' {
				continue
			}
			hasNew = true
			if _, isSeen := seen.types[string(name)]; !isSeen {
				seen.widen(string(name), change.Type{Kind: change.JSON}, d.opts.MaxColumns)
			}
			if d.isInKey(name) && strings.ContainsAny(string(value.Text()), ".eE") {
				hasFraction[string(name)] = true
			}
		}
		if hasNew {
			survey.Add(row)
		}
		return nil
	})
	additions := survey.Additions()
	if additions == nil {
		return seen, err
	}
	for _, field := range additions.Fields {
		name, t := field.Members[0], typeOf(field.Type)
		switch isKey := d.isInKey([]byte(name)); {
		case isKey && t.Kind == change.Double && !hasFraction[name]:
			t.Kind = change.Long
		case isKey && t.Kind == change.Instant:
			t.Kind = change.String
		}
		if _, isSeen := seen.types[name]; isSeen {
			seen.types[name] = t
		}
	}
	return seen, err
}

func (d *draft) isInKey(member []byte) bool {
	return slices.ContainsFunc(d.next.Key, func(name string) bool { return strings.EqualFold(name, string(member)) })
}
