package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"s3-loader/test/fakeaws"
)

const previewed = `
	purpose = JSON
	input { streamName = in, appName = app }
	output.good { path = "s3://bucket/good", pathStyle = true, table = lake.events, schema = infer }
	output.bad.path = "s3://bucket/bad"
	iceberg.catalog { type = local, warehouse = warehouse }
`

func numberedRecords(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `{"id":"n%d","type":"t%d","at":"2026-03-0%dT10:00:00Z","user":{"email":"secret@example.com","name":"\u001b[2J\u009b"}}`+"\n", i, i%2, 1+i%3)
	}
	return text.String()
}

func TestAPreviewOfFilesNeedsNoAWSAndShowsWhatALoadThenStores(t *testing.T) {
	const settings = previewed + `
		records { timeField = at, drop = [user.email], hash = [id], hashKey = "0123456789abcdef0123456789abcdef" }
		output.good { partitionFormat = "type={.type}", table = "lake.{.type}" }`
	s := newLoadSite(t)
	s.write("loader.hocon", settings)
	s.write("records", numberedRecords(30)+"{\"at\":1,\"user\":{\"email\":\"secret\"}}\nnot \x1b[2J\n")
	t.Setenv("AWS_REGION", "")
	out := s.look("preview records", `^A sample of 32 records from 1 file: 30 would load everywhere, and 2 would be rejected`,
		`15 +s3://bucket/good/type=t0/\d{4}-\S+\.gz`, `Table lake.t1 \(new\): 15 rows, partitioned by day\(at\)`, `at +timestamptz +15`, `user.name +string`,
		`5 +at_day=2026-03-02`, `"name":"\\u001b\[2J\\u009b"`, `no_table_name, field type: 1 row`, `invalid_json: 1 row`, "exit 0")
	if strings.Contains(out, "secret") || strings.Contains(out, `"n1"`) || len(s.Calls()) > 0 {
		t.Errorf("after the calls %v, it printed:\n%s", s.Calls(), out)
	}

	t.Setenv("AWS_REGION", fakeaws.Region)
	s.run("load records", "30 loaded, 0 already loaded, 2 rejected", "lake.t0 gained 15 rows", "lake.t1 gained 15 rows")
	hashed := regexp.MustCompile(`"id":"\w{64}"`).FindString(out)
	if !slices.ContainsFunc(s.Objects("bucket"), func(o fakeaws.Object) bool { return hashed != "" && strings.Contains(textOfObject(t, o), hashed) }) {
		t.Errorf("no object has the %s of the preview", hashed)
	}
	// The archive has been hashed already, and the tables have its records.
	s.look("preview s3://bucket/good/", `Table lake.t0 \(exists\): 15 rows`, hashed)
}

func TestAPreviewOfTheStreamTakesNoLeaseAndBeginsWithTheTableAsItIs(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", previewed+inGlue+`input.retrievalMode.type = FanOut`)
	in := s.CreateStream("in", 2)
	s.look("preview", "found no record in any shard", "exit 1")

	s.write("records", `{"id":"a","price":1}`)
	s.run("load records", "exit 0")
	for i := range 40 {
		in.PutTo(fakeaws.ShardID(i%2), []byte(`{"id":"b","price":"free","colour":"red"}`))
	}
	s.look("preview --records 10", `^A sample of 10 records from 2 shards`, `Table lake.events \(exists\): 10 rows`,
		`price +double +0\n`, `colour +string \(added\) +10`, `warning: in table lake.events, 10 of the rows have values that no column takes`, "exit 0")
	s.write("more", `{"id":"c","price":"free"}`)
	s.run("load more", "gained 1 rows; in 1, values that no column takes went to _unmapped")
	s.look("preview --since 1h", `^A sample of 40 records`)
}

func TestAPreviewWarnsOfSlipsAndOfNothingElse(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", numberedRecords(200))
	for settings, want := range map[string]string{
		`records.drop = [user.emial]`:                                 `"user.emial" in records.drop matches nothing`,
		`records.timeField = time`:                                    `"time" in records.timeField matches nothing`,
		`output.good.partitionFormat = "{.tenant}"`:                   `"tenant" in output.good.partitionFormat matches nothing`,
		`output.good.table = "lake.{.kind}"`:                          `(?s)"kind" in output.good.table matches nothing.*every record .* rejected\nexit 1`,
		`output.good.partitionBy = [tennant]`:                         `no row has a value for tennant`,
		`output.good.partitionFormat = "{.id}"`:                       `gives 200 folders for 200 lines, which is too many`,
		`output.good.partitionBy = [id]`:                              `gets 200 partitions for 200 rows, which is too many`,
		`output.good { table = "lake.{.id}", maxTables = 12 }`:        `(?s)table_refused, field id: 188 rows.*gives 12 tables for 12 rows, which is too many`,
		`output.good { schema = "schema.json", partitionBy = [nme] }`: `cannot be partitioned as asked`,
	} {
		s.write("loader.hocon", previewed+settings)
		s.look("preview records", want)
	}
	s.write("loader.hocon", previewed+`records { timeField = at, drop = [user.email] }, output.good { partitionFormat = "{.type}", table = "lake.{.type}" }`)
	if out := s.look("preview records", "exit 0"); strings.Contains(out, "warning") {
		t.Error(out)
	}
}

const dmsMetadata = `"metadata":{"record-type":"%s","operation":"%s","schema-name":"shop","table-name":"%s","timestamp":"2026-01-01T00:00:00Z"}}` + "\n"

