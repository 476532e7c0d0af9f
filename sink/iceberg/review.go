package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
)

// Warnings are the settings that a start would find to change nothing in the table. It changes nothing itself.
func (s *Sink) Warnings(ctx context.Context) ([]string, error) {
	tbl, err := s.catalog.LoadTable(ctx, s.opts.Table)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		want, err := s.configuredRecord(ctx)
		return schemaWarnings(want), err
	}
	if err != nil {
		return nil, err
	}
	found, err := s.review(ctx, tbl)
	return found.warnings, err
}

// fit is how the settings suit a table.
type fit struct {
	layout   *layout
	warnings []string
	// conflict is a Mistake if the configured schema has values that the columns cannot hold.
	conflict error
}

// review compares the settings with the table, as a start does. A table that cannot take the rows is a Mistake.
func (s *Sink) review(ctx context.Context, tbl *table.Table) (fit, error) {
	l, err := s.layoutOf(tbl, nil)
	if err != nil {
		return fit{}, err
	}
	want, err := s.configuredRecord(ctx)
	if err != nil {
		return fit{}, err
	}
	found := fit{layout: l}
	if want != nil {
		found.warnings, found.conflict = s.reviewColumns(tbl, l, want)
	}
	found.warnings = slices.Concat(schemaWarnings(want), found.warnings, s.partitionWarnings(l))
	return found, nil
}

// configuredRecord is the type that output.good.schema has now. It is nil if there is none.
func (s *Sink) configuredRecord(ctx context.Context) (want *typed.Type, err error) {
	if s.opts.Shape == JSON && s.opts.Records != nil {
		want, err = s.opts.Records.Record(ctx, [16]byte{})
	}
	if err != nil && !errors.Is(err, typed.ErrUnresolved) {
		return nil, fmt.Errorf("get the schema for table %s: %w", s.name, err)
	}
	return want, nil
}

// schemaWarnings takes nil for no schema.
func schemaWarnings(want *typed.Type) (warnings []string) {
	if want == nil {
		return nil
	}
	if want.Mapping.NoColumns {
		warnings = append(warnings, `output.good.schema gives no column, so every value goes to _unmapped; `+
			`declare the members under "properties"`)
	}
	for _, pattern := range want.Mapping.IdleOverrides {
		warnings = append(warnings, fmt.Sprintf("output.good.columnTypes: %q changes no column; it matches no field, "+
			"or only structs, or only fields that an earlier pattern takes", pattern))
	}
	return warnings
}

func (s *Sink) reviewColumns(tbl *table.Table, l *layout, want *typed.Type) (warnings []string, conflict error) {
	d := s.newDraft(l.schema, tbl.Metadata().LastColumnID(), tbl.Metadata().PartitionSpecs(), l.fills)
	d.takeRecord(want)
	differences := want.Differences(structOf(d.columns), "")
	if err := s.refuseConflicts(l.schema, d, differences); err != nil {
		return nil, err
	}
	for _, kept := range differences {
		warnings = append(warnings, fmt.Sprintf("output.good.columnTypes: %s stays %s, as the table has it, and does not become %s; "+
			"rename the column to get a new one", kept.Path, describeType(kept.Column), describeType(kept.Schema)))
	}
	for _, field := range want.Fields {
		if d.taken[field.Name] && !slices.ContainsFunc(d.columns, named(field.Name)) {
			warnings = append(warnings, fmt.Sprintf("output.good.schema: %s gets no column, since a partition field or "+
				"a column of the loader's has that name; its values go to _unmapped", field.Name))
		}
	}
	return warnings, nil
}

func (s *Sink) partitionWarnings(l *layout) []string {
	if s.opts.PartitionBy == nil {
		return nil
	}
	actual := describeSpec(l.spec, l.schema)
	asked, err := newSpec(l.schema, s.opts.PartitionBy)
	if err == nil && describeSpec(asked, l.schema) == actual {
		return nil
	}
	return []string{"output.good.partitionBy, or its default, has no effect on a table that exists, and this one is " + actual +
		"; set it to that, or change the table's partition spec with another engine"}
}
