package main

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/test/fakeaws"
	"s3-loader/test/tablerows"
)

const (
	badPath      = `output.bad.path = "s3://bucket/bad", batching.maxDelay = 4s` + "\n"
	withPath     = badPath + `output.good.path = "s3://bucket/good"` + "\n"
	withTable    = badPath + `output.good.table = lake.events` + "\n"
	withBoth     = withPath + withTable
	otherPath    = badPath + `output.good.path = "s3://bucket/other"` + "\n"
	tableRetired = withPath + `output.retired = [lake.events]` + "\n"
)

// fleet is a site whose stream gets numbered records.
type fleet struct {
	*site
	sent []string
}

func inFleet(t *testing.T, test func(*fleet)) {
	t.Helper()
	inBubble(t, func(s *site) { test(&fleet{site: s}) })
}

// feed sends four records a second.
func (f *fleet) feed(seconds int) {
	for range seconds {
		f.sent = f.sendNumbered(f.sent, 4)
		time.Sleep(time.Second)
	}
}

// stop lets the workers read all that was sent.
func (f *fleet) stop(workers ...*worker) {
	f.t.Helper()
	time.Sleep(20 * time.Second)
	f.replace(workers...)
}

// replace stops workers at once.
func (f *fleet) replace(workers ...*worker) {
	f.t.Helper()
	for _, w := range workers {
		if err := w.stop(); err != nil {
			f.t.Errorf("a worker stopped with %v", err)
		}
	}
}

func (f *fleet) wantRefused(w *worker, parts ...string) {
	f.t.Helper()
	err := w.stop()
	if !fault.IsMistake(err) {
		f.t.Fatalf("got %v, want a refusal", err)
	}
	for _, part := range append(parts, "input.appName", "output.retired") {
		if !strings.Contains(err.Error(), part) {
			f.t.Errorf("%q lacks %q", err, part)
		}
	}
}

func (f *fleet) table() *icetable.Table { return f.tableNamed("lake.events") }

func (f *fleet) findTable(name string) (*icetable.Table, error) {
	glue, err := catalog.New(catalog.Options{
		Type: catalog.Glue, Warehouse: "s3://bucket/lake", AWS: f.Config("reader"), Storage: catalog.Storage{PathStyle: true},
	})
	if err != nil {
		return nil, err
	}
	return glue.LoadTable(f.t.Context(), strings.Split(name, "."))
}

func (f *fleet) tableNamed(name string) *icetable.Table {
	f.t.Helper()
	events, err := f.findTable(name)
	if err != nil {
		f.t.Fatal(err)
	}
	return events
}

// wantInTable demands each record once from the given one on, and no earlier one twice.
func (f *fleet) wantInTable(first int) {
	f.t.Helper()
	copies := make([]int, len(f.sent))
	for row, err := range tablerows.Read(f.t.Context(), f.table(), "data") {
		if err != nil {
			f.t.Fatal(err)
		}
		number, _ := strconv.Atoi(row["data"].(string))
		copies[number]++
	}
	var lost, doubled int
	for number, count := range copies {
		if count == 0 && number >= first {
			lost++
		}
		doubled += max(count-1, 0)
	}
	if lost+doubled > 0 {
		f.t.Errorf("of %d records the table lacks %d, and has %d twice", len(f.sent)-first, lost, doubled)
	}
}

func TestASecondDeploymentWithTheSameAppNameIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ first, second, lacks string }{
		"a table beside an archive":                         {withPath, withTable, "s3://bucket/good"},
		"a table beside an archive that has stored nothing": {withPath + "batching.maxDelay = 1h", withTable, "s3://bucket/good"},
		"another archive":                                   {withPath + "batching.maxDelay = 1h", otherPath, "s3://bucket/good"},
		"another archive with the same table":               {withBoth + "batching.maxDelay = 1h", otherPath + withTable, "s3://bucket/good"},
		"a table beside an archive with long leases":        {withPath + "batching.maxDelay = 1h, input.leaseDuration = 60s", withTable, "s3://bucket/good"},
		"a table alone, before the archive's first batch":   {withBoth + "batching.maxDelay = 30s", withTable, "s3://bucket/good"},
		"the archive without its table":                     {withBoth, withPath, "lake.events"},
		"a table of the same name in another catalog": {
			withBoth, withBoth + "iceberg.catalog { type = local, warehouse = " + strconv.Quote(t.TempDir()) + " }", "lake.events in glue",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				first := f.start("first", c.first)
				f.feed(21)
				second := f.start("second", c.second)
				f.feed(30)
				f.wantRefused(second, c.lacks)
				f.stop(first)
				f.wantArchivedOnce(f.sent)
			})
		})
	}
}

