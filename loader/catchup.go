package loader

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

var catchUpBackoff = retry.Backoff{Min: time.Second, Max: 30 * time.Second}

// catchUp gives the table the records that other workers checkpointed without it. It reads beside
// the shard's own reader, so the archive does not wait. It returns once all that it read is stored.
func (r *leaseHolder) catchUp(ctx context.Context, s *shard) {
	r.locked(func() { s.status.CatchUp.Moved = time.Now() })
	defer r.locked(func() { s.status.CatchUp = CatchUpStatus{} })

	failed := func(err error) {
		r.locked(func() { s.status.CatchUp.Err = err })
		level := zap.WarnLevel
		if fault.IsMistake(err) {
			level = zap.ErrorLevel
		}
		r.options.Log.Log(level, "cannot give the table its missing records yet; new ones are loaded meanwhile",
			zap.String("shard", s.Shard()), zap.Error(err))
	}
	err := catchUpBackoff.Do(ctx, func() error {
		gaps, err := r.options.Leases.Gaps(ctx, s.Lease)
		if err != nil {
			return err
		}
		for _, gap := range gaps {
			if err := r.fill(ctx, s, gap); err != nil {
				return err
			}
		}
		return nil
	}, failed)
	if err == nil {
		s.TableCaughtUp()
	}
}

// fill reads one gap, of a shard or of its ancestor, and waits until it is stored.
func (r *leaseHolder) fill(ctx context.Context, s *shard, gap checkpoint.Gap) error {
	log := r.options.Log.With(zap.String("shard", gap.Shard))
	unlessGone := func(err error) error {
		if errors.Is(err, stream.ErrShardMissing) || errors.Is(err, stream.ErrPositionRejected) {
			log.Warn("Kinesis no longer has a stretch that the table may lack", zap.Error(err))
			return nil
		}
		return err
	}
	if !gap.WidenTo.IsZero() {
		first, err := firstOf(ctx, r.options.GapStream, gap)
		if err != nil || first.Sequence == "" {
			return unlessGone(err)
		}
		gap.From.Time = gap.WidenTo
	}

	reader := gapReader{
		pipeline: r.pipeline, stream: r.options.GapStream, table: r.options.Table,
		pick: func(_ *gapLane, output *decode.Output) error {
			output.Keep(neededForCatchUp)
			return nil
		},
		moved: func(*gapLane) { r.locked(func() { s.status.CatchUp = CatchUpStatus{Moved: time.Now()} }) },
	}
	lane := newGapLane(gap, s.Stream())
	stopped := reader.read(ctx, lane)
	r.pipeline.Buffer.Flush(lane, r.flushDelay(), batching.ReasonHandOver)
	if err := r.pipeline.Buffer.Wait(r.Storing, lane); err != nil {
		return err
	}
	if lane.trimmed && lane.NotBefore.IsZero() {
		log.Warn("a stretch that the table may lack begins before the stream's retention; only what is left of it was read")
	}
	if lane.count > 0 {
		log.Info("gave the table records that were checkpointed without it", zap.Int("records", lane.count))
	}
	return unlessGone(stopped)
}

// neededForCatchUp picks the items of a gap that must be stored. The paths and the bad stream have its records already,
// except for a bad row that the table caused: no worker without the table has written that.
func neededForCatchUp(outcome *decode.Outcome, part int) bool {
	switch part {
	case TablePart, BadTablePart:
		return true
	case ObjectsPart:
		return false
	}
	return outcome.TableCaused
}
