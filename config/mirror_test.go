package config_test

import (
	"reflect"
	"testing"
	"time"

	"s3-loader/config"
	"s3-loader/internal/columns"
)

const mirrored = tables + `purpose = JSON, records.envelope = dms, output.good.table = lake.changes
output.mirror.table = "mirror.{schema}_{table}"
`

const mirrorEntries = `[
	{ match = "shop.lines", key = [order_id, "line, no"], partial_images = yes, partitionBy = [day(at), bucket(5, id)] }
	{ match = "audit.*", key = [], columnTypes = [{ match = "*_id", type = long }], reloadedAt = "2024-01-31T01:00:00+01:00" }
	{ match = "*", skip = true }
]`

func TestMirrorsHaveDefaults(t *testing.T) {
	want := config.Mirror{Table: "mirror.{schema}_{table}", Interval: time.Minute, Mode: "deletes", Retention: 168 * time.Hour, MaxTables: 1000}
	if got := load(t, mirrored+"records.timeZone = UTC, output.good.maxColumns = 50").Output.Mirror; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAMirrorsEntriesComeTheSameFromAFileAVariableAndPrintConfig(t *testing.T) {
	want := []config.MirrorTable{
		{Match: "shop.lines", Key: []string{"order_id", "line, no"}, PartialImages: true, PartitionBy: []columns.Partition{
			{Transform: columns.Day, Column: "at"}, {Transform: columns.Bucket, Width: 5, Column: "id"},
		}},
		{Match: "audit.*", Key: []string{}, ColumnTypes: []config.ColumnType{{Match: "*_id", Type: "long"}}, ReloadedAt: time.Date(2024, 1, 31, 0, 0, 0, 0, time.UTC)},
		{Match: "*", Skip: true},
	}
	fromFile := load(t, mirrored+"output.mirror.tables = "+mirrorEntries)
	for source, cfg := range map[string]*config.Config{
		"file":         fromFile,
		"variable":     load(t, mirrored+`output.mirror.tables = [{ match = "a.b" }]`, "S3_LOADER_OUTPUT__MIRROR__TABLES="+mirrorEntries),
		"print-config": load(t, printed(t, fromFile)),
	} {
		if got := cfg.Output.Mirror.Tables; !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %#v", source, got)
		}
	}
}

func TestEachMistakeAboutMirrorsIsReportedOnce(t *testing.T) {
	entry := func(members string) string { return `output.mirror.tables = [{ match = "a.b", ` + members + " }]" }
	for settings, want := range map[string]string{
		"records.envelope = none":                         "set that to dms, debezium or dynamodb",
		"output.good.table = null":                        "output.good.table: missing",
		`output.good.table = "lake.{.table}"`:             "one change log",
		"output.good.schema = infer":                      "give types in output.mirror.tables",
		`output.mirror.table = "m.{Table}"`:               "unknown token",
		`output.mirror.table = "{table}"`:                 "write namespace.name",
		`output.mirror.table = "Mirror.{table}"`:          `write "mirror.{table}"`,
		`output.mirror.table = "m.{schema}.{table}"`:      "nested namespace",
		s3Tables + `output.mirror.table = "m.a-{table}"`:  `write "m.a_{table}"`,
		"output.mirror.table = lake.changes":              "the change log",
		"output { mirror.table = a.b, bad.table = a.b }":  "is also output.bad.table",
		"output.mirror.retention = 1 hour":                "write 24h or more",
		"output.mirror.mode = equality":                   "write deletes or rewrite",
		"output.mirror.intervall = 1s":                    "the nearest is output.mirror.interval",
		"output.mirror { table = null, mode = rewrite }":  "output.mirror.mode: needs output.mirror.table",
		"output.mirror.table = null, " + entry("key = a"): "output.mirror.tables: needs output.mirror.table",
		"output.mirror.tables = [{ skip = true }]":        "tables[0].match: missing",
		"output.mirror.tables = [{ match = orders }]":     `"*.orders"`,
		entry("partialImage = true"):                      "the nearest key is partialImages",
		entry("key = [id]") + ", records.drop = [id]":     "is in records.drop",
		entry("key = [id, ID]"):                           `tables[0].key[1]: "ID" is in the key twice`,
		entry("partitionBy = [day(a), hour(a)]"):          "keep one",
		entry("columnTypes = [{ match = a, type = b }]"):  "tables[0].columnTypes[0].type",
		entry(`reloadedAt = "2024-01-31 10:00"`):          "with a zone",
		entry(`reloadedAt = "2999-01-31T10:00:00Z"`):      "more than a day ahead",
	} {
		wantMistake(t, mirrored+settings, want)
	}
}