func TestOfTwoDeploymentsThatStartTogetherOneGetsEveryRecord(t *testing.T) {
	for range 8 {
		inFleet(t, func(f *fleet) {
			f.in.Delete()
			f.in = f.CreateStream("in", 8)
			// Both have scanned the free rows before either takes one.
			f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
				if call.Action == "UpdateItem" {
					time.Sleep(50 * time.Millisecond)
				}
				return nil
			})
			archive, tables := f.start("archive", withPath), f.start("table", withTable)
			f.feed(30)
			time.Sleep(20 * time.Second)
			if archive.stop() == nil {
				f.wantRefused(tables)
				f.wantArchivedOnce(f.sent)
			} else {
				f.wantRefused(archive)
				f.stop(tables)
				f.wantInTable(0)
			}
		})
	}
}

func TestAStoppedDeploymentKeepsItsDestinationsThroughAReshard(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withPath)
		f.feed(10)
		f.in.Merge(fakeaws.ShardID(0), fakeaws.ShardID(1))
		f.stop(w)
		w = f.start("b", withTable)
		time.Sleep(time.Minute)
		f.wantRefused(w, "s3://bucket/good")
	})
}

func TestAddingATableByARollingDeployLeavesNoHole(t *testing.T) {
	for _, mode := range []string{"Polling", "FanOut"} {
		inFleet(t, func(f *fleet) {
			retrieval := "input.retrievalMode.type = " + mode
			old := []*worker{f.start("old-1", withPath+retrieval), f.start("old-2", withPath+retrieval)}
			f.in.Split(fakeaws.ShardID(0))
			f.feed(30)
			joined := len(f.sent)
			added := f.start("new", withBoth+retrieval)
			f.feed(40)
			for _, w := range old {
				if leases, unhealthy := w.series("s3loader_leases"), w.series("s3loader_unhealthy"); leases != "0" || unhealthy != "0" {
					t.Errorf("%s: a worker without the table has %s leases, unhealthy %s", mode, leases, unhealthy)
				}
			}
			f.stop(append(old, added)...)
			f.wantArchivedOnce(f.sent)
			f.wantInTable(joined)
		})
	}
}

func TestATableAddedAfterACleanStopGetsOnlyWhatFollows(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("old", withPath+"input.retrievalMode.type = FanOut")
		time.Sleep(time.Minute)
		f.sent = f.sendNumbered(f.sent, 10)
		time.Sleep(500 * time.Millisecond)
		f.replace(w)
		f.wantArchivedOnce(f.sent)

		w = f.start("new", withBoth)
		f.feed(5)
		f.stop(w)
		f.wantInTable(10)
		if rows := f.table().CurrentSnapshot().Summary.Properties.GetInt("total-records", 0); rows != 20 {
			t.Errorf("the table has %d rows, want 20", rows)
		}
	})
}

func TestATableMovesToAnotherCatalogOnceItIsRetired(t *testing.T) {
	moved := withBoth + "iceberg.catalog { type = local, warehouse = " + strconv.Quote(t.TempDir()) + " }\n"
	inFleet(t, func(f *fleet) {
		for _, settings := range []string{withBoth, moved + "output.retired = [lake.events]", moved} {
			w := f.start("a", settings)
			f.feed(5)
			f.stop(w)
		}
		f.wantArchivedOnce(f.sent)
	})
}

