package record

import (
	"bytes"
	"encoding/json"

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
