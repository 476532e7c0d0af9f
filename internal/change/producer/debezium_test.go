package producer_test

import (
	"fmt"
	"strings"
	"testing"

	"s3-loader/internal/change/producer"
	"s3-loader/internal/jsonscan"
)

const (
	postgres    = `"connector":"postgresql","db":"app","schema":"shop","table":"orders","lsn":5000120,"snapshot":"false"`
	mysql       = `"connector":"mysql","name":"main","db":"shop","table":"orders","file":"bin.000009","pos":900,"row":0`
	sqlServer   = `"connector":"sqlserver","db":"app","schema":"dbo","table":"orders","commit_lsn":"00000027:00000758:0005","change_lsn":"00000027:00000758:0003","event_serial_no":1`
	oracle      = `"connector":"oracle","db":"APP","schema":"SHOP","table":"ORDERS","scn":"900","commit_scn":"950","txId":"0a001b00c2030000","txSeq":9`
	placeholder = `"__debezium_unavailable_value"`
	idKey       = `{"id":7}`
)

func event(source, op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"op":%q,"ts_ms":1772618401200,"source":{"ts_ms":1772618401100,%s}}`, before, after, op, source)
}

func insertAt(source string, pairs ...string) string {
	return event(with(source, pairs...), "c", "null", idKey)
}

// withSchema takes the schemas of the row's columns.
func withSchema(event string, fields ...string) string {
	row := `{"type":"struct","optional":true,"fields":[` + strings.Join(fields, ",") + `],"field":`
	return `{"schema":{"type":"struct","fields":[` + row + `"before"},` + row + `"after"}]},"payload":` + event + `}`
}

func TestAChangeFromDebeziumBecomesALine(t *testing.T) {
	update := event(postgres, "u", "null", `{"id":7,"total":"BOI=","memo":`+placeholder+`}`)
	const opening = `{"database":"app","schema":"shop","table":"orders","op":"update","version":"100000000004c4bb8",` +
		`"time":"2026-03-04T10:00:01.1Z","sent":"2026-03-04T10:00:01.2Z","key":["id"],`

	c := translate(t, new(producer.Debezium), update, idKey)
	want(t, c.AppendLine(nil), opening+`"row":{"id":7,"total":"BOI="},"unchanged":["memo"]}`)

	c = translate(t, new(producer.Debezium), withSchema(update, `{"field":"id","type":"int32"}`, `{"field":"memo","type":"string"}`,
		`{"field":"total","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"10"}}`), idKey)
	want(t, c.AppendLine(nil), opening+`"types":{"id":"int","memo":"string","total":"decimal(10,2)"},"row":{"id":7,"total":12.50},"unchanged":["memo"]}`)
}

