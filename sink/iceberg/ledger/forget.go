package ledger

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/stream"
)

const (
	// maxPositions is how many positions a table keeps before those of finished shards go.
	maxPositions = 1000
	// longestRetention is more than Kinesis can keep a record, so an older position covers nothing that can be read.
	longestRetention = 366 * 24 * time.Hour
	// settled is how long a finished shard's position is kept at least, since its owner may not have checkpointed yet.
	settled = 24 * time.Hour
)

// Expire forgets the positions whose records have all left Kinesis.
func (l *Ledger) Expire(now time.Time) {
	for key, p := range l.positions {
		if now.Sub(p.Updated) > longestRetention && !key.lasting() {
			delete(l.positions, key)
		}
	}
}

// Crowded reports whether Thin is worth a description of the stream.
func (l *Ledger) Crowded() bool { return len(l.positions) > maxPositions }

// Thin makes room by forgetting an app's finished shards: all that can no longer be read, then the
// oldest closed ones. It keeps open shards however quiet, and all that it cannot tell about.
func (l *Ledger) Thin(app string, described stream.Description, now time.Time) {
	listed := map[Key]stream.Shard{}
	for _, shard := range described.Shards {
		listed[KeyOf(app, described.Identity, shard.ID)] = shard
	}
	var closed []Key
	for key, p := range l.positions {
		rest, ours := strings.CutPrefix(string(key), sourcePrefix(app, described.Identity))
		digits, _, _ := strings.Cut(rest, ".")
		created, _ := strconv.ParseInt(digits, 10, 64)
		if !ours || created > described.Created.UnixMilli() || now.Sub(p.Updated) < settled {
			continue
		}
		if shard, readable := listed[key]; !readable {
			delete(l.positions, key)
		} else if shard.Closed {
			closed = append(closed, key)
		}
	}
	slices.SortFunc(closed, func(a, b Key) int {
		return cmp.Or(l.positions[a].Updated.Compare(l.positions[b].Updated), cmp.Compare(a, b))
	})
	for _, key := range closed {
		if l.Crowded() {
			delete(l.positions, key)
		}
	}
}
