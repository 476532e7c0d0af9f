package ledger

import (
	"maps"
	"slices"
	"time"

	"s3-loader/internal/stream"
)

// Nothing here forgets a record that the stream still holds.
const (
	// manyPositions and manyRanges are where it becomes worth asking Kinesis what has expired.
	manyPositions = 1000
	manyRanges    = 32
	// longestRetention is more than Kinesis can keep a record, so an older position covers nothing that can be read.
	longestRetention = 366 * 24 * time.Hour
	// settled is how long a position is kept at least, since a listing may not yet show a new shard.
	settled = 24 * time.Hour
)

// Expire forgets the positions and doubts that are older than any record in Kinesis.
func (l *Ledger) Expire(now time.Time) {
	maps.DeleteFunc(l.positions, func(key Key, p position) bool {
		return now.Sub(p.Updated) > longestRetention && !key.IsTickets()
	})
	maps.DeleteFunc(l.doubts, func(_ string, doubt Doubt) bool {
		hasTickets := slices.ContainsFunc(slices.Collect(maps.Keys(doubt.Ranges)), Key.IsTickets)
		return now.Sub(doubt.Stamp) > longestRetention && !hasTickets
	})
}

// Crowded reports whether Thin is worth a description of the stream.
func (l *Ledger) Crowded() bool { return len(l.positions) > manyPositions }

// Thin forgets the shards that have left a stream, and those of an earlier stream of its name.
func (l *Ledger) Thin(described stream.Description, now time.Time) {
	listed := map[string]bool{}
	for _, shard := range described.Shards {
		listed[shard.ID] = true
	}
	current := described.Created.UnixMilli()
	maps.DeleteFunc(l.positions, func(key Key, p position) bool {
		hash, created, shard := key.parts()
		gone := created < current || created == current && !listed[shard]
		return gone && l.streams[hash] == described.ARN && now.Sub(p.Updated) >= settled
	})
}

// Fragmented reports whether a shard has so many ranges that Trim is worth a read from it.
func (l *Ledger) Fragmented(key Key) bool { return len(l.positions[key].Loaded) > manyRanges }

// Trim forgets a shard's ranges that end before its oldest record.
func (l *Ledger) Trim(key Key, oldest string) {
	expired := func(in stream.Interval) bool { return stream.CompareSequences(in.Last.Sequence, oldest) < 0 }
	for _, alias := range l.aliases(key) {
		if p, exists := l.positions[alias]; exists {
			p.Loaded = slices.DeleteFunc(slices.Clone(p.Loaded), expired)
			l.positions[alias] = p
		}
	}
}
