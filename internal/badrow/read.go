package badrow

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"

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

// reader has the room, and the answers, that one row leaves for the next.
type reader struct {
	tree jsonscan.Tree
	// shapes has the name of each schema, or "" if it is no Iglu URI.
	shapes typed.URICache[string]
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func shapeOf(schema []byte) string {
	key, _ := typed.ParseKey(unquote(schema))
	return key.Name
}

// Read takes apart a bad row of ours, or one of Snowplow's S3 Loader. The Row shares no memory with line.
func Read(line []byte) (Row, error) {
	r := readers.Get().(*reader)
	defer readers.Put(r)
	defer r.tree.Release()
	root, err := r.tree.Parse(line, jsonscan.StandardDepth)
	if err != nil {
		return Row{}, errNotBadRow
	}
	record, ok := readOrigin(root.Member("record"))
	shape := r.shapes.Get(root.Member("schema").Text(), shapeOf)
	if !ok || shape == "" {
		return Row{}, errNotBadRow
	}
	read := readOtherError
	if shape == igluErrorName {
		read = readIgluError
	}
	data := root.Member("data")
	row, ok := read(data.Member("failure"), data.Member("payload"))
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

func readIgluError(failures, event jsonscan.Node) (Row, bool) {
	first := failures.Element(0)
	payload, ok := eventLine(event)
	if !ok || first.Kind() != '{' {
		return Row{}, false
	}
	message := textOf(first, "message")
	if report := first.Member("error").Member("dataReports").Element(0); report.Kind() != 0 {
		message = textOf(report, "message")
	}
	return Row{Text: withSchema(message, textOf(first, "schemaKey")), Payload: payload, TableOnly: true}, true
}

// readOtherError reads the shapes whose payload is a string.
func readOtherError(failure, payload jsonscan.Node) (row Row, ok bool) {
	if payload.Kind() != '"' || failure.Kind() != '{' {
		return Row{}, false
	}
	// failureType is empty unless the row is a loader_parsing_error.
	failureType := textOf(failure, "type")
	first := failure.Member("errors").Element(0)
	switch {
	case failureType == notTSV || failureType == fieldNumberMismatch:
		fieldCount, _ := strconv.Atoi(string(failure.Member("fieldCount").Text()))
		miscount := Failure{Cause: CauseFieldCount, FieldCount: max(fieldCount, 1)}
		return Row{Text: miscount.Text(), Payload: copyOf(payload), TableOnly: true}, true
	case first.Kind() == 0:
		row.Text = textOf(failure, "expectation")
	case failureType == "":
		row.Text = string(first.Unquoted())
		row.Withheld = bytes.HasPrefix(failure.Member("errors").Element(1).Unquoted(), []byte(withheldOpening))
	case first.Kind() != '{':
		return Row{}, false
	case textOf(first, "type") == invalidValue:
		return Row{Text: textOf(first, "key") + ": " + textOf(first, "message"), Payload: copyOf(payload), TableOnly: true}, true
	default:
		row.Text = textOf(first, "message")
		row.TableOnly = strings.HasSuffix(row.Text, inBase64)
	}
	var err error
	row.Payload, err = base64.StdEncoding.AppendDecode(nil, payload.Unquoted())
	return row, err == nil
}

// textOf gives "" unless the member is a string.
func textOf(object jsonscan.Node, member string) string {
	return string(object.Member(member).Unquoted())
}

// copyOf gives what a string stands for.
func copyOf(quoted jsonscan.Node) []byte {
	text, _ := jsonscan.AppendUnquoted(make([]byte, 0, len(quoted.Text())), quoted.Text())
	return text
}

// unquote gives "" for anything but a JSON string.
func unquote(quoted []byte) string { return string(jsonscan.Unquote(quoted)) }
