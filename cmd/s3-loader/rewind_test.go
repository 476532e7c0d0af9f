package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/ledger"
	"s3-loader/test/fakeaws"
	"s3-loader/test/tablerows"
)

func TestARewindBesideRunningWorkersUndoesARollback(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + badStream + "batching.maxDelay = 1s"
		began := time.Now()
		workers := []*worker{f.start("a", settings), f.start("b", settings)}
		f.feed(20)
		rollBack := f.rollBackLater("lake.events")
		f.in.Put("k", []byte("not JSON"))
		f.feed(10)
		f.in.Split(fakeaws.ShardID(0))
		// This is long enough for the parent's row to go.
		time.Sleep(4 * time.Minute)
		f.feed(10)
		// The last commits are not checkpointed yet.
		rollBack()

		var rewinds sync.WaitGroup
		for range 2 {
			rewinds.Go(func() { f.rewind(settings, began, "", "exit 0") })
		}
		rewinds.Wait()
		f.feed(10)
		f.stop(workers...)
		f.wantInTable(0)
		f.wantNoHole("lake.events")
		f.wantArchivedOnce(f.sent)
		f.wantBadRowCopies(1)
		f.rewind(settings, began, "", "records: +0 read again", "lake.events gained 0 rows", "exit 0")
	})
}

func TestARewindBeginsAtAWholeMinuteAndJoinsUpWithTheRest(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		f.run(withPath+"batching.maxDelay = 25s", 150)
		f.run(withBoth, 10)
		f.rewind(withBoth, began.Add(90*time.Second), "", "from 2000-01-01T00:01:00Z up to the checkpoints", "gained 360 rows", "exit 0")
		f.wantInTable(60 * 4)
		f.wantWholeStretches()

		f.rewind(withBoth, began.Add(-time.Hour), "", "the stream was made at", "gained 240 rows", "exit 0")
		f.wantInTable(0)
		f.wantNoHole("lake.events")
		f.wantArchivedOnce(f.sent)
	})
}

func TestARewindFillsADroppedTableAndStopsAtTheCheckpoints(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		f.run(withBoth, 10)
		f.DeleteGlueTable("lake.events")
		f.feed(5)
		f.rewind(withBoth, began, "", "gained 40 rows", "exit 0")
		f.run(withBoth, 0)
		f.wantInTable(0)
		f.wantArchivedOnce(f.sent)
	})
}

func TestARewindLoadsWhatCameBeforeTheFirstStart(t *testing.T) {
	const latest = withBoth + "input.initialPosition.type = LATEST"
	t.Run("with no lease table", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			began := time.Now()
			f.feed(10)
			f.rewind(withBoth, began, "", "up to the present, since no worker has started", "gained 40 rows", "exit 0")
			if f.Rows("app") != nil {
				t.Error("it made a lease table")
			}
			f.run(withBoth, 5)
			f.wantInTable(0)
			f.wantArchivedOnce(f.sent)
		})
	})
	t.Run("in shards with no row or no checkpoint", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			began := time.Now()
			f.feed(5)
			f.in.Split(fakeaws.ShardID(0))
			f.feed(5)
			f.run(latest, 0)
			f.feed(5)
			f.rewind(latest, began, "", "gained 40 rows", "exit 0")
			f.run(latest, 5)
			f.wantInTable(0)
		})
	})
}

func TestADryRunShowsEachShardAndWritesNothing(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + failuresTable
		began := time.Now()
		f.run(withBoth, 10)
		rollBack := f.rollBackLater("lake.events")
		f.in.PutTo(fakeaws.ShardID(1), []byte(goodRecord))
		f.run(withBoth, 0)
		rollBack()

		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			f.wantOnlyReads("rewind", call)
			return nil
		})
		f.rewind(settings, began, "--dry-run", `lake.events +shardId-000000000000 +nothing`,
			`lake.events +shardId-000000000001 +load +2000-01-01T00:00:30Z +\d+\.-1 +\d+\n`, "nothing was written", "exit 0")
		f.DeleteGlueTable("lake.events")
		f.rewind(settings, began, "--dry-run", `shardId-000000000000 +create and load`, "exit 0")
	})
}

