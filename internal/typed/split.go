package typed

import (
	"bytes"
	"fmt"
	"slices"

	"s3-loader/internal/enriched"
)

// maxCachedKeys bounds a Splitter's memory, because senders choose the schemas.
const maxCachedKeys = 1024

// SourceField is a field of an enriched event that holds entities.
type SourceField uint8

// The source fields.
const (
	Contexts SourceField = iota
	UnstructEvent
	DerivedContexts
)

// SourceFields lists them in an event's order.
var SourceFields = [...]SourceField{Contexts, UnstructEvent, DerivedContexts}

func (s SourceField) String() string {
	return [...]string{"contexts", "unstruct_event", "derived_contexts"}[s]
}

var sourcePositions = func() (positions [len(SourceFields)]int) {
	for _, source := range SourceFields {
		positions[source] = slices.IndexFunc(enriched.Columns[:], func(c enriched.Column) bool { return c.Name == source.String() })
	}
	return positions
}()

// Position is the field's index in enriched.Fields.
func (s SourceField) Position() int { return sourcePositions[s] }

// Instance is one entity of an event.
type Instance struct {
	Source SourceField
	// Index is its place among its source's contexts.
	Index int
	Key   Key
	// Raw is the self-describing JSON, and Data its data member.
	Data, Raw []byte
	// Extra is whether Raw has other members than one schema and one data.
	Extra bool
}

// Path leads from the event to Data, such as contexts.data[2].data.
func (i Instance) Path() string { return i.rawPath() + ".data" }

func (i Instance) rawPath() string {
	if i.Source == UnstructEvent {
		return i.Source.String() + ".data"
	}
	return fmt.Sprintf("%s.data[%d]", i.Source, i.Index)
}

// Splitter finds the entities of enriched events, in room that it reuses.
// It is for one goroutine, and its results are valid until the next Split.
type Splitter struct {
	unquoter
	// keys are by quoted URI.
	keys      map[string]Key
	instances []Instance
	// extras are the unexpected members of each source's envelope.
	extras          [len(SourceFields)][]byte
	spare, unmapped []byte
}

// Split takes an event that passed enriched.Check.
func (s *Splitter) Split(event *enriched.Fields) ([]Instance, *Fault) {
	s.instances = s.instances[:0]
	for _, source := range SourceFields {
		s.extras[source] = s.extras[source][:0]
		if text := bytes.TrimSpace(event[source.Position()]); len(text) > 0 {
			if fault := s.splitSource(source, text); fault != nil {
				return nil, fault
			}
		}
	}
	return s.instances, nil
}

func (s *Splitter) splitSource(source SourceField, text []byte) *Fault {
	var schema, data []byte
	schema, data, s.extras[source] = s.open(text, s.extras[source])
	key, fault := s.identify(text, schema, data)
	if fault != nil {
		fault.Path = source.String() + fault.Path
		return fault
	}
	want := Key{Vendor: "com.snowplowanalytics.snowplow", Name: Contexts.String(), Format: "jsonschema", Model: 1}
	if source == UnstructEvent {
		want.Name = source.String()
	}
	if key.Addition = 0; key != want {
		return &Fault{Mismatch, source.String() + ".schema", want.String() + " or a later addition", schema}
	}
	if source == UnstructEvent {
		return s.add(Instance{Source: source, Raw: data})
	}
	if opening(data) != '[' {
		return &Fault{Mismatch, source.String() + ".data", "an array", data}
	}
	for i, raw := range elements(data) {
		if fault := s.add(Instance{Source: source, Index: i, Raw: raw}); fault != nil {
			return fault
		}
	}
	return nil
}

func (s *Splitter) add(instance Instance) (fault *Fault) {
	var schema []byte
	schema, instance.Data, s.spare = s.open(instance.Raw, s.spare[:0])
	if instance.Key, fault = s.identify(instance.Raw, schema, instance.Data); fault != nil {
		fault.Path = instance.rawPath() + fault.Path
		return fault
	}
	instance.Extra = len(s.spare) > 0
	s.instances = append(s.instances, instance)
	return nil
}

// OpenDocument finds the last schema and data of a self-describing JSON object.
// others is an object of all its other members, or nil.
func OpenDocument(object []byte) (schema, data, others []byte) {
	schema, data, others = new(Splitter).open(object, nil)
	return schema, data, closeObject(others, 0)
}

// open finds the last schema and data of a self-describing JSON, and appends its other members to extras.
func (s *Splitter) open(object, extras []byte) (schema, data, moreExtras []byte) {
	for quoted, value := range members(object) {
		switch name, _ := s.unquote(quoted); string(name) {
		case "schema":
			schema, value = value, schema
		case "data":
			data, value = value, data
		}
		if value != nil {
			extras = appendMember(extras, quoted, value)
		}
	}
	return schema, data, extras
}

// identify gives a fault's path from the object down.
func (s *Splitter) identify(object, schema, data []byte) (Key, *Fault) {
	const uri = "an Iglu URI such as iglu:com.acme/click/jsonschema/1-0-0"
	switch {
	case opening(object) != '{':
		return Key{}, &Fault{Mismatch, "", "an object with schema and data", object}
	case schema == nil:
		return Key{}, &Fault{Missing, ".schema", uri, nil}
	case data == nil:
		return Key{}, &Fault{Missing, ".data", "JSON", nil}
	}
	key, known := s.keys[string(schema)]
	if known {
		return key, nil
	}
	if key, known = ParseKey(textOf(schema)); !known {
		return Key{}, &Fault{Mismatch, ".schema", uri, schema}
	}
	if s.keys == nil || len(s.keys) == maxCachedKeys {
		s.keys = map[string]Key{}
	}
	s.keys[string(schema)] = key
	return key, nil
}

// Unmapped returns the JSON that mirrors what no column took of the event last split, or nil.
// For each instance, parts has what is left of its Data, or nil.
func (s *Splitter) Unmapped(parts [][]byte) []byte {
	text, next := s.unmapped[:0], 0
	for _, source := range SourceFields {
		named := len(text)
		text = append(append(append(text, `,"`...), source.String()...), `":`...)
		envelope := len(text)
		text = append(text, s.extras[source]...)
		dataNamed := len(text)
		text = append(text, `,"data":`...)
		data := len(text)
		for ; next < len(s.instances) && s.instances[next].Source == source; next++ {
			if instance := s.instances[next]; parts[next] != nil || instance.Extra {
				text = s.appendInstance(text, instance, parts[next])
			}
		}
		if len(text) == data {
			text = text[:dataNamed]
		} else if source != UnstructEvent {
			text = closeObject(text, data)
		}
		if text = closeObject(text, envelope); len(text) == envelope {
			text = text[:named]
		}
	}
	if s.unmapped = closeObject(text, 0); len(s.unmapped) == 0 {
		return nil
	}
	return s.unmapped
}

func (s *Splitter) appendInstance(text []byte, instance Instance, part []byte) []byte {
	if instance.Source != UnstructEvent {
		text = appendIndex(text, instance.Index)
	}
	start := len(text)
	schema, _, text := s.open(instance.Raw, text)
	text = appendMember(text, []byte(`"schema"`), schema)
	if part != nil {
		text = appendMember(text, []byte(`"data"`), part)
	}
	return closeObject(text, start)
}
