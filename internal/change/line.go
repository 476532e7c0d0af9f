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
	to = appendText(to, "time", c.Time.UTC().Format(time.RFC3339Nano))
	to = appendText(to, "sent", c.Sent.UTC().Format(time.RFC3339Nano))
	to = appendMember(to, "key", c.Key)
	to = appendMember(to, "types", c.Types)
	to = appendMember(to, "row", c.Row)
	to = appendMember(to, "before", c.Before)
	to = appendMember(to, "unchanged", c.Unchanged)
	to[len(to)-1] = '}'
	return to
}

func appendText(to []byte, name, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return appendMember(to, name, quoted)
}

// appendMember ends with a comma. It leaves out a nil value.
func appendMember(to []byte, name string, value []byte) []byte {
	if value == nil {
		return to
	}
	to = append(append(append(to, '"'), name...), `":`...)
	return append(append(to, value...), ',')
}
