// Package badrow says why a record was rejected, writes that as one of Snowplow's bad rows, and reads stored rows back.
package badrow

import (
	"fmt"
	"slices"

	"s3-loader/internal/enriched"
	"s3-loader/internal/stream"
)

// Cause is a short name from a fixed set, fit for a metric's label.
type Cause string

// The causes of bad rows.
const (
	CauseLineBreak          Cause = "line_break"
	CauseInvalidJSON        Cause = "invalid_json"
	CauseJSONTooDeep        Cause = "json_too_deep"
	CauseNotAnObject        Cause = "not_an_object"
	CauseInvalidSchema      Cause = "invalid_schema"
	CauseUnsafeSchema       Cause = "unsafe_schema"
	CauseTooManyFolders     Cause = "too_many_folders"
	CauseUnsupportedVersion Cause = "unsupported_version"
	CauseCorruptCompression Cause = "corrupt_compression"
	CauseCompressionTooDeep Cause = "compression_too_deep"
	CauseInvalidEnvelope    Cause = "invalid_envelope"
	CausePayloadTooLarge    Cause = "payload_too_large"
	CauseExpansionTooLarge  Cause = "expansion_too_large"
	CauseCannotScrub        Cause = "cannot_scrub"
	CauseInvalidChange      Cause = "invalid_change"

	// Only a table rejects a record for these.
	CauseFieldCount    Cause = "field_count"
	CauseMissingValue  Cause = "missing_value"
	CauseInvalidValue  Cause = "invalid_value"
	CauseInvalidUTF8   Cause = "invalid_utf8"
	CauseMissingField  Cause = "missing_field"
	CauseTypeMismatch  Cause = "type_mismatch"
	CauseUnknownSchema Cause = "unknown_schema"
	// CauseSchemaUnavailable says that the registry's answer is not known. The record may well be sound.
	CauseSchemaUnavailable Cause = "schema_unavailable"
	// CauseNoTableName says that a field in output.good.table has no value that can name a table.
	CauseNoTableName Cause = "no_table_name"
	// CauseTableRefused says that the record's table is not one that senders may fill.
	CauseTableRefused Cause = "table_refused"
)

// A mirror gives these causes, for changes that the change log has.
const (
	// CauseMissingKey says that a change was not applied, since it has no usable value for a column of the key.
	CauseMissingKey Cause = "missing_key"
	// CauseTooLate says that a change was not applied, since the later ones have left the log.
	CauseTooLate Cause = "too_late"
	// CauseValueLost says that a row has null for a value that the producer did not send.
	CauseValueLost Cause = "value_lost"
	// CauseValueUnfit says that a row has null for a value that its column cannot hold.
	CauseValueUnfit Cause = "value_unfit"
	// CauseSourceReset says that a change lost to an older one, as after a failover or a second initial load.
	CauseSourceReset Cause = "source_reset"
)

var mirrorCauses = []Cause{CauseMissingKey, CauseTooLate, CauseValueLost, CauseValueUnfit, CauseSourceReset}

// FromMirror reports whether a mirror gives this cause.
func (c Cause) FromMirror() bool { return slices.Contains(mirrorCauses, c) }

var tableCauses = []Cause{
	CauseFieldCount, CauseMissingValue, CauseInvalidValue, CauseInvalidUTF8,
	CauseMissingField, CauseTypeMismatch, CauseUnknownSchema, CauseSchemaUnavailable,
	CauseNoTableName, CauseTableRefused,
}

// Causes lists every Cause, so that a metric can start at zero.
func Causes() []Cause {
	return slices.Concat([]Cause{
		CauseLineBreak, CauseInvalidJSON, CauseJSONTooDeep, CauseNotAnObject, CauseInvalidSchema, CauseUnsafeSchema,
		CauseUnsupportedVersion, CauseCorruptCompression, CauseCompressionTooDeep, CauseInvalidEnvelope,
		CausePayloadTooLarge, CauseExpansionTooLarge, CauseTooManyFolders, CauseCannotScrub, CauseInvalidChange,
	}, tableCauses, mirrorCauses)
}

// TableOnly reports whether only the good table rejects a record for this cause, so that the objects have it.
func (c Cause) TableOnly() bool { return slices.Contains(tableCauses, c) }

// DependsOnLimits reports whether a loader with other limits may take the record.
func (c Cause) DependsOnLimits() bool {
	return c == CausePayloadTooLarge || c == CauseExpansionTooLarge || c == CauseCannotScrub
}

