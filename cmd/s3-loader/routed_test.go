package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
	"s3-loader/test/tablerows"
)

const (
	jsonRecords = badPath + "purpose = JSON\n"
	byType      = jsonRecords + `output.good.table = "lake.{.type}"` + "\n"
	byKind      = jsonRecords + `output.good.table = "lake.{.kind}"` + "\n"
	typeRetired = `output.retired = ["lake.{.type}"]` + "\n"
)

// send puts a numbered record with the given members, and returns its number.
func (f *fleet) send(members string) int {
	number := len(f.sent)
	f.sent = append(f.sent, fmt.Sprintf(`{"n":%d,%s}`, number, members))
	f.in.Put(fmt.Sprint(number), []byte(f.sent[number]))
	return number
}

// sendTypes sends a record of each type, and returns their numbers by type.
func (f *fleet) sendTypes(into map[string][]int, types ...string) map[string][]int {
	if into == nil {
		into = map[string][]int{}
	}
	for _, kind := range types {
		into["lake."+kind] = append(into["lake."+kind], f.send(fmt.Sprintf(`"type":%q`, kind)))
	}
	return into
}

// routed gives the numbers of the records in each good table, in order.
func (f *fleet) routed() map[string][]int {
	f.t.Helper()
	tables := map[string][]int{}
	for _, name := range f.GlueTables() {
		if name == "lake.failures" || strings.HasSuffix(name, "_backfill") {
			continue
		}
		tables[name] = nil
		for row, err := range tablerows.Read(f.t.Context(), f.tableNamed(name), "data") {
			var record struct{ N int }
			if err != nil || json.Unmarshal([]byte(row["data"].(string)), &record) != nil {
				f.t.Fatalf("%s has the row %v: %v", name, row, err)
			}
			tables[name] = append(tables[name], record.N)
		}
		slices.Sort(tables[name])
	}
	return tables
}

func (f *fleet) wantRouted(want map[string][]int) {
	f.t.Helper()
	if got := f.routed(); !maps.EqualFunc(got, want, slices.Equal) {
		f.t.Errorf("the tables have\n%v, want\n%v", got, want)
	}
}

// wantBadRows counts the bad rows that hold a text.
func (f *fleet) wantBadRows(counts map[string]int) {
	f.t.Helper()
	rows, total := f.linesUnder("bad/"), 0
	for text, want := range counts {
		total += want
		if got := strings.Count(strings.Join(rows, "\n"), text); got != want {
			f.t.Errorf("%d bad rows say %q, want %d", got, text, want)
		}
	}
	if len(rows) != total {
		f.t.Errorf("want %d bad rows, got %q", total, rows)
	}
}

// deny refuses one action on the tables whose names have a prefix.
func (f *fleet) deny(action, prefix string) {
	f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Action == action && strings.HasPrefix(call.Resource, prefix) {
			return fakeaws.Fail(http.StatusBadRequest, "AccessDeniedException")
		}
		return nil
	})
}

func (w *worker) page(path string) string {
	reply := httptest.NewRecorder()
	w.monitor.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Body.String()
}

func TestEachValueHasATableWithEachRecordOnce(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, b := f.start("a", byType), f.start("b", byType)
		var want map[string][]int
		for range 10 {
			want = f.sendTypes(want, "viewed", "viewed", "ordered", "searched")
			time.Sleep(3 * time.Second)
		}
		// Another appName reads the whole stream again.
		again := f.start("c", byType+"input.appName = again")
		f.stop(a, b, again)
		f.wantRouted(want)
		for series, want := range map[string]string{
			`s3loader_table_skipped_rows_total{table="lake.viewed"}`: "20", `s3loader_records_out_total{destination="output.good.table"}`: "0",
		} {
			if got := again.series(series); got != want {
				t.Errorf("%s is %q, want %s", series, got, want)
			}
		}
	})
}

