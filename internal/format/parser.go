package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// MaxJSONDepth is the deepest nesting of objects and arrays that a record may have.
const MaxJSONDepth = 1000

const (
	byteOrderMark = "\uFEFF"
	// maxKeptBytes is the most room that an idle Parser keeps.
	maxKeptBytes = 1 << 16
)

// Options say what records are, and what is wanted of them.
type Options struct {
	Purpose Purpose
	// BuildTrees asks for a Doc's JSON, Fields, Data and Others. A Clock implies it, and so does the purpose Changes.
	BuildTrees bool
	// Clock gives a Doc its Time. It may be nil.
	Clock *Clock
	// Scrubber edits each record before anything else is read of it. It may be nil.
	Scrubber Scrubber
}

// Scrubber says what must change in a record.
type Scrubber interface {
	// Scrub is given the tree of a JSON line. Its edits are fit for jsonscan's Follow, and valid until the next call.
	Scrub(line []byte, tree jsonscan.Node) ([]jsonscan.Edit, *badrow.Failure)
	// Release lets go of the last record.
	Release()
}

// Parser keeps its room from one record to the next. It is for one goroutine at a time.
type Parser struct {
	purpose    Purpose
	buildTrees bool
	clock      *Clock
	scrubber   Scrubber
	tree       jsonscan.Tree
	schemas    typed.URICache[schema]
	change     change.Change
	// compact is room for a record that came on several lines, and scrubbed for one that was edited.
	compact, scrubbed []byte
}

// NewParser returns a Parser that needs no closing.
func NewParser(options Options) *Parser {
	return &Parser{
		purpose: options.Purpose, clock: options.Clock, scrubber: options.Scrubber,
		buildTrees: options.BuildTrees || options.Clock != nil || options.Purpose == Changes,
	}
}

// Parse fills in what a record itself says, or returns why it is none of this purpose. The caller gives a Doc that has
// only its Origin, Payload, Details and header set, and fills in the failure's Payload.
func (p *Parser) Parse(doc *Doc, record []byte) *badrow.Failure {
	failure, err := p.parse(doc, record)
	if err != nil {
		return p.unparsable(doc.Line, err)
	}
	return failure
}

// ParseIfOne is Parse for bytes that may hold any number of JSON records. Unless they are one, it only says so.
func (p *Parser) ParseIfOne(doc *Doc, data []byte) (failure *badrow.Failure, isOne bool) {
	if p.purpose == JSON && bytes.HasPrefix(data, []byte("[")) {
		return nil, false
	}
	failure, err := p.parse(doc, data)
	return failure, err == nil
}

var errNotAnObject = errors.New("JSON value is not an object")

// parse returns an error for what is not one JSON value of the right kind, and a failure for any other fault.
func (p *Parser) parse(doc *Doc, record []byte) (*badrow.Failure, error) {
	failure, err := p.parseLine(doc, record)
	if p.clock != nil && failure == nil && err == nil {
		doc.Time, doc.TimeProblem = p.clock.read(doc)
	}
	return failure, err
}

func (p *Parser) parseLine(doc *Doc, record []byte) (*badrow.Failure, error) {
	doc.Line = trimLineEnd(record)
	switch p.purpose {
	case Enriched:
		return p.parseEnriched(doc), nil
	case Text:
		if len(doc.Details) > 0 {
			doc.Fields, _ = p.tree.Parse(doc.Details, MaxJSONDepth) // it was cut from valid JSON
		}
		return parseText(doc), nil
	}

	doc.Line = bytes.TrimPrefix(doc.Line, []byte(byteOrderMark))
	if hasLineBreak(doc.Line) {
		if err := jsonscan.Check(doc.Line, MaxJSONDepth); err != nil {
			return nil, err
		}
		p.compact = jsonscan.AppendCompact(p.compact[:0], doc.Line)
		doc.Line = p.compact
		doc.Rewritten = true
	}
	schemaMember, failure, err := p.scan(doc)
	switch {
	case err != nil, failure != nil:
		return failure, err
	case p.purpose == SelfDescribing:
		return p.parseSelfDescribing(doc, schemaMember), nil
	case doc.Line[0] != '{' && bytes.TrimSpace(doc.Line)[0] != '{':
		return nil, errNotAnObject
	case p.purpose == Changes:
		return p.parseChange(doc), nil
	}
	return nil, nil
}

// Release lets go of the last record, which may be a part of a large buffer.
func (p *Parser) Release() {
	p.tree.Release()
	p.change = change.Change{}
	if cap(p.compact)+cap(p.scrubbed) > maxKeptBytes {
		p.compact, p.scrubbed = nil, nil
	}
	if p.scrubber != nil {
		p.scrubber.Release()
	}
}

// scan checks the line's JSON, and scrubs it. For a self-describing record it returns the last top-level schema member, if any.
func (p *Parser) scan(doc *Doc) (schemaMember []byte, failure *badrow.Failure, err error) {
	switch {
	case p.buildTrees, p.scrubber != nil:
		doc.JSON, err = p.tree.Parse(doc.Line, MaxJSONDepth)
		if err == nil && p.scrubber != nil {
			failure = p.scrub(doc)
		}
		schemaMember = p.findFields(doc)
	case p.purpose == SelfDescribing:
		schemaMember, err = jsonscan.FindString(doc.Line, MaxJSONDepth, "schema")
	default:
		err = jsonscan.Check(doc.Line, MaxJSONDepth)
	}
	return schemaMember, failure, err
}

