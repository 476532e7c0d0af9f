package change

import (
	"strconv"
	"strings"
)

// Kind is a column's type without its parameters. It also says how a Row spells the column's values.
// A number or a boolean may be given as a string, and any value may be null.
type Kind string

// The kinds.
const (
	String  Kind = "string"
	Boolean Kind = "boolean"
	Int     Kind = "int"
	Long    Kind = "long"
	Double  Kind = "double"
	Decimal Kind = "decimal"
	// JSON is any value, which is kept as its JSON text.
	JSON Kind = "json"
	// Binary is a string of hexadecimal digits, with or without 0x before them.
	Binary Kind = "binary"
	// Date is such as "2026-03-04".
	Date Kind = "date"
	// Instant is such as "2026-03-04T10:00:00.25Z".
	Instant Kind = "timestamptz"
	// LocalTime is a date and time that has no zone, such as "2026-03-04T10:00:00.25".
	LocalTime Kind = "timestamp"
)

// MaxPrecision is the most digits that a Decimal has. A number with more, or with no fixed scale, is a String.
const MaxPrecision = 38

// Type is a column's type in the source.
type Type struct {
	Kind Kind
	// Precision and Scale are a Decimal's.
	Precision, Scale int
	// IsList makes it an array of such values.
	IsList bool
}

// String is such as long, decimal(10,2) or list<string>.
func (t Type) String() string {
	text := string(t.Kind)
	if t.Kind == Decimal {
		text = "decimal(" + strconv.Itoa(t.Precision) + "," + strconv.Itoa(t.Scale) + ")"
	}
	if t.IsList {
		return "list<" + text + ">"
	}
	return text
}

// ParseType undoes String.
func ParseType(text string) (t Type, ok bool) {
	element, isList := strings.CutPrefix(text, "list<")
	t = Type{Kind: Kind(strings.TrimSuffix(element, ">")), IsList: isList}
	switch t.Kind {
	case String, Boolean, Int, Long, Double, JSON, Binary, Date, Instant, LocalTime:
		return t, t.String() == text
	}
	t.Kind = Decimal
	// Anything but two numbers gives another String.
	precision, scale, _ := strings.Cut(strings.TrimRight(strings.TrimPrefix(element, "decimal("), ")>"), ",")
	t.Precision, _ = strconv.Atoi(precision)
	t.Scale, _ = strconv.Atoi(scale)
	inRange := 0 <= t.Scale && t.Scale <= t.Precision && 1 <= t.Precision && t.Precision <= MaxPrecision
	return t, inRange && t.String() == text
}
