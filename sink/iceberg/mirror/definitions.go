package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// readDefinitions takes in the keys, types, truncates and reloads.
func (p *plan) readDefinitions(ctx context.Context, pick selection) error {
	pick.sentFrom = p.next.Reloaded
	pick.parts = []part{keyPart, typesPart}
	var lastKey, lastTypes []byte
	var key []string
	hasFloors := false
	err := p.history.each(ctx, pick, func(e *event) error {
		hasFloors = hasFloors || !e.op().HasRow() && e.op() != change.Define
		if types := e.parts[typesPart]; types != nil && !bytes.Equal(types, lastTypes) {
			lastTypes = append(lastTypes[:0], types...)
			p.declared.add(types, p.opts.MaxColumns)
		}
		named := e.parts[keyPart]
		if named == nil || e.number(sentPart) <= p.next.KeySent.UnixMicro() {
			return nil
		}
		if !bytes.Equal(named, lastKey) {
			lastKey, key = append(lastKey[:0], named...), nil
			_ = json.Unmarshal(named, &key) // what is no list of names says nothing
		}
		if key != nil {
			p.next.SourceKey, p.next.KeySent = key, e.time(sentPart)
		}
		return nil
	})
	if err != nil || !hasFloors {
		return err
	}
	return p.readFloors(ctx, pick)
}

func (p *plan) readFloors(ctx context.Context, pick selection) error {
	pick.parts = originParts
	p.refused = nil
	return p.history.each(ctx, pick, func(e *event) error {
		raised := p.next.floors
		switch sent := e.time(sentPart); {
		case e.op() == change.Reload && sent.After(raised.Reloaded):
			raised = floors{Reloaded: sent}
		case e.op() == change.Truncate && !sent.Before(raised.Reloaded) && string(e.version()) > raised.Truncated:
			raised.Truncated, raised.TruncateTime, raised.TruncateSent = string(e.version()), e.time(timePart), sent
		case e.op() == change.Truncate && e.is(fresh) && p.before.truncates(e) && e.isLaterThan(p.before.TruncateTime, p.before.TruncateSent):
			p.refused = append(p.refused, e.rejection(p.source, badrow.CauseSourceReset, badrow.WholeRecord, sourceReset))
			return nil
		default:
			return nil
		}
		switch {
		case raised.cover(p.gone):
			p.next.floors = raised
		case e.is(fresh):
			p.refused = append(p.refused, e.rejection(p.source, badrow.CauseTooLate, badrow.WholeRecord, tooLate))
		}
		return nil
	})
}

// declarations are the types of some of a source's columns.
type declarations struct {
	names []string
	types map[string]change.Type
	// respelt are the columns that have had types which spell one value in different ways.
	respelt []string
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
		if respells(earlier, t, d.types[name]) && !slices.Contains(d.respelt, name) {
			d.respelt = append(d.respelt, name)
		}
	} else if len(d.names) < most {
		d.names = append(d.names, name)
		d.types[name] = t
	}
}
