package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/test/fakeaws"
)

const (
	toFolders = `output { good { path = "s3://bucket/good", pathStyle = true }, bad.path = "s3://bucket/bad" }` + "\n"
	byTenant  = toFolders + `
		purpose = JSON
		records.timeField = at
		output.good { partitionFormat = "tenant={.tenant}/dt={yyyy}-{MM}-{dd}", partitionTime = record }
	`
	noValue = "__HIVE_DEFAULT_PARTITION__"
)

// linesByFolder reads the gzip objects below good/.
func linesByFolder(t *testing.T, cloud *fakeaws.Cloud) map[string][]string {
	lines := map[string][]string{}
	for _, object := range cloud.Objects("bucket") {
		if folder, isGood := strings.CutPrefix(path.Dir(object.Key), "good/"); isGood {
			lines[folder] = slices.AppendSeq(lines[folder], strings.SplitSeq(strings.TrimSuffix(textOfObject(t, object), "\n"), "\n"))
		}
	}
	return lines
}

func gzipOfLines(lines ...string) []byte {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprintln(packer, strings.Join(lines, "\n"))
	packer.Close()
	return packed.Bytes()
}

// mustLoad runs load with only the given settings, and returns all that it says.
func (s loadSite) mustLoad(settings string, arguments ...string) string {
	s.t.Helper()
	s.write("loader.hocon", settings+"\nmonitoring.logging.level = warn")
	output, err := runCommand(s.t, append([]string{"load", "--config", "loader.hocon"}, arguments...)...)
	if err != nil {
		s.t.Fatalf("%v after\n%s", err, output)
	}
	return output
}

func TestRecordsGoToTheFoldersOfTheirFieldsFromAStreamOrAFile(t *testing.T) {
	const message = `{"messageType":"DATA_MESSAGE","owner":"1","logGroup":"/aws/%s","logStream":"s","logEvents":[%s]}`
	enriched := func(app, derived string) string {
		fields := make([]string, 131)
		fields[0], fields[124] = app, derived
		return strings.Join(fields, "\t")
	}
	described := func(data string) string {
		return `{"schema":"iglu:com.acme/click/jsonschema/1-0-0","tenant":"outside","data":` + data + `}`
	}
	logs := []string{
		fmt.Sprintf(message, "a", `{"id":"1","timestamp":86400000,"message":"one\ntwo"},{"id":"2","timestamp":0,"message":"three"}`),
		fmt.Sprintf(message, "b", `{"id":"3","timestamp":0,"message":"four"}`),
	}
	const byGroup = toFolders + `records { envelope = cloudwatchLogs, timeField = timestamp }
		output.good { partitionFormat = "group={.logGroup}/{yyyy}{MM}{dd}", partitionTime = record }` + "\n"
	for name, c := range map[string]struct {
		settings string
		// want has each folder's lines. They are also what is sent, unless sent is set.
		want map[string][]string
		sent []string
	}{
		"JSON": {settings: byTenant, want: map[string][]string{
			"tenant=a/dt=2026-01-31":               {`{"tenant":"a","at":"2026-01-31T23:59:59Z"}`, `{"at":"2026-02-01T00:30:00+01:00","tenant":"a"}`},
			"tenant=a/dt=1969-12-31":               {`{"tenant":"a","at":"1969-12-31T12:00:00Z"}`},
			"tenant=a/dt=1970-01-01":               {`{"tenant":"a","at":"1970-01-01T12:00:00Z"}`},
			"tenant=7/dt=2999-01-01":               {`{"tenant":7,"at":"2999-01-01T00:00:00Z"}`, `{"tenant":"7","at":"2999-01-01T00:00:00Z"}`},
			"tenant=..%2F../dt=" + noValue:         {`{"tenant":"../..","at":1700000000}`},
			"tenant=" + noValue + "/dt=" + noValue: {`{}`, `{"tenant":null,"at":null}`, `{"tenant":"","at":"soon"}`},
		}},
		"self-describing": {
			settings: toFolders + `purpose = SELF_DESCRIBING, output.good.partitionFormat = "{schema}/{.tenant}"`,
			want:     map[string][]string{"click/a": {described(`{"tenant":"a"}`)}, "click/" + noValue: {described(`7`)}},
		},
		"enriched": {
			settings: toFolders + `purpose = ENRICHED_EVENTS, records.timeField = derived_tstamp
				output.good { partitionFormat = "app={.app_id}/{yyyy}", partitionTime = record }`,
			want: map[string][]string{
				"app=web/2024":                   {enriched("web", "2024-01-02 03:04:05.678")},
				"app=" + noValue + "/" + noValue: {enriched("", "x")},
			},
		},
		"log events": {settings: byGroup + "purpose = JSON", sent: logs[1:], want: map[string][]string{
			"group=%2Faws%2Fb/19700101": {`{"id":"3","timestamp":0,"message":"four","logGroup":"/aws/b","logStream":"s","owner":"1"}`},
		}},
		"log events as text": {settings: byGroup + "purpose = TEXT", sent: logs, want: map[string][]string{
			"group=%2Faws%2Fa/19700102": {"one", "two"}, "group=%2Faws%2Fa/19700101": {"three"}, "group=%2Faws%2Fb/19700101": {"four"},
		}},
	} {
		if c.sent == nil {
			c.sent = slices.Concat(slices.Collect(maps.Values(c.want))...)
		}
		check := func(t *testing.T, cloud *fakeaws.Cloud) {
			if got := linesByFolder(t, cloud); !maps.EqualFunc(got, c.want, slices.Equal) {
				t.Errorf("got %q\nwant %q", got, c.want)
			}
		}
		t.Run(name+" from a stream", func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				for _, record := range c.sent {
					f.in.Put("k", []byte(record))
				}
				f.stop(f.start("a", c.settings))
				check(t, f.Cloud)
			})
		})
		t.Run(name+" from a file", func(t *testing.T) {
			s := newLoadSite(t)
			s.write("records", strings.Join(c.sent, "\n"))
			s.mustLoad(c.settings, "records")
			check(t, s.Cloud)
		})
	}
}

