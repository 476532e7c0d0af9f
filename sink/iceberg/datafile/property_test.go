package datafile_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet/file"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/scan"
)

var scalars = []ice.Type{
	types.String, types.String, types.Binary, types.Bool, types.Int32, types.Int64, types.Float64, types.Date, types.Timestamp, types.TimestampTz,
	ice.DecimalTypeOf(9, 2), ice.DecimalTypeOf(18, 0), ice.DecimalTypeOf(19, 4), ice.DecimalTypeOf(38, 10),
}

// maker makes random types, and values of them.
type maker struct {
	*rand.Rand
	lastID int
	// habits has each field's share of nulls and number of distinct values.
	habits map[int]habit
}

type habit struct {
	nulls    float64
	distinct uint64
}

func (m *maker) id() int {
	m.lastID++
	return m.lastID
}

func (m *maker) fields(depth int) (fields []ice.NestedField) {
	for i := range 1 + m.IntN(4) {
		fields = append(fields, ice.NestedField{ID: m.id(), Name: fmt.Sprint("f", i), Type: m.kind(depth), Required: m.IntN(4) == 0})
	}
	return fields
}

func (m *maker) kind(depth int) ice.Type {
	switch choice := m.IntN(3); {
	case depth > 0 && choice == 0:
		return &ice.StructType{FieldList: m.fields(depth - 1)}
	case depth > 0 && choice == 1:
		return &ice.ListType{ElementID: m.id(), Element: m.kind(depth - 1), ElementRequired: m.IntN(3) == 0}
	}
	return scalars[m.IntN(len(scalars))]
}

func (m *maker) record(fields []ice.NestedField) (values record) {
	for _, field := range fields {
		values = append(values, m.value(field))
	}
	return values
}

func (m *maker) value(field ice.NestedField) any {
	h, known := m.habits[field.ID]
	if !known {
		h = habit{[]float64{0, 0, 0.02, 0.3, 0.5, 0.99, 1}[m.IntN(7)], []uint64{1, 2, 300, 20_000, 1 << 62}[m.IntN(5)]}
		m.habits[field.ID] = h
	}
	if !field.Required && m.Float64() < h.nulls {
		return nil
	}
	n := int64(m.Uint64N(h.distinct) * 0x9e3779b97f4a7c15)
	switch kind := field.Type.(type) {
	case *ice.StructType:
		return m.record(kind.FieldList)
	case *ice.ListType:
		elements := list{}
		for range m.IntN(4) {
			elements = append(elements, m.value(kind.ElementField()))
		}
		return elements
	case ice.StringType, ice.BinaryType:
		return strings.Repeat(fmt.Sprint("é", n), int(n>>8&7))
	case ice.BooleanType:
		return n & 1
	case ice.Int32Type, ice.DateType:
		return n >> 32
	case ice.Float64Type:
		return float64(n) / 7
	case ice.DecimalType:
		wide := new(big.Int).Mul(big.NewInt(n), big.NewInt(math.MaxInt64))
		return decimal128.FromBigInt(wide.Rem(wide, decimal128.GetScaleMultiplier(kind.Precision()).BigInt()))
	}
	return n
}

func TestRandomRowsAreReadBackWithTheirStatistics(t *testing.T) {
	for seed := range uint64(80) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &maker{Rand: rand.New(rand.NewPCG(seed, 1)), habits: map[int]habit{}}
			count, groupRows := 1+m.IntN(300), 1+m.IntN(400)
			if seed%20 == 0 {
				count, groupRows = 40_000, 35_000 // several pages to a row group
			}
			tbl := newTable(t, nil, m.fields(3)...)
			fields := tbl.Schema().Fields()
			w, feeds := create(t, tbl, datafile.Options{Workers: m.IntN(3)})
			var want []record
			for i := range count {
				row := m.record(fields)
				for _, column := range m.Perm(len(row)) {
					elements, _ := row[column].(list)
					if len(elements) == 0 || i%4 > 0 {
						w.Set(feeds[column], encode(row[column]))
						continue
					}
					for _, element := range elements {
						w.Append(w.Feed(column, datafile.TypeOf(fields[column].Type).Element), encode(element))
					}
				}
				check(w.EndRow())
				want = append(want, row)
				if len(want)%groupRows == 0 {
					check(w.EndGroup())
				}
			}
			described := finish(w)
			reader := open(t, tbl, described)
			got := read(t, reader)
			if len(got) != count || described.Count() != int64(count) {
				t.Fatalf("read %d rows of %d, and the manifest would say %d", len(got), count, described.Count())
			}
			for i := range want {
				if !reflect.DeepEqual(got[i], want[i]) {
					t.Fatalf("row %d of %s is\n%v, want\n%v", i, tbl.Schema(), got[i], want[i])
				}
			}
			checkStatistics(t, reader, fields, want)
			checkScan(t, tbl, described, want)
		})
	}
}

