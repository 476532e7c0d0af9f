package typed

import (
	"slices"
	"strings"

	"s3-loader/internal/jsonscan"
)

// Inference is the settings of a table whose columns come from its records. Such a table is its own schema:
// ReadingOf makes a type of its columns, and a Survey finds columns for what that type leaves unmapped.
type Inference struct {
	Overrides []Override
	// TimeMember is the top-level member that holds the event's time, or empty. TimeUnit is what a number counts there.
	TimeMember string
	TimeUnit   EpochUnit
	// MaxColumns is the most leaves that the table may have.
	MaxColumns int
}

func stepTo(member string, path []fieldNames) []fieldNames {
	names := namesOf(member, len(path) == 0)
	return append(slices.Clip(path), fieldNames{column: names.plain, member: member, hashed: names.hashed, former: names.former})
}

// chosenType is the type that the settings give the field at a path, or nil.
func (in *Inference) chosenType(path []fieldNames) *Type {
	isEventTime := in.TimeMember != "" && len(path) == 1 && path[0].member == in.TimeMember
	for i := range in.Overrides {
		if !in.Overrides[i].matches(path) {
			continue
		}
		chosen := &in.Overrides[i].to
		if isEventTime && chosen.Kind == Timestamp && chosen.epoch == 0 {
			withUnit := *chosen
			withUnit.epoch = in.TimeUnit
			return &withUnit
		}
		return chosen
	}
	if isEventTime {
		return &Type{Kind: Timestamp, epoch: in.TimeUnit}
	}
	return nil
}

// Foreseen returns the fields that a table needs before it has seen a record: the event's time, and the fields that it
// is partitioned by. paths names the latter, and kinds has the kind that each gets unless the settings choose another.
func (in *Inference) Foreseen(paths []string, kinds []Kind) *Type {
	record := NewStruct(nil)
	if in.TimeMember != "" {
		record = in.withField(record, nil, []string{in.TimeMember}, Timestamp)
	}
	for i, path := range paths {
		if _, found := record.ColumnPath(path); !found {
			record = in.withField(record, nil, strings.Split(path, "."), kinds[i])
		}
	}
	return record
}

// withField adds a scalar to the struct t, which lies at path, and any structs that the steps down to it need.
func (in *Inference) withField(t *Type, path []fieldNames, steps []string, kind Kind) *Type {
	if t.Kind != Struct {
		return t
	}
	below := stepTo(steps[0], path)
	fields := slices.Clone(t.Fields)
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Members[0] == steps[0] })
	if i < 0 {
		i = len(fields)
		fields = append(fields, Field{Members: steps[:1], Type: NewStruct(nil)})
	}
	switch chosen := in.chosenType(below); {
	case len(steps) > 1:
		fields[i].Type = in.withField(fields[i].Type, below, steps[1:], kind)
	case chosen != nil:
		fields[i].Type = chosen
	default:
		fields[i].Type = &Type{Kind: kind}
	}
	nameFields(fields, nil, len(path) == 0)
	return NewStruct(fields)
}

// ReadingOf returns the type that reads records into a table's columns. columns is in the form that NamedFor takes.
// The type has an optional field for each column, in the same order.
// A string column whose path is in takeAnything holds values of other types as JSON text.
func (in *Inference) ReadingOf(columns *Type, takeAnything []string) *Type {
	reading := in.readingOf(columns, nil, "", takeAnything)
	reading.Serial = lastSerial.Add(1)
	return reading
}

func (in *Inference) readingOf(column *Type, path []fieldNames, columnPath string, takeAnything []string) *Type {
	switch column.Kind {
	case List:
		return &Type{Kind: List, Element: in.readingOf(column.Element, path, columnPath, nil)}
	case Struct:
		fields := make([]Field, len(column.Fields))
		hasField := map[string]bool{}
		for i, field := range column.Fields {
			fields[i] = Field{Name: field.Name, Type: field.Type}
			if holdsItsSource(field, len(path) == 0) && !hasField[field.Members[0]] {
				hasField[field.Members[0]] = true
				fields[i].Members = field.Members
				fields[i].Type = in.readingOf(field.Type, stepTo(field.Members[0], path), below(columnPath, field.Name), takeAnything)
			}
		}
		return NewStruct(fields)
	}
	scalar := *column
	scalar.inferred = true
	if chosen := in.chosenType(path); chosen != nil && chosen.Within(column) != nil {
		scalar = *chosen.Within(column)
	}
	if scalar.Kind == String && slices.Contains(takeAnything, columnPath) {
		scalar.overridden = true
	}
	return &scalar
}

