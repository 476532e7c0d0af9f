package rows

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/internal/enriched/events"
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/schema"
)

// maxKeptBytes bounds the room that an encoder keeps from one document to the next.
const maxKeptBytes = 256 << 10

// PartOptions are for a table's items. Each group is a partition, and becomes a file.
var PartOptions = batching.PartOptions{MaxGroups: MaxPartitions}

// Table is what one Encoder keeps of one table.
type Table struct {
	// lastSeen gives the table as it was last loaded. That only saves work later: the items suit any version.
	lastSeen func() *schema.Layout
	reader   *reader
	// guess is for an inferred table.
	guess guess
	// key is that of the last row's partition, and group is the same as an interface value, since making one allocates.
	key   []byte
	group any
}

// NewTable takes a function that any goroutine may call.
func NewTable(lastSeen func() *schema.Layout) *Table { return &Table{lastSeen: lastSeen, group: ""} }

// Encoder makes the items of any number of tables, in the same room. It holds every rule on what a table rejects.
// The zero value is ready. It is for one goroutine at a time.
type Encoder struct {
	// Table is that of the document being encoded.
	*Table
	budget cellBudget
	// unforeseenCells is the most cells that the document can take in lists which an inferred table has yet to get.
	unforeseenCells int

	// The rest is reused from one document to the next.
	events    events.Parser
	walker    typed.Walker
	item      item
	uses      []any
	leftovers [][]byte
	room      scratch
	data      []byte
}

// Encode makes a document's item for the given table. The item keeps otherRules, for Entry.OtherRules.
func (e *Encoder) Encode(table *Table, doc *format.Doc, schemas sink.Schemas, otherRules []byte) (batching.Item, *badrow.Failure, error) {
	e.Table = table
	if layout := e.lastSeen(); e.reader == nil || layout != e.reader.layout || e.reader.holdsTooMuch() {
		e.reader = newReader(layout)
	}
	e.walker.Zone = e.reader.layout.TimeZone
	e.uses = e.uses[:0]
	e.unforeseenCells = 0
	defer e.release(len(doc.Line))

	failure, err := e.fill(doc, schemas)
	if failure != nil || err != nil {
		return batching.Item{}, failure, err
	}
	e.addEventTime(doc)
	cells := e.limitCells(doc)
	if e.reader.layout.HasTypedRecords() && (e.item.unmapped != nil || !e.reader.goesAsIs(&e.item)) {
		e.item.text = doc.Line
	}
	e.item.sequence = e.room.keepText(doc.Origin.Sequence)
	e.item.sub = doc.Origin.Sub
	e.item.inner = doc.Origin.Inner
	e.item.otherRules = otherRules
	e.data = e.item.appendTo(e.data[:0])
	return batching.Item{Group: e.partition(), Data: e.data, Work: int64(len(e.data) + cells/cellsPerWork), Uses: e.uses}, nil, nil
}

// release lets go of the document, which may be a part of a large buffer, and of any large room.
func (e *Encoder) release(lineBytes int) {
	e.events.Release()
	clear(e.item.pieces)
	clear(e.leftovers)
	e.item = item{pieces: e.item.pieces[:0]}
	e.leftovers = e.leftovers[:0]
	e.room = e.room[:0]
	if max(lineBytes, cap(e.data)) > maxKeptBytes {
		e.reader = nil
		*e = Encoder{budget: e.budget}
	}
}

// fill sets the item's values.
func (e *Encoder) fill(doc *format.Doc, schemas sink.Schemas) (*badrow.Failure, error) {
	rules := e.reader.layout.Rules
	switch {
	case rules.Shape == columns.BadRows:
		e.fillBadRow(doc)
	case rules.Shape == columns.Enriched && rules.HasSchemas:
		return e.fillEntities(doc, schemas)
	case rules.Shape == columns.Enriched:
		return e.fillEvent(doc, events.EntitiesAsText), nil
	case !utf8.Valid(doc.Line):
		return &badrow.Failure{Cause: badrow.CauseInvalidUTF8, Path: badrow.WholeRecord}, nil
	case rules.Shape == columns.Changes:
		e.fillChange(doc)
	case rules.Shape == columns.SelfDescribing:
		e.fillDocument(doc)
	case rules.Infers:
		e.fillInferred(doc)
	case rules.HasSchemas:
		return e.fillRecord(doc, schemas)
	default:
		e.item.own = e.room.keepStruct(doc.Line)
	}
	return nil, nil
}

