package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/sink"
)

// parallelShards is how many shards a rewind reads at once.
const parallelShards = 64

// RewindPlan is what a rewind would read.
type RewindPlan struct {
	Stream stream.Description
	// From is the time that was asked for, rounded down to the minute, where one of the archive's stretches begins.
	From time.Time
	// HasCheckpoints is false if no worker has started. The rewind then reads up to the present.
	HasCheckpoints bool
	// Shards are all that the stream lists.
	Shards []ShardPlan
	Tables []sink.Standing

	reach *checkpoint.Reach
	// judged is the records that a rule has been given. It is nil for a single table.
	judged map[string]stream.Set
}

// ShardPlan is the ranges of one shard that are to be read, in order.
type ShardPlan struct {
	ID     string
	Ranges []RewindRange
}

// RewindRange is a gap, with its first record.
type RewindRange struct {
	checkpoint.Gap
	// First has no data. Its Sequence is empty if the gap is only a hole in the positions, with no record in it.
	First stream.Record
}

// Records is the range from its first record on. It is empty if there is none.
func (r RewindRange) Records() stream.Set {
	if r.First.Sequence == "" {
		return nil
	}
	after := stream.Position{Sequence: r.First.Sequence, Sub: -1}
	if r.From.After.Compare(after) > 0 {
		after = r.From.After // the gap begins inside an aggregate
	}
	return stream.Set{{After: after, Last: r.Until}}
}

// MayBeIn reports whether a table may have the range's records although its positions lack them.
// The operator is then asked, or has been.
func (r RewindRange) MayBeIn(table sink.Standing) bool {
	return table.Exists && r.First.Sequence != "" && table.MayHave(r.First.Arrival, r.Forgotten)
}

// Plan finds what the tables lack, and changes nothing. It waits out an outage. A Mistake says why the rewind is refused.
func (r *Rewind) Plan(ctx context.Context) (plan *RewindPlan, err error) {
	err = r.waitOut(ctx, func() error {
		plan, err = r.tryPlan(ctx)
		return err
	})
	return plan, err
}

func (r *Rewind) waitOut(ctx context.Context, try func() error) error {
	return startBackoff.WaitOut(ctx, try, func(err error) { r.options.Log.Warn("cannot go on yet; trying again", zap.Error(err)) })
}

