package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/test/fakeaws"
)

const (
	goodPath      = `output.good.path = "s3://bucket/good"` + "\n"
	failuresTable = "output.bad.table = lake.failures\n"
	onlyA         = "output.good.onlyTables = [lake.a]\n"
	archiveOnly   = jsonRecords + goodPath + `output.retired = ["lake.{.type}", lake.a]` + "\n"
	oneTable      = jsonRecords + "output.good.table = lake.a\n"
)

// putType sends a record to the first shard, and notes it in want.
func (f *fleet) putType(want map[string][]int, kind string) {
	n := len(f.sent)
	f.sent = append(f.sent, "")
	f.in.PutTo(fakeaws.ShardID(0), fmt.Appendf(nil, `{"n":%d,"type":%q}`, n, kind))
	want["lake."+kind] = append(want["lake."+kind], n)
}

func (f *fleet) operatorsConfig(settings string) *config.Config {
	cfg, _, err := config.Parse("loader.hocon", []byte(base+settings), []string{"HOSTNAME=operator"})
	if err != nil {
		f.t.Fatal(err)
	}
	return cfg
}

func (f *fleet) answerKeep(settings string) {
	operator := newWiring(f.operatorsConfig(settings), zap.NewNop())
	operator.Cloud = f.Config("operator")
	if err := printPositions(f.t.Context(), operator, io.Discard, ledger.Keep); err != nil {
		f.t.Fatal(err)
	}
}

// archiveAlone runs a worker with no table, and gives the objects that it adds.
func (f *fleet) archiveAlone() (paths []string) {
	before := f.Objects("bucket")
	f.stop(f.start("a", archiveOnly))
	for _, o := range f.Objects("bucket") {
		if strings.HasPrefix(o.Key, "good/") && !slices.ContainsFunc(before, func(b fakeaws.Object) bool { return b.Key == o.Key }) {
			paths = append(paths, "s3://bucket/"+o.Key)
		}
	}
	return paths
}

func TestRoutedTablesThatWereRetiredCatchUp(t *testing.T) {
	inFleet(t, func(f *fleet) {
		var want map[string][]int
		for i, settings := range []string{byType, jsonRecords + typeRetired, byType} {
			w := f.start("a", settings+goodPath)
			for range 5 {
				want = f.sendTypes(want, "always", fmt.Sprint("only", i))
				time.Sleep(3 * time.Second)
			}
			f.stop(w)
		}
		f.wantRouted(want)
	})
}

func TestAnExcludedBrokenTableDoesNotStopCatchUp(t *testing.T) {
	inFleet(t, func(f *fleet) {
		want := f.sendTypes(nil, "broken", "sound")
		f.stop(f.start("a", byType+goodPath))
		f.sendTypes(want, "sound", "sound")
		f.stop(f.start("a", jsonRecords+typeRetired+goodPath))
		f.deny("GetTable", "lake.broken")
		w := f.start("a", byType+goodPath+"output.good.onlyTables = [lake.sound]")
		time.Sleep(30 * time.Minute)
		f.stop(w)
		f.Intercept(nil)
		f.wantRouted(want)
	})
}

func TestAnInterruptedCatchUpWritesEachBadRowOnce(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = byType + goodPath + "output.good.onlyTables = [lake.a], input.retrievalMode.type = FanOut"
		put := func(kind string) { f.in.PutTo(fakeaws.ShardID(0), fmt.Appendf(nil, `{"type":%q}`, kind)) }
		put("a")
		f.stop(f.start("a", settings))
		put("a")
		put("refused")
		put("a")
		put("a")
		f.stop(f.start("a", jsonRecords+typeRetired+goodPath))
		f.SetPageSize("GetRecords", 4)
		reads := 0
		f.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Action == "GetRecords" && call.Key == fakeaws.ShardID(0) {
				if reads++; reads > 1 {
					return fakeaws.ErrDropped
				}
			}
			return nil
		})
		f.stop(f.start("a", settings))
		f.Intercept(nil)
		f.stop(f.start("a", settings))
		f.wantBadRows(map[string]int{"onlyTables": 1})
	})
}

func TestKeepForOneTableSkipsNoRecordOfAnother(t *testing.T) {
	for _, hasTable := range []bool{false, true} {
		inFleet(t, func(f *fleet) {
			const settings = byType + goodPath
			want := map[string][]int{}
			f.putType(want, "a")
			if hasTable {
				f.putType(want, "b")
			}
			f.stop(f.start("a", settings))
			f.putType(want, "a")
			paths := f.archiveAlone()
			f.putType(want, "b")
			f.archiveAlone()
			// Table a now has all its records, so "keep" is the true answer.
			f.load(settings+noPath, strings.Join(f.unpacked(paths), " "), "exit 0")
			w := f.start("a", settings)
			time.Sleep(3 * time.Minute)
			f.answerKeep(settings)
			time.Sleep(3 * time.Minute)
			f.stop(w)
			f.wantRouted(want)
		})
	}
}

