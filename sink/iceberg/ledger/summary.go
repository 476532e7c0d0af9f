package ledger

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/zlib"
)

// The entries that our snapshots have in their summaries.
const (
	stampEntry = "s3-loader.load-tstamp"
	// addedEntry is what the commit added to the positions, so that a rollback can take it out again.
	addedEntry = "s3-loader.added"
	// positionsEntry is all the positions after the commit. It restores them even when later snapshots have expired.
	positionsEntry = "s3-loader.positions"
)

const (
	// maxCopiedRanges bounds positionsEntry, which every snapshot would otherwise fill with every shard.
	maxCopiedRanges = 128
	// maxInflatedBytes is room for over 300,000 ranges.
	maxInflatedBytes = 64 << 20
)

func summarize(added, all Stretches, stamp time.Time) map[string]string {
	summary := map[string]string{stampEntry: stamp.UTC().Format(time.RFC3339Nano), addedEntry: pack(added)}
	ranges := 0
	for _, set := range all {
		ranges += len(set)
	}
	if ranges <= maxCopiedRanges {
		summary[positionsEntry] = pack(all)
	}
	return summary
}

// AddedIn gives the records that a snapshot's commit added to the positions, or nil if its summary does not say.
func AddedIn(summary map[string]string) Stretches { return unpack(summary[addedEntry]) }

// AccountsFor reports whether the positions or the doubts cover the records that a snapshot added.
// They do not for another writer's snapshot, nor for one whose positions have been forgotten.
func (l *Ledger) AccountsFor(snapshot Snapshot) bool {
	added := AddedIn(snapshot.Summary)
	for key, set := range added {
		if !key.IsTickets() && !l.IsReservation(key) && len(set.Minus(l.Loaded(key)).Minus(l.Doubtful(key))) > 0 {
			return false
		}
	}
	return added != nil
}

func pack(value any) string {
	// Writes to memory cannot fail.
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	_, _ = writer.Write(encode(value))
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// unpack returns nil for an entry that is absent or damaged.
func unpack(text string) Stretches {
	var stretches Stretches
	if !unpackInto(text, &stretches) {
		return nil
	}
	return stretches
}

func unpackInto(text string, value any) (ok bool) {
	reader, err := zlib.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	return err == nil && json.NewDecoder(io.LimitReader(reader, maxInflatedBytes)).Decode(value) == nil
}

// isOurs reports whether a loader's commit made the snapshot.
func (s Snapshot) isOurs() bool { return s.Summary[stampEntry] != "" }

// StampIn gives the load_tstamp of the rows that a snapshot added, if its summary is that of a loader's commit.
func StampIn(summary map[string]string) (stamp time.Time, found bool) {
	stamp, err := time.Parse(time.RFC3339Nano, summary[stampEntry])
	return stamp, err == nil
}

// SameStamp reports whether two values of load_tstamp may be of one commit. Athena keeps only
// milliseconds in the files that it rewrites.
func SameStamp(a, b time.Time) bool { return a.UnixMilli() == b.UnixMilli() }

// StampTaken reports whether a recent commit has used a load_tstamp.
func (l *Ledger) StampTaken(history History, stamp time.Time) bool {
	for _, snapshot := range history.Snapshots {
		used, found := StampIn(snapshot.Summary)
		if found && SameStamp(used, stamp) {
			return true
		}
	}
	return l.head != nil && SameStamp(l.head.Stamp, stamp)
}
