package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"s3-loader/internal/jsonscan"
)

// findSchema checks a record, and returns its last top-level "schema" member, quoted, if that is a string.
func findSchema(data []byte) (schema []byte, _ error) {
	c := jsonscan.New(data, MaxJSONDepth)
	if c.Next() != '{' {
		return nil, jsonscan.Check(data, MaxJSONDepth)
	}
	for name := range c.Members() {
		if value := c.Value(); string(name) == "schema" {
			schema = value
		}
	}
	if !bytes.HasPrefix(schema, []byte(`"`)) {
		schema = nil
	}
	return schema, c.End()
}

// unquote gives "" for anything but a JSON string.
func unquote(quoted []byte) string {
	var text string
	_ = json.Unmarshal(quoted, &text)
	return text
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// startsMultilineJSON tells pretty-printed JSON from JSON lines by the head of a file.
// A broken first line does not pass, so it cannot swallow the lines after it.
func startsMultilineJSON(head []byte) bool {
	head = bytes.TrimSpace(head)
	firstLineEnd := bytes.IndexByte(head, '\n')
	if firstLineEnd < 0 {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(head))
	err := decoder.Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) || err == nil && decoder.InputOffset() > int64(firstLineEnd)
}

// nesting follows brackets through text that comes in pieces.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) read(piece []byte) {
	for _, c := range piece {
		switch {
		case c == '\n':
			n.inString, n.escaped = false, false
		case n.escaped:
			n.escaped = false
		case c == '"':
			n.inString = !n.inString
		case n.inString:
			n.escaped = c == '\\'
		case c == '{' || c == '[':
			n.depth++
		case c == '}' || c == ']':
			n.depth = max(n.depth-1, 0)
		}
	}
}
