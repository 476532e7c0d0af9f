package badrow

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Snowplow's schemas of bad rows.
const (
	genericError  = "generic_error/jsonschema/1-0-0"
	parsingError  = "loader_parsing_error/jsonschema/2-0-0"
	igluErrorName = "loader_iglu_error"
	igluError     = igluErrorName + "/jsonschema/2-0-1"
	sizeViolation = "size_violation/jsonschema/1-0-0"
)

// The failures of a loader_parsing_error whose payload is text. Its other payloads are base64.
const (
	notTSV              = "NotTSV"
	fieldNumberMismatch = "FieldNumberMismatch"
	invalidValue        = "InvalidValue"
)

// The limits of those schemas.
const (
	maxVersionLength     = 32
	maxExpectationLength = 256
	maxReportedSize      = 1 << 30
)

const (
	// maxFragmentBytes keeps a size_violation small enough for any stream, however high its limit was set.
	maxFragmentBytes = 100_000
	// maxQuotedValue bounds the copy of a field in a bad row, whose payload holds all of it anyway.
	maxQuotedValue = 256
	// rowEnd follows the payload.
	rowEnd = "}}"
	// withheldOpening begins the second error of a row that has no payload.
	withheldOpening = "No payload is kept, since the record cannot be scrubbed. "
)

var releaseVersion = regexp.MustCompile(`^\d+\.\d+\.\d+`)

// Writer writes rows in Snowplow's shapes. It is safe for concurrent use.
type Writer struct {
	version []byte
	now     func() time.Time
}

// NewWriter bends the loader's version to the schemas' rule: v1.2.3 becomes 1.2.3, and dev becomes 0.0.0-dev.
func NewWriter(version string, now func() time.Time) Writer {
	version = strings.TrimPrefix(version, "v")
	if !releaseVersion.MatchString(version) {
		version = strings.TrimSuffix("0.0.0-"+version, "-")
	}
	return Writer{version: quote(version[:min(len(version), maxVersionLength)]), now: now}
}

// Append adds a failure's row to dst, with no line end.
func (w Writer) Append(dst []byte, f *Failure) []byte {
	head, payload := w.parts(f)
	ending := f.ending()
	dst = slices.Grow(dst, len(head)+payloadSize(payload, f)+len(ending))
	dst = append(dst, head...)
	if payload != nil {
		dst = append(dst, payload...)
	} else {
		dst = append(dst, '"')
		dst = base64.StdEncoding.AppendEncode(dst, f.Payload)
		dst = append(dst, '"')
	}
	return append(dst, ending...)
}

// Size is how many bytes Append would add. It measures a binary payload without encoding it.
func (w Writer) Size(f *Failure) int {
	head, payload := w.parts(f)
	return len(head) + payloadSize(payload, f) + len(f.ending())
}

func payloadSize(payload []byte, f *Failure) int {
	if payload != nil {
		return len(payload)
	}
	return len(`""`) + base64.StdEncoding.EncodedLen(len(f.Payload))
}

// Oversized is the size_violation that stands in for a row of limit bytes or more, which is kept whole at uri.
func (w Writer) Oversized(row []byte, limit int, uri string) []byte {
	const exceeds = "Bad row exceeds allowed max size; the whole row is in "
	expectation := exceeds + uri
	payload := string(row[:min(len(row), limit/10, maxFragmentBytes)])
	if len(expectation) > maxExpectationLength {
		expectation = exceeds + "the place named on the first line of payload"
		payload = uri + "\n" + payload
	}
	head := w.sizeViolationHead(int64(limit), int64(len(row)), expectation)
	return slices.Concat(head, quote(payload), []byte(rowEnd))
}

// parts gives a row up to its payload, and the payload's JSON. That is nil if the payload goes in base64.
func (w Writer) parts(f *Failure) (head, payload []byte) {
	head, payload = w.snowplowParts(f)
	if f.Scrubbed != "" {
		// Snowplow's schemas allow no other member inside data, so this one goes beside it.
		head = slices.Concat([]byte(`{"scrubbed":`+f.Scrubbed+","), head[len("{"):])
	}
	return head, payload
}

