package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/badrow"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/sink"
)

// RewoundTable is what a rewind asks the good table, or all the tables of a rule.
type RewoundTable interface {
	Table
	// Standings changes nothing.
	Standings(context.Context, stream.Identity) ([]sink.Standing, error)
	// CommitPassed commits the ranges that gave no rows. It retries an outage until ctx ends.
	CommitPassed(context.Context, stream.Identity) error
}

// RewindOptions are a rewind's parts.
type RewindOptions struct {
	// The plan is one that Plan.ForRewind gave.
	PipelineOptions
	To      time.Time
	BadRows BadRowChoice
	Stream  Stream
	// Leases is only asked. It is never started.
	Leases *checkpoint.Coordinator
	Table  RewoundTable
	// Rule gives the records that a rule's tables have been offered. It is nil for a single table.
	Rule func(context.Context, stream.Identity) (stream.Coverage, error)
	// Trimmed gives the time up to which the change log has been trimmed. It is nil without mirrors.
	Trimmed func(context.Context) (time.Time, error)
	// Archive is output.good.path, or empty.
	Archive string
}

// RewindSummary is what a rewind has read.
type RewindSummary struct {
	// Records counts Kinesis records.
	Records int
	// Kept counts the ranges that were left out, since the operator has said that the table has them.
	Kept int
	// Of the rejected records, Unsure are those that workers may have written no bad row for. Known are the others.
	Unsure, Known map[badrow.Cause]int
}

// Rewind is the stream as a source for the tables alone. It gives them what they lack from a time up to the checkpoints.
// It takes no lease: a table takes each record once, whoever sends it. It runs once.
type Rewind struct {
	options  RewindOptions
	pipeline *Pipeline

	mu      sync.Mutex // guards the fields below
	summary RewindSummary
	// done is how much of each shard has been read, from 0 to 1. It has the shards with any range.
	done map[string]float64
}

// NewRewind makes no call.
func NewRewind(options RewindOptions) *Rewind {
	return &Rewind{
		options: options, pipeline: NewPipeline(options.PipelineOptions), done: map[string]float64{},
		summary: RewindSummary{Unsure: map[badrow.Cause]int{}, Known: map[badrow.Cause]int{}},
	}
}

// ErrRewindStopped means that the context ended first, and that all that had been read was stored.
var ErrRewindStopped = errors.New("stopped before the end")

// Run carries out a plan. When ctx ends, what was read is stored within ShutdownTimeout.
func (r *Rewind) Run(ctx context.Context, plan *RewindPlan) error {
	var shards []ShardPlan
	r.locked(func() {
		for _, shard := range plan.Shards {
			if len(shard.Ranges) > 0 {
				shards = append(shards, shard)
				r.done[shard.ID] = 0
			}
		}
	})
	if len(shards) == 0 {
		return nil
	}
	return r.pipeline.Run(ctx, &rewinding{Rewind: r, plan: plan, shards: shards})
}

func (r *Rewind) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// Summary may be called at any time.
func (r *Rewind) Summary() (summary RewindSummary) {
	r.locked(func() {
		summary = r.summary
		summary.Unsure = maps.Clone(summary.Unsure)
		summary.Known = maps.Clone(summary.Known)
	})
	return summary
}

// Progress gives the share of the reading that is done, and says so in words. It may be called at any time.
func (r *Rewind) Progress() (share float64, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.done) == 0 {
		return 0, "finding what the tables lack"
	}
	var finished int
	for _, done := range r.done {
		share += done / float64(len(r.done))
		finished += int(done)
	}
	return share, fmt.Sprintf("%d%%, %d/%d shards, %d records", int(100*share), finished, len(r.done), r.summary.Records)
}

// rewinding is a rewind as the source of its pipeline.
type rewinding struct {
	*Rewind
	plan   *RewindPlan
	shards []ShardPlan
}

// Read fulfils Source.
func (r *rewinding) Read(stop *Stop) error {
	group, reading := errgroup.WithContext(stop.Reading)
	group.SetLimit(parallelShards)
	for _, shard := range r.shards {
		group.Go(func() error { return r.readShard(reading, shard) })
	}
	err := group.Wait()
	if err != nil && stop.Reading.Err() != nil {
		err = ErrRewindStopped
	}

	r.pipeline.Buffer.Flush(nil, 0, batching.ReasonShardEnd)
	if r.pipeline.Buffer.Wait(stop.Storing, nil) != nil {
		return fmt.Errorf("the last records read were not stored within shutdownTimeout (%s)", r.options.ShutdownTimeout)
	}
	return cmp.Or(err, r.options.Table.CommitPassed(stop.Storing, r.plan.Stream.Identity))
}

func (r *rewinding) readShard(ctx context.Context, shard ShardPlan) error {
	began := r.plan.From
	reader := gapReader{pipeline: r.pipeline, stream: r.options.Stream, table: r, pick: r.pick, moved: func(lane *gapLane) {
		share := lane.reached.Sub(began).Seconds() / max(r.plan.Stream.At.Sub(began).Seconds(), 1)
		r.locked(func() { r.done[shard.ID] = max(r.done[shard.ID], min(share, 0.99)) })
	}}
	for _, next := range shard.Ranges {
		lane := newGapLane(next.Gap, r.plan.Stream.Identity)
		err := reader.read(ctx, lane)
		if lane.trimmed || errors.Is(err, stream.ErrShardMissing) || errors.Is(err, stream.ErrPositionRejected) {
			return &fault.Mistake{
				Problem: fmt.Sprintf("records of %s left the stream before they could be read", shard.ID), Cause: err, Remedy: r.loadAdvice(),
			}
		}
		if err != nil {
			return err
		}
		if lane.kept {
			r.locked(func() { r.summary.Kept++ })
		}
	}
	r.locked(func() { r.done[shard.ID] = 1 })
	return nil
}

// MayFill fulfils Table. It waits out an outage.
func (r *rewinding) MayFill(ctx context.Context, lane batching.Lane, arrival time.Time, forgotten bool) (may bool, err error) {
	err = r.waitOut(ctx, func() error {
		may, err = r.options.Table.MayFill(ctx, lane, arrival, forgotten)
		return err
	})
	return may, err
}

// Confirm fulfils Source. There is no lease to confirm, but the bad path's labels must not claim whole stretches.
func (*rewinding) Confirm(_ context.Context, batch *batching.Batch) (*batching.Batch, error) {
	for i := range batch.Marks {
		batch.Parts[BadPathPart].Marks[i].Partial = true
	}
	return batch, nil
}

// A rewind has no lease to checkpoint or release.

func (*rewinding) Stored(*batching.Batch, time.Duration) {}
func (*rewinding) Commit([]batching.Mark)                {}
func (*rewinding) ReleaseTime() time.Duration            { return 0 }
