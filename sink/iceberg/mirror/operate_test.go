package mirror_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/test/fakeaws"
)

var customers = change.Source{Schema: "shop", Table: "customers"}

func (r *rig) wantInLog(changes int) {
	r.t.Helper()
	if got := len(r.rows(logName)); got != changes {
		r.t.Fatalf("the log has %d changes, want %d", got, changes)
	}
}

func TestTheLogIsTrimmedOnlyBehindEveryMirrorAndAfterItsRetention(t *testing.T) {
	r := newRig(t)
	r.send(insert(1, `{"id":1}`))
	r.trim()
	r.wantInLog(1) // it has no mirror yet

	other := r.opts
	other.Names = must(mirror.ParseNames("other.{table}"))
	must(mirror.New(r.catalog, other).Merge(t.Context()))
	r.merge(insert(2, `{"id":2}`))
	r.trim()
	r.wantInLog(1) // the other mirror lacks the second

	r.drop("other.orders")
	r.merge(insert(3, `{"id":3}`))
	check(r.mirrors.Trim(t.Context()))
	r.wantInLog(1) // the third is young
	r.trim()
	r.wantInLog(0)
	r.merge(remove(4, 1))
	r.want("id=2", "id=3")
}

func TestTheLogIsNotTrimmedDuringAnInitialLoad(t *testing.T) {
	r := newRig(t)
	r.merge(remove(5, 1))
	r.ahead += 2 * week
	r.merge(at(1, change.Load, `{"id":2}`))
	check(r.mirrors.Trim(t.Context()))
	r.merge(at(2, change.Load, `{"id":1}`))
	r.want("id=2")
	r.wantBad()
}

func TestAFileOfSeveralTablesServesEachAndWaitsForAll(t *testing.T) {
	r := newRig(t, func(o *mirror.Options) { o.Leads = func(source string) bool { return source != "shop.customers" } })
	r.sink = r.newSink(columns.Partition{Transform: columns.Day, Column: columns.LoadTime})
	r.merge(insert(1, `{"id":1}`), insert(2, `{"id":2}`, from(customers)))
	r.want("id=1")
	r.trim()
	r.wantInLog(2)
	r.restart(func(o *mirror.Options) { o.Leads = nil })
	r.merge()
	r.trim()
	r.wantInLog(0)
	if got := r.rows("mirror.shop_customers"); !slices.Equal(got, []string{"id=2"}) {
		t.Errorf("the other mirror has %q", got)
	}
}

func TestAChangeFromBeforeTheTrimIsABadRowUnlessItIsHarmless(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":2,"v":1}`), update(5, `{"id":3,"v":5}`), remove(9, 1))
	r.trim()
	r.merge(update(3, `{"id":2,"v":3}`), update(5, `{"id":3,"v":5}`), remove(4, 4))
	r.wantBad()
	r.merge(insert(2, `{"id":1}`), update(4, `{"id":3,"v":4}`), at(6, change.Truncate, ""))
	r.wantBad(badrow.CauseTooLate, badrow.CauseTooLate, badrow.CauseTooLate)
	r.want("id=2 v=3", "id=3 v=5")

	r.merge(at(10, change.Truncate, ""), insert(11, `{"id":7}`))
	r.want("id=7")
}

func TestAReloadForgetsTheVersionsBeforeIt(t *testing.T) {
	r := newRig(t)
	r.merge(insert(100, `{"id":1}`))
	r.trim()
	low := func(version string) func(*change.Change) {
		return func(c *change.Change) { c.Version = change.ChangePrefix + "0000000" + version }
	}
	r.merge(insert(150, `{"id":1}`), at(200, change.Reload, ""), insert(201, `{"id":2}`, low("1")))
	r.trim()
	r.merge(insert(202, `{"id":3}`, low("2")))
	r.want("id=2", "id=3")
	r.wantBad()
}

