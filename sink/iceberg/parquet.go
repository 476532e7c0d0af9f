package iceberg

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"
)

const (
	// These are the largest decimals that Iceberg stores as plain numbers.
	maxInt32Precision = 9
	maxInt64Precision = 18
	// maxBoundBytes is the longest value that the Parquet writer keeps as a bound.
	maxBoundBytes = int(parquet.DefaultMaxStatsSize)
)

// encoder writes the sorter's rows as Parquet, a column at a time. Its files take turns.
type encoder struct {
	targets []target
	// unmapped counts the rows that had a value in _unmapped.
	unmapped int64

	// The rest is reused from column to column.
	rows    [][]byte // what is left of each row
	longest int      // of those, when only typed columns are left
	levels  []int16
	repeats []int16
	values  []parquet.ByteArray
	bools   []bool
	int32s  []int32
	int64s  []int64
	doubles []float64
}

// parquetFile is one of an encoder's open files.
type parquetFile struct {
	*encoder
	typed  []*node
	writer *file.Writer
	out    *tally
	// unbounded has the id of each field that some row group has no statistics for, by its path.
	unbounded map[string]int
}

// parquetNode follows the Iceberg specification's appendix on Parquet.
func parquetNode(field ice.NestedField) (schema.Node, error) {
	var logical schema.LogicalType = schema.NoLogicalType{}
	physical, length := parquet.Types.Int64, -1
	switch kind := field.Type.(type) {
	case ice.StringType:
		physical, logical = parquet.Types.ByteArray, schema.StringLogicalType{}
	case ice.BinaryType:
		physical = parquet.Types.ByteArray
	case ice.BooleanType:
		physical = parquet.Types.Boolean
	case ice.Int32Type:
		physical = parquet.Types.Int32
	case ice.DateType:
		physical, logical = parquet.Types.Int32, schema.DateLogicalType{}
	case ice.Float64Type:
		physical = parquet.Types.Double
	case ice.TimestampType, ice.TimestampTzType:
		logical = schema.NewTimestampLogicalType(kind.Equals(types.TimestampTz), schema.TimeUnitMicros)
	case ice.DecimalType:
		logical = schema.NewDecimalLogicalType(int32(kind.Precision()), int32(kind.Scale()))
		if kind.Precision() <= maxInt32Precision {
			physical = parquet.Types.Int32
		} else if kind.Precision() > maxInt64Precision {
			physical, length = parquet.Types.FixedLenByteArray, int(pqarrow.DecimalSize(int32(kind.Precision())))
		}
	}
	repetition := parquet.Repetitions.Optional
	if field.Required {
		repetition = parquet.Repetitions.Required
	}
	return schema.NewPrimitiveNodeLogical(field.Name, repetition, logical, physical, length, int32(field.ID))
}

// begin starts a file that has the targets, and those of the typed columns that are used.
func (e *encoder) begin(to io.Writer, columns []ice.NestedField, used []int) (*parquetFile, error) {
	f := &parquetFile{encoder: e, out: &tally{to: to}, unbounded: map[string]int{}}
	var nodes schema.FieldList
	for _, t := range e.targets {
		leaf, err := parquetNode(t.field)
		if err != nil {
			return nil, err
		}
		if nodes = append(nodes, leaf); t.column.bulky {
			f.unbounded[t.field.Name] = t.field.ID
		}
	}
	for _, i := range used {
		column, err := newNode(columns[i], i, "", 0, 0)
		if err != nil {
			return nil, err
		}
		nodes, f.typed = append(nodes, column.parquet), append(f.typed, column)
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	if err == nil {
		f.writer, err = file.NewParquetWriterWithError(f.out, root, file.WithWriterProps(f.properties()))
	}
	return f, err
}

func (f *parquetFile) properties() *parquet.WriterProperties {
	options := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Zstd)}
	for _, t := range f.targets {
		if t.column.bulky || t.column.distinct {
			options = append(options, parquet.WithDictionaryFor(t.field.Name, false))
		}
	}
	for path := range f.unbounded {
		options = append(options, parquet.WithStatsFor(path, false))
	}
	return parquet.NewWriterProperties(options...)
}

// dropBounds is for a column with a value too long to be a bound. The writer would drop one bound and
// keep the other. Readers take the missing one for empty text, and queries miss rows.
func (f *parquetFile) dropBounds(path string, id int) {
	if _, dropped := f.unbounded[path]; !dropped {
		f.unbounded[path] = id
		*f.writer.Properties() = *f.properties()
	}
}

