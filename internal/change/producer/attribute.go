package producer

import (
	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// attributeTypes leaves out N, since a DynamoDB number has no fixed scale, and NULL.
var attributeTypes = map[string]change.Type{
	"S": {Kind: change.String}, "B": {Kind: change.Binary}, "BOOL": {Kind: change.Boolean},
	"SS": {Kind: change.String, IsList: true}, "BS": {Kind: change.Binary, IsList: true},
	"M": {Kind: change.JSON}, "L": {Kind: change.JSON}, "NS": {Kind: change.JSON},
}

// attributeForm turns DynamoDB's JSON into plain JSON. Its methods report false for anything else.
type attributeForm struct {
	// base64Times is how often binary values have been put in base64.
	base64Times int
}

var (
	streamed = attributeForm{base64Times: 2}
	exported = attributeForm{base64Times: 1}
)

// openAttribute gives S and "text" for {"S":"text"}. The tag is nil unless there is exactly one member.
func openAttribute(attribute jsonscan.Node) (tag []byte, value jsonscan.Node) {
	for name, inside := range attribute.Members() {
		if tag != nil {
			return nil, jsonscan.Node{}
		}
		tag, value = name.Unquoted(), inside
	}
	return tag, value
}

func (f attributeForm) appendMap(to []byte, attributes jsonscan.Node) (_ []byte, ok bool) {
	start := len(to)
	for name, attribute := range attributes.Members() {
		tag, value := openAttribute(attribute)
		if to, ok = f.appendValue(jsonscan.AppendName(to, name.Text()), tag, value); !ok {
			return to, false
		}
	}
	return closeObject(to, start), isObject(attributes)
}

func (f attributeForm) appendValue(to, tag []byte, value jsonscan.Node) (_ []byte, ok bool) {
	switch string(tag) {
	case "S":
		return append(to, value.Text()...), value.Kind() == '"'
	case "N":
		return appendNumber(to, scalarText(value))
	case "B":
		return appendBinary(to, value, f.base64Times)
	case "BOOL":
		return append(to, value.Text()...), value.Kind() == 't' || value.Kind() == 'f'
	case "NULL":
		return append(to, "null"...), true
	case "M":
		return f.appendMap(to, value)
	case "L":
		return f.appendList(to, nil, value)
	case "SS", "NS", "BS":
		return f.appendList(to, tag[:1], value)
	}
	return to, false
}

// appendList takes the tag of a set's elements, or nil for a list whose elements have their own.
func (f attributeForm) appendList(to, setTag []byte, list jsonscan.Node) (_ []byte, ok bool) {
	start := len(to)
	for _, element := range list.Elements() {
		tag := setTag
		if tag == nil {
			tag, element = openAttribute(element)
		}
		if to, ok = f.appendValue(append(to, ','), tag, element); !ok {
			return to, false
		}
	}
	return closeList(to, start), list.Kind() == '['
}
