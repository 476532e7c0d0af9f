package maintain_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
)

// play makes a snapshot for each letter, and returns their ids. L is a commit of the loader's and C its
// compaction. A is another engine's append, and D its delete. Only L changes the rows.
func (r *rig) play(history string) (ids []int64) {
	others := map[rune]table.Summary{
		'C': {Operation: table.OpReplace, Properties: iceberg.Properties{catalog.PropertyPrefix + "compaction": "true"}},
		'A': {Operation: table.OpAppend},
		'D': {Operation: table.OpDelete},
	}
	for _, letter := range history {
		if letter == 'L' {
			r.append(1, "a")
			r.noteLastCommit()
		} else {
			r.repeatSnapshot(others[letter])
		}
		ids = append(ids, r.load().CurrentSnapshot().SnapshotID)
	}
	return ids
}

func (r *rig) noteLastCommit() {
	current := r.load().CurrentSnapshot()
	commit := fmt.Sprintf(`{"snapshot-id":%d,"sequence-number":%d}`, current.SnapshotID, current.SequenceNumber)
	r.change(func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{catalog.PropertyPrefix + "last-commit": commit})
	})
}

// repeatSnapshot commits a snapshot with the files of the current one.
func (r *rig) repeatSnapshot(summary table.Summary) {
	r.repeatSnapshotAt(summary, time.UnixMilli(r.load().CurrentSnapshot().TimestampMs))
}

func (r *rig) repeatSnapshotAt(summary table.Summary, at time.Time) {
	tbl := r.load()
	snapshot := *tbl.CurrentSnapshot()
	snapshot.TimestampMs = at.UnixMilli()
	snapshot.ParentSnapshotID = new(snapshot.SnapshotID)
	snapshot.SequenceNumber = tbl.Metadata().LastSequenceNumber() + 1
	snapshot.SnapshotID = snapshot.SequenceNumber
	snapshot.SchemaID = &tbl.Schema().ID
	snapshot.Summary = &summary
	_, _, err := r.catalog.CommitTable(r.t.Context(), r.id, nil, []table.Update{
		table.NewAddSnapshotUpdate(&snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0),
	})
	check(err)
}

// left spells history with a dot for each snapshot that has expired.
func (r *rig) left(history string, ids []int64) string {
	letters := []byte(history)
	kept := r.snapshots()
	for i, id := range ids {
		if !slices.Contains(kept, id) {
			letters[i] = '.'
		}
	}
	return string(letters)
}

func TestWhichSnapshotsOfAnAdoptedTableExpire(t *testing.T) {
	const history = "LLLCLLCAC"
	const tenDays = "864000000"
	for name, test := range map[string]struct {
		property, value string
		ahead           time.Duration
		refs            func(r *rig, ids []int64)
		want            string
	}{
		"its own, up to its last commit": {ahead: 6 * day, want: ".....LCAC"},
		"none for their number":          {ahead: 4 * day, want: history},
		"none that the table's age asks": {property: table.MaxSnapshotAgeMsKey, value: tenDays, ahead: 6 * day, want: history},
		"none of the table's minimum":    {property: table.MinSnapshotsToKeepKey, value: "6", ahead: 6 * day, want: "...CLLCAC"},
		"none if it shares its files":    {property: table.GCEnabledKey, value: "false", ahead: 6 * day, want: history},
		"none that a tag or branch has": {ahead: 6 * day, want: "L..CLLCAC", refs: func(r *rig, ids []int64) {
			r.setRef("audit", ids[0], table.TagRef, 0)
			r.setRef("dev", ids[4], table.BranchRef, 2)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			properties := iceberg.Properties{catalog.CreatedProperty: "false"}
			if test.property != "" {
				properties[test.property] = test.value
			}
			r := newRig(t, properties)
			ids := r.play(history)
			if test.refs != nil {
				test.refs(r, ids)
			}
			r.ahead = test.ahead
			r.round(maintain.Options{MaxSnapshots: 1, TargetFileSize: noMerges})
			if got := r.left(history, ids); got != test.want {
				t.Errorf("left %s, want %s", got, test.want)
			}
			r.wantIntact()
			if unused := without(r.stored(), r.used()); len(unused) > 0 {
				t.Errorf("unused files are left: %v", unused)
			}
		})
	}
}

