package record

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The causes of bad rows.
const (
	CauseLineBreak          Cause = "line_break"
	CauseInvalidJSON        Cause = "invalid_json"
	CauseJSONTooDeep        Cause = "json_too_deep"
	CauseNotAnObject        Cause = "not_an_object"
	CauseInvalidSchema      Cause = "invalid_schema"
	CauseUnsafeSchema       Cause = "unsafe_schema"
	CauseUnsupportedVersion Cause = "unsupported_version"
	CauseCorruptCompression Cause = "corrupt_compression"
	CausePayloadTooLarge    Cause = "payload_too_large"
	CauseExpansionTooLarge  Cause = "expansion_too_large"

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
)

var tableCauses = []Cause{
	CauseFieldCount, CauseMissingValue, CauseInvalidValue, CauseInvalidUTF8, CauseMissingField, CauseTypeMismatch, CauseUnknownSchema,
	CauseSchemaUnavailable,
}

// Causes lists every Cause, so that a metric can start at zero.
func Causes() []Cause {
	return append([]Cause{
		CauseLineBreak, CauseInvalidJSON, CauseJSONTooDeep, CauseNotAnObject, CauseInvalidSchema, CauseUnsafeSchema,
		CauseUnsupportedVersion, CauseCorruptCompression, CausePayloadTooLarge, CauseExpansionTooLarge,
	}, tableCauses...)
}

// TableOnly reports whether only the good table rejects a record for this cause, so that the objects have it.
func (c Cause) TableOnly() bool {
	return slices.Contains(tableCauses, c)
}

// The limits of Snowplow's bad row schemas.
const (
	maxVersionLength     = 32
	maxExpectationLength = 256
	maxReportedSize      = 1 << 30
)

// maxFragmentBytes keeps a size_violation small enough for any stream, however high its limit was set.
const maxFragmentBytes = 100_000

const timestampFormat = "2006-01-02T15:04:05.000Z"

var releaseVersion = regexp.MustCompile(`^\d+\.\d+\.\d+`)

// BadRows writes rows in Snowplow's shapes.
type BadRows struct{ processor []byte }

// NewBadRows bends the loader's version to the schemas' rule: v1.2.3 becomes 1.2.3, and dev becomes 0.0.0-dev.
func NewBadRows(version string) BadRows {
	version = strings.TrimPrefix(version, "v")
	if !releaseVersion.MatchString(version) {
		version = strings.TrimSuffix("0.0.0-"+version, "-")
	}
	version = version[:min(len(version), maxVersionLength)]
	return BadRows{fmt.Appendf(nil, `{"artifact":"s3-loader","version":%s}`, quote(version))}
}

// Oversized is the size_violation that stands in for a row of limit bytes or more, which is kept whole at uri.
func (b BadRows) Oversized(now time.Time, row []byte, limit int, uri string) []byte {
	const exceeds = "Bad row exceeds allowed max size; the whole row is in "
	expectation, payload := exceeds+uri, string(row[:min(len(row), limit/10, maxFragmentBytes)])
	if len(expectation) > maxExpectationLength {
		expectation, payload = exceeds+"the place named on the first line of payload", uri+"\n"+payload
	}
	head := b.sizeViolation(now, int64(limit), int64(len(row)), expectation)
	return append(append(head, quote(payload)...), "}}"...)
}

// rowHead is a bad row up to the value of its payload.
type rowHead []byte

func (b BadRows) genericError(now time.Time, message string) rowHead {
	return b.head("generic_error/jsonschema/1-0-0",
		fmt.Sprintf(`{"timestamp":"%s","errors":[%s]}`, now.UTC().Format(timestampFormat), quote(message)))
}

const parsingErrorSchema = "loader_parsing_error/jsonschema/2-0-0"

// The failures of a loader_parsing_error whose payload is text. Every other payload is base64.
const (
	notTSV              = "NotTSV"
	fieldNumberMismatch = "FieldNumberMismatch"
	invalidValue        = "InvalidValue"
)

func (b BadRows) fieldCountError(count int) rowHead {
	if count == 1 {
		return b.head(parsingErrorSchema, fmt.Sprintf(`{"type":%q}`, notTSV))
	}
	return b.head(parsingErrorSchema, fmt.Sprintf(`{"type":%q,"fieldCount":%d}`, fieldNumberMismatch, count))
}

func (b BadRows) valueError(column string, value []byte, message string) rowHead {
	return b.head(parsingErrorSchema, fmt.Sprintf(`{"type":"RowDecodingError","errors":[{"type":%q,"key":%s,"value":%s,"message":%s}]}`,
		invalidValue, quote(column), quote(string(value)), quote(message)))
}

func (b BadRows) parsingError(message string) rowHead {
	return b.head(parsingErrorSchema,
		fmt.Sprintf(`{"type":"RowDecodingError","errors":[{"type":"UnhandledRowDecodingError","message":%s}]}`, quote(message)))
}

func (b BadRows) overflow(now time.Time, limit, reached int64) rowHead {
	return b.sizeViolation(now, limit, reached,
		fmt.Sprintf("Record will exceed maximum allowed size of %d after expansion; records loaded: 0", limit))
}

func (b BadRows) sizeViolation(now time.Time, limit, actual int64, expectation string) rowHead {
	return b.head("size_violation/jsonschema/1-0-0",
		fmt.Sprintf(`{"timestamp":"%s","maximumAllowedSizeBytes":%d,"actualSizeBytes":%d,"expectation":%s}`,
			now.UTC().Format(timestampFormat), min(limit, maxReportedSize), min(actual, maxReportedSize), quote(expectation)))
}

func (b BadRows) head(schema, failure string) rowHead {
	return fmt.Appendf(make([]byte, 0, 512),
		`{"schema":"iglu:com.snowplowanalytics.snowplow.badrows/%s","data":{"processor":%s,"failure":%s,"payload":`,
		schema, b.processor, failure)
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}
