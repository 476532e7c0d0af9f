package schema

import (
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
)

// Blueprint is a table to create.
type Blueprint struct {
	Schema     *ice.Schema
	Spec       ice.PartitionSpec
	Properties ice.Properties
	// Warnings are about the configured schema, or the columns that an inferred table starts with.
	Warnings []string
	// Folded is as in a Draft.
	Folded []string
}

// Blueprint takes the configured schema of JSON records, or nil if there is none.
func (r *Rules) Blueprint(want *typed.Type) (Blueprint, error) {
	if r.Inference != nil {
		want = r.foreseen()
	}
	var own []ice.NestedField
	// Addable columns come last, where they are in a table that was adopted.
	for _, addable := range []bool{false, true} {
		for _, column := range r.Own {
			if column.Addable == addable && !column.Spare {
				own = append(own, ice.NestedField{ID: len(own) + 1, Name: column.Name, Type: primitiveOf(column.Type), Required: column.Required})
			}
		}
	}
	if r.TimeField != "" && r.timeColumn(want) == "" {
		own = append(own, eventTimeField(len(own)+1, want))
	}
	typedColumns, folded := r.typedColumns(want, own)
	schema := ice.NewSchema(0, append(typedColumns, own...)...)

	spec, err := newSpec(schema, want, r.partitionsIn(schema, want))
	if err != nil {
		return Blueprint{}, &fault.Mistake{
			Problem: "table " + r.name + " cannot be partitioned as asked", Remedy: "correct output.good.partitionBy", Cause: err,
		}
	}
	warnings := append(schemaWarnings(want), r.FoldWarnings(folded)...)
	if r.Inference != nil {
		warnings = r.foreseenWarnings(want)
	}
	return Blueprint{schema, spec, r.properties(schema, spec), warnings, folded}, nil
}

// typedColumns are those that a new table has from its configured schema.
func (r *Rules) typedColumns(want *typed.Type, own []ice.NestedField) (fields []ice.NestedField, folded []string) {
	if want == nil {
		return nil, nil
	}
	d := r.emptyDraft(ice.NewSchema(0, own...), len(own))
	for _, field := range own {
		d.taken[field.Name] = true
	}
	if r.Inference != nil {
		d.notesSources = false
		d.room = want.Leaves()
		d.TakeRecord(want)
		d.claimTime(r.Inference)
		return d.columns, nil
	}
	d.takeSourcesFirst(want, r.partitionsIn(ice.NewSchema(0, own...), want))
	d.TakeRecord(want)
	// A new table has no rows that lack them.
	required := map[string]bool{}
	for _, field := range want.Fields {
		required[field.Name] = field.Required
	}
	for i, column := range d.columns {
		d.columns[i].Required = required[column.Name]
	}
	return d.columns, d.Folded
}

// properties ask for few metrics. Those of every column would make manifests many times larger, and each commit slower.
func (r *Rules) properties(schema *ice.Schema, spec ice.PartitionSpec) ice.Properties {
	properties := ice.Properties{table.ParquetCompressionKey: "zstd", table.DefaultWriteMetricsModeKey: "none"}
	for _, field := range schema.Fields() {
		own := columns.Index(r.Own, field.Name)
		isBounded := own >= 0 && r.Own[own].Bounded
		isPartition := len(spec.FieldsBySourceID(field.ID)) > 0
		isTime := field.Type.Equals(types.TimestampTz) || field.Type.Equals(types.Date)
		if !isBounded && !isPartition && !isTime {
			continue
		}
		mode := "full"
		isUntruncated := own >= 0 && r.Own[own].Untruncated
		if field.Type.Equals(types.String) && !isUntruncated {
			mode = "truncate(32)"
		}
		properties[table.MetricsModeColumnConfPrefix+"."+field.Name] = mode
	}
	return properties
}