func TestValuesThatAreSpeltAlikeNeverShareATable(t *testing.T) {
	values := []string{
		"order_placed", "OrderPlaced", "order placed", "order.placed", "order_placed ", "東京", "大阪", "../..", "failures", "FAILURES",
		"failures_backfill", strings.Repeat("x", 200) + "1", strings.Repeat("x", 200) + "2",
	}
	inFleet(t, func(f *fleet) {
		const settings = byType + "output.bad.table = lake.failures"
		// The workers meet the values in opposite orders.
		workers := []*worker{f.start("a", settings), f.start("b", settings)}
		time.Sleep(time.Minute)
		for i := range values {
			for shard, value := range []string{values[i], values[len(values)-1-i]} {
				text, _ := json.Marshal(map[string]any{"n": slices.Index(values, value), "type": value})
				f.in.PutTo(fakeaws.ShardID(shard), text)
			}
			time.Sleep(2 * time.Second)
		}
		f.stop(workers...)

		tables := f.routed()
		for name, numbers := range tables {
			if len(numbers) != 2 || numbers[0] != numbers[1] || !regexp.MustCompile(`^lake\.[a-z0-9][a-z0-9_]*[a-z0-9]$`).MatchString(name) {
				t.Errorf("%s has the values %v", name, numbers)
			}
		}
		if len(tables) != len(values) || !slices.Equal(tables["lake.order_placed"], []int{0, 0}) || f.tableNamed("lake.failures").CurrentSnapshot() != nil {
			t.Errorf("the tables are %v", tables)
		}
		if workers[0].logs.FilterMessageSnippet("has a hash in its name").Len() == 0 {
			t.Error("no warning")
		}
	})
}

func TestARecordThatNamesNoTableIsABadRow(t *testing.T) {
	inFleet(t, func(f *fleet) {
		for _, members := range []string{`"other":1`, `"type":null`, `"type":""`, `"type":{}`, `"type":[1]`, `"type":"` + strings.Repeat("x", 256) + `"`} {
			f.send(members)
		}
		want := map[string][]int{"lake.7": {f.send(`"type":7`), f.send(`"type":"7"`)}, "lake.true": {f.send(`"type":true`)}}
		w := f.start("a", byType)
		f.stop(w)
		f.wantRouted(want)
		f.wantBadRows(map[string]int{"is missing, null or empty": 3, "is an object or a list": 2, "longer than 255 bytes": 1})
		if got := w.series(`s3loader_bad_rows_total{cause="no_table_name"}`); got != "6" {
			t.Errorf("the metric is %s", got)
		}
	})
}

func TestOneBrokenTableIsNamedAndHoldsUpTheOthersAfterOneBatch(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", byType)
		want := f.sendTypes(nil, "broken", "sound")
		time.Sleep(time.Minute)
		f.deny("UpdateTable", "lake.broken")
		for range 3 {
			f.sendTypes(want, "broken", "sound")
			time.Sleep(time.Minute)
		}
		if got := f.routed(); len(got["lake.broken"]) != 1 || len(got["lake.sound"]) != 2 {
			t.Errorf("while it is broken, the tables have %v", got)
		}
		if reason := w.page("/ready"); !strings.Contains(reason, "DEGRADED: output.good.table (lake.broken) has been failing") {
			t.Errorf("the reason is %q", reason)
		}
		f.Intercept(nil)
		time.Sleep(time.Minute)
		if reason := w.page("/ready"); !strings.HasPrefix(reason, "ACTIVE") {
			t.Errorf("afterwards the reason is %q", reason)
		}
		f.stop(w)
		f.wantRouted(want)
	})
}

func TestHealthRecoversAfterAWaitingShardIsTaken(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a := f.start("a", byType)
		time.Sleep(time.Minute)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Service == fakeaws.Glue && call.Caller == "a" {
				return fakeaws.ErrDropped
			}
			return nil
		})
		f.in.PutTo(fakeaws.ShardID(0), []byte(`{"type":"x"}`))
		time.Sleep(time.Minute)
		// Another worker takes the lease meanwhile.
		row := f.Row("app", fakeaws.ShardID(0))
		row["leaseOwner"], row["leaseCounter"] = fakeaws.String("b"), fakeaws.Number(1000)
		f.PutRow("app", row)
		time.Sleep(8 * time.Second)
		f.Intercept(nil)
		time.Sleep(time.Hour)
		if reason := a.page("/ready"); !strings.HasPrefix(reason, "ACTIVE") {
			t.Errorf("an hour later: %s", reason)
		}
	})
}

