package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"s3-loader/sink/iceberg/catalog"
)

// output makes a data file of each partition's row groups.
type output struct {
	sink        *Sink
	table       *table.Table
	modes       ice.Properties
	encoder     *encoder
	partitioner partitioner
	uploads     *errgroup.Group
	written     *written

	// These belong to the open file, if there is one.
	file      catalog.File
	partition *partition
	used      int // how many typed columns it has
	args      table.DataFileArgs
}

func (o *output) write(ctx context.Context, p *partition, group []byte) error {
	// Only a partition that is written while the batch is still being read can gain a column, and need another file.
	if p != o.partition || len(p.used) != o.used {
		if err := o.finish(); err != nil {
			return err
		}
		if err := o.begin(ctx, p); err != nil {
			return err
		}
	}
	return o.encoder.writeGroup(group)
}

func (o *output) begin(ctx context.Context, p *partition) (err error) {
	o.partition, o.args = p, table.DataFileArgs{
		Schema: o.sink.layout.schema, Spec: o.sink.layout.spec, PartitionValues: p.values, FilePath: catalog.NewDataPath(o.table),
		Format: ice.ParquetFile, Content: ice.EntryContentData, FormatVersion: 2, Properties: maps.Clone(o.modes),
	}
	if o.used = len(p.used); o.sink.shape.typed {
		o.args.Schema = o.schemaWith(p.used)
	}
	if p.overflow {
		if o.args.Spec, err = o.sink.unpartitionedSpec(ctx, o.table); err != nil {
			return err
		}
	}
	if o.file, err = catalog.Create(ctx, o.table, o.args.FilePath); err != nil {
		return err
	}
	return o.encoder.begin(o.file, o.sink.layout.typed, p.used)
}

// schemaWith leaves out the typed columns that neither a file nor its partition needs, since the
// library takes time for each.
func (o *output) schemaWith(used []int) *ice.Schema {
	l := o.sink.layout
	var fields []ice.NestedField
	for _, t := range l.targets {
		fields = append(fields, t.field)
	}
	needed := slices.Clone(used)
	for _, field := range o.partitioner {
		if field.path != nil && !slices.Contains(needed, field.path[0]) {
			needed = append(needed, field.path[0])
		}
	}
	for _, i := range needed {
		fields = append(fields, l.typed[i])
	}
	return ice.NewSchema(l.schema.ID, fields...)
}

// finish leaves the end of the open file's upload to the background.
func (o *output) finish() (err error) {
	if o.file == nil {
		return nil
	}
	if o.args.Metadata, o.args.FileSize, err = o.encoder.end(); err != nil {
		return err
	}
	// The library miscounts the values of a column whose statistics are incomplete.
	for _, id := range o.encoder.unbounded {
		name, _ := o.args.Schema.FindColumnName(id)
		o.args.Properties[metricsProperty(name)] = "none"
	}
	dataFile, err := table.DataFileFromMetadata(o.args)
	if err != nil {
		return err
	}
	if o.written.files = append(o.written.files, dataFile); o.partition.overflow {
		o.written.overflow += dataFile.Count()
	}
	file := o.file
	o.file = nil
	o.uploads.Go(func() error {
		defer file.Abort()
		return file.Close()
	})
	return nil
}

// unpartitionedSpec adds such a spec to the table if it has none. The table's default spec stays as it is.
func (s *Sink) unpartitionedSpec(ctx context.Context, tbl *table.Table) (ice.PartitionSpec, error) {
	isEmpty := func(spec ice.PartitionSpec) bool { return spec.NumFields() == 0 }
	meta := tbl.Metadata()
	if specs := meta.PartitionSpecs(); !slices.ContainsFunc(specs, isEmpty) {
		last := slices.MaxFunc(specs, func(a, b ice.PartitionSpec) int { return a.ID() - b.ID() })
		var err error
		meta, _, err = s.catalog.CommitTable(ctx, s.opts.Table, []table.Requirement{table.AssertTableUUID(meta.TableUUID())},
			[]table.Update{table.NewAddPartitionSpecUpdate(new(ice.NewPartitionSpecID(last.ID()+1)), false)})
		if err != nil {
			return ice.PartitionSpec{}, fmt.Errorf("add an unpartitioned spec: %w", err)
		}
	}
	specs := meta.PartitionSpecs()
	if i := slices.IndexFunc(specs, isEmpty); i >= 0 {
		return specs[i], nil
	}
	return ice.PartitionSpec{}, errors.New("add an unpartitioned spec: the catalog does not show the change")
}

func metricsProperty(column string) string { return table.MetricsModeColumnConfPrefix + "." + column }