// Overridden takes a type from ReadingOf. It returns the fields that Overrides match, with the types that those ask for.
func (in *Inference) Overridden(reading *Type) *Type { return in.overridden(reading, nil) }

// overridden is nil for a scalar that no override matches.
func (in *Inference) overridden(t *Type, path []fieldNames) *Type {
	if len(path) > 0 {
		chosen := in.chosenType(path)
		if chosen != nil && chosen.overridden && (chosen.Kind == JSON || t.Kind != Struct && t.Kind != List) {
			return chosen
		}
	}
	switch t.Kind {
	case List:
		if element := in.overridden(t.Element, path); element != nil {
			return &Type{Kind: List, Element: element}
		}
	case Struct:
		var fields []Field
		for _, field := range t.Fields {
			if len(field.Members) == 0 {
				continue
			}
			field.Type = in.overridden(field.Type, stepTo(field.Members[0], path))
			if field.Type != nil {
				fields = append(fields, field)
			}
		}
		return NewStruct(fields)
	}
	return nil
}

// Extended returns a record's type with a Survey's Additions after its own fields, at every level. The added types are
// guesses until the table has them, so their values keep enough of the original text to be read again as another type.
func (t *Type) Extended(additions *Type) *Type {
	extended := t.extended(additions)
	extended.Serial = lastSerial.Add(1)
	return extended
}

func (t *Type) extended(additions *Type) *Type {
	if t.Kind == List {
		return &Type{Kind: List, Element: t.Element.extended(additions.Element)}
	}
	fields := slices.Clone(t.Fields)
	for _, added := range additions.Fields {
		if known := t.members[added.Members[0]]; known != nil {
			fields[known.field].Type = fields[known.field].Type.extended(added.Type)
		} else {
			fields = append(fields, Field{Members: added.Members, Type: added.Type})
		}
	}
	return NewStruct(fields)
}

// Into returns t with the column names that reading has for the same members.
// It is nil unless reading's columns can take t's values unchanged.
func (t *Type) Into(reading *Type) *Type {
	switch {
	case t.Kind != reading.Kind || t.Precision != reading.Precision || t.Scale != reading.Scale:
		return nil
	case t.Kind == List:
		if element := t.Element.Into(reading.Element); element != nil {
			return &Type{Kind: List, Element: element}
		}
		return nil
	case t.Kind != Struct:
		return t
	}
	named := *t
	named.Fields = make([]Field, len(t.Fields))
	for i, field := range t.Fields {
		if len(field.Members) == 0 {
			named.Fields[i].Type = &Type{Kind: Unsupported} // it never has a value
			continue
		}
		target := reading.members[field.Members[0]]
		if target == nil {
			return nil
		}
		column := reading.Fields[target.field]
		named.Fields[i] = Field{Name: column.Name, Members: field.Members, Type: field.Type.Into(column.Type)}
		if named.Fields[i].Type == nil {
			return nil
		}
	}
	return &named
}

// Inferred is a record as the type of an inferred table reads it.
type Inferred struct {
	// Value, Unmapped and Elements are as in Encoded.
	Value    Value
	Unmapped []byte
	Elements int
	// HasNewMembers says that a member which the type does not name has a value that could give it a column.
	HasNewMembers bool
	// HasNulls says that a member is null, which Value does not show.
	HasNulls bool
}

// ReadInferred is Read for a type from ReadingOf or Extended. A null member is not unmapped, since it reads like an absent one.
func (w *Walker) ReadInferred(t *Type, object jsonscan.Node, maxEmptyCells int) Inferred {
	w.infers = true
	w.sawNull = false
	value, unmapped := w.Read(t, object, maxEmptyCells)
	w.infers = false
	return Inferred{Value: value, Unmapped: unmapped, Elements: w.elements, HasNewMembers: w.undeclared, HasNulls: w.sawNull}
}

// leaveUnknown takes a member that an inferred type does not name.
func (w *Walker) leaveUnknown(name, value jsonscan.Node) {
	if value.Kind() == 'n' {
		w.sawNull = true
		return
	}
	isEmpty := string(value.Text()) == "[]" || string(value.Text()) == "{}"
	w.undeclared = w.undeclared || !isEmpty
	w.unmapped = jsonscan.AppendMember(w.unmapped, name, value)
}
