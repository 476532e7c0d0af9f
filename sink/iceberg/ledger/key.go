package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/stream"
)

// streamPrefix begins the property that says which stream a hash stands for. Format 1 wrote none.
const streamPrefix = "s3-loader.stream."

// Key names a shard as one appName read it: <hash>.<the stream's creation time>.<shard>.
// Positions belong to the stream, so all the keys of a shard count together.
type Key string

// KeyOf hashes the app's name and the ARN, so that the key is short whatever they hold.
func KeyOf(app string, source stream.Identity, shard string) Key {
	return keyWith(hashOf(app, source), source, shard)
}

func keyWith(hash string, source stream.Identity, shard string) Key {
	return Key(fmt.Sprintf("%s.%d.%s", hash, source.Created.UnixMilli(), shard))
}

func hashOf(app string, source stream.Identity) string {
	sum := sha256.Sum256([]byte(app + "\x00" + source.ARN))
	return fmt.Sprintf("%x", sum[:8])
}

// parts takes a shard's key apart. A TicketKey has no creation time and no shard.
func (k Key) parts() (hash string, created int64, shard string) {
	hash, rest, _ := strings.Cut(string(k), ".")
	digits, shard, _ := strings.Cut(rest, ".")
	created, _ = strconv.ParseInt(digits, 10, 64)
	return hash, created, shard
}

// Shard is the id of the key's shard.
func (k Key) Shard() string {
	_, _, shard := k.parts()
	return shard
}

// Use notes that an app loads the table from a stream.
func (l *Ledger) Use(app string, source stream.Identity) {
	l.streams[hashOf(app, source)] = source.ARN
}

// Adopt notes that a key belongs to the given stream, and so does every key with the same hash.
func (l *Ledger) Adopt(key Key, source stream.Identity) {
	hash, _, _ := key.parts()
	l.streams[hash] = source.ARN
}

// Source is the stream that a shard's key belongs to. Its ARN is empty if no property names the stream of the key's hash.
func (l *Ledger) Source(key Key) stream.Identity {
	hash, created, _ := key.parts()
	return stream.Identity{ARN: l.streams[hash], Created: time.UnixMilli(created).UTC()}
}

// Stranger is a key whose stream is unknown, because format 1 stored only its hash.
type Stranger struct {
	Key  Key
	Last stream.Position
	// Newest marks the key that was written last of all those with its hash.
	Newest bool
}

// Strangers lists the keys that may belong to the stream, since they have its creation time.
// That is no proof, as two streams can share that time. The keys that were written last come first.
func (l *Ledger) Strangers(source stream.Identity) (strangers []Stranger) {
	for key, set := range l.positionsAndDoubts() {
		hash, created, _ := key.parts()
		if l.streams[hash] == "" && created == source.Created.UnixMilli() && !key.IsTickets() {
			strangers = append(strangers, Stranger{Key: key, Last: set[len(set)-1].Last})
		}
	}
	slices.SortFunc(strangers, func(a, b Stranger) int {
		return cmp.Or(l.positions[b.Key].Updated.Compare(l.positions[a.Key].Updated), cmp.Compare(a.Key, b.Key))
	})
	seen := map[string]bool{}
	for i, stranger := range strangers {
		hash, _, _ := stranger.Key.parts()
		strangers[i].Newest = !seen[hash]
		seen[hash] = true
	}
	return strangers
}

// OfStrangers returns the ranges of the Strangers that have the given stream's creation time and the given shard id.
func (l *Ledger) OfStrangers(source stream.Identity, shard string) (ranges stream.Set) {
	for key, p := range l.positions {
		hash, created, itsShard := key.parts()
		if l.streams[hash] == "" && created == source.Created.UnixMilli() && itsShard == shard {
			ranges = ranges.Plus(p.Loaded...)
		}
	}
	return ranges
}

// Keys lists one key for each shard, or list of files, that has a position or a doubt.
func (l *Ledger) Keys() []Key {
	distinct := map[Key]bool{}
	for key := range l.positionsAndDoubts() {
		distinct[slices.Min(l.aliases(key))] = true
	}
	return slices.Sorted(maps.Keys(distinct))
}

// aliases gives the keys of the same shard under every appName, the given key among them.
func (l *Ledger) aliases(key Key) []Key {
	ownHash, rest, _ := strings.Cut(string(key), ".")
	arn := l.streams[ownHash]
	if arn == "" {
		return []Key{key}
	}
	var keys []Key
	for hash, otherARN := range l.streams {
		if otherARN == arn {
			keys = append(keys, Key(hash+"."+rest))
		}
	}
	return keys
}

// ticketPrefix begins a key whose positions are tickets, and not records of a shard.
// A ticket is the number of one batch in a list of loaded files: see package filelog.
const ticketPrefix = "backfill."

// TicketKey names the tickets of one list, by its UUID.
func TicketKey(list string) Key { return Key(ticketPrefix + list) }

// IsTickets reports whether k is a TicketKey. Tickets are never forgotten, since files have no retention period.
func (k Key) IsTickets() bool { return strings.HasPrefix(string(k), ticketPrefix) }

// Tickets returns the tickets that the table has committed, for every list.
func (l *Ledger) Tickets() Stretches {
	tickets := Stretches{}
	for key := range l.positions {
		if key.IsTickets() {
			tickets[key] = l.Loaded(key)
		}
	}
	return tickets
}

// HasAll reports whether the table has been given all these ranges.
func (l *Ledger) HasAll(stretches Stretches) bool {
	for key, set := range stretches {
		if len(set.Minus(l.Loaded(key))) > 0 {
			return false
		}
	}
	return true
}
