package producer_test

import (
	"fmt"
	"strings"
	"testing"

	"s3-loader/internal/change/producer"
)

const (
	dmsUpdate = `{"data":{"id":8, "paid":true,
 "at":"2026-03-04T10:00:00.25Z"},"old":{"id":7},
 "metadata":{"timestamp":"2026-03-04T10:00:01.120000Z","record-type":"data","operation":"update",
 "schema-name":"shop","table-name":"orders","transaction-id":912,"transaction-record-id":1,
 "commit-timestamp":"2026-03-04T10:00:01.100000Z","stream-position":"00000004/1A0002F0.2.00000004/1A0002F0"}}`

	dmsLoad = `{"data":{"id":8},"metadata":{"timestamp":"2027-01-01T00:00:00Z","record-type":"data","operation":"load",
 "schema-name":"shop","table-name":"orders"}}`

	dmsCreate = `{"control":{"table-def":{"columns":{"id":{"type":"INT64","nullable":false}},"primary-key":["id"]}},
 "metadata":{"timestamp":"2026-03-04T09:00:00.000000Z","record-type":"control","operation":"create-table",
 "schema-name":"shop","table-name":"orders"}}`
)

func dmsAt(second int, position string, place int) string {
	return with(dmsUpdate, "10:00:01.100000Z", fmt.Sprintf("10:00:%02dZ", second),
		"00000004/1A0002F0.2.00000004/1A0002F0", position, `record-id":1`, fmt.Sprint(`record-id":`, place))
}

func TestAChangeFromDMSBecomesALine(t *testing.T) {
	dms := new(producer.DMS)
	const version = "100064c2fe21eb0e0B4I1a0002f0B2B4I1a0002f0.0000000000000001"
	c := translate(t, dms, dmsUpdate, "")
	want(t, c.AppendLine(nil), `{"schema":"shop","table":"orders","op":"update","version":"`+version+`","id":"`+version+`",`+
		`"time":"2026-03-04T10:00:01.1Z","sent":"2026-03-04T10:00:01.12Z",`+
		`"row":{"id":8,"paid":true,"at":"2026-03-04T10:00:00.25Z"},"before":{"id":7}}`)

	want(t, translate(t, dms, with(dmsUpdate, `{"id":7}`, `{}`), "").Before, "")
	load := translate(t, dms, dmsLoad, "")
	want(t, load.AppendLine(nil), `{"schema":"shop","table":"orders","op":"load","version":"0000663f6d2342000",`+
		`"time":"2027-01-01T00:00:00Z","sent":"2027-01-01T00:00:00Z","row":{"id":8}}`)
}

func TestDMSVersionsRiseWithEachEnginesPositions(t *testing.T) {
	dms := new(producer.DMS)
	wantRising(t, dms, dmsLoad,
		dmsAt(1, "00000004/1A0002F0.9.00000004/1A0002F0", 9), dmsAt(1, "00000004/1A0002F0.9.00000004/1A0002F0", 10),
		dmsAt(1, "00000004/1A0002F0.10.00000004/1A0002F0", 1), dmsAt(1, "00000004/1a0002fa.1.00000004/1a0002fa", 1),
		dmsAt(1, "00000004/1A000300.1.00000004/1A000300", 1), dmsAt(2, "00000004/1A000000.1.00000004/1A000000", 1))
	wantRising(t, dms,
		dmsAt(1, "00000000.0012a3f4.00000001.0001.00.0000:120.999.16", 1), dmsAt(1, "00000000.0012a3f4.00000001.0001.00.0000:120.1000.16", 1),
		dmsAt(1, "00000000.0012a400.00000001.0001.00.0000:120.5.16", 1), dmsAt(2, "00000000.0012a000.00000001.0001.00.0000:120.5.16", 1))
	// MySQL's times can go back.
	wantRising(t, dms, dmsLoad,
		dmsAt(5, "mysql-bin-changelog.000024:999:0:1095:7:mysql-bin-changelog.000024:914", 1),
		dmsAt(4, "mysql-bin-changelog.000024:1975:0:2095:8:mysql-bin-changelog.000024:1914", 1),
		dmsAt(3, "mysql-bin-changelog.999999:4:0:95:9:mysql-bin-changelog.999999:4", 1),
		dmsAt(2, "mysql-bin-changelog.1000000:4:0:95:9:mysql-bin-changelog.1000000:4", 1))
}

