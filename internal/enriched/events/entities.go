package events

import (
	"fmt"

	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// Instance is one entity of an event.
type Instance struct {
	Source typed.SourceField
	// Index is its place among its source's contexts.
	Index int
	Key   typed.Key
	// Raw is the self-describing JSON, and Data its data member.
	Data, Raw jsonscan.Node
	// Extra is whether Raw has other members than one schema and one data.
	Extra bool
}

// Path leads from the event to Data, such as contexts.data[2].data.
func (i Instance) Path() string { return i.rawPath() + ".data" }

func (i Instance) rawPath() string {
	if i.Source == typed.UnstructEvent {
		return i.Source.String() + ".data"
	}
	return fmt.Sprintf("%s.data[%d]", i.Source, i.Index)
}

// source is one of an event's JSON fields.
type source struct {
	tree jsonscan.Tree
	// envelope is absent if the field is empty.
	envelope jsonscan.Node
	// extras are the envelope's unexpected members.
	extras []byte
}

func (s *source) parse(text []byte) (err error) {
	s.envelope, err = s.tree.Parse(text, jsonscan.StandardDepth)
	return err
}

func (s *source) reset() {
	s.tree.Release()
	s.envelope = jsonscan.Node{}
	s.extras = nil
}

// Reopen takes the JSON fields of an event that Encode has accepted, so that Entities and Unmapped can be called again.
func (p *Parser) Reopen(contexts, unstructEvent, derivedContexts []byte) error {
	p.reset()
	for i, text := range [...][]byte{contexts, unstructEvent, derivedContexts} {
		if len(text) == 0 {
			continue
		}
		if err := p.sources[i].parse(text); err != nil {
			return fmt.Errorf("read %s: %w", typed.SourceFields[i], err)
		}
	}
	return nil
}

// Entities lists the entities of the last event, in order. That event must have been reopened, or encoded with EntitiesApart.
func (p *Parser) Entities() ([]Instance, *typed.Fault) {
	p.instances = p.instances[:0]
	for _, field := range typed.SourceFields {
		if fault := p.addSource(field, &p.sources[field]); fault != nil {
			return nil, fault
		}
	}
	return p.instances, nil
}

func (p *Parser) addSource(field typed.SourceField, s *source) *typed.Fault {
	if s.envelope.Kind() == 0 {
		return nil
	}
	schema, data, extras := typed.SplitDocument(s.envelope, nil)
	s.extras = extras
	key, fault := p.identify(s.envelope, schema, data)
	if fault != nil {
		fault.Path = field.String() + fault.Path
		return fault
	}
	want := typed.Key{Vendor: "com.snowplowanalytics.snowplow", Name: typed.Contexts.String(), Format: typed.JSONSchemaFormat, Model: 1}
	if field == typed.UnstructEvent {
		want.Name = field.String()
	}
	key.Addition = 0
	switch {
	case key != want:
		return mismatch(field.String()+".schema", want.String()+" or a later addition", schema)
	case field == typed.UnstructEvent:
		return p.add(Instance{Source: field, Raw: data})
	case data.Kind() != '[':
		return mismatch(field.String()+".data", "an array", data)
	}
	for i, raw := range data.Elements() {
		if fault := p.add(Instance{Source: field, Index: i, Raw: raw}); fault != nil {
			return fault
		}
	}
	return nil
}

func (p *Parser) add(instance Instance) (fault *typed.Fault) {
	var schema jsonscan.Node
	schema, instance.Data, p.spare = typed.SplitDocument(instance.Raw, p.spare[:0])
	instance.Extra = len(p.spare) > 0
	instance.Key, fault = p.identify(instance.Raw, schema, instance.Data)
	if fault != nil {
		fault.Path = instance.rawPath() + fault.Path
		return fault
	}
	p.instances = append(p.instances, instance)
	return nil
}

// identify returns the schema key of a self-describing object. A fault's path is relative to that object.
func (p *Parser) identify(object, schema, data jsonscan.Node) (typed.Key, *typed.Fault) {
	const uri = "an Iglu URI such as iglu:com.acme/click/jsonschema/1-0-0"
	switch {
	case object.Kind() != '{':
		return typed.Key{}, mismatch("", "an object with schema and data", object)
	case schema.Kind() == 0:
		return typed.Key{}, &typed.Fault{Problem: typed.Missing, Path: ".schema", Expected: uri}
	case data.Kind() == 0:
		return typed.Key{}, &typed.Fault{Problem: typed.Missing, Path: ".data", Expected: "JSON"}
	}
	key := p.keys.Get(schema.Text(), readKey)
	if key.Model == 0 {
		return key, mismatch(".schema", uri, schema)
	}
	return key, nil
}

// readKey gives the zero Key for anything but the URI of a schema that can be looked up.
func readKey(member []byte) typed.Key {
	key, _ := typed.ParseKey(string(jsonscan.Unquote(member)))
	return key
}

func mismatch(path, expected string, value jsonscan.Node) *typed.Fault {
	return &typed.Fault{Problem: typed.Mismatch, Path: path, Expected: expected, Value: value.Text()}
}

// Unmapped returns, as JSON in the event's own structure, whatever went into no column. It is nil if there is nothing.
// parts has an entry for each instance that Entities gave: the unmapped part of its Data, or nil.
func (p *Parser) Unmapped(parts [][]byte) []byte {
	text := p.unmapped[:0]
	next := 0
	for _, field := range typed.SourceFields {
		fieldStart := len(text)
		text = append(append(append(text, `,"`...), field.String()...), `":`...)
		envelope := len(text)
		text = append(text, p.sources[field].extras...)
		dataNameStart := len(text)
		text = append(text, `,"data":`...)
		data := len(text)
		for ; next < len(p.instances) && p.instances[next].Source == field; next++ {
			if instance := &p.instances[next]; parts[next] != nil || instance.Extra {
				text = instance.appendUnmapped(text, parts[next])
			}
		}
		if len(text) == data {
			text = text[:dataNameStart]
		} else if field != typed.UnstructEvent {
			text = jsonscan.CloseObject(text, data)
		}
		text = jsonscan.CloseObject(text, envelope)
		if len(text) == envelope {
			text = text[:fieldStart]
		}
	}
	p.unmapped = jsonscan.CloseObject(text, 0)
	if len(p.unmapped) == 0 {
		return nil
	}
	return p.unmapped
}

func (i *Instance) appendUnmapped(text, part []byte) []byte {
	if i.Source != typed.UnstructEvent {
		text = jsonscan.AppendIndex(text, i.Index)
	}
	start := len(text)
	schema, _, text := typed.SplitDocument(i.Raw, text)
	text = append(append(text, `,"schema":`...), schema.Text()...)
	if part != nil {
		text = jsonscan.AppendCompact(append(text, `,"data":`...), part)
	}
	return jsonscan.CloseObject(text, start)
}
