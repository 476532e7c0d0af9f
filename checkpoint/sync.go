package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
)

// These are counted in lease periods.
const (
	syncEvery = 6
	// A finished row is kept for longer than any worker may act on a scan, so that no worker that
	// missed the row can create it again and read the shard twice.
	syncDeadline = 6
	keepFinished = 2 * syncDeadline
)

// parallelWrites limits the calls that one round has under way.
const parallelWrites = 16

// syncInput is what a sync needs of a scan. It shares no memory with later rounds, which run at the same time.
type syncInput struct {
	rows  []Row
	began time.Time
	// longFinished are the rows that have been kept for keepFinished.
	longFinished []Row
}

func (c *Coordinator) newSyncInput(rows []Row, began time.Time) syncInput {
	s := syncInput{rows: rows, began: began}
	for _, row := range rows {
		if row.Finished() && c.watch.unchangedFor(row, began) >= keepFinished*c.options.LeaseDuration {
			s.longFinished = append(s.longFinished, row)
		}
	}
	return s
}

// sync brings the table into line with the stream: it creates the rows of new shards and removes
// those that are done with.
func (c *Coordinator) sync(ctx context.Context, table syncInput) (l lineage, changed bool, err error) {
	ctx, cancel := context.WithDeadline(ctx, table.began.Add(syncDeadline*c.options.LeaseDuration))
	defer cancel()
	description, err := c.stream.Describe(ctx)
	if err != nil {
		return l, false, err
	}
	rows := table.rows
	identity := description.Identity
	if err := c.adoptStream(identity, rows); err != nil {
		return l, false, err
	}

	fallback := c.fallbackStart(rows)
	var outdated []Row
	if slices.ContainsFunc(rows, func(row Row) bool { return row.predates(identity) }) {
		c.options.Log.Error("the stream was deleted and made again: records of the old one that were not loaded are lost; " +
			"reading the new one from its oldest record")
		fallback = startPoint{checkpoint: TrimHorizon}
		if rows, outdated, err = c.separateOutdated(ctx, rows, identity); err != nil {
			return l, true, err
		}
	}

	l = c.lineage(description, rows)
	generations := l.missingRows(fallback)
	for _, generation := range generations {
		if err := forEach(ctx, generation, c.table.create); err != nil {
			return l, true, err
		}
	}
	// Outdated rows go last: a table left empty by a crash would start at the initial position.
	err = forEach(ctx, outdated, func(ctx context.Context, row Row) error { return c.table.removeOutdated(ctx, row, identity) })
	if err != nil {
		return l, true, err
	}

	finished := slices.DeleteFunc(table.longFinished, func(row Row) bool { return !l.removable(l.rows[row.Shard]) })
	if err := forEach(ctx, finished, c.table.removeFinished); err != nil {
		c.options.Log.Warn("cannot remove finished leases; trying again later", zap.Error(err))
	}
	return l, len(generations)+len(outdated) > 0, nil
}

// lineage is newLineage with the initial position for new rows, which is the one that the lease table was started with.
func (c *Coordinator) lineage(description stream.Description, rows []Row) lineage {
	l := newLineage(description, rows)
	l.initialPosition = firstPosition(rows)
	if len(rows) == 0 {
		l.initialPosition = c.options.pinnedInitialPosition(description.At)
	}
	return l
}

// adoptStream makes the described stream the current one, as when the stream was made again.
// It fails if this worker or a row knows a newer stream, so that a stale reply never takes us back to an older one.
func (c *Coordinator) adoptStream(described stream.Identity, rows []Row) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	newer := func(other stream.Identity) bool { return other.Created.UnixMilli() > described.Created.UnixMilli() }
	if newer(c.identity) || slices.ContainsFunc(rows, func(row Row) bool { return row.Stream.ARN != "" && newer(row.Stream) }) {
		return fmt.Errorf("lease table %q knows a newer %s than Kinesis describes", c.table.name, described.ARN)
	}
	c.identity = described
	return nil
}

// separateOutdated returns the earlier stream's rows apart from the current one's. It deletes the Java KCL's rows at once:
// they name no stream, so once our outdated rows are gone, nothing would show that they are outdated too.
func (c *Coordinator) separateOutdated(ctx context.Context, rows []Row, identity stream.Identity) (current, outdated []Row, err error) {
	var unnamed []Row
	for _, row := range rows {
		switch {
		case row.Stream.ARN == "":
			unnamed = append(unnamed, row)
		case row.predates(identity):
			outdated = append(outdated, row)
		default:
			current = append(current, row)
		}
	}
	err = forEach(ctx, unnamed, func(ctx context.Context, row Row) error { return c.table.removeOutdated(ctx, row, identity) })
	return current, outdated, err
}