// addEventTime gives the item its value for columns.EventTime, which is the last of the loader's own if there is one.
func (e *Encoder) addEventTime(doc *format.Doc) {
	own := e.reader.layout.Own
	if doc.Time.IsZero() || own[len(own)-1].Name != columns.EventTime {
		return
	}
	var micros [8]byte
	start := e.room.begin()
	values := append(typed.Value(e.room), e.item.own...)
	values = typed.AppendField(values, len(own)-1, typed.AppendInt(micros[:0], doc.Time.UnixMicro()))
	e.room = scratch(values)
	e.item.own = values[start:]
}

// fillDocument follows the order of columns.SelfDescribing.
func (e *Encoder) fillDocument(doc *format.Doc) {
	text := e.room.keepText
	version := doc.URI[strings.LastIndexByte(doc.URI, '/')+1:]
	e.item.own = e.room.keepStruct(text(doc.URI), text(doc.Key.Vendor), text(doc.Key.Name), text(doc.Key.Format), text(version), doc.Data)
	e.item.unmapped = doc.Others
}

// fillBadRow follows the order of columns.BadRows.
func (e *Encoder) fillBadRow(doc *format.Doc) {
	text := e.room.keepText
	origin := &doc.Origin
	payload := doc.Failure.Payload
	if payload == nil {
		payload = []byte{}
	}
	e.item.own = e.room.keepStruct(
		text(string(doc.Failure.Cause)), text(doc.Failure.Text()), payload, doc.Line,
		text(origin.Stream.Name()), text(origin.Shard), text(origin.Sequence),
		typed.AppendInt(nil, origin.Sub), typed.AppendInt(nil, origin.Arrival.UnixMicro()),
	)
}

// limitCells gives the item its limit on empty cells, and returns the most cells that writing it by its own types can take.
func (e *Encoder) limitCells(doc *format.Doc) (cells int) {
	for _, p := range e.item.pieces {
		if p.schema != 0 {
			cells += e.reader.bySerial[p.schema].mostCells(p)
		}
	}
	allowed := e.budget.grant(&doc.Origin, len(doc.Line), cells+e.unforeseenCells)
	e.item.emptyCells = allowed / max(len(e.item.pieces), 1)
	return min(cells, allowed)
}

// partition is the item's group: its partition in the table as last seen, or nil if it can have none.
func (e *Encoder) partition() any {
	key, err := e.reader.partitionKey(&e.item)
	if err != nil || len(key) > maxKeyBytes {
		return nil
	}
	if !bytes.Equal(key, e.key) {
		e.key = append(e.key[:0], key...)
		e.group = string(key)
	}
	return e.group
}

// scratch holds values for as long as one row is made. Growing it leaves the earlier ones as they are.
type scratch []byte

// keep copies a value, and gives nil for nil.
func (s *scratch) keep(value []byte) []byte {
	if value == nil {
		return nil
	}
	start := s.begin()
	*s = append(*s, value...)
	return (*s)[start:]
}

func (s *scratch) keepText(text string) []byte {
	start := s.begin()
	*s = append(*s, text...)
	return (*s)[start:]
}

// keepStruct makes a struct of the given fields, any of which may be nil.
func (s *scratch) keepStruct(fields ...[]byte) typed.Value {
	start := s.begin()
	for i, field := range fields {
		if field != nil {
			*s = scratch(typed.AppendField(typed.Value(*s), i, field))
		}
	}
	return typed.Value(*s)[start:]
}

// begin makes sure that an empty value will not be nil, which is null.
func (s *scratch) begin() (start int) {
	if *s == nil {
		*s = scratch{}
	}
	return len(*s)
}
