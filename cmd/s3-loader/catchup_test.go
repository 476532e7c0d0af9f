package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/sink/iceberg/ledger"
	"s3-loader/test/fakeaws"
)

// run feeds one worker for some seconds, and stops it.
func (f *fleet) run(settings string, seconds int) {
	f.t.Helper()
	w := f.start("a", settings)
	f.feed(seconds)
	f.stop(w)
}

func (f *fleet) removeProperties(prefix string) {
	f.t.Helper()
	events := f.table()
	var names []string
	for name := range events.Properties() {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	tx := events.NewTransaction()
	err := tx.RemoveProperties(names)
	if err == nil {
		_, err = tx.Commit(f.t.Context())
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// asFormat1Leases leaves the rows as the first release would have written them.
func (f *fleet) asFormat1Leases() {
	for _, row := range f.Rows("app") {
		delete(row, "destinations")
		delete(row, "ownerOutputs")
		delete(row, "initialPosition")
		f.PutRow("app", row)
	}
}

// saveDestinations lets a test put back what the rows now say of them, as if the first release had run meanwhile.
func (f *fleet) saveDestinations() (restore func()) {
	saved := f.Rows("app")
	return func() {
		for shard, row := range f.Rows("app") {
			row["destinations"] = saved[shard]["destinations"]
			f.PutRow("app", row)
		}
	}
}

// asFormat1Table leaves the table's properties as the first release would have written them.
func (f *fleet) asFormat1Table() {
	f.removeProperties("s3-loader.stream.")
	f.removeProperties("s3-loader.doubt.")
	f.removeProperties("s3-loader.joined.")
	joined := regexp.MustCompile(`,"joined":"[^"]*"`)
	properties := maps.Clone(f.table().Properties())
	for name, value := range properties {
		properties[name] = joined.ReplaceAllString(value, "")
	}
	f.alter("lake.events", func(tx *icetable.Transaction) error { return tx.SetProperties(properties) })
}

// unpacked gives copies of some objects that have no labels.
func (f *fleet) unpacked(paths []string) (copies []string) {
	folder := f.t.TempDir()
	for _, object := range f.Objects("bucket") {
		if slices.Contains(paths, "s3://bucket/"+object.Key) {
			copies = append(copies, filepath.Join(folder, path.Base(object.Key)))
			if err := os.WriteFile(copies[len(copies)-1], []byte(textOfObject(f.t, object)), 0o600); err != nil {
				f.t.Fatal(err)
			}
		}
	}
	return copies
}

// backfill loads such copies into the table alone.
func (f *fleet) backfill(paths []string) {
	f.t.Helper()
	f.load(withTable, strings.Join(f.unpacked(paths), " "), "exit 0")
}

// objectsOf gives the archive's objects that a step adds.
func (f *fleet) objectsOf(step func()) (paths []string) {
	before := f.Objects("bucket")
	step()
	for _, object := range f.Objects("bucket") {
		old := slices.ContainsFunc(before, func(o fakeaws.Object) bool { return o.Key == object.Key })
		if !old && strings.HasPrefix(object.Key, "good/com.example") {
			paths = append(paths, "s3://bucket/"+object.Key)
		}
	}
	return paths
}

func TestAnUpgradeFillsNoHoleThatFormat1Left(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 10)
		f.backfill(f.objectsOf(func() { f.run(tableRetired, 10) }))
		// This one gives no row, so the positions end before it.
		f.in.Put("k", []byte(strings.Replace(goodRecord, "{}", "\"only the table rejects \xff\"", 1)))
		f.run(withBoth, 0)
		f.asFormat1Leases()
		f.asFormat1Table()

		for range 2 {
			w := f.start("a", withBoth)
			f.feed(5)
			f.stop(w)
			if errors := w.logs.FilterLevelExact(zap.ErrorLevel).All(); len(errors) > 0 {
				t.Errorf("it logged %v", errors)
			}
			f.asFormat1Leases()
		}
		f.wantInTable(0)
		if rows := f.linesUnder("bad/"); len(rows) != 1 {
			t.Errorf("%d bad rows, want 1", len(rows))
		}
	})
}

