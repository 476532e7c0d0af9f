package main

import (
	"context"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"s3-loader/test/fakeaws"
	"s3-loader/verify"
)

// undoing runs a step, and then rolls a table back to before it.
func (f *fleet) undoing(name string, step func()) {
	f.t.Helper()
	rollBack := f.rollBackLater(name)
	step()
	rollBack()
}

func (f *fleet) expireOldSnapshots(name string) {
	f.t.Helper()
	time.Sleep(time.Second)
	f.alter(name, func(tx *icetable.Transaction) error {
		return tx.ExpireSnapshots(icetable.WithOlderThan(time.Millisecond), icetable.WithRetainLast(1), icetable.WithPostCommit(false))
	})
}

func TestRowsThatAnotherEngineDeletedAreNoPass(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 10)
		f.undoing("lake.events", func() {
			f.alter("lake.events", func(tx *icetable.Transaction) error {
				return tx.Delete(f.t.Context(), ice.EqualTo(ice.Reference("data"), "7"), nil)
			})
			f.wantIncomplete(verifying{settings: withBoth}, verify.OtherWriter)
			f.wantFindings(verifying{settings: withBoth, deep: true}, verify.Gap)
		})
		f.wantVerified(verifying{settings: withBoth, deep: true})

		f.expireOldSnapshots("lake.events")
		f.wantIncomplete(verifying{settings: withBoth, deep: true}, verify.NotCounted)
	})
}

func TestADeepRunFindsATablesMissingAndDamagedFiles(t *testing.T) {
	inFleet(t, func(f *fleet) {
		deep := verifying{settings: withBoth + "output.bad.table = lake.failures", deep: true}
		f.runMixed(deep.settings, 5)
		var files []fakeaws.Object
		for _, object := range f.Objects("bucket") {
			if strings.HasSuffix(object.Key, ".parquet") {
				files = append(files, object)
			}
		}
		for i, file := range files {
			f.removeKey(file.Key)
			f.wantFindings(deep, verify.Damage)
			f.putKey(file.Key, files[(i+1)%len(files)].Body[1:])
			f.wantFindings(deep, verify.Damage)
			f.putKey(file.Key, file.Body)
		}
		if report := f.wantVerified(deep); len(files) < 3 || !strings.Contains(textOfReport(report), "not whether it has each bad row once") {
			t.Errorf("with %d files, got %s", len(files), textOfReport(report))
		}
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Key == files[0].Key {
				return fakeaws.ErrDropped
			}
			return nil
		})
		f.wantIncomplete(deep, verify.NotReadable)
	})
}

func TestATableThatIsCatchingUpHasNoGapYet(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + "input.retrievalMode.type = FanOut"
		f.run(settings, 5)
		f.run(tableRetired, 5)
		f.wantFindings(verifying{settings: settings}, verify.Gap)
		// Only the table's reader polls.
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "GetRecords" && call.Caller != "verify" {
				return fakeaws.ErrDropped
			}
			return nil
		})
		w := f.start("a", settings)
		f.feed(30)
		f.wantIncomplete(verifying{settings: settings}, verify.CatchingUp)
		f.Intercept(nil)
		f.feed(40)
		f.stop(w)
		f.wantVerified(verifying{settings: settings, deep: true})
	})
}

func TestAClosedShardsLastRecordsThatGaveNoRowAreNoGap(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withBoth)
		f.feed(5)
		time.Sleep(time.Minute)
		f.in.PutTo(fakeaws.ShardID(0), []byte("not JSON"))
		f.in.Split(fakeaws.ShardID(0))
		f.stop(w)
		w = f.start("a", withBoth)
		f.feed(5)
		time.Sleep(4 * time.Minute)
		f.stop(w)
		f.wantVerified(verifying{settings: withBoth})
	})
}

func TestARewindThatDidNotGoBackFarEnoughLeavesAGap(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 60)
		time.Sleep(5 * time.Minute)
		tooLate := time.Now()
		f.run(withBoth, 5)
		f.DeleteGlueTable("lake.events")
		f.rewind(withBoth, tooLate, "", "gained 20 rows", "exit 0")
		f.wantVerified(verifying{settings: withBoth, since: tooLate})
		f.wantMendedBy(verifying{settings: withBoth}, "rewind")
		f.wantInTable(0)
	})
}

func TestATableThatWasRebuiltFromTheStreamLacksWhatHadExpired(t *testing.T) {
	for name, splits := range map[string]bool{"in an open shard": false, "in a shard that is gone": true} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				v := verifying{settings: withBoth, since: time.Now()}
				f.runPastTheRetention(v.settings, splits)
				f.DeleteGlueTable("lake.events")
				f.rewind(v.settings, time.Now().Add(-time.Hour), "", "exit 0")
				f.wantVerified(verifying{settings: v.settings})
				if report := f.verify(v); report.Verdict == verify.Verified || !strings.Contains(textOfReport(report), "s3-loader load s3://bucket/good/") {
					t.Errorf("want the archive to be loaded, got %s", textOfReport(report))
				}
				f.load(v.settings, "s3://bucket/good/", "exit 0")
				f.wantInTable(0)
				if report := f.verify(v); report.Verdict == verify.Failed || strings.Contains(textOfReport(report), "s3-loader load") {
					t.Errorf("after the load, got %s", textOfReport(report))
				}
			})
		})
	}
}
