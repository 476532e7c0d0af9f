package schema

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/columns"
	"s3-loader/internal/typed"
	"s3-loader/internal/typo"
	"s3-loader/sink/iceberg/commit"
)

// NewSpec partitions a new table by some of its columns.
func NewSpec(schema *ice.Schema, partitionBy []columns.Partition) (ice.PartitionSpec, error) {
	return newSpec(schema, nil, partitionBy)
}

// newSpec takes the configured schema of JSON records, whose properties partitionBy may name, or nil.
func newSpec(schema *ice.Schema, want *typed.Type, partitionBy []columns.Partition) (ice.PartitionSpec, error) {
	var options []ice.PartitionOption
	// byWay holds the entries so far, as they were written.
	byWay := map[columns.Partition]columns.Partition{}
	for _, written := range partitionBy {
		p := written
		p.Column = columnFor(written.Column, want)
		if _, found := schema.FindFieldByName(p.Column); !found {
			nearest := typo.Nearest(written.Column, sourcePaths(schema.Fields(), ""))
			return ice.PartitionSpec{}, fmt.Errorf("it has no column or property %q; the nearest column is %s", written.Column, nearest)
		}
		if earlier, repeated := byWay[p.Way()]; repeated {
			return ice.PartitionSpec{}, fmt.Errorf("%q and %q divide the column %s in the same way", earlier, written, p.Column)
		}
		byWay[p.Way()] = written

		transform, err := transformOf(schema, p)
		if err != nil {
			return ice.PartitionSpec{}, fmt.Errorf("%q: %w", written, err)
		}
		options = append(options, ice.AddPartitionFieldByName(p.Column, partitionName(schema, p), transform, schema, nil))
	}
	spec, err := ice.NewPartitionSpecOpts(options...)
	if err != nil {
		return spec, err
	}
	return spec, checkWritable(spec, schema)
}

// columnFor gives the path of the column that an entry of partitionBy means. The loader's own come before any property.
func columnFor(written string, want *typed.Type) string {
	lower := strings.ToLower(written)
	if want == nil || lower == columns.LoadTime || lower == columns.Unmapped {
		return lower
	}
	if path, found := want.ColumnPath(written); found {
		return path
	}
	return lower
}

// sourcePaths lists the fields that could be a partition's source: those with no fields of their own, outside any list.
func sourcePaths(fields []ice.NestedField, prefix string) (paths []string) {
	for _, field := range fields {
		switch kind := field.Type.(type) {
		case *ice.StructType:
			paths = append(paths, sourcePaths(kind.FieldList, prefix+field.Name+".")...)
		case ice.PrimitiveType:
			paths = append(paths, prefix+field.Name)
		}
	}
	return paths
}

// transformOf fails if the transform does not suit its column, which must exist.
func transformOf(schema *ice.Schema, p columns.Partition) (ice.Transform, error) {
	text := string(p.Transform)
	if p.Transform.HasWidth() {
		text = fmt.Sprintf("%s[%d]", p.Transform, p.Width)
	}
	transform, err := ice.ParseTransform(text)
	if err != nil {
		return nil, err
	}
	field, _ := schema.FindFieldByName(p.Column)
	_, isNested := field.Type.(ice.NestedType)
	switch {
	case PathTo(field.ID, schema.Fields()) == nil:
		return nil, fmt.Errorf("%s is inside a list", p.Column)
	case p.Transform.IsTime() && !isNested && !transform.CanTransform(field.Type):
		return nil, fmt.Errorf("%s does not apply to %s, whose type is %s; if it holds times, output.good.columnTypes "+
			"can give it the type timestamp, or for numbers %s", p.Transform, p.Column, field.Type.Type(), typed.EpochTypes)
	case isNested || !transform.CanTransform(field.Type):
		return nil, fmt.Errorf("%s does not apply to %s, whose type is %s", p.Transform, p.Column, field.Type.Type())
	}
	return transform, nil
}

var notASCII = regexp.MustCompile(`[^[:ascii:]]`)

// partitionName names a partition field as Spark does.
func partitionName(schema *ice.Schema, p columns.Partition) string {
	name := fmt.Sprintf("%s_%s", p.Column, p.Transform)
	switch p.Transform {
	case columns.Identity:
		name = p.Column
	case columns.Bucket:
		name = fmt.Sprintf("%s_bucket_%d", p.Column, p.Width)
	case columns.Truncate:
		name = fmt.Sprintf("%s_trunc_%d", p.Column, p.Width)
	}
	// A manifest's names are Avro's, which have no dots and are ASCII. Other letters are escaped as Iceberg escapes them.
	name = strings.ReplaceAll(name, ".", "_")
	name = notASCII.ReplaceAllStringFunc(name, func(letter string) string { return fmt.Sprintf("_x%X", []rune(letter)[0]) })
	// Iceberg keeps a column's name for its identity.
	for name != p.Column && slices.ContainsFunc(schema.Fields(), named(name)) {
		name += "_"
	}
	return name
}

// checkWritable finds the specs that no manifest can be written for, before a commit does.
func checkWritable(spec ice.PartitionSpec, schema *ice.Schema) error {
	if !commit.Writable(&spec, schema) {
		return commit.ErrUnwritable
	}
	var decimals []string
	for _, field := range spec.PartitionType(schema).FieldList {
		if _, isDecimal := field.Type.(ice.DecimalType); isDecimal {
			decimals = append(decimals, field.Name)
		}
	}
	if len(decimals) > 1 {
		return fmt.Errorf("only one partition field can be a decimal, but %s are", strings.Join(decimals, " and "))
	}
	header, err := commit.HeaderSchema(&spec, schema)
	if err != nil {
		return err
	}
	_, err = ice.NewManifestWriter(2, io.Discard, spec, header, 0)
	return err
}

// DescribeSpec uses the words of output.good.partitionBy.
func DescribeSpec(spec ice.PartitionSpec, schema *ice.Schema) string {
	var fields []string
	for _, field := range spec.Fields() {
		p := columns.Partition{Transform: columns.Transform(field.Transform.String())}
		p.Column, _ = schema.FindColumnName(field.SourceID())
		switch transform := field.Transform.(type) {
		case ice.VoidTransform:
			continue
		case ice.BucketTransform:
			p.Transform, p.Width = columns.Bucket, transform.NumBuckets
		case ice.TruncateTransform:
			p.Transform, p.Width = columns.Truncate, transform.Width
		}
		fields = append(fields, p.String())
	}
	if len(fields) == 0 {
		return "unpartitioned"
	}
	return "partitioned by " + strings.Join(fields, ", ")
}