func TestASilentCatalogHoldsUpTheArchiveForFiveSeconds(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", byType+`output.good.path = "s3://bucket/good"`)
		all := func() {
			for i := range 100 {
				f.sendTypes(nil, fmt.Sprint("t", i))
			}
		}
		all()
		time.Sleep(time.Minute)
		f.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Service == fakeaws.Glue {
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		})
		all()
		began := time.Now()
		for len(f.linesUnder("good/")) < 200 && time.Since(began) < 5*time.Minute {
			time.Sleep(time.Second)
		}
		if took := time.Since(began); took > 12*time.Second {
			t.Errorf("the archive waited %v", took)
		}
		_ = w.stop()
	})
}

func TestACatalogThatIsDownAtANewValueStallsAndMakesNoBadRow(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", byType)
		time.Sleep(time.Minute)
		f.failGlue(fakeaws.ErrDropped)
		want := f.sendTypes(nil, "first", "second")
		time.Sleep(30 * time.Minute)
		if unhealthy := w.series("s3loader_unhealthy"); unhealthy != "1" {
			t.Errorf("in the outage, unhealthy is %s", unhealthy)
		}
		f.failGlue(nil)
		time.Sleep(time.Minute)
		if unhealthy := w.series("s3loader_unhealthy"); unhealthy != "0" {
			t.Errorf("after it, unhealthy is %s", unhealthy)
		}
		f.stop(w)
		f.wantRouted(want)
		f.wantBadRows(nil)
	})
}

func TestOneWorkerMaintainsEveryRoutedTable(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = byType + `iceberg.maintenance { interval = 2 minutes, snapshotMaxAge = 1s }`
		workers := []*worker{f.start("a", settings), f.start("b", settings)}
		for range 3 {
			time.Sleep(20 * time.Second)
			// Each table gets records on one worker alone.
			f.in.PutTo(fakeaws.ShardID(0), []byte(`{"type":"left"}`))
			f.in.PutTo(fakeaws.ShardID(1), []byte(`{"type":"right"}`))
		}
		time.Sleep(2 * time.Minute)
		f.stop(workers...)
		for name, rows := range f.routed() {
			if snapshots := f.tableNamed(name).Metadata().Snapshots(); len(snapshots) >= 3 || len(rows) != 3 {
				t.Errorf("%s has %d snapshots and %d rows", name, len(snapshots), len(rows))
			}
		}
	})
}

func TestADroppedTableFreesItsPlaceAtTheNextStart(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = byType + "output.good.maxTables = 2"
		want := f.sendTypes(nil, "kept", "junk")
		f.stop(f.start("a", settings))
		f.DeleteGlueTable("lake.junk")
		delete(want, "lake.junk")
		time.Sleep(2 * time.Hour)

		w := f.start("a", settings)
		f.sendTypes(want, "wanted")
		time.Sleep(time.Minute)
		f.sendTypes(nil, "junk")
		f.stop(w)
		f.wantRouted(want)
		f.wantBadRows(map[string]int{"output.good.maxTables": 1})
	})
}

func TestCheckStatusAndPositionsShowRoutedTables(t *testing.T) {
	var cloud *fakeaws.Cloud
	inFleet(t, func(f *fleet) {
		f.sendTypes(nil, "OrderPlaced", "OrderPlaced", "viewed")
		f.stop(f.start("a", byType))
		cloud = f.Cloud
	})
	wantCommand(t, cloud, byType+"output.good.maxTables = 2", "check",
		`ok       Iceberg tables "lake.{.type}" (output.good.table) in the glue catalog: 2 of at most 2`,
		`ok       Iceberg table "lake.order_placed" (output.good.table)`, "as many tables as output.good.maxTables allows")
	wantCommand(t, cloud, byType+"output.good.onlyTables = [lake.viewed]", "status",
		`lake.order_placed  ["OrderPlaced"]  excluded  2`, `lake.viewed        ["viewed"]       loading   1`, "DOWN: no live worker", "exit 1")
	wantCommand(t, cloud, byType, "positions", "table lake.order_placed (output.good.table)", "table lake.viewed", "loaded", "exit 0")
}
