package catalog

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// isConflict also knows the plain errors that the library's Glue and SQL catalogs give for a stale commit.
func isConflict(err error) bool {
	if err == nil {
		return false
	}
	text := strings.ToLower(err.Error())
	return errors.Is(err, table.ErrCommitFailed) ||
		strings.Contains(text, "requirement failed") ||
		strings.Contains(text, "must be > than last sequence number")
}

// overtaken reports whether a table has changed since a commit was prepared for it.
func overtaken(current table.Metadata, requirements []table.Requirement, updates []table.Update) bool {
	for _, requirement := range requirements {
		if requirement.Validate(current) != nil {
			return true
		}
	}
	for _, update := range updates {
		snapshot := snapshotAddedBy(update)
		if snapshot == nil {
			continue
		}
		// A commit to another branch takes the sequence number. One that adds no snapshot shows only in the time.
		if snapshot.SequenceNumber <= current.LastSequenceNumber() || snapshot.TimestampMs < current.LastUpdatedMillis() {
			return true
		}
	}
	return false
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
