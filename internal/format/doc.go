// Package format parses one record, of the kind that its stream carries, into the document that destinations encode.
package format

import (
	"time"

	"github.com/google/uuid"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
)

// Purpose is the kind of record that a stream carries.
type Purpose int

// The purposes.
const (
	Enriched Purpose = iota
	SelfDescribing
	JSON
	Text
	// Changes are JSON records that an envelope has made of a database's changes. No setting names this purpose.
	Changes
)

// IsJSON reports whether records are JSON, which may be written on several lines.
func (p Purpose) IsJSON() bool { return p == JSON || p == SelfDescribing || p == Changes }

// Doc is one record, parsed, or one bad row. It and its bytes are valid only until the next record is parsed.
type Doc struct {
	Origin stream.Origin
	// Line is the record as objects get it. It holds no line break.
	Line []byte
	// Rewritten says that the record came on several lines or was scrubbed, so that Line is no part of it.
	Rewritten bool
	// Payload is the record as it came, with any Glue header. It is not scrubbed, so only a bad row's may be stored.
	Payload []byte
	// HasHeader says that the record came with a Glue header, and SchemaVersion is the UUID in that.
	HasHeader     bool
	SchemaVersion [16]byte

	// Details is a JSON object of what a service says of a line of text, such as its log group. It may be nil.
	Details []byte

	// Collected is an enriched event's collector_tstamp, or zero if that is no timestamp.
	Collected time.Time

	// Time is what the Parser's Clock reads. It is zero if there is none, or if the record has no usable time.
	Time time.Time
	// TimeProblem is why the Clock found no usable time. WhyNoTime puts it in words.
	TimeProblem typed.Problem

	// URI is the schema member of a self-describing record, and Key is that taken apart.
	URI string
	Key typed.Key
	// Data is a self-describing record's data member as it is in Line, or nil if there is none.
	// Others is a JSON object of its other members, or nil. Where a record repeats schema or data,
	// the last one counts and the earlier ones are in Others. Only a Parser that builds trees sets these.
	Data, Others []byte

	// JSON is the tree of a JSON or self-describing Line, if the Parser builds trees.
	JSON jsonscan.Node
	// Fields is the part of that tree in which a Field is looked for: all of it, or a self-describing record's data.
	// For a line of text it is the tree of Details.
	Fields jsonscan.Node

	// Change is what a Line of the purpose Changes says.
	Change *change.Change

	// Failure is set for a bad row, whose Line is the row. Of the other fields, only Origin and Payload are set then.
	Failure *badrow.Failure
}

// SchemaName is what a bad row calls the schema of a JSON record.
func (d *Doc) SchemaName() string {
	if d.HasHeader {
		return "schema version " + uuid.UUID(d.SchemaVersion).String()
	}
	return "output.good.schema"
}
