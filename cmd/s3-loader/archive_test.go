package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"s3-loader/sink/iceberg/ledger"
	"s3-loader/test/fakeaws"
)

const (
	secondApp = "input.appName = second\n"
	// twoFolders puts JSON records in a folder for each type.
	twoFolders = jsonRecords + `output.good { path = "s3://bucket/good", partitionFormat = "{.type}" }` + "\n"
	plainTable = "output.good.table = lake.events\n"
	typeTables = `output.good.table = "lake.{.type}"` + "\n"
)

// feedTypes sends two records a second, of two types.
func (f *fleet) feedTypes(want map[string][]int, seconds int) map[string][]int {
	for range seconds {
		want = f.sendTypes(want, "a", "b")
		time.Sleep(time.Second)
	}
	return want
}

func (f *fleet) runTypes(settings string, want map[string][]int, seconds int) map[string][]int {
	f.t.Helper()
	w := f.start("a", settings)
	want = f.feedTypes(want, seconds)
	f.stop(w)
	return want
}

// wantEachOnce is for a table of JSON text.
func (f *fleet) wantEachOnce() {
	f.t.Helper()
	all := make([]int, len(f.sent))
	for i := range all {
		all[i] = i
	}
	f.wantRouted(map[string][]int{"lake.events": all})
}

func TestATableThatIsAddedAndThenGivenTheWholeArchiveHasEachRecordOnce(t *testing.T) {
	for name, table := range map[string]string{"one table": plainTable, "a table for each type": typeTables} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				const slow = "batching.maxDelay = 50s\n"
				old := f.start("old", twoFolders+slow)
				want := f.feedTypes(nil, 100)
				f.in.Split(fakeaws.ShardID(0))
				want = f.feedTypes(want, 45)
				added := f.start("new", twoFolders+slow+table)
				want = f.feedTypes(want, 60)

				var loads sync.WaitGroup
				for range 2 {
					loads.Go(func() {
						if out := f.loadOutput(f.t.Context(), twoFolders+table, archive); !strings.HasSuffix(out, "exit 0") {
							t.Error(out)
						}
					})
				}
				want = f.feedTypes(want, 20)
				loads.Wait()
				f.stop(old, added)
				f.load(twoFolders+table, archive, "records:  0 loaded, 450 already loaded", "exit 0")

				// The stream finds nothing to add either.
				f.stop(f.start("again", jsonRecords+table+secondApp))
				if table == plainTable {
					f.wantEachOnce()
				} else {
					f.wantRouted(want)
				}
			})
		})
	}
}

func TestObjectsThatRepeatEachOtherGiveEachRecordOnce(t *testing.T) {
	for _, loadsBetween := range []bool{false, true} {
		inFleet(t, func(f *fleet) {
			f.runTypes(twoFolders, nil, 30)
			if loadsBetween {
				f.load(twoFolders+plainTable, archive, "60 loaded", "exit 0")
			}
			// A start with no leases reads it all again, into batches that end elsewhere.
			f.feedTypes(nil, 45)
			f.runTypes(twoFolders+secondApp, nil, 10)
			for range 2 {
				f.load(twoFolders+plainTable, archive, "exit 0")
				f.wantEachOnce()
			}
		})
	}
}

func TestEqualLinesInTwoObjectsAreDifferentRecords(t *testing.T) {
	inFleet(t, func(f *fleet) {
		for range 3 {
			f.in.Put("k", []byte(goodRecord))
			f.run(withPath, 0)
		}
		f.load(withBoth, archive, "3 loaded", "exit 0")
		f.load(withTable, strings.Join(f.unpacked(f.objectNames()), " "), "0 loaded, 3 already loaded", "exit 0")
		f.wantRowCount("lake.events", 3)
	})
}

func (f *fleet) objectNames() (names []string) {
	for _, object := range f.Objects("bucket") {
		if strings.HasPrefix(object.Key, "good/") && strings.HasSuffix(object.Key, ".gz") {
			names = append(names, "s3://bucket/"+object.Key)
		}
	}
	return names
}

