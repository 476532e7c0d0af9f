package wiring

import (
	"context"
	"fmt"

	"s3-loader/config"
	"s3-loader/internal/scrub"
	"s3-loader/loader"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/mirror"
)

// mirrors gives nil if the settings ask for none. leads says which source tables this process merges, and nil means all.
func (w Wiring) mirrors(out *Outputs, leads func(source string) bool) *mirror.Mirrors {
	if out.mirrorOptions == nil {
		return nil
	}
	options := *out.mirrorOptions
	options.Leads = leads
	return mirror.New(out.catalog, options)
}

// mirrorOptions lack only Leads.
func (w Wiring) mirrorOptions(out *Outputs) (*mirror.Options, error) {
	cfg, settings := w.Config, w.Config.Output.Mirror
	log, err := out.catalog.Identifier(cfg.Output.Good.Table)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", goodTableSetting, err)
	}
	names, err := mirror.ParseNames(settings.Table)
	if err == nil {
		_, err = out.catalog.Identifier(names.Example())
	}
	if err != nil {
		return nil, fmt.Errorf("output.mirror.table: %w", err)
	}
	overrides, err := mirrorOverrides(settings.Tables)
	if err != nil {
		return nil, fmt.Errorf("output.mirror.tables: %w", err)
	}
	reject, err := w.mirrorReject(out)
	if err != nil {
		return nil, err
	}
	scrubbing := cfg.Scrubbing()
	return &mirror.Options{
		Log: log, Names: names, Mode: mirror.Mode(settings.Mode), Interval: settings.Interval, Retention: settings.Retention,
		Overrides: overrides, MaxTables: settings.MaxTables, MaxColumns: cfg.Output.Good.MaxColumns, TimeZone: cfg.Records.Zone(),
		IsDropped:   func(column string) bool { return scrubbing.AppliesToColumn(scrub.Drop, column) },
		IsHashed:    func(column string) bool { return scrubbing.AppliesToColumn(scrub.Hash, column) },
		HashKey:     scrubbing.Mark().Key,
		Reject:      reject,
		Maintenance: w.maintenance(), Observe: w.Monitor.Merged, Logger: w.Log, Now: w.Now,
	}, nil
}

// mirrorReject has sinks of its own, so that the pipeline never waits for a merger.
func (w Wiring) mirrorReject(out *Outputs) (func(context.Context, []mirror.Rejection) error, error) {
	path, stream, err := w.plainBadSinks(out, func(setting, _ string) sink.Observer { return w.Monitor.ForMirrors(setting) })
	if err != nil {
		return nil, err
	}
	rejecter := loader.Rejecter{
		Plan: loader.Plan{BadStream: stream}, Version: w.Version, Scrubbing: w.Config.Scrubbing(),
		Now: w.Now, Stored: w.Monitor.Rejected,
	}
	if path != nil {
		rejecter.Plan.BadPath = path
	}
	if out.badTable != nil {
		rejecter.Plan.BadTable = out.badTable.Sink.ForMirrors(w.Monitor.ForMirrors(badTableSetting))
	}
	return func(ctx context.Context, rejections []mirror.Rejection) error {
		converted := make([]loader.Rejection, len(rejections))
		for i, rejection := range rejections {
			converted[i] = loader.Rejection(rejection)
		}
		return rejecter.Store(ctx, converted)
	}, nil
}

func mirrorOverrides(entries []config.MirrorTable) (overrides []mirror.Override, _ error) {
	for _, entry := range entries {
		types, err := parseColumnTypes(entry.ColumnTypes)
		if err != nil {
			return nil, err
		}
		overrides = append(overrides, mirror.Override{
			Match: entry.Match, Key: entry.Key, PartialImages: entry.PartialImages, PartitionBy: entry.PartitionBy,
			ColumnTypes: types, Skip: entry.Skip, ReloadedAt: entry.ReloadedAt,
		})
	}
	return overrides, nil
}
