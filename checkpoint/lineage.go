package checkpoint

import (
	"maps"
	"slices"
	"time"

	"s3-loader/internal/stream"
)

// lineage is a stream's listing beside its rows. It decides, and makes no call.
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
		l.shards[shard.ID], l.newest = shard, max(l.newest, shard.ID)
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

// origin is where a shard is read from before it has a checkpoint.
type origin struct {
	checkpoint string
	floor      time.Time
}

func (l lineage) newRow(shard stream.Shard, from origin) Row {
	return Row{
		Shard: shard.ID, Parents: shard.Parents, StartingHashKey: shard.StartingHashKey, EndingHashKey: shard.EndingHashKey,
		Stream: l.stream.Identity, Checkpoint: from.checkpoint, Floor: from.floor, InitialPosition: l.initialPosition,
	}
}

// latestRows pins the open shards at the moment of the listing.
func (l lineage) latestRows() (rows []Row) {
	for _, shard := range l.stream.Shards {
		if !shard.Closed {
			rows = append(rows, l.newRow(shard, origin{Latest, l.stream.At}))
		}
	}
	return rows
}

// missingRows returns the rows to create, in generations. Each generation must exist before the
// next is begun, because a shard without a row counts as finished once a descendant has one.
// Shards with no ancestor in the table begin at unrelated.
func (l lineage) missingRows(unrelated origin) (generations [][]Row) {
	passed := map[string]bool{}
	var pass func(ids []string)
	pass = func(ids []string) {
		for _, id := range ids {
			if !passed[id] {
				passed[id] = true
				pass(l.shards[id].Parents)
			}
		}
	}
	for _, row := range l.rows {
		pass(row.Parents)
		pass(l.shards[row.Shard].Parents)
	}

	var missing []stream.Shard
	waiting := map[string]bool{}
	for _, shard := range l.stream.Shards {
		if _, exists := l.rows[shard.ID]; !exists && !passed[shard.ID] {
			missing, waiting[shard.ID] = append(missing, shard), true
		}
	}
	known := maps.Clone(l.rows)
	for len(missing) > 0 {
		var generation []Row
		missing = slices.DeleteFunc(missing, func(shard stream.Shard) bool {
			if slices.ContainsFunc(shard.Parents, func(id string) bool { return waiting[id] }) {
				return false
			}
			generation = append(generation, l.newRow(shard, inherit(shard, known, unrelated)))
			return true
		})
		if len(generation) == 0 {
			break // no real listing has a cycle
		}
		for _, row := range generation {
			known[row.Shard], waiting[row.Shard] = row, false
		}
		generations = append(generations, generation)
	}
	return generations
}

// inherit starts a child at its first record, unless it may have been born before the time at
// which reading is to begin. That is so only while all its parents still wait at that time.
func inherit(child stream.Shard, rows map[string]Row, unrelated origin) origin {
	from := unrelated
	for _, id := range child.Parents {
		parent, exists := rows[id]
		switch {
		case !exists:
		case parent.unstarted() && parent.Checkpoint != Latest && !parent.Floor.IsZero():
			from = origin{parent.Checkpoint, parent.Floor}
		default:
			return origin{checkpoint: TrimHorizon}
		}
	}
	return from
}

// expired reports whether a shard has left retention. Ids only grow, so one above the whole
// listing is not gone: the listing is behind.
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
