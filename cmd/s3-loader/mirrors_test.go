package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/test/fakeaws"
	"s3-loader/test/tablerows"
)

const withMirrors = `purpose = JSON, records.envelope = dms
	output.mirror { table = "mirror.{table}", interval = 5s, tables = [{ match = "*.orders", key = [id] }, { match = "*.tmp", skip = true }] }
`

// dmsChange is the change that the source made at so many seconds past some hour.
func dmsChange(table, operation string, second int, row string) string {
	at := fmt.Sprintf("2026-03-04T10:00:%02d.000000Z", second)
	return fmt.Sprintf(`{"data":%s,"metadata":{"timestamp":%q,"commit-timestamp":%[2]q,"record-type":"data","operation":%q,`+
		`"schema-name":"shop","table-name":%q,"transaction-id":%d,"transaction-record-id":1}}`, row, at, operation, table, second)
}

// someChanges leave one order. They come in reverse, and the first has no key.
var someChanges = []string{
	dmsChange("orders", "insert", 5, `{"id":null,"email":"secret"}`),
	dmsChange("orders", "delete", 4, `{"id":2}`),
	dmsChange("orders", "update", 3, `{"id":1,"email":"secret","qty":7}`),
	dmsChange("orders", "insert", 2, `{"id":2,"email":"secret","qty":1}`),
	dmsChange("orders", "insert", 1, `{"id":1,"email":"secret","qty":1}`),
	dmsChange("tmp", "insert", 6, `{"id":1}`),
}

// waitingChange is of a table whose key nothing names.
var waitingChange = dmsChange("carts", "insert", 7, `{"id":1}`)

func TestLoadMergesOnceAndFailsForAMirrorThatIsStuck(t *testing.T) {
	s := newLoadSite(t)
	const settings = withMirrors + "output.good.schema = null\n"
	s.write("changes", strings.Join(someChanges, "\n"))
	s.load(settings, "changes", "lake.events gained 6 rows", "mirror.orders took 2 inserts, 1 updates and 1 deletes, and gave 1 bad rows", "exit 0")
	s.load(settings, "changes", "lake.events gained 0 rows", "mirror.orders took 0 inserts", "exit 0")

	s.write("more", waitingChange+"\n"+dmsChange("orders", "delete", 8, `{"id":1}`))
	s.load(settings, "more", "0 updates and 1 deletes", `the mirror of "shop.carts" is stuck`, "set key in output.mirror.tables", "exit 1")
	s.load(settings+`output.mirror.tables = [{ match = "*.tmp", skip = true }, { match = "*", key = [id] }]`, "more", "mirror.carts took 1 inserts", "exit 0")
}

func TestAReplayGivesTheLogAMirrorsRejectedChangeAndTheObjectsNothing(t *testing.T) {
	for _, from := range []string{"", "s3://bucket/bad"} {
		s := newLoadSite(t)
		const settings = withMirrors + `output.good.schema = null, records { hash = [email], hashKey = "0123456789abcdef" }` + "\n"
		s.write("changes", someChanges[0])
		s.load(settings, "changes", "and gave 1 bad rows", "lake.failures gained 1 rows", "exit 0")

		// Skipping the table keeps the mirror from rejecting the change again.
		const skipped = settings + `output.mirror.tables = [{ match = "*", skip = true }]`
		s.load(skipped, "--replay "+from, "1 replayed, 0 already replayed", "lake.events gained 1 rows", "exit 0")
		s.load(skipped, "--replay "+from, "0 replayed, 1 already replayed", "lake.events gained 0 rows", "exit 0")
		s.wantLines(1, 1)
	}
}

func TestARunningLoaderMirrorsBesideOneMirrorThatWaitsAndOneThatHangs(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Resource == "mirror.hung" {
				<-ctx.Done()
			}
			return nil
		})
		w := f.start("a", tablesOnly+withMirrors+`records.drop = [email], output.bad { path = "s3://bucket/bad", streamName = bad }`)
		for _, change := range append([]string{waitingChange, dmsChange("hung", "insert", 8, `{"id":1}`)}, someChanges...) {
			f.in.Put(change, []byte(change))
			time.Sleep(10 * time.Second)
		}
		time.Sleep(5 * time.Minute)
		for name, want := range map[string]string{
			`s3loader_mirror_stuck{source="shop.orders"}`: "0", `s3loader_mirror_lag_seconds{source="shop.orders"}`: "0",
			`s3loader_mirror_deletes_total{source="shop.orders"}`: "1", `s3loader_mirror_stuck{source="shop.carts"}`: "1",
			`s3loader_bad_rows_total{cause="missing_key"}`: "1", `s3loader_table_rows_total{table="lake.failures"}`: "1", "s3loader_unhealthy": "0",
		} {
			if got := w.series(name); got != want {
				t.Errorf("%s is %q, want %s", name, got, want)
			}
		}
		for _, source := range []string{"shop.carts", "shop.hung"} {
			if lag, _ := time.ParseDuration(w.series(`s3loader_mirror_lag_seconds{source="`+source+`"}`) + "s"); lag < 5*time.Minute {
				t.Errorf("the lag of %s is %s", source, lag)
			}
		}
		began := time.Now()
		if f.replace(w); time.Since(began) > time.Second {
			t.Errorf("the drain took %s", time.Since(began))
		}

		var rows []string
		for row, err := range tablerows.Read(f.t.Context(), f.tableNamed("mirror.orders")) {
			rows = append(rows, fmt.Sprint(row["id"], row["qty"], row["email"], err))
		}
		if !slices.Equal(rows, []string{"1 7 <nil> <nil>"}) {
			t.Errorf("the mirror has %q", rows)
		}
		f.wantAMirrorsBadRowEverywhere()
	})
}

