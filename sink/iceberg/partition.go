package iceberg

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
)

// PartitionField is one entry of partitionBy.
type PartitionField struct {
	// Transform is identity, bucket, truncate, year, month, day or hour.
	Transform string
	// Width is the number of buckets, or the width to truncate to.
	Width  int
	Column string
}

func newSpec(schema *ice.Schema, partitionBy []PartitionField) (ice.PartitionSpec, error) {
	var options []ice.PartitionOption
	for _, p := range partitionBy {
		// Fields are named as Spark names them.
		text, name := p.Transform, p.Column+"_"+p.Transform
		switch p.Transform {
		case "identity":
			name = p.Column
		case "bucket":
			text, name = fmt.Sprintf("bucket[%d]", p.Width), fmt.Sprintf("%s_bucket_%d", p.Column, p.Width)
		case "truncate":
			text, name = fmt.Sprintf("truncate[%d]", p.Width), fmt.Sprintf("%s_trunc_%d", p.Column, p.Width)
		}
		// A manifest's names cannot have dots, and Iceberg keeps a column's name for its identity.
		name = strings.ReplaceAll(name, ".", "_")
		for name != p.Column && slices.ContainsFunc(schema.Fields(), named(name)) {
			name += "_"
		}
		transform, err := ice.ParseTransform(text)
		if err != nil {
			return ice.PartitionSpec{}, err
		}
		field, found := schema.FindFieldByName(p.Column)
		_, isNested := field.Type.(ice.NestedType)
		switch path, _ := pathTo(field.ID, schema.Fields()); {
		case !found:
			return ice.PartitionSpec{}, fmt.Errorf("it has no column %s", p.Column)
		case path == nil:
			return ice.PartitionSpec{}, fmt.Errorf("%s is inside a list", p.Column)
		case isNested || !transform.CanTransform(field.Type):
			return ice.PartitionSpec{}, fmt.Errorf("%s does not apply to %s, whose type is %s", p.Transform, p.Column, field.Type.Type())
		}
		options = append(options, ice.AddPartitionFieldByName(p.Column, name, transform, schema, nil))
	}
	spec, err := ice.NewPartitionSpecOpts(options...)
	if err != nil {
		return spec, err
	}
	return spec, checkWritable(spec, schema)
}

// checkWritable finds the valid specs that the library cannot write a manifest for, before a commit does.
func checkWritable(spec ice.PartitionSpec, schema *ice.Schema) error {
	var decimals []string
	for _, field := range spec.PartitionType(schema).FieldList {
		if _, isDecimal := field.Type.(ice.DecimalType); isDecimal {
			decimals = append(decimals, field.Name)
		}
	}
	if len(decimals) > 1 {
		return fmt.Errorf("only one partition field can be a decimal, but %s are", strings.Join(decimals, " and "))
	}
	_, err := ice.NewManifestWriter(2, io.Discard, spec, schema, 0)
	return err
}

// describeSpec uses the words of partitionBy.
func describeSpec(spec ice.PartitionSpec, schema *ice.Schema) string {
	var fields []string
	for _, field := range spec.Fields() {
		source, _ := schema.FindColumnName(field.SourceID())
		switch transform := field.Transform.(type) {
		case ice.VoidTransform:
		case ice.IdentityTransform:
			fields = append(fields, source)
		case ice.BucketTransform:
			fields = append(fields, fmt.Sprintf("bucket(%d, %s)", transform.NumBuckets, source))
		case ice.TruncateTransform:
			fields = append(fields, fmt.Sprintf("truncate(%d, %s)", transform.Width, source))
		default:
			fields = append(fields, fmt.Sprintf("%s(%s)", transform, source))
		}
	}
	if len(fields) == 0 {
		return "unpartitioned"
	}
	return "partitioned by " + strings.Join(fields, ", ")
}

// partitioner tells which partition a row is in. Fields whose source we do not fill are always null, and left out.
type partitioner []*partitionField

type partitionField struct {
	id        int
	transform ice.Transform
	kind      ice.Type
	// The source is at path in a row's typed columns or, with no path, at value among its others.
	path  []int
	value int
	// Neighbouring rows often agree, and the library's transforms allocate, so the last result is kept.
	input, result []byte
}

func newPartitioner(l *layout) (p partitioner) {
	for _, field := range l.spec.Fields() {
		if i := slices.IndexFunc(l.targets, func(t target) bool { return t.field.ID == field.SourceID() }); i >= 0 {
			p = append(p, &partitionField{id: field.FieldID, transform: field.Transform, kind: l.targets[i].field.Type, value: l.targets[i].value})
		} else if path, source := pathTo(field.SourceID(), l.typed); path != nil {
			p = append(p, &partitionField{id: field.FieldID, transform: field.Transform, kind: source.Type, path: path})
		}
	}
	return p
}

func (f *partitionField) source(r *row) []byte {
	if f.path != nil {
		return valueAtPath(r.typed, f.path)
	}
	return r.values[f.value]
}

// appendKey appends bytes that are equal for two rows exactly if they share a partition.
func (p partitioner) appendKey(key []byte, r *row) []byte {
	for _, field := range p {
		key = appendValue(key, field.apply(field.source(r)))
	}
	return key
}

// values gives a row's partition as a manifest needs it.
func (p partitioner) values(r *row) map[int]any {
	values := map[int]any{}
	for _, field := range p {
		if value := field.source(r); value != nil {
			if result := field.transformed(bytes.Clone(value)); result.Valid {
				values[field.id] = result.Val.Any()
			}
		}
	}
	return values
}

func (f *partitionField) apply(value []byte) []byte {
	if _, identity := f.transform.(ice.IdentityTransform); identity || value == nil {
		return value
	}
	input := value
	if _, ofTime := f.transform.(ice.TimeTransform); ofTime && !f.kind.Equals(types.Date) {
		// No transform of time is finer than the hour.
		var hour [8]byte
		input = binary.LittleEndian.AppendUint64(hour[:0], uint64(time.UnixMicro(number(value)).Truncate(time.Hour).Unix()))
	}
	if f.input == nil || !bytes.Equal(f.input, input) {
		f.input = append(f.input[:0], input...)
		result := f.transformed(value)
		if result.Valid && f.result == nil {
			f.result = []byte{} // nil is null, which empty text is not
		}
		f.result = appendResult(f.result[:0], result)
	}
	return f.result
}

func (f *partitionField) transformed(value []byte) ice.Optional[ice.Literal] {
	return f.transform.Apply(ice.Optional[ice.Literal]{Valid: true, Val: literal(f.kind, value)})
}

func literal(kind ice.Type, value []byte) ice.Literal {
	switch kind := kind.(type) {
	case ice.StringType:
		return ice.StringLiteral(value)
	case ice.BinaryType:
		return ice.BinaryLiteral(value)
	case ice.BooleanType:
		return ice.BoolLiteral(number(value) == 1)
	case ice.Int32Type:
		return ice.Int32Literal(number(value))
	case ice.Int64Type:
		return ice.Int64Literal(number(value))
	case ice.Float64Type:
		return ice.Float64Literal(math.Float64frombits(uint64(number(value))))
	case ice.DateType:
		return ice.DateLiteral(number(value))
	case ice.DecimalType:
		return ice.DecimalLiteral{Val: decimal(value), Scale: kind.Scale()}
	}
	return ice.TimestampLiteral(number(value))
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
