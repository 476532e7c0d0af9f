package producer

import (
	"errors"
	"slices"
	"time"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

var (
	errNotDebezium = errors.New("expected a JSON object with op and source. Remove any transform that flattens the events, " +
		"such as ExtractNewRecordState. For other records, change records.envelope")
	errDebeziumOp = errors.New("its op is not one that Debezium is known to send")
	errNoAfter    = errors.New("it has no after")
	errNoBefore   = errors.New("it is a delete with no before. Give the table a primary key or, in PostgreSQL, REPLICA IDENTITY FULL")
	errUnfitValue = errors.New("a column's value is not of the type that the record's schema gives it")
)

var debeziumOps = map[string]change.Op{"r": change.Load, "c": change.Insert, "u": change.Update, "d": change.Delete, "t": change.Truncate}

// Debezium translates the JSON events of Debezium, with or without their schemas. The zero value is ready.
type Debezium struct {
	draft
	schemas      schemaCache
	partitionKey partitionKey
}

// debeziumEvent is a record, taken apart.
type debeziumEvent struct {
	payload, source, before, after jsonscan.Node
	connector                      *connector
	// columns is nil if the record has no schema.
	columns *rowSchema
	// oldValues has the members of before, once one of them is needed.
	oldValues map[string]jsonscan.Node
}

func (e *debeziumEvent) oldValue(column jsonscan.Node) jsonscan.Node {
	if e.oldValues == nil && isObject(e.before) {
		e.oldValues = map[string]jsonscan.Node{}
		for name, value := range e.before.Members() {
			e.oldValues[string(name.Unquoted())] = value
		}
	}
	return e.oldValues[string(column.Unquoted())]
}

// Translate fulfils Translator.
func (d *Debezium) Translate(record Record) (*change.Change, error) {
	d.begin()
	if record.IsFirst {
		d.partitionKey.owner = change.Source{}
	}
	defer d.partitionKey.release()
	return d.finish(d.read(record))
}

func (d *Debezium) read(record Record) error {
	c := &d.change
	schema, payload := splitSchema(record.Root)
	if holdsNoChange(payload) {
		return ErrSkipped
	}
	op := payload.Member("op").Unquoted()
	e := debeziumEvent{payload: payload, source: payload.Member("source"), before: payload.Member("before"), after: payload.Member("after")}
	e.connector = connectors[string(e.source.Member("connector").Unquoted())]
	c.Op = debeziumOps[string(op)]
	switch {
	case op == nil || !isObject(e.source):
		return errNotDebezium
	case e.connector == nil:
		return errConnector
	case c.Op == "":
		return errDebeziumOp
	}
	d.setSource(e.connector.names(e.source))
	d.setTimes(commitTime(e.source), stampOf(payload))
	if err := d.setPosition(&e); err != nil || c.Op == change.Truncate {
		return err
	}

	if e.columns = d.schemas.find(schema); e.columns != nil {
		c.Types = e.columns.types
	}
	if d.partitionKey.read(record.PartitionKey, c.Source) {
		d.setKey(d.partitionKey.names)
	}
	if c.Op == change.Delete {
		return d.readDelete(&e)
	}
	return d.readRow(&e)
}

// splitSchema opens what Kafka Connect's JSON converter wraps a value in when schemas are enabled.
func splitSchema(root jsonscan.Node) (schema, payload jsonscan.Node) {
	schema, payload = root.Member("schema"), root.Member("payload")
	isTombstone := schema.Kind() == 'n' && payload.Kind() == 'n'
	if isTombstone || isObject(schema) && payload.Kind() != 0 {
		return schema, payload
	}
	return jsonscan.Node{}, root
}

// holdsNoChange knows tombstones, logical messages, heartbeats, the ends of transactions, and changes of schema.
func holdsNoChange(payload jsonscan.Node) bool {
	has := func(name string) bool { return payload.Member(name).Kind() != 0 }
	switch op := payload.Member("op"); {
	case op.Kind() != 0:
		return string(op.Unquoted()) == "m" && has("source")
	case payload.Kind() == 'n', isHeartbeat(payload):
		return true
	}
	return has("status") && has("event_count") || has("source") && (has("ddl") || has("tableChanges"))
}

func isHeartbeat(payload jsonscan.Node) bool {
	for name := range payload.Members() {
		if !slices.Contains([]string{"ts_ms", "ts_us", "ts_ns"}, string(name.Unquoted())) {
			return false
		}
	}
	return hasMembers(payload)
}

func commitTime(source jsonscan.Node) time.Time {
	// Oracle's other times are those of the statement.
	if committed := timeSince1970(source.Member("commit_ts_ms"), time.Millisecond); !committed.IsZero() {
		return committed
	}
	return stampOf(source)
}

func stampOf(object jsonscan.Node) time.Time {
	if precise := timeSince1970(object.Member("ts_us"), time.Microsecond); !precise.IsZero() {
		return precise
	}
	return timeSince1970(object.Member("ts_ms"), time.Millisecond)
}

func (d *Debezium) readRow(e *debeziumEvent) error {
	if !isObject(e.after) {
		return errNoAfter
	}
	if err := d.setRow(e, e.after, false); err != nil || !isObject(e.before) {
		return err
	}
	return d.setBefore(e)
}

func (d *Debezium) readDelete(e *debeziumEvent) error {
	if !isObject(e.before) {
		return errNoBefore
	}
	hasKey := len(d.partitionKey.names) > 0
	if err := d.setRow(e, e.before, hasKey); err != nil || !hasKey {
		return err
	}
	if e.connector.padsOldRows && !e.columns.provesWhole(e.before) {
		return nil
	}
	return d.setBefore(e)
}

// setRow sets Row and Unchanged.
func (d *Debezium) setRow(e *debeziumEvent, image jsonscan.Node, onlyKey bool) (err error) {
	d.row, d.unchanged = d.row[:0], d.unchanged[:0]
	for name, value := range image.Members() {
		if onlyKey && !d.partitionKey.has(name) {
			continue
		}
		column := e.columns.column(name)
		if isPlaceholder(value) {
			value = e.oldValue(name)
			// Only a schema tells a column's default from a real value.
			mayBeDefault := e.connector.padsOldRows && e.columns == nil
			if isPlaceholder(value) || column.mayBePadding(value) || mayBeDefault {
				d.unchanged = append(append(d.unchanged, ','), name.Text()...)
				continue
			}
		}
		if d.row, err = column.appendMember(d.row, name, value); err != nil {
			return err
		}
	}
	d.row = closeObject(d.row, 0)
	d.change.Row = d.row
	if len(d.unchanged) > 0 {
		d.unchanged = closeList(d.unchanged, 0)
		d.change.Unchanged = d.unchanged
	}
	return nil
}

func (d *Debezium) setBefore(e *debeziumEvent) (err error) {
	d.before = d.before[:0]
	for name, value := range e.before.Members() {
		if isPlaceholder(value) {
			continue
		}
		if d.before, err = e.columns.column(name).appendMember(d.before, name, value); err != nil {
			return err
		}
	}
	d.before = closeObject(d.before, 0)
	d.change.Before = d.before
	return nil
}