func (f *fleet) wantAMirrorsBadRowEverywhere() {
	f.t.Helper()
	var lines []string
	for _, record := range f.bad.Records() {
		lines = append(lines, string(record.Data))
	}
	for _, object := range f.Objects("bucket") {
		if strings.HasPrefix(object.Key, "bad/") {
			lines = append(lines, strings.TrimSpace(textOfObject(f.t, object)))
		}
	}
	for row := range tablerows.Read(f.t.Context(), f.tableNamed("lake.failures"), "bad_row") {
		lines = append(lines, fmt.Sprint(row["bad_row"]))
	}
	if len(lines) != 3 || len(slices.Compact(lines)) != 1 {
		f.t.Fatalf("the stream, the path and the table have %q", lines)
	}
	row, err := badrow.Read([]byte(lines[0]))
	if err != nil || !row.FromMirror || !strings.Contains(row.Scrubbed, "email") || strings.Contains(string(row.Payload), "secret") {
		f.t.Errorf("the row reads as %+v, %v", row, err)
	}
}

func TestStatusAndCheckShowEachMirror(t *testing.T) {
	s := newLoadSite(t)
	const settings = withMirrors + `output.good.schema = null, input { streamName = in, appName = app }
		iceberg.catalog { type = glue, warehouse = "s3://bucket/lake" }`
	s.CreateStream("in", 1)
	s.CreateTable("app", "leaseKey")
	s.write("changes", strings.Join(append(someChanges, waitingChange), "\n"))
	s.load(settings, "changes", "exit 1")
	want := func(command string, fails bool, patterns ...string) string {
		t.Helper()
		out, err := runCommand(t, strings.Fields(command+" --config loader.hocon")...)
		for _, pattern := range patterns {
			if (err != nil) != fails || !regexp.MustCompile(pattern).MatchString(out) {
				t.Errorf("%s gave %v, or no %q in:\n%s", command, err, pattern, out)
			}
		}
		return out
	}

	want("status", true, `shop.orders +mirror.orders +0s +2 +1 +1 +1 +\S+Z +merging`, `shop.carts .* stuck: the mirror waits`, `shop.tmp +- .* skipped`)
	var report struct{ Mirrors []map[string]any }
	if err := json.Unmarshal([]byte(want("status --json", true, "lagSeconds")), &report); err != nil || report.Mirrors[0]["inserts"] != 2.0 {
		t.Errorf("got %v, %v", report, err)
	}
	want("check", true, `ok +mirrors "mirror.{table}".* 3 source tables`, `ok +mirror of "shop.orders" in "mirror.orders": merging`,
		`FAILED +mirror of "shop.carts".* set key`)

	s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Resource == "mirror.orders" {
			return fakeaws.Fail(http.StatusBadRequest, "AccessDeniedException")
		}
		return nil
	})
	want("check", true, `FAILED +mirror of "shop.orders".*denied`)
}

func TestAMirrorsBadRowIsScrubbedByARuleThatCameAfterItsChange(t *testing.T) {
	s := newLoadSite(t)
	const settings = withMirrors + "output.good.schema = null\n"
	s.write("changes", someChanges[0])
	s.load(settings+`output.mirror.tables = [{ match = "*", skip = true }]`, "changes", "exit 0")
	s.load(settings+`records { hash = [email], hashKey = "0123456789abcdef" }`, "changes", "gave 1 bad rows", "exit 0")
	var rows string
	for _, object := range s.Objects("bucket") {
		if strings.HasPrefix(object.Key, "bad/") {
			rows += textOfObject(t, object)
		}
	}
	if !strings.Contains(rows, "email") || strings.Contains(rows, "secret") {
		t.Errorf("the bad rows are %q", rows)
	}
}

func TestAnotherHashKeyForATablesKeyStopsItsMirror(t *testing.T) {
	s := newLoadSite(t)
	const settings = withMirrors + "output.good.schema = null, records.hash = [id]\n"
	s.write("first", someChanges[4])
	s.load(settings+`records.hashKey = "0123456789abcdef"`, "first", "took 1 inserts", "exit 0")
	s.write("second", someChanges[2])
	s.load(settings+`records.hashKey = "fedcba9876543210"`, "second", "would not find their rows", "exit 1")
}