func TestACopyOfTheArchiveKeepsItsLabels(t *testing.T) {
	for _, compression := range []string{"gzip", "zstd"} {
		inFleet(t, func(f *fleet) {
			settings := twoFolders + "output.good.compressionType = " + compression + "\n"
			f.runTypes(settings, nil, 10)
			f.runTypes(settings+plainTable, nil, 10)
			folder := t.TempDir()
			for i, object := range f.Objects("bucket") {
				for _, name := range []string{"one", "other"} {
					if !strings.HasPrefix(object.Key, "good/") {
						continue
					}
					if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(name, i)), object.Body, 0o600); err != nil {
						t.Fatal(err)
					}
				}
			}
			f.load(jsonRecords+plainTable, folder, "records:  20 loaded, 60 already loaded", "exit 0")
			f.wantEachOnce()
		})
	}
}

func TestBlankLinesDoNotShiftAnObjectsLabel(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const events = badPath + `purpose = ENRICHED_EVENTS, output.good.path = "s3://bucket/good"` + "\n"
		for _, shard := range []int{0, 1} {
			f.in.PutTo(fakeaws.ShardID(shard), []byte(" "))
			f.in.PutTo(fakeaws.ShardID(shard), []byte(fmt.Sprint("of shard ", shard)))
		}
		f.run(events, 0)
		f.load(events+plainTable+failuresTable, archive, `2 rejected \(field_count 2\)`)
	})
}

func TestAnOverlapInPartIsNamedAndLeftToTheOperator(t *testing.T) {
	for choice, wantRows := range map[string]int{"skip": 160, "load": 220} {
		inFleet(t, func(f *fleet) {
			const slow = "batching.maxDelay = 10m\n"
			objects := f.start("a", twoFolders+slow)
			f.feedTypes(nil, 70)
			table := f.start("b", jsonRecords+plainTable+secondApp+"input.initialPosition.type = LATEST")
			f.feedTypes(nil, 20)
			f.stop(objects, table)

			f.load(twoFolders+plainTable, archive, `not loaded: "s3://bucket/good/a/.*some of \d+ of its lines.*shardId-0`, "120 loaded", "exit 1")
			f.wantRowCount("lake.events", 160)
			f.load(twoFolders+plainTable, archive+" --overlap="+choice, "exit 0")
			f.wantRowCount("lake.events", wantRows)
		})
	}
}

// Two apps have cut the same minute into different objects, and the table began inside the last of them.
func TestARewindSettlesAnOverlapInPartAmongObjectsThatRepeatEachOther(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		first, second := f.start("a", twoFolders+"batching.maxDelay = 17s"), f.start("b", twoFolders+secondApp+"batching.maxDelay = 23s")
		f.feedTypes(nil, 56)
		const ownApp = "input { appName = third, initialPosition.type = LATEST }"
		table := f.start("c", jsonRecords+plainTable+ownApp)
		f.feedTypes(nil, 4)
		f.stop(first, second, table)

		f.load(twoFolders+plainTable, archive, "have s3-loader rewind fill that minute", "exit 1")
		f.rewind(jsonRecords+plainTable+ownApp, began, "", "exit 0")
		f.load(twoFolders+plainTable, archive, "exit 0")
		f.wantEachOnce()
	})
}

func TestTheStreamWaitsAtWhatALoadHasLeftUnfinished(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders, nil, 10)
		f.load(twoFolders+plainTable, archive+"/a", "10 loaded", "exit 0")
		f.wantPositions(ledger.Open, "reserved")

		w := f.start("b", jsonRecords+plainTable+secondApp)
		time.Sleep(10 * time.Minute)
		f.wantRowCount("lake.events", 10)
		if page := w.page("/status"); !strings.Contains(page, "run it again on the whole archive") {
			t.Errorf("its health is %s", page)
		}
		f.load(twoFolders+plainTable, archive, "10 loaded, 10 already loaded", "exit 0")
		f.feedTypes(nil, 5)
		f.stop(w)
		f.wantEachOnce()
	})
}

