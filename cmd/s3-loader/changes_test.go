package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"s3-loader/internal/change"
	"s3-loader/test/workload"
)

func orderChange(op change.Op, position int64) workload.Change {
	return workload.Change{Table: "orders", Op: op, Position: position, Row: `{"name":"ann","email":"s3cr3t"}`}
}

func TestAStreamOfChangesFillsTheLogAndAFolderForEachTable(t *testing.T) {
	inFleet(t, func(f *fleet) {
		t := f.t
		w := f.start("a", withBoth+scrubbingID+`purpose = null, records.envelope = debezium, output.good.partitionFormat = "{.schema}/{.table}"`)
		f.in.Put(`{"name":"ann"}`, []byte(orderChange(change.Insert, 1).Debezium()+orderChange(change.Delete, 2).Debezium()))
		f.in.Put(`{"name":"ann"}`, []byte("null"))
		f.stop(w)

		row := func(op string, place, position int) string {
			return fmt.Sprintf(`{"key_columns":"[\"name\"]","operation":%q,"place_in_record":%d,"row_image":"{\"name\":\"%s\"}",`+
				`"source_table":"app.shop.orders","stream":"in","version":"1%016x"}`, op, place, hashOf("ann"), position)
		}
		log := f.table()
		got := rowsAsJSON(t, log, "source_table", "operation", "version", "change_id", "key_columns", "row_image", "old_image", "stream", "place_in_record")
		if want := []string{row("delete", 1, 2), row("insert", 0, 1)}; !slices.Equal(got, want) {
			t.Errorf("the log has %s, want %s", got, want)
		}
		for _, column := range []string{"source_table", "operation", "version", "sent_tstamp", "load_tstamp"} {
			if mode := log.Properties()["write.metadata.metrics.column."+column]; mode != "full" {
				t.Errorf("the bounds of %s are %q, want full", column, mode)
			}
		}
		if lines := linesByFolder(t, f.Cloud)["shop/orders"]; len(lines) != 2 || strings.Contains(lines[0]+lines[1], "s3cr3t") {
			t.Errorf("the table's folder has %q", lines)
		}
	})
}

const (
	toLog   = "output.good.schema = null\n"
	fromDMS = toLog + scrubbingID + "records.envelope = dms\n"
)

func TestArchivedChangesAreNeitherTranslatedNorHashedTwice(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", orderChange(change.Load, 0).DMS()+orderChange(change.Update, 1).DMS()+
		workload.Change{Table: "awsdms_status", Op: change.Load, Row: "{}"}.DMS())
	s.load(fromDMS, "records", "2 loaded", "1 control messages", "exit 0")
	s.load(fromDMS, "records", "lake.events gained 0 rows", "exit 0")

	s.load(fromDMS+"output.good.table = lake.copy", "s3://bucket/good", "exit 0")
	s.write("unpacked", textOfObject(t, s.Objects("bucket")[0]))
	const unpacked = fromDMS + "output.good { table = lake.unpacked, path = null }"
	s.load(unpacked, "unpacked", "--hashed=yes", "exit 1")
	s.load(unpacked, "--hashed=yes unpacked", "exit 0")
	s.load(fromDMS+`output.good { table = "lake.{.schema}_{.table}", path = null }`, "records", "exit 0")

	row := `","row_image":"{\"name\":\"` + hashOf("ann") + `\"}"}`
	for _, table := range []string{"events", "copy", "unpacked", "shop_orders"} {
		s.wantRows(table, []string{"operation", "row_image"}, `{"operation":"load`+row, `{"operation":"update`+row)
	}

	s.load(fromDMS+"output.good { table = lake.inferred, schema = infer }", "s3://bucket/good", "exit 0")
	s.wantRows("inferred", []string{"op"}, `{"op":"load"}`, `{"op":"update"}`)
}

func TestAnArchiveThatWasHashedAsItWasSentIsNotHashedAgain(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", orderChange(change.Insert, 1).DMS())
	s.load(toLog+scrubbingID+"records.hash = [data.name], output.good.table = null", "records", "exit 0")
	s.load(fromDMS, "s3://bucket/good", "without records.hash", "exit 1")
	s.load(toLog+"records.envelope = dms", "s3://bucket/good", "lake.events gained 1 rows", "exit 0")
}

