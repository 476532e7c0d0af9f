package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"s3-loader/sink/iceberg/catalog"
)

// output makes a data file of each partition's row groups.
type output struct {
	sink    *Sink
	table   *table.Table
	modes   ice.Properties
	encoder *encoder
	uploads *errgroup.Group
	written *written

	// These belong to the open file, if there is one.
	file      catalog.File
	partition *partition
	args      table.DataFileArgs
}

func (o *output) write(ctx context.Context, p *partition, group []byte) error {
	if p != o.partition {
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
	if p.overflow {
		if o.args.Spec, err = o.sink.unpartitionedSpec(ctx, o.table); err != nil {
			return err
		}
	}
	if o.file, err = catalog.Create(ctx, o.table, o.args.FilePath); err != nil {
		return err
	}
	return o.encoder.begin(o.file)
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
	for name := range o.encoder.unbounded {
		o.args.Properties[metricsProperty(name)] = "none"
	}
	dataFile, err := table.DataFileFromMetadata(o.args)
	if err != nil {
		return err
	}
	if o.written.files = append(o.written.files, dataFile); o.partition.overflow {
		o.written.overflow = dataFile.Count()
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

// metricsModes is the table's metrics properties, with the limit on inferred columns, which the library ignores, spelt out.
func metricsModes(tbl *table.Table) ice.Properties {
	modes := ice.Properties{}
	maps.Copy(modes, tbl.Properties())
	maps.DeleteFunc(modes, func(name, _ string) bool { return !strings.HasPrefix(name, "write.metadata.metrics.") })
	if _, hasDefault := modes[table.DefaultWriteMetricsModeKey]; hasDefault {
		return modes
	}
	spelt, inferred := ice.Properties{}, modes.GetInt("write.metadata.metrics.max-inferred-column-defaults", 100)
	for i, field := range tbl.Schema().Fields() {
		if i >= inferred {
			spelt[metricsProperty(field.Name)] = "none"
		}
	}
	maps.Copy(spelt, modes)
	return spelt
}
