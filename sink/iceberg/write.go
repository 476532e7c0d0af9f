package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/sink/iceberg/catalog"
)

// parallelUploads is how many encoded files may still be on their way while the next is encoded.
const parallelUploads = 8

// written is a batch's data files, and what they were written on the strength of.
type written struct {
	version version
	held    holdings
	began   time.Time
	stamp   time.Time

	files                   []ice.DataFile
	rows, skipped, overflow int64
}

// write stores the rows that the table does not hold. It never deletes a file: orphan removal does.
func (s *Sink) write(ctx context.Context, batch *batching.Batch, state *state, held holdings) (*written, error) {
	w := &written{version: s.layout.version, held: held, began: s.opts.Now()}
	w.stamp = w.began.UTC().Truncate(time.Microsecond)
	for state.ledger.StampTaken(state.history, w.stamp) {
		w.stamp = w.stamp.Add(time.Microsecond)
	}
	sorted := newSorter(s.layout)
	if err := s.sort(ctx, batch, sorted, w); err != nil {
		return nil, fmt.Errorf("read rows for table %s: %w", s.name, err)
	}
	err := s.within(ctx, writeAllowance, func(ctx context.Context) error { return s.upload(ctx, state.table, sorted, w) })
	if err != nil {
		return nil, fmt.Errorf("write data files of table %s: %w", s.name, err)
	}
	return w, nil
}

func (s *Sink) sort(ctx context.Context, batch *batching.Batch, sorted *sorter, w *written) error {
	r, isHeld := newRow(len(s.shape.columns)), w.held.filter(batch)
	r.setNumber(len(r.values)-1, w.stamp.UnixMicro())
	return s.eachEntry(ctx, batch, func(entry batching.Entry) error {
		switch held, err := isHeld(entry); {
		case err != nil:
			return err
		case held:
			w.skipped++
			return nil
		}
		if err := s.shape.read(r, entry, batch.Marks[entry.Mark].Lane); err != nil {
			return err
		}
		sorted.add(r)
		w.rows++
		return nil
	})
}

// takes reports whether an object's lines are meant for the table.
func (s *Sink) takes(object *batching.Object) bool {
	return object.Group.Bad == (s.opts.Shape == BadRows)
}

func (s *Sink) eachEntry(ctx context.Context, batch *batching.Batch, visit func(batching.Entry) error) error {
	for _, object := range batch.Objects {
		if !s.takes(object) {
			continue
		}
		for entry, err := range object.Entries() {
			if err == nil {
				err = ctx.Err()
			}
			if err == nil && !entry.NotForTable {
				err = visit(entry)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Sink) upload(ctx context.Context, tbl *table.Table, sorted *sorter, w *written) (err error) {
	enc, err := newEncoder(s.layout)
	if err != nil {
		return err
	}
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(parallelUploads)
	defer func() {
		// A failed upload is the cause of whatever else failed after it.
		if failed := uploads.Wait(); failed != nil {
			err = failed
		}
	}()

	modes := metricsModes(tbl)
	var counted int64
	for _, p := range sorted.partitions {
		args := table.DataFileArgs{
			Schema: s.layout.schema, Spec: s.layout.spec, PartitionValues: p.values, FilePath: catalog.NewDataPath(tbl),
			Format: ice.ParquetFile, Content: ice.EntryContentData, FormatVersion: 2, Properties: modes,
		}
		if p == sorted.overflow {
			if args.Spec, err = s.unpartitionedSpec(ctx, tbl); err != nil {
				return err
			}
			w.overflow = p.rows
		}
		out, err := catalog.Create(ctx, tbl, args.FilePath)
		if err != nil {
			return err
		}
		result, err := enc.encode(out, sorted.drain(p), p.long)
		if err != nil {
			out.Abort()
			return err
		}
		uploads.Go(func() error {
			defer out.Abort()
			return out.Close()
		})

		args.Metadata, args.FileSize = result.footer, result.size
		dataFile, err := table.DataFileFromMetadata(args)
		if err != nil {
			return err
		}
		w.files, counted = append(w.files, dataFile), counted+dataFile.Count()
	}
	if counted != w.rows {
		return fmt.Errorf("the files hold %d rows of %d", counted, w.rows)
	}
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
	modes := maps.Clone(tbl.Properties())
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
