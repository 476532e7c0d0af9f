package loader

import (
	"context"
	"fmt"
	"slices"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// A rewind reads records that workers have judged before, and may judge them otherwise. A bad table leaves out
// the rows that it has, so it gets them all. The bad path and the bad stream cannot, so they get none unless the operator says so.

// BadRowChoice is what to do with a bad row that the bad path and the bad stream may or may not have.
type BadRowChoice string

const (
	// AskAboutBadRows gives them none. Without a bad table, the rewind stops before such a row.
	AskAboutBadRows BadRowChoice = ""
	// SkipBadRows says that they have the rows, and WriteBadRows that they lack them.
	SkipBadRows  BadRowChoice = "skip"
	WriteBadRows BadRowChoice = "write"
)

// ForRewind leaves out the destinations that a rewind stores nothing in.
func (p Plan) ForRewind(choice BadRowChoice) Plan {
	if p.Objects != nil {
		p.Objects = judgeOnly{p.Objects}
	}
	if choice != WriteBadRows {
		p.BadPath, p.BadStream = nil, nil
	}
	return p
}

// judgeOnly encodes and never stores. A record that the path rejects must stay out of the table, as it does for a worker.
type judgeOnly struct{ sink.Destination }

func (judgeOnly) Stage(context.Context, *batching.Part) error { return nil }
func (judgeOnly) Store(context.Context, *batching.Part) error { return nil }

// pick keeps the table's rows, and the bad rows that a destination may lack.
func (r *rewinding) pick(lane *gapLane, output *decode.Output) error {
	isJudged := func(outcome *decode.Outcome) bool {
		return outcome.TableCaused && r.wasJudged(lane.Shard(), output.Units[outcome.Unit].Position, outcome.Cause)
	}
	isUnsure := func(outcome *decode.Outcome) bool {
		arrival := output.Units[outcome.Unit].Arrival
		mayBeNew := outcome.TableCaused || outcome.Cause.DependsOnLimits() || !r.plan.reach.WasRead(arrival)
		return mayBeNew && !isJudged(outcome) && !r.plan.reach.WillBeRead(arrival)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range output.Outcomes {
		outcome := &output.Outcomes[i]
		switch {
		case outcome.Cause == "":
		case !isUnsure(outcome):
			r.summary.Known[outcome.Cause]++
		case r.options.Plan.BadTable == nil && r.options.BadRows == AskAboutBadRows:
			return askAboutBadRows(lane.Shard(), &output.Units[outcome.Unit], outcome.Cause)
		default:
			r.summary.Unsure[outcome.Cause]++
		}
	}
	r.summary.Records += len(output.Units)
	output.Keep(func(outcome *decode.Outcome, part int) bool {
		switch part {
		case TablePart:
			return true
		case ObjectsPart:
			return false
		case BadTablePart:
			return !isJudged(outcome)
		}
		return isUnsure(outcome)
	})
	return nil
}

// wasJudged reports whether a record that a rule was given before, and now rejects, needs no new bad row. It has one, or is in its table.
//
// That is so if no table has lost its range. It is also so if the record now gets no table: the positions of the
// table that it belongs in then do not move, so a later rewind still loads it if it is missing.
func (r *rewinding) wasJudged(shard string, at stream.Position, cause badrow.Cause) bool {
	if !r.plan.judged[shard].Contains(at) {
		return false
	}
	if cause == badrow.CauseTableRefused || cause == badrow.CauseNoTableName {
		return true
	}
	return !slices.ContainsFunc(r.plan.Tables, func(table sink.Standing) bool { return !table.Shards[shard].Contains(at) })
}

func askAboutBadRows(shard string, unit *batching.Unit, cause badrow.Cause) error {
	return &fault.Mistake{
		Problem: fmt.Sprintf("record %s of %s, which arrived at %s, is rejected (%s), and with no output.bad.table "+
			"there is no telling whether it has a bad row already", unit.Position.Sequence, shard, timeText(unit.Arrival), cause),
		Remedy: "add --bad-rows=skip if workers have offered these records to the table under the same settings, as before a rollback or a drop, " +
			"or --bad-rows=write if the table or its settings are new to them",
	}
}
