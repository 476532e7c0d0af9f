package mirror

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
)

// These are a mirror's own columns, beside columns.Unmapped. Only a table with no key has the last two.
const (
	versionColumn = "_version"
	changeColumn  = "_change"
	opColumn      = "_op"
)

// inferredNote is in the comment of a column whose type the source has not given.
const inferredNote = "inferred type"

var primitives = map[change.Kind]ice.Type{
	change.String: ice.StringType{}, change.JSON: ice.StringType{}, change.Binary: ice.BinaryType{}, change.Boolean: ice.BooleanType{},
	change.Int: ice.Int32Type{}, change.Long: ice.Int64Type{}, change.Double: ice.Float64Type{},
	change.Date: ice.DateType{}, change.Instant: ice.TimestampTzType{}, change.LocalTime: ice.TimestampType{},
}

// column is one of the source's columns in the mirror.
type column struct {
	// source is its name in the source. The field's comment keeps that, so the field can be renamed.
	source     string
	field      ice.NestedField
	t          change.Type
	isInferred bool
	// reading reads a value, or an element of a list, from JSON.
	reading *typed.Type
}

// columnOf reports false for a field that holds none of the source's columns.
func columnOf(field ice.NestedField) (c column, ok bool) {
	c.field = field
	c.source, ok = columns.SourceIn(field.Doc)
	notes := strings.Replace(field.Doc, strconv.Quote(c.source), "", 1)
	c.isInferred = strings.Contains(notes, inferredNote)
	scalar := field.Type
	if list, isList := scalar.(*ice.ListType); isList {
		c.t.IsList, scalar = true, list.Element
	}
	for kind, primitive := range primitives {
		if primitive.Equals(scalar) && kind != change.JSON {
			c.t.Kind = kind
		}
	}
	if decimal, isDecimal := scalar.(ice.DecimalType); isDecimal {
		c.t.Kind, c.t.Precision, c.t.Scale = change.Decimal, decimal.Precision(), decimal.Scale()
	}
	reading := *datafile.TypeOf(scalar)
	if c.t.Kind == change.String && strings.Contains(notes, columns.JSONText) {
		c.t.Kind, reading.Kind = change.JSON, typed.JSON
	}
	c.reading = typed.Loose(reading, c.isInferred)
	return c, ok && c.t.Kind != ""
}

// comment is what columnOf reads.
func comment(source string, t change.Type, isInferred bool) string {
	var notes []string
	if t.Kind == change.JSON {
		notes = append(notes, columns.JSONText)
	}
	if isInferred {
		notes = append(notes, inferredNote)
	}
	return columns.WithSource(strings.Join(notes, "; "), source)
}

func scalarOf(t change.Type) ice.Type {
	if t.Kind == change.Decimal {
		return ice.DecimalTypeOf(t.Precision, t.Scale)
	}
	return primitives[t.Kind]
}

var kindsOfTyped = map[typed.Kind]change.Kind{
	typed.String: change.String, typed.Bool: change.Boolean, typed.Int: change.Int, typed.Long: change.Long, typed.Double: change.Double,
	typed.Decimal: change.Decimal, typed.Date: change.Date, typed.Timestamp: change.Instant,
}

// typeOf takes a type that was inferred, or that a setting gives. Objects and arrays are JSON text.
func typeOf(t *typed.Type) change.Type {
	if kind, isScalar := kindsOfTyped[t.Kind]; isScalar {
		return change.Type{Kind: kind, Precision: t.Precision, Scale: t.Scale}
	}
	return change.Type{Kind: change.JSON}
}

// wholeDigits is the most digits that a whole number of each kind has.
var wholeDigits = map[change.Kind]int{change.Int: 10, change.Long: 19}

// widest is the narrowest type that holds the values of both. It does not depend on their order,
// so neither does a mirror's type on the order of its changes.
func widest(a, b change.Type) change.Type {
	areBoth := func(kinds ...change.Kind) bool {
		return slices.Contains(kinds, a.Kind) && slices.Contains(kinds, b.Kind)
	}
	wide := change.Type{Kind: change.String, IsList: a.IsList && b.IsList}
	switch {
	case a == b:
		return a
	case a.IsList != b.IsList:
	case areBoth(change.Int, change.Long):
		wide.Kind = change.Long
	case areBoth(change.Int, change.Double):
		wide.Kind = change.Double
	case areBoth(change.Date, change.LocalTime):
		wide.Kind = change.LocalTime
	case areBoth(change.Int, change.Long, change.Decimal):
		scale := max(a.Scale, b.Scale)
		whole := max(a.Precision-a.Scale, b.Precision-b.Scale, wholeDigits[a.Kind], wholeDigits[b.Kind])
		if whole+scale <= change.MaxPrecision {
			wide.Kind, wide.Precision, wide.Scale = change.Decimal, whole+scale, scale
		}
	}
	return wide
}

// respells reports whether values of two types, which are equal in the source, can differ in a column that holds both.
func respells(a, b, column change.Type) bool {
	plain := []change.Kind{change.Int, change.Long, change.String}
	return column.Kind == change.String && a != b && (!slices.Contains(plain, a.Kind) || !slices.Contains(plain, b.Kind))
}