func TestAReservationThatCannotBeFinishedIsReleased(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders, nil, 10)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "GetObject" && strings.HasPrefix(call.Key, "good/") && call.S3.Header.Get("Range") == "" && f.hasReservation() {
				return fakeaws.Fail(http.StatusForbidden, "AccessDenied")
			}
			return nil
		})
		f.load(twoFolders+plainTable, archive, "0 loaded", "exit 1")
		f.Intercept(nil)

		operator := newWiring(f.operatorsConfig(twoFolders+plainTable), zap.NewNop())
		operator.Cloud = f.Config("operator")
		if err := releaseReservations(f.t.Context(), operator, io.Discard); err != nil {
			t.Fatal(err)
		}
		f.stop(f.start("b", jsonRecords+plainTable+secondApp))
		f.wantEachOnce()
	})
}

func (f *fleet) hasReservation() bool {
	return slices.Contains(f.GlueTables(), "lake.events") && len(ledger.Read(f.table().Properties()).Reservations()) > 0
}

func TestALoadThatIsCutShortAtAnyCommitIsTakenUp(t *testing.T) {
	for _, table := range []string{plainTable, typeTables} {
		for commits, wasCut := 0, true; wasCut; commits++ {
			inFleet(t, func(f *fleet) {
				want := f.runTypes(twoFolders, nil, 6)
				want = f.runTypes(twoFolders+table, want, 2)
				var mu sync.Mutex
				left := commits
				f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					mu.Lock()
					defer mu.Unlock()
					if call.Action == "UpdateTable" {
						left--
					}
					if left < 0 && call.Service == fakeaws.Glue {
						return fakeaws.Fail(http.StatusBadRequest, "AccessDeniedException")
					}
					return nil
				})
				wasCut = !strings.HasSuffix(f.loadOutput(f.t.Context(), twoFolders+table, archive), "exit 0")
				f.Intercept(nil)
				f.load(twoFolders+table, archive, "exit 0")
				f.stop(f.start("again", jsonRecords+table+secondApp))
				if table == plainTable {
					f.wantEachOnce()
				} else {
					f.wantRouted(want)
				}
			})
		}
	}
}

func TestTheArchiveRefillsATableThatWasRolledBackOrDropped(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + typeTables
		want := f.runTypes(settings, nil, 5)
		rollBack := f.rollBackLater("lake.a")
		want = f.runTypes(settings, want, 5)
		rollBack()
		f.DeleteGlueTable("lake.b")
		for range 2 {
			f.load(settings, archive, "exit 0")
			f.wantRouted(want)
		}
	})
}

func TestACatchUpGoesOnFromWhereALoadEnded(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withPath, 10)
		f.load(withBoth, archive, "exit 0")
		f.run(withPath, 10)
		f.run(withBoth, 10)
		f.wantInTable(0)
	})
}

func TestFilesWithNoLabelAreSaidToMayOverlapTheStream(t *testing.T) {
	inFleet(t, func(f *fleet) {
		before := f.unpacked(f.objectsOf(func() { f.run(withPath, 3) }))
		if out := f.loadOutput(f.t.Context(), withTable, before[0]); strings.Contains(out, "no label") {
			t.Errorf("with nothing from the stream, it says %s", out)
		}
		f.run(withBoth, 3)
		f.load(withTable, strings.Join(f.unpacked(f.objectNames()), " "), `no label: \d+ files`)
	})
}

func TestObjectsThatWereJoinedAreRefused(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders+plainTable, nil, 2)
		f.runTypes(twoFolders+"output.retired = [lake.events]", nil, 2)
		var joined []byte
		for _, object := range f.Objects("bucket") {
			if strings.HasPrefix(object.Key, "good/a/") {
				joined = append(joined, object.Body...)
			}
		}
		path := filepath.Join(t.TempDir(), "all.gz")
		if err := os.WriteFile(path, joined, 0o600); err != nil {
			t.Fatal(err)
		}
		f.load(jsonRecords+plainTable, path, "more lines than its label says", "exit 1")
	})
}