func TestRecordsWithNoUsableTimeAreCountedAndExplained(t *testing.T) {
	records := []string{`{"at":1700000000123}`, `{"at":"2026-01-31T00:00:00Z"}`, `not JSON`, `{"at":1700000000456}`}
	inFleet(t, func(f *fleet) {
		w := f.start("a", byTenant)
		for _, record := range records {
			f.in.Put("k", []byte(record))
		}
		time.Sleep(time.Minute)
		if got := w.series("s3loader_untimed_records_total"); got != "2" {
			t.Errorf("the metric is %q", got)
		}
	})

	s := newLoadSite(t)
	s.write("first", strings.Join(records, "\n"))
	s.write("second", records[0])
	output := s.mustLoad(byTenant, "first", "second")
	if !strings.Contains(output, "no time:  3 records; in the last, records.timeField is a number; set records.timeUnit") ||
		strings.Count(output, "no usable time") != 1 || strings.Contains(output, "1700000000") {
		t.Errorf("load said:\n%s", output)
	}
	if output := s.mustLoad(byTenant+"records.timeUnit = ms", "first"); strings.Contains(output, "no time") {
		t.Errorf("with a unit, load said:\n%s", output)
	}
}

func TestLoadReadsADefaultPartitionThatHasNoLabel(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", `{"tenant":"_a"} {"tenant":"."} {}`)
	s.mustLoad(toFolders+`purpose = JSON, output.good.partitionFormat = "{.tenant}"`, "records")
	output := s.mustLoad(toFolders+`purpose = JSON, output.good.path = "s3://bucket/copy"`, "s3://bucket/good")
	if !strings.Contains(output, "records:  3 loaded") {
		t.Errorf("load said:\n%s", output)
	}
}

func TestOneKinesisRecordFillsMoreFoldersThanABatchHas(t *testing.T) {
	var lines []string
	want := map[string][]string{}
	for i := range 1100 {
		lines = append(lines, fmt.Sprintf(`{"tenant":%d}`, i))
		want[fmt.Sprintf("tenant=%d/dt=%s", i, noValue)] = lines[i:]
	}
	inFleet(t, func(f *fleet) {
		f.in.Put("k", gzipOfLines(lines...))
		w := f.start("a", byTenant)
		time.Sleep(time.Minute)
		if got := linesByFolder(t, f.Cloud); !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("the records are in %d folders, and not each in its own", len(got))
		}
		if got := w.series(`s3loader_flushes_total{reason="crowded"}`); got != "1" {
			t.Errorf("%q batches were sealed as crowded", got)
		}
	})
}

func TestALogEventThatFoundNoFolderIsReplayedIntoItsOwn(t *testing.T) {
	const event = `{"id":"1","message":"hello","logGroup":"g"}`
	failure := &badrow.Failure{Cause: badrow.CauseTooManyFolders, Message: badrow.TooManyFoldersOpening, Payload: []byte(event)}
	rows := badrow.NewWriter("1.0.0", time.Now)
	s := newLoadSite(t)
	s.write("rows", string(rows.Append(nil, failure)))
	s.mustLoad(toFolders+`purpose = JSON, records.envelope = cloudwatchLogs, output.good.partitionFormat = "{.logGroup}"`, "--replay", "rows")
	if got := linesByFolder(t, s.Cloud); !maps.EqualFunc(got, map[string][]string{"g": {event}, "_replayed": {""}}, slices.Equal) {
		t.Errorf("got %q", got)
	}
}

func TestALineOfTextIsReplayedIntoItsLogGroupsTable(t *testing.T) {
	const logs = `purpose = TEXT, records.envelope = cloudwatchLogs, output.good { schema = null, table = "lake.{.logGroup}" }` + "\n"
	const message = `{"messageType":"DATA_MESSAGE","logGroup":"%s","logEvents":[{"id":"1","message":"one \"<é>\"\ntwo"}]}`
	for _, from := range []string{"", "s3://bucket/bad"} {
		s := newLoadSite(t)
		s.write("records", fmt.Sprintf(message+message, "web", "jobs"))
		s.load(logs+"output.good.onlyTables = [lake.web]", "records", "2 rejected (table_refused 2)")
		s.load(logs, "--replay "+from, "2 replayed", "exit 0")
		s.load(logs, "--replay "+from, "2 already replayed", "exit 0")
		s.wantRows("jobs", []string{"data"}, `{"data":"one \"\u003cé\u003e\""}`, `{"data":"two"}`)
	}
}
