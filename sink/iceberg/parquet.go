package iceberg

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"
)

const (
	// maxInt64Precision is the largest decimal that Iceberg stores as a 64-bit number.
	maxInt64Precision = 18
	// maxBoundBytes is the longest value that the Parquet writer keeps as a bound.
	maxBoundBytes = int(parquet.DefaultMaxStatsSize)
)

// encoder writes the sorter's rows as Parquet: a file at a time, and a column at a time.
type encoder struct {
	targets []target
	root    *schema.GroupNode

	// These belong to the open file.
	writer *file.Writer
	out    *tally
	// unbounded names the fields that some row group has no statistics for.
	unbounded map[string]bool

	// The rest is reused from column to column.
	rows    [][]byte // what is left of each row
	levels  []int16
	values  []parquet.ByteArray
	bools   []bool
	int32s  []int32
	int64s  []int64
	doubles []float64
}

func newEncoder(l *layout) (*encoder, error) {
	var nodes schema.FieldList
	for _, t := range l.targets {
		node, err := parquetNode(t.field)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	return &encoder{targets: l.targets, root: root}, err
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
	case ice.Float64Type:
		physical = parquet.Types.Double
	case ice.TimestampType, ice.TimestampTzType:
		logical = schema.NewTimestampLogicalType(kind.Equals(types.TimestampTz), schema.TimeUnitMicros)
	case ice.DecimalType:
		logical = schema.NewDecimalLogicalType(int32(kind.Precision()), int32(kind.Scale()))
		if kind.Precision() > maxInt64Precision {
			physical, length = parquet.Types.FixedLenByteArray, int(pqarrow.DecimalSize(int32(kind.Precision())))
		}
	}
	repetition := parquet.Repetitions.Optional
	if field.Required {
		repetition = parquet.Repetitions.Required
	}
	return schema.NewPrimitiveNodeLogical(field.Name, repetition, logical, physical, length, int32(field.ID))
}

func (e *encoder) begin(to io.Writer) (err error) {
	e.out, e.unbounded = &tally{to: to}, map[string]bool{}
	for _, t := range e.targets {
		if t.column.bulky {
			e.unbounded[t.field.Name] = true
		}
	}
	e.writer, err = file.NewParquetWriterWithError(e.out, e.root, file.WithWriterProps(e.properties()))
	return err
}

func (e *encoder) properties() *parquet.WriterProperties {
	options := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Zstd)}
	for _, t := range e.targets {
		if t.column.bulky {
			options = append(options, parquet.WithDictionaryFor(t.field.Name, false))
		}
		if e.unbounded[t.field.Name] {
			options = append(options, parquet.WithStatsFor(t.field.Name, false))
		}
	}
	return parquet.NewWriterProperties(options...)
}

func (e *encoder) writeGroup(rows []byte) error {
	group, err := e.writer.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	e.rows = splitRows(e.rows[:0], rows)
	for _, t := range e.targets {
		if e.nextColumn() > maxBoundBytes && !e.unbounded[t.field.Name] {
			// The writer would drop one bound and keep the other. Readers take the missing one
			// for empty text, and queries miss rows.
			e.unbounded[t.field.Name] = true
			*e.writer.Properties() = *e.properties()
		}
		chunk, err := group.NextColumn()
		if err == nil {
			err = e.writeColumn(chunk)
		}
		if err != nil {
			return fmt.Errorf("encode column %s: %w", t.field.Name, err)
		}
	}
	err = group.Close()
	return cmp.Or(e.out.err, err)
}

// end finishes the file, and returns its footer and size.
func (e *encoder) end() (*metadata.FileMetaData, int64, error) {
	if err := e.writer.Close(); err != nil || e.out.err != nil {
		return nil, 0, cmp.Or(e.out.err, err)
	}
	footer, err := e.writer.FileMetadata()
	return footer, e.out.size, err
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

func (e *encoder) writeColumn(chunk file.ColumnChunkWriter) (err error) {
	switch chunk := chunk.(type) {
	case *file.ByteArrayColumnChunkWriter:
		_, err = chunk.WriteBatch(e.values, e.levels, nil)
	case *file.BooleanColumnChunkWriter:
		e.bools = convert(e.bools, e.values, func(n int64) bool { return n == 1 })
		_, err = chunk.WriteBatch(e.bools, e.levels, nil)
	case *file.Int32ColumnChunkWriter:
		e.int32s = convert(e.int32s, e.values, func(n int64) int32 { return int32(n) })
		_, err = chunk.WriteBatch(e.int32s, e.levels, nil)
	case *file.Int64ColumnChunkWriter:
		e.int64s = convert(e.int64s, e.values, func(n int64) int64 { return n })
		_, err = chunk.WriteBatch(e.int64s, e.levels, nil)
	case *file.Float64ColumnChunkWriter:
		e.doubles = convert(e.doubles, e.values, func(n int64) float64 { return math.Float64frombits(uint64(n)) })
		_, err = chunk.WriteBatch(e.doubles, e.levels, nil)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = chunk.WriteBatch(wideDecimals(e.values, chunk.Descr().TypeLength()), e.levels, nil)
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
	return convert(make([]parquet.FixedLenByteArray, 0, len(values)), values, func(n int64) parquet.FixedLenByteArray {
		room = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(room, uint64(n>>63)), uint64(n))
		return room[len(room)-length:]
	})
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
