package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

// A load from the archive reserves each range that it begins. Reserved ranges are stored as the positions of
// a stream whose ARN ends in reservedSuffix, so that a rollback undoes them as it does other positions.
const reservedSuffix = " from objects"

func reservedOf(source stream.Identity) stream.Identity {
	source.ARN += reservedSuffix
	return source
}

// knownKey returns a shard's key under any appName that has loaded its stream. It reports false if none has.
func (l *Ledger) knownKey(source stream.Identity, shard string) (Key, bool) {
	for _, hash := range slices.Sorted(maps.Keys(l.streams)) {
		if l.streams[hash] == source.ARN {
			return keyWith(hash, source, shard), true
		}
	}
	return "", false
}

// ensureKey is knownKey, but adds a key with an empty appName if there is none. It serves writers that have no appName.
func (l *Ledger) ensureKey(source stream.Identity, shard string) Key {
	if key, known := l.knownKey(source, shard); known {
		return key
	}
	l.Use("", source)
	return KeyOf("", source, shard)
}

// Holding says what the table has of a shard, also of records that have left the stream.
func (l *Ledger) Holding(source stream.Identity, shard string) (h provenance.Holding) {
	if key, known := l.knownKey(source, shard); known {
		h.Whole = l.everLoaded(key)
		h.Unsure = l.Doubtful(key)
		h.Replayed = l.noted(replayedProperty, key)
		h.Refusals = l.refusalsOf(key)
		h.Refusing = h.Refusals.Ranges()
		h.Reread = l.noted(rereadProperty, key)
		h.Contested = l.noted(contestedProperty, key)
	}
	if key, known := l.knownKey(reservedOf(source), shard); known {
		h.Reserved = l.everLoaded(key)
	}
	return h
}

// Unfinished is the part of a shard that a load from objects has reserved and not finished. It leaves out what has left the stream.
func (l *Ledger) Unfinished(key Key) stream.Set {
	reserved, known := l.knownKey(reservedOf(l.Source(key)), key.Shard())
	if !known {
		return nil
	}
	open := l.Loaded(reserved).Plus(l.Doubtful(reserved)...).Minus(l.Loaded(key))
	if len(open) == 0 {
		return nil
	}
	return open.Minus(l.everLoaded(key))
}

// Reservations returns the Unfinished ranges of every shard that has some.
func (l *Ledger) Reservations() Stretches {
	open := Stretches{}
	for _, reserved := range l.Keys() {
		if source, isReserved := l.reservedFor(reserved); isReserved {
			key, _ := l.knownKey(source, reserved.Shard()) // Enter has made it known
			open[key] = l.Unfinished(key)
		}
	}
	maps.DeleteFunc(open, func(_ Key, ranges stream.Set) bool { return len(ranges) == 0 })
	return open
}

// IsReservation reports whether a key's positions are reserved ranges.
func (l *Ledger) IsReservation(key Key) bool {
	_, isReserved := l.reservedFor(key)
	return isReserved
}

func (l *Ledger) reservedFor(key Key) (source stream.Identity, isReserved bool) {
	source = l.Source(key)
	source.ARN, isReserved = strings.CutSuffix(source.ARN, reservedSuffix)
	return source, isReserved
}

// Release gives up the reservations that are unfinished.
func (l *Ledger) Release() {
	for key, open := range l.Reservations() {
		l.release(key, open)
	}
}

func (l *Ledger) release(key Key, ranges stream.Set) {
	open := l.Unfinished(key).Within(ranges)
	if len(open) == 0 {
		return
	}
	reserved, _ := l.knownKey(reservedOf(l.Source(key)), key.Shard())
	for _, alias := range l.aliases(reserved) {
		p := l.positions[alias]
		p.Loaded = p.Loaded.Minus(open)
		l.positions[alias] = p
	}
	l.hasReleased = true
}

// Enter notes a claim, and returns the ranges that the commit must add to the positions.
// named gives the identity under which this table keeps a stream's positions.
func (l *Ledger) Enter(claim *provenance.Claim, named func(stream.Identity) stream.Identity) Stretches {
	added := Stretches{}
	add := func(source stream.Identity, shard string, ranges stream.Set) {
		if len(ranges) > 0 {
			added[l.ensureKey(source, shard)] = ranges
		}
	}
	for lane, ranges := range claim.Reserved {
		source := named(lane.Stream)
		l.ensureKey(source, lane.Shard)
		h := l.Holding(source, lane.Shard)
		add(reservedOf(source), lane.Shard, ranges.Minus(h.Whole).Minus(h.Reserved))
	}
	for lane, ranges := range claim.Finished {
		source := named(lane.Stream)
		add(source, lane.Shard, ranges.Within(l.Holding(source, lane.Shard).Unfinished()))
	}
	for lane, ranges := range claim.Released {
		if key, known := l.knownKey(named(lane.Stream), lane.Shard); known {
			l.release(key, ranges)
		}
	}
	for lane, ranges := range claim.Contested {
		l.note(contestedProperty, l.ensureKey(named(lane.Stream), lane.Shard), ranges)
	}
	for lane, ranges := range claim.Replayed {
		source := named(lane.Stream)
		h := l.Holding(source, lane.Shard)
		if ahead := ranges.Minus(h.Whole); len(ahead) > 0 {
			l.note(replayedProperty, l.ensureKey(source, lane.Shard), ahead.Plus(h.Replayed...).Span())
		}
	}
	return added
}

// NoteOfferedAgain notes that a load is reading ranges which a routing rule has already had from the stream.
// The rule's own ledger does not reserve those, but the load may still reject some of their records for a missing table.
func (l *Ledger) NoteOfferedAgain(ranges provenance.Ranges) {
	for lane, offered := range ranges {
		if key, known := l.knownKey(lane.Stream, lane.Shard); known {
			l.NoteReread(key, offered.Within(l.Holding(lane.Stream, lane.Shard).FromStream()))
		}
	}
}

// Replayed spans the records of a shard that the table got from bad rows before it was given their ranges.
func (l *Ledger) Replayed(key Key) stream.Set { return l.noted(replayedProperty, key) }

// Fed is when a stream last moved the positions, or zero.
// A load from objects counts too, if it was the last to change a shard that the stream has also loaded.
func (l *Ledger) Fed() (last time.Time) {
	for key, p := range l.positions {
		if key.IsTickets() || l.IsReservation(key) || !p.Updated.After(last) {
			continue
		}
		if source := l.Source(key); source.ARN == "" || len(l.Holding(source, key.Shard()).FromStream()) > 0 {
			last = p.Updated
		}
	}
	return last
}
