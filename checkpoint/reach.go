package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

// ErrRemade means that the lease table's rows are of an earlier stream of the same name.
var ErrRemade = errors.New("the stream has been deleted and made again")

// Reach is how far the workers have got in each shard, for a reader that takes no lease.
type Reach struct {
	lineage
	tableCreated time.Time
	// configured is input.initialPosition.timestamp, or zero.
	configured time.Time
	// table is the good table's name in the rows.
	table string
}

// Reach reads the stream's shards and their rows, and changes nothing. Call it in place of Start.
// A lease table that does not exist has no rows.
func (c *Coordinator) Reach(ctx context.Context) (*Reach, error) {
	description, rows, created, err := c.table.ReadWith(ctx, c.stream)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rows, func(row Row) bool { return !row.belongsTo(description.Identity) }) {
		return nil, fmt.Errorf("lease table %q has the checkpoints of another stream of this name: %w", c.table.name, ErrRemade)
	}
	return &Reach{
		lineage: c.lineage(description, rows), tableCreated: created, configured: c.options.InitialTimestamp, table: c.options.table().Name,
	}, nil
}

// ReadWith reads the rows and then their stream, and checks that they belong together. It changes nothing.
// A table that does not exist has no rows.
func (t *Table) ReadWith(ctx context.Context, source Stream) (description stream.Description, rows []Row, created time.Time, err error) {
	created, err = t.Describe(ctx)
	if err == nil {
		rows, err = t.Scan(ctx)
	}
	if err != nil && !errors.Is(err, ErrNoTable) {
		return description, nil, created, err
	}
	// The listing comes second, so that it has the shard of every row.
	description, err = source.Describe(ctx)
	if err == nil {
		err = t.Verify(ctx, source, description, rows)
	}
	return description, rows, created, err
}

// AwaitCheckpoints waits until the owners have checkpointed all that they had stored when earlier was read.
// It waits at most a lease period. A lease that is not renewed for so long is lost, and the next owner reads those records again.
func (c *Coordinator) AwaitCheckpoints(ctx context.Context, earlier *Reach) error {
	isAwaited := func(row Row) bool {
		before := earlier.rows[row.Shard]
		// Wait for two writes, since the first may have been under way already.
		return before.Owner.Name != "" && row.Owner == before.Owner && !row.Finished() && row.Counter < before.Counter+2
	}
	if len(earlier.rows) == 0 {
		return nil
	}
	for deadline := time.Now().Add(c.options.LeaseDuration); time.Now().Before(deadline); {
		rows, err := c.table.Scan(ctx)
		if err != nil || !slices.ContainsFunc(rows, isAwaited) {
			return err
		}
		if err := retry.Sleep(ctx, c.options.LeaseDuration/6); err != nil {
			return err
		}
	}
	return nil
}

// Stream is the stream as it was just after the rows were read.
func (r *Reach) Stream() stream.Description { return r.stream }

// HasRows is false until a worker has started.
func (r *Reach) HasRows() bool { return len(r.rows) > 0 }

// WasRead reports whether a record that arrived at the given time is among those that workers read.
func (r *Reach) WasRead(arrival time.Time) bool {
	return r.HasRows() && !arrival.Before(readingBegan(r.initialPosition, r.tableCreated))
}

// WillBeRead reports whether no worker has started yet, and the first will read a record that arrived at the given time.
func (r *Reach) WillBeRead(arrival time.Time) bool {
	return !r.HasRows() && r.initialPosition != Latest && !arrival.Before(r.configured)
}

// Since is all of a shard from a time on, wherever the workers are.
func Since(shard string, from time.Time) Gap {
	return Gap{Shard: shard, From: stream.Start{Time: from}, Until: stream.PastAllRecords}
}

// Gaps lists what a table lacks of a shard, after a position and up to where the workers will read on.
// given is what the table has been given.
func (r *Reach) Gaps(id string, after stream.Position, given stream.Set) []Gap {
	until, before := r.end(id)
	if emptyAfter, known := r.rows[id].EmptyAfter(r.table); known && given.Contains(emptyAfter) {
		until = emptyAfter // the rest gave the table no row, and a worker's next commit says so
	}
	// The table is the last to store a batch, so its positions may be ahead of the checkpoint.
	if n := len(given); n > 0 && given[n-1].Last.Compare(until) > 0 {
		until = given[n-1].Last
	}
	gaps := holes(Gap{Shard: id}, after, until, given)
	if before.IsZero() {
		return gaps
	}
	if until.Compare(after) > 0 {
		after = until
	}
	return append(gaps, Gap{Shard: id, From: stream.Start{After: after}, Until: stream.PastAllRecords, Before: before})
}

// end is where the workers will read on: after a position, or at a time. Both are zero if they will read the whole shard.
func (r *Reach) end(id string) (until stream.Position, before time.Time) {
	// Kinesis's clock is read to the second.
	now := r.stream.At.Add(time.Second)
	row, exists := r.rows[id]
	switch {
	case !r.HasRows():
		return until, now
	case row.Finished(), !exists && r.hasRowBelow(id):
		return stream.PastAllRecords, before
	case !exists:
		return until, before
	}
	start := row.Start(r.tableCreated, r.configured)
	if start.Time.After(now) {
		return until, now
	}
	return start.After, start.Time
}

// hasRowBelow reports whether a descendant has a row. If so, the shard's own row was removed, or reading began after the shard's end.
func (r *Reach) hasRowBelow(id string) bool {
	seen := map[string]bool{}
	for next := slices.Clone(r.children[id]); len(next) > 0; next = next[1:] {
		if _, exists := r.rows[next[0]]; exists {
			return true
		}
		if !seen[next[0]] {
			seen[next[0]] = true
			next = append(next, r.children[next[0]]...)
		}
	}
	return false
}
