//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// debeziumSettings are those that differ from Debezium's defaults because a mirror needs them.
var debeziumSettings = []string{
	// By default no truncate is sent.
	"skipped.operations=none",
	// By default a NULL is sent as its column's default.
	"value.converter.replace.null.with.default=false",
	// Without it, a table with no key gets a second row for a change that is sent again.
	"provide.transaction.metadata=true",
	// With its schema, a key of three columns can be too long for a partition key.
	"key.converter.schemas.enable=false",
}

// Debezium Server puts each topic on a stream of that name. These are two ways to give all tables one topic.
var (
	// This one also adds the table's name to each key.
	byLogicalRouter = []string{
		"transforms=one", "transforms.one.type=io.debezium.transforms.ByLogicalTableRouter",
		"transforms.one.topic.regex=.*", "transforms.one.topic.replacement=changes",
	}
	byRegexRouter = []string{
		"transforms=one", "transforms.one.type=org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.one.regex=.*", "transforms.one.replacement=changes",
	}
)

// withoutSchemas has decimals sent as text, since only a schema gives their scale.
var withoutSchemas = []string{"value.converter.schemas.enable=false", "decimal.handling.mode=string"}

// mirroredColumns are the source's tables, and the columns that their mirrors end with, apart from the loader's own.
var mirroredColumns = map[string]string{
	"shop.orders":    "id long; status string; quantity long; total decimal(16, 2); coupon string",
	"shop.lines":     "order_id int; sku string; price decimal(8, 3)",
	"shop.documents": "id int; title string; body string; scan binary",
	"shop.carts":     "id string; items int",
	"shop.visits":    "page string; seconds int",
	"shop.kinds": "id int; small int; big long; single double; wide double; yes boolean; " +
		"money decimal(12, 2); huge decimal(38, 10); free string; " +
		"day date; clock string; local timestamp; local_millis timestamp; instant timestamptz; " +
		"words string; code string; bytes binary; token string; document string; " +
		"numbers list<int>; tags list<string>; prices list<decimal(6, 2)>; days list<date>; usual_text string; usual_number int",
	"plain.customers": "active boolean; balance string; city string; id long; name string; notes string; tier string",
}

// mirrorLake is a lake whose good table is a change log, and the loader that mirrors it.
type mirrorLake struct {
	*lake
	mode   string
	loader *process
}

func newMirrorLake(t *testing.T, catalog, mode string) *mirrorLake {
	l := newLake(t, catalog, 3, noObjects, "purpose = JSON", "records.envelope = debezium")
	l.settings += fmt.Sprintf("\noutput.mirror { table = %q, mode = %s, interval = 1 second }", l.qualified("{schema}_{table}"), mode)
	return &mirrorLake{lake: l, mode: mode, loader: l.start("first")}
}

func mirrorOf(source string) string { return strings.ReplaceAll(source, ".", "_") }

func (m *mirrorLake) putEntries(entries []entry) {
	m.t.Helper()
	payloads := make([]payload, len(entries))
	for i, e := range entries {
		payloads[i].data = []byte(e.Data)
	}
	_, err := m.tryPutUnder(payloads, func(i int) string { return entries[i].PartitionKey })
	m.ok(err)
}

// sourceColumns removes the columns that tell of a row's change. It leaves _unmapped, which must be null.
func sourceColumns(rows []row) []row {
	for _, r := range rows {
		delete(r, "_version")
		delete(r, "_change")
		delete(r, "_op")
	}
	return rows
}

// awaitMirror calls unmet with the rows that pyiceberg finds in a table's mirror, until it returns "".
func (m *mirrorLake) awaitMirror(source string, unmet func([]row) string) {
	m.t.Helper()
	eventually(m.t, patience, func() string {
		var got scan
		request := arguments{"action": "pyiceberg_rows", "catalog": m.properties, "table": m.qualified(mirrorOf(source))}
		if err := pyiceberg.ask(request, &got); err != nil {
			return err.Error() // the mirror may not exist yet
		}
		reason := unmet(sourceColumns(got.Rows))
		return unless(reason == "", "the mirror of %s, in the mode %s: %s", source, m.mode, reason)
	})
}

func (m *mirrorLake) awaitMirrors(tables map[string][]row) {
	m.t.Helper()
	m.awaitCheckpoints()
	for source, want := range tables {
		m.awaitMirror(source, func(got []row) string { return difference(got, want) })
	}
}

