//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestStatusMetricsAndCheckShowTheTables(t *testing.T) {
	t.Parallel()
	l := newLake(t, glue, 1)
	requireCheck := func(finding string) {
		t.Helper()
		p := launch(t, "check", l.command(binary, "check", "--config", l.config("observer")))
		if code := p.wait(); code != 0 || strings.Count(p.output(), finding) != 2 || !hasAll(p.output(), l.qualified(goodTable), l.qualified(badTable)) {
			t.Errorf("check exited %d, and does not say %q of both tables:\n%s", code, finding, p.output())
		}
	}
	requireCheck("the loader will create it")
	loader := l.start("worker", longLease)
	l.loadWave()
	l.loadWave()
	requireCheck("exists and fits")

	var page struct {
		Tables []struct {
			Setting, Table                               string
			Rows, Files, Commits, Conflicts, SkippedRows int
			CommitSeconds                                float64
			LastCommit, LastSchemaChange                 time.Time
		}
	}
	_, body := loader.get("/status")
	if l.ok(json.Unmarshal([]byte(body), &page)); len(page.Tables) != 2 {
		t.Fatalf("/status is %s", body)
	}
	for _, status := range page.Tables {
		table := map[string]string{"output.good.table": goodTable, "output.bad.table": badTable}[status.Setting]
		read := l.scan(table)
		for name, figure := range map[string]struct{ shown, actual int }{
			"rows": {status.Rows, len(read.Rows)}, "files": {status.Files, read.Files}, "commits": {status.Commits, len(l.describe(table).Snapshots)},
			"conflicts": {status.Conflicts, 0}, "skipped_rows": {status.SkippedRows, 0},
		} {
			if total := l.total(loader, name, table); figure.shown != figure.actual || total != figure.actual {
				t.Errorf("%s of %s: /status has %d and /metrics %d, want %d", name, table, figure.shown, total, figure.actual)
			}
		}
		if status.Table != l.qualified(table) || status.CommitSeconds <= 0 ||
			status.LastSchemaChange.Before(l.began) || status.LastCommit.Before(status.LastSchemaChange) || status.LastCommit.After(time.Now()) {
			t.Errorf("/status has %+v", status)
		}
		label := fmt.Sprintf("table=%q", status.Table)
		for name, want := range map[string]time.Time{"commit": status.LastCommit, "schema_change": status.LastSchemaChange} {
			if got := loader.metric("s3loader_table_last_"+name+"_timestamp_seconds", label); int64(got) != want.Unix() {
				t.Errorf("the last %s of %s is at %v on /metrics, and %v on /status", name, table, got, want)
			}
		}
	}
	stop(loader)
	l.requireRows()
}

func TestRowsAndPartitionValuesReachNoLogMetricStatusOrSentryEvent(t *testing.T) {
	t.Parallel()
	statsd, sentry := listenStatsd(t), listenSentry(t)
	l := newLake(t, rest, 1, noObjects, statsd.settings, sentry.settings, `
		output.good.partitionBy = ["app_id", "truncate(20, page_title)"]
		iceberg.maintenance.interval = "1 second", shutdownTimeout = "4 seconds"
		monitoring { logging.level = debug, healthProbe.unhealthyLatency = "2 seconds" }
		monitoring.metrics { statsd.period = "200 millis", emf { enabled = true, period = "200 millis" } }`)
	sendMarked := func() {
		e := l.events(2)
		marked := with(e[0], "app_id", marker, "page_title", marker, "user_id", marker)
		l.send(
			sound(marked), sound(with(e[1], "app_id", strings.Repeat(marker, 100))),
			misfit{with(marked, "txn_id", marker), "invalid_value", "txn_id", true}.parcel(),
			misfit{with(marked, "user_id", marker+"\xff"), "invalid_utf8", "user_id", true}.parcel(),
			misfit{marker, "field_count", "131", true}.parcel(),
		)
	}
	loader := l.start("worker")
	loader.awaitState(patience, "ACTIVE", "loading")
	var pages strings.Builder

	// The servers quote the request in their errors, and also drop connections.
	var failures atomic.Int64
	refuse := func(step string) {
		fail := func(w http.ResponseWriter, r *http.Request, body []byte) bool {
			if stepOf(r, body) != step {
				return false
			}
			if failures.Add(1)%3 == 0 {
				panic(http.ErrAbortHandler)
			}
			if committedTo(r, body) != "" {
				w.WriteHeader(http.StatusBadRequest)
				check(json.NewEncoder(w).Encode(arguments{"error": arguments{"type": "BadRequestException", "code": 400, "message": string(body)}}))
			} else {
				w.WriteHeader(http.StatusForbidden)
				fmt.Fprintf(w, "<Error><Code>AccessDenied</Code><Message>not allowed on arn:aws:s3:::%s</Message></Error>", r.URL.Path[1:])
			}
			return true
		}
		l.toFiles.intercept(fail)
		l.toCatalog.intercept(fail)
	}
	for _, step := range []string{badTable + ": data file", goodTable + ": data file", goodTable + ": manifest", goodTable + ": commit"} {
		refuse(step)
		before := failures.Load()
		sendMarked()
		eventually(t, patience, func() string { return unless(failures.Load() >= before+3, "%s has not been refused", step) })
		pages.WriteString(loader.pages())
		refuse("nothing")
		l.awaitCheckpoints()
	}
	// Compaction reads the rows and their partition values too.
	eventually(t, patience, func() string {
		return unless(l.total(loader, "compacted_files", goodTable) > 0, "nothing has been compacted")
	})
	l.requireRows()

	// A stop during an outage is a fatal error, for Sentry.
	refuse(goodTable + ": data file")
	sendMarked()
	loader.awaitState(patience, "DEGRADED", "output.good.table")
	pages.WriteString(loader.pages())
	loader.signal(syscall.SIGTERM)
	if code := loader.wait(); code != 1 {
		t.Errorf("exit %d, want 1", code)
	}
	requireUnmarked(t, map[string]witness{
		"log": {loader.log(), "BadRequestException"}, "stdout": {loader.output(), "TableRows"}, "pages": {pages.String(), "AccessDenied"},
		"statsd": {statsd.text(), "table_rows"}, "Sentry": {sentry.text(), "were not stored"},
	})
}
