// Package producer translates the records of AWS DMS, Debezium and DynamoDB into changes.
package producer

import (
	"errors"
	"time"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// maxKeptBytes is the most room that an idle Translator keeps for a change's parts.
const maxKeptBytes = 1 << 16

// ErrSkipped is the error for a sound record that changes nothing, such as a heartbeat.
var ErrSkipped = errors.New("the record holds no change")

// Record is one JSON value that a producer sent.
type Record struct {
	Root jsonscan.Node
	// PartitionKey is that of the user record, or nil if it is not known.
	PartitionKey []byte
	// IsFirst says that no earlier value of the user record became a change or a bad row.
	IsFirst bool
}

// Translator reads one producer's records, in room that it reuses. It is for one goroutine at a time.
type Translator interface {
	// Translate gives a change that has passed its Check, and is valid until the next call. An error quotes nothing of the record.
	Translate(Record) (*change.Change, error)
	// Release lets go of any large room.
	Release()
}

// draft is the change that a Translator is making, and the room for its parts.
type draft struct {
	change change.Change
	// last is the source of the change before, whose strings the next is likely to share.
	last    change.Source
	version version

	key, types, row, before, unchanged []byte
}

func (d *draft) begin() { d.change = change.Change{} }

func (d *draft) finish(err error) (*change.Change, error) {
	if err != nil {
		return nil, err
	}
	return &d.change, d.change.Check()
}

// Release fulfils Translator.
func (d *draft) Release() {
	if cap(d.version)+cap(d.key)+cap(d.types)+cap(d.row)+cap(d.before)+cap(d.unchanged) > maxKeptBytes {
		*d = draft{}
	}
}

func (d *draft) setSource(database, schema, table []byte) {
	d.last = change.Source{
		Database: reuse(d.last.Database, database), Schema: reuse(d.last.Schema, schema), Table: reuse(d.last.Table, table),
	}
	d.change.Source = d.last
}

func reuse(likely string, text []byte) string {
	if likely == string(text) {
		return likely
	}
	return string(text)
}

// setKey takes the names of the key's columns, as JSON strings.
func (d *draft) setKey(names []jsonscan.Node) {
	d.key = d.key[:0]
	for _, name := range names {
		d.key = append(append(d.key, ','), name.Text()...)
	}
	d.key = closeList(d.key, 0)
	d.change.Key = d.key
}

// setTimes lets either time stand in for the other.
func (d *draft) setTimes(committed, sent time.Time) {
	if committed.IsZero() {
		committed = sent
	}
	if sent.IsZero() {
		sent = committed
	}
	d.change.Time, d.change.Sent = committed, sent
}

// beginVersion is for a change that is not a Load.
func (d *draft) beginVersion() *version {
	d.version = append(d.version[:0], change.ChangePrefix...)
	return &d.version
}

// setLoadVersion follows setTimes.
func (d *draft) setLoadVersion() {
	d.version = append(d.version[:0], change.LoadPrefix...)
	d.version.addTime(d.change.Sent)
	d.change.Version = string(d.version)
}

// closeObject is jsonscan.CloseObject for an object that may have no member.
func closeObject(text []byte, start int) []byte {
	if len(text) == start {
		return append(text, "{}"...)
	}
	return jsonscan.CloseObject(text, start)
}

// closeList makes a list of the elements from start on, each of which begins with a comma.
func closeList(text []byte, start int) []byte {
	if len(text) == start {
		return append(text, "[]"...)
	}
	text[start] = '['
	return append(text, ']')
}

// appendType adds a member to a change's Types.
func appendType(types []byte, column jsonscan.Node, t change.Type) []byte {
	types = append(jsonscan.AppendName(types, column.Text()), '"')
	return append(append(types, t.String()...), '"')
}

// appendAsItIs appends a value without the space between its tokens.
func appendAsItIs(to []byte, value jsonscan.Node) []byte {
	if kind := value.Kind(); kind == '{' || kind == '[' {
		return jsonscan.AppendCompact(to, value.Text())
	}
	return append(to, value.Text()...)
}

func isObject(value jsonscan.Node) bool { return value.Kind() == '{' }

// isAbsent takes null for absent too.
func isAbsent(value jsonscan.Node) bool { return value.Kind() == 0 || value.Kind() == 'n' }

func hasMembers(object jsonscan.Node) bool {
	for range object.Members() {
		return true
	}
	return false
}

// scalarText is what a string stands for, or else the value's JSON.
func scalarText(value jsonscan.Node) []byte {
	if value.Kind() == '"' {
		return value.Unquoted()
	}
	return value.Text()
}
