package change

import (
	"fmt"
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
		text = fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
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
	_, err := fmt.Sscanf(element, "decimal(%d,%d)", &t.Precision, &t.Scale)
	inRange := 0 <= t.Scale && t.Scale <= t.Precision && 1 <= t.Precision && t.Precision <= MaxPrecision
	return t, err == nil && inRange && t.String() == text
}