// rejectTwo has a worker read a record that only a table rejects, and one that is bad for every destination.
func (f *fleet) rejectTwo(settings string) {
	f.in.Put("k", []byte(unfitRecord))
	f.in.Put("k", []byte("not JSON"))
	f.run(settings, 5)
}

func TestARewindGivesABadTableEachRowOnceAndTheOtherBadDestinationsNone(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + badStream + failuresTable
		began := time.Now()
		f.rejectTwo(withPath + badStream)
		f.rejectTwo(settings)
		f.wantBadRowCopies(3)
		for range 2 {
			f.DeleteGlueTable("lake.events")
			f.rewind(settings, began, "", `rejected: 2 \(invalid_utf8 2\), perhaps for the first time; lake.failures has a bad row for each`, "exit 0")
			f.wantInTable(0)
			f.wantRowCount("lake.failures", 4)
			f.wantBadRowCopies(3)
		}
	})
}

func TestWithNoBadTableARewindAsksAboutARecordThatTheTableRejects(t *testing.T) {
	const settings = withBoth + badStream
	for choice, first := range map[string]string{"skip": settings, "write": withPath + badStream} {
		inFleet(t, func(f *fleet) {
			began := time.Now()
			f.rejectTwo(first)
			f.DeleteGlueTable("lake.events")
			f.rewind(settings, began, "", "exit 1: .*invalid_utf8.*--bad-rows=skip.*--bad-rows=write")
			for range 2 {
				f.rewind(settings, began, "--bad-rows="+choice, "exit 0")
			}
			f.wantInTable(0)
			f.wantBadRowCopies(2)
		})
	}
}

func TestARangeWithNoRowsIsReadOnlyOnce(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + badStream
		began := time.Now()
		f.in.Put("k", []byte("not JSON"))
		time.Sleep(time.Minute)
		// No worker has read that record, and the table's last rows come before the next one.
		f.run(settings+"input.initialPosition.type = LATEST", 5)
		f.in.Put("k", []byte(unfitRecord))
		f.run(settings, 0)
		f.rewind(settings, began, "", "exit 1: .*invalid_json")
		f.rewind(settings, began, "--bad-rows=write", "records: +1 read again", "the bad stream got a bad row for each", "exit 0")
		f.rewind(settings, began, "", "records: +0 read again", "exit 0")
		f.wantBadRowCopies(2)
	})
}

func TestAStoppedRewindStoresWhatItReadAndGoesOnFromThere(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + "batching.maxDelay = 1h, input.retrievalMode { maxRecords = 10, maxRecordsWhenBehind = 10 }"
		began := time.Now()
		f.run(withPath, 100)
		stopping, cancel := context.WithTimeout(f.t.Context(), 5*time.Second)
		defer cancel()
		output := f.rewindOutput(stopping, settings, began, "")
		// Each of the two shards is polled twice a second, which leaves the workers their share.
		if !strings.Contains(output, "gained 2") || !strings.Contains(output, "exit 1: stopped before the end; running it again") {
			t.Errorf("it printed\n%s", output)
		}
		f.rewind(settings, began, "", "exit 0")
		f.wantInTable(0)
	})
}

func TestARewindRefusesWhatTheStreamNoLongerHolds(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		f.run(withBoth, 10)
		f.rewind(withBoth, time.Now().Add(-24*time.Hour), "", "exit 0")
		time.Sleep(25 * time.Hour)
		f.rewind(withBoth, began, "", "exit 1: .*24 hours.*rewind to 2000-01-01T01:10:00Z or later.*s3-loader load --config FILE s3://bucket/good")
		f.rewind(withTable, began, "--dry-run", "exit 1: .*s3-loader load on any files")

		f.in.Delete()
		f.in = f.CreateStream("in", 2)
		hourAgo := time.Now().Add(-time.Hour)
		f.rewind(withBoth, hourAgo, "", "exit 1: .*made again.*start a worker.*s3-loader load")
		f.run(withBoth, 5)
		f.rewind(withBoth, hourAgo, "", "exit 1: .*made again at 2000-01-02.*s3-loader load")
		f.wantInTable(0)
	})
}

