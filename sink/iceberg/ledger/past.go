package ledger

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/stream"
)

// The positions of records that have left the stream matter only to a load from the archive.
// So a large ledger packs them away: it moves them to compressed properties, which are unpacked only when needed.
const (
	// pastPrefix begins the property of the positions that one commit packed away. It ends in the sequence number of the commit before.
	pastPrefix = "s3-loader.past."
	// manyPositions and manyRanges are where it becomes worth asking Kinesis what has expired.
	manyPositions = 1000
	manyRanges    = 32
	// minPositionAge is how long a shard's position stays unpacked at least, since a listing may not yet show a new shard.
	minPositionAge = 24 * time.Hour
)

// Crowded reports whether there are so many positions that it is worth describing the stream, in order to call Thin.
func (l *Ledger) Crowded() bool { return len(l.positions) > manyPositions }

// Thin packs away the shards that have left a stream, and those of an earlier stream of its name.
func (l *Ledger) Thin(described stream.Description, now time.Time) {
	listed := map[string]bool{}
	for _, shard := range described.Shards {
		listed[shard.ID] = true
	}
	current := described.Created.UnixMilli()
	for key, p := range l.positions {
		hash, created, shard := key.parts()
		gone := created < current || created == current && !listed[shard]
		if gone && strings.TrimSuffix(l.streams[hash], reservedSuffix) == described.ARN && now.Sub(p.Updated) >= minPositionAge {
			l.packAway(key, p.Loaded)
			delete(l.positions, key)
		}
	}
}

// Fragmented reports whether a shard has so many ranges that it is worth reading its oldest record, in order to call Trim.
func (l *Ledger) Fragmented(key Key) bool { return len(l.positions[key].Loaded) > manyRanges }

// Trim packs away a shard's ranges that end before its oldest record.
func (l *Ledger) Trim(key Key, oldest string) {
	expired := func(in stream.Interval) bool { return stream.CompareSequences(in.Last.Sequence, oldest) < 0 }
	for _, alias := range l.aliases(key) {
		if p, exists := l.positions[alias]; exists {
			kept := slices.DeleteFunc(slices.Clone(p.Loaded), expired)
			l.packAway(alias, p.Loaded.Minus(kept))
			p.Loaded = kept
			l.positions[alias] = p
		}
	}
}

func (l *Ledger) packAway(key Key, ranges stream.Set) {
	var before int64
	if l.head != nil {
		before = l.head.Sequence
	}
	property := pastPrefix + strconv.FormatInt(before, 10)
	l.past[property] = before
	l.note(property, key, ranges)
}

// everLoaded is Loaded with the ranges that have been packed away.
func (l *Ledger) everLoaded(key Key) stream.Set {
	loaded := l.Loaded(key)
	for property := range l.past {
		loaded = loaded.Plus(l.noted(property, key)...)
	}
	return loaded
}

// everyKey is Keys with those that have been packed away. It may name a shard several times.
func (l *Ledger) everyKey() []Key {
	keys := l.Keys()
	for property := range l.past {
		keys = slices.AppendSeq(keys, maps.Keys(l.notesIn(property)))
	}
	return keys
}

// unpackSince restores the positions that were packed away after the commit with the given sequence number.
func (l *Ledger) unpackSince(sequence int64) {
	for property, before := range l.past {
		if before < sequence {
			continue
		}
		for key, ranges := range l.notesIn(property) {
			p := l.positions[key]
			p.Loaded = p.Loaded.Plus(ranges...)
			l.positions[key] = p
		}
		delete(l.past, property)
		delete(l.notes, property)
	}
}
