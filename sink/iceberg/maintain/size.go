package maintain

import (
	"encoding/json"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const (
	// maxSnapshotBytes caps the snapshots' share of a table's metadata, which every commit reads and
	// writes. Glue's REST endpoint refuses metadata over 20 MB, and S3 Tables over 50 MB.
	maxSnapshotBytes = 8_000_000
	// logEntryBytes is what a snapshot adds to the snapshot log.
	logEntryBytes = 64
)

// beyond returns the snapshots that are left when the newest have filled the room. An old schema counts
// as part of the newest snapshot that has it, since it stays for as long.
func beyond(metadata table.Metadata, snapshots []table.Snapshot, room int) map[int64]bool {
	snapshots = slices.Clone(snapshots)
	slices.SortStableFunc(snapshots, bySequence)
	uncounted := map[int]*iceberg.Schema{}
	for _, schema := range metadata.Schemas() {
		uncounted[schema.ID] = schema
	}
	delete(uncounted, metadata.CurrentSchema().ID)

	left := map[int64]bool{}
	for _, snapshot := range slices.Backward(snapshots) {
		if room >= 0 {
			room -= jsonSize(snapshot) + logEntryBytes
			if schema := uncounted[valueOr(snapshot.SchemaID, -1)]; schema != nil {
				room -= jsonSize(schema)
				delete(uncounted, schema.ID)
			}
		}
		if room < 0 {
			left[snapshot.SnapshotID] = true
		}
	}
	return left
}

func jsonSize(part any) int {
	text, _ := json.Marshal(part) // it was read from JSON
	return len(text)
}
