package record

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"s3-loader/internal/enriched"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// These name no detail, since the parser's would quote the record.
var (
	errNotBadRow         = errors.New("the line is not one of the loader's bad rows")
	errNotSelfDescribing = errors.New("the line is not self-describing JSON")
)

var partialTally = regexp.MustCompile(`records in bad rows of their own: \d+$`)

// Failure is a bad row taken apart.
type Failure struct {
	// Type is the name of the row's schema, such as loader_parsing_error.
	Type string
	// Error says what was wrong, and in which column if it was in one.
	Error string
	// Payload is the rejected record, byte for byte.
	Payload []byte
	// TableOnly says that only the good table rejected the record, so that the objects have it. Otherwise nothing took it.
	TableOnly bool
	// Partial says that Payload is a compressed record, some of whose inner records were loaded or have bad rows of their own.
	// Those are the ones beside an oversized one or, in a row that the first release stored, the ones before a corruption.
	Partial bool
}

// ReadFailure takes apart a bad line that a Decoder made.
func ReadFailure(line []byte) (Failure, error) {
	var row struct {
		Schema string
		Data   struct{ Payload, Failure json.RawMessage }
	}
	err := json.Unmarshal(line, &row)
	uri := igluURI.FindStringSubmatch(row.Schema)
	if err != nil || uri == nil {
		return Failure{}, errNotBadRow
	}
	if uri[2] == igluErrorName {
		return readIgluError(row.Data.Failure, row.Data.Payload)
	}
	var payload string
	var details struct {
		Type, Expectation string
		FieldCount        int
		Errors            []json.RawMessage
	}
	if json.Unmarshal(row.Data.Payload, &payload) != nil || json.Unmarshal(row.Data.Failure, &details) != nil {
		return Failure{}, errNotBadRow
	}

	failure, payloadIsText := Failure{Type: uri[2]}, false
	switch {
	case details.Type == notTSV || details.Type == fieldNumberMismatch:
		failure.Error = fmt.Sprintf("expected %d tab-separated fields, found %d", enriched.FieldCount, max(details.FieldCount, 1))
		payloadIsText = true
	case len(details.Errors) == 0:
		failure.Error = details.Expectation
	case details.Type == "":
		failure.Error = unquote(details.Errors[0])
	default:
		var first struct{ Type, Key, Message string }
		if json.Unmarshal(details.Errors[0], &first) != nil {
			return Failure{}, errNotBadRow
		}
		if failure.Error, payloadIsText = first.Message, first.Type == invalidValue; payloadIsText {
			failure.Error = first.Key + ": " + first.Message
		}
	}

	failure.TableOnly = payloadIsText || details.Type != "" && strings.HasSuffix(failure.Error, inBase64)
	failure.Partial = !failure.TableOnly && partialTally.MatchString(failure.Error) && !strings.HasSuffix(failure.Error, tally{}.String())
	if payloadIsText {
		failure.Payload = []byte(payload)
	} else if failure.Payload, err = base64.StdEncoding.DecodeString(payload); err != nil {
		return Failure{}, errNotBadRow
	}
	return failure, nil
}

func readIgluError(details, event []byte) (Failure, error) {
	var failures []struct {
		SchemaKey, Message string
		Error              struct{ DataReports []struct{ Message string } }
	}
	payload, ok := eventLine(event)
	if !ok || json.Unmarshal(details, &failures) != nil || len(failures) == 0 {
		return Failure{}, errNotBadRow
	}
	first := failures[0]
	if reports := first.Error.DataReports; len(reports) > 0 {
		first.Message = reports[0].Message
	}
	return Failure{Type: igluErrorName, Error: withSchema(first.Message, first.SchemaKey), Payload: payload, TableOnly: true}, nil
}

// Document is a self-describing line taken apart.
type Document struct {
	// URI is the whole of the schema member.
	URI string
	Schema
	Revision, Addition int
	// Data is that member's JSON text as it was sent, or nil if there is none.
	Data []byte
	// Unmapped is a JSON object of any other top-level members, or nil. A name may be repeated in it.
	// Where the line repeats schema or data, the last one counts, and the others are here.
	Unmapped []byte
}

// Version is as in the URI, such as 1-0-2.
func (d Document) Version() string { return d.URI[strings.LastIndexByte(d.URI, '/')+1:] }

// ReadDocument takes apart a line that a Decoder for SelfDescribing judged good. Data is a part of the line.
func ReadDocument(line []byte) (Document, error) {
	if jsonscan.Check(line, MaxJSONDepth) != nil {
		return Document{}, errNotSelfDescribing
	}
	schema, data, others := typed.OpenDocument(bytes.TrimSpace(line))
	uri := igluURI.FindStringSubmatch(unquote(schema))
	if uri == nil {
		return Document{}, errNotSelfDescribing
	}
	return Document{
		URI: uri[0], Schema: Schema{Vendor: uri[1], Name: uri[2], Format: uri[3], Model: versionPart(uri[4])},
		Revision: versionPart(uri[5]), Addition: versionPart(uri[6]), Data: data, Unmapped: others,
	}, nil
}
