//go:build e2e

package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// inPlaceOfFirehose is the config of docs/firehose.md. The lake gives the path and the namespace.
const inPlaceOfFirehose = `
purpose = JSON
records { timeField = "at", drop = ["user.email"] }
output.good {
  partitionFormat = "tenant={.tenant}/dt={yyyy}-{MM}-{dd}"
  partitionTime = record
  table = "%s.{.type}"
  schema = infer
}`

// emailDomain ends each user.email, and is in no other field.
const emailDomain = "@example.com"

var orderTypes = []string{"cart_changed", "order_placed", "product_viewed", "searched", "signed_in"}

func newFirehoseLake(t *testing.T, catalog string) *lake {
	l := newLake(t, catalog, 1, longLease)
	l.settings += fmt.Sprintf(inPlaceOfFirehose, l.namespace)
	return l
}

// orders are those of test/workload/orders.py. Some are moved to the next day, and some to an earlier year.
func orders(count int) (all []row) {
	output := must(exec.Command("python3", "-X", "utf8", filepath.Join(root, "test/workload/orders.py"), strconv.Itoa(count)).Output())
	for i, line := range splitLines(string(output)) {
		order := parseRow(line)
		switch i % 5 {
		case 1:
			order["at"] = "2026-03-01T23:59:58.5-01:00"
		case 2:
			order["at"] = "2025-12-31T08:00:00Z"
		}
		// Few tenants keep the objects few.
		switch i % 7 {
		case 0:
			order["tenant"] = "acme/eu"
		case 1:
			delete(order, "tenant")
		default:
			order["tenant"] = "t1"
		}
		all = append(all, order)
	}
	return all
}

func jsonLines(records []row) (lines []string) {
	for _, record := range records {
		lines = append(lines, string(must(json.Marshal(record))))
	}
	return lines
}

func withoutEmail(order row) row {
	scrubbed := parseRow(jsonLines([]row{order})[0])
	delete(scrubbed["user"].(map[string]any), "email")
	return scrubbed
}

func timeOf(order row) time.Time { return must(time.Parse(time.RFC3339, order["at"].(string))).UTC() }

// rowsOf gives what the table of one type must hold.
func rowsOf(table string, orders []row) (rows []row) {
	for _, order := range orders {
		if order["type"] == table {
			r := withoutEmail(order)
			r["at"] = timeOf(order).Format("2006-01-02T15:04:05.000000+00:00")
			rows = append(rows, r)
		}
	}
	return rows
}

// requireOrders fails unless all readers find each order once, in the table of its type.
func (l *lake) requireOrders(orders []row) {
	l.t.Helper()
	for _, table := range orderTypes {
		l.requireGood(l.scan(table).Rows, rowsOf(table, orders))
	}
}

// requireFolders fails unless DuckDB finds each order once in the objects, under its own tenant and day.
func (l *lake) requireFolders(orders []row) {
	l.t.Helper()
	var want []row
	for _, order := range orders {
		want = append(want, row{"tenant": order["tenant"], "dt": timeOf(order).Format(time.DateOnly), "record": withoutEmail(order)})
	}
	folder := l.t.TempDir()
	l.download(goodPrefix, folder)
	var found struct{ Rows []row }
	l.engine("folders", "", arguments{"folder": folder}, &found)
	if diff := difference(found.Rows, want); diff != "" {
		l.t.Fatalf("the objects: %s", diff)
	}
}

