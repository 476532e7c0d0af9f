package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/mirror"
)

// StatusReport is the whole fleet's progress.
type StatusReport struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	Stream  string  `json:"stream"`
	Table   string  `json:"table"`
	// RetentionLeftSeconds is how long the stream will keep the oldest record that is not stored. It is null if some lag is unknown.
	RetentionSeconds     float64  `json:"retentionSeconds"`
	RetentionLeftSeconds *float64 `json:"retentionLeftSeconds"`

	Shards       []ShardReport       `json:"shards"`
	Destinations []DestinationReport `json:"destinations"`
	// Routed has the tables that a field in output.good.table has made.
	Routed  []iceberg.RoutedTable `json:"routedTables,omitempty"`
	Mirrors []mirror.Status       `json:"mirrors,omitempty"`
}

// The states of a lease.
const (
	owned     = "owned"
	unowned   = "unowned"
	abandoned = "abandoned" // by an owner that no longer renews it
	moving    = "moving"    // to another worker
	waiting   = "waiting"   // for a parent
	finished  = "finished"
)

// ShardReport is one row of the lease table.
type ShardReport struct {
	Shard string `json:"shard"`
	State string `json:"state"`
	Owner string `json:"owner"`
	// OwnerProblem is why the owner is unhealthy or, if it is gone, why it last was.
	OwnerProblem string `json:"ownerProblem,omitempty"`
	Checkpoint   string `json:"checkpoint"`
	SubSequence  int64  `json:"subSequence"`
	// LagSeconds is the age of the oldest record past the checkpoint. It is null if Error says why.
	LagSeconds *float64 `json:"lagSeconds"`
	Error      string   `json:"error,omitempty"`
	// MayHaveExpired says that records after the checkpoint may have left the stream unread.
	MayHaveExpired bool `json:"mayHaveExpired,omitempty"`

	// worker tells apart two owners of one name.
	worker checkpoint.Worker
}

// DestinationReport is one place where records or bad rows go.
type DestinationReport struct {
	// Setting is empty for one that only the lease rows name.
	Setting string `json:"setting"`
	Address string `json:"address"`
	State   string `json:"state"`
	// Size is nil unless it is a table that exists.
	*iceberg.Size
}

// lagTimeout keeps one shard that does not answer from holding up the report.
const lagTimeout = 5 * time.Second

// Status watches the lease table, and reads each shard's lag and the tables. It changes nothing.
func (d Deployment) Status(ctx context.Context) (StatusReport, error) {
	input := d.Config.Input
	report := StatusReport{Stream: input.BareStreamName(), Table: input.AppName}
	description, err := d.Source.Describe(ctx)
	if err != nil {
		return report, err
	}
	described := time.Now()
	created, err := d.Table.Describe(ctx)
	if errors.Is(err, checkpoint.ErrNoTable) {
		return report, fmt.Errorf("lease table %q does not exist; check input.appName, or start the loader once", report.Table)
	}
	if err != nil {
		return report, err
	}
	survey, err := d.Table.Survey(ctx, input.LeaseDuration)
	if err != nil {
		return report, err
	}
	rows := survey.Rows
	if err := d.Table.Verify(ctx, d.Source, description, rows); err != nil {
		return report, err
	}

	slices.SortFunc(rows, func(a, b checkpoint.Row) int { return strings.Compare(a.Shard, b.Shard) })
	report.Shards = shardReports(survey)
	var reads errgroup.Group
	reads.SetLimit(16)
	for i, row := range rows {
		line := &report.Shards[i]
		if row.Finished() {
			line.LagSeconds = new(0.0)
			continue
		}
		reads.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, lagTimeout)
			defer cancel()
			// Arrival times are on Kinesis's clock.
			now := description.At.Add(time.Since(described))
			if lag, err := d.Source.Lag(ctx, row.Shard, row.Start(created, input.InitialPosition.Timestamp), now); err != nil {
				line.Error = fault.Brief(err)
			} else {
				line.LagSeconds = new(lag.Round(time.Second).Seconds())
				// A quiet shard's checkpoint expires too, with no harm done.
				line.MayHaveExpired = !stream.StillHolds(row.QuietAt, description.Retention) && d.Source.HasExpired(ctx, row.Shard, row.Position())
			}
			return nil
		})
	}
	// An outage of the catalog must not hide the rest.
	var unread error
	reads.Go(func() error {
		report.Destinations = d.destinationReports(ctx, survey)
		unread = d.describeMore(ctx, &report)
		return nil
	})
	_ = reads.Wait() // none fails
	report.noteRetention(description.Retention)
	report.judge(unread)
	return report, ctx.Err()
}

