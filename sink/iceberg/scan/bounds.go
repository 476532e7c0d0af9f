package scan

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
)

// packedBounds is a typed.Struct of lists. Each has the lower and the upper bound of the field whose id is its index.
// It takes a fraction of the room of the library's maps.
type packedBounds typed.Value

func packBounds(file iceberg.DataFile) packedBounds {
	var packed, pair typed.Value
	uppers := file.UpperBoundValues()
	for id, lower := range file.LowerBoundValues() {
		if upper, found := uppers[id]; found {
			pair = typed.AppendElement(typed.AppendElement(pair[:0], present(lower)), present(upper))
			packed = typed.AppendField(packed, id, pair)
		}
	}
	return bytes.Clone(packed)
}

// Bounds gives what the manifest says of a field: no value lies outside them. Nulls do not count.
// Those of a double are never known, since they leave out NaN.
func (f *File) Bounds(field iceberg.NestedField) (lower, upper typed.Value, known bool) {
	for id, pair := range typed.Value(f.bounds).Fields() {
		if id != field.ID {
			continue
		}
		c := conversion{kind: datafile.TypeOf(field.Type).Kind, factor: 1}
		var bounds []typed.Value
		for stored := range pair.Elements() {
			bounds = append(bounds, c.bound(stored, c.kind != typed.String && c.kind != typed.Binary && c.kind != typed.Decimal))
		}
		return bothOrNeither(bounds[0], bounds[1])
	}
	return nil, nil, false
}

// Bounds is File.Bounds for a top-level field in one row group. Deleted rows count too.
func (r *Reader) Bounds(group int, field iceberg.NestedField) (lower, upper typed.Value, known bool) {
	stored, isScalar := r.columns[field.ID].(*schema.PrimitiveNode)
	if !isScalar {
		return nil, nil, false
	}
	c, fits := conversionOf(stored, datafile.TypeOf(field.Type))
	chunk := r.parquet.MetaData().RowGroups[group].Columns[r.leaves[stored]].MetaData
	if !fits || chunk.Statistics == nil || !chunk.Statistics.IsSetMinValue() || !chunk.Statistics.IsSetMaxValue() {
		return nil, nil, false
	}
	isNumber := stored.PhysicalType() != parquet.Types.ByteArray && stored.PhysicalType() != parquet.Types.FixedLenByteArray
	return bothOrNeither(c.bound(chunk.Statistics.MinValue, isNumber), c.bound(chunk.Statistics.MaxValue, isNumber))
}

func bothOrNeither(lower, upper typed.Value) (_, _ typed.Value, known bool) {
	if lower == nil || upper == nil {
		return nil, nil, false
	}
	return lower, upper, true
}

// bound returns nil for one that is of no use. A number is little-endian, and as wide as its column was when it was written.
func (c conversion) bound(stored []byte, isNumber bool) typed.Value {
	switch {
	case c.kind == typed.Double || c.kind == typed.Unsupported:
		return nil
	case !isNumber:
		return c.fromBytes(nil, stored)
	case len(stored) == 1 && c.kind == typed.Bool:
		return c.fromBool(nil, stored[0] != 0)
	case len(stored) == 4:
		return c.fromInt(nil, int64(int32(binary.LittleEndian.Uint32(stored))))
	case len(stored) == 8:
		return c.fromInt(nil, int64(binary.LittleEndian.Uint64(stored)))
	}
	return nil
}