// WholeRecord is the Path of a failure that lies in no one field.
const WholeRecord = "the record"

// TooManyFoldersOpening begins the Message of CauseTooManyFolders.
const TooManyFoldersOpening = "Can't store the record: its Kinesis record names too many folders"

// One of these begins the text of each row that a mirror gives. Its Message goes on with the source table.
const (
	missingKeyOpening = "Can't find the key of a change of "
	settledOpening    = "Can't mirror a change of "
)

// tooLargeOpening begins the text of CauseExpansionTooLarge.
const tooLargeOpening = "Record will exceed maximum allowed size of "

// inBase64 ends the text of each of the table's rows whose payload JSON cannot hold as text.
const inBase64 = ", so the payload is in base64"

// Failure is why a record was rejected. Cause and Payload are always set, and the cause says which other fields count.
type Failure struct {
	Cause Cause
	// Payload is the rejected record, byte for byte but for any scrubbing.
	Payload []byte
	// Scrubbed is a JSON object that says what scrubbing Payload has had, or empty for none.
	Scrubbed string
	// Origin is which record it is. If that is zero, the row has only the members that Snowplow's have.
	Origin stream.Origin
	// Table is the table that rejected the record, if one did. Its TableUUID is empty if it had not been opened yet.
	Table, TableUUID string
	// Judge is a fingerprint of the settings that rejected it.
	Judge string
	// Within is nil unless the record is a line of an object with a label.
	Within *Range
	// MayBeArchived says that it passed a limit of a reader that stores no objects. The archive's writer may have had a higher one.
	MayBeArchived bool
	// LineHash is set if the objects have the record.
	LineHash string
	// place is set by Withhold.
	place string
	// HasHeader says that Payload begins with a Glue header, and so is not text.
	HasHeader bool
	// Message says what is wrong. The causes about sizes, the count of fields and UTF-8 need none.
	Message string

	// Path names the field that a table rejects, and Value is what the record has there.
	Path  string
	Value []byte
	// SchemaKey is the Iglu URI of the entity that Path lies in, if Payload is an enriched event with sound fields.
	SchemaKey string
	// FieldCount is how many fields the event has, for CauseFieldCount.
	FieldCount int

	// Size is what went over Limit, for CauseExpansionTooLarge and CausePayloadTooLarge.
	Size, Limit int64
	// Compression and Inner describe the compressed record, for CausePayloadTooLarge.
	Compression string
	Inner       Tally
}

// Withhold leaves the payload out, and says instead where the record is. The cause must not be TableOnly.
func (f *Failure) Withhold(place string) {
	f.Payload = nil
	f.Scrubbed = ""
	f.place = place
}

// Tally is what became of the records inside a compressed one.
type Tally struct{ Loaded, Rejected, Oversized int }

// Text says what was wrong, and in which field if it was in one. It is the bad table's error column.
func (f *Failure) Text() string {
	// A row's JSON has U+FFFD for each byte that is not UTF-8, and so has a slice of runes.
	return string([]rune(f.describe()))
}

func (f *Failure) describe() string {
	switch {
	case f.Cause == CauseExpansionTooLarge:
		return fmt.Sprintf(tooLargeOpening+"%d after expansion; records loaded: 0", f.Limit)
	case f.Cause == CausePayloadTooLarge:
		return fmt.Sprintf("Payload will exceed maximum allowed size of %d after %s decompression; "+
			"oversized records: %d, records loaded: %d, records in bad rows of their own: %d",
			f.Limit, f.Compression, f.Inner.Oversized, f.Inner.Loaded, f.Inner.Rejected)
	case f.Cause == CauseMissingKey:
		return missingKeyOpening + f.Message
	case f.Cause.FromMirror():
		return settledOpening + f.Message
	case !f.Cause.TableOnly():
		return f.Message
	case f.Cause == CauseFieldCount:
		return fmt.Sprintf("expected %d tab-separated fields, found %d", enriched.FieldCount, f.FieldCount)
	case f.Cause == CauseInvalidUTF8:
		return f.Path + ": not valid UTF-8" + inBase64
	case f.HasHeader:
		return f.Path + ": " + f.Message + "; the record has a Glue header" + inBase64
	}
	return f.Path + ": " + withSchema(f.Message, f.SchemaKey)
}

func withSchema(message, schemaKey string) string {
	if schemaKey == "" {
		return message
	}
	return message + " (" + schemaKey + ")"
}
