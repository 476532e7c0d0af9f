package loader

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/record"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

var (
	catchUpBackoff = retry.Backoff{Min: time.Second, Max: 30 * time.Second}

	errGapRead = errors.New("the gap has been read")
)

// gapLane is the buffer's lane for records that only the table lacks. It needs no lease and moves
// no checkpoint, since a table takes each record once, whoever sends it.
type gapLane struct {
	checkpoint.Gap
	source   stream.Identity
	decoding decoding
	// count is of the Kinesis records that have been appended.
	count int
}

func (g *gapLane) Shard() string           { return g.Gap.Shard }
func (g *gapLane) Stream() stream.Identity { return g.source }

// catchUp gives the table the records that other workers checkpointed without it. It reads beside
// the shard's own reader, so the archive does not wait. It returns once all that it read is stored.
func (r *run) catchUp(ctx context.Context, lease *checkpoint.Lease) {
	log := r.options.Log.With(zap.String("shard", lease.Shard()))
	err := catchUpBackoff.Do(ctx, func() error {
		gaps, err := r.options.Leases.Gaps(ctx, lease)
		if err != nil {
			return err
		}
		for _, gap := range gaps {
			lane := &gapLane{Gap: gap, source: lease.Stream(), decoding: decoding{shard: gap.Shard, buffered: gap.From.After}}
			if err := r.fill(ctx, lane); err != nil {
				return err
			}
		}
		return nil
	}, func(err error) {
		log.Warn("cannot give the table its missing records yet; trying again", zap.Error(err))
	})
	if err == nil {
		lease.TableCaughtUp()
	}
}

// fill reads one gap, and sees it stored.
func (r *run) fill(ctx context.Context, lane *gapLane) error {
	stopped := r.options.GapSource.Read(ctx, lane.Shard(), lane.From, func(fetch stream.Fetch) error {
		return r.acceptGap(ctx, lane, fetch)
	})
	lane.decoding.endJob()
	r.options.Buffer.Flush(lane, r.flushDelay(), batching.ReasonHandOver)
	if err := r.options.Buffer.Wait(r.storing, lane); err != nil {
		return err
	}
	log := r.options.Log.With(zap.String("shard", lane.Shard()))
	if lane.count > 0 {
		log.Info("gave the table records that were checkpointed without it", zap.Int("records", lane.count))
	}
	switch {
	case errors.Is(stopped, errGapRead), errors.Is(stopped, stream.ErrShardEnded):
		return nil
	case errors.Is(stopped, stream.ErrShardMissing), errors.Is(stopped, stream.ErrPositionRejected):
		log.Warn("Kinesis no longer has a stretch that the table may lack", zap.Error(stopped))
		return nil
	}
	return stopped
}

// acceptGap buffers the part of a fetch that lies in the gap, and returns errGapRead after the last.
func (l *Loader) acceptGap(ctx context.Context, lane *gapLane, fetch stream.Fetch) error {
	if fetch.Trimmed {
		l.options.Log.Warn("a stretch that the table may lack begins before the stream's retention; reading what is left of it",
			zap.String("shard", lane.Shard()))
	}
	beyond := slices.IndexFunc(fetch.Records, func(r stream.Record) bool {
		return stream.Position{Sequence: r.Sequence}.Compare(lane.Until) > 0
	})
	if beyond >= 0 {
		fetch.Records = fetch.Records[:beyond]
	}
	err := l.decode(ctx, &lane.decoding, fetch, func(units []record.Unit) error {
		lane.count += len(units)
		return l.options.Buffer.Append(ctx, lane, forTablesOnly(units))
	})
	if err != nil {
		return err
	}
	// A gap that begins at a time can be empty, with no later record to show it.
	atTip := fetch.CaughtUp && len(fetch.Records) == 0
	if beyond >= 0 || atTip || lane.decoding.buffered.Compare(lane.Until) >= 0 {
		return errGapRead
	}
	return nil
}

// forTablesOnly keeps lines from the paths and the bad stream, which have them already. The exception
// is the bad row of a record that only the table rejects: no worker has written that.
func forTablesOnly(units []record.Unit) []record.Unit {
	for _, unit := range units {
		for i := range unit.Lines {
			rejectedByTable := i > 0 && unit.Lines[i-1].NotForTable
			unit.Lines[i].Group.TablesOnly = !rejectedByTable
		}
	}
	return units
}
