package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
	"s3-loader/test/tablerows"
)

func gzipped(text string) []byte {
	var body bytes.Buffer
	writer := gzip.NewWriter(&body)
	fmt.Fprint(writer, text)
	writer.Close()
	return body.Bytes()
}

func TestAuditPassesOnlyAnExactArchive(t *testing.T) {
	records := []fakeaws.Record{{Data: []byte("a")}, {Data: []byte("b")}}
	for archive, want := range map[string]string{
		"b\na\n":    "<nil>",
		"a\n":       "1 lost, 0 duplicated, 0 never sent",
		"a\nb\na\n": "0 lost, 1 duplicated, 0 never sent",
		"a\nb":      "1 lost, 0 duplicated, 1 never sent",
	} {
		err := audit(io.Discard, records, []fakeaws.Object{{Key: goodFolder + "object.gz", Body: gzipped(archive)}})
		if fmt.Sprint(err) != want {
			t.Errorf("%q: got %v, want %s", archive, err, want)
		}
	}
}

func TestAuditPassesOnlyExactTables(t *testing.T) {
	stream := fakeaws.New().CreateStream(streamName, 1)
	putEvents(stream, 2)
	records := stream.Records()
	f := strings.Split(string(records[1].Data), "\t")
	collected, err := time.Parse(timeLayout, f[collectorTstamp])
	if err != nil {
		t.Fatal(err)
	}
	bad := tablerows.Row{"payload": records[0].Data}
	good := tablerows.Row{"event_id": f[eventID], "event_name": f[eventName], "collector_tstamp": collected, "domain_userid": f[domainUserID], "page_url": f[pageURL]}
	changed := maps.Clone(good)
	changed["collector_tstamp"] = collected.Add(time.Hour)
	for _, c := range []struct {
		good, bad []tablerows.Row
		want      string
	}{
		{[]tablerows.Row{good}, []tablerows.Row{bad}, "<nil>"},
		{[]tablerows.Row{good}, nil, "1 lost, 0 duplicated, 0 never sent"},
		{[]tablerows.Row{good, good}, []tablerows.Row{bad}, "0 lost, 1 duplicated, 0 never sent"},
		{[]tablerows.Row{changed}, []tablerows.Row{bad}, "1 lost, 0 duplicated, 1 never sent"},
		{nil, []tablerows.Row{bad, {"payload": records[1].Data}}, "1 lost, 0 duplicated, 1 never sent"},
	} {
		if err := auditTables(io.Discard, records, c.good, c.bad); fmt.Sprint(err) != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAuditPassesOnlyAScrubbedOrderInItsOwnPlace(t *testing.T) {
	const misplaced = "1 lost, 0 duplicated, 1 never sent"
	at := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	orders := []order{{ID: "e0", Type: "order_placed", At: at, Tenant: "acme", User: user{Name: "u7"}, Total: 10}}
	line := string(orders[0].json()) + "\n"
	for _, c := range []struct{ folder, text, want string }{
		{"tenant=acme/dt=2026-03-01", line, "<nil>"},
		{"tenant=acme/dt=2026-03-02", line, misplaced},
		{"tenant=acme/dt=2026-03-01", strings.Replace(line, `"u7"}`, `"u7","email":"a"}`, 1), misplaced},
	} {
		objects := []fakeaws.Object{{Key: "events/" + c.folder + "/object.gz", Body: gzipped(c.text)}}
		if err := auditFolders(io.Discard, orders, objects); fmt.Sprint(err) != c.want {
			t.Errorf("%s in %s: got %v, want %s", c.text, c.folder, err, c.want)
		}
	}

	for _, c := range []struct {
		table   string
		changes tablerows.Row
		want    string
	}{
		{"order_placed", nil, "<nil>"},
		{"searched", nil, misplaced},
		{"order_placed", tablerows.Row{"total": "10"}, misplaced},
		{"order_placed", tablerows.Row{"user": map[string]any{"name": "u7", "email": "a"}}, misplaced},
		{"order_placed", tablerows.Row{"_unmapped": `{"user.email":"a"}`}, misplaced},
	} {
		row := tablerows.Row{"id": "e0", "type": "order_placed", "at": at, "tenant": "acme", "user": map[string]any{"name": "u7"}, "total": 10.0}
		maps.Copy(row, c.changes)
		if err := auditOrderTables(io.Discard, orders, map[string][]tablerows.Row{c.table: {row}}); fmt.Sprint(err) != c.want {
			t.Errorf("%v in %s: got %v, want %s", row, c.table, err, c.want)
		}
	}
}

func TestAuditPassesOnlyAMirrorThatEqualsTheDatabase(t *testing.T) {
	row := func(id int64, name, plan string) tablerows.Row {
		return tablerows.Row{"id": id, "name": name, "plan": plan}
	}
	ada, chen, log := row(1, "Ada", "pro"), row(3, "Chen", "team"), make([]tablerows.Row, 9)
	for _, c := range []struct {
		log, mirror []tablerows.Row
		want        string
	}{
		{log, []tablerows.Row{chen, ada}, "<nil>"},
		{log[1:], []tablerows.Row{chen, ada}, "the change log has 8 rows for 9 records"},
		{log, []tablerows.Row{chen, row(1, "Ada", "team")}, "1 lost, 0 duplicated, 1 never sent"},
		{log, []tablerows.Row{chen, ada, row(2, "Bruno", "free")}, "0 lost, 0 duplicated, 1 never sent"},
		{log, []tablerows.Row{chen, ada, chen}, "0 lost, 1 duplicated, 0 never sent"},
	} {
		if err := auditMirror(io.Discard, 9, c.log, c.mirror); fmt.Sprint(err) != c.want {
			t.Errorf("%v: got %v, want %s", c.mirror, err, c.want)
		}
	}
}