func TestTheConfigInPlaceOfFirehoseSurvivesAKillBetweenTwoCommits(t *testing.T) {
	t.Parallel()
	const lateTable = "order_placed"
	l, all := newFirehoseLake(t, glue), orders(600)
	before, interrupted, after := all[:200], all[200:400], all[400:]
	typeless := maps.Clone(before[0])
	delete(typeless, "type")
	broken := `{"user":{"email":"cut` + emailDomain

	victim := l.start("victim")
	l.put(plain(append(jsonLines(before), jsonLines([]row{typeless})[0], broken))...)
	l.awaitCheckpoints()

	// One call puts these on one shard, so they are one batch. Its objects are stored before any table commits.
	await := l.toCatalog.hold(t, func(r *http.Request, body []byte) bool { return committedTo(r, body) == lateTable })
	l.put(plain(jsonLines(interrupted))...)
	commit := await()
	eventually(t, patience, func() string {
		got, want := l.total(victim, "rows", "searched"), len(rowsOf("searched", all[:400]))
		return unless(got == want, "another table has committed %d rows of %d", got, want)
	})
	victim.kill()
	close(commit.reply)
	l.requireGood(l.scan("searched").Rows, rowsOf("searched", all[:400]))
	l.requireGood(l.scan(lateTable).Rows, rowsOf(lateTable, before))

	l.put(plain(jsonLines(after))...)
	l.disown()
	successor := l.start("successor")
	l.awaitCheckpoints()
	stop(successor)

	l.requireOrders(all)
	l.requireFolders(slices.Concat(all, []row{typeless}))
	l.requireTypedByDay(all)

	bad := l.scan(badTable).Rows
	payloads := map[any]string{}
	for _, r := range bad {
		encoded, _ := r["payload"].(string)
		payloads[r["failure_type"]] = string(must(base64.StdEncoding.DecodeString(encoded)))
	}
	want := map[any]string{"no_table_name": jsonLines([]row{withoutEmail(typeless)})[0], "invalid_json": ""}
	if len(bad) != len(want) || !maps.Equal(payloads, want) {
		t.Errorf("%d bad rows have the payloads %q, want %q", len(bad), payloads, want)
	}

	// The good objects and tables were compared whole.
	others := []string{victim.log(), successor.log(), fmt.Sprint(bad)}
	for _, o := range l.objects(badPrefix) {
		others = append(others, o.lines...)
	}
	for _, text := range others {
		if hasEmail(text) {
			t.Errorf("an email address is in %.600s", text)
		}
	}
}

// hasEmail also looks for the domain in base64, at each of the three places where it can begin.
func hasEmail(text string) bool {
	forms := []string{emailDomain}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(emailDomain[skip:skip+9])))
	}
	return slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(text, form) })
}

func (l *lake) requireTypedByDay(orders []row) {
	l.t.Helper()
	for table, own := range map[string]string{
		"cart_changed": "price: optional double", "order_placed": "total double", "product_viewed": "sku: optional string",
		"searched": "results double", "signed_in": "ok boolean",
	} {
		d := l.describe(table)
		columns := strings.Join(d.Columns, ", ")
		for _, column := range []string{own, "at timestamptz", "user struct<", "plan: optional string"} {
			if !strings.Contains(columns, column) || strings.Contains(columns, "email") {
				l.t.Errorf("%s has the columns %s; want %q, and no email", table, columns, column)
			}
		}
		if !slices.Equal(d.Partitioning, []string{"day at"}) {
			l.t.Errorf("%s is partitioned by %v", table, d.Partitioning)
		}
	}

	// Two of the three days lie on either side of this one, so a reader can skip their files only if each has its own.
	const table = "product_viewed"
	ofDay := slices.DeleteFunc(slices.Clone(orders), func(order row) bool { return timeOf(order).Format(time.DateOnly) != "2026-03-01" })
	found := l.scan(table, condition{"at", "GT_EQ", "2026-03-01T00:00:00+00:00"}, condition{"at", "LT", "2026-03-02T00:00:00+00:00"})
	l.requireGood(found.Rows, rowsOf(table, ofDay))
	if files := l.scan(table).Files; found.Files*3 != files {
		l.t.Errorf("a reader opens %d of %d files for one of three days", found.Files, files)
	}
}

func TestAStreamAndALoadFillRoutedTablesOnTheOtherCatalogs(t *testing.T) {
	t.Parallel()
	onEach(t, []string{local, rest}, func(t *testing.T, catalog string) {
		l, all := newFirehoseLake(t, catalog), orders(200)
		l.settings += "\n" + noObjects
		l.put(plain(jsonLines(all[:100]))...)
		l.drain()

		// Firehose puts nothing between records.
		archive := filepath.Join(t.TempDir(), "archive")
		l.ok(os.WriteFile(archive, []byte(strings.Join(jsonLines(all[100:]), "")), 0o600))
		for _, want := range []string{"100 loaded", "1 already loaded"} {
			p := launch(t, "load", l.command(binary, "load", "--config", l.config("load"), archive))
			if p.wait() != 0 || !strings.Contains(p.output(), want) {
				t.Fatalf("want %q, and got:\n%s", want, p.output())
			}
		}
		l.requireOrders(all)
	})
}