// askedAboutAGap starts a worker that must load new records, ask about its gaps, and go on once it has an answer.
func (f *fleet) askedAboutAGap(cause string, verdict ledger.Verdict) {
	f.t.Helper()
	first := len(f.sent)
	w := f.start("a", withBoth)
	f.feed(5)
	time.Sleep(3 * time.Minute)
	f.wantInTable(first)
	if unhealthy := w.series("s3loader_unhealthy"); unhealthy != "1" {
		f.t.Errorf("with a question open, unhealthy is %s", unhealthy)
	}
	f.wantPositions(ledger.Open, "in doubt, because "+cause)

	f.wantPositions(verdict, `\d\n\n$`)
	time.Sleep(time.Minute)
	if unhealthy := w.series("s3loader_unhealthy"); unhealthy != "0" {
		f.t.Errorf("after the answer, unhealthy is %s", unhealthy)
	}
	f.stop(w)
	f.wantInTable(0)
	f.wantArchivedOnce(f.sent)
}

func TestAGapThatLoadMayHaveFilledWaitsForAnAnswer(t *testing.T) {
	t.Run("it has", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			f.run(withBoth, 10)
			f.backfill(f.objectsOf(func() { f.run(tableRetired, 10) }))
			f.askedAboutAGap("load has added files", ledger.Keep)
		})
	})
	t.Run("it loaded other records", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			history := f.objectsOf(func() { f.run(withPath, 10) })
			f.run(withBoth, 10)
			f.run(tableRetired, 10)
			f.backfill(history)
			f.askedAboutAGap("load has added files", ledger.Forget)
		})
	})
}

// After Athena's maintenance, the first release forgets every position, and leaves the rows' destinations as they are.
func TestAGapWhosePositionsWereForgottenWaitsForAnAnswer(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 10)
		restoreDestinations := f.saveDestinations()
		f.run(withBoth, 10)
		f.removeProperties("s3-loader.position.")
		f.run(withBoth, 10)
		restoreDestinations()
		f.askedAboutAGap("positions that the table once had are gone", ledger.Keep)
	})
}

func TestADeployThatStoredNothingDoesNotCountAsTheTablesStart(t *testing.T) {
	inFleet(t, func(f *fleet) {
		history := f.objectsOf(func() {
			f.run(withPath, 10)
			f.run(withBoth, 0)
			f.run(withPath, 10)
		})
		f.run(withBoth, 10)
		f.backfill(history)
		f.wantInTable(0)
	})
}

func TestAShardThatWasQuietIsCaughtUpAfterItsRowHasGone(t *testing.T) {
	inFleet(t, func(f *fleet) {
		send := func(shards ...string) {
			for _, shard := range shards {
				f.putNumbered(shard)
			}
		}
		send(fakeaws.ShardID(0))
		f.run(withBoth, 0)
		w := f.start("a", tableRetired)
		time.Sleep(20 * time.Second)
		send(f.in.OpenShards()...)
		f.in.Split(fakeaws.ShardID(0))
		f.in.Split(fakeaws.ShardID(1))
		send(f.in.OpenShards()...)
		time.Sleep(6 * time.Minute)
		f.stop(w)
		f.run(withBoth, 5)
		f.wantInTable(0)
	})
}

func TestACatchUpThatCannotReadIsUnhealthy(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth+byFanOut, 10)
		f.run(tableRetired+byFanOut, 10)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "GetRecords" {
				return fakeaws.Fail(400, "AccessDeniedException")
			}
			return nil
		})
		w := f.start("a", withBoth+byFanOut)
		time.Sleep(3 * time.Minute)
		if unhealthy := w.series("s3loader_unhealthy"); unhealthy != "1" {
			t.Errorf("unhealthy is %s", unhealthy)
		}
	})
}

