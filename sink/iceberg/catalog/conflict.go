package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"
)

// stillCurrent wraps a commit's requirements for the library's Glue and SQL catalogs. Those check requirements in this
// process, and have no error value for a stale commit. Validate gives them table.ErrCommitFailed.
type stillCurrent struct {
	requirements []table.Requirement
	updates      []table.Update
}

func (stillCurrent) GetType() string { return "assert-still-current" }

// Validate is given nil for a table that is gone.
func (s stillCurrent) Validate(current table.Metadata) error {
	for _, requirement := range s.requirements {
		if err := requirement.Validate(current); err != nil {
			return fmt.Errorf("%w: %w", table.ErrCommitFailed, err)
		}
	}
	for _, update := range s.updates {
		snapshot := snapshotAddedBy(update)
		if snapshot != nil && current != nil && snapshot.SequenceNumber <= current.LastSequenceNumber() {
			return fmt.Errorf("%w: a commit to another branch took the sequence number", table.ErrCommitFailed)
		}
	}
	return nil
}

// overtaken reports whether a table has changed since a commit was prepared for it.
func overtaken(current table.Metadata, requirements []table.Requirement, updates []table.Update) bool {
	// If the other commit added no snapshot, only the time of the table's last update shows it.
	return stillCurrent{requirements, updates}.Validate(current) != nil || slices.ContainsFunc(updates, func(update table.Update) bool {
		snapshot := snapshotAddedBy(update)
		return snapshot != nil && snapshot.TimestampMs < current.LastUpdatedMillis()
	})
}

// snapshotAddedBy returns nil for any other kind of update. The library shows an update's content only as JSON.
func snapshotAddedBy(update table.Update) *table.Snapshot {
	if update.Action() != table.UpdateAddSnapshot {
		return nil
	}
	var added struct{ Snapshot *table.Snapshot }
	text, err := json.Marshal(update)
	if err != nil || json.Unmarshal(text, &added) != nil {
		return nil
	}
	return added.Snapshot
}

// NeverLanded reports whether the metadata proves that a snapshot, sent with this sequence number, was never committed.
// Its absence is no proof: it may have been committed, rolled back and expired, along with its files.
func NeverLanded(metadata table.Metadata, snapshotID, sequence int64) bool {
	return metadata.LastSequenceNumber() < sequence || slices.ContainsFunc(metadata.Snapshots(), func(other table.Snapshot) bool {
		return other.SequenceNumber == sequence && other.SnapshotID != snapshotID
	})
}