func TestADamagedMirrorIsRebuiltIfTheLogIsWholeAndOtherwiseNamesTheRemedy(t *testing.T) {
	for name, damage := range map[string]func(r *rig, first int64){
		"dropped":     func(r *rig, _ int64) { r.drop(mirrorName) },
		"rolled back": func(r *rig, first int64) { r.rollBack(mirrorName, first) },
		"rolled back, and its history gone": func(r *rig, first int64) {
			r.rollBack(mirrorName, first)
			r.compact(mirrorName)
			r.expire(mirrorName)
		},
	} {
		for _, isTrimmed := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				r.merge(insert(1, `{"id":1,"v":1}`))
				first := r.head(mirrorName)
				r.merge(update(2, `{"id":1,"v":2}`))
				if isTrimmed {
					r.trim()
				}
				damage(r, first)
				if isTrimmed {
					r.wantStuck("must be rebuilt", "reloadedAt")
					r.send(at(3, change.Reload, ""), at(4, change.Load, `{"id":1,"v":2}`))
				}
				r.merge()
				r.want("id=1 v=2")
			})
		}
	}
}

func TestAMirrorOutlivesItsHistoryAndAnotherWritersDelete(t *testing.T) {
	r := newRig(t)
	r.merge(inserts(3)...)
	r.merge(update(5, `{"id":1,"v":1}`))
	r.trim()
	r.deleteID(2)
	r.merge()
	r.compact(mirrorName)
	r.compact(mirrorName)
	r.expire(mirrorName)
	r.merge(remove(6, 3))
	r.want("id=1 v=1")
}

func TestARollbackPastAChangeOfTypeIsRebuilt(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1,"v":1}`, typed(`{"id":"long","v":"int"}`)))
	first := r.head(mirrorName)
	r.merge(insert(2, `{"id":2,"v":"two"}`, typed(`{"v":"string"}`)))
	r.rollBack(mirrorName, first)
	r.merge()
	r.want("id=1 v=1", "id=2 v=two")
}

func TestALogThatIsRolledForwardIsMergedAgain(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`))
	first := r.head(logName)
	r.send(insert(2, `{"id":2}`))
	second := r.load(logName)
	r.rollBack(logName, first)
	r.merge(insert(3, `{"id":3}`))
	r.setCurrent(logName, second.CurrentSnapshot().SnapshotID)
	r.merge()
	r.want("id=1", "id=2", "id=3")
}

func TestAReplacedLogNeedsAReload(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`))
	r.drop(logName)
	r.sink = r.newSink()
	r.send(insert(2, `{"id":2}`))
	r.wantStuck("log was replaced", "reload")
	r.want("id=1")
}

func TestSourcesThatAreSpeltAlikeGetMirrorsOfTheirOwn(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1}`))
	r.merge(insert(1, `{"id":2}`, from(change.Source{Schema: "shop", Table: "ORDERS"})), insert(1, `{"id":3}`, from(change.Source{Schema: "../x", Table: "注文"})))
	r.want("id=1")
	want := []string{logName, mirrorName, "mirror.shop_orders__", "mirror.x_x"}
	if got := r.cloud.GlueTables(); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("the tables are %q", got)
	}

	r.send(insert(1, `{"id":4}`, from(change.Source{Database: "other", Schema: "shop", Table: "orders"})))
	reports := must(r.mirrors.Merge(t.Context()))
	if problem := reports[3].Problem; problem == nil || !strings.Contains(problem.Error(), "{database}") {
		t.Errorf("the problem is %v", problem)
	}
	r.want("id=1")
}

func TestATableThatIsNoMirrorIsLeftAlone(t *testing.T) {
	r := newRig(t, func(o *mirror.Options) { o.Names = must(mirror.ParseNames(logName)) })
	r.send(insert(1, `{"id":1}`))
	r.wantStuck("is no mirror")
	r.wantInLog(1)
}

func TestSkippedTablesAndThoseBeyondTheCapGetNoMirror(t *testing.T) {
	r := newRig(t, overriding(mirror.Override{Match: "SHOP.c*", Skip: true}), func(o *mirror.Options) { o.MaxTables = 1 })
	r.merge(insert(1, `{"id":1}`), insert(1, `{"id":1}`, from(customers)))
	r.send(insert(1, `{"id":1}`, from(change.Source{Schema: "a", Table: "b"})))
	must(r.mirrors.Merge(t.Context()))
	var states []string
	for _, status := range must(r.mirrors.Describe(t.Context())) {
		states = append(states, status.Source+" "+status.State)
	}
	if want := []string{"shop.orders merging", "a.b stuck: there are as many", "shop.customers skipped"}; !slices.EqualFunc(states, want, strings.HasPrefix) {
		t.Errorf("the states are %q", states)
	}
	r.trim()
	r.wantInLog(1) // the one beyond the cap
}

func TestMirrorsThatHangHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		last := map[string]mirror.Report{}
		r := newRig(t, func(o *mirror.Options) {
			o.Observe = func(report mirror.Report) {
				mu.Lock()
				defer mu.Unlock()
				last[report.Source] = report
			}
		})
		r.cloud.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Action == "PutObject" && strings.Contains(call.Key, "/hung_") && strings.HasSuffix(call.Key, ".parquet") {
				<-ctx.Done()
			}
			return nil
		})
		for _, name := range strings.Split("abcdefgh", "") {
			r.send(insert(1, `{"id":1}`, from(change.Source{Schema: "hung", Table: name})))
		}
		stop := r.startMerging()
		defer stop()

		time.Sleep(90 * time.Second)
		r.send(insert(1, `{"id":1}`))
		time.Sleep(3 * time.Minute)
		r.want("id=1")
		mu.Lock()
		defer mu.Unlock()
		if !last["shop.orders"].Pending.IsZero() || last["hung.a"].Pending.IsZero() {
			t.Errorf("the reports are %+v", last)
		}
	})
}

func TestFilesAndManifestsStayLevelUnderSteadyUpdates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.send(inserts(400)...)
		stop := r.startMerging()
		defer stop()

		time.Sleep(30 * time.Second)
		var mostFiles, mostManifests int
		for minute := range 120 {
			r.send(at(1000+minute, change.Update, string(inserts(400)[minute*37%400].Row)))
			time.Sleep(time.Minute)
			tbl := r.load(mirrorName)
			files := 0
			for _, file := range r.files(mirrorName) {
				files += 1 + len(file.Deletes)
			}
			mostFiles = max(mostFiles, files)
			mostManifests = max(mostManifests, len(must(tbl.CurrentSnapshot().Manifests(must(tbl.FS(t.Context()))))))
		}
		if rows := len(r.rows(mirrorName)); rows != 400 || mostFiles > 25 || mostManifests > 45 {
			t.Errorf("%d rows, and up to %d files and %d manifests after 120 merges", rows, mostFiles, mostManifests)
		}
	})
}

func TestTrimmingSparesWhatAStuckMirrorsBacklogNeeds(t *testing.T) {
	r := newRig(t)
	r.merge(update(5, `{"id":1,"v":5}`))
	r.send(at(1, change.Load, `{"id":2}`), insert(4, `{"id":3}`)) // a moment later
	r.trim()                                                      // the merger has been stuck meanwhile
	r.merge()
	r.want("id=1 v=5", "id=2", "id=3")
}

func TestMirrorsThatCopyManyFilesHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, rewriting, overriding(mirror.Override{Match: "big.*", PartitionBy: []columns.Partition{{Transform: columns.Identity, Column: "v"}}}))
		var rows, deletes []change.Change
		for _, name := range []string{"a", "b", "c", "d"} {
			big := from(change.Source{Schema: "big", Table: name})
			for id := range 40 { // 20 files
				rows = append(rows, insert(1, fmt.Sprintf(`{"id":%d,"v":%d}`, id, id/2), big, typed(`{"id":"long","v":"long"}`)))
				if id%2 == 0 {
					deletes = append(deletes, at(2, change.Delete, fmt.Sprintf(`{"id":%d}`, id), big))
				}
			}
		}
		r.merge(append(rows, insert(1, `{"id":1}`))...)
		r.send(deletes...)
		r.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "PutObject" && strings.Contains(call.Key, "/big_") && strings.HasSuffix(call.Key, ".parquet") {
				time.Sleep(5 * time.Second) // about what a large file takes to copy
			}
			return nil
		})
		stop := r.startMerging()
		defer stop()
		time.Sleep(90 * time.Second)
		r.send(insert(2, `{"id":2}`))
		time.Sleep(2 * time.Minute)
		r.want("id=1", "id=2")
	})
}

// startMerging runs the mergers until stop, which waits for them to end.
func (r *rig) startMerging() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.mirrors.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
