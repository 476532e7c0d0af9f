package mirror_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/test/fakeaws"
)

// inserts are the rows from 1 on, each with v=0.
func inserts(count int) (changes []change.Change) {
	for id := 1; id <= count; id++ {
		changes = append(changes, insert(id, fmt.Sprintf(`{"id":%d,"v":0}`, id)))
	}
	return changes
}

func TestAChangeThatComesTwiceCountsOnce(t *testing.T) {
	r := newRig(t)
	batch := []change.Change{insert(1, `{"id":1}`), insert(2, `{"id":2}`), update(3, `{"id":1,"v":1}`), remove(4, 2)}
	if got := r.merge(append(batch, batch...)...); got != (mirror.Counts{Inserts: 2, Updates: 1, Deletes: 1}) {
		t.Errorf("counted %+v", got)
	}
	if got := r.merge(batch...); got != (mirror.Counts{}) {
		t.Errorf("counted %+v for repeats", got)
	}
	r.want("id=1 v=1")
	if status := must(r.mirrors.Describe(t.Context()))[0]; status.Inserts != 2 || status.State != "merging" || status.Lag != 0 || status.Table != mirrorName {
		t.Errorf("the status is %+v", status)
	}
}

func TestALateInsertStaysDeleted(t *testing.T) {
	r := newRig(t)
	r.merge(remove(2, 1))
	r.merge(insert(1, `{"id":1}`), at(9, change.Load, `{"id":1}`))
	r.want()
	r.wantBad()
}

func TestChangesOfOneVersionKeepTheOrderOfTheirFirstCopies(t *testing.T) {
	r := newRig(t)
	first, second := update(1, `{"id":1,"v":1}`), update(1, `{"id":1,"v":2}`)
	r.merge(first)
	r.merge(second)
	r.merge(first)
	r.want("id=1 v=2")
}

func TestEachModeRemovesRowsInItsOwnWay(t *testing.T) {
	r := newRig(t)
	deleteFiles := func() (count int) {
		for _, file := range r.files(mirrorName) {
			count += len(file.Deletes)
		}
		return count
	}
	r.merge(inserts(20)...)
	r.merge(remove(21, 1))
	r.merge(remove(22, 2))
	if len(r.rows(mirrorName)) != 18 || deleteFiles() != 1 {
		t.Fatalf("%d rows and %d delete files, want 18 and 1", len(r.rows(mirrorName)), deleteFiles())
	}
	r.merge(remove(23, 3), remove(24, 4))
	if deleteFiles() != 0 {
		t.Fatal("a file was not copied when a fifth of it was deleted")
	}
	r.merge(remove(25, 5))
	r.restart(rewriting)
	r.merge()
	if len(r.rows(mirrorName)) != 15 || deleteFiles() != 0 {
		t.Fatalf("after the change of mode: %d rows and %d delete files, want 15 and 0", len(r.rows(mirrorName)), deleteFiles())
	}
}

func TestAnUpdateWithNoEarlierRowIsMendedByIt(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{PartialImages: true}))
	columns := typed(`{"id":"long","v":"long","memo":"string"}`)
	r.merge(update(5, `{"id":1,"v":5}`, columns))
	r.want("id=1 v=5")
	r.wantBad(badrow.CauseValueLost)
	r.merge(at(9, change.Load, `{"id":1,"v":1,"memo":"m"}`))
	r.want("id=1 memo=m v=5")
	r.wantBad()
}

func TestRowsWaitForTheirDefinition(t *testing.T) {
	r := newRig(t)
	r.send(insert(2, `{"ID":1,"Total":"12.50"}`, bare))
	r.wantStuck("waits", "IncludeControlDetails", "output.mirror.tables")
	if r.try().Pending.IsZero() {
		t.Error("a mirror that waits shows no lag")
	}
	r.merge(at(1, change.Define, "", keyed(`["ID"]`), typed(`{"ID":"int","Total":"decimal(6,2)"}`)))
	r.want("id=1 total=12.50")
	r.wantTypes("id:int total:decimal(6,2)")
}

func TestATableWithNoKeyGetsARowForEachChange(t *testing.T) {
	r := newRig(t)
	withID := func(c *change.Change) { c.ID = "7" }
	twin := insert(1, `{"id":1}`, keyed(`[]`))
	r.merge(twin, twin, update(2, `{"id":2}`, keyed(`[]`), withID))
	r.merge(update(2, `{"id":2}`, keyed(`[]`), withID), at(3, change.Delete, `{"id":2}`, keyed(`[]`)))
	want := []string{"_op=insert id=1", "_op=insert id=1", "_op=update id=2", "_op=delete id=2"}
	r.want(want...)
	if r.logs.FilterMessageSnippet("has no key").Len() != 1 {
		t.Error("want one warning")
	}

	// With no snapshot to tell them from fresh ones, the changes are all read again.
	r.compact(logName)
	r.compact(logName)
	r.expire(logName)
	r.merge()
	r.want(want...)

	r.restart(overriding(mirror.Override{Key: []string{"ID"}}))
	r.merge()
	r.want("id=1")
}