func TestARewindFailsIfRecordsExpireBeforeItReadsThem(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		f.run(withPath, 10)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "CreateTable" {
				f.in.Trim()
			}
			return nil
		})
		f.rewind(withBoth, began, "", "exit 1: records of shardId-.* left the stream.*s3-loader load")
	})
}

func TestADoubtStopsARewindUntilItIsSettled(t *testing.T) {
	for verdict, rows := range map[ledger.Verdict]int{ledger.Keep: 0, ledger.Forget: 40} {
		inFleet(t, func(f *fleet) {
			began := time.Now()
			f.run(withBoth, 10)
			f.emptyTable()
			f.rewind(withBoth, began, "--dry-run", "exit 1: .*s3-loader positions")
			f.rewind(withBoth, began, "", "exit 1: .*s3-loader positions")
			f.wantPositions(verdict, "settled")
			f.rewind(withBoth, began, "", fmt.Sprintf("gained %d rows", rows), "exit 0")
		})
	}
}

func TestARewindAsksBeforeItRepeatsRowsThatHaveNoPositions(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		f.run(withBoth, 10)
		f.removeProperties("s3-loader.position.")
		f.run(withBoth, 10)
		f.rewind(withBoth, began, "--dry-run", "shardId-000000000000 +ask", "exit 0")
		f.rewind(withBoth, began, "", "exit 1: .*s3-loader positions")
		f.wantPositions(ledger.Keep, "settled")
		f.rewind(withBoth, began, "", "kept: +2 ranges", "exit 0")
		f.wantInTable(0)
	})
}

func TestALoadThatHasNotFinishedStopsARewind(t *testing.T) {
	inFleet(t, func(f *fleet) {
		began := time.Now()
		f.run(withPath, 10)
		f.run(withBoth, 10)
		stopping, stop := context.WithCancel(f.t.Context())
		defer stop()
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if strings.HasSuffix(call.Key, ".parquet") && call.Action == "PutObject" {
				stop()
				return fakeaws.ErrDropped
			}
			return nil
		})
		f.loadOutput(stopping, withBoth, "s3://bucket/good")
		f.Intercept(nil)

		f.rewind(withBoth, began, "", "exit 1: a load of the archive .* has not finished.*s3-loader load --config FILE s3://bucket/good")
		f.load(withBoth, "s3://bucket/good", "exit 0")
		f.rewind(withBoth, began, "", "gained 0 rows", "exit 0")
		f.wantInTable(0)
	})
}

func TestARoutedTableThatARewindWasRefusedStaysOwedItsRecords(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const slow = byType + "batching.maxDelay = 1h, input.retrievalMode { maxRecords = 1, maxRecordsWhenBehind = 1 }"
		began := time.Now()
		want := map[string][]int{}
		for range 4 {
			f.putType(want, "a")
		}
		f.run(byType, 0)
		f.DeleteGlueTable("lake.a")

		// The right to create it comes back while the rewind waits for a later record.
		var denied atomic.Bool
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			switch {
			case call.Action == "CreateTable" && denied.CompareAndSwap(false, true):
				return fakeaws.Fail(400, "AccessDeniedException")
			case call.Action == "GetRecords" && denied.Load() && time.Since(began) < 7*time.Minute:
				return fakeaws.ErrDropped
			}
			return nil
		})
		f.rewind(slow, began, "", "table_refused", "rewind again", "exit 0")
		f.rewind(slow, began, "", "exit 0")
		f.wantRouted(want)
	})
}

