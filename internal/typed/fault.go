package typed

import (
	"cmp"
	"fmt"
)

// Problem is why a value does not fit its type.
type Problem uint8

// The problems.
const (
	Fits Problem = iota
	// Missing is a required value that is absent or null.
	Missing
	Mismatch
	OutOfRange
	// NoZone is a time that has no zone, when the Walker has no Zone either. It is a fault even where other values that
	// do not fit are left unmapped, because a setting mends it, and the bad row can then be replayed.
	NoZone
	// NoUnit is a number in a Timestamp that has no EpochUnit.
	NoUnit
)

// Fault is the first thing wrong with a value.
type Fault struct {
	Problem Problem
	// Path is such as items[2].price, or empty for the whole value. Its names come from the schema.
	Path string
	// Expected says what would have fitted, such as "a string".
	Expected string
	// Value is the JSON that was there, if any. It is a part of the record, so it must stay out of logs.
	Value []byte
}

// Error quotes nothing of the record.
func (f *Fault) Error() string {
	if f.Path == "" {
		return f.Cause()
	}
	return f.Path + ": " + f.Cause()
}

// valueNames are by the first byte of any JSON but a number.
var valueNames = map[byte]string{
	0: "nothing", 'n': "null", '"': "a string", 't': "a boolean", 'f': "a boolean", '{': "an object", '[': "an array",
}

// Cause is Error without the path.
func (f *Fault) Cause() string {
	found := cmp.Or(valueNames[firstByte(f.Value)], "a number")
	switch f.Problem {
	case Missing:
		return fmt.Sprintf("a value is required: expected %s, found %s", f.Expected, found)
	case NoZone:
		return "the time has no zone; set records.timeZone to the zone that such times are in"
	case OutOfRange:
		return "out of range: expected " + f.Expected
	}
	return fmt.Sprintf("expected %s, found %s", f.Expected, found)
}

var expectations = map[Kind]string{
	String:    "a string",
	Bool:      "true or false",
	Int:       "a whole number from -2147483648 to 2147483647",
	Long:      "a whole number from -9223372036854775808 to 9223372036854775807",
	Double:    "a number that fits a double",
	Date:      "a date such as 2024-01-02",
	Timestamp: "a time such as 2024-01-02T03:04:05.678Z in the years 1 to 9999",
	Struct:    "an object",
	List:      "an array",
}

func (t *Type) expectation() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("a number with at most %d digits before the point and %d after it", t.Precision-t.Scale, t.Scale)
	}
	if t.epoch != 0 {
		return "a number of " + epochUnits[t.epoch].plural + " since 1970 that falls in the years 1 to 9999"
	}
	return cmp.Or(expectations[t.Kind], "any JSON but null")
}
