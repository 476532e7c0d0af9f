package wiring

import (
	"context"
	"time"

	"go.uber.org/zap"

	"s3-loader/cmd/s3-loader/preview"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/files"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/mirror"
)

// registryPatience is how long a command that only looks waits for a schema registry.
const registryPatience = 15 * time.Second

// rehearse fits a pipeline's options to a command that only looks.
func rehearse(options *loader.PipelineOptions) {
	options.Decoding.MaxWait = registryPatience
	options.Decoding.KeepsBriefs = true
}

// Reviewing is FileLoading for a replay that changes nothing. It reads a bad table's rows from a time on. The caller must call release.
func (w Wiring) Reviewing(source *files.Source, since time.Time) (load *FileLoading, release func(), err error) {
	w.FromFiles = true
	w.rehearsal = catalog.OnRealTables
	out, err := w.Outputs(nil)
	if err != nil {
		return nil, nil, err
	}
	out.schemas.checks = nil // bad rows are most wanted while a registry is down
	if load, err = w.FileLoading(source, out); err != nil {
		out.Close()
		return nil, nil, err
	}
	rehearse(&load.PipelineOptions)
	if out.badTable != nil {
		load.BadTable = recentBadRows{out.badTable, since}
		load.Checks = append(load.Checks, loader.Check{Try: out.badTable.Sink.Prepare})
	}
	return load, out.Close, nil
}

type recentBadRows struct {
	table *Table
	since time.Time
}

func (r recentBadRows) EachBadRow(ctx context.Context, visit func(string, stream.Origin, []byte) error) error {
	return r.table.Sink.EachBadRowSince(ctx, r.since, visit)
}

// Previewing is what preview.New needs. The caller must call release.
func (w Wiring) Previewing() (options preview.Options, release func(), err error) {
	cfg := w.Config
	w.rehearsal = catalog.OnRealTables
	if cfg.Output.Mirror.IsSet() {
		w.rehearsal = catalog.OnNoTables // or the merge would take in all that the real mirrors lack
	}
	out, err := w.Outputs(nil)
	if err != nil {
		return options, nil, err
	}
	options = preview.Options{
		Config: cfg, PipelineOptions: w.pipeline(out, loader.Plan{Table: out.plan.Table}, nil),
		Path: out.goodPath, Catalog: out.catalog, Tables: out.goodTableNames,
	}
	rehearse(&options.PipelineOptions)
	if out.mirrorOptions != nil {
		options.Merge = func(ctx context.Context, reject func(context.Context, []mirror.Rejection) error) ([]mirror.Report, error) {
			out.mirrorOptions.Reject = reject
			out.mirrorOptions.Logger = zap.NewNop() // the reports and the rejections say it all
			return w.mirrors(out, nil).Merge(ctx)
		}
	}
	return options, out.Close, nil
}

// goodTableNames leaves out a rule's tables that have had no record.
func (o *Outputs) goodTableNames() (names []string) {
	for _, t := range o.Tables() {
		if t != o.badTable && (!t.IsRouted || t.Sink.HasStored()) {
			names = append(names, t.Name)
		}
	}
	return names
}
