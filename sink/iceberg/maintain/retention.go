package maintain

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/ledger"
)

// scope is which of a table's snapshots the loader may expire.
type scope int

const (
	noSnapshots scope = iota
	ownSnapshots
	allSnapshots
)

func isCreated(tbl *table.Table) bool { return tbl.Properties()[catalog.CreatedProperty] == "true" }

// sharesFiles reports whether gc.enabled is false, which says that something else uses the table's files too.
func sharesFiles(tbl *table.Table) bool {
	return !strings.EqualFold(tbl.Properties().Get(table.GCEnabledKey, "true"), "true")
}

func (m *Maintainer) scopeIn(tbl *table.Table) scope {
	switch {
	case m.opts.Mode == Off, sharesFiles(tbl):
		return noSnapshots
	case isCreated(tbl):
		return allSnapshots
	case m.catalog.MaintainsItself():
		return noSnapshots
	case m.opts.Mode == On:
		return allSnapshots
	}
	return ownSnapshots
}

// retention is how much of a table's history stays.
type retention struct {
	scope  scope
	maxAge time.Duration
	// maxCount is for each branch, and maxBytes for the whole table.
	maxCount, maxBytes int
}

func (m *Maintainer) retentionOf(tbl *table.Table) retention {
	r := retention{scope: m.scopeIn(tbl), maxAge: m.opts.SnapshotMaxAge, maxCount: m.opts.MaxSnapshots, maxBytes: maxSnapshotBytes}
	if r.scope == ownSnapshots {
		// The table's other users may read any snapshot for as long as its retention promises, however many there are.
		r.maxCount = math.MaxInt
		r.maxBytes = math.MaxInt
	}
	if m.catalog.MaintainsItself() {
		// AWS goes by age alone, so a busy table's metadata can outgrow what it accepts. Only size counts here.
		r.maxAge = math.MaxInt64
		r.maxCount = math.MaxInt
	}
	return r
}

// withHeadroom leaves a tenth of the count and the size for the commits to come.
func (r retention) withHeadroom() retention {
	r.maxCount -= r.maxCount / 10
	r.maxBytes -= r.maxBytes / 10
	return r
}

// expirable returns the snapshots that are in scope, and that neither the table's users nor the loader's positions need.
func (r retention) expirable(metadata table.Metadata, now time.Time) []table.Snapshot {
	if r.scope == noSnapshots {
		return nil
	}
	keptFrom := r.neededForAudit(metadata)
	if foreign := oldestForeign(metadata); r.scope == ownSnapshots && foreign != nil {
		// Our snapshots after it stay too, because a gap in the history is not safe. Up to 1.9, Iceberg for Java
		// takes a snapshot behind a gap for a rolled-back one, and on expiring it deletes data files that are in use.
		keptFrom = min(keptFrom, foreign.SequenceNumber)
	}
	return slices.DeleteFunc(r.unretained(metadata, now), func(snapshot table.Snapshot) bool {
		return snapshot.SequenceNumber >= keptFrom
	})
}

// oldestForeign is the first snapshot that no loader made, or nil if there is none.
func oldestForeign(metadata table.Metadata) *table.Snapshot {
	foreign := slices.DeleteFunc(slices.Clone(metadata.Snapshots()), isOwnSnapshot)
	if len(foreign) == 0 {
		return nil
	}
	return new(slices.MinFunc(foreign, bySequence))
}

func bySequence(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) }

// neededForAudit returns the sequence number of the oldest snapshot that must stay,
// so that the loader's next commit can tell whether its last one was rolled back.
func (r retention) neededForAudit(metadata table.Metadata) int64 {
	last, current := ledger.LastCommit(metadata.Properties()), metadata.CurrentSnapshot()
	if last == nil || current == nil {
		return math.MaxInt64
	}
	rowsMayBeGone := false
	for _, snapshot := range table.AncestorsOf(current.SnapshotID, metadata.SnapshotByID) {
		if snapshot.SnapshotID == last.Snapshot {
			break
		}
		if snapshot.SequenceNumber < last.Sequence {
			// The table was rolled back to this one. Those after it say which records were lost.
			return snapshot.SequenceNumber
		}
		rowsMayBeGone = rowsMayBeGone || removesRows(snapshot)
	}
	switch {
	case r.scope == ownSnapshots:
		return last.Sequence
	case rowsMayBeGone:
		// The commit's child names it as its parent, which is proof enough. The commit itself may expire, and the deleted rows with it.
		return last.Sequence + 1
	}
	return math.MaxInt64 // the commit's rows prove that it was not rolled back
}