func TestADeployWhoseTableNeverStoredIsRolledBackAsItIs(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateTable" {
				return fakeaws.Fail(400, "AccessDeniedException")
			}
			return nil
		})
		old := f.start("old", withPath)
		f.feed(10)
		failing := f.start("new", withBoth)
		f.replace(old)
		f.feed(30)
		back := f.start("back", withPath)
		f.feed(10)
		if failing.stop() == nil {
			t.Error("the worker with the table stored its buffer")
		}
		f.feed(10)
		f.stop(back)
		if archived := slices.Compact(f.archived()); !slices.Equal(archived, slices.Sorted(slices.Values(f.sent))) {
			t.Errorf("the archive has %d records of %d", len(archived), len(f.sent))
		}
	})
}

func TestATableIsRetiredAndComesBackWithNoHole(t *testing.T) {
	inFleet(t, func(f *fleet) {
		current := f.start("both", withBoth)
		f.feed(20)
		// Once every worker has retired it, the setting can go.
		for i, settings := range []string{tableRetired, withPath, withBoth} {
			next := f.start(strconv.Itoa(i), settings)
			f.feed(30)
			if leases := next.series("s3loader_leases"); leases == "0" {
				t.Errorf("worker %d has no lease", i)
			}
			f.replace(current)
			current = next
			f.in.Split(f.in.OpenShards()[0])
			// This is long enough for the parent's row to go.
			f.feed(5)
			time.Sleep(4 * time.Minute)
		}
		f.stop(current)
		f.wantArchivedOnce(f.sent)
		f.wantInTable(0)
	})
}

func TestAWorkerWithoutTheTableLoadsOnWhenNoOtherIsLeft(t *testing.T) {
	inFleet(t, func(f *fleet) {
		old := f.start("old", withPath)
		f.feed(10)
		joined := len(f.sent)
		added := f.start("new", withBoth)
		f.feed(30)
		f.replace(added)
		f.feed(60)
		time.Sleep(10 * time.Second)
		f.wantArchivedOnce(f.sent)
		if unhealthy := old.series("s3loader_unhealthy"); unhealthy != "1" {
			t.Errorf("unhealthy is %s", unhealthy)
		}

		again := f.start("again", withBoth)
		f.feed(30)
		if leases, unhealthy := old.series("s3loader_leases"), old.series("s3loader_unhealthy"); leases != "0" || unhealthy != "0" {
			t.Errorf("beside a worker with the table it has %s leases, unhealthy %s", leases, unhealthy)
		}
		f.stop(old, again)
		f.wantArchivedOnce(f.sent)
		f.wantInTable(joined)
	})
}

func TestTheArchiveDoesNotWaitForATableThatCatchesUp(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const fanOut = "input.retrievalMode.type = FanOut"
		for _, settings := range []string{withBoth, tableRetired} {
			w := f.start("a", settings+fanOut)
			f.feed(20)
			f.stop(w)
		}
		// Only the table's reader polls.
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "GetRecords" {
				return fakeaws.ErrDropped
			}
			return nil
		})
		w := f.start("a", withBoth+fanOut)
		f.feed(20)
		f.stop(w)
		f.wantArchivedOnce(f.sent)

		f.Intercept(nil)
		f.stop(f.start("a", withBoth+fanOut))
		f.wantArchivedOnce(f.sent)
		f.wantInTable(0)
	})
}

func TestCatchingUpWritesOnlyTheBadRowsThatAreNew(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withBoth)
		f.feed(10)
		f.stop(w)
		f.in.Put("k", []byte("not JSON"))
		f.in.Put("k", []byte(strings.Replace(goodRecord, "{}", "\"only the table rejects \xff\"", 1)))
		f.stop(f.start("a", tableRetired))
		for range 2 {
			f.stop(f.start("a", withBoth))
		}
		if rows := f.linesUnder("bad/"); len(rows) != 2 {
			t.Errorf("the bad rows are %q", rows)
		}
	})
}

