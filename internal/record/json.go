package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// outline finds the last top-level "schema" member, and returns its value, quoted, if that is a string.
// It accepts any bytes, but the value means something only if they are valid JSON.
func outline(data []byte) (schema []byte, tooDeep bool) {
	var depth int
	var text []byte // the latest string
	var inSchema bool
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			text = data[i : i+stringLength(data[i:])]
			i += len(text) - 1
			if inSchema && depth == 1 {
				schema = text
			}
		case ':':
			if depth == 1 {
				if inSchema = isSchemaKey(text); inSchema {
					schema = nil
				}
				text = nil
			}
		case ',':
			inSchema = false
		case '{', '[':
			if depth++; depth > MaxJSONDepth {
				return nil, true
			}
		case '}', ']':
			depth--
		}
	}
	return schema, false
}

// stringLength measures the string that data starts with, quotes included.
func stringLength(data []byte) int {
	for end := 1; ; end++ {
		n := bytes.IndexByte(data[end:], '"')
		if n < 0 {
			return len(data)
		}
		end += n
		backslashes := 0
		for data[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end + 1
		}
	}
}

func isSchemaKey(quoted []byte) bool {
	return string(quoted) == `"schema"` || bytes.Contains(quoted, []byte(`\u00`)) && unquote(quoted) == "schema"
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