func TestDebeziumTypesAndValues(t *testing.T) {
	named := func(primitive, name string) string { return `"type":"` + primitive + `","name":"` + name + `"` }
	timed := func(name string) string { return named("int64", "io.debezium.time."+name) }
	decimal := func(parameters string) string {
		return named("bytes", "org.apache.kafka.connect.data.Decimal") + `,"parameters":{` + parameters + `}`
	}
	variable := named("struct", "io.debezium.data.VariableScaleDecimal")
	debezium := new(producer.Debezium)
	for _, c := range []struct{ schema, sent, t, value string }{
		{`"type":"int16"`, "-3", "int", "-3"},
		{`"type":"int64"`, "9007199254740993", "long", "9007199254740993"},
		{`"type":"float"`, "1.1", "double", "1.1"},
		{`"type":"double"`, `"NaN"`, "double", `"NaN"`},
		{`"type":"bytes"`, `"aGk="`, "binary", `"6869"`},
		{`"type":"bytes"`, `""`, "binary", `""`},
		{`"type":"bytes"`, "null", "binary", "null"},
		{named("string", "io.debezium.data.Json"), `"{\"a\": 1}"`, "string", `"{\"a\": 1}"`},
		{`"type":"map"`, `{"a": "b"}`, "json", `{"a":"b"}`},
		{`"type":"array","items":{"type":"string"}`, `["a", null]`, "list<string>", `["a",null]`},
		{`"type":"array","items":{` + timed("Date") + `}`, `[0,null]`, "list<date>", `["1970-01-01",null]`},
		{`"type":"array","items":{` + timed("Date") + `}`, `[]`, "list<date>", `[]`},
		{`"type":"array","items":{"type":"struct"}`, `[{}]`, "json", `[{}]`},

		{decimal(`"scale":"2"`), `"/w=="`, "decimal(38,2)", "-0.01"},
		{decimal(`"scale":"2"`), `"AA=="`, "decimal(38,2)", "0.00"},
		{decimal(`"scale":"2"`), `12.5`, "decimal(38,2)", "12.5"},
		{decimal(`"scale":"0"`), `"AP//////////"`, "decimal(38,0)", "18446744073709551615"},
		{decimal(`"scale":"1"`), `"/wAAAAAAAAAA"`, "decimal(38,1)", "-1844674407370955161.6"},
		{decimal(`"scale":"-2","connect.decimal.precision":"5"`), `"DA=="`, "decimal(7,0)", "1200"},
		{decimal(`"scale":"5","connect.decimal.precision":"2"`), `"DA=="`, "decimal(5,5)", "0.00012"},
		{decimal(`"scale":"2","connect.decimal.precision":"65"`), `"BOI="`, "string", `"12.50"`},
		{variable, `{"scale":3,"value":"BOI="}`, "string", `"1.250"`},
		{variable, `{"scale":16000,"value":"AQ=="}`, "string", `"1E-16000"`},

		{timed("Date"), "20516", "date", `"2026-03-04"`},
		{timed("Date"), "2146033979", "date", `"infinity"`},
		{timed("Date"), "-2147472691", "date", `"-infinity"`},
		{named("int32", "org.apache.kafka.connect.data.Date"), "-1", "date", `"1969-12-31"`},
		{timed("Timestamp"), "1772618400250", "timestamp", `"2026-03-04T10:00:00.25"`},
		{timed("Timestamp"), "9223372036825200", "timestamp", `"infinity"`},
		{timed("MicroTimestamp"), "-1", "timestamp", `"1969-12-31T23:59:59.999999"`},
		{timed("MicroTimestamp"), "9223372036825200", "timestamp", `"2262-04-11T23:47:16.8252"`},
		{timed("MicroTimestamp"), "-9223372036832400000", "timestamp", `"-infinity"`},
		{timed("NanoTimestamp"), "1772618400000000100", "timestamp", `"2026-03-04T10:00:00.0000001"`},
		{timed("NanoTimestamp"), "9223372036854775807", "timestamp", `"infinity"`},
		{timed("ZonedTimestamp"), `"2026-03-04T12:00:00.250000+02:00"`, "timestamptz", `"2026-03-04T10:00:00.25Z"`},
		{timed("ZonedTimestamp"), `"infinity"`, "timestamptz", `"infinity"`},
		{timed("IsoDate"), `"2026-03-04Z"`, "date", `"2026-03-04"`},
		{timed("IsoTimestamp"), `"2026-03-04T10:00:00Z"`, "timestamp", `"2026-03-04T10:00:00"`},
		{timed("Time"), "34200000", "string", `"09:30:00"`},
		{timed("MicroTime"), "-3020399000100", "string", `"-838:59:59.0001"`},
		{timed("MicroDuration"), "90500000", "string", `"PT90.5S"`},
	} {
		got := translate(t, debezium, withSchema(event(postgres, "c", "null", `{"v":`+c.sent+`}`), `{"field":"v",`+c.schema+`}`), "")
		want(t, got.Types, `{"v":"`+c.t+`"}`)
		want(t, got.Row, `{"v":`+c.value+`}`)
	}
}