// javaOwner renews every row under a name, as the Java KCL does with one-minute leases, until stop is called.
func (f *fleet) javaOwner() (stop func()) {
	if f.Rows("app") == nil {
		f.CreateTable("app", "leaseKey")
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	go func() {
		for counter := int64(1); ctx.Err() == nil; counter++ {
			for _, shard := range f.in.OpenShards() {
				f.PutRow("app", fakeaws.Item{
					"leaseKey": fakeaws.String(shard), "leaseOwner": fakeaws.String("java"), "leaseCounter": fakeaws.Number(counter),
					"checkpoint": fakeaws.String("TRIM_HORIZON"), "ownerSwitchesSinceCheckpoint": fakeaws.Number(0),
				})
			}
			select {
			case <-ctx.Done():
			case <-time.After(20 * time.Second):
			}
		}
	}()
	return cancel
}

func TestATableAloneIsRefusedBesideAWorkerThatNamesNoDestination(t *testing.T) {
	inFleet(t, func(f *fleet) {
		stopJava := f.javaOwner()
		for _, settings := range []string{withTable, withTable + "output.retired = [lake.older]"} {
			f.feed(1)
			w := f.start("beside", settings)
			f.feed(30)
			f.wantRefused(w, `"java"`)
		}

		for _, settings := range []string{withBoth, withTable + `output.retired = ["s3://bucket/good"]`} {
			w := f.start("welcome", settings+"\ninput.leaseDuration = 60s")
			time.Sleep(30 * time.Second)
			f.replace(w)
		}

		// Its name stays in the rows.
		stopJava()
		w := f.start("after", withTable)
		f.feed(20)
		f.stop(w)
		f.wantInTable(0)

		// A table that has positions is of that fleet.
		defer f.javaOwner()()
		w = f.start("upgrade", withTable+"input.leaseDuration = 60s")
		time.Sleep(30 * time.Second)
		f.replace(w)
	})
}

func TestANewAppNameLoadsTheTableOnce(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withTable)
		f.feed(10)
		renamed := f.start("b", withTable+"input.appName = renamed")
		f.feed(10)
		f.stop(w, renamed)
		f.wantInTable(0)
	})
}

func TestAChangedInitialPositionIsSaidToHaveNoEffect(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const timestamp = `input.initialPosition { type = AT_TIMESTAMP, timestamp = "2000-01-01T00:00:00Z" }`
		for i, c := range []struct {
			setting string
			warns   int
		}{{timestamp, 0}, {timestamp, 0}, {"input.initialPosition.type = LATEST", 1}, {"", 1}, {strings.Replace(timestamp, "2000", "1999", 1), 1}} {
			w := f.start("a", withPath+c.setting)
			f.feed(5)
			f.in.Split(f.in.OpenShards()[0])
			f.stop(w)
			if warned := w.logs.FilterMessageSnippet("has no effect").All(); len(warned) != c.warns {
				t.Errorf("start %d warned %v", i, warned)
			}
		}
	})
}

func TestAChangedInitialPositionIsNoticedOnAnotherLoadersLeases(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const latest = "input.initialPosition.type = LATEST"
		f.run(withPath+latest, 10)
		f.asFormat1Leases()
		f.run(withPath+latest, 1)
		w := f.start("a", withPath)
		f.stop(w)
		if w.logs.FilterMessageSnippet("has no effect").Len() != 1 {
			t.Error("no warning")
		}
	})
}

func TestLeasesThatWaitForAFarFutureStopTheStart(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.stop(f.start("a", withPath))
		row := f.Row("app", fakeaws.ShardID(0))
		row["checkpoint"], row["startTimestamp"] = fakeaws.String("AT_TIMESTAMP"), fakeaws.Number(time.Date(2062, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
		f.PutRow("app", row)
		w := f.start("a", withPath)
		time.Sleep(time.Minute)
		if err := w.stop(); !fault.IsMistake(err) || !strings.Contains(err.Error(), "2062") || !strings.Contains(err.Error(), "delete the lease table") {
			t.Errorf("got %v", err)
		}
	})
}
