package enriched

import (
	"bytes"
	"unicode/utf8"

	"s3-loader/internal/jsonscan"
)

// Fields are an event's fields, as slices of its line.
type Fields [FieldCount][]byte

// Split returns how many fields line has. Only if that is FieldCount does f hold the event.
func (f *Fields) Split(line []byte) (count int) {
	for i := range FieldCount - 1 {
		end := 0
		// Half of all fields are empty, and need no search.
		if len(line) == 0 || line[0] != '\t' {
			if end = bytes.IndexByte(line, '\t'); end < 0 {
				return i + 1
			}
		}
		f[i], line = line[:end], line[end+1:]
	}
	f[FieldCount-1] = line
	return FieldCount + bytes.Count(line, []byte{'\t'})
}

// Problem is why an event does not fit a table.
type Problem int

// The problems.
const (
	None Problem = iota
	WrongFieldCount
	InvalidUTF8
	MissingValue
	InvalidValue
)

// Fault is the first thing wrong with an event.
type Fault struct {
	Problem Problem
	// Count is how many fields the event has.
	Count int
	// Column and Value are zero for WrongFieldCount.
	Column Column
	Value  []byte
}

// Check returns a Fault with no Problem if every field of line parses as its column's kind.
func Check(line []byte) Fault {
	var fields Fields
	count := fields.Split(line)
	if count != FieldCount {
		return Fault{Problem: WrongFieldCount, Count: count}
	}
	isText := utf8.Valid(line)
	for i := range fields {
		column, value := &Columns[i], fields[i]
		switch {
		case !isText:
			if !utf8.Valid(value) {
				return Fault{InvalidUTF8, count, *column, value}
			}
		case len(value) == 0:
			if column.Required {
				return Fault{MissingValue, count, *column, value}
			}
		case !column.Kind.accepts(value):
			return Fault{InvalidValue, count, *column, value}
		}
	}
	return Fault{Count: count}
}

func (k Kind) accepts(value []byte) (ok bool) {
	switch k {
	case String:
		ok = true
	case UUID:
		ok = matches(value, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")
	case JSON:
		ok = jsonscan.Check(value, jsonscan.StandardDepth) == nil
	case Timestamp:
		_, ok = ParseTimestamp(value)
	case Int:
		_, ok = ParseInt(value)
	case Double:
		_, ok = ParseDouble(value)
	case Money:
		_, ok = ParseMoney(value)
	case Bool:
		_, ok = ParseBool(value)
	}
	return ok
}

// Expectation says what a value of this kind must be, to follow "expected".
func (k Kind) Expectation() string {
	return [...]string{
		String:    "text",
		UUID:      "a UUID",
		JSON:      "JSON",
		Timestamp: "a timestamp such as 2024-01-02 03:04:05.678, with no zone, in the years 1 to 9999",
		Int:       "a whole number from -2147483648 to 2147483647",
		Double:    "a finite decimal number",
		Money:     "an amount with at most 16 digits before the point and 2 after it",
		Bool:      "0 or 1",
	}[k]
}
