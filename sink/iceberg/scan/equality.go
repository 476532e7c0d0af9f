package scan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
)

const (
	// keyMemory bounds the deleted keys that are held at once. More take another pass over the data file.
	keyMemory   = 8 << 20
	keyOverhead = 48
)

// addEqualRows adds the positions of the rows that equality deletes match.
func (r *Reader) addEqualRows(ctx context.Context, deletes []DeleteFile, deleted *roaring64.Bitmap) error {
	byFields := map[string][]DeleteFile{}
	for _, d := range deletes {
		ids := fmt.Sprint(d.EqualityFieldIDs())
		byFields[ids] = append(byFields[ids], d)
	}
	for _, alike := range byFields {
		key, err := newKeyReader(r.tbl, alike[0].EqualityFieldIDs())
		if err != nil {
			return r.named(err)
		}
		m := matcher{data: r, key: key, keys: map[string]struct{}{}, deleted: deleted}
		for _, d := range alike {
			if err := m.add(ctx, d); err != nil {
				return err
			}
		}
		if err := m.match(ctx); err != nil {
			return err
		}
	}
	return nil
}

// matcher finds a data file's rows that have a deleted key.
type matcher struct {
	data    *Reader
	key     keyReader
	keys    map[string]struct{}
	bytes   int
	deleted *roaring64.Bitmap
}

func (m *matcher) add(ctx context.Context, d DeleteFile) error {
	deletes, err := m.data.cache.openDeletes(ctx, m.data.tbl, d)
	if err != nil {
		return err
	}
	defer deletes.Close()
	// A missing column would read as null, and delete the rows that are null there.
	if slices.ContainsFunc(m.key.columns, func(column iceberg.NestedField) bool { return !deletes.Has(column) }) {
		return deletes.named(errors.New("it lacks a column by which it deletes"))
	}
	return m.key.each(ctx, deletes, func(_ int64, key []byte) error {
		m.keys[string(key)] = struct{}{}
		m.bytes += len(key) + keyOverhead
		if m.bytes < keyMemory {
			return nil
		}
		return m.match(ctx)
	})
}

// match uses up the keys that are held.
func (m *matcher) match(ctx context.Context) error {
	if len(m.keys) == 0 {
		return nil
	}
	defer clear(m.keys)
	m.bytes = 0
	return m.key.each(ctx, m.data, func(position int64, key []byte) error {
		if _, found := m.keys[string(key)]; found {
			m.deleted.Add(uint64(position))
		}
		return nil
	})
}

// keyReader reads the fields that equality deletes compare. It has a column for each, cut down to that one field.
type keyReader struct{ columns []iceberg.NestedField }

// newKeyReader looks in older schemas too, since a delete still applies after its column is dropped.
func newKeyReader(tbl *table.Table, ids []int) (key keyReader, err error) {
	if len(ids) == 0 {
		return key, errors.New("an equality delete file names no column")
	}
	fields := tbl.Schema().Fields()
	for _, id := range ids {
		column, found := cutDownTo(id, fields)
		if !found {
			column, found = cutDownTo(id, pastFields(tbl))
		}
		if !found {
			return key, fmt.Errorf("equality deletes compare field %d, which no schema of the table has", id)
		}
		key.columns = append(key.columns, column)
	}
	return key, nil
}

// pastFields has the columns of all of a table's schemas, newest first.
func pastFields(tbl *table.Table) (fields []iceberg.NestedField) {
	for _, schema := range slices.SortedFunc(slices.Values(tbl.Metadata().Schemas()), func(a, b *iceberg.Schema) int { return b.ID - a.ID }) {
		fields = append(fields, schema.Fields()...)
	}
	return fields
}

// cutDownTo finds the field that is or holds the one with an id. Each struct on the way keeps one field.
func cutDownTo(id int, fields []iceberg.NestedField) (_ iceberg.NestedField, found bool) {
	for _, field := range fields {
		nested, isStruct := field.Type.(*iceberg.StructType)
		if !isStruct && field.ID == id {
			return field, true
		}
		if !isStruct {
			continue
		}
		if member, found := cutDownTo(id, nested.FieldList); found {
			field.Type = &iceberg.StructType{FieldList: []iceberg.NestedField{member}}
			return field, true
		}
	}
	return iceberg.NestedField{}, false
}

// each visits the key of every row. Null equals null, and NaN equals NaN.
func (k keyReader) each(ctx context.Context, r *Reader, visit func(position int64, key []byte) error) error {
	var key typed.Value
	for group := range r.Groups() {
		err := r.eachStored(ctx, group, k.columns, func(position int64, row []typed.Value) error {
			key = key[:0]
			for i, value := range row {
				key = typed.AppendElement(key, innermost(k.columns[i].Type, value))
			}
			return visit(position, key)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

var anyNaN = typed.AppendFloat(nil, math.NaN())

// innermost takes a scalar out of the structs that cutDownTo has left around it.
func innermost(t iceberg.Type, value typed.Value) typed.Value {
	switch t := t.(type) {
	case *iceberg.StructType:
		member, _ := value.Seek(0)
		return innermost(t.FieldList[0].Type, member)
	case iceberg.Float64Type:
		if value != nil && math.IsNaN(value.Float()) {
			return anyNaN
		}
	}
	return value
}
