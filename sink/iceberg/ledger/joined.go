package ledger

import (
	"strings"
	"time"

	"s3-loader/internal/stream"
)

// A catch-up under new leases reads from the time at which the table joined the fleet. That is safe only while the table
// has all its positions since then. So the time is stored inside each position, and goes when format 1 forgets them.

// joinedPrefix begins the property with the latest time that was ever noted. Format 1 leaves it alone.
// It keeps a worker from bringing back a time that has gone.
const joinedPrefix = "s3-loader.joined."

// joining is what one appName has noted of one stream.
type joining struct {
	// earliest is zero if the positions have lost it.
	earliest, latest time.Time
}

// withoutShard is the part of a key that all shards of its appName and stream share.
func (k Key) withoutShard() Key { return Key(strings.TrimSuffix(string(k), "."+k.Shard())) }

// readJoinings fills l.joinings from the properties and from l.positions.
func (l *Ledger) readJoinings() {
	for name, value := range l.stored {
		if key, ours := strings.CutPrefix(name, joinedPrefix); ours {
			latest, _ := time.Parse(time.RFC3339Nano, value)
			l.joinings[Key(key)] = joining{latest: latest}
		}
	}
	for key, p := range l.positions {
		j := l.joinings[key.withoutShard()]
		j.earliest = stream.Earliest(j.earliest, p.Joined)
		l.joinings[key.withoutShard()] = j
	}
}

// NoteJoined says when the table joined the fleet that reads a shard. A zero time says nothing.
func (l *Ledger) NoteJoined(key Key, joined time.Time) {
	j := l.joinings[key.withoutShard()]
	isNew := joined.After(j.latest)
	if isNew {
		j.latest = joined.UTC()
	}
	if isNew || !j.earliest.IsZero() {
		j.earliest = stream.Earliest(j.earliest, joined.UTC())
	}
	l.joinings[key.withoutShard()] = j
}

// Joined is the earliest time that has been noted for a stream, or zero.
func (l *Ledger) Joined(source stream.Identity) (joined time.Time) {
	for key, j := range l.joinings {
		if isSameStream(l.Source(key), source) {
			joined = stream.Earliest(joined, j.earliest)
		}
	}
	return joined
}
