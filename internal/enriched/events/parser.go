// Package events checks Snowplow's enriched events and encodes them for a table, in one pass.
// Nothing here allocates for an event that fits.
package events

import (
	"slices"
	"unicode/utf8"

	"s3-loader/internal/badrow"
	"s3-loader/internal/enriched"
	"s3-loader/internal/typed"
)

// A Parser keeps buffers of at most this size for the next event, so that a huge one does not stay in memory.
const (
	maxKeptBytes     = 1 << 18
	maxKeptInstances = 1024
)

// Mode says what Encode does with the three JSON fields.
type Mode int

// The modes.
const (
	// EntitiesAsText puts their text in the value.
	EntitiesAsText Mode = iota
	// EntitiesApart leaves them out of the value, and parses them for Entities.
	EntitiesApart
)

// Parser encodes events, in buffers that it reuses. The zero value is ready. It is for one goroutine,
// and its results are valid until the next Encode, Reopen or Release.
type Parser struct {
	// Fields are those of the last event that Encode was given, if it had FieldCount of them.
	Fields enriched.Fields

	out     typed.Value
	scalar  [16]byte
	sources [len(typed.SourceFields)]source

	keys            typed.URICache[typed.Key]
	instances       []Instance
	spare, unmapped []byte
}

// Encode returns an event as a value of enriched.Type, or else the first thing wrong with it.
func (p *Parser) Encode(line []byte, mode Mode) (typed.Value, *badrow.Failure) {
	p.reset()
	count := p.Fields.Split(line)
	isUTF8 := utf8.Valid(line)
	switch {
	case !isUTF8 && count != enriched.FieldCount:
		return nil, &badrow.Failure{Cause: badrow.CauseInvalidUTF8, Path: badrow.WholeRecord}
	case !isUTF8:
		i := slices.IndexFunc(p.Fields[:], func(text []byte) bool { return !utf8.Valid(text) })
		return nil, &badrow.Failure{Cause: badrow.CauseInvalidUTF8, Path: enriched.Columns[i].Name}
	case count != enriched.FieldCount:
		return nil, &badrow.Failure{Cause: badrow.CauseFieldCount, FieldCount: count}
	}
	out := p.out[:0]
	for i, text := range &p.Fields {
		column := &enriched.Columns[i]
		value, ok := typed.Value(text), true
		switch {
		case len(text) == 0 && column.Required:
			return nil, &badrow.Failure{Cause: badrow.CauseMissingValue, Path: column.Name, Message: "a value is required"}
		case len(text) == 0:
			continue
		case column.Kind == enriched.JSON && mode == EntitiesApart:
			value = nil
			ok = p.sources[slices.Index(enriched.SourcePositions[:], i)].parse(text) == nil
		case column.Kind != enriched.String:
			value, ok = column.Kind.Parse(text, p.scalar[:0])
		}
		if !ok {
			return nil, &badrow.Failure{Cause: badrow.CauseInvalidValue, Path: column.Name, Value: text, Message: "expected " + column.Kind.Expectation}
		}
		if value != nil {
			out = typed.AppendField(out, i, value)
		}
	}
	p.out = out
	return out, nil
}

// Release lets go of the last event's text, which may be a part of a large buffer.
func (p *Parser) Release() {
	p.reset()
	clear(p.Fields[:])
}

func (p *Parser) reset() {
	for i := range p.sources {
		p.sources[i].reset()
	}
	clear(p.instances)
	p.instances = p.instances[:0]
	if cap(p.out)+cap(p.spare)+cap(p.unmapped) > maxKeptBytes || cap(p.instances) > maxKeptInstances {
		p.out, p.spare, p.unmapped, p.instances = nil, nil, nil, nil
	}
}
