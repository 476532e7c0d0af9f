package scan

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"s3-loader/internal/typed"
)

const decimalBytes = 16

// conversion turns what a Parquet column stores into values of a field's present type.
type conversion struct {
	kind typed.Kind
	// factor turns a timestamp's unit into microseconds. It is 1 for any other kind.
	factor int64
}

// storedAs has the Parquet types that hold each kind, or a kind that can be promoted to it.
var storedAs = map[typed.Kind][]parquet.Type{
	typed.String:    {parquet.Types.ByteArray},
	typed.Binary:    {parquet.Types.ByteArray},
	typed.Bool:      {parquet.Types.Boolean},
	typed.Int:       {parquet.Types.Int32},
	typed.Date:      {parquet.Types.Int32},
	typed.Long:      {parquet.Types.Int32, parquet.Types.Int64},
	typed.Timestamp: {parquet.Types.Int64},
	typed.Double:    {parquet.Types.Float, parquet.Types.Double},
	typed.Decimal:   {parquet.Types.Int32, parquet.Types.Int64, parquet.Types.FixedLenByteArray, parquet.Types.ByteArray},
}

// conversionOf reports whether a column's values can be read as a type with nothing lost.
func conversionOf(stored *schema.PrimitiveNode, t *typed.Type) (_ conversion, fits bool) {
	c := conversion{kind: t.Kind, factor: 1}
	fits = slices.Contains(storedAs[t.Kind], stored.PhysicalType())
	switch logical := stored.LogicalType().(type) {
	case schema.DecimalLogicalType:
		return c, fits && t.Kind == typed.Decimal && int(logical.Scale()) == t.Scale && int(logical.Precision()) <= t.Precision
	case schema.TimestampLogicalType:
		if logical.TimeUnit() == schema.TimeUnitMillis {
			c.factor = 1000
		}
		return c, fits && t.Kind == typed.Timestamp && logical.TimeUnit() != schema.TimeUnitNanos
	case schema.IntLogicalType:
		fits = fits && (logical.IsSigned() || logical.BitWidth() < 32)
	}
	return c, fits && t.Kind != typed.Decimal
}

// Each of these takes room that it may use for the value.

func (c conversion) fromInt(room typed.Value, n int64) typed.Value {
	room = typed.AppendInt(room, n*c.factor)
	if c.kind == typed.Decimal {
		return typed.AppendInt(room, n>>63)
	}
	return room
}

func (conversion) fromBool(room typed.Value, isTrue bool) typed.Value {
	if isTrue {
		return typed.AppendInt(room, 1)
	}
	return typed.AppendInt(room, 0)
}

// fromBytes does not copy text. A decimal is big-endian, and any bytes past the last 16 only repeat its sign.
func (c conversion) fromBytes(room typed.Value, stored []byte) typed.Value {
	if c.kind != typed.Decimal {
		return present(stored)
	}
	var sign byte
	if len(stored) > 0 && stored[0] >= 0x80 {
		sign = 0xff
	}
	for i := range decimalBytes {
		if i < len(stored) {
			room = append(room, stored[len(stored)-1-i])
		} else {
			room = append(room, sign)
		}
	}
	return room
}

// present keeps an empty value from passing for null.
func present(value []byte) typed.Value {
	if value == nil {
		return typed.Value{}
	}
	return slices.Clip(value)
}
