package checkpoint

import (
	"maps"
	"slices"
	"time"

	"s3-loader/internal/stream"
)

// lineage is a stream's shards, their parents and children, and their rows. Its methods make no call to AWS.
type lineage struct {
	stream   stream.Description
	shards   map[string]stream.Shard
	children map[string][]string
	newest   string // the highest shard id listed
	rows     map[string]Row
	// initialPosition is noted in new rows.
	initialPosition string
}

func newLineage(description stream.Description, rows []Row) lineage {
	l := lineage{stream: description, shards: map[string]stream.Shard{}, children: map[string][]string{}, rows: ByShard(rows)}
	for _, shard := range description.Shards {
		l.shards[shard.ID] = shard
		l.newest = max(l.newest, shard.ID)
		for _, parent := range shard.Parents {
			l.children[parent] = append(l.children[parent], shard.ID)
		}
	}
	return l
}

// ByShard indexes rows by shard id.
func ByShard(rows []Row) map[string]Row {
	index := make(map[string]Row, len(rows))
	for _, row := range rows {
		index[row.Shard] = row
	}
	return index
}

// startPoint is where a shard is read from before it has a checkpoint.
type startPoint struct {
	checkpoint string
	floor      time.Time
}

func (l lineage) newRow(shard stream.Shard, from startPoint) Row {
	return Row{
		Shard: shard.ID, Parents: shard.Parents, StartingHashKey: shard.StartingHashKey, EndingHashKey: shard.EndingHashKey,
		Stream: l.stream.Identity, Checkpoint: from.checkpoint, Floor: from.floor, InitialPosition: l.initialPosition,
	}
}

// latestRows returns a row for each open shard, which starts at the time of the listing.
func (l lineage) latestRows() (rows []Row) {
	for _, shard := range l.stream.Shards {
		if !shard.Closed {
			rows = append(rows, l.newRow(shard, startPoint{Latest, l.stream.At}))
		}
	}
	return rows
}

// missingRows returns the rows to create, in generations. Each generation must exist before the
// next is begun, because a shard without a row counts as finished once a descendant has one.
// Shards with no ancestor in the table begin at fallback.
func (l lineage) missingRows(fallback startPoint) (generations [][]Row) {
	hasRowBelow := map[string]bool{}
	var markWithAncestors func(ids []string)
	markWithAncestors = func(ids []string) {
		for _, id := range ids {
			if !hasRowBelow[id] {
				hasRowBelow[id] = true
				markWithAncestors(l.shards[id].Parents)
			}
		}
	}
	for _, row := range l.rows {
		markWithAncestors(row.Parents)
		markWithAncestors(l.shards[row.Shard].Parents)
	}

	var missing []stream.Shard
	waiting := map[string]bool{}
	for _, shard := range l.stream.Shards {
		if _, exists := l.rows[shard.ID]; !exists && !hasRowBelow[shard.ID] {
			missing = append(missing, shard)
			waiting[shard.ID] = true
		}
	}
	known := maps.Clone(l.rows)
	for len(missing) > 0 {
		var generation []Row
		missing = slices.DeleteFunc(missing, func(shard stream.Shard) bool {
			if slices.ContainsFunc(shard.Parents, func(id string) bool { return waiting[id] }) {
				return false
			}
			generation = append(generation, l.newRow(shard, childStart(shard, known, fallback)))
			return true
		})
		if len(generation) == 0 {
			break // no real listing has a cycle
		}
		for _, row := range generation {
			known[row.Shard] = row
			waiting[row.Shard] = false
		}
		generations = append(generations, generation)
	}
	return generations
}

// childStart starts a child at its first record, unless the child may be older than the time at which reading is to begin.
// That is so only while all its parents are still set to start at that time, and the child then starts there too.
func childStart(child stream.Shard, rows map[string]Row, fallback startPoint) startPoint {
	from := fallback
	for _, id := range child.Parents {
		parent, exists := rows[id]
		switch {
		case !exists:
		case parent.unstarted() && parent.Checkpoint != Latest && !parent.Floor.IsZero():
			from = startPoint{parent.Checkpoint, parent.Floor}
		default:
			return startPoint{checkpoint: TrimHorizon}
		}
	}
	return from
}

// expired reports whether a shard has left retention. Ids only grow, so one above the whole
// listing has not expired: the listing is out of date.
func (l lineage) expired(id string) bool {
	_, listed := l.shards[id]
	return !listed && id < l.newest
}

// removable reports whether a finished row can go without any KCL reading its shard again.
func (l lineage) removable(row Row) bool {
	if !row.Finished() || slices.ContainsFunc(row.Parents, func(id string) bool { _, exists := l.rows[id]; return exists }) {
		return false
	}
	gone := l.expired(row.Shard)
	for _, id := range l.children[row.Shard] {
		if child, exists := l.rows[id]; !exists || (child.unstarted() && !gone) {
			return false
		}
	}
	return gone || len(l.children[row.Shard]) > 0
}

// Waiting reports whether a row's shard must not be read yet, because a parent is unfinished.
func (r Row) Waiting(rows map[string]Row) bool {
	return slices.ContainsFunc(r.Parents, func(id string) bool {
		parent, exists := rows[id]
		return exists && !parent.Finished()
	})
}