func TestKeepDoesNotSkipALaterGap(t *testing.T) {
	for name, settings := range map[string]string{"one table": oneTable + goodPath, "routed": byType + goodPath} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				want := map[string][]int{}
				f.putType(want, "a")
				f.stop(f.start("a", settings))
				f.putType(want, "a")
				f.load(settings+noPath, strings.Join(f.unpacked(f.archiveAlone()), " "), "exit 0")
				// The loader asks about that gap and loads a new record. The deploy is rolled back.
				f.putType(want, "a")
				f.stop(f.start("a", settings))
				f.answerKeep(settings)
				// This record arrives after the load, and after the answer.
				time.Sleep(time.Minute)
				f.putType(want, "a")
				f.archiveAlone()
				w := f.start("a", settings)
				time.Sleep(3 * time.Minute)
				f.stop(w)
				f.wantRouted(want)
			})
		})
	}
}

func TestCatchUpAfterAReshardDoesNotDoubleReplayedRows(t *testing.T) {
	for name, reshards := range map[string]bool{"no reshard": false, "reshard": true} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				const settings = byType + goodPath + failuresTable
				want := map[string][]int{}
				w := f.start("a", settings+onlyA)
				time.Sleep(time.Minute)
				f.putType(want, "a")
				f.putType(want, "b")
				f.putType(want, "a")
				f.stop(w)

				w = f.start("a", archiveOnly)
				if reshards {
					f.in.Split(fakeaws.ShardID(0))
				}
				// This is long enough for the parent's row to go.
				for range 10 {
					f.sendTypes(want, "a", "a", "a", "a")
					time.Sleep(time.Minute)
				}
				f.stop(w)
				w = f.start("a", settings)
				time.Sleep(3 * time.Minute)
				f.stop(w)
				f.load(settings, badTable, "exit 0")
				f.wantRouted(want)
			})
		})
	}
}

func TestAResumedCatchUpDoesNotJudgeLiveRecordsAgain(t *testing.T) {
	for _, name := range []string{"same settings", "b allowed and replayed", "b left out and replayed"} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				const settings = byType + goodPath + failuresTable + "input.retrievalMode.type = FanOut\n"
				first, second := settings+onlyA, settings+onlyA
				switch name {
				case "b allowed and replayed":
					second = settings
				case "b left out and replayed":
					first = settings
				}
				want := map[string][]int{}
				f.putType(want, "a")
				f.stop(f.start("a", first))
				f.putType(want, "a")
				f.archiveAlone()
				// Only the catch-up polls, so it is unfinished at a clean stop.
				f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					if call.Action == "GetRecords" {
						return fakeaws.ErrDropped
					}
					return nil
				})
				f.putType(want, "b")
				f.putType(want, "a")
				f.stop(f.start("a", first))
				f.Intercept(nil)
				f.stop(f.start("a", second))
				if name == "same settings" {
					f.wantBadRows(map[string]int{"onlyTables": 1})
					return
				}
				f.load(settings, badTable, "exit 0")
				f.wantRouted(want)
			})
		})
	}
}

func TestLeavingOutATableRaisesNoDoubtInAnother(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = byType + goodPath
		want := map[string][]int{"lake.a": {100}}
		w := f.start("a", settings)
		f.in.PutTo(fakeaws.ShardID(1), []byte(`{"n":100,"type":"a"}`))
		time.Sleep(time.Minute)
		f.putType(want, "b")
		f.stop(w)
		f.putType(want, "a")
		f.archiveAlone()
		w = f.start("a", settings+onlyA)
		time.Sleep(30 * time.Minute)
		if reason := w.page("/ready"); !strings.HasPrefix(reason, "ACTIVE") {
			t.Errorf("the reason is %s", reason)
		}
		f.stop(w)
		slices.Sort(want["lake.a"])
		f.wantRouted(want)
	})
}

func TestRoutedTablesCatchUpAfterAFirstBatchThatOnlySomeCommitted(t *testing.T) {
	for name, reshards := range map[string]bool{"no reshard": false, "reshard": true} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				const settings = byType + goodPath
				// These arrive long before the tables join.
				want := map[string][]int{}
				f.putType(want, "a")
				f.putType(want, "b")
				time.Sleep(5 * time.Minute)

				f.deny("UpdateTable", "lake.b")
				w := f.start("a", settings)
				time.Sleep(time.Minute)
				_ = w.stop() // it cannot store all that it holds
				f.Intercept(nil)
				f.wantRouted(map[string][]int{"lake.a": {0}, "lake.b": nil})

				time.Sleep(5 * time.Minute)
				if reshards {
					f.in.Split(fakeaws.ShardID(0))
				}
				f.sendTypes(want, "a", "b", "a", "b")
				time.Sleep(5 * time.Minute)
				f.stop(f.start("a", archiveOnly+secondApp))
				f.stop(f.start("a", settings+secondApp))
				f.wantRouted(want)
			})
		})
	}
}

func TestNewLeasesDoNotForgetWhenATableJoined(t *testing.T) {
	for name, settings := range map[string]string{"one table": oneTable + goodPath, "routed": byType + goodPath} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				want := map[string][]int{}
				f.putType(want, "a")
				f.stop(f.start("a", settings))

				// The table has no position in this shard.
				f.in.PutTo(fakeaws.ShardID(1), []byte(`{"n":100,"type":"a"}`))
				want["lake.a"] = append(want["lake.a"], 100)
				time.Sleep(5 * time.Minute)
				f.stop(f.start("a", archiveOnly+secondApp))
				f.stop(f.start("a", settings+secondApp))
				f.wantRouted(want)
			})
		})
	}
}