// requireMirrors fails unless all readers find the given rows in each mirror, and its columns and files are of the right kinds.
func (m *mirrorLake) requireMirrors(tables map[string][]row) {
	m.t.Helper()
	positionDeletes := 0
	for source, want := range tables {
		mirror := mirrorOf(source)
		if diff := difference(sourceColumns(m.scanWith(mirror, arguments{"extension": true}).Rows), want); diff != "" || len(want) == 0 {
			m.t.Errorf("the mirror of %s, which has %d rows, in the mode %s: %s", source, len(want), m.mode, diff)
		}

		var columns []string
		for _, column := range m.describe(mirror).Columns {
			if !strings.HasPrefix(column, "_") {
				columns = append(columns, strings.TrimSuffix(column, " required"))
			}
		}
		if strings.HasPrefix(source, "plain.") {
			slices.Sort(columns) // inferred columns are in the order in which their first values came
		}
		if got := strings.Join(columns, "; "); got != mirroredColumns[source] {
			m.t.Errorf("the mirror of %s has the columns\n%s\nwant\n%s", source, got, mirroredColumns[source])
		}

		var files map[string]int
		m.engine("contents", mirror, nil, &files)
		positionDeletes += files["POSITION_DELETES"]
		if files["EQUALITY_DELETES"] > 0 {
			m.t.Errorf("the mirror of %s has equality deletes: %v", source, files)
		}
	}
	if (positionDeletes > 0) != (m.mode == "deletes") {
		m.t.Errorf("the mirrors have %d position delete files in the mode %s", positionDeletes, m.mode)
	}
	if diff := difference(m.scan(badTable).Rows, nil); diff != "" {
		m.t.Errorf("the bad table, in the mode %s: %s", m.mode, diff)
	}
}

func TestMirrorsEqualPostgreSQLThroughKillsOfTheLoaderAndOfDebezium(t *testing.T) {
	t.Parallel()
	db := startPostgres(t)
	execute := func(file string) { db.execute(string(must(os.ReadFile(filepath.Join("testdata/source", file))))) }
	selectAll := func() map[string][]row {
		tables := map[string][]row{}
		for source := range mirroredColumns {
			tables[source] = db.selectAll(source)
		}
		return tables
	}
	lakes := []*mirrorLake{newMirrorLake(t, glue, "deletes"), newMirrorLake(t, local, "rewrite")}
	send := func(entries ...[]entry) {
		for _, m := range lakes {
			m.putEntries(slices.Concat(entries...))
		}
	}
	awaitMirrors := func() {
		tables := selectAll()
		for _, m := range lakes {
			m.awaitMirrors(tables)
		}
	}

	execute("1-before-snapshot.sql")
	// No connector can start while a snapshot is held open, as that of shop will be.
	plain := db.startDebezium("plain", slices.Concat(debeziumSettings, byRegexRouter, withoutSchemas)...)
	plain.awaitBatch()
	shop := db.startDebezium("shop", slices.Concat(debeziumSettings, byLogicalRouter)...)
	shop.awaitBatch()
	execute("2-during-snapshot.sql")
	// Most of the snapshot reaches the stream only after the changes that outdate it have been merged.
	first := shop.catchUp(commitOffset)
	early, late := slices.Concat(first[:200], first[len(first)-300:]), first[200:len(first)-300]
	send(early, plain.catchUp(commitOffset))
	for _, m := range lakes {
		m.awaitCheckpoints()
		m.awaitMirror("shop.orders", func(got []row) string { return unless(len(got) > 0, "it is empty") })
	}
	send(late)
	awaitMirrors()

	// The loaders are killed once these changes are in the log, and with the next ones on their way.
	execute("3-changes.sql")
	send(shop.catchUp(commitOffset), plain.catchUp(commitOffset))
	execute("4-alterations.sql")
	alterations := slices.Concat(shop.catchUp(holdOffset), plain.catchUp(commitOffset))
	for _, m := range lakes {
		m.awaitCheckpoints()
		m.putEntries(alterations)
		m.loader.kill()
		m.loader = m.start("second")
	}
	awaitMirrors()

	// Debezium now sends the alterations again, and with them a truncate that the mirrors have applied.
	shop.restart()
	again := shop.catchUp(commitOffset)
	if !slices.ContainsFunc(again, func(e entry) bool { return strings.Contains(e.Data, `"op":"t"`) }) {
		t.Fatal("Debezium did not send the truncate again")
	}
	send(again)
	for _, m := range lakes {
		m.awaitCheckpoints()
	}
	// A mirror that shows these has also merged all that came before.
	execute("5-last-changes.sql")
	send(shop.catchUp(commitOffset), plain.catchUp(commitOffset))
	awaitMirrors()

	tables := selectAll()
	for _, m := range lakes {
		stop(m.loader)
		m.requireMirrors(tables)
	}
}