func TestARejectedChangeIsReplayedFromWhereItStopped(t *testing.T) {
	s := newLoadSite(t)
	notText := workload.Change{Table: "orders", Op: change.Insert, Row: "{\"name\":\"\xff\"}"}
	s.write("records", orderChange(change.Insert, 1).Debezium()+notText.DMS())
	s.load(toLog+"records.envelope = dms", "records", "invalid_change 1, invalid_utf8 1")
	// The first row holds the producer's record, and the second holds a line, whose fault is still only its text.
	s.load(toLog+"records.envelope = debezium", "--replay", "1 replayed", "1 still failing (invalid_utf8 1)")
	s.wantRows("events", []string{"source_table"}, `{"source_table":"app.shop.orders"}`)
}

const (
	fromDynamoDB  = toLog + "records.envelope = dynamodb\n"
	exportSummary = `{"tableArn":"arn:aws:dynamodb:eu-west-1:111122223333:table/carts",
	"exportTime":"2026-03-05T00:00:00.000Z","outputFormat":"DYNAMODB_JSON","exportType":"FULL_EXPORT"}`
	exportedItem = `{"Item":{"pk":{"S":"c7"},"tag":{"B":"aGk="}}}`
)

func exportFiles(summary string) map[string]string {
	return map[string]string{
		"_started": "", "manifest-summary.json": summary, "manifest-summary.md5": "abc", "manifest-files.md5": "abc",
		"manifest-files.json": `{"itemCount":1}`, "data/a.json.gz": string(gzipOfLines(exportedItem)),
	}
}

func (s loadSite) writeExport(folder, summary string) {
	if err := os.MkdirAll(folder+"/data", 0o700); err != nil {
		s.t.Fatal(err)
	}
	for name, content := range exportFiles(summary) {
		s.write(folder+"/"+name, content)
	}
}

func (s loadSite) upload(key string, body []byte) {
	client := s3.NewFromConfig(s.Config("producer"), func(o *s3.Options) { o.UsePathStyle = true })
	if _, err := client.PutObject(s.t.Context(), &s3.PutObjectInput{Bucket: new("bucket"), Key: &key, Body: bytes.NewReader(body)}); err != nil {
		s.t.Fatal(err)
	}
}

func TestAnExportOfDynamoDBIsAnInitialLoad(t *testing.T) {
	s := newLoadSite(t)
	s.writeExport("export", exportSummary)
	s.load(fromDynamoDB, "export", "2 loaded, 0 already loaded, 0 failed, 4 skipped", "exit 0")
	s.load(fromDynamoDB, "export/data/a.json.gz", "lake.events gained 0 rows", "exit 0")

	// Another table has the very same items.
	for name, content := range exportFiles(strings.Replace(exportSummary, "carts", "wishes", 1)) {
		s.upload("AWSDynamoDB/1/"+name, []byte(content))
	}
	s.load(fromDynamoDB, "s3://bucket/AWSDynamoDB", "lake.events gained 1 rows", "exit 0")
	const row = `{"operation":"load","row_image":"{\"pk\":\"c7\",\"tag\":\"6869\"}","source_table":"dynamodb.`
	s.wantRows("events", []string{"source_table", "operation", "row_image"}, row+`carts"}`, row+`wishes"}`)
}

func TestAnExportThatCannotBeLoadedSaysWhatIsNeeded(t *testing.T) {
	s := newLoadSite(t)
	s.writeExport("ion", strings.Replace(exportSummary, "DYNAMODB_JSON", "ION", 1))
	s.write("a.ion.gz", string(gzipOfLines("$ion_1_0 {Item:{pk:1.}}")))
	s.writeExport("incremental", strings.Replace(exportSummary, "FULL", "INCREMENTAL", 1))
	s.write("increments", `{"Metadata":{"WriteTimestampMicros":{"N":"1"}},"Keys":{"pk":{"S":"c7"}}}`)
	s.upload("alone/data/a.json.gz", gzipOfLines(exportedItem))
	for path, remedy := range map[string]string{
		"ion": "DYNAMODB_JSON", "a.ion.gz": "DYNAMODB_JSON", "incremental": "a full export", "increments": "a full export",
		"s3://bucket/alone": "whole folder",
	} {
		s.load(fromDynamoDB, path, remedy, "records:  0 loaded, 0 already loaded, 0 rejected", "exit 1")
	}
}