// Iceberg 1.9 for Java takes a snapshot behind a gap for one that was rolled back. When it expires
// that snapshot, it deletes the data files that the snapshot added, though the table still has them.
func TestExpiryLeavesNoGapAfterAnotherWritersSnapshot(t *testing.T) {
	for history, want := range map[string]string{"LLALCLL": "..ALCLL", "LDLLAL": ".DLLAL"} {
		r := newRig(t, iceberg.Properties{catalog.CreatedProperty: "false"})
		ids := r.play(history)
		r.ahead = 6 * day
		r.round(maintain.Options{TargetFileSize: noMerges})
		if got := r.left(history, ids); got != want {
			t.Errorf("left %s, want %s", got, want)
		}
	}
}

func TestExpiryLeavesNoGapWhereWritersClocksDiffer(t *testing.T) {
	r := newRig(t, nil)
	ids := r.play("L")
	began := time.UnixMilli(r.load().CurrentSnapshot().TimestampMs)
	for _, stamp := range []time.Duration{50 * time.Second, 20 * time.Second, 60 * time.Second} {
		r.repeatSnapshotAt(table.Summary{Operation: table.OpAppend}, began.Add(stamp))
		ids = append(ids, r.load().CurrentSnapshot().SnapshotID)
	}
	r.ahead = time.Until(began.Add(5*day + 35*time.Second))
	r.round(maintain.Options{TargetFileSize: noMerges, MaxSnapshots: 3})
	if got := r.left("LAAA", ids); got != "...A" {
		t.Errorf("left %s", got)
	}
}

func TestCheckWarnsOfAnotherWritersSnapshotThatHoldsUpExpiry(t *testing.T) {
	r := newRig(t, iceberg.Properties{catalog.CreatedProperty: "false"})
	r.play("LALL")
	for ahead, want := range map[time.Duration]bool{4 * day: false, 6 * day: true} {
		r.ahead = ahead
		findings := must(r.maintainer(maintain.Options{}).Check(t.Context()))
		warned := slices.ContainsFunc(findings, func(f maintain.Finding) bool {
			return f.Warning && strings.Contains(f.Problem, "another writer's snapshot")
		})
		if warned != want {
			t.Errorf("after %v, found %v", ahead, findings)
		}
	}
}

func TestAnAdoptedTablesOrphansAreLeftAlone(t *testing.T) {
	r := newRig(t, iceberg.Properties{catalog.CreatedProperty: "false"})
	r.play("L")
	r.failAppend()
	r.ahead = 6 * day
	if got := r.round(maintain.Options{}); got.FilesDeleted != 0 {
		t.Errorf("report %+v", got)
	}
}

func TestExpiryKeepsWhatShowsWhetherTheLastCommitStands(t *testing.T) {
	const noRollback = -1
	for _, test := range []struct {
		created    bool
		history    string
		rollBackTo int
		want       string
	}{
		{true, "LLCAC", noRollback, "....C"}, // the commit's rows show it
		{true, "LLCDA", noRollback, "..CDA"},
		{true, "LDLCA", noRollback, "....A"},
		{true, "LLLCL", 1, ".LLCL"},
		{false, "LLLCL", 1, ".LLCL"},
	} {
		t.Run(test.history, func(t *testing.T) {
			r := newRig(t, iceberg.Properties{catalog.CreatedProperty: strconv.FormatBool(test.created)})
			ids := r.play(test.history)
			if test.rollBackTo != noRollback {
				r.setRef(table.MainBranch, ids[test.rollBackTo], table.BranchRef, 0)
			}
			r.ahead = 6 * day
			r.round(maintain.Options{TargetFileSize: noMerges})
			if got := r.left(test.history, ids); got != test.want {
				t.Errorf("left %s, want %s", got, test.want)
			}
		})
	}
}