func TestObjectsThatALoadWroteAreKnownAsTheirFiles(t *testing.T) {
	inFleet(t, func(f *fleet) {
		path := f.writeRecords(`{"n":0,"type":"a"}`, `{"n":1,"type":"a"}`)
		settings := twoFolders + plainTable
		for _, order := range [][]string{{path, archive}, {archive, path}} {
			f.load(settings, order[0], "2 loaded", "exit 0")
			f.load(settings, order[1], "records:  0 loaded", "exit 0")
			f.wantEachOnce()
			f.DeleteGlueTable("lake.events")
		}
	})
}

func TestALoadLeavesOutRejectedLinesThatTheStreamHasGivenSince(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		want := f.runTypes(twoFolders, nil, 3)
		f.load(twoFolders+typeTables+`output.good.onlyTables = ["lake.a"]`, archive, "table_refused 3", "exit 0")
		f.rewind(twoFolders+typeTables, began, "", "exit 0")
		f.load(twoFolders+typeTables, archive, "exit 0")
		f.wantRouted(want)
	})
}

func TestALoadGoesOnWhereATableHasARangeWholeAndAnotherRuleHadGivenItAPart(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const oneFolder = jsonRecords + `output.good { path = "s3://bucket/good" }, batching.maxDelay = 10m` + "\n"
		want := map[string][]int{}
		send := func() {
			want["lake.a"] = append(want["lake.a"], f.send(`"type":"a","kind":"c"`))
			want["lake.b"] = append(want["lake.b"], f.send(`"type":"b","kind":"b"`))
			time.Sleep(15 * time.Second)
		}
		objects := f.start("a", oneFolder)
		send()
		byOtherRule := f.start("b", byKind+secondApp+"input.initialPosition.type = LATEST")
		time.Sleep(5 * time.Second)
		send()
		f.stop(objects, byOtherRule)
		f.run(byType+"input.appName = third", 0)

		f.DeleteGlueTable("lake.a")
		f.DeleteGlueTable("lake.c")
		f.load(oneFolder+typeTables, archive, "exit 0")
		f.wantRouted(want)
	})
}

// holdFirst makes the first call that is picked wait, until the result is called.
func (f *fleet) holdFirst(picks func(*fakeaws.Call) bool) (resume func()) {
	var first sync.Once
	resumed := make(chan struct{})
	f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		isFirst := false
		if picks(call) {
			first.Do(func() { isFirst = true })
		}
		if isFirst {
			<-resumed
		}
		return nil
	})
	return func() { close(resumed) }
}

func TestALoadStopsOnceAnotherHasChosenAmongObjectsThatItHasNotSeen(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders, nil, 10)
		resume := f.holdFirst(func(call *fakeaws.Call) bool {
			return call.Action == "UpdateTable" && call.Resource == "lake.events_backfill"
		})
		first := make(chan string)
		go func() { first <- f.loadOutput(f.t.Context(), twoFolders+plainTable, archive) }()
		f.feedTypes(nil, 10)
		f.runTypes(twoFolders+secondApp, nil, 1)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateTable" && call.Resource == "lake.events_backfill" {
				time.Sleep(20 * time.Second)
			}
			return nil
		})
		time.AfterFunc(10*time.Second, resume)
		time.AfterFunc(9*time.Second, func() { f.Intercept(nil) })
		f.load(twoFolders+plainTable, archive, "exit 0")
		if output := <-first; !strings.Contains(output, "another load has found") {
			t.Errorf("the first load said %s", output)
		}
		f.wantEachOnce()
	})
}

func TestALoadThatTheStreamOvertakesPlansAgain(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders, nil, 10)
		time.Sleep(time.Hour)
		resume := f.holdFirst(func(call *fakeaws.Call) bool { return call.Action == "UpdateTable" && call.Caller == "load" })
		load := make(chan string)
		go func() { load <- f.loadOutput(f.t.Context(), twoFolders+plainTable, archive) }()
		time.Sleep(time.Second)
		f.stop(f.start("b", jsonRecords+plainTable+secondApp))
		resume()
		if output := <-load; !strings.Contains(output, "0 loaded, 20 already loaded") || !strings.HasSuffix(output, "exit 0") {
			t.Error(output)
		}
		f.wantEachOnce()
	})
}
