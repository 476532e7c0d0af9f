package main

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"s3-loader/test/fakeaws"
)

// routedLoad is settings for loadSite.load. They put a table for each type in Glue.
const routedLoad = `
	output.good { path = null, schema = null, table = "lake.{.type}" }
	iceberg.catalog { type = glue, warehouse = "s3://bucket/lake" }
`

const typedRecords = `{"n":0,"type":"a","kind":"a"}
{"n":1,"type":"b","kind":"a"}
{"n":2,"type":"a","kind":"b"}
{"n":3,"type":"b","kind":"b"}
`

func (s loadSite) fleet() *fleet { return &fleet{site: &site{Cloud: s.Cloud, t: s.t}} }

func TestLoadGivesEachRoutedTableItsRecordsOnce(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	s.load(routedLoad, "records", "4 loaded", "lake.a gained 2 rows", "lake.b gained 2 rows", "exit 0")
	s.write("more", `{"n":4,"type":"b"}`)
	s.load(routedLoad, "records more", "1 loaded, 1 already loaded", "lake.b gained 1 rows", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3, 4}})
}

func TestLoadThatEndedBetweenTwoTablesIsTakenUp(t *testing.T) {
	for rule, want := range map[string]map[string][]int{
		"type": {"lake.a": {0, 2}, "lake.b": {1, 3}},
		// Record 1 stays where the first rule put it, and record 3 is not doubled there.
		"kind": {"lake.a": {0, 1}, "lake.b": {1, 2, 3}},
	} {
		s := newLoadSite(t)
		s.write("records", typedRecords)
		committed := make(chan struct{})
		s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			switch {
			case call.Action != "UpdateTable":
			case call.Resource == "lake.a":
				<-committed
				return fakeaws.Fail(http.StatusBadRequest, "AccessDeniedException")
			case call.Resource == "lake.b":
				defer close(committed)
				return call.Apply()
			}
			return nil
		})
		s.load(routedLoad, "records", "table lake.a", "exit 1")
		s.Intercept(nil)

		settings := strings.Replace(routedLoad, ".type", "."+rule, 1)
		s.load(settings, "records", "exit 0")
		s.load(settings, "records", "0 loaded, 1 already loaded", "exit 0")
		s.fleet().wantRouted(want)
	}
}

func TestRecordsPastMaxTablesAreReplayedOnce(t *testing.T) {
	for _, from := range []string{"", "s3://bucket/bad"} {
		s := newLoadSite(t)
		s.write("records", typedRecords)
		const capped = routedLoad + "output.good.maxTables = 1"
		s.write("first", `{"n":4,"type":"a"}`)
		s.load(capped, "first", "exit 0")
		s.load(capped, "records", "2 rejected (table_refused 2)", "exit 0")
		s.load(capped, "--replay "+from, "2 still failing (table_refused 2)", "exit 1")
		s.load(routedLoad, "--replay "+from, "2 replayed", "lake.b gained 2 rows", "exit 0")
		s.load(routedLoad, "--replay "+from, "0 replayed, 2 already replayed", "exit 0")
		s.load(routedLoad, "records", "0 loaded, 1 already loaded", "exit 0")
		s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2, 4}, "lake.b": {1, 3}})
	}
}

func TestAFileThatWasAllRefusedLoadsOnceItsTableIsAllowed(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	s.load(routedLoad+"output.good.onlyTables = [lake.c]", "records", "every record was rejected", "exit 1")
	s.load(routedLoad+"output.good.onlyTables = [lake.a]", "records", "lake.a gained 2 rows", "exit 0")
	s.load(routedLoad, "--replay", "lake.b gained 2 rows", "exit 0")
	s.load(routedLoad, "records", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3}})
}

func TestLoadFillsARoutedTableThatWasDroppedAndNoOtherTwice(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	s.load(routedLoad, "records", "exit 0")
	s.DeleteGlueTable("lake.b")
	s.load(routedLoad, "records", "lake.a gained 0 rows, and left out 2 that it has already", "lake.b gained 2 rows", "exit 0")
	s.load(routedLoad, "records", "0 loaded, 1 already loaded", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3}})
}

