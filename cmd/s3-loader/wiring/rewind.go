package wiring

import (
	"errors"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/config"
	"s3-loader/loader"
	"s3-loader/loader/kcl"
)

// CheckRewindable refuses settings that give a rewind nothing to fill.
func CheckRewindable(cfg *config.Config) error {
	if cfg.Output.Good.Table != "" {
		return nil
	}
	return errors.New("rewind gives tables the records that they lack, and the settings have no output.good.table; " +
		"to write objects again, run a loader with an input.appName and an output.good.path of its own")
}

// Rewinding is all that loader.NewRewind needs, for settings that pass CheckRewindable.
// The workers maintain the tables and merge the mirrors.
func (w Wiring) Rewinding(stream *kcl.Source, out *Outputs, to time.Time, badRows loader.BadRowChoice) loader.RewindOptions {
	options := loader.RewindOptions{
		PipelineOptions: w.pipeline(out, out.plan.ForRewind(badRows), func() bool { return false }),
		To:              to, BadRows: badRows, Archive: w.Config.Output.Good.Path,
		Stream: stream.Beside(), Table: out.goodTable, Leases: checkpoint.NewCoordinator(w.LeaseTable(), stream, w.Leasing(out)),
	}
	if out.routed != nil {
		options.Rule = out.routed.OwnCoverage
		out.routed.KeepRefusals()
	}
	if mirrors := w.mirrors(out, nil); mirrors != nil {
		options.Trimmed = mirrors.TrimmedThrough
	}
	return options
}
