// Package ledger is a table's account of which records it has been given. The account lives in
// the table's properties, and may claim too little but never too much: whatever is forgotten or
// unreadable can only make a replay load a row twice.
package ledger

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/stream"
)

const (
	positionPrefix = "s3-loader.position."
	headProperty   = "s3-loader.last-commit"
)

// maxIntervals caps the intervals kept for one shard.
const maxIntervals = 32

// Key names a shard, of one stream, as read by one app.
type Key string

// KeyOf hashes the app's name and the ARN, so that the key is short whatever they hold.
func KeyOf(app string, source stream.Identity, shard string) Key {
	return Key(fmt.Sprintf("%s%d.%s", sourcePrefix(app, source), source.Created.UnixMilli(), shard))
}

func sourcePrefix(app string, source stream.Identity) string {
	sum := sha256.Sum256([]byte(app + "\x00" + source.ARN))
	return fmt.Sprintf("%x.", sum[:8])
}

// Stretches is a set of records for each of some shards.
type Stretches map[Key]stream.Set

// Commit is a snapshot that moved positions.
type Commit struct {
	Snapshot int64 `json:"snapshot-id"`
	Sequence int64 `json:"sequence-number"`
	// Stamp is the load_tstamp of its rows, which no other commit's rows have.
	Stamp time.Time `json:"load-tstamp"`
}

// Ledger is the account in one version of a table, and any changes made to it since.
type Ledger struct {
	stored    map[string]string
	positions map[Key]position
	changed   map[Key]bool
	// head is the last commit by any loader, or nil.
	head *Commit
}

type position struct {
	Updated time.Time  `json:"updated"`
	Loaded  stream.Set `json:"loaded"`
}

// Read takes the account from a table's properties. It is to be trusted only after Audit.
func Read(properties map[string]string) *Ledger {
	l := &Ledger{stored: properties, positions: map[Key]position{}, changed: map[Key]bool{}}
	for name, value := range properties {
		var p position
		if key, ours := strings.CutPrefix(name, positionPrefix); ours && json.Unmarshal([]byte(value), &p) == nil {
			l.positions[Key(key)] = position{p.Updated, stream.Set{}.Plus(p.Loaded...)}
		}
	}
	if json.Unmarshal([]byte(properties[headProperty]), &l.head) != nil {
		l.head = nil
	}
	return l
}

// Loaded is the records of a shard that the table has been given.
func (l *Ledger) Loaded(key Key) stream.Set { return l.positions[key].Loaded }

// Add enters the records of a commit whose rows have the given load_tstamp. It returns the summary
// that the commit's snapshot must carry.
func (l *Ledger) Add(stretches Stretches, stamp time.Time) map[string]string {
	added := Stretches{}
	for key, stretch := range stretches {
		before := l.Loaded(key)
		if fresh := stretch.Minus(before); len(fresh) > 0 {
			added[key] = fresh
		}
		loaded := before.Plus(stretch...)
		if !key.lasting() {
			loaded = trim(loaded, stretch)
		}
		l.set(key, position{stamp.UTC(), loaded})
	}
	return summarize(added, stamp)
}

func (l *Ledger) set(key Key, p position) { l.positions[key], l.changed[key] = p, true }

// trim drops the earliest intervals, but none of those in use, which a lost reply would ask about.
func trim(loaded, inUse stream.Set) stream.Set {
	excess := len(loaded) - maxIntervals
	return slices.DeleteFunc(loaded, func(in stream.Interval) bool {
		if excess <= 0 || len(inUse.Within(stream.Set{in})) > 0 {
			return false
		}
		excess--
		return true
	})
}

// Changes returns the properties to set and to remove, in the same transaction as the commit's snapshot.
func (l *Ledger) Changes(commit Commit) (set map[string]string, remove []string) {
	set = map[string]string{headProperty: string(encode(commit))}
	for key, p := range l.positions {
		if l.changed[key] && len(p.Loaded) > 0 {
			set[positionPrefix+string(key)] = string(encode(p))
		}
	}
	for name := range l.stored {
		if key, ours := strings.CutPrefix(name, positionPrefix); ours && len(l.Loaded(Key(key))) == 0 {
			remove = append(remove, name)
		}
	}
	return set, remove
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // strings, numbers and present-day times always marshal
	return text
}