func TestDMSControlRecords(t *testing.T) {
	dms := new(producer.DMS)
	control := func(operation string, pairs ...string) string {
		return with(with(dmsCreate, "create-table", operation), pairs...)
	}
	const noKey = `,"primary-key":["id"]`
	for record, wanted := range map[string]string{
		dmsCreate:                                `define ["id"] {"id":"long"}`,
		control("create-table", noKey, ""):       `define [] {"id":"long"}`,
		control("add-column"):                    `define ["id"] {"id":"long"}`,
		control("change-columns"):                `define ["id"] {"id":"long"}`,
		control("column-type-change", noKey, ""): `define  {"id":"long"}`,
		control("drop-table"):                    "reload  ",
		control("truncate-table"):                "reload  ",
		with(dmsUpdate, `:"data"`, `:"control"`, `"update"`, `"truncate-table"`): "truncate  ",
	} {
		c := translate(t, dms, record, "")
		want(t, fmt.Sprintf("%s %s %s", c.Op, c.Key, c.Types), wanted)
	}
	wantSkipped(t, dms, control("drop-column"), control("create-table", "table-def", "other"),
		control("create-table", `"shop"`, `""`, "orders", "awsdms_apply_exceptions"), with(dmsLoad, "orders", "awsdms_status"))
}

func TestDMSTypes(t *testing.T) {
	for column, wanted := range map[string]string{
		`"INT32"`: "int", `"INT4"`: "int", `"INT8"`: "long", `"UINT4"`: "long", `"UINT64"`: "decimal(20,0)",
		`"BOOL"`: "boolean", `"REAL8"`: "double", `"FLOAT"`: "double", `"WSTRING"`: "string", `"TIME"`: "string",
		`"DATE32"`: "date", `"TIMESTAMP"`: "timestamptz", `"BLOB"`: "binary", `"SOMETHING"`: "",
		`"NUMERIC","precision":10,"scale":2`: "decimal(10,2)", `"DECIMAL","precision":5,"scale":-2`: "decimal(7,0)",
		`"NUMERIC"`: "string", `"NUMERIC","precision":10`: "string", `"NUMERIC","precision":65,"scale":2`: "string",
	} {
		types := translate(t, new(producer.DMS), with(dmsCreate, `"INT64"`, column), "").Types
		want(t, strings.Trim(strings.TrimPrefix(string(types), `{"id":`), `"{}`), wanted)
	}
}

func TestWhatDMSCannotGiveNamesItsCause(t *testing.T) {
	wantRefused(t, new(producer.DMS), map[string]string{
		`{"id":7}`:                                        "records.envelope",
		with(dmsLoad, `"load"`, `"insert"`):               "IncludeTransactionDetails",
		with(dmsLoad, `"load"`, `"merge"`):                "operation",
		with(dmsLoad, `"data":{"id":8},`, ""):             "object mapping",
		with(dmsCreate, "create-table", "rename-table"):   "Reload",
		with(dmsCreate, "create-table", "rename-column"):  "Reload",
		with(dmsCreate, `["id"]`, `"id"`):                 "primary-key",
		with(dmsLoad, "2027-01-01T00:00:00Z", "today"):    "time",
		with(dmsLoad, "orders", `a\nb`):                   "control character",
		with(dmsLoad, "orders", "a\xffb"):                 "UTF-8",
		with(dmsLoad, "orders", strings.Repeat("a", 256)): "255 bytes",
	})
}