// fallbackStart is where a shard starts if no ancestor has a row. LATEST applies only to an empty table at start-up.
// After that it means the earliest Floor in the rows or, if they have none, the shard's oldest record.
func (c *Coordinator) fallbackStart(rows []Row) startPoint {
	from := startPoint{checkpoint: TrimHorizon}
	switch c.options.InitialPosition {
	case AtTimestamp:
		from = startPoint{AtTimestamp, c.options.InitialTimestamp}
	case Latest:
		for _, row := range rows {
			if !row.Floor.IsZero() && (from.floor.IsZero() || row.Floor.Before(from.floor)) {
				from.floor = row.Floor
			}
		}
	}
	return from
}

// stoppedShard is a shard whose reading stopped by itself. Only a new listing of the shards can say what that means.
type stoppedShard struct {
	lease  *Lease
	why    error
	answer chan change // has room for the one answer
}

// finalChange is what to write with the lease's release, given a listing from after the shard stopped.
func (s stoppedShard) finalChange(l lineage) change {
	shard := s.lease.shard
	log := s.lease.log
	ended := change{checkpoint: stream.Position{Sequence: ShardEnd}, children: l.children[shard]}
	switch {
	case !(Row{Stream: s.lease.stream}).belongsTo(l.stream.Identity):
		return change{}
	case errors.Is(s.why, stream.ErrShardEnded) && (len(ended.children) > 0 || l.expired(shard)):
		log.Info("the shard has ended and is stored", zap.Strings("children", ended.children))
		return ended
	case l.expired(shard) && stream.StillHolds(s.lease.QuietAt(), stream.MinRetention):
		// It closed at least a retention ago, so it was already closed when all its records were last known to be stored.
		log.Info("a closed shard has left the stream's retention, and none of its records was missed")
		return ended
	case l.expired(shard):
		// It closed a whole retention ago, and nobody has read it since. Nothing shows whether it had more records.
		log.Error("the shard left the stream's retention before it was read to its end, "+
			"and may have had records after its checkpoint that expired unread", s.lease.QuietField())
		return ended
	case errors.Is(s.why, stream.ErrPositionRejected):
		log.Error("Kinesis does not know the shard's checkpoint; reading it again from its oldest record", zap.Error(s.why))
		return change{checkpoint: stream.Position{Sequence: TrimHorizon}}
	}
	log.Warn("reading stopped, but the stream's listing does not agree; the shard will be read again", zap.Error(s.why))
	return change{}
}

// Verify returns a Mistake if the rows belong to a stream other than the described one.
func (t *Table) Verify(ctx context.Context, source Stream, description stream.Description, rows []Row) error {
	if err := t.refuseForeign(description.Identity, rows); err != nil {
		return err
	}
	if slices.ContainsFunc(rows, func(row Row) bool { return row.Stream.ARN != "" }) {
		return nil
	}

	// The Java KCL's rows do not name their stream, so see whether they fit this one.
	mismatch := func(row Row) error {
		return &fault.Mistake{
			Problem: fmt.Sprintf("row %s of lease table %q does not fit %s", row.Shard, t.name, description.ARN),
			Remedy:  "give this loader its own input.appName, or delete the table if the stream was made again",
		}
	}
	l := newLineage(description, nil)
	for _, row := range rows {
		shard, listed := l.shards[row.Shard]
		otherKeys := listed && row.StartingHashKey != "" && (row.StartingHashKey != shard.StartingHashKey || row.EndingHashKey != shard.EndingHashKey)
		if otherKeys || row.Shard > l.newest {
			return mismatch(row)
		}
	}
	for _, row := range rows {
		if _, listed := l.shards[row.Shard]; listed && !row.Position().IsZero() {
			err := source.Probe(ctx, row.Shard, row.Position())
			if errors.Is(err, stream.ErrPositionRejected) {
				return mismatch(row)
			}
			return err
		}
	}
	return nil
}

func (t *Table) refuseForeign(ours stream.Identity, rows []Row) error {
	for _, row := range rows {
		if row.Stream.ARN != "" && row.Stream.ARN != ours.ARN {
			return &fault.Mistake{
				Problem: fmt.Sprintf("lease table %q belongs to %s, not to %s", t.name, row.Stream.ARN, ours.ARN),
				Remedy:  "give this loader its own input.appName",
			}
		}
	}
	return nil
}

// forEach calls do for several rows at a time, and begins no more after a failure.
func forEach(ctx context.Context, rows []Row, do func(context.Context, Row) error) error {
	// Calls under way keep ctx: cancelling a write only hides whether it landed.
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, row := range rows {
		group.Go(func() error {
			if err := failed.Err(); err != nil {
				return err
			}
			return do(ctx, row)
		})
	}
	return group.Wait()
}