func TestARewindGoesByEachRoutedTablesOwnPositions(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const all = byType + failuresTable
		const some = all + "output.good.onlyTables = [lake.a, lake.b, lake.c]"
		began := time.Now()
		want := f.sendTypes(nil, "a", "b", "c", "refused")
		f.run(some, 0)
		rollBack := f.rollBackLater("lake.a")
		f.sendTypes(want, "a", "a", "b", "c", "refused")
		f.run(some, 0)
		rollBack()
		f.DeleteGlueTable("lake.b")

		f.rewind(all, began, "--dry-run", `lake.a +shardId-\d+ +load`, `lake.b +shardId-\d+ +create and load`, `lake.c +shardId-\d+ +nothing`)
		f.rewind(all, began, "", "lake.a gained 2 rows", "lake.b gained 2 rows", "lake.c gained 0 rows, and had 2", "exit 0")
		f.wantRouted(want)
		f.wantBadRows(map[string]int{"onlyTables": 2})
	})
}

func TestARewindMendsARoutedTableWhoseLastCommitLandedWithNoCheckpoint(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const all = byType + failuresTable
		began := time.Now()
		want := f.sendTypes(nil, "a", "broken")
		f.run(all, 0)
		checkpoints := f.Rows("app")
		f.sendTypes(want, "a", "broken")
		f.run(all, 0)
		for _, row := range checkpoints {
			f.PutRow("app", row)
		}
		f.sendTypes(want, "a", "broken")
		f.run(all+onlyA, 0)

		f.rewind(all+onlyA, began, "", "table_refused 3", "rewind again", "exit 0")
		f.wantRowCount("lake.failures", 2)
		f.rewind(all, began, "", "lake.broken gained 1 rows, and had 2 more", "exit 0")
		f.wantRouted(want)
	})
}

func TestAMirrorStaysRightWhenItsLogIsRolledBackAndRewound(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = tablesOnly + withMirrors
		send := func(changes ...string) {
			for _, change := range changes {
				f.in.Put("k", []byte(change))
			}
			time.Sleep(time.Minute)
		}
		began := time.Now()
		w := f.start("a", settings)
		send(dmsChange("orders", "insert", 1, `{"id":1,"qty":1}`))
		rollBack := f.rollBackLater("lake.events")
		send(dmsChange("orders", "insert", 2, `{"id":2,"qty":1}`), dmsChange("orders", "update", 3, `{"id":1,"qty":2}`))
		rollBack()
		send(dmsChange("orders", "delete", 4, `{"id":2}`), dmsChange("orders", "update", 5, `{"id":1,"qty":3}`))

		const trimmed = "s3-loader.trimmed.0123"
		note := fmt.Sprintf(`{"sequence":1,"sent":%q}`, began.Add(90*time.Second).Format(time.RFC3339))
		f.alter("lake.events", func(tx *icetable.Transaction) error { return tx.SetProperties(map[string]string{trimmed: note}) })
		f.rewind(settings, began, "", "exit 1: the change log has been trimmed.*rewind to 2000-01-01T00:02:00Z")
		f.removeProperties(trimmed)

		f.rewind(settings, began, "", "lake.events gained 2 rows", "exit 0")
		f.stop(w)
		var rows []string
		for row, err := range tablerows.Read(f.t.Context(), f.tableNamed("mirror.orders")) {
			rows = append(rows, fmt.Sprint(row["id"], row["qty"], err))
		}
		if !slices.Equal(rows, []string{"1 3 <nil>"}) {
			t.Errorf("the mirror has %q", rows)
		}
	})
}

func TestRewindNamesAMistakeInItsArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	loadSite{t: t}.write("loader.hocon", `purpose = JSON, input.streamName = in, output { good.path = "s3://b-1/good", bad.path = "s3://b-1/bad" }`)
	for arguments, want := range map[string]string{
		"":                         "needs --to",
		"--to 2 hours":             "in quotes",
		"--to 2024-01-31T09:30:00": "no time zone",
		"--to 2999-01-01T00:00Z":   "in the future",
		"--to 2h --bad-rows yes":   "skip or write",
		"--to 2h":                  "no output.good.table",
	} {
		_, err := runCommand(t, strings.Fields("rewind --config loader.hocon "+arguments)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", arguments, err, want)
		}
	}
}
