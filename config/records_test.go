package config_test

import (
	"fmt"
	"testing"

	"s3-loader/config"
	"s3-loader/internal/columns"
	"s3-loader/internal/format"
	"s3-loader/internal/scrub"
)

func TestTextIsAPurpose(t *testing.T) {
	cfg := load(t, printed(t, load(t, tables+"purpose = text")))
	if cfg.Purpose != config.Text || cfg.Purpose.Format() != format.Text || cfg.Purpose.Shape() != columns.Text {
		t.Errorf("got %v", cfg.Purpose)
	}
	if got := cfg.Output.Good.PartitionBy; len(got) != 1 || got[0].String() != "day(load_tstamp)" {
		t.Errorf("partitioned by %v", got)
	}
	wantMistake(t, tables+"purpose = TEXT, output.good.schema = a.json", "needs the purpose JSON")
	wantMistake(t, tables+"purpose = TEXT, output.good.partitionBy = [event_name]", `a table of TEXT has no column "event_name"`)
}

func TestAnEnvelopeNeedsJSONOrText(t *testing.T) {
	if got := load(t, minimal).Records.Envelope; got != config.NoEnvelope {
		t.Errorf("the default is %q", got)
	}
	for _, purpose := range []string{"JSON", "TEXT"} {
		cfg := load(t, minimal+"purpose = "+purpose, "S3_LOADER_RECORDS__ENVELOPE=CLOUDWATCH_LOGS")
		if got := load(t, printed(t, cfg)).Records.Envelope; got != config.CloudWatchLogs {
			t.Errorf("%s gave %q", purpose, got)
		}
	}
	wantMistake(t, minimal+"records.envelope = cloudwatchLogs", "records.envelope", "needs the purpose JSON")
	wantMistake(t, minimal+"purpose = SELF_DESCRIBING, records.envelope = cloudwatchLogs", "needs the purpose JSON")
	wantMistake(t, minimal+"purpose = JSON, records.envelope = kafka", "write none or cloudwatchLogs or dms")
}

func TestTheTimeZoneIsKeptInItsUsualSpelling(t *testing.T) {
	if zone := load(t, typedTable).Records.Zone(); zone != nil {
		t.Errorf("the default is %v", zone)
	}
	for written, want := range map[string]string{"utc": "UTC", "america/new_york": "America/New_York", "+0530": "+05:30"} {
		records := load(t, printed(t, load(t, typedTable, "S3_LOADER_RECORDS__TIME_ZONE="+written))).Records
		if records.TimeZone != want || records.Zone().String() != want {
			t.Errorf("%s gave %q and %v", written, records.TimeZone, records.Zone())
		}
	}
	wantMistake(t, typedTable+"records.timeZone = Local", "records.timeZone", `"Local" depends on the host`)
	wantWarning(t, typedTable+`records.timeZone = "Etc/GMT+5"`, "is -05:00")
}

func TestATimeZoneNeedsTypedColumns(t *testing.T) {
	load(t, enrichedTable+"iglu.config = a, records.timeZone = UTC")
	for _, text := range []string{minimal, jsonTable, enrichedTable, tables + "purpose = TEXT\n"} {
		wantWarning(t, text+"records.timeZone = UTC", "records.timeZone: has no effect", "output.good.schema")
	}
}

func TestAValueForSubstitutionsMayHaveASectionsName(t *testing.T) {
	cfg := wantWarning(t, minimal+"records = 500, input.retrievalMode.maxRecords = ${records}", "only substitutions can use it")
	if got := cfg.Input.RetrievalMode.MaxRecords; got != 500 {
		t.Errorf("maxRecords is %d", got)
	}
	wantMistake(t, minimal+"records = 500", "a section, not a value")
}

func TestChangesAreJSONAndFillAChangeLog(t *testing.T) {
	const changes = minimal + `purpose = null, records.envelope = dms, output.good.table = lake.changes, iceberg.catalog { type = local, warehouse = w }` + "\n"
	cfg := load(t, changes)
	if cfg.Purpose != config.JSON || cfg.Shape() != columns.Changes || fmt.Sprint(cfg.Output.Good.PartitionBy) != "[source_table day(load_tstamp)]" {
		t.Errorf("got %s, the shape %d and %s", cfg.Purpose, cfg.Shape(), cfg.Output.Good.PartitionBy)
	}
	if shape := load(t, changes+"output.good.schema = infer").Shape(); shape != columns.JSON {
		t.Errorf("with a schema, the shape is %d", shape)
	}
	wantMistake(t, changes+"purpose = TEXT", "records.envelope", "cannot be TEXT")
	wantMistake(t, changes+"output.good.partitionBy = [operatoin]", "a table of changes", "operation")

	rules := load(t, changes+`records.drop = ["*_token", "doc.email"]`).Scrubbing()
	if !rules.AppliesToColumn(scrub.Drop, "API_Token") || rules.AppliesToColumn(scrub.Drop, "doc") || rules.AppliesToColumn(scrub.Hash, "a_token") {
		t.Error("the rules name other columns than those that end in _token")
	}
	wantMistake(t, changes+`records.drop = [tenant], output.good.table = "lake.{.row.tenant}"`, "records.drop removes")
}
