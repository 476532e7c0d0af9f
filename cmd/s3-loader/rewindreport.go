package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/internal/badrow"
	"s3-loader/loader"
	"s3-loader/sink"
)

// printScope says which part of the stream a plan is about.
func (j *rewindJob) printScope(plan *loader.RewindPlan) {
	end := "the checkpoints"
	if !plan.HasCheckpoints {
		end = fmt.Sprintf("the present, since no worker has started with input.appName %q", j.Config.Input.AppName)
	}
	fmt.Fprintf(j.out, "stream:   %s, from %s up to %s\n", plan.Stream.Name(), plan.From.UTC().Format(time.RFC3339), end)
	if created := plan.Stream.Created; j.to.Before(created) {
		fmt.Fprintf(j.out, "note:     the stream was made at %s; only s3-loader load can give the tables earlier records\n",
			created.UTC().Format(time.RFC3339))
	}
}

// printPlan has a line for each range that a table lacks.
func (j *rewindJob) printPlan(plan *loader.RewindPlan) error {
	j.printScope(plan)
	tables := plan.Tables
	if j.Config.Output.Good.IsRouted() {
		fmt.Fprintln(j.out, "note:     with a table for each value, every record is read. A range may hold no record for the table that lacks it")
		tables = append(slices.Clone(tables), sink.Standing{Table: "any new table"})
	}
	columns := tabwriter.NewWriter(j.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "\nTABLE\tSHARD\tACTION\tFIRST ARRIVAL\tAFTER\tLAST")
	var mayAsk bool
	for _, table := range tables {
		for _, shard := range plan.Shards {
			printLacking(columns, table, shard)
			mayAsk = mayAsk || slices.ContainsFunc(shard.Ranges, func(r loader.RewindRange) bool { return r.MayBeIn(table) })
		}
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	if mayAsk {
		fmt.Fprintln(j.out, "\nA table may have got some of these records from load, or from another writer. "+
			"The rewind stops and asks, unless s3-loader positions --keep has answered.")
	}
	_, err := fmt.Fprintln(j.out, "\nThis was a dry run, and nothing was written.")
	return err
}

func printLacking(columns io.Writer, table sink.Standing, shard loader.ShardPlan) {
	var lacks bool
	for _, r := range shard.Ranges {
		action := "load"
		switch {
		case !table.Exists:
			action = "create and load"
		case r.MayBeIn(table):
			action = "ask"
		}
		for _, in := range r.Records().Minus(table.Shards[shard.ID]) {
			// Only the first record of a whole range has been looked at.
			arrival := "-"
			if in.After == r.Records()[0].After {
				arrival = r.First.Arrival.UTC().Format(time.RFC3339)
			}
			last := in.Last.String()
			switch {
			case in.Last != r.Until || !r.IsOpenEnded():
			case r.Before.IsZero():
				last = "the shard's end"
			default:
				last = "before " + r.Before.UTC().Format(time.RFC3339)
			}
			fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\t%s\n", table.Table, shard.ID, action, arrival, in.After, last)
			lacks = true
		}
	}
	if !lacks {
		fmt.Fprintf(columns, "%s\t%s\tnothing\t-\t-\t-\n", table.Table, shard.ID)
	}
}

func (j *rewindJob) printSummary(plan *loader.RewindPlan, summary loader.RewindSummary, tables []*wiring.Table, took time.Duration) {
	j.printScope(plan)
	fmt.Fprintf(j.out, "records:  %d read again\n", summary.Records)
	if summary.Kept > 0 {
		fmt.Fprintf(j.out, "kept:     %d ranges were left out, since s3-loader positions --keep said that the table has them\n", summary.Kept)
	}
	if len(summary.Known) > 0 {
		fmt.Fprintf(j.out, "rejected: %s, which workers have dealt with before\n", countsByCause(summary.Known))
	}
	if summary.Known[badrow.CauseTableRefused] > 0 {
		fmt.Fprintln(j.out, "note:     a refused table stays owed any records that it lacks; once it is allowed, rewind again")
	}
	if len(summary.Unsure) > 0 {
		fmt.Fprintf(j.out, "rejected: %s, perhaps for the first time; %s\n", countsByCause(summary.Unsure), j.fateOfBadRows())
	}
	for _, t := range tables {
		stats := t.Sink.Stats()
		fmt.Fprintf(j.out, "table:    %s gained %d rows", t.Name, stats.Rows)
		if stats.SkippedRows > 0 {
			fmt.Fprintf(j.out, ", and had %d more already", stats.SkippedRows)
		}
		fmt.Fprintln(j.out)
	}
	if j.Config.Output.Mirror.IsSet() && summary.Records > 0 {
		fmt.Fprintln(j.out, "mirrors:  the workers merge the changes that the log has gained")
	}
	fmt.Fprintf(j.out, "time:     %s\n", took.Round(100*time.Millisecond))
}

// fateOfBadRows says where the bad rows went that may be new.
func (j *rewindJob) fateOfBadRows() string {
	bad := j.Config.Output.Bad
	var fates []string
	if bad.Table != "" {
		fates = append(fates, bad.Table+" has a bad row for each")
	}
	verb := " got none"
	if j.badRows == loader.WriteBadRows {
		verb = " got a bad row for each"
	}
	if bad.Path != "" {
		fates = append(fates, "the bad path"+verb)
	}
	if bad.StreamName != "" {
		fates = append(fates, "the bad stream"+verb)
	}
	return cmp.Or(strings.Join(fates, ", and "), "the settings keep no bad rows")
}

// countsByCause is as in "3 (invalid_json 2, invalid_utf8 1)".
func countsByCause(counts map[badrow.Cause]int) string {
	var total int
	var each []string
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		total += counts[cause]
		each = append(each, fmt.Sprintf("%s %d", cause, counts[cause]))
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(each, ", "))
}