// dmsSample has a table with a sound row and one with no key, and a table whose key is unknown.
var dmsSample = fmt.Sprintf(`{"control":{"table-def":{"columns":{"id":{"type":"INT64"}},"primary-key":["id"]}},`+dmsMetadata, "control", "create-table", "orders") +
	fmt.Sprintf(`{"data":{"id":6},`+dmsMetadata, "data", "load", "orders") +
	fmt.Sprintf(`{"data":{"id":null},`+dmsMetadata, "data", "load", "orders") +
	fmt.Sprintf(`{"data":{"id":6},`+dmsMetadata, "data", "load", "carts")

func TestAPreviewOfChangesShowsTheirMirrors(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", inGlue+`records.envelope = dms, output { good.table = lake.changes, bad.table = lake.failures, mirror.table = "mirror.{table}" }`)
	s.write("changes", dmsSample)
	t.Setenv("AWS_REGION", "")
	s.look("preview changes", `Table lake.changes \(from the sample alone\): 4 rows`, `Mirror mirror.orders \(from the sample alone\): 1 row`, `id +long +1`, `missing_key, table shop.orders, field id: 1 row`,
		`warning: the mirror of shop.carts would be stuck`, "exit 0")
}

func TestAPreviewReadsOnlyTheStartOfItsFiles(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", previewed)
	s.write("short", numberedRecords(2))
	s.write("long", numberedRecords(5000))
	s.look("preview short long", `^A sample of 1000 records from 2 files`)
	s.look("preview absent", `absent: .*no such file`, "exit 1")
}

func TestCheckListsTheColumnsThatATableWouldGet(t *testing.T) {
	s := newLoadSite(t)
	s.CreateStream("in", 1)
	const input = "input { streamName = in, appName = app }"
	s.load(input, "records", "1 loaded")
	s.write("schema.json", `{"properties":{"id":{"type":"integer"},"items":{"type":"array","items":{"properties":{"sku":{"type":"string"}}}}}}`)
	s.run("check", `"lake.events" .* exists and fits.*\ncolumns +id long, name string, .*items\[\].sku string`)
	s.write("loader.hocon", previewed+`output.good { table = "lake.{.type}", schema = "schema.json" }`)
	s.run("check", `a new one is .*\ncolumns +id long, items\[\].sku string, .*load_tstamp timestamptz`)
}

func TestEachCommandsHelpHasAnExampleOfIt(t *testing.T) {
	root := rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		arguments := strings.Fields(cmd.CommandPath() + " --help")[1:]
		out, err := runCommand(t, arguments...)
		if err != nil || !strings.Contains(out, "Examples:\n  "+cmd.CommandPath()+" ") {
			t.Errorf("%v: %s", err, out)
		}
	}
}

func TestAPreviewFindsTheOneBusyShardOfAWideStream(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", previewed)
	in := s.CreateStream("in", 40)
	for i := range 150 {
		in.PutTo(fakeaws.ShardID(3), fmt.Appendf(nil, `{"id":%d}`, i))
	}
	s.look("preview --records 100", `^A sample of 100 records from 1 shard`, `Objects: 100 lines`)
	s.look("preview", `^A sample of 150 records from 1 shard`, `lake.events \(new\): 150 rows`)
}

func TestASampleOfManyDaysDoesNotHaveTooManyPartitions(t *testing.T) {
	s := newLoadSite(t)
	var records string
	for day := range 28 {
		records += fmt.Sprintf(`{"at":"2026-02-%02dT10:00:00Z"}`+"\n", day+1)
	}
	s.write("records", records)
	s.write("loader.hocon", previewed+`records.timeField = at, output.good { partitionTime = record, partitionFormat = "dt={yyyy}-{MM}-{dd}" }`)
	if out := s.look("preview records", "in 28 folders", "exit 0"); strings.Contains(out, "warning") {
		t.Error(out)
	}
}

func TestAPreviewOfStandardInputDoesNotWaitForItsEnd(t *testing.T) {
	newLoadSite(t).write("loader.hocon", previewed)
	endless, writer := io.Pipe()
	defer writer.Close()
	go func() { _, _ = io.WriteString(writer, numberedRecords(20_000)) }()
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(strings.Fields("preview --config loader.hocon --records 5 -"))
	root.SetIn(endless)
	root.SetOut(&out)
	if err := root.ExecuteContext(t.Context()); err != nil || !strings.HasPrefix(out.String(), "A sample of 5 records") {
		t.Errorf("%v: %s", err, &out)
	}
}

func TestFirehosesErrorOutputIsRefusedSinceScrubbingCannotSeeIntoIt(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", previewed+"records.drop = [email]")
	s.write("failed", `{"attemptsMade":4,"errorCode":"Lambda.FunctionError","errorMessage":"no","rawData":"eyJlbWFpbCI6InNlY3JldCJ9"}`)
	s.look("preview failed", "Firehose's error output", "exit 1")
	s.run("load failed", "Firehose's error output.*jq -r .rawData", "0 loaded", "exit 1")
	s.write("own", `{"rawData":"mine"}`)
	s.run("load own", "records:  1 loaded", "exit 0")
}

func TestTheTextNullGetsAFolderThatNoReaderTakesForNoValue(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", previewed+`output.good.partitionFormat = "t={.t}"`)
	s.write("records", `{"t":"null"} {"t":"NULL"} {"t":null}`)
	s.look("preview records", "t=%6Eull/", "t=%4EULL/", "t=__HIVE_DEFAULT_PARTITION__/")
}

func TestAPieceOfABrokenRecordThatBeginsLikeAWholeOneLetsNoSecretOut(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", previewed+"records.drop = [user.email]")
	s.write("records", "{\"user\":\n{\"user\":\"bob\",\"email\":\"secret\"}\n{\"user\":{}}\n")
	if out := s.look("preview records", "1 would load", "cannot_scrub"); strings.Contains(out, "secret") {
		t.Error(out)
	}
}