func TestLoadRoutesIntoALocalCatalogAndNamespaces(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	const settings = `output.good { path = null, schema = null, table = "of_{.kind}.{.type}_events" }`
	s.load(settings, "records", "of_a.a_events gained 1", "of_a.b_events gained 1", "of_b.a_events gained 1", "of_b.b_events gained 1", "exit 0")
	s.load(settings, "records", "0 loaded, 1 already loaded", "exit 0")
}

func TestAnExcludedBrokenTableDoesNotStopLoad(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	s.load(routedLoad, "records", "exit 0")
	s.fleet().deny("GetTable", "lake.b")
	s.write("more", `{"n":4,"type":"a"}`)
	s.load(routedLoad+"output.good.onlyTables = [lake.a]", "records more", "exit 0")
}

func TestRefillingADroppedTableDoesNotDoubleReplayedRows(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	s.load(routedLoad+"output.good.onlyTables = [lake.a]", "records", "exit 0")
	s.load(routedLoad, "--replay", "lake.b gained 2 rows", "exit 0")
	s.DeleteGlueTable("lake.a")
	s.load(routedLoad, "records", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3}})
}

func TestLeavingATableOutDoesNotDoubleItsRows(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	s.load(routedLoad, "records", "exit 0")
	s.DeleteGlueTable("lake.a")
	// Only the dropped table is to be filled again.
	s.load(routedLoad+"output.good.onlyTables = [lake.a]", "records", "no table: 2 records", "exit 1")
	s.load(routedLoad, "--replay", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3}})
}

func TestDroppingAJunkTableDoesNotUnloadFiles(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	const settings = routedLoad + `output.good.path = "s3://bucket/good"` + "\n"
	s.load(settings, "records", "exit 0")
	s.DeleteGlueTable("lake.b")
	s.load(settings+"output.good.onlyTables = [lake.a]", "records", "exit 0")
	if lines := s.fleet().linesUnder("good/"); len(lines) != 4 {
		t.Errorf("the archive has %d lines of 4", len(lines))
	}
}

func TestATableThatWasLeftOutOfARefillIsStillOwedItsRows(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", typedRecords)
	const settings = routedLoad + `output.good.path = "s3://bucket/good"` + "\n"
	s.load(settings, "records", "exit 0")
	s.DeleteGlueTable("lake.a")
	s.DeleteGlueTable("lake.b")
	s.load(settings+"output.good.onlyTables = [lake.a]", "records", "lake.a gained 2 rows", "exit 1")
	s.fleet().deny("CreateTable", "lake.b")
	s.load(settings, "records", "0 rejected", "no table: 2 records", "exit 1")
	s.Intercept(nil)
	s.load(settings, "records", "lake.b gained 2 rows", "exit 0")
	s.load(settings, "records", "0 loaded, 1 already loaded", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3}})
	s.fleet().wantBadRows(nil)
	if lines := s.fleet().linesUnder("good/"); len(lines) != 4 {
		t.Errorf("the archive has %d lines of 4", len(lines))
	}
}

func TestTwoLoadsAtOnceLeaveRefusedRecordsReplayable(t *testing.T) {
	s := newLoadSite(t)
	s.write("first", `{"n":4,"type":"a"}`)
	s.load(routedLoad, "first", "exit 0")
	s.write("records", typedRecords)
	// One run is about to list its ticket, while the other lists the same range as rejected.
	var held atomic.Bool
	waits, goOn, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Action == "UpdateTable" && strings.HasPrefix(call.Resource, "lake.routed__") && !held.Swap(true) {
			close(waits)
			<-goOn
		}
		return nil
	})
	go func() {
		defer close(done)
		s.load(routedLoad+onlyA, "records", "lake.a gained 2 rows", "exit 0")
	}()
	<-waits
	func() {
		defer close(goOn)
		s.load(routedLoad+"output.good.onlyTables = [lake.c]", "records", "every record was rejected")
	}()
	<-done
	s.load(routedLoad, "--replay", "exit 0")
	s.load(routedLoad, "records", "exit 0")
	s.fleet().wantRouted(map[string][]int{"lake.a": {0, 2, 4}, "lake.b": {1, 3}})
}