// checkScan reads the file with the loader's own reader.
func checkScan(t *testing.T, tbl *table.Table, described ice.DataFile, want []record) {
	reader := must(scan.Open(t.Context(), tbl, &scan.File{DataFile: described}))
	defer reader.Close()
	var next int64
	for group := range reader.Groups() {
		check(reader.Each(t.Context(), group, tbl.Schema().Fields(), func(position int64, row []typed.Value) error {
			for i, value := range want[next] {
				if position != next || (row[i] == nil) != (value == nil) || !bytes.Equal(row[i], encode(value)) {
					t.Fatalf("row %d of %s is at %d and has %v in column %d, want %v", next, tbl.Schema(), position, row[i], i, value)
				}
			}
			next++
			return nil
		}))
	}
	if next != int64(len(want)) {
		t.Fatalf("scanned %d rows of %d", next, len(want))
	}
}

func checkStatistics(t *testing.T, reader *file.Reader, fields []ice.NestedField, rows []record) {
	for _, group := range reader.MetaData().RowGroups {
		byID := map[int][]any{}
		for _, row := range rows[:group.NumRows] {
			collect(byID, ice.NestedField{Type: &ice.StructType{FieldList: fields}}, row)
		}
		rows = rows[group.NumRows:]
		for i, chunk := range group.Columns {
			values, stats := byID[int(reader.MetaData().Schema.Column(i).SchemaNode().FieldID())], chunk.MetaData.Statistics
			if got := chunk.MetaData.NumValues - stats.GetNullCount(); got != int64(len(values)) {
				t.Fatalf("%v counts %d values, want %d", chunk.MetaData.PathInSchema, got, len(values))
			}
			if stats.IsSetMinValue() != (len(values) > 0) || stats.IsSetMaxValue() != (len(values) > 0) {
				t.Fatalf("%v has %d values and the statistics %v", chunk.MetaData.PathInSchema, len(values), stats)
			}
			if len(values) == 0 {
				continue
			}
			least, greatest := slices.MinFunc(values, compare), slices.MaxFunc(values, compare)
			if compare(bound(stats.MinValue, least), least) != 0 || compare(bound(stats.MaxValue, greatest), greatest) != 0 {
				t.Fatalf("%v has the statistics %v, want %v to %v", chunk.MetaData.PathInSchema, stats, least, greatest)
			}
		}
	}
}

// collect sorts the scalars in a value by their fields' ids.
func collect(byID map[int][]any, field ice.NestedField, value any) {
	switch value := value.(type) {
	case nil:
	case record:
		for i, member := range field.Type.(*ice.StructType).FieldList {
			collect(byID, member, value[i])
		}
	case list:
		for _, element := range value {
			collect(byID, field.Type.(*ice.ListType).ElementField(), element)
		}
	default:
		byID[field.ID] = append(byID[field.ID], value)
	}
}

func compare(a, b any) int {
	switch a := a.(type) {
	case int64:
		return cmp.Compare(a, b.(int64))
	case float64:
		return cmp.Compare(a, b.(float64))
	case decimal128.Num:
		return a.Cmp(b.(decimal128.Num))
	}
	return cmp.Compare(a.(string), b.(string))
}

// bound reads a statistic as a value of the same Go type as like.
func bound(stored []byte, like any) any {
	if _, isText := like.(string); isText {
		return string(stored)
	}
	if len(stored) > 8 {
		n := new(big.Int).SetBytes(stored)
		if stored[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
		}
		return decimal128.FromBigInt(n)
	}
	padding := 64 - 8*len(stored)
	n := int64(binary.LittleEndian.Uint64(append(slices.Clone(stored), make([]byte, 8)...))) << padding >> padding
	switch like.(type) {
	case float64:
		return math.Float64frombits(uint64(n))
	case decimal128.Num:
		return decimal128.FromI64(n)
	}
	return n
}