func removesRows(snapshot table.Snapshot) bool {
	operation := valueOr(snapshot.Summary, table.Summary{}).Operation
	return operation != table.OpAppend && operation != table.OpReplace
}

// isOwnSnapshot reports whether a loader made a snapshot, by loading or by compacting.
func isOwnSnapshot(snapshot table.Snapshot) bool {
	for key := range valueOr(snapshot.Summary, table.Summary{}).Properties {
		if strings.HasPrefix(key, catalog.PropertyPrefix) {
			return true
		}
	}
	return false
}

// maxAgeMs is the loader's limit on age, or the table's if that is longer.
func (r retention) maxAgeMs(metadata table.Metadata) int64 {
	return max(r.maxAge.Milliseconds(), metadata.Properties().GetInt64(table.MaxSnapshotAgeMsKey, 0))
}

// unretained returns the snapshots that nothing keeps. Kept are each tag's snapshot, each branch's head, and as much of a
// branch's history as its own settings, the table's or ours ask for. A snapshot in no branch is judged only by age and size.
func (r retention) unretained(metadata table.Metadata, now time.Time) []table.Snapshot {
	maxAgeMs := r.maxAgeMs(metadata)
	ageMs := func(snapshot table.Snapshot) int64 { return now.UnixMilli() - snapshot.TimestampMs }
	overSize := overBudget(metadata, metadata.Snapshots(), r.maxBytes)
	minCount := metadata.Properties().GetInt(table.MinSnapshotsToKeepKey, 1)
	// branchKeeps takes the number of newer snapshots in the branch as depth.
	branchKeeps := func(branch table.SnapshotRef, snapshot table.Snapshot, depth int) bool {
		if depth < valueOr(branch.MinSnapshotsToKeep, minCount) {
			return true
		}
		if branch.MaxSnapshotAgeMs != nil {
			return ageMs(snapshot) <= *branch.MaxSnapshotAgeMs
		}
		return ageMs(snapshot) <= maxAgeMs && depth < r.maxCount && !overSize[snapshot.SnapshotID]
	}

	kept, inBranch := map[int64]bool{}, map[int64]bool{}
	if current := metadata.CurrentSnapshot(); current != nil {
		kept[current.SnapshotID] = true
	}
	for _, ref := range metadata.Refs() {
		kept[ref.SnapshotID] = true
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		// A branch keeps one unbroken run, even where writers' clocks make an earlier snapshot look younger.
		keeping := true
		for depth, snapshot := range table.AncestorsOf(ref.SnapshotID, metadata.SnapshotByID) {
			inBranch[snapshot.SnapshotID] = true
			keeping = keeping && branchKeeps(ref, snapshot, depth)
			if keeping {
				kept[snapshot.SnapshotID] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(metadata.Snapshots()), func(snapshot table.Snapshot) bool {
		id := snapshot.SnapshotID
		return kept[id] || !inBranch[id] && ageMs(snapshot) <= maxAgeMs && !overSize[id]
	})
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

const (
	// maxSnapshotBytes caps the snapshots' share of a table's metadata, which every commit reads and
	// writes. Glue's REST endpoint refuses metadata over 20 MB, and S3 Tables over 50 MB.
	maxSnapshotBytes = 8_000_000
	// logEntryBytes is what a snapshot adds to the snapshot log.
	logEntryBytes = 64
)

// overBudget counts the snapshots' bytes from the newest back, and returns those that do not fit in room.
// An old schema counts as part of the newest snapshot that uses it, since it stays for as long.
func overBudget(metadata table.Metadata, snapshots []table.Snapshot, room int) map[int64]bool {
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
