package scan_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/scan"
	"s3-loader/test/fakeaws"
)

var (
	idColumn   = iceberg.NestedField{ID: 1, Name: "id", Type: types.Int64}
	noteColumn = iceberg.NestedField{ID: 2, Name: "note", Type: types.String}
)

// numbered makes rows of idColumn and noteColumn.
func numbered(count int, note func(int) string) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":%d,"note":%q}`, i, note(i))
	}
	return strings.Join(rows, ",")
}

func widen(update *table.UpdateSchema, name string, to iceberg.Type) {
	update.UpdateColumn([]string{name}, table.ColumnUpdate{FieldType: iceberg.Optional[iceberg.Type]{Valid: true, Val: to}})
}

func TestOtherEnginesEncodingsAreRead(t *testing.T) {
	plain := parquet.WithDictionaryDefault(false)
	for name, writing := range map[string][]parquet.WriterProperty{
		"dictionaries and snappy": {parquet.WithCompression(compress.Codecs.Snappy)},
		"a dictionary that fills": {parquet.WithDictionaryPageSizeLimit(500), parquet.WithCompression(compress.Codecs.Gzip)},
		"no statistics":           {plain, parquet.WithStats(false)},
		"version 2 pages": {
			plain, parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Zstd),
			parquet.WithEncodingFor("id", parquet.Encodings.DeltaBinaryPacked), parquet.WithEncodingFor("note", parquet.Encodings.DeltaByteArray),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, idColumn, noteColumn)
			small := []parquet.WriterProperty{parquet.WithMaxRowGroupLength(700), parquet.WithDataPageSize(1000), parquet.WithBatchSize(50)}
			r.writing = slices.Concat(writing, small)
			note := func(i int) string { return strings.Repeat(fmt.Sprint(i), i%3) }
			r.append(numbered(1500, note) + ",{}")
			want := map[int64][]typed.Value{1500: {nil, nil}}
			for i := range 1500 {
				want[int64(i)] = []typed.Value{append(typed.Value{}, note(i)...), number(int64(i))}
			}
			if got := must(r.read(r.list()[0], noteColumn, idColumn)); !reflect.DeepEqual(got, want) {
				t.Errorf("read %d rows, which begin with %v", len(got), got[0])
			}
		})
	}
}

func TestValuesAndBoundsHaveTheirFieldsPresentType(t *testing.T) {
	for _, asIntegers := range []bool{false, true} {
		r := newRig(t,
			iceberg.NestedField{ID: 1, Name: "count", Type: types.Int32}, iceberg.NestedField{ID: 2, Name: "price", Type: iceberg.DecimalTypeOf(5, 2)},
			iceberg.NestedField{ID: 3, Name: "ok", Type: types.Bool}, iceberg.NestedField{ID: 4, Name: "name", Type: types.String},
			iceberg.NestedField{ID: 5, Name: "ratio", Type: types.Float32})
		r.writing = []parquet.WriterProperty{parquet.WithStoreDecimalAsInteger(asIntegers)}
		r.append(`{"count":-7,"price":"-1.50","ok":false,"name":"a","ratio":0.5}, {"count":9,"price":"2.00","ok":true,"name":"b"}`)
		r.change(func(tx *table.Transaction) error {
			update := tx.UpdateSchema(true, false).AddColumn([]string{"added"}, types.Int64, "", false, nil)
			widen(update, "count", types.Int64)
			widen(update, "price", iceberg.DecimalTypeOf(30, 2))
			widen(update, "ratio", types.Float64)
			return update.Commit()
		})
		file := r.list()[0]
		want := map[int64][]typed.Value{
			0: {number(-7), decimal(-150), number(0), typed.Value("a"), typed.AppendFloat(nil, 0.5), nil},
			1: {number(9), decimal(200), number(1), typed.Value("b"), nil, nil},
		}
		if got := must(r.read(file, r.tbl.Schema().Fields()...)); !reflect.DeepEqual(got, want) {
			t.Errorf("read %v, want %v", got, want)
		}
		reader := must(scan.Open(t.Context(), r.tbl, file))
		for i, field := range r.tbl.Schema().Fields() {
			for source, bounds := range map[string]func(iceberg.NestedField) (_, _ typed.Value, _ bool){
				"manifest":  file.Bounds,
				"row group": func(field iceberg.NestedField) (_, _ typed.Value, _ bool) { return reader.Bounds(0, field) },
			} {
				lower, upper, known := bounds(field)
				areRight := bytes.Equal(lower, want[0][i]) && bytes.Equal(upper, want[1][i])
				if known != (i < 4) || known && !areRight {
					t.Errorf("the %s bounds %s by %v and %v (%v)", source, field.Name, lower, upper, known)
				}
			}
		}
		check(reader.Close())
	}
}

