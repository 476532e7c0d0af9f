package iceberg

import (
	"errors"
	"unicode/utf8"

	"github.com/google/uuid"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/route"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/rows"
)

// tableEncoder fulfils sink.Encoder for one table.
type tableEncoder struct {
	// rows may serve other tables too.
	rows  *rows.Encoder
	table *rows.Table
	sink  *Sink
	// These are reused from one document to the next.
	otherRules, key []byte
}

// NewEncoder fulfils sink.Destination.
func (s *Sink) NewEncoder() sink.Encoder { return s.encoderWith(new(rows.Encoder)) }

func (s *Sink) encoderWith(shared *rows.Encoder) *tableEncoder {
	return &tableEncoder{rows: shared, table: rows.NewTable(s.lastSeen.Load), sink: s}
}

func (e *tableEncoder) Encode(doc *format.Doc, schemas sink.Schemas) (batching.Item, *badrow.Failure, error) {
	e.otherRules = e.otherRules[:0]
	for _, other := range e.sink.otherShares() {
		e.otherRules = append(e.otherRules, e.isIn(other, doc))
	}
	item, failure, err := e.rows.Encode(e.table, doc, schemas, e.otherRules)
	if failure != nil {
		failure.Table = e.sink.name
		if id := e.sink.lastSeen.Load().Version.Table; id != uuid.Nil {
			failure.TableUUID = id.String()
		}
	}
	return item, failure, err
}

// isIn gives 1 if the document belongs to the share, and otherwise 0.
func (e *tableEncoder) isIn(other share, doc *format.Doc) byte {
	key, problem := other.parsed.AppendKey(e.key[:0], doc)
	e.key = key
	if problem == nil && string(key) == string(other.key) {
		return 1
	}
	return 0
}

// routingEncoder fulfils sink.Encoder for a Router. An item's group is its table's Sink, and its partition there.
type routingEncoder struct {
	router *Router
	shared rows.Encoder
	// tables has only keys that have a table, so MaxTables bounds it.
	tables map[route.Key]*routedEncoder
	key    []byte
}

type routedEncoder struct {
	*tableEncoder
	// partition is that of the last row, and group is the same within the table. Making a group allocates.
	partition, group any
}

// NewEncoder fulfils sink.Destination.
func (r *Router) NewEncoder() sink.Encoder {
	return &routingEncoder{router: r, tables: map[route.Key]*routedEncoder{}}
}

func (e *routingEncoder) Encode(doc *format.Doc, schemas sink.Schemas) (batching.Item, *badrow.Failure, error) {
	key, problem := e.router.Rule.AppendKey(e.key[:0], doc)
	e.key = key
	if problem != nil {
		return e.reject(doc, badrow.CauseNoTableName, problem.Field, problem.Message+", so it cannot fill output.good.table")
	}
	table := e.tables[route.Key(key)]
	if table == nil {
		name, err := schemas.Table(route.Key(key))
		if errors.Is(err, sink.ErrNotAtHand) {
			return batching.Item{}, nil, err
		}
		if err != nil {
			e.router.noteRefused(route.Key(key))
			return e.reject(doc, badrow.CauseTableRefused, e.router.Rule.Fields()[0], err.Error())
		}
		table = &routedEncoder{tableEncoder: e.router.sinkNamed(name).encoderWith(&e.shared)}
		e.tables[route.Key(key)] = table
	}

	item, failure, err := table.Encode(doc, schemas)
	if table.group == nil || item.Group != table.partition {
		table.partition = item.Group
		table.group = batching.Nested{Division: table.sink, Group: item.Group}
	}
	item.Group = table.group
	return item, failure, err
}

func (e *routingEncoder) reject(doc *format.Doc, cause badrow.Cause, field format.Field, message string) (batching.Item, *badrow.Failure, error) {
	// A bad row of any other cause holds its record as text, which would not give these bytes back.
	if !utf8.Valid(doc.Line) {
		return batching.Item{}, &badrow.Failure{Cause: badrow.CauseInvalidUTF8, Path: badrow.WholeRecord}, nil
	}
	return batching.Item{}, &badrow.Failure{Cause: cause, Path: field.String(), Value: field.In(doc).Text, Message: message}, nil
}
