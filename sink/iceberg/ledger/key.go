package ledger

import (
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
	return Key(fmt.Sprintf("%s.%d.%s", hashOf(app, source), source.Created.UnixMilli(), shard))
}

func hashOf(app string, source stream.Identity) string {
	sum := sha256.Sum256([]byte(app + "\x00" + source.ARN))
	return fmt.Sprintf("%x", sum[:8])
}

// parts takes a shard's key apart. A key of tickets has no creation time and no shard.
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

// Adopt notes that a key, and so every key with its hash, is of the given stream.
func (l *Ledger) Adopt(key Key, source stream.Identity) {
	hash, _, _ := key.parts()
	l.streams[hash] = source.ARN
}

// Source is the stream that a shard's key is of. Its ARN is empty if the hash is of unknown origin.
func (l *Ledger) Source(key Key) stream.Identity {
	hash, created, _ := key.parts()
	return stream.Identity{ARN: l.streams[hash], Created: time.UnixMilli(created).UTC()}
}

// Strangers gives the last position of each key that may be of the stream, since its hash is of
// unknown origin and its creation time is the stream's. Two streams can share that time.
func (l *Ledger) Strangers(source stream.Identity) map[Key]stream.Position {
	strangers := map[Key]stream.Position{}
	for key, set := range l.ranges() {
		hash, created, _ := key.parts()
		if l.streams[hash] == "" && created == source.Created.UnixMilli() && !key.IsTickets() {
			strangers[key] = set[len(set)-1].Last
		}
	}
	return strangers
}

// Keys lists one key for each shard, or list of files, that has a position or a doubt.
func (l *Ledger) Keys() []Key {
	distinct := map[Key]bool{}
	for key := range l.ranges() {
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
