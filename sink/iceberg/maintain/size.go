package maintain

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"
)

const (
	// maxSnapshotBytes caps the snapshots' share of a table's metadata, which every commit reads and
	// writes. Glue's REST endpoint refuses metadata over 20 MB, and S3 Tables over 50 MB.
	maxSnapshotBytes = 8_000_000
	// logEntryBytes is what a snapshot adds to the snapshot log.
	logEntryBytes   = 64
	warningInterval = time.Hour
)

// beyond returns the snapshots that are left when the newest have filled the room.
func beyond(metadata table.Metadata, room int) map[int64]bool {
	snapshots := slices.Clone(metadata.Snapshots())
	slices.SortStableFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	left := map[int64]bool{}
	for _, snapshot := range slices.Backward(snapshots) {
		if room >= 0 {
			text, _ := json.Marshal(snapshot) // it was read from JSON
			room -= len(text) + logEntryBytes
		}
		if room < 0 {
			left[snapshot.SnapshotID] = true
		}
	}
	return left
}

// warnOfSize is for a table whose snapshots are not ours to expire.
func (m *Maintainer) warnOfSize(tbl *table.Table) {
	now := m.opts.Now()
	if now.Before(m.nextWarning) || len(beyond(tbl.Metadata(), maxSnapshotBytes)) == 0 {
		return
	}
	m.nextWarning = now.Add(warningInterval)
	remedy := "expire snapshots with another engine, or set iceberg.maintenance.enabled to true on a table that has gc.enabled"
	if m.catalog.MaintainsItself() {
		remedy = "lower maxSnapshotAgeHours in the table's S3 Tables maintenance configuration, or raise batching.maxDelay"
	}
	m.opts.Log.Warn("the table's snapshots take over 8 MB of its metadata; commits get slower and need more memory, and the catalog may come to refuse them",
		zap.Int("snapshots", len(tbl.Metadata().Snapshots())), zap.String("remedy", remedy))
}
