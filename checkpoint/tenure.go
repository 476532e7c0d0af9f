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

// rebalance acts on a scan. It returns errConflict if the table has moved on since.
func (c *Coordinator) rebalance(ctx context.Context, rows []Row, began time.Time, acquire func(context.Context, Row) error) error {
	c.mu.Lock()
	held := maps.Clone(c.held)
	c.mu.Unlock()
	renewing := slices.ContainsFunc(slices.Collect(maps.Values(held)), func(lease *Lease) bool { return !lease.Lapsed() })
	if len(held) > 0 && !renewing {
		c.watch.trusted = time.Now()
	}

	candidates := c.watch.candidates(rows, began)
	for i, candidate := range candidates {
		if lease := held[candidate.Shard]; lease != nil {
			candidates[i].held = true
			// Claims that are noticed together are answered with one flush.
			if candidate.Owner == c.me {
				lease.offer(candidate.Claimant)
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
		// Every row is free. Whoever else is starting reaches for the same one first, and the loser looks again.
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
		c.watch.trusted = time.Now()
	}
	return err
}

// take returns the row as its write left it, and the time from which the lease runs.
func (c *Coordinator) take(ctx context.Context, row Row, scanned map[string]Row, current stream.Identity) (taken Row, at time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.LeaseDuration/2)
	defer cancel()

	// A scan can pass a parent's place before the row is made, and still meet the child's.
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
	c.proven.Store(true)
	c.options.Log.Info("took the lease", zap.String("shard", row.Shard), zap.String("checkpoint", taken.Checkpoint),
		zap.String("previousOwner", row.Owner.Name))
	return taken, at, nil
}

// beginTenure runs the holder, and beside it the renewals, which no slow sink can then hold up.
func (c *Coordinator) beginTenure(ctx, finish context.Context, holder Holder, row Row, takenAt time.Time, tableBehind bool) {
	reading, yield := context.WithCancelCause(ctx)
	lease := &Lease{
		shard: row.Shard, stream: row.Stream, start: row.Start(c.tableCreated, c.options.InitialTimestamp),
		table: c.table, options: &c.options, log: c.options.Log.With(zap.String("shard", row.Shard)),
		yield: yield, stirred: make(chan struct{}, 1), changed: make(chan struct{}),
		quietAt: row.QuietAt,
		row:     row, stored: row.Position(), validUntil: takenAt.Add(c.options.LeaseDuration),
		takenAt: takenAt, atTake: row.Destinations, taken: row,
	}
	lease.inherit()
	lease.tableBehind.Store(tableBehind)
	c.mu.Lock()
	c.held[row.Shard] = lease
	c.mu.Unlock()

	c.tasks.Go(func() {
		last, kept := make(chan change, 1), make(chan error, 1)
		go func() { kept <- lease.keep(finish, last) }()
		final := c.judge(reading, question{lease: lease, why: holder.Hold(reading, lease)})
		why := context.Cause(reading)
		last <- final
		err := <-kept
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
			signal(c.kick) // its children can start, or it can start again
		}
	})
}

// judge turns the way a holder returned into the lease's last change. Without an answer the lease
// is only released, and its next reader comes upon the same thing.
func (c *Coordinator) judge(ctx context.Context, q question) change {
	if !errors.Is(q.why, stream.ErrShardEnded) && !errors.Is(q.why, stream.ErrShardMissing) && !errors.Is(q.why, stream.ErrPositionRejected) {
		return change{}
	}
	q.answer = make(chan change, 1)
	c.mu.Lock()
	c.questions = append(c.questions, q)
	c.mu.Unlock()
	signal(c.kick)
	select {
	case final := <-q.answer:
		return final
	case <-ctx.Done():
		return change{}
	}
}