func (f *parquetFile) writeGroup(rows []byte) error {
	group, err := f.writer.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	f.rows = splitRows(f.rows[:0], rows)
	for _, t := range f.targets {
		if f.nextColumn() > maxBoundBytes {
			f.dropBounds(t.field.Name, t.field.ID)
		}
		if t.column.name == unmappedColumn {
			f.unmapped += int64(len(f.values))
		}
		chunk, err := group.NextColumn()
		if err == nil {
			err = f.writeColumn(chunk, nil)
		}
		if err != nil {
			return fmt.Errorf("encode column %s: %w", t.field.Name, err)
		}
	}
	if err = f.writeTyped(group); err == nil {
		err = group.Close()
	}
	return cmp.Or(f.out.err, err)
}

// end finishes the file, and returns its footer and size.
func (f *parquetFile) end() (*metadata.FileMetaData, int64, error) {
	if err := f.writer.Close(); err != nil || f.out.err != nil {
		return nil, 0, cmp.Or(f.out.err, err)
	}
	footer, err := f.writer.FileMetadata()
	return footer, f.out.size, err
}

// nextColumn moves the first value of each row into levels and values.
func (e *encoder) nextColumn() (longest int) {
	e.levels, e.values = e.levels[:0], e.values[:0]
	for i, rest := range e.rows {
		var value []byte
		if value, e.rows[i] = cutValue(rest); value == nil {
			e.levels = append(e.levels, 0)
			continue
		}
		e.levels, e.values, longest = append(e.levels, 1), append(e.values, value), max(longest, len(value))
	}
	return longest
}

func (e *encoder) writeColumn(chunk file.ColumnChunkWriter, repeats []int16) (err error) {
	switch chunk := chunk.(type) {
	case *file.ByteArrayColumnChunkWriter:
		_, err = chunk.WriteBatch(e.values, e.levels, repeats)
	case *file.BooleanColumnChunkWriter:
		e.bools = convert(e.bools, e.values, func(n int64) bool { return n == 1 })
		_, err = chunk.WriteBatch(e.bools, e.levels, repeats)
	case *file.Int32ColumnChunkWriter:
		e.int32s = convert(e.int32s, e.values, func(n int64) int32 { return int32(n) })
		_, err = chunk.WriteBatch(e.int32s, e.levels, repeats)
	case *file.Int64ColumnChunkWriter:
		e.int64s = convert(e.int64s, e.values, func(n int64) int64 { return n })
		_, err = chunk.WriteBatch(e.int64s, e.levels, repeats)
	case *file.Float64ColumnChunkWriter:
		e.doubles = convert(e.doubles, e.values, func(n int64) float64 { return math.Float64frombits(uint64(n)) })
		_, err = chunk.WriteBatch(e.doubles, e.levels, repeats)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = chunk.WriteBatch(wideDecimals(e.values, chunk.Descr().TypeLength()), e.levels, repeats)
	}
	return err
}

func convert[T any](room []T, values []parquet.ByteArray, from func(int64) T) []T {
	room = room[:0]
	for _, value := range values {
		room = append(room, from(number(value)))
	}
	return room
}

// wideDecimals gives big-endian two's complement numbers of a length from 9 to 16 bytes.
func wideDecimals(values []parquet.ByteArray, length int) []parquet.FixedLenByteArray {
	room := make([]byte, 0, 16*len(values))
	wide := make([]parquet.FixedLenByteArray, len(values))
	for i, value := range values {
		n := decimal(value)
		room = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(room, uint64(n.HighBits())), n.LowBits())
		wide[i] = room[len(room)-length:]
	}
	return wide
}

// decimal reads 8 bytes, or the 16 of a typed column.
func decimal(value []byte) decimal128.Num {
	if len(value) == 8 {
		return decimal128.FromI64(number(value))
	}
	return decimal128.New(number(value[8:]), uint64(number(value)))
}

// tally counts bytes, and keeps the first error to itself: the Parquet writer turns some into panics.
type tally struct {
	to   io.Writer
	size int64
	err  error
}

func (t *tally) Write(p []byte) (int, error) {
	if t.size += int64(len(p)); t.err == nil {
		_, t.err = t.to.Write(p)
	}
	return len(p), nil
}
