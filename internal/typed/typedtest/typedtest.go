// Package typedtest generates schemas with records that fit them, for property tests.
package typedtest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"s3-loader/internal/typed"
)

// Sample is a schema with records that fit it and leave nothing unmapped.
type Sample struct {
	Schema  []byte
	Type    *typed.Type
	Records [][]byte
	// Want has each record's row in the form that Plain gives. It is made without the walk.
	Want []any
}

// Case generates schemas of every column type, nested up to four levels.
func Case() *rapid.Generator[Sample] {
	return rapid.Custom(func(t *rapid.T) Sample {
		root := object(t, 3)
		sample := Sample{Schema: marshal(t, root.schema)}
		schema, err := typed.Parse(sample.Schema)
		if err == nil {
			sample.Type, err = schema.Record(nil)
		}
		if err != nil {
			t.Fatalf("map %s: %v", sample.Schema, err)
		}
		for range rapid.IntRange(1, 6).Draw(t, "records") {
			sent, want := root.draw(t)
			sample.Records = append(sample.Records, marshal(t, sent))
			sample.Want = append(sample.Want, want)
		}
		return sample
	})
}

// Plain gives nil, a map by column name without nulls, a slice, a string, bool, int64,
// float64 or time.Time in UTC. A decimal is text, with all the digits of its scale.
func Plain(t *typed.Type, v typed.Value) any {
	if v == nil {
		return nil
	}
	switch t.Kind {
	case typed.Struct:
		row := map[string]any{}
		for i, field := range v.Fields() {
			row[t.Fields[i].Name] = Plain(t.Fields[i].Type, field)
		}
		return row
	case typed.List:
		list := []any{}
		for element := range v.Elements() {
			list = append(list, Plain(t.Element, element))
		}
		return list
	case typed.Bool:
		return v.Int() == 1
	case typed.Int, typed.Long:
		return v.Int()
	case typed.Double:
		return v.Float()
	case typed.Decimal:
		unscaled := new(big.Int).Lsh(big.NewInt(v[8:].Int()), 64)
		return decimalText(unscaled.Add(unscaled, new(big.Int).SetUint64(uint64(v.Int()))), t.Scale)
	case typed.Date:
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(v.Int()))
	case typed.Timestamp:
		return time.UnixMicro(v.Int()).UTC()
	}
	return string(v)
}

func decimalText(unscaled *big.Int, scale int) string {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return new(big.Rat).SetFrac(unscaled, unit).FloatString(scale)
}

func marshal(t *rapid.T, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

type keywords = map[string]any

// node is a schema, and draws a value as it is sent and as its column should have it.
type node struct {
	schema keywords
	draw   func(*rapid.T) (sent, want any)
}

// names pairs properties with their columns.
var names = [][2]string{
	{"id", "id"}, {"userName", "user_name"}, {"HTTPCode", "http_code"}, {"2nd", "_2nd"},
	{"a.b", "a_b"}, {"Zip Code", "zip_code"}, {"element", "element"}, {"list", "list"},
}

func object(t *rapid.T, depth int) node {
	chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 5, rapid.ID).Draw(t, "names")
	properties := keywords{}
	required := []string{}
	var children []node
	for _, name := range chosen {
		child := anyNode(t, depth)
		properties[name[0]] = child.schema
		children = append(children, child)
		if rapid.Bool().Draw(t, "required") {
			required = append(required, name[0])
		}
	}
	return node{keywords{"type": "object", "properties": properties, "required": required}, func(t *rapid.T) (any, any) {
		sent, want := map[string]any{}, map[string]any{}
		for i, name := range chosen {
			if slices.Contains(required, name[0]) || !rarely(t, "absent") {
				var value any
				sent[name[0]], value = children[i].draw(t)
				if value != nil {
					want[name[1]] = value
				}
			}
		}
		return sent, want
	}}
}

func rarely(t *rapid.T, label string) bool { return rapid.IntRange(0, 3).Draw(t, label) == 3 }

