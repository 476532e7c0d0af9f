package verify

import (
	"context"
	"maps"
	"slices"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
)

// metadataTimeout ends the reading of the leases, or of a table's metadata, in an outage.
const metadataTimeout = 5 * time.Minute

// checkpoints say how far the fleet had read each shard when the job began.
type checkpoints struct {
	stream stream.Description
	// absent says that there is no lease table for this stream.
	absent bool
	rows   map[string]checkpoint.Row
	listed map[string]stream.Shard
	// ancestors are the shards that any row's shard descends from. One with no row of its own is finished.
	ancestors map[string]bool
	// firstRead is the time at which the initial position began the reading. It is zero for TRIM_HORIZON.
	firstRead time.Time
}

func (j *Job) readCheckpoints(ctx context.Context) (*checkpoints, error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	description, rows, created, err := j.Leases.ReadWith(ctx, j.Stream)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(row checkpoint.Row) bool {
		return row.Stream.ARN != "" && row.Stream.Created.UnixMilli() != description.Created.UnixMilli()
	})

	c := &checkpoints{
		stream: description, absent: len(rows) == 0, rows: checkpoint.ByShard(rows),
		listed: map[string]stream.Shard{}, ancestors: map[string]bool{}, firstRead: checkpoint.ReadingBegan(rows, created),
	}
	for _, shard := range description.Shards {
		c.listed[shard.ID] = shard
	}
	for _, row := range rows {
		c.addAncestors(row.Shard, c.ancestors)
	}
	if c.absent {
		j.report.unchecked(nil, NoCheckpoints,
			"there is no lease table with rows for this stream, so nothing says how far each shard should reach; check input.appName")
	}
	return c, nil
}

func (c *checkpoints) addAncestors(shard string, found map[string]bool) {
	for _, parent := range slices.Concat(c.listed[shard].Parents, c.rows[shard].Parents) {
		if !found[parent] {
			found[parent] = true
			c.addAncestors(parent, found)
		}
	}
}

// follows reports whether a shard descends from one for which has is true.
func (c *checkpoints) follows(shard string, has func(shard string) bool) bool {
	ancestors := map[string]bool{}
	c.addAncestors(shard, ancestors)
	return slices.ContainsFunc(slices.Collect(maps.Keys(ancestors)), has)
}

// startSlack is how long after firstRead a first start may have listed the shards. At LATEST, it reads none that had closed by then.
const startSlack = time.Minute

// allRead is a time from which every shard was read, or zero if all were read from their start.
func (c *checkpoints) allRead() time.Time {
	if c.firstRead.IsZero() {
		return time.Time{}
	}
	return c.firstRead.Add(startSlack)
}

// isFirstRead reports whether a position is one at which the fleet began to read the stream.
func (c *checkpoints) isFirstRead(shard string, p stream.Position) bool {
	listed, isListed := c.listed[shard]
	return isListed && len(listed.Parents) == 0 && isBeforeRecord(p)
}

// until is the last record of a shard that the destinations must have. It is zero if there is none yet.
func (c *checkpoints) until(shard string) stream.Position {
	row, hasRow := c.rows[shard]
	switch {
	case hasRow && !row.Finished():
		return row.Position()
	case hasRow || c.absent || c.ancestors[shard] || c.hasExpired(shard):
		return stream.PastAllRecords
	}
	return stream.Position{}
}

// hasExpired tells a shard that has left the stream from one that is newer than the listing.
func (c *checkpoints) hasExpired(shard string) bool {
	_, isListed := c.listed[shard]
	return !isListed && slices.ContainsFunc(c.stream.Shards, func(other stream.Shard) bool { return other.ID > shard })
}

// all lists the given shards and those that the stream or the rows know, in order.
func (c *checkpoints) all(more []string) []string {
	shards := slices.Concat(slices.Collect(maps.Keys(c.listed)), slices.Collect(maps.Keys(c.rows)), more)
	slices.Sort(shards)
	return slices.Compact(shards)
}

// tail is the records after end that a destination may lack, up to the checkpoint.
// hadLast says that, by the lease row, the destination stored the last of them, and later records gave it nothing.
func (c *checkpoints) tail(shard, destination string, end stream.Position) (tail stream.Interval, hadLast bool) {
	if c.absent {
		return stream.Interval{After: end, Last: end}, false
	}
	row, hasRow := c.rows[shard]
	if last, known := row.EmptyAfter(destination); known && hasRow {
		return stream.Interval{After: end, Last: last}, true
	}
	return stream.Interval{After: end, Last: c.until(shard)}, false
}

func isEmpty(in stream.Interval) bool { return in.After.Compare(in.Last) >= 0 }