func TestACatchUpLeavesOneBadRowForEachRecordThatIsTooLarge(t *testing.T) {
	const limit = "decompression { maxBytesPerRecord = 3000, maxBytesSinglePayload = 3000 }\n"
	tenTimes := func(line string) []byte {
		var record bytes.Buffer
		packer := gzip.NewWriter(&record)
		_, _ = packer.Write([]byte(strings.Repeat(line+"\n", 10)))
		_ = packer.Close()
		return record.Bytes()
	}
	inFleet(t, func(f *fleet) {
		w := f.start("a", withBoth+limit)
		f.feed(10)
		f.stop(w)
		padding := strings.Repeat(" ", 500)
		unfit := strings.Replace(goodRecord, "{}", "\"only the table rejects \xff\"", 1)
		f.in.Put("k", tenTimes(goodRecord+padding))
		f.in.Put("k", tenTimes(unfit+padding))
		// This one is too large only with the table's bad rows.
		f.in.Put("k", tenTimes(unfit))
		f.stop(f.start("a", tableRetired+limit))
		f.stop(f.start("a", withBoth+limit))
		if rows := f.linesUnder("bad/"); len(rows) != 3 {
			t.Errorf("got %d bad rows, want one for each record", len(rows))
		}
	})
}

// rejectInSecondShard leaves the table with rows from the first shard, and with no position in the second.
func (f *fleet) rejectInSecondShard() {
	w := f.start("a", withBoth)
	f.putNumbered(fakeaws.ShardID(0))
	time.Sleep(time.Minute)
	f.in.PutTo(fakeaws.ShardID(1), []byte("not JSON"))
	f.stop(w)
}

func (f *fleet) putNumbered(shard string) {
	record := strings.Replace(goodRecord, "{}", strconv.Itoa(len(f.sent)), 1)
	f.in.PutTo(shard, []byte(record))
	f.sent = append(f.sent, record)
}

func TestAShardThatGaveTheTableNoRowRaisesADoubtOnlyIfPositionsWereForgotten(t *testing.T) {
	t.Run("none was", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			f.rejectInSecondShard()
			f.putNumbered(fakeaws.ShardID(1))
			f.run(tableRetired, 0)
			f.run(withBoth, 0)
			f.wantInTable(0)
		})
	})
	t.Run("the first release loaded it, and forgot", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			f.rejectInSecondShard()
			restoreDestinations := f.saveDestinations()
			f.putNumbered(fakeaws.ShardID(1))
			f.run(withBoth, 0)
			f.removeProperties("s3-loader.position.")
			restoreDestinations()
			f.askedAboutAGap("positions that the table once had are gone", ledger.Keep)
		})
	})
}

// wantInTableUnderNewLeases has another appName read the stream without the table, and then add it.
func (f *fleet) wantInTableUnderNewLeases() {
	f.t.Helper()
	time.Sleep(5 * time.Minute)
	f.run(withPath+secondApp, 0)
	f.run(withBoth+secondApp, 0)
	f.wantInTable(0)
}

func TestNewLeasesDoNotCatchUpOnWhatATableHasForgotten(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 10)
		f.removeProperties("s3-loader.position.")
		time.Sleep(5 * time.Minute)
		f.run(withBoth, 10)
		f.wantInTableUnderNewLeases()
	})
}

// The worker that added the table is still running when the first release forgets the positions.
func TestTheFirstLeasesDoNotHideThatATableHasForgotten(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withBoth)
		f.feed(10)
		time.Sleep(5 * time.Minute)
		f.removeProperties("s3-loader.position.")
		f.feed(10)
		f.stop(w)
		f.wantInTableUnderNewLeases()
	})
}

func TestARollbackDoesNotForgetWhenATableJoined(t *testing.T) {
	inFleet(t, func(f *fleet) {
		// The table's first snapshot is of a file.
		history := f.objectsOf(func() { f.run(withPath, 5) })
		f.backfill(history)
		rollBack := f.rollBackLater("lake.events")
		time.Sleep(5 * time.Minute)

		w := f.start("a", withBoth)
		time.Sleep(time.Minute)
		f.putNumbered(fakeaws.ShardID(0))
		time.Sleep(5 * time.Minute)
		rollBack()
		f.putNumbered(fakeaws.ShardID(0))
		f.stop(w)

		f.putNumbered(fakeaws.ShardID(1))
		time.Sleep(5 * time.Minute)
		f.run(withPath+secondApp, 0)
		w = f.start("a", withBoth+secondApp)
		time.Sleep(3 * time.Minute)
		f.stop(w)
		f.wantInTable(0)
	})
}
