// Package columns lists the loader's own columns for each kind of table. Schemas add typed columns to those.
package columns

import (
	"slices"

	"s3-loader/internal/enriched"
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
)

// Shape is the kind of rows that a table holds.
type Shape int

// A format.Purpose converts to the shape of its good table.
const (
	Enriched       = Shape(format.Enriched)
	SelfDescribing = Shape(format.SelfDescribing)
	JSON           = Shape(format.JSON)
	Text           = Shape(format.Text)
	Changes        = Shape(format.Changes)
	BadRows        = Shape(-1)
)

// The columns that other packages ask for by name.
const (
	LoadTime    = "load_tstamp"
	EventTime   = "event_tstamp"
	Unmapped    = "_unmapped"
	Data        = "data"
	FailureType = "failure_type"
	Payload     = "payload"
	BadRow      = "bad_row"
	Stream      = "stream"
	Shard       = "shard_id"
	Sequence    = "sequence_number"
	SubSequence = "sub_sequence_number"
	Arrival     = "arrival_tstamp"
)

// Column is one of the loader's own columns.
type Column struct {
	Name     string
	Type     *typed.Type
	Required bool
	// Essential columns cannot be dropped: replays are told by them, or values would be lost. An addable one comes back.
	Essential bool
	// Addable columns are added to a table that has never had them.
	Addable bool
	// Spare columns repeat what typed columns hold. They are filled if the table has them, and never added.
	Spare bool
	// Bulky values are long and rarely equal.
	Bulky bool
	// Unique values are short and rarely equal.
	Unique bool
	// Bounded columns have their least and greatest values in the manifests of a table that the loader creates.
	Bounded bool
	// Untruncated bounds are kept whole, however long the text is.
	Untruncated bool
}

var (
	text      = &typed.Type{Kind: typed.String}
	jsonText  = &typed.Type{Kind: typed.JSON}
	long      = &typed.Type{Kind: typed.Long}
	timestamp = &typed.Type{Kind: typed.Timestamp}

	loadTime = Column{Name: LoadTime, Type: timestamp, Required: true, Essential: true, Unique: true, Bounded: true}
	unmapped = Column{Name: Unmapped, Type: jsonText, Essential: true, Addable: true, Bulky: true}
)

// Own lists a shape's columns in the order of a row's values. hasSchemas says whether the table has typed columns too.
func (s Shape) Own(hasSchemas bool) []Column {
	switch {
	case s == SelfDescribing:
		return []Column{
			{Name: "schema", Type: text, Required: true},
			{Name: "schema_vendor", Type: text, Required: true, Bounded: true},
			{Name: "schema_name", Type: text, Required: true, Bounded: true},
			{Name: "schema_format", Type: text, Required: true},
			{Name: "schema_version", Type: text, Required: true},
			{Name: Data, Type: jsonText, Bulky: true},
			{Name: Unmapped, Type: jsonText, Addable: true, Bulky: true},
			loadTime,
		}
	case s == BadRows:
		return []Column{
			{Name: FailureType, Type: text, Required: true, Bounded: true},
			{Name: "error", Type: text, Required: true},
			{Name: Payload, Type: &typed.Type{Kind: typed.Binary}, Required: true, Essential: true, Bulky: true},
			{Name: BadRow, Type: jsonText, Required: true, Bulky: true},
			{Name: Stream, Type: text, Required: true, Essential: true},
			{Name: Shard, Type: text, Required: true, Essential: true, Bounded: true},
			{Name: Sequence, Type: text, Required: true, Essential: true},
			{Name: SubSequence, Type: long, Required: true, Essential: true},
			{Name: Arrival, Type: timestamp, Required: true, Essential: true, Bounded: true},
			loadTime,
		}
	case s == Changes:
		return changeColumns()
	case s == JSON && hasSchemas:
		return []Column{unmapped, loadTime}
	case s == JSON:
		return []Column{{Name: Data, Type: jsonText, Essential: true, Addable: true, Bulky: true}, loadTime}
	case s == Text:
		return []Column{{Name: Data, Type: text, Essential: true, Addable: true, Bulky: true}, loadTime}
	case hasSchemas:
		return append(eventFields(hasSchemas), unmapped, loadTime)
	}
	return append(eventFields(hasSchemas), loadTime)
}

// EventTimeComment marks the column that the loader fills with the time from records.timeField.
const EventTimeComment = "s3-loader event time"

// WithEventTime is Own for a table that may need the column EventTime. That comes last, and only a new table is given it.
func (s Shape) WithEventTime(hasSchemas bool, timeField string) []Column {
	if timeField == "" || s.HasTimeColumn(timeField) {
		return s.Own(hasSchemas)
	}
	return append(s.Own(hasSchemas), Column{Name: EventTime, Type: timestamp, Spare: true, Unique: true})
}

// HasTimeColumn reports whether a field is one of the times that every table of enriched events has.
func (s Shape) HasTimeColumn(field string) bool {
	return s == Enriched && enriched.Type.At(field).Kind == typed.Timestamp
}

func eventFields(hasSchemas bool) (list []Column) {
	for i, field := range enriched.Type.Fields {
		isJSON := field.Type.Kind == typed.JSON
		isTime := field.Type.Kind == typed.Timestamp
		list = append(list, Column{
			Name: field.Name, Type: field.Type, Required: field.Required,
			Addable: isJSON, Spare: isJSON && hasSchemas, Bulky: isJSON,
			Unique:  enriched.Columns[i].Distinct(),
			Bounded: isTime || field.Name == "app_id" || field.Name == "event_name",
		})
	}
	return list
}

// Index is the place of the column with that name, or -1.
func Index(list []Column, name string) int {
	return slices.IndexFunc(list, func(c Column) bool { return c.Name == name })
}