func TestNoFormOfThePlaceholderIsStored(t *testing.T) {
	const inBase64 = `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
	debezium := new(producer.Debezium)
	for _, form := range []string{
		placeholder, inBase64, "[" + placeholder + "]", "[" + inBase64 + "]", `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		"{" + placeholder + ": " + placeholder + "}", fmt.Sprintf("%q", "{"+placeholder+":"+placeholder+"}"),
		strings.ReplaceAll(fmt.Sprint([]rune(strings.Trim(placeholder, `"`))), " ", ", "),
	} {
		row := `{"id":7,"v":` + form + `}`
		update := event(postgres, "u", row, row)
		for _, record := range []string{update, withSchema(update, `{"field":"v","type":"bytes"}`)} {
			c := translate(t, debezium, record, idKey)
			want(t, fmt.Sprintf("%s %s %s", c.Row, c.Before, c.Unchanged), `{"id":7} {"id":7} ["v"]`)
		}
	}
	for old, wanted := range map[string]string{`"long"`: `{"v":"long"} `, `""`: `{} ["v"]`, "null": `{} ["v"]`, `"new"`: `{} ["v"]`} {
		update := event(postgres, "u", `{"v":`+old+`}`, `{"v":`+placeholder+`}`)
		c := translate(t, debezium, withSchema(update, `{"field":"v","type":"string","default":"new"}`), "")
		want(t, fmt.Sprintf("%s %s", c.Row, c.Unchanged), wanted)
	}
}

func TestWithoutASchemaNoOldValueOfPostgreSQLReplacesThePlaceholder(t *testing.T) {
	for source, wanted := range map[string]string{postgres: `{} ["v"]`, mysql: `{"v":"old"} `} {
		c := translate(t, new(producer.Debezium), event(source, "u", `{"v":"old"}`, `{"v":`+placeholder+`}`), "")
		want(t, fmt.Sprintf("%s %s", c.Row, c.Unchanged), wanted)
	}
}

func TestThePartitionKeyNamesTheKey(t *testing.T) {
	debezium := new(producer.Debezium)
	for key, wanted := range map[string]string{
		`{"shop":1,"id":7}`: `["shop","id"]`,
		`{"schema":{"type":"struct","fields":[]},"payload":{"id":7}}`: `["id"]`,
		`{"schema":"a","payload":"b"}`:                                `["schema","payload"]`,
		`{"id":7,"__dbz__physicalTableIdentifier":"app.shop.orders"}`: `["id"]`,
		"default": "[]", "": "", "7": "", "Struct{id=7}": "",
	} {
		want(t, translate(t, debezium, insertAt(postgres), key).Key, wanted)
	}
	truncate := translate(t, debezium, event(postgres, "t", "null", "null"), "default")
	want(t, truncate.Op, "truncate")
	want(t, truncate.Key, "")

	translate(t, debezium, insertAt(postgres), idKey)
	root, _ := new(jsonscan.Tree).Parse([]byte(insertAt(postgres, "orders", "items")), jsonscan.StandardDepth)
	if other, err := debezium.Translate(producer.Record{Root: root, PartitionKey: []byte(idKey)}); err != nil || other.Key != nil {
		t.Errorf("another table in the same user record got %+v, %v; want no key", other, err)
	}
}

func TestADeleteKeepsOnlyWhatIsReal(t *testing.T) {
	const old = `{"id":7,"n":3}`
	optional := func(more string) string {
		return withSchema(event(postgres, "d", old, "null"), `{"field":"n","type":"int32"`+more+`}`)
	}
	for _, c := range []struct{ record, key, row, before string }{
		{event(postgres, "d", old, "null"), idKey, idKey, ""},
		{event(postgres, "d", old, "null"), "default", old, ""},
		{event(postgres, "d", old, "null"), "", old, ""},
		{event(mysql, "d", old, "null"), idKey, idKey, old},
		{optional(`,"optional":true`), idKey, idKey, old},
		{optional(`,"optional":true,"default":3`), idKey, idKey, ""},
		{optional(""), idKey, idKey, ""},
	} {
		got := translate(t, new(producer.Debezium), c.record, c.key)
		want(t, got.Row, c.row)
		want(t, got.Before, c.before)
	}
}

