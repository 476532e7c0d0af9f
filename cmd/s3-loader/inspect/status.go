package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/mirror"
)

// ShardReport is one row of the lease table.
type ShardReport struct {
	Shard string `json:"shard"`
	// State is owned, unowned, moving (to another worker), waiting (for a parent) or finished.
	State       string `json:"state"`
	Owner       string `json:"owner"`
	Checkpoint  string `json:"checkpoint"`
	SubSequence int64  `json:"subSequence"`
	// LagSeconds is the age of the oldest record past the checkpoint. It is null if Error says why.
	LagSeconds *float64 `json:"lagSeconds"`
	Error      string   `json:"error,omitempty"`
}

// StatusReport is the whole fleet's progress.
type StatusReport struct {
	Stream string        `json:"stream"`
	Table  string        `json:"table"`
	Shards []ShardReport `json:"shards"`
	// Routed has the tables that a field in output.good.table has made.
	Routed  []iceberg.RoutedTable `json:"routedTables,omitempty"`
	Mirrors []mirror.Status       `json:"mirrors,omitempty"`
}

// lagTimeout keeps one shard that does not answer from holding up the report.
const lagTimeout = 5 * time.Second

// Status reads the lease table and each shard's lag. It changes nothing.
func (d Deployment) Status(ctx context.Context) (StatusReport, error) {
	source, table := d.Source, d.Table
	report := StatusReport{Stream: d.Config.Input.BareStreamName(), Table: d.Config.Input.AppName}
	description, err := source.Describe(ctx)
	if err != nil {
		return report, err
	}
	described := time.Now()
	created, err := table.Describe(ctx)
	if errors.Is(err, checkpoint.ErrNoTable) {
		return report, fmt.Errorf("lease table %q does not exist; check input.appName, or start the loader once", report.Table)
	}
	if err != nil {
		return report, err
	}
	rows, err := table.Scan(ctx)
	if err != nil {
		return report, err
	}
	if err := table.Verify(ctx, source, description, rows); err != nil {
		return report, err
	}

	slices.SortFunc(rows, func(a, b checkpoint.Row) int { return strings.Compare(a.Shard, b.Shard) })
	index := checkpoint.ByShard(rows)
	report.Shards = make([]ShardReport, len(rows))
	var lags errgroup.Group
	lags.SetLimit(16)
	for i, row := range rows {
		line := &report.Shards[i]
		*line = ShardReport{Shard: row.Shard, State: leaseState(row, index), Owner: row.Owner.Name, Checkpoint: row.Checkpoint, SubSequence: row.Sub}
		if row.Finished() {
			line.LagSeconds = new(0.0)
			continue
		}
		lags.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, lagTimeout)
			defer cancel()
			// Arrival times are on Kinesis's clock.
			now := description.At.Add(time.Since(described))
			if lag, err := source.Lag(ctx, row.Shard, row.Start(created, d.Config.Input.InitialPosition.Timestamp), now); err != nil {
				line.Error = fault.Brief(err)
			} else {
				line.LagSeconds = new(lag.Round(time.Second).Seconds())
			}
			return nil
		})
	}
	if d.Router != nil {
		lags.Go(func() (err error) {
			report.Routed, err = d.Router.Describe(ctx)
			return err
		})
	}
	if d.Mirrors != nil {
		lags.Go(func() (err error) {
			report.Mirrors, err = d.Mirrors.Describe(ctx)
			return err
		})
	}
	err = lags.Wait()
	return report, err
}

func leaseState(row checkpoint.Row, rows map[string]checkpoint.Row) string {
	switch {
	case row.Finished():
		return "finished"
	case row.Waiting(rows):
		return "waiting"
	case row.Owner.Name == "":
		return "unowned"
	case row.Claimant.Token != "":
		return "moving"
	}
	return "owned"
}

// WriteTable writes a line for each shard, each routed table and each mirror.
func (r StatusReport) WriteTable(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SHARD\tSTATE\tOWNER\tCHECKPOINT\tLAG")
	for _, line := range r.Shards {
		lag := "unknown: " + line.Error
		if line.LagSeconds != nil {
			lag = (time.Duration(*line.LagSeconds) * time.Second).String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", line.Shard, line.State, cmp.Or(line.Owner, "-"), line.Checkpoint, lag)
	}
	if len(r.Routed) > 0 {
		fmt.Fprintln(table, "\nTABLE\tVALUES\tSTATE\tROWS\tLAST COMMIT")
	}
	for _, line := range r.Routed {
		fmt.Fprintf(table, "%s\t%q\t%s\t%d\t%s\n", line.Name, line.Values, line.State, line.Rows, timeOrDash(line.LastCommit))
	}
	writeMirrors(table, r.Mirrors)
	return table.Flush()
}

func timeOrDash(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return at.UTC().Format(time.RFC3339)
}
