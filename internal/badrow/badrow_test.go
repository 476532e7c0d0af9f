package badrow_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/enriched"
	"s3-loader/internal/stream"
)

var writer = badrow.NewWriter("v1.2.3", func() time.Time { return time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC) })

func TestEveryRowGivesBackItsFailuresTextAndPayload(t *testing.T) {
	event := "app" + strings.Repeat("\t", enriched.FieldCount-1)
	for _, cause := range badrow.Causes() {
		for _, f := range []badrow.Failure{
			{Payload: []byte("a \"<record>\"\n")},
			{Payload: []byte{}},
			{Payload: []byte("\x03\x00\xff"), HasHeader: true},
			{Payload: []byte(event), SchemaKey: "iglu:a/b/jsonschema/1-0-0"},
			{Payload: []byte(event + "\n"), SchemaKey: "iglu:a/b/jsonschema/1-0-0"},
		} {
			// Only enriched events have fields to count, and they have neither a header nor an entity by then.
			if cause == badrow.CauseFieldCount && (f.HasHeader || f.SchemaKey != "") {
				continue
			}
			f.Cause, f.Message, f.Path, f.Value = cause, "wrong \xff\xfe", "a.b", []byte("\xff")
			f.FieldCount, f.Size, f.Limit, f.Compression = 3, 20, 10, "gzip"
			line := writer.Append(nil, &f)
			row, err := badrow.Read(line)
			if err != nil || row.Text != f.Text() || !bytes.Equal(row.Payload, f.Payload) || row.TableOnly != cause.TableOnly() {
				t.Errorf("%s: read %+v, %v; want the text %q", line, row, err, f.Text())
			}
			if row.FromMirror != cause.FromMirror() {
				t.Errorf("%s: read FromMirror as %t", line, row.FromMirror)
			}
			if size := writer.Size(&f); size != len(line) {
				t.Errorf("%s: measured as %d bytes, but has %d", line, size, len(line))
			}
		}
	}
}

func TestARowGivesBackWhichRecordItStandsFor(t *testing.T) {
	at := time.UnixMilli(1700000000123).UTC()
	position := stream.Position{Sequence: "49590338271490256608559692538361571095921575989136588898", Sub: 2}
	f := badrow.Failure{
		Cause: badrow.CauseFieldCount, FieldCount: 1, Payload: []byte("a"), Table: `lake."é"`, TableUUID: "u", LineHash: "h", Judge: "j", MayBeArchived: true,
		Origin: stream.Origin{Stream: stream.Identity{ARN: "arn", Created: at}, Shard: "s", Position: position, Inner: 3, Arrival: at.Add(time.Hour)},
		Within: &badrow.Range{Stream: "other", Created: 5, Shard: "t", Records: stream.Interval{Last: position}},
	}
	line := writer.Append(nil, &f)
	row, err := badrow.Read(line)
	want := badrow.Row{
		Text: f.Text(), Payload: f.Payload, TableOnly: true, Origin: &f.Origin, Within: f.Within,
		Cause: f.Cause, Table: f.Table, TableUUID: "u", LineHash: "h", Judge: "j", MayBeArchived: true,
	}
	if err != nil || !reflect.DeepEqual(row, want) {
		t.Errorf("%s: read %+v, %v", line, row, err)
	}
	respelt := strings.NewReplacer("tableUuid", "tableuuid", `"sub":2`, `"sub":2,"within":null`).Replace(string(line))
	if row, err := badrow.Read([]byte(respelt)); err != nil || !reflect.DeepEqual(row, want) {
		t.Errorf("%s: read %+v, %v", respelt, row, err)
	}
	for sound, damaged := range map[string]string{
		`"sub":2`: `"sub":"2"`, `"inner":3`: `"inner":3.5`, `"sequence":"`: `"sequence":4.9e55,"was":"`, `"shard":"s"`: `"shard":5`,
		`"record":`: `"record":"text","was":`, `"mayBeArchived":true`: `"mayBeArchived":"true"`,
	} {
		if _, err := badrow.Read(bytes.Replace(line, []byte(sound), []byte(damaged), 1)); err == nil {
			t.Errorf("a row with %s was read", damaged)
		}
	}
}

func TestARowForOversizedRecordsTellsWhatBecameOfTheOthers(t *testing.T) {
	for tally, partial := range map[badrow.Tally]bool{
		{Oversized: 2}: false, {Oversized: 2, Loaded: 1}: true, {Oversized: 2, Rejected: 10}: true,
	} {
		f := badrow.Failure{Cause: badrow.CausePayloadTooLarge, Size: 20, Limit: 10, Compression: "zstd", Inner: tally}
		row, err := badrow.Read(writer.Append(nil, &f))
		if err != nil || row.Partial != partial || row.InnerLimit != 10 || row.Oversized != 2 {
			t.Errorf("%+v: read %+v, %v", tally, row, err)
		}
	}
}

func TestOtherLinesAreNotReadAsBadRows(t *testing.T) {
	const opening = `{"schema":"iglu:a/generic_error/jsonschema/1-0-0","data":`
	for _, line := range []string{
		"", "secret", `{"schema":"secret"}`, opening + `{}}`, opening + `{"payload":"secret!","failure":{"errors":["a"]}}}`,
	} {
		if _, err := badrow.Read([]byte(line)); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got the error %v", line, err)
		}
	}
}

func TestSizeViolationStaysWithinItsSchema(t *testing.T) {
	uri := "s3://b/" + strings.Repeat("k", 1000)
	for version, want := range map[string]string{
		"v1.2.3-rc1": "1.2.3-rc1", "dev": "0.0.0-dev", "": "0.0.0", "1.2.3-" + strings.Repeat("a", 40): "1.2.3-" + strings.Repeat("a", 26),
	} {
		var row struct {
			Data struct {
				Processor struct{ Version string }
				Failure   struct{ Expectation string }
				Payload   string
			}
		}
		if err := json.Unmarshal(badrow.NewWriter(version, time.Now).Oversized([]byte("whole"), 20, uri), &row); err != nil {
			t.Fatal(err)
		}
		if row.Data.Processor.Version != want || len(row.Data.Failure.Expectation) > 256 || row.Data.Payload != uri+"\nwh" {
			t.Errorf("%q gave %+v", version, row)
		}
	}
}
