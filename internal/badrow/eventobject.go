package badrow

import (
	"bytes"
	"encoding/json"
	"strings"

	"s3-loader/internal/enriched"
	"s3-loader/internal/jsonscan"
)

// maxEventDepth keeps out deeper JSON, which would make the whole row unreadable to some.
const maxEventDepth = 1000

// eventObject writes a sound event as the payload of a loader_iglu_error. It is exact if eventLine
// gives payload back, which a spelling such as +1, or a line end, rules out.
func eventObject(payload []byte) (object []byte, exact bool) {
	var fields enriched.Fields
	if fields.Split(bytes.TrimRight(payload, "\r\n")) != enriched.FieldCount {
		return nil, false
	}
	separator := byte('{')
	for i, value := range &fields {
		column := &enriched.Columns[i]
		object = append(object, separator)
		object = append(object, quote(column.Name)...)
		object = append(object, ':')
		separator = ','
		switch kind := column.Kind; {
		case len(value) == 0:
			value = []byte("null")
		case kind == enriched.String || kind == enriched.UUID:
			value = quote(string(value))
		case kind == enriched.Timestamp:
			value = quote(strings.Replace(string(value), " ", "T", 1) + "Z")
		case kind == enriched.Bool:
			value, _ = json.Marshal(value[0] == '1')
		}
		object = append(object, value...)
	}
	object = append(object, '}')
	parsed, err := new(jsonscan.Tree).Parse(object, maxEventDepth)
	if err != nil {
		return nil, false
	}
	line, ok := eventLine(parsed)
	return object, ok && bytes.Equal(line, payload)
}

// eventLine undoes eventObject.
func eventLine(object jsonscan.Node) (line []byte, ok bool) {
	members := make(map[string][]byte, enriched.FieldCount)
	for name, value := range object.Members() {
		members[string(name.Unquoted())] = value.Text()
	}
	if len(members) != enriched.FieldCount {
		return nil, false
	}
	for i, column := range &enriched.Columns {
		if i > 0 {
			line = append(line, '\t')
		}
		switch value, kind := members[column.Name], column.Kind; {
		case string(value) == "null":
		case kind == enriched.String || kind == enriched.UUID:
			line = append(line, unquote(value)...)
		case kind == enriched.Timestamp:
			line = append(line, strings.Replace(strings.TrimSuffix(unquote(value), "Z"), "T", " ", 1)...)
		case kind == enriched.Bool && string(value) == "true":
			line = append(line, '1')
		case kind == enriched.Bool:
			line = append(line, '0')
		default:
			line = append(line, value...)
		}
	}
	return line, true
}