// canPromote reports whether Iceberg can change a field's type and keep its files.
func canPromote(from, to change.Type) bool {
	switch {
	case from.IsList != to.IsList:
		return false
	case from.Kind == change.Decimal && to.Kind == change.Decimal:
		return from.Scale == to.Scale && from.Precision <= to.Precision
	}
	return from.Kind == to.Kind || from.Kind == change.Int && to.Kind == change.Long
}

// converter turns JSON into the values of columns. It is for one goroutine.
type converter struct {
	zone   *time.Location
	walker typed.Walker
	// element is room for one element of a list.
	element typed.Value
}

// appendValue takes any JSON but null. It reports whether the column holds the value in full.
// It gives nil if the column can hold nothing of it, and otherwise never does.
func (v *converter) appendValue(to typed.Value, c *column, node jsonscan.Node) (_ typed.Value, fits bool) {
	if !c.t.IsList {
		return v.appendScalar(to, c, node)
	}
	if node.Kind() != '[' {
		return nil, false
	}
	for _, element := range node.Elements() {
		if element.Kind() == 'n' {
			to = typed.AppendElement(to, nil)
			continue
		}
		if v.element, fits = v.appendScalar(v.element[:0], c, element); !fits {
			return nil, false
		}
		to = typed.AppendElement(to, v.element)
	}
	return notNull(to), true
}

const microsPerDay = int64(24 * time.Hour / time.Microsecond)

var (
	dateReading = typed.Loose(typed.Type{Kind: typed.Date}, false)
	daysReading = typed.Loose(typed.Type{Kind: typed.Int}, false)
)

func (v *converter) appendScalar(to typed.Value, c *column, node jsonscan.Node) (_ typed.Value, fits bool) {
	reading, isText := c.reading, node.Kind() == '"'
	v.walker.Zone = v.zone
	switch c.t.Kind {
	case change.Binary:
		digits := node.Unquoted()
		if len(digits) >= 2 && strings.EqualFold(string(digits[:2]), "0x") {
			digits = digits[2:]
		}
		to, err := hex.AppendDecode(to, digits)
		if err != nil || !isText {
			return nil, false
		}
		return notNull(to), true
	case change.Double:
		if special, isSpecial := specialDoubles[string(node.Unquoted())]; isSpecial && !c.isInferred {
			return typed.AppendFloat(to, special), true
		}
	case change.Long, change.Decimal:
		if c.t.Scale == 0 && isRounded(node) {
			return nil, false
		}
	case change.Date:
		if !isText {
			reading = daysReading // as Debezium sends a date without schemas
		}
	case change.LocalTime:
		v.walker.Zone = time.UTC
		if days, _ := v.walker.Read(dateReading, node, typed.NoCellLimit); days != nil {
			return typed.AppendInt(to, days.Int()*microsPerDay), true
		}
	}
	value, leftover := v.walker.Read(reading, node, typed.NoCellLimit)
	if value == nil {
		return nil, false
	}
	// The digits that a source's own double loses were never there.
	isSourceDouble := c.t.Kind == change.Double && !c.isInferred
	return notNull(append(to, value...)), leftover == nil || isSourceDouble
}

// specialDoubles come as strings, since JSON has no number for them.
var specialDoubles = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

// isRounded reports whether a whole number is written as DMS writes one that has lost digits, such as 1.234567890123457e+18.
func isRounded(node jsonscan.Node) bool {
	const leastRounded = 1e16
	text := node.Text()
	if bytes.IndexByte(text, 'e') < 0 && bytes.IndexByte(text, 'E') < 0 {
		return false
	}
	number, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	return err == nil && math.Abs(number) >= leastRounded
}

// notNull tells empty text, and an empty list, from null.
func notNull(value typed.Value) typed.Value {
	if value == nil {
		return typed.Value{}
	}
	return value
}

// appendJSON undoes appendValue, so that a value can go to a column of another type.
func (c *column) appendJSON(to []byte, value typed.Value) []byte {
	if !c.t.IsList {
		return c.appendScalarJSON(to, value)
	}
	to = append(to, '[')
	separator := ""
	for element := range value.Elements() {
		to = c.appendScalarJSON(append(to, separator...), element)
		separator = ","
	}
	return append(to, ']')
}

func (c *column) appendScalarJSON(to []byte, value typed.Value) []byte {
	switch {
	case value == nil:
	case c.t.Kind == change.Binary:
		return append(hex.AppendEncode(append(to, `"0x`...), value), '"')
	case c.t.Kind == change.Double && (math.IsNaN(value.Float()) || math.IsInf(value.Float(), 0)):
		return strconv.AppendQuote(to, strings.NewReplacer("+", "", "Inf", "Infinity").Replace(fmt.Sprint(value.Float())))
	case c.t.Kind == change.LocalTime:
		return time.UnixMicro(value.Int()).UTC().AppendFormat(to, `"2006-01-02T15:04:05.999999"`)
	}
	return typed.AppendJSON(to, c.reading, value)
}