func TestAChangeWithNoUsableKeyIsABadRow(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`), insert(2, `{"v":1}`), insert(3, `{"id":null}`), insert(4, `{"id":"x"}`))
	r.want("id=1")
	rejected := r.wantBad(badrow.CauseMissingKey, badrow.CauseMissingKey, badrow.CauseMissingKey)
	if origin := rejected[0].Origin; origin.Stream.Name() != "changes" || !strings.HasSuffix(origin.Sequence, "002") {
		t.Errorf("the origin is %+v", origin)
	}
	r.compact(logName)
	r.merge()
	r.wantBad()
}

func TestKeysThatLookAlikeStayApart(t *testing.T) {
	r := newRig(t)
	composite := func(n int, a, b string) change.Change {
		return insert(n, fmt.Sprintf(`{"a":%s,"b":%s}`, a, b), keyed(`["a","b"]`), typed(`{"a":"string","b":"string"}`))
	}
	long := strings.Repeat("x", 100)
	keys := [][2]string{{`"ab"`, `"c"`}, {`"a"`, `"bc"`}, {`"a\u0000"`, `""`}, {`"a"`, `"\u0000"`}, {`""`, `""`}, {`"` + long + `1"`, `""`}, {`"` + long + `2"`, `""`}}
	for round := range 2 {
		for i, key := range keys {
			r.merge(composite(100*round+i, key[0], key[1]))
		}
		if got := len(r.rows(mirrorName)); got != len(keys) {
			t.Fatalf("%d rows, want %d", got, len(keys))
		}
	}
}

func TestEveryTypeOfKeyFindsItsRow(t *testing.T) {
	for kind, values := range map[string][]string{
		"long": {"-9007199254740993", "-1", "0", "9007199254740993"}, "double": {"-2.5", "-0.5", "0", "1e300"},
		"decimal(38,2)": {"-99999999999999999999999.01", "-0.01", "5", "99999999999999999999999.01"}, "decimal(4,2)": {"-1.5", "1.5"},
		"date": {`"1969-12-31"`, `"2026-03-04"`}, "timestamp": {`"1900-01-01T00:00:00"`, `"2026-03-04T10:00:00.000001"`},
		"binary": {`""`, `"00"`, `"0xff00"`}, "boolean": {"false", "true"}, "string": {`"Z"`, `"a"`, `"é"`},
	} {
		r := newRig(t)
		n := 0
		for range 2 {
			for _, value := range values { // a file for each, so that bounds decide
				n++
				r.merge(update(n, `{"id":`+value+`}`, typed(`{"id":"`+kind+`"}`)))
			}
		}
		if got := r.rows(mirrorName); len(got) != len(values) {
			t.Errorf("%s: %q", kind, got)
		}
		r.wantBad()
	}
}

func TestManyKeysFindTheirRowsThroughScratchFiles(t *testing.T) {
	r := newRig(t, func(o *mirror.Options) { o.SortMemory = 256 << 10 })
	const count = 12_000 // more than the ranges that a merge keeps
	var changes []change.Change
	for part := range 4 {
		changes = changes[:0]
		for i := range count / 4 {
			changes = append(changes, insert(1, fmt.Sprintf(`{"id":%d}`, part<<40+i*7)))
		}
		r.merge(changes...)
	}
	changes = changes[:0]
	for i := range count {
		changes = append(changes, remove(2, i%4<<40+i/4*7))
	}
	r.merge(changes[1:]...)
	r.want("id=0")
	for _, object := range r.cloud.Objects("lake") {
		if strings.HasSuffix(object.Key, ".scratch") {
			t.Fatalf("%s was left behind", object.Key)
		}
	}
}

func TestAChangeThatLosesToAnOlderOneIsABadRow(t *testing.T) {
	r := newRig(t)
	afterFailover := func(c *change.Change) { c.Version = change.ChangePrefix + "00000001" }
	r.merge(update(50, `{"id":1,"v":1}`), update(51, `{"id":2,"v":1}`))
	r.merge(update(60, `{"id":1,"v":2}`, afterFailover))
	r.wantBad(badrow.CauseSourceReset)

	// A second snapshot matters only where it differs.
	r.merge(at(7000, change.Load, `{"id":1,"v":2}`), at(7000, change.Load, `{"id":2,"v":1}`))
	r.wantBad(badrow.CauseSourceReset)

	r.restart(overriding(mirror.Override{ReloadedAt: at(6500, change.Load, "").Sent}))
	r.merge(update(8000, `{"id":2,"v":3}`, afterFailover))
	r.want("id=1 v=2", "id=2 v=3")
	r.wantBad()
}

func TestAChangeBelowAnEarlierTruncateIsABadRow(t *testing.T) {
	r := newRig(t)
	r.merge(at(50, change.Truncate, ""))
	r.merge(insert(49, `{"id":1}`), at(6000, change.Load, `{"id":2}`))
	r.want()
	r.wantBad(badrow.CauseSourceReset)
}

func TestAnotherWritersCommitDuringAMerge(t *testing.T) {
	for name, test := range map[string]struct {
		meddle func(*rig)
		rows   int
	}{
		"compaction of a file that gains deletes": {func(r *rig) { r.compact(mirrorName) }, 20},
		"a delete of the row that is patched":     {func(r *rig) { r.deleteID(1) }, 20},
		"a delete of another row":                 {func(r *rig) { r.deleteID(2) }, 19},
		"another merger": {func(r *rig) {
			r.send(update(40, `{"id":21,"v":0}`))
			must(mirror.New(r.open("rival"), r.opts).Merge(r.t.Context()))
		}, 21},
	} {
		for _, mode := range []mirror.Mode{mirror.Deletes, mirror.Rewrite} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				r := newRig(t, func(o *mirror.Options) { o.Mode = mode })
				r.merge(inserts(20)...)
				wasReached := r.beforeCommit(func(*fakeaws.Call) error {
					test.meddle(r)
					return nil
				})
				r.merge(update(30, `{"id":1,"v":1}`))
				if rows := r.rows(mirrorName); !wasReached() || len(rows) != test.rows || rows[0] != "id=1 v=1" || rows[1] == "id=1 v=1" {
					t.Errorf("the mirror has %q", rows)
				}
			})
		}
	}
}

func TestTwoMergersThatOnlyInsertDoNotDoubleARow(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`))
	r.beforeCommit(func(*fakeaws.Call) error {
		must(mirror.New(r.open("rival"), r.opts).Merge(t.Context()))
		return nil
	})
	r.merge(insert(2, `{"id":2}`))
	r.want("id=1", "id=2")
}