func array(t *rapid.T, depth int) node {
	item := anyNode(t, depth)
	return node{keywords{"type": "array", "items": item.schema}, func(t *rapid.T) (any, any) {
		length := rapid.IntRange(0, 3).Draw(t, "length")
		sent, want := make([]any, length), make([]any, length)
		for i := range length {
			sent[i], want[i] = item.draw(t)
		}
		return sent, want
	}}
}

func anyNode(t *rapid.T, depth int) node {
	var n node
	switch nested := rapid.IntRange(0, 3).Draw(t, "nesting"); {
	case depth > 0 && nested == 2:
		n = object(t, depth-1)
	case depth > 0 && nested == 3:
		n = array(t, depth-1)
	default:
		n = scalars[rapid.IntRange(0, len(scalars)-1).Draw(t, "scalar")]
	}
	if !rapid.Bool().Draw(t, "nullable") {
		return n
	}
	return node{keywords{"oneOf": []any{n.schema, keywords{"type": "null"}}}, func(t *rapid.T) (any, any) {
		if rarely(t, "null") {
			return nil, nil
		}
		return n.draw(t)
	}}
}

func unchanged[V any](schema keywords, values *rapid.Generator[V]) node {
	return node{schema, func(t *rapid.T) (any, any) {
		value := values.Draw(t, "value")
		return value, value
	}}
}

func decimal(precision, scale int) node {
	largest, _ := new(big.Int).SetString(strings.Repeat("9", precision), 10)
	bound := decimalText(largest, scale)
	digits := rapid.StringMatching(fmt.Sprintf(`-?([0-9]{1,%d}|[0-9]{%[1]d})`, precision))
	return node{keywords{
		"type": "number", "multipleOf": json.Number(decimalText(big.NewInt(1), scale)),
		"minimum": json.Number("-" + bound), "maximum": json.Number(bound),
	}, func(t *rapid.T) (any, any) {
		unscaled, _ := new(big.Int).SetString(digits.Draw(t, "digits"), 10)
		text := decimalText(unscaled, scale)
		return json.Number(text), text
	}}
}

// moments run from the year 1 to 9999, less a day at each end for the zone.
var moments = rapid.Map(rapid.Int64Range(-62135510400_000000, 253402214399_999999), func(micros int64) time.Time {
	return time.UnixMicro(micros).UTC()
})

var scalars = []node{
	unchanged(keywords{"type": "string"}, rapid.String()),
	unchanged(keywords{"type": "boolean"}, rapid.Bool()),
	unchanged(keywords{"type": "integer"}, rapid.Int64()),
	unchanged(keywords{"type": "integer", "minimum": -1 << 31, "maximum": 1<<31 - 1}, rapid.Int64Range(-1<<31, 1<<31-1)),
	unchanged(keywords{"type": "number"}, rapid.OneOf(rapid.Float64Range(-1e15, 1e15), rapid.Float64Range(1e21, 1e308))),
	decimal(9, 2), decimal(18, 6), decimal(38, 0), decimal(38, 10),
	{keywords{"type": "string", "format": "date"}, func(t *rapid.T) (any, any) {
		day := moments.Draw(t, "day").Truncate(24 * time.Hour)
		return day.Format(time.DateOnly), day
	}},
	{keywords{"type": "string", "format": "date-time"}, func(t *rapid.T) (any, any) {
		moment := moments.Draw(t, "moment")
		zone := time.FixedZone("", 900*rapid.IntRange(-48, 56).Draw(t, "zone"))
		return moment.In(zone).Format(time.RFC3339Nano), moment
	}},
	{keywords{"type": []string{"string", "integer", "object"}}, func(t *rapid.T) (any, any) {
		text := rapid.SampledFrom([]string{`""`, `"a b"`, `9007199254740993`, `{}`, `{"a":[1,null]}`}).Draw(t, "json")
		return json.RawMessage(text), text
	}},
}
