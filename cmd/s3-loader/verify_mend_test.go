package main

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"s3-loader/test/fakeaws"
	"s3-loader/verify"
)

// wantMendedBy demands gaps whose one command is the given one, and leaves nothing to find.
func (f *fleet) wantMendedBy(v verifying, command string) {
	f.t.Helper()
	report := f.wantFindings(v, verify.Gap)
	if ran := f.mend(v, report); !slices.Equal(ran, []string{command}) {
		f.t.Errorf("ran %q, want %q: %s", ran, command, textOfReport(report))
	}
	f.wantVerified(verifying{settings: v.settings, since: v.since})
	if deep := f.verify(verifying{settings: v.settings, since: v.since, deep: true}); deep.Verdict == verify.Failed {
		f.t.Error(textOfReport(deep))
	}
}

func TestARollbackIsAGapThatARewindMends(t *testing.T) {
	for name, after := range map[string]func(*fleet){
		"at the end":    func(*fleet) {},
		"in the middle": func(f *fleet) { f.run(withBoth, 5) },
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				f.run(withBoth, 5)
				f.undoing("lake.events", func() {
					f.run(withBoth, 5)
					f.in.Split(fakeaws.ShardID(0))
					f.run(withBoth, 5)
				})
				after(f)
				f.wantMendedBy(verifying{settings: withBoth}, "rewind")
				f.wantInTable(0)
				f.wantArchivedOnce(f.sent)
			})
		})
	}
}

func TestAGapThatHasLeftTheStreamIsMendedFromTheArchive(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withBoth, since: time.Now()}
		f.run(withBoth, 5)
		f.undoing("lake.events", func() { f.run(withBoth, 5) })
		f.run(withBoth, 5)
		time.Sleep(48 * time.Hour)
		f.run(withBoth, 5)
		f.wantVerified(verifying{settings: withBoth})
		f.wantMendedBy(v, "load")
		f.wantInTable(0)
	})
}

func TestATableThatWasDroppedIsAGap(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 5)
		f.DeleteGlueTable("lake.events")
		f.wantMendedBy(verifying{settings: withBoth}, "rewind")
		f.wantInTable(0)
	})
}

func TestARollbackOfOneRoutedTableIsAGapInThatTable(t *testing.T) {
	inFleet(t, func(f *fleet) {
		want := map[string][]int{}
		run := func() {
			w := f.start("a", byType)
			f.sendTypes(want, "click", "view", "click", "view")
			f.stop(w)
		}
		run()
		f.undoing("lake.view", run)
		run()
		report := f.wantFindings(verifying{settings: byType}, verify.Gap)
		if slices.ContainsFunc(report.Findings, func(found verify.Finding) bool { return found.Destination != "lake.view" }) {
			t.Error(textOfReport(report))
		}
		f.expireOldSnapshots("lake.view")
		f.wantVerified(verifying{settings: byType})
		f.wantMendedBy(verifying{settings: byType, deep: true}, "rewind")
		if got := f.routed()["lake.view"]; !slices.Equal(got, want["lake.view"]) {
			t.Errorf("the table has %v, want %v", got, want["lake.view"])
		}
	})
}

func TestRecordsInDoubtAreAFinding(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 5)
		for _, rows := range []ice.BooleanExpression{ice.EqualTo(ice.Reference("data"), "7"), ice.AlwaysTrue{}} {
			f.alter("lake.events", func(tx *icetable.Transaction) error { return tx.Delete(f.t.Context(), rows, nil) })
		}
		f.expireOldSnapshots("lake.events")
		report := f.wantFindings(verifying{settings: withBoth}, verify.Doubt)
		f.mend(verifying{settings: withBoth}, report)
		f.wantInTable(0)
		f.wantIncomplete(verifying{settings: withBoth}, verify.OtherWriter)
	})
}

func TestALoadThatWasStoppedIsAGapUntilItIsRunAgain(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.run(withBoth, 5)
		f.undoing("lake.events", func() { f.run(withBoth, 5) })
		// The first commit to the table reserves the ranges.
		var commits atomic.Int64
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateTable" && call.Resource == "lake.events" && commits.Add(1) > 1 {
				return fakeaws.Fail(400, "AccessDeniedException")
			}
			return nil
		})
		f.load(withBoth, "s3://bucket/good/", "exit 1")
		f.Intercept(nil)
		f.wantMendedBy(verifying{settings: withBoth}, "load")
		f.wantInTable(0)
	})
}
