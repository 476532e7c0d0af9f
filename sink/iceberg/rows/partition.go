package rows

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/columns"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/schema"
)

// Senders choose partition values. So a batch gets files for at most MaxPartitions partitions, with at most maxFileLeaves
// leaf columns in all, since each of those takes time even if it is empty. The rows of any others, and rows whose
// partition values pass maxKeyBytes, go unpartitioned.
const (
	MaxPartitions = 1000
	maxFileLeaves = 400_000
	maxKeyBytes   = 1 << 10
)

// partitioner tells which partition a row is in. Fields whose source no row fills are always null, and left out.
type partitioner struct {
	fields []*partitionField
	// varying are the fields that can differ within a batch, which has one load_tstamp.
	varying []*partitionField
	key     []byte
}

type partitionField struct {
	id        int
	transform ice.Transform
	// column holds the source, and path leads from that column down to the source.
	column int
	path   []ice.NestedField
	// steps has, for each slot of the column, the indexes that follow the path through the slot's type.
	steps map[int][]int
	// Neighbouring rows often agree, and the library's transforms allocate, so the last result is kept.
	input, result []byte
}

func newPartitioner(layout *schema.Layout) (p partitioner) {
	fields := fieldsOf(layout)
	for _, field := range layout.Spec.Fields() {
		path := schema.PathTo(field.SourceID(), fields)
		if path == nil {
			continue
		}
		f := &partitionField{id: field.FieldID, transform: field.Transform, path: path, steps: map[int][]int{}}
		f.column = slices.IndexFunc(fields, func(column ice.NestedField) bool { return column.ID == path[0].ID })
		p.fields = append(p.fields, f)
		if path[0].Name != layout.FieldName(columns.LoadTime) {
			p.varying = append(p.varying, f)
		}
	}
	return p
}

// partitionKey is the key of an item's row. It reads no more of the item than the partition needs.
func (r *reader) partitionKey(it *item) ([]byte, error) {
	r.values = r.values[:0]
	defer func() { clear(r.values) }()
	for _, f := range r.partitioner.varying {
		var value typed.Value
		if f.column < len(r.layout.Targets) {
			value, _ = it.own.Seek(r.layout.Targets[f.column].Column)
		}
		if value == nil && f.needsWholeRow(r.layout) {
			err := r.read(it)
			return r.key(), err
		}
		r.put(f.column, value) // a target's slot has its column's number
	}
	return r.key(), nil
}

// needsWholeRow reports whether the source lies outside an item's own values.
func (f *partitionField) needsWholeRow(layout *schema.Layout) bool {
	if f.column >= len(layout.Targets) {
		return true
	}
	own := layout.Own[layout.Targets[f.column].Column]
	return own.Spare && own.Name != columns.EventTime || own.Name == columns.Unmapped
}

// key is equal for two rows of a batch exactly if they share a partition. It is that of the row that was read last.
func (r *reader) key() []byte {
	key := r.partitioner.key[:0]
	for _, f := range r.partitioner.varying {
		key = appendBytes(key, f.apply(r.source(f)))
	}
	r.partitioner.key = key
	return key
}

// partition gives the last row's partition as a manifest needs it.
func (r *reader) partition(loadTime slotValue) map[int]any {
	r.values = append(r.values, loadTime)
	defer func() { r.values = r.values[:len(r.values)-1] }()
	values := map[int]any{}
	for _, f := range r.partitioner.fields {
		if value := r.source(f); value != nil {
			if result := f.transformed(bytes.Clone(value)); result.Valid {
				values[f.id] = result.Val.Any()
			}
		}
	}
	return values
}

// source is the last row's value for a partition field, or nil.
func (r *reader) source(f *partitionField) typed.Value {
	i := slices.IndexFunc(r.values, func(v slotValue) bool { return r.slots[v.slot].column == f.column })
	if i < 0 {
		return nil
	}
	found := r.values[i]
	if len(f.path) == 1 {
		return found.value
	}
	steps, known := f.steps[found.slot]
	if !known {
		steps = stepsThrough(r.slots[found.slot].t, f.path[1:])
		f.steps[found.slot] = steps
	}
	if steps == nil {
		return nil
	}
	value := found.value
	for _, index := range steps {
		value, _ = value.Seek(index)
	}
	return value
}

// stepsThrough follows fields by name, as the Parquet writer does. It gives nil if the type lacks one.
func stepsThrough(t *typed.Type, path []ice.NestedField) (steps []int) {
	for _, field := range path {
		i := slices.IndexFunc(t.Fields, func(f typed.Field) bool { return strings.EqualFold(f.Name, field.Name) })
		if i < 0 {
			return nil
		}
		steps = append(steps, i)
		t = t.Fields[i].Type
	}
	return steps
}

func (f *partitionField) sourceType() ice.Type { return f.path[len(f.path)-1].Type }

func (f *partitionField) apply(value typed.Value) []byte {
	if _, identity := f.transform.(ice.IdentityTransform); identity || value == nil {
		return value
	}
	input := []byte(value)
	if _, ofTime := f.transform.(ice.TimeTransform); ofTime && !f.sourceType().Equals(ice.PrimitiveTypes.Date) {
		// No transform of time is finer than the hour.
		var hour [8]byte
		input = binary.LittleEndian.AppendUint64(hour[:0], uint64(time.UnixMicro(value.Int()).Truncate(time.Hour).Unix()))
	}
	if f.input == nil || !bytes.Equal(f.input, input) {
		f.input = append(f.input[:0], input...)
		result := f.transformed(value)
		if result.Valid && f.result == nil {
			f.result = []byte{} // nil is null, which empty text is not
		}
		f.result = appendResult(f.result[:0], result)
		// Truncating a negative decimal can add a digit, which a manifest has no room for.
		decimal, isDecimal := result.Val.(ice.DecimalLiteral)
		if isDecimal && !decimal.Val.FitsInPrecision(int32(f.sourceType().(ice.DecimalType).Precision())) {
			f.result = make([]byte, maxKeyBytes+1) // the row then goes unpartitioned
		}
	}
	return f.result
}

func (f *partitionField) transformed(value typed.Value) ice.Optional[ice.Literal] {
	return f.transform.Apply(ice.Optional[ice.Literal]{Valid: true, Val: datafile.Literal(f.sourceType(), value)})
}

// appendResult covers what every transform but identity can give. Void gives nothing.
func appendResult(to []byte, result ice.Optional[ice.Literal]) []byte {
	switch value := result.Val.(type) {
	case ice.StringLiteral:
		return append(to, value...)
	case ice.BinaryLiteral:
		return append(to, value...)
	case ice.Int32Literal:
		return binary.AppendVarint(to, int64(value))
	case ice.DateLiteral:
		return binary.AppendVarint(to, int64(value))
	case ice.Int64Literal:
		return binary.AppendVarint(to, int64(value))
	case ice.DecimalLiteral:
		return binary.AppendUvarint(binary.AppendVarint(to, value.Val.HighBits()), value.Val.LowBits())
	}
	return to
}
