package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/stream"
)

// rebalance takes and claims leases, going by a scan. It returns errConflict if a row has changed since.
func (c *Coordinator) rebalance(ctx context.Context, rows []Row, began time.Time, acquire func(context.Context, Row) error) error {
	c.mu.Lock()
	held := maps.Clone(c.held)
	c.mu.Unlock()
	renewing := slices.ContainsFunc(slices.Collect(maps.Values(held)), func(lease *Lease) bool { return !lease.Lapsed() })
	if len(held) > 0 && !renewing {
		c.watch.lastOutage = time.Now()
	}

	candidates := c.watch.candidates(rows, began)
	for i, candidate := range candidates {
		if lease := held[candidate.Shard]; lease != nil {
			candidates[i].held = true
			// Noting all of a scan's claims at once lets one flush serve them all.
			if candidate.Owner == c.me {
				lease.noteClaim(candidate.Claimant)
			}
		}
	}

	bound := boundNames(rows)
	c.noteLack(bound)
	candidates, owed := byPrecedence(c.me, c.outputs, bound, candidates)
	take, claim := balance(c.me, candidates, c.options.MaxForced)
	claim = append(claim, owed...)

	var err error
	if !c.admitted && len(take) > 0 {
		// Every row is free. All workers that are starting try the same row first, and those that lose scan again.
		slices.SortFunc(take, func(a, b Row) int { return strings.Compare(a.Shard, b.Shard) })
		err = acquire(ctx, take[0])
		take = take[1:]
	}
	if err == nil {
		err = forEach(ctx, take, acquire)
	}
	if err == nil && len(claim) > 0 {
		c.options.Log.Info("asking other workers for leases", zap.Int("leases", len(claim)))
		err = forEach(ctx, claim, func(ctx context.Context, row Row) error {
			ctx, cancel := context.WithTimeout(ctx, c.options.LeaseDuration/2)
			defer cancel()
			return c.table.claim(ctx, row, c.me)
		})
	}
	if ignoreConflict(err) != nil {
		c.watch.lastOutage = time.Now()
	}
	return err
}

// take returns the row as its write left it, and the time from which the lease runs.
func (c *Coordinator) take(ctx context.Context, row Row, scanned map[string]Row, current stream.Identity) (taken Row, at time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.LeaseDuration/2)
	defer cancel()

	// A scan is no snapshot: it can miss a parent's row that is made while it runs, and still find the child's.
	for _, id := range row.Parents {
		if _, seen := scanned[id]; seen || !row.unstarted() {
			continue
		}
		parent, found, err := c.table.get(ctx, id)
		if err != nil {
			return taken, at, err
		}
		if found && !parent.Finished() {
			return taken, at, errConflict
		}
	}

	at = time.Now()
	if taken, err = c.table.take(ctx, row, c.me, current); err != nil {
		return taken, at, err
	}
	c.hasTakenLease.Store(true)
	c.options.Log.Info("took the lease", zap.String("shard", row.Shard), zap.String("checkpoint", taken.Checkpoint),
		zap.String("previousOwner", row.Owner.Name))
	return taken, at, nil
}

// startHolding gives a lease to the holder. It renews on another goroutine, so that no slow sink can hold that up.
func (c *Coordinator) startHolding(ctx, finish context.Context, holder Holder, row Row, takenAt time.Time, tableBehind bool) {
	reading, stopReading := context.WithCancelCause(ctx)
	lease := &Lease{
		shard: row.Shard, stream: row.Stream, start: row.Start(c.tableCreated, c.options.InitialTimestamp),
		table: c.table, options: &c.options, log: c.options.Log.With(zap.String("shard", row.Shard)),
		stopReading: stopReading, writeWanted: make(chan struct{}, 1), changed: make(chan struct{}),
		quietAt: row.QuietAt,
		row:     row, stored: row.Position(), validUntil: takenAt.Add(c.options.LeaseDuration),
		takenAt: takenAt, atTake: row.Destinations, taken: row,
	}
	lease.inheritIntents()
	lease.tableBehind.Store(tableBehind)
	c.mu.Lock()
	c.held[row.Shard] = lease
	c.mu.Unlock()

	c.tasks.Go(func() {
		last := make(chan change, 1)
		released := make(chan error, 1)
		go func() { released <- lease.writeLoop(finish, last) }()
		readErr := holder.ReadShard(reading, lease)
		final := c.awaitFinalChange(reading, stoppedShard{lease: lease, why: readErr})
		why := context.Cause(reading)
		last <- final
		err := <-released
		if err == nil && errors.Is(why, errClaimed) {
			lease.log.Info("handed the lease over")
		}

		c.mu.Lock()
		delete(c.held, row.Shard)
		if err != nil {
			c.unreleased = err
		}
		c.mu.Unlock()
		if !final.checkpoint.IsZero() {
			signal(c.roundWanted) // its children can start, or it can start again
		}
	})
}

// awaitFinalChange has the next sync decide what to write for a shard that stopped by itself. If ctx ends first,
// the lease is only released, and its next reader stops in the same way.
func (c *Coordinator) awaitFinalChange(ctx context.Context, s stoppedShard) change {
	if !errors.Is(s.why, stream.ErrShardEnded) && !errors.Is(s.why, stream.ErrShardMissing) && !errors.Is(s.why, stream.ErrPositionRejected) {
		return change{}
	}
	s.answer = make(chan change, 1)
	c.mu.Lock()
	c.stoppedShards = append(c.stoppedShards, s)
	c.mu.Unlock()
	signal(c.roundWanted)
	select {
	case final := <-s.answer:
		return final
	case <-ctx.Done():
		return change{}
	}
}