// snowplowParts gives a table's rows the record as text, as Snowplow's loaders do, unless JSON cannot hold it as such.
func (w Writer) snowplowParts(f *Failure) (head, payload []byte) {
	switch {
	case f.place != "":
		withheld := fmt.Sprintf("%sCause: %s. Place: %s", withheldOpening, f.Cause, f.place)
		return w.head(genericError, `{"timestamp":"%s","errors":[%s,%s]}`, w.timestamp(), quote(f.describe()), quote(withheld)), nil
	case f.Cause == CausePayloadTooLarge, f.Cause == CauseExpansionTooLarge:
		return w.sizeViolationHead(f.Limit, f.Size, f.describe()), nil
	case f.Cause == CauseUnsupportedVersion, f.Cause == CauseCorruptCompression, f.Cause == CauseInvalidUTF8,
		f.Cause.TableOnly() && f.HasHeader:
		const failure = `{"type":"RowDecodingError","errors":[{"type":"UnhandledRowDecodingError","message":%s}]}`
		return w.head(parsingError, failure, quote(f.describe())), nil
	case !f.Cause.TableOnly():
		return w.head(genericError, `{"timestamp":"%s","errors":[%s]}`, w.timestamp(), quote(f.describe())), nil
	case f.SchemaKey != "":
		// This shape is used only if its payload gives the same bytes back.
		if event, exact := eventObject(f.Payload); exact {
			return w.igluErrorHead(f), event
		}
	}
	return w.fieldErrorHead(f), quote(string(f.Payload))
}

func (w Writer) fieldErrorHead(f *Failure) []byte {
	switch {
	case f.Cause == CauseFieldCount && f.FieldCount == 1:
		return w.head(parsingError, `{"type":%q}`, notTSV)
	case f.Cause == CauseFieldCount:
		return w.head(parsingError, `{"type":%q,"fieldCount":%d}`, fieldNumberMismatch, f.FieldCount)
	}
	value := bytes.ToValidUTF8(f.Value[:min(len(f.Value), maxQuotedValue)], nil)
	return w.head(parsingError, `{"type":"RowDecodingError","errors":[{"type":%q,"key":%s,"value":%s,"message":%s}]}`,
		invalidValue, quote(f.Path), quote(string(value)), quote(withSchema(f.Message, f.SchemaKey)))
}

func (w Writer) igluErrorHead(f *Failure) []byte {
	message := quote(f.Path + ": " + f.Message)
	if f.Cause == CauseUnknownSchema || f.Cause == CauseSchemaUnavailable {
		return w.head(igluError, `[{"schemaKey":%s,"message":%s}]`, quote(f.SchemaKey), message)
	}
	keyword := "type"
	if f.Cause == CauseMissingField {
		keyword = "required"
	}
	const failure = `[{"schemaKey":%s,"error":{"error":"ValidationError",` +
		`"dataReports":[{"message":%s,"path":%s,"keyword":%q,"targets":null}]}}]`
	return w.head(igluError, failure, quote(f.SchemaKey), message, quote("$."+f.Path), keyword)
}

func (w Writer) sizeViolationHead(limit, size int64, expectation string) []byte {
	return w.head(sizeViolation, `{"timestamp":"%s","maximumAllowedSizeBytes":%d,"actualSizeBytes":%d,"expectation":%s}`,
		w.timestamp(), min(limit, maxReportedSize), min(size, maxReportedSize), quote(expectation))
}

// head is a row up to the value of its payload. The format and its arguments give the row's failure member.
func (w Writer) head(schema, format string, args ...any) []byte {
	const opening = `{"schema":"iglu:com.snowplowanalytics.snowplow.badrows/%s",` +
		`"data":{"processor":{"artifact":"s3-loader","version":%s},"failure":`
	head := fmt.Appendf(make([]byte, 0, 512), opening, schema, w.version)
	head = fmt.Appendf(head, format, args...)
	return append(head, `,"payload":`...)
}

func (w Writer) timestamp() string { return w.now().UTC().Format("2006-01-02T15:04:05.000Z") }

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}
