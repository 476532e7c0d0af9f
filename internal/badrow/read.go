package badrow

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"s3-loader/internal/jsonscan"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
)

// errNotBadRow names no detail, since the parser's would quote the record.
var errNotBadRow = errors.New("the line is not one of the loader's bad rows")

// Snowplow's shapes have no place for some facts, so a stored row tells them by its wording. Only Read looks at that.
var (
	// tallyEnding ends the text of a row that counts the other records inside its payload.
	tallyEnding = regexp.MustCompile(`records in bad rows of their own: \d+$`)
	// oversizedOpening begins the text of a row for oversized inner records. Snowplow's gives no count.
	oversizedOpening = regexp.MustCompile(
		`^Payload will exceed maximum allowed size of (\d+) after \w+ decompression(?:; oversized records: (\d+))?`)
)

const emptyTally = "records loaded: 0, records in bad rows of their own: 0"

// Row is a stored bad row, taken apart.
type Row struct {
	// Text, Payload and Scrubbed are those of the row's Failure.
	Text     string
	Payload  []byte
	Scrubbed string
	// Origin is nil if the row does not say which record it stands for.
	Origin *stream.Origin
	// These are those of the row's Failure, if it has an Origin.
	Cause                             Cause
	Table, TableUUID, LineHash, Judge string
	Within                            *Range
	MayBeArchived                     bool
	// WholeRecord says that Payload is all of a Kinesis record, which expanded too far.
	WholeRecord bool
	// Withheld says that the row has no payload, since its record could not be scrubbed.
	Withheld bool
	// TableOnly says that only the good table rejected the record, so that the objects have it.
	// FromMirror says that the change log has it too. With neither, nothing took it.
	TableOnly, FromMirror bool
	// Settled says that a mirror has applied the change or never can, so that a second copy would mend nothing.
	Settled bool
	// Unwrapped says that Payload is one record that has been taken out of its envelopes, though nothing took it.
	Unwrapped bool
	// Partial says that Payload is a compressed record, some of whose inner records were loaded or have their own rows.
	// Those are the ones beside an oversized one or, in a row that the first release stored, those before a corruption.
	Partial bool
	// InnerLimit is 0 unless the row stands for the records inside Payload that were larger than this.
	// Oversized is how many those were, or 0 if the row does not say.
	InnerLimit, Oversized int
}

// Read takes apart a bad row of ours, or one of Snowplow's S3 Loader.
func Read(line []byte) (Row, error) {
	var tree jsonscan.Tree
	root, err := tree.Parse(line, jsonscan.StandardDepth)
	if err != nil {
		return Row{}, errNotBadRow
	}
	var record storedOrigin
	if text := root.Member("record").Text(); text != nil {
		err = json.Unmarshal(text, &record)
	}
	key, isIglu := typed.ParseKey(string(root.Member("schema").Unquoted()))
	if err != nil || !isIglu {
		return Row{}, errNotBadRow
	}
	read := readOtherError
	if key.Name == igluErrorName {
		read = readIgluError
	}
	data := root.Member("data")
	row, ok := read(data.Member("failure").Text(), data.Member("payload"))
	if !ok {
		return Row{}, errNotBadRow
	}
	row.Scrubbed = string(root.Member("scrubbed").Text())
	row.Origin = record.origin()
	row.Cause = record.Cause
	row.Table = record.Table
	row.TableUUID = record.TableUUID
	row.LineHash = record.LineHash
	row.Judge = record.Judge
	row.Within = record.Within
	row.MayBeArchived = record.MayBeArchived
	row.WholeRecord = !row.TableOnly && strings.HasPrefix(row.Text, tooLargeOpening)
	row.Unwrapped = strings.HasPrefix(row.Text, TooManyFoldersOpening)
	row.Settled = !row.TableOnly && strings.HasPrefix(row.Text, settledOpening)
	row.FromMirror = row.Settled || !row.TableOnly && strings.HasPrefix(row.Text, missingKeyOpening)
	row.Partial = !row.TableOnly && tallyEnding.MatchString(row.Text) && !strings.HasSuffix(row.Text, emptyTally)
	if match := oversizedOpening.FindStringSubmatch(row.Text); match != nil {
		row.InnerLimit, _ = strconv.Atoi(match[1])
		row.Oversized, _ = strconv.Atoi(match[2])
	}
	return row, nil
}

func readIgluError(failure []byte, event jsonscan.Node) (Row, bool) {
	var failures []struct {
		SchemaKey, Message string
		Error              struct{ DataReports []struct{ Message string } }
	}
	payload, ok := eventLine(event.Text())
	if !ok || json.Unmarshal(failure, &failures) != nil || len(failures) == 0 {
		return Row{}, false
	}
	first := failures[0]
	if reports := first.Error.DataReports; len(reports) > 0 {
		first.Message = reports[0].Message
	}
	return Row{Text: withSchema(first.Message, first.SchemaKey), Payload: payload, TableOnly: true}, true
}

// readOtherError reads the shapes whose payload is a string.
func readOtherError(failure []byte, quotedPayload jsonscan.Node) (row Row, ok bool) {
	payload := quotedPayload.Unquoted()
	var details struct {
		// Type is empty unless the row is a loader_parsing_error.
		Type, Expectation string
		FieldCount        int
		Errors            []json.RawMessage
	}
	if quotedPayload.Kind() != '"' || json.Unmarshal(failure, &details) != nil {
		return Row{}, false
	}

	switch {
	case details.Type == notTSV || details.Type == fieldNumberMismatch:
		miscount := Failure{Cause: CauseFieldCount, FieldCount: max(details.FieldCount, 1)}
		return Row{Text: miscount.Text(), Payload: bytes.Clone(payload), TableOnly: true}, true
	case len(details.Errors) == 0:
		row.Text = details.Expectation
	case details.Type == "":
		row.Text = unquote(details.Errors[0])
		row.Withheld = len(details.Errors) == 2 && strings.HasPrefix(unquote(details.Errors[1]), withheldOpening)
	default:
		var first struct{ Type, Key, Message string }
		if json.Unmarshal(details.Errors[0], &first) != nil {
			return Row{}, false
		}
		if first.Type == invalidValue {
			return Row{Text: first.Key + ": " + first.Message, Payload: bytes.Clone(payload), TableOnly: true}, true
		}
		row.Text = first.Message
		row.TableOnly = strings.HasSuffix(row.Text, inBase64)
	}
	var err error
	row.Payload, err = base64.StdEncoding.AppendDecode(nil, payload)
	return row, err == nil
}

// unquote gives "" for anything but a JSON string.
func unquote(quoted []byte) string { return string(jsonscan.Unquote(quoted)) }