func TestDebeziumVersionsRiseWithEachConnectorsPositions(t *testing.T) {
	debezium := new(producer.Debezium)
	snapshot := event(with(postgres, "5000120", "null"), "r", "null", idKey)
	wantRising(t, debezium, snapshot, with(snapshot, `"op"`, `"ts_us":1772618401200001,"op"`),
		insertAt(postgres, "5000120", "9"), insertAt(postgres, "5000120", "16"), insertAt(postgres))
	wantRising(t, debezium, insertAt(mysql), insertAt(mysql, `"row":0`, `"row":10`), insertAt(mysql, "900", "1000"),
		insertAt(mysql, "000009", "999999", "900", "4"), insertAt(mysql, "mysql", "mariadb", "000009", "1000000", "900", "4"))
	wantRising(t, debezium, insertAt(sqlServer), insertAt(sqlServer, `no":1`, `no":2`), insertAt(sqlServer, ":0003", ":0004"),
		insertAt(sqlServer, ":0005", ":000A", ":0003", ":0001"), insertAt(sqlServer, ":0005", ":000b", ":0003", ":0001"))
	wantRising(t, debezium, insertAt(oracle), insertAt(oracle, `Seq":9`, `Seq":10`), insertAt(oracle, "900", "901"),
		insertAt(oracle, `"950"`, "null", "900", "950"), insertAt(oracle, "950", "1000", "900", "5"))
	withoutPlace := with(oracle, `"txSeq":9`, `"rs_id":" 0x000009.000000ff.0010 "`)
	wantRising(t, debezium, insertAt(withoutPlace), insertAt(withoutPlace, "000000ff", "00000100"))
}

func TestOnlyAPositionThatSinglesOutAChangeGivesAnID(t *testing.T) {
	debezium := new(producer.Debezium)
	for record, hasID := range map[string]bool{
		insertAt(postgres): false, insertAt(mysql): true, insertAt(sqlServer): true, insertAt(oracle): true,
		with(insertAt(postgres), `"op"`, `"transaction":{"total_order":2},"op"`): true,
		insertAt(oracle, `,"txSeq":9`, ""):                                       false,
		insertAt(mysql + `,"snapshot":"true"`):                                   false,
		event(mysql, "r", "null", idKey):                                         false,
	} {
		if id := translate(t, debezium, record, "").ID; (id != "") != hasID {
			t.Errorf("got the id %q: %s", id, record)
		}
	}
	for _, source := range []string{mysql, oracle} {
		deleted, inserted := translate(t, debezium, event(source, "d", idKey, "null"), ""), translate(t, debezium, insertAt(source), "")
		if deleted.Version != inserted.Version || deleted.ID == inserted.ID {
			t.Errorf("a change of key gave %+v and %+v, want one version and two ids", deleted, inserted)
		}
	}
	want(t, translate(t, debezium, insertAt(mysql), "").Source.String(), "main.shop.orders")
}

func TestDebeziumsOtherEventsAreSkippedOrRefused(t *testing.T) {
	debezium := new(producer.Debezium)
	wantSkipped(t, debezium, "null", `{"schema":null,"payload":null}`, `{"ts_ms":1772618401200}`, withSchema(`{"ts_ms":1}`),
		`{"status":"BEGIN","id":"571:5","event_count":null}`, event(postgres, "m", "null", "null"),
		`{"source":{`+mysql+`},"databaseName":"shop","ddl":"DROP TABLE a","tableChanges":[]}`)
	wantRefused(t, debezium, map[string]string{
		`{}`: "ExtractNewRecordState", `{"id":7,"status":"END","ts_ms":1}`: "ExtractNewRecordState", `{"op":"m"}`: "ExtractNewRecordState",
		insertAt(postgres, "postgresql", "mongodb"):                     "connector",
		insertAt(postgres, "5000120", "null"):                           "lsn",
		insertAt(mysql, "bin.000009", ""):                               "file, pos and row",
		insertAt(sqlServer, "00000027:00000758:0005", "NULL"):           "commit_lsn",
		event(postgres, "x", "null", idKey):                             "its op",
		event(postgres, "u", "null", "null"):                            "no after",
		event(postgres, "d", "null", "null"):                            "REPLICA IDENTITY",
		withSchema(insertAt(postgres), `{"field":"id","type":"bytes"}`): "not of the type",
	})
}