func shardReports(survey checkpoint.Survey) []ShardReport {
	index := checkpoint.ByShard(survey.Rows)
	reports := make([]ShardReport, len(survey.Rows))
	for i, row := range survey.Rows {
		line := ShardReport{Shard: row.Shard, State: owned, Owner: row.Owner.Name, Checkpoint: row.Checkpoint, SubSequence: row.Sub}
		line.worker = row.Owner
		switch {
		case row.Finished():
			line.State = finished
		case row.Waiting(index):
			line.State = waiting
		case row.Owner.Name == "":
			line.State = unowned
		case survey.Abandoned[row.Shard]:
			line.State = abandoned
		case row.Claimant.Token != "":
			line.State = moving
		}
		if row.OwnerOutputs != nil {
			line.OwnerProblem = row.OwnerOutputs.Problem
		}
		reports[i] = line
	}
	return reports
}

// describeMore adds the routed tables and the mirrors.
func (d Deployment) describeMore(ctx context.Context, report *StatusReport) (err error) {
	ctx, cancel := context.WithTimeout(ctx, mirrorsTimeout)
	defer cancel()
	if d.Router != nil {
		report.Routed, err = d.Router.Describe(ctx)
	}
	if d.Mirrors != nil && err == nil {
		report.Mirrors, err = d.Mirrors.Describe(ctx)
	}
	return err
}

// destinationReports gives the destinations of the settings, the good ones first, and then any that only the rows name.
func (d Deployment) destinationReports(ctx context.Context, survey checkpoint.Survey) (reports []DestinationReport) {
	output, bound := d.Config.Output, survey.Bound()
	for _, report := range []DestinationReport{
		{Setting: "output.good.path", Address: output.Good.Path}, {Setting: goodTable, Address: output.Good.Table},
		{Setting: "output.bad.path", Address: output.Bad.Path}, {Setting: "output.bad.table", Address: output.Bad.Table},
		{Setting: "output.bad.streamName", Address: output.Bad.StreamName},
	} {
		if report.Address == "" {
			continue
		}
		name, isGood := d.Names[report.Setting]
		switch behind := survey.Behind(name); {
		case !isGood:
			report.State = "for bad rows"
		case !slices.Contains(bound, name):
			report.State = "nothing stored from the stream yet"
		case report.Setting == goodTable && behind > 0:
			report.State = "must catch up on " + terminal.Count(behind, "shard")
		default:
			report.State = "stored up to the checkpoints"
		}
		bound = slices.DeleteFunc(bound, func(other string) bool { return other == name })
		d.addSize(ctx, &report)
		reports = append(reports, report)
	}
	for _, name := range bound {
		reports = append(reports, DestinationReport{Address: name, State: "the checkpoints stand for it, but these settings lack it"})
	}
	return reports
}

func (d Deployment) addSize(ctx context.Context, report *DestinationReport) {
	at := slices.IndexFunc(d.IcebergTables, func(t IcebergTable) bool { return t.Setting == report.Setting })
	if at < 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lagTimeout)
	defer cancel()
	var err error
	switch report.Size, err = d.IcebergTables[at].Size(ctx); {
	case err != nil:
		report.State = "unknown: " + fault.Brief(err)
	case report.Size == nil:
		report.State = "absent"
	}
}

func (r *StatusReport) noteRetention(retention time.Duration) {
	r.RetentionSeconds = retention.Seconds()
	if r.expiredShards() > 0 {
		r.RetentionLeftSeconds = new(0.0)
	} else if lag, isKnown := r.worstLag(); isKnown {
		r.RetentionLeftSeconds = new(max(retention-lag, 0).Seconds())
	}
}

func (r *StatusReport) worstLag() (worst time.Duration, isKnown bool) {
	for _, shard := range r.Shards {
		if shard.LagSeconds == nil {
			return 0, false
		}
		worst = max(worst, durationOf(*shard.LagSeconds))
	}
	return worst, len(r.Shards) > 0
}

func durationOf(seconds float64) time.Duration { return time.Duration(seconds) * time.Second }