func (r *Rewind) tryPlan(ctx context.Context) (*RewindPlan, error) {
	reach, err := r.findReach(ctx)
	if err != nil {
		return nil, err
	}
	plan := &RewindPlan{Stream: reach.Stream(), From: r.from(), HasCheckpoints: reach.HasRows(), reach: reach}
	// The positions are read after the checkpoints, so they have all that the workers have stored up to those.
	if plan.Tables, err = r.options.Table.Standings(ctx, plan.Stream.Identity); err != nil {
		return nil, err
	}
	if r.options.Rule != nil {
		judged, err := r.options.Rule(ctx, plan.Stream.Identity)
		if err != nil {
			return nil, err
		}
		plan.judged = judged.Shards
	}
	hadEarlierStream := slices.ContainsFunc(plan.Tables, func(t sink.Standing) bool { return t.HasEarlierStream })
	if created := plan.Stream.Created; hadEarlierStream && r.options.To.Before(created) {
		return nil, &fault.Mistake{
			Problem: fmt.Sprintf("stream %q was deleted and made again at %s, so it has no record from before then", plan.Stream.Name(), timeText(created)),
			Remedy:  fmt.Sprintf("rewind to %s or later; for earlier records, %s", timeText(created.Add(time.Second)), r.loadAdvice()),
		}
	}

	plan.Shards = make([]ShardPlan, len(plan.Stream.Shards))
	group, probing := errgroup.WithContext(ctx)
	group.SetLimit(parallelShards)
	for i, shard := range plan.Stream.Shards {
		plan.Shards[i].ID = shard.ID
		group.Go(func() (err error) {
			plan.Shards[i].Ranges, err = r.planShard(probing, plan, shard.ID)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return plan, r.checkMirrors(ctx, plan)
}

func (r *Rewind) from() time.Time { return r.options.To.Truncate(time.Minute) }

// findReach gives checkpoints that have passed all that was in the table when the rewind began.
func (r *Rewind) findReach(ctx context.Context) (*checkpoint.Reach, error) {
	look := func() (*checkpoint.Reach, error) {
		reach, err := r.options.Leases.Reach(ctx)
		if errors.Is(err, checkpoint.ErrRemade) {
			return nil, &fault.Mistake{
				Problem: err.Error(),
				Remedy:  "start a worker, which begins on the new stream; for the old stream's records, " + r.loadAdvice(),
			}
		}
		if err != nil {
			return nil, err
		}
		return reach, r.checkRetention(reach.Stream())
	}
	reach, err := look()
	if err == nil {
		err = r.options.Leases.AwaitCheckpoints(ctx, reach)
	}
	if err != nil {
		return nil, err
	}
	return look()
}

// checkRetention refuses a time whose records may have expired.
func (r *Rewind) checkRetention(description stream.Description) error {
	oldest := description.At.Add(-description.Retention)
	if description.Created.After(oldest) {
		// Nothing has expired yet, so allow a rewind by the whole retention, although its time is rounded down.
		oldest = oldest.Add(-2 * time.Minute)
	}
	if !r.from().Before(oldest) {
		return nil
	}
	// The advice must still hold when it is followed.
	safe := description.At.Add(10*time.Minute - description.Retention).Truncate(time.Minute)
	return &fault.Mistake{
		Problem: fmt.Sprintf("stream %q keeps records for %.0f hours, so it no longer holds those of %s",
			description.Name(), description.Retention.Hours(), timeText(r.from())),
		Remedy: fmt.Sprintf("rewind to %s or later; for earlier records, %s", timeText(safe), r.loadAdvice()),
	}
}

func (r *Rewind) loadAdvice() string {
	if r.options.Archive == "" {
		return "run s3-loader load on any files that have them"
	}
	return "run s3-loader load --config FILE " + r.options.Archive
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (r *Rewind) planShard(ctx context.Context, plan *RewindPlan, id string) (ranges []RewindRange, _ error) {
	first, err := firstOf(ctx, r.options.Stream, checkpoint.Since(id, plan.From))
	if err != nil || first.Sequence == "" {
		return nil, err
	}
	start := stream.Position{Sequence: first.Sequence, Sub: -1}
	if err := r.checkSettled(plan, id, start); err != nil {
		return nil, err
	}

	// Any record may belong in a routed table that is gone, or that is yet to be made. So all are read, and each table takes what it lacks.
	var given stream.Set
	if r.options.Rule == nil {
		given = plan.Tables[0].Shards[id]
	}
	for _, gap := range plan.reach.Gaps(id, start, given) {
		next := RewindRange{Gap: gap}
		if next.First, err = firstOf(ctx, r.options.Stream, gap); err != nil {
			return nil, err
		}
		next.Forgotten = slices.ContainsFunc(plan.Tables, next.mayBeUnaccountedIn)
		if next.First.Sequence != "" || gap.Until.Sub < 0 {
			ranges = append(ranges, next)
		}
	}
	return ranges, nil
}

// mayBeUnaccountedIn reports whether the range begins before a table's positions do, and the table has since gained
// rows that no position stands for. Another loader may have given it these very records.
func (r RewindRange) mayBeUnaccountedIn(table sink.Standing) bool {
	given := table.Shards[r.Shard]
	isHead := len(given) == 0 || r.From.After.Compare(given[0].After) < 0
	return isHead && r.First.Sequence != "" && r.First.Arrival.Before(table.Unaccounted)
}

const releaseAdvice = "If that cannot finish, s3-loader positions --release lets the rewind go on, which repeats the lines that were loaded"

// checkSettled refuses to pass over records that a table's positions claim, and that it may lack.
func (r *Rewind) checkSettled(plan *RewindPlan, id string, start stream.Position) error {
	reachesStart := func(set stream.Set) bool { return len(set) > 0 && set[len(set)-1].Last.Compare(start) > 0 }
	for _, table := range plan.Tables {
		if reachesStart(table.Doubtful[id]) {
			return table.Doubt
		}
		if reachesStart(table.Reserved[id]) {
			return &fault.Mistake{
				Problem: fmt.Sprintf("a load of the archive has begun to give table %s records of %s, and has not finished", table.Table, id),
				Remedy:  "wait for it or, if it was stopped, " + r.loadAdvice() + ". " + releaseAdvice,
			}
		}
	}
	return nil
}

// checkMirrors refuses changes that are older than some which have left the change log.
func (r *Rewind) checkMirrors(ctx context.Context, plan *RewindPlan) error {
	if r.options.Trimmed == nil {
		return nil
	}
	trimmed, err := r.options.Trimmed(ctx)
	isTooOld := func(r RewindRange) bool { return r.First.Sequence != "" && !r.First.Arrival.After(trimmed) }
	hasTooOld := func(shard ShardPlan) bool { return slices.ContainsFunc(shard.Ranges, isTooOld) }
	if err != nil || !slices.ContainsFunc(plan.Shards, hasTooOld) {
		return err
	}
	return &fault.Mistake{
		Problem: fmt.Sprintf("the change log has been trimmed up to %s, so the mirrors cannot place the earlier changes that it lacks", timeText(trimmed)),
		Remedy: fmt.Sprintf("rewind to %s or later, and reload any source table whose mirror lacks earlier changes",
			timeText(trimmed.Truncate(time.Minute).Add(time.Minute))),
	}
}
