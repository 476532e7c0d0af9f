package change

import (
	"encoding/json"
	"time"
)

// AppendLine appends the change as one line of JSON, without a line break.
func (c *Change) AppendLine(to []byte) []byte {
	to = append(to, '{')
	if c.Source.Database != "" {
		to = appendText(to, "database", c.Source.Database)
	}
	to = appendText(to, "schema", c.Source.Schema)
	to = appendText(to, "table", c.Source.Table)
	to = appendText(to, "op", string(c.Op))
	if c.Version != "" {
		to = appendText(to, "version", c.Version)
	}
	if c.ID != "" {
		to = appendText(to, "id", c.ID)
	}
	to = appendTime(to, "time", c.Time)
	to = appendTime(to, "sent", c.Sent)
	to = appendMember(to, "key", c.Key)
	to = appendMember(to, "types", c.Types)
	to = appendMember(to, "row", c.Row)
	to = appendMember(to, "before", c.Before)
	to = appendMember(to, "unchanged", c.Unchanged)
	to[len(to)-1] = '}'
	return to
}

func appendText(to []byte, name, text string) []byte {
	if needsEscapes(text) {
		quoted, _ := json.Marshal(text) // a string always marshals
		return appendMember(to, name, quoted)
	}
	to = append(appendName(to, name), '"')
	return append(append(to, text...), `",`...)
}

func needsEscapes(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return true
		}
	}
	return false
}

func appendTime(to []byte, name string, t time.Time) []byte {
	to = append(appendName(to, name), '"')
	return append(t.UTC().AppendFormat(to, time.RFC3339Nano), `",`...)
}

func appendName(to []byte, name string) []byte {
	return append(append(append(to, '"'), name...), `":`...)
}

// appendMember ends with a comma. It leaves out a nil value.
func appendMember(to []byte, name string, value []byte) []byte {
	if value == nil {
		return to
	}
	return append(append(appendName(to, name), value...), ',')
}