func TestAStructKeepsItsPresenceWhenAllItsFieldsAreNew(t *testing.T) {
	r := newRig(t, iceberg.NestedField{ID: 1, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 2, Name: "old", Type: &iceberg.MapType{KeyID: 3, KeyType: types.String, ValueID: 4, ValueType: types.Int64}},
	}}})
	r.append(`{"s":{"old":[{"key":"a","value":1},{"key":"b","value":2}]}}, {}, {"s":{"old":[]}}, {"s":{}}, {}`)
	r.change(func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).AddColumn([]string{"s", "new"}, types.Int64, "", false, nil).DeleteColumn([]string{"s", "old"}).Commit()
	})
	want := map[int64][]typed.Value{0: {{}}, 1: {nil}, 2: {{}}, 3: {{}}, 4: {nil}}
	if got := must(r.read(r.list()[0], r.field("s"))); !reflect.DeepEqual(got, want) {
		t.Errorf("read %#v", got)
	}
}

func TestAValueThatCannotBeCarriedIsAnError(t *testing.T) {
	inStruct := &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 2, Name: "a", Type: types.Int64}, {ID: 3, Name: "b", Type: types.Float32}}}
	for _, test := range []struct {
		kind        iceberg.Type
		null, value string
	}{
		{types.UUID, "null", `"00000000-0000-0000-0000-000000000001"`},
		{types.Time, "null", `"01:02:03"`},
		{inStruct, `{"a":1}`, `{"a":1,"b":2}`},
		{&iceberg.ListType{ElementID: 2, Element: types.Float32}, "null", "[]"},
		{&iceberg.MapType{KeyID: 2, KeyType: types.String, ValueID: 3, ValueType: types.Int64}, "null", `[{"key":"a","value":1}]`},
	} {
		for rows, fails := range map[string]bool{`{"c":` + test.null + `}`: false, `{},{"c":` + test.value + `}`: true} {
			r := newRig(t, iceberg.NestedField{ID: 1, Name: "c", Type: test.kind})
			r.append(rows)
			if _, err := r.read(r.list()[0], r.field("c")); (err != nil) != fails {
				t.Errorf("%s of %s: error %v", rows, test.kind, err)
			}
		}
	}
}

func TestADamagedFileIsAnErrorOrHasAllItsRows(t *testing.T) {
	r := newRig(t, idColumn, noteColumn, iceberg.NestedField{ID: 3, Name: "tags", Type: &iceberg.ListType{ElementID: 4, Element: types.String}})
	content := r.append(numbered(40, func(i int) string { return fmt.Sprint("secret", i%7) }) + `,{"tags":["secret",null]}`)
	file, failures := r.list()[0], 0
	for at := range content {
		damaged := bytes.Clone(content)
		damaged[at] ^= 1 << (at % 8)
		r.put(file.FilePath(), damaged)
		rows, err := r.read(file, r.tbl.Schema().Fields()...)
		if err == nil && len(rows) != 41 || err != nil && strings.Contains(err.Error(), "secret") {
			t.Fatalf("with byte %d damaged: %d rows, error %v", at, len(rows), err)
		}
		if err != nil {
			failures++
		}
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
}

func TestEqualityDeletes(t *testing.T) {
	r := newRig(t, idColumn, noteColumn, iceberg.NestedField{ID: 3, Name: "s", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 4, Name: "other", Type: types.Int64}, {ID: 5, Name: "key", Type: types.Int32},
	}}})
	remove := func(rows string, ids ...int) {
		file, _ := r.store(rows, table.DataFileArgs{Content: iceberg.EntryContentEqDeletes, EqualityFieldIDs: ids})
		r.change(func(tx *table.Transaction) error { return tx.NewRowDelta(nil).AddDeletes(file).Commit(t.Context()) })
	}
	wantLeft := func(want ...int64) {
		t.Helper()
		var got []int64
		for _, file := range r.list() {
			for row := range maps.Values(must(r.read(file, idColumn))) {
				got = append(got, row[0].Int())
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("the rows are %v, want %v", got, want)
		}
	}
	r.append(`{"id":1,"note":"","s":{"key":1}}, {"id":2,"s":{"key":1}}, {"id":3,"note":"c","s":{"other":1}}, {"id":4,"note":"d"},
		{"id":5,"note":"e","s":{"key":5,"other":9}}, {"id":6,"note":"f","s":{"key":6}}`)
	remove(`{"id":2}, {"id":1}, {"id":6,"note":"x"}`, 1, 2)
	wantLeft(1, 3, 4, 5, 6)
	remove(`{"s":{"key":5}}, {}`, 5)
	wantLeft(1, 6)

	// A delete spares the rows of its own commit.
	again, _ := r.store(`{"id":1,"note":"again"}`, table.DataFileArgs{})
	deletes, _ := r.store(`{"id":1}`, table.DataFileArgs{Content: iceberg.EntryContentEqDeletes, EqualityFieldIDs: []int{1}})
	r.change(func(tx *table.Transaction) error {
		return tx.NewRowDelta(nil).AddRows(again).AddDeletes(deletes).Commit(t.Context())
	})
	wantLeft(1, 6)

	r.change(func(tx *table.Transaction) error {
		update := tx.UpdateSchema(true, false).DeleteColumn([]string{"note"})
		return update.UpdateColumn([]string{"s", "key"}, table.ColumnUpdate{FieldType: iceberg.Optional[iceberg.Type]{Valid: true, Val: types.Int64}}).Commit()
	})
	wantLeft(1, 6)
}

