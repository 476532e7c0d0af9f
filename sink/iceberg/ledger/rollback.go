package ledger

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"time"

	"github.com/klauspost/compress/zlib"
)

// The entries that our snapshots have in their summaries.
const (
	stampEntry = "s3-loader.load-tstamp"
	addedEntry = "s3-loader.added"
)

const (
	// maxAddedBytes bounds a snapshot's share of the table's metadata. A commit of more shards than
	// fit says nothing of them, and rolling it back forgets every position.
	maxAddedBytes = 8 << 10
	// maxInflatedBytes is far more than maxAddedBytes of real positions inflate to.
	maxInflatedBytes = 1 << 20
)

// Snapshot is what the ledger needs to know of a table's snapshot.
type Snapshot struct {
	// Parent is nil for the first snapshot. Some engines also clear it when the parent expires.
	Parent   *int64
	Sequence int64
	Summary  map[string]string
}

// History is a table's snapshots that have not expired, by id.
type History struct {
	Current   *int64
	Snapshots map[int64]Snapshot
}

// Lineage is the current snapshot and its ancestors, as far as they are known. The last may have expired.
func (h History) Lineage() map[int64]bool {
	lineage := map[int64]bool{}
	for id := h.Current; id != nil && !lineage[*id]; id = h.Snapshots[*id].Parent {
		lineage[*id] = true
	}
	return lineage
}

// Rollback is how much of the account a table no longer bears out.
type Rollback struct {
	// Abandoned is the last commit, which is zero if even that is unknown.
	Abandoned Commit
	// Lost is nil if there is no telling which records went.
	Lost Stretches
}

// Audit returns nil if the last commit is still part of the table. Every commit repairs the account
// first, so all that it claims is then true. Where expiry has cut the lineage, the data decides:
// hasRows is asked whether the table holds a row with that load_tstamp.
func (l *Ledger) Audit(history History, hasRows func(stamp time.Time) (bool, error)) (*Rollback, error) {
	if l.head == nil {
		if len(l.positions) == 0 {
			return nil, nil
		}
		return &Rollback{}, nil
	}
	lineage := history.Lineage()
	if lineage[l.head.Snapshot] {
		return nil, nil
	}
	rollback := &Rollback{Abandoned: *l.head, Lost: history.addedSince(lineage, l.head.Snapshot)}
	if rollback.Lost != nil || !history.beginsAfter(lineage, l.head.Sequence) {
		return rollback, nil
	}
	survived, err := hasRows(l.head.Stamp)
	if err != nil || survived {
		return nil, err
	}
	return rollback, nil
}

// Undo takes the records that a rollback lost out of the account.
func (l *Ledger) Undo(rollback *Rollback) {
	if rollback.Lost == nil {
		clear(l.positions)
	}
	for key, lost := range rollback.Lost {
		l.set(key, position{l.positions[key].Updated, l.Loaded(key).Minus(lost)})
	}
}

// StampTaken reports whether a recent commit has used a load_tstamp.
func (l *Ledger) StampTaken(history History, stamp time.Time) bool {
	text := formatStamp(stamp)
	for _, snapshot := range history.Snapshots {
		if snapshot.Summary[stampEntry] == text {
			return true
		}
	}
	return l.head != nil && l.head.Stamp.Equal(stamp)
}

// beginsAfter reports whether the known lineage is all younger than a sequence number.
func (h History) beginsAfter(lineage map[int64]bool, sequence int64) bool {
	for id := range lineage {
		if snapshot, known := h.Snapshots[id]; known && snapshot.Sequence <= sequence {
			return false
		}
	}
	return len(lineage) > 0
}

// addedSince gathers what our snapshots added on the way from the lineage to head. It is nil if any step is unknown.
func (h History) addedSince(lineage map[int64]bool, head int64) Stretches {
	all, id := Stretches{}, head
	for range len(h.Snapshots) {
		snapshot, known := h.Snapshots[id]
		if !known || snapshot.Parent == nil {
			return nil
		}
		if _, ours := snapshot.Summary[stampEntry]; ours || id == head {
			added, err := readAdded(snapshot.Summary[addedEntry])
			if err != nil {
				return nil
			}
			for key, set := range added {
				all[key] = all[key].Plus(set...)
			}
		}
		if id = *snapshot.Parent; lineage[id] {
			return all
		}
	}
	return nil
}

func summarize(added Stretches, stamp time.Time) map[string]string {
	summary := map[string]string{stampEntry: formatStamp(stamp)}
	// Writes to memory cannot fail.
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	_, _ = writer.Write(encode(added))
	_ = writer.Close()
	if text := base64.StdEncoding.EncodeToString(packed.Bytes()); len(text) <= maxAddedBytes {
		summary[addedEntry] = text
	}
	return summary
}

func readAdded(text string) (added Stretches, err error) {
	reader, err := zlib.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewBufferString(text)))
	if err != nil {
		return nil, err
	}
	err = json.NewDecoder(io.LimitReader(reader, maxInflatedBytes)).Decode(&added)
	return added, err
}

func formatStamp(stamp time.Time) string { return stamp.UTC().Format(time.RFC3339Nano) }
