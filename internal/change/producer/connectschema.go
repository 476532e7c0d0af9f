package producer

import (
	"bytes"
	"slices"
	"time"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// maxCachedSchemaBytes bounds the text of the schemas whose translations one Translator keeps. It is enough for about 1,000 tables.
const maxCachedSchemaBytes = 2 << 20

// schemaCache has the translations of Kafka Connect schemas, by their text. It is emptied when it is full.
type schemaCache struct {
	byText map[string]*rowSchema
	bytes  int
}

// find takes an event's schema. It gives nil if that is absent, or has no row.
func (c *schemaCache) find(event jsonscan.Node) *rowSchema {
	var fields jsonscan.Node
	for _, member := range event.Member("fields").Elements() {
		if name := member.Member("field").Unquoted(); string(name) == "before" || string(name) == "after" {
			fields = member.Member("fields")
			break
		}
	}
	text := fields.Text()
	if known := c.byText[string(text)]; known != nil || text == nil {
		return known
	}
	translated := newRowSchema(fields)
	if len(text) > maxCachedSchemaBytes {
		return translated
	}
	if c.byText == nil || c.bytes+len(text) > maxCachedSchemaBytes {
		*c = schemaCache{byText: map[string]*rowSchema{}}
	}
	c.byText[string(text)] = translated
	c.bytes += len(text)
	return translated
}

// rowSchema is the translation of a row's schema. It never changes. Nil stands for a record that has no schema.
type rowSchema struct {
	columns map[string]*column
	// types are a change's Types.
	types []byte
}

func newRowSchema(fields jsonscan.Node) *rowSchema {
	s := &rowSchema{columns: map[string]*column{}}
	for _, field := range fields.Elements() {
		name := field.Member("field")
		if name.Kind() != '"' {
			continue
		}
		c := &column{conversion: conversionOf(field), isOptional: field.Member("optional").Kind() == 't'}
		if value := field.Member("default"); !isAbsent(value) {
			c.defaultValue = slices.Clone(value.Text())
		}
		s.columns[string(name.Unquoted())] = c
		s.types = appendType(s.types, name, c.t)
	}
	s.types = closeObject(s.types, 0)
	return s
}

// undeclared passes its values as they are.
var undeclared = &column{}

func (s *rowSchema) column(name jsonscan.Node) *column {
	if s != nil {
		if c := s.columns[string(name.Unquoted())]; c != nil {
			return c
		}
	}
	return undeclared
}

// provesWhole reports whether an old row of PostgreSQL surely has no made-up values.
// Only REPLICA IDENTITY FULL gives a value to an optional column that has no default.
func (s *rowSchema) provesWhole(old jsonscan.Node) bool {
	for name, value := range old.Members() {
		if c := s.column(name); c.isOptional && c.defaultValue == nil && !c.mayBePadding(value) && !isPlaceholder(value) {
			return true
		}
	}
	return false
}

type column struct {
	conversion
	isOptional bool
	// defaultValue is JSON, or nil.
	defaultValue []byte
}

// mayBePadding reports whether an old row's value is absent, or may have been made up in place of one that the log lacks.
func (c *column) mayBePadding(value jsonscan.Node) bool {
	switch text := value.Text(); string(text) {
	case "", "null", `""`, "[]", "{}", `"{}"`:
		return true
	default:
		return bytes.Equal(text, c.defaultValue)
	}
}

func (c *column) appendMember(object []byte, name, value jsonscan.Node) ([]byte, error) {
	object, ok := c.appendValue(jsonscan.AppendName(object, name.Text()), value)
	if !ok {
		return object, errUnfitValue
	}
	return object, nil
}

// conversion is a column's type, and how its values become those of a Row.
type conversion struct {
	t change.Type
	// convert is never given null. Nil passes values as they are.
	convert converter
}

// converter appends a value as a Row spells it, or reports false.
type converter func(to []byte, value jsonscan.Node) (_ []byte, ok bool)

func (c conversion) appendValue(to []byte, value jsonscan.Node) (_ []byte, ok bool) {
	if c.convert == nil || value.Kind() == 'n' {
		return appendAsItIs(to, value), true
	}
	return c.convert(to, value)
}

func as(kind change.Kind, convert converter) conversion {
	return conversion{change.Type{Kind: kind}, convert}
}

// logicalTypes are by a schema's name. The others, such as Uuid, Json, Enum, Year and Bits, need only their primitive type.
var logicalTypes = map[string]conversion{
	"org.apache.kafka.connect.data.Date":      as(change.Date, appendDate),
	"org.apache.kafka.connect.data.Time":      as(change.String, timeOfDayIn(time.Millisecond)),
	"org.apache.kafka.connect.data.Timestamp": as(change.LocalTime, localTimeIn(time.Millisecond)),
	"io.debezium.data.VariableScaleDecimal":   as(change.String, inQuotes(appendVariableScale)),
	"io.debezium.time.Date":                   as(change.Date, appendDate),
	"io.debezium.time.Time":                   as(change.String, timeOfDayIn(time.Millisecond)),
	"io.debezium.time.MicroTime":              as(change.String, timeOfDayIn(time.Microsecond)),
	"io.debezium.time.NanoTime":               as(change.String, timeOfDayIn(time.Nanosecond)),
	"io.debezium.time.Timestamp":              as(change.LocalTime, localTimeIn(time.Millisecond)),
	"io.debezium.time.MicroTimestamp":         as(change.LocalTime, localTimeIn(time.Microsecond)),
	"io.debezium.time.NanoTimestamp":          as(change.LocalTime, localTimeIn(time.Nanosecond)),
	"io.debezium.time.MicroDuration":          as(change.String, durationIn(time.Microsecond)),
	"io.debezium.time.NanoDuration":           as(change.String, durationIn(time.Nanosecond)),
	"io.debezium.time.ZonedTimestamp":         as(change.Instant, appendInstant),
	"io.debezium.time.IsoDate":                as(change.Date, appendWithoutZone),
	"io.debezium.time.IsoTime":                as(change.String, appendWithoutZone),
	"io.debezium.time.IsoTimestamp":           as(change.LocalTime, appendWithoutZone),
}

var primitiveTypes = map[string]conversion{
	"string": as(change.String, nil), "boolean": as(change.Boolean, nil),
	"int8": as(change.Int, nil), "int16": as(change.Int, nil), "int32": as(change.Int, nil), "int64": as(change.Long, nil),
	"float": as(change.Double, nil), "double": as(change.Double, nil), "float32": as(change.Double, nil), "float64": as(change.Double, nil),
	"bytes": as(change.Binary, func(to []byte, value jsonscan.Node) ([]byte, bool) { return appendBinary(to, value, 1) }),
}

func conversionOf(field jsonscan.Node) conversion {
	name, primitive := string(field.Member("name").Unquoted()), string(field.Member("type").Unquoted())
	if name == "org.apache.kafka.connect.data.Decimal" {
		return decimalConversion(field.Member("parameters"))
	}
	if c, found := logicalTypes[name]; found {
		return c
	}
	if c, found := primitiveTypes[primitive]; found {
		return c
	}
	if primitive == "array" {
		return listOf(conversionOf(field.Member("items")))
	}
	return as(change.JSON, nil)
}

func listOf(element conversion) conversion {
	list := as(change.JSON, nil)
	if element.t.Kind != change.JSON && !element.t.IsList {
		list.t = element.t
		list.t.IsList = true
	}
	if element.convert == nil {
		return list
	}
	list.convert = func(to []byte, values jsonscan.Node) (_ []byte, ok bool) {
		start := len(to)
		for _, value := range values.Elements() {
			if to, ok = element.appendValue(append(to, ','), value); !ok {
				return to, false
			}
		}
		return closeList(to, start), values.Kind() == '['
	}
	return list
}
