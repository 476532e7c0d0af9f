//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

type arguments map[string]any

// engine has pyiceberg carry out one of tools/engine.py's actions on a table.
func (l *lake) engine(name, table string, given arguments, reply any) {
	l.t.Helper()
	request := arguments{"action": name, "catalog": l.properties, "table": l.qualified(table)}
	maps.Copy(request, given)
	l.ok(pyiceberg.ask(request, reply))
}

// change is engine for an action whose reply does not matter.
func (l *lake) change(name, table string, given arguments) {
	l.t.Helper()
	l.engine(name, table, given, &struct{}{})
}

type description struct {
	Format                int
	Columns, Partitioning []string
	Snapshots             []int64
	Current               int64
}

func (l *lake) describe(table string) (d description) {
	l.t.Helper()
	l.engine("describe", table, nil, &d)
	return d
}

// condition's Op is EQ, LT, GT_EQ or IS_NULL.
type condition struct {
	Column string `json:"column"`
	Op     string `json:"op"`
	Value  string `json:"value"`
}

type scan struct {
	Metadata string
	// Files is how many the reader had to open.
	Files int
	Rows  []row
	// DuckDB is the rows as DuckDB reads them. It comes with pyiceberg's reply.
	DuckDB []row
}

// scan reads a table with pyiceberg, Java and DuckDB, which must agree. Files is the greater of the first two's counts.
func (l *lake) scan(table string, where ...condition) scan {
	l.t.Helper()
	return l.scanWith(table, arguments{"where": where})
}

// scanWith is scan with any of the arguments that tools/engine.py takes for it.
func (l *lake) scanWith(table string, given arguments) scan {
	l.t.Helper()
	var python, java scan
	where := given["where"]
	l.engine("scan", table, given, &python)
	l.ok(javaReader.ask(arguments{"metadata": python.Metadata, "s3": l.properties["s3.endpoint"], "where": where}, &java))
	if diff := difference(withoutEmptyLists(java.Rows), withoutEmptyLists(python.Rows)); diff != "" {
		l.t.Fatalf("%s where %v, as Java reads it against pyiceberg: %s", table, where, diff)
	}
	if diff := difference(python.DuckDB, java.Rows); diff != "" {
		l.t.Fatalf("%s where %v, as DuckDB reads it against Java: %s", table, where, diff)
	}
	python.Files, python.Rows = max(python.Files, java.Files), java.Rows
	return python
}

// withoutEmptyLists is for pyiceberg, which reads a null list of structs as an empty one. Java tells them apart.
func withoutEmptyLists(rows []row) (copies []row) {
	var prune func(value any)
	prune = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, field := range value {
				if prune(field); reflect.DeepEqual(field, []any{}) {
					delete(value, name)
				}
			}
		case []any:
			for _, element := range value {
				prune(element)
			}
		}
	}
	check(json.Unmarshal(must(json.Marshal(rows)), &copies))
	for _, r := range copies {
		prune(map[string]any(r))
	}
	return copies
}

// requireRows fails unless all readers find each expected row in its table exactly once, and no other.
func (l *lake) requireRows() {
	l.t.Helper()
	l.requireGood(l.scan(goodTable).Rows, l.good)

	var want []row
	hints := map[any]string{}
	for _, r := range l.bad {
		want = append(want, r.row(l.name))
		hints[r.row(l.name)["payload"]] = r.hint
	}
	got := l.scan(badTable).Rows
	for _, r := range got {
		text, hint := fmt.Sprint(r["error"]), hints[r["payload"]]
		if r["error"] == nil || text == "" || !strings.Contains(text, hint) {
			l.t.Errorf("a bad row's error is %q, which does not mention %q", text, hint)
		}
		if schema := parseRow(fmt.Sprint(r["bad_row"]))["schema"]; !strings.HasPrefix(fmt.Sprint(schema), "iglu:com.snowplowanalytics.snowplow.badrows/") {
			l.t.Errorf("a bad_row has the schema %q", schema)
		}
		delete(r, "error")
		delete(r, "bad_row")
	}
	if diff := difference(l.untimed(got, "arrival_tstamp", "load_tstamp"), want); diff != "" {
		l.t.Fatalf("the bad table: %s", diff)
	}
	l.t.Logf("all readers found %d good and %d bad rows, each once", len(l.good), len(want))
}

func (l *lake) requireGood(got, want []row) {
	l.t.Helper()
	if len(want) == 0 {
		l.t.Fatal("no rows are expected, so nothing is put to the test")
	}
	if diff := difference(l.untimed(got, "load_tstamp"), want); diff != "" {
		l.t.Fatalf("the good table: %s", diff)
	}
}

// untimed removes columns whose values cannot be foreseen, but must lie within the test.
func (l *lake) untimed(rows []row, columns ...string) []row {
	l.t.Helper()
	for _, r := range rows {
		for _, column := range columns {
			at, err := time.Parse(time.RFC3339, fmt.Sprint(r[column]))
			if err != nil || at.Before(l.began.Add(-time.Second)) || at.After(time.Now()) {
				l.t.Fatalf("%s is %v, and the test began at %v", column, r[column], l.began)
			}
			delete(r, column)
		}
	}
	return rows
}

// difference is "" if the two hold the same rows equally often, in any order.
func difference(got, want []row) string {
	surplus, rows := map[string]int{}, map[string]row{}
	for i, r := range slices.Concat(got, want) {
		key := string(must(json.Marshal(r)))
		if rows[key] = r; i < len(got) {
			surplus[key]++
		} else {
			surplus[key]--
		}
	}
	var extra, lost []row
	for _, key := range slices.Sorted(maps.Keys(surplus)) {
		extra = append(extra, slices.Repeat([]row{rows[key]}, max(surplus[key], 0))...)
		lost = append(lost, slices.Repeat([]row{rows[key]}, max(-surplus[key], 0))...)
	}
	summary := fmt.Sprintf("%d rows, want %d; %d are repeated or unexpected, and %d are missing", len(got), len(want), len(extra), len(lost))
	switch {
	case len(extra) > 0 && len(lost) > 0:
		return fmt.Sprintf("%s; one has %.600s in place of %.600s", summary, unlike(extra[0], lost[0]), unlike(lost[0], extra[0]))
	case len(extra)+len(lost) > 0:
		return fmt.Sprintf("%s, such as %.600s", summary, unlike(slices.Concat(extra, lost)[0], nil))
	}
	return ""
}

// unlike prints the values of one row that another does not share.
func unlike(one, other row) []byte {
	own := maps.Clone(one)
	maps.DeleteFunc(own, func(column string, value any) bool { return reflect.DeepEqual(other[column], value) })
	return must(json.Marshal(own))
}
