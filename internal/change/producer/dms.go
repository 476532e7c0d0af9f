package producer

import (
	"bytes"
	"errors"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

var (
	errNotDMS = errors.New("expected a JSON object whose metadata has record-type and operation. " +
		"For other records, change records.envelope")
	errDMSOperation = errors.New("its operation is not one that DMS is known to send")
	errDMSData      = errors.New("it has no data. Remove any object mapping that restructures the task's records")
	errDMSPosition  = errors.New("it has no commit-timestamp and stream-position, by which changes are ordered. " +
		"Set IncludeTransactionDetails to true on the Kinesis endpoint")
	errRenamed = errors.New("a table or a column was renamed, which a mirror cannot follow. Reload the table in the DMS task")
)

// DMS translates the records of AWS Database Migration Service. The zero value is ready.
type DMS struct{ draft }

// dmsRecord is a record, taken apart.
type dmsRecord struct{ metadata, data, control, before jsonscan.Node }

func readDMSRecord(root jsonscan.Node) (r dmsRecord) {
	for name, value := range root.Members() {
		switch string(name.Unquoted()) {
		case "metadata":
			r.metadata = value
		case "data":
			r.data = value
		case "control":
			r.control = value
		default:
			// The task's BeforeImageSettings choose this member's name.
			if hasMembers(value) {
				r.before = value
			}
		}
	}
	return r
}

// Translate fulfils Translator.
func (d *DMS) Translate(record Record) (*change.Change, error) {
	d.begin()
	r := readDMSRecord(record.Root)
	table, operation := r.metadata.Member("table-name").Unquoted(), r.metadata.Member("operation").Unquoted()
	d.setSource(nil, r.metadata.Member("schema-name").Unquoted(), table)
	d.setTimes(timeInText(r.metadata.Member("commit-timestamp")), timeInText(r.metadata.Member("timestamp")))

	switch kind := r.metadata.Member("record-type").Unquoted(); {
	case string(kind) != "data" && string(kind) != "control", operation == nil:
		return nil, errNotDMS
	case isOwnTableOfDMS(table):
		return nil, ErrSkipped
	case string(kind) == "data":
		return d.finish(d.readRow(&r, operation))
	}
	return d.finish(d.readControl(&r, operation))
}

func isOwnTableOfDMS(table []byte) bool {
	const prefix = "awsdms_"
	return len(table) > len(prefix) && bytes.EqualFold(table[:len(prefix)], []byte(prefix))
}

var dmsRowOps = map[string]change.Op{"load": change.Load, "insert": change.Insert, "update": change.Update, "delete": change.Delete}

func (d *DMS) readRow(r *dmsRecord, operation []byte) error {
	c := &d.change
	c.Op = dmsRowOps[string(operation)]
	switch {
	case c.Op == "":
		return errDMSOperation
	case !isObject(r.data):
		return errDMSData
	case c.Op == change.Load:
		d.setLoadVersion()
	case !d.setPosition(r.metadata):
		return errDMSPosition
	}
	d.row = appendAsItIs(d.row[:0], r.data)
	c.Row = d.row
	if isObject(r.before) {
		d.before = appendAsItIs(d.before[:0], r.before)
		c.Before = d.before
	}
	return nil
}

func (d *DMS) readControl(r *dmsRecord, operation []byte) error {
	c := &d.change
	switch string(operation) {
	case "create-table", "add-column", "change-columns", "column-type-change":
		return d.define(r.control.Member("table-def"), string(operation) == "create-table")
	case "drop-table":
		c.Op = change.Reload
	case "truncate-table", "truncate":
		// One with no position comes before a full load.
		c.Op = change.Reload
		if d.setPosition(r.metadata) {
			c.Op = change.Truncate
		}
	case "drop-column":
		return ErrSkipped
	case "rename-table", "rename-column":
		return errRenamed
	default:
		return errDMSOperation
	}
	return nil
}

// setPosition sets the Version and the ID, and reports whether the record has a position.
// Changes are ordered by their commit's time, then by their place in the source's log, and then by that in their transaction.
// A column of $AR_H_CHANGE_SEQ is not used: a task that gained one would mix two orders in one table.
func (d *DMS) setPosition(metadata jsonscan.Node) bool {
	committed := timeInText(metadata.Member("commit-timestamp"))
	position := metadata.Member("stream-position").Unquoted()
	place, hasPlace := countOf(metadata.Member("transaction-record-id"))

	v := d.beginVersion()
	if inBinlog, found := cutBinlogName(position); found {
		// MySQL stamps a statement when it starts, so one that waited for a lock is older than the change before it.
		position = inBinlog
		v.addNumber(0)
	} else {
		v.addTime(committed)
	}
	hasPosition := v.addNumbersIn(position)
	v.addNumber(place)
	if committed.IsZero() || !hasPosition && !hasPlace {
		return false
	}
	d.change.Version = string(*v)
	if hasPosition && hasPlace {
		d.change.ID = d.change.Version
	}
	return true
}

// cutBinlogName gives 000042:1975:0 for a position of MySQL such as mysql-bin.000042:1975:0.
func cutBinlogName(position []byte) (rest []byte, found bool) {
	file, _, hasOffset := bytes.Cut(position, []byte(":"))
	_, isNumbered := binlogNumber(file)
	// Oracle's positions have dots and a colon too, among hexadecimal numbers.
	hasName := bytes.ContainsFunc(file, func(r rune) bool { return r > 'f' && r <= 'z' || r > 'F' && r <= 'Z' })
	if !hasOffset || !isNumbered || !hasName {
		return nil, false
	}
	return position[bytes.LastIndexByte(file, '.')+1:], true
}