func TestEqualityDeletesWithoutAPartitionApplyToAll(t *testing.T) {
	r := newRig(t, idColumn, noteColumn)
	deletes, _ := r.store(`{"id":1}`, table.DataFileArgs{Content: iceberg.EntryContentEqDeletes, EqualityFieldIDs: []int{1}})
	r.change(func(tx *table.Transaction) error { return tx.UpdateSpec(true).AddIdentity("note").Commit() })
	for _, note := range []string{"a", "b"} {
		file, _ := r.store(numbered(4, func(int) string { return note }), table.DataFileArgs{PartitionValues: map[int]any{1000: note}})
		r.add(file)
	}
	inA, _ := r.store(`{"id":2}`, table.DataFileArgs{Content: iceberg.EntryContentEqDeletes, EqualityFieldIDs: []int{1}, PartitionValues: map[int]any{1000: "a"}})
	r.change(func(tx *table.Transaction) error {
		return tx.NewRowDelta(nil).AddDeletes(deletes, inA).Commit(t.Context())
	})
	for _, file := range r.list() {
		want := map[any][]int64{"a": {0, 3}, "b": {0, 2, 3}}[file.Partition()[1000]]
		if got := slices.Sorted(maps.Keys(must(r.read(file, idColumn)))); !slices.Equal(got, want) {
			t.Errorf("partition %v has the positions %v, want %v", file.Partition(), got, want)
		}
	}
}

func TestMoreDeletedKeysThanFitInMemory(t *testing.T) {
	r := newRig(t, idColumn, noteColumn)
	long := func(i int) string { return fmt.Sprintf("%0100000d", i) }
	r.append(numbered(101, long))
	deletes, _ := r.store(numbered(100, long), table.DataFileArgs{Content: iceberg.EntryContentEqDeletes, EqualityFieldIDs: []int{2}})
	r.change(func(tx *table.Transaction) error { return tx.NewRowDelta(nil).AddDeletes(deletes).Commit(t.Context()) })
	if rows := must(r.read(r.list()[0], idColumn)); len(rows) != 1 || rows[100] == nil {
		t.Errorf("%d rows are left", len(rows))
	}
}

func TestAListerReadsOnlyNewManifests(t *testing.T) {
	r := newRig(t, idColumn)
	var lister scan.Lister
	if files := must(lister.List(t.Context(), r.tbl)); files != nil {
		t.Errorf("an empty table has %v", files)
	}
	r.append(`{"id":1}`)
	r.append(`{"id":2}`)
	must(lister.List(t.Context(), r.tbl))
	r.append(`{"id":3}`)
	reads := 0
	r.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if strings.HasSuffix(call.Key, "-m0.avro") {
			reads++
		}
		return nil
	})
	if files := must(lister.List(t.Context(), r.tbl)); len(files) != 3 || files[0].Sequence != 3 || reads != 1 {
		t.Errorf("listed %d files with %d reads", len(files), reads)
	}
}

const largeRows = 100_000

// largeFile has one row group of several megabytes.
func largeFile(t testing.TB) (*rig, func()) {
	r, random := newRig(t, idColumn, noteColumn), rand.New(rand.NewPCG(1, 1))
	r.writing = []parquet.WriterProperty{parquet.WithDictionaryDefault(false), parquet.WithCompression(compress.Codecs.Zstd)}
	r.append(numbered(largeRows, func(int) string { return fmt.Sprint(random.Uint64(), random.Uint64()) }))
	file := r.list()[0]
	return r, func() {
		reader := must(scan.Open(t.Context(), r.tbl, file))
		check(reader.Each(t.Context(), 0, []iceberg.NestedField{idColumn, noteColumn}, func(int64, []typed.Value) error { return nil }))
		check(reader.Close())
	}
}

func TestALargeFileTakesFewRequestsAndAllocations(t *testing.T) {
	r, read := largeFile(t)
	requests := 0
	r.cloud.Intercept(func(context.Context, *fakeaws.Call) error { requests++; return nil })
	read()
	if requests > 5 {
		t.Errorf("two columns took %d requests", requests)
	}
	if allocations := testing.AllocsPerRun(1, read); allocations > largeRows/10 {
		t.Errorf("%d rows took %v allocations", largeRows, allocations)
	}
}

func BenchmarkEach(b *testing.B) {
	_, read := largeFile(b)
	for b.Loop() {
		read()
	}
	b.ReportMetric(float64(b.N*largeRows)/b.Elapsed().Seconds(), "rows/s")
}