// findFields sets the parts of a Doc that lie in its tree.
func (p *Parser) findFields(doc *Doc) (schemaMember []byte) {
	if p.purpose != SelfDescribing {
		doc.Fields = doc.JSON
		return nil
	}
	schema, data, others := typed.SplitDocument(doc.JSON, nil)
	doc.Fields = data
	doc.Data = data.Text()
	doc.Others = jsonscan.CloseObject(others, 0)
	return schema.Text()
}

// scrub edits a Doc's Line and its tree. The record's own bytes stay as they are, since it may be decoded again.
func (p *Parser) scrub(doc *Doc) *badrow.Failure {
	edits, failure := p.scrubber.Scrub(doc.Line, doc.JSON)
	if len(edits) == 0 {
		return failure
	}
	p.scrubbed = jsonscan.AppendEdited(p.scrubbed[:0], doc.Line, edits)
	doc.Line = p.scrubbed
	doc.Rewritten = true
	switch {
	case p.purpose == Enriched:
	case p.buildTrees, p.purpose == SelfDescribing:
		doc.JSON.Follow(edits, doc.Line)
	default:
		doc.JSON = jsonscan.Node{}
	}
	return nil
}

func (p *Parser) parseSelfDescribing(doc *Doc, member []byte) *badrow.Failure {
	s := p.schemas.Get(member, readSchema)
	if s.problem != "" {
		return &badrow.Failure{Cause: badrow.CauseInvalidSchema, Message: "Can't extract schema from self-describing event: " + s.problem}
	}
	doc.URI = s.uri
	doc.Key = s.key
	return nil
}

func (p *Parser) parseChange(doc *Doc) *badrow.Failure {
	if err := p.change.ReadLine(doc.JSON); err != nil {
		return &badrow.Failure{Cause: badrow.CauseInvalidChange, Message: "Can't read the line of a change: " + err.Error()}
	}
	doc.Change = &p.change
	return nil
}

// schema is a schema member, read.
type schema struct {
	uri string
	key typed.Key
	// problem is Snowplow's code for what is wrong with the member, or empty.
	problem string
}

func readSchema(member []byte) schema {
	uri := jsonscan.Unquote(member)
	key, err := typed.ParseURI(string(uri))
	switch {
	case uri == nil:
		return schema{problem: "INVALID_DATA_PAYLOAD"}
	case errors.Is(err, typed.ErrInvalidVersion):
		return schema{problem: "INVALID_SCHEMAVER"}
	case err != nil:
		return schema{problem: "INVALID_IGLUURI"}
	}
	return schema{uri: string(uri), key: key}
}

func (p *Parser) unparsable(text []byte, err error) *badrow.Failure {
	if errors.Is(err, errNotAnObject) {
		return &badrow.Failure{Cause: badrow.CauseNotAnObject, Message: err.Error()}
	}
	opening := "Can't parse JSON: "
	if p.purpose == SelfDescribing {
		opening = "Can't parse JSON holding self-describing event: "
	}
	if errors.Is(err, jsonscan.ErrTooDeep) {
		return &badrow.Failure{Cause: badrow.CauseJSONTooDeep, Message: fmt.Sprintf("%snested deeper than %d levels", opening, MaxJSONDepth)}
	}
	if p.scrubber != nil {
		return &badrow.Failure{Cause: badrow.CauseInvalidJSON, Message: opening + "it is not one valid value"}
	}
	// The standard library says more of what is wrong, and quotes a character.
	return &badrow.Failure{Cause: badrow.CauseInvalidJSON, Message: fmt.Sprint(opening, json.Unmarshal(text, new(struct{})))}
}

// parseEnriched reads only the fourth field. Only a table needs the others, and it splits them itself.
func (p *Parser) parseEnriched(doc *Doc) *badrow.Failure {
	if hasLineBreak(doc.Line) {
		return &badrow.Failure{Cause: badrow.CauseLineBreak, Message: "Enriched event holds a line break"}
	}
	if p.scrubber != nil {
		if failure := p.scrub(doc); failure != nil {
			return failure
		}
	}
	const collectorTime = 3
	if micros, ok := typed.ParseTimestamp(enrichedField(doc.Line, collectorTime)); ok {
		doc.Collected = time.UnixMicro(micros).UTC()
	}
	return nil
}

// parseText is given lines, unless it replays a bad row that another purpose made.
func parseText(doc *Doc) *badrow.Failure {
	if hasLineBreak(doc.Line) {
		return &badrow.Failure{Cause: badrow.CauseLineBreak, Message: "Text holds a line break"}
	}
	return nil
}

// hasLineBreak counts a lone carriage return, because Athena and Spark end a line there.
func hasLineBreak(data []byte) bool {
	return bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0
}

// trimLineEnd is bytes.TrimRight, without the cost of building its set for each record.
func trimLineEnd(data []byte) []byte {
	for n := len(data); n > 0 && (data[n-1] == '\n' || data[n-1] == '\r'); n-- {
		data = data[:n-1]
	}
	return data
}