func TestALostReplyIsCountedOnce(t *testing.T) {
	r := newRig(t)
	wasReached := r.beforeCommit(loseReply)
	if got := r.merge(insert(1, `{"id":1}`)); got.Inserts != 1 || !wasReached() {
		t.Errorf("counted %+v", got)
	}
	r.want("id=1")
}

func TestOldImagesOrderTheChangesOfOneVersion(t *testing.T) {
	made, changed := insert(1, `{"id":1,"v":1}`), update(1, `{"id":1,"v":2}`, before(`{"v":1,"id":1}`))
	deleted := func(row string) change.Change { return at(1, change.Delete, `{"id":1}`, before(row)) }
	for _, test := range []struct {
		inOrder []change.Change
		want    []string
	}{
		{[]change.Change{made, deleted(`{"id":1,"v":1}`)}, nil},
		{[]change.Change{made, changed, deleted(`{"id":1,"v":2}`)}, nil},
		{[]change.Change{deleted(`{"id":1,"v":0}`), made, changed}, []string{"id=1 v=2"}},
	} {
		for range 2 {
			r := newRig(t)
			r.merge(test.inOrder...)
			r.want(test.want...)
			slices.Reverse(test.inOrder)
		}
	}
}

func TestADeleteFindsAChosenKeyInItsOldImage(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{Key: []string{"sku"}}))
	r.merge(insert(1, `{"id":1,"sku":"a"}`), at(2, change.Delete, `{"id":1}`, before(`{"id":1,"sku":"a"}`)))
	r.want()
	r.wantBad()
}

func TestATruncateAfterAResetOfPositionsIsABadRow(t *testing.T) {
	r := newRig(t)
	low := func(version string) func(*change.Change) {
		return func(c *change.Change) { c.Version = change.ChangePrefix + "0000000" + version }
	}
	r.merge(insert(50, `{"id":1}`), insert(51, `{"id":2}`))
	r.merge(at(60, change.Truncate, "", low("2")))
	r.wantBad(badrow.CauseSourceReset)
	r.merge(at(70, change.Truncate, "", low("1")))
	r.wantBad(badrow.CauseSourceReset)
}
