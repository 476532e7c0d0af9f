package decode_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/test/workload"
)

func changesFrom(service envelope.Service) decode.Options {
	opts := options(format.Changes)
	opts.Service = service
	return opts
}

var anUpdate = workload.Change{Table: "orders", Op: change.Update, Position: 1, Row: `{"id":7}`}

// withColumns gives a Debezium event a schema, of the given schemas of columns.
func withColumns(event, columns string) string {
	return `{"schema":{"type":"struct","fields":[{"type":"struct","fields":[` + columns + `],"field":"after"}]},"payload":` + event + `}`
}

func decodeOne(t tester, decoder *decode.Decoder, record stream.Record) (got result, skipped int) {
	record.Sequence = "1"
	err := decoder.Decode(context.Background(), lane{}, time.Now(), stream.Position{}, []stream.Record{record}, func(out *decode.Output) error {
		got.add(t, out)
		skipped += out.Skipped
		return nil
	})
	if err != nil {
		t.Fatalf("decode: %v", err)
	}
	return got, skipped
}

func (r result) changes(t tester) (changes []change.Change) {
	for _, line := range r.good {
		c, err := change.ParseLine([]byte(line))
		if err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		changes = append(changes, c)
	}
	return changes
}

func TestChangesAreFoundInsideEveryWrapping(t *testing.T) {
	record := anUpdate.DMS()
	line := run(t, changesFrom(envelope.DMS), record).good[0]
	indented := strings.ReplaceAll(record, `,"`, ",\n\t\"")
	for _, pair := range []string{
		record + record, "\uFEFF" + indented + "\n" + indented + "\n", "[" + record + "," + record + "]",
		gzipped(record + "\n" + indented), aggregate(record, zstded(record)),
	} {
		run(t, changesFrom(envelope.DMS), pair).want(t, 0, line, line)
	}
	got := run(t, changesFrom(envelope.DMS), record+`{"id":7}`+record)
	got.want(t, 1, line, line)
	got.bad[0].want(t, badrow.CauseInvalidChange, `{"id":7}`, "records.envelope")
}

func TestEachUserRecordOfDebeziumHasItsOwnKey(t *testing.T) {
	var body []byte
	for _, key := range []string{`{"id":7}`, "default"} {
		body = protowire.AppendString(protowire.AppendTag(body, 1, protowire.BytesType), key)
	}
	for _, keyIndex := range []byte{1, 0, 9} {
		user := protowire.AppendString([]byte{1 << 3, keyIndex, 3<<3 | 2}, anUpdate.Debezium())
		body = protowire.AppendBytes(protowire.AppendTag(body, 3, protowire.BytesType), user)
	}
	var keys []string
	for _, data := range []string{sealed(string(body)), gzipped(anUpdate.Debezium())} {
		got, _ := decodeOne(t, decode.New(changesFrom(envelope.Debezium)), stream.Record{Data: []byte(data), PartitionKey: []byte(`{"outer":1}`)})
		for _, c := range got.changes(t) {
			keys = append(keys, string(c.Key))
		}
	}
	if want := []string{"[]", `["id"]`, "", `["outer"]`}; !slices.Equal(keys, want) {
		t.Errorf("got the keys %q, want %q", keys, want)
	}
}

func TestTombstonesAreCounted(t *testing.T) {
	for data, want := range map[string]int{"": 1, "null": 1, "null\n" + `{"ts_ms":1}`: 2, aggregate("", "null"): 2} {
		got, skipped := decodeOne(t, decode.New(changesFrom(envelope.Debezium)), stream.Record{Data: []byte(data)})
		if got.want(t, 0); skipped != want {
			t.Errorf("%q: %d were skipped, want %d", data, skipped, want)
		}
	}
	run(t, changesFrom(envelope.DMS), "", "null").want(t, 2)
}

func TestOnlyAStoredLineIsBelieved(t *testing.T) {
	decoder := decode.New(changesFrom(envelope.DMS))
	line := run(t, changesFrom(envelope.DMS), anUpdate.DMS()).good[0]
	for _, form := range []stream.Form{stream.AsSent, stream.Indivisible} {
		got, _ := decodeOne(t, decoder, stream.Record{Data: []byte(line), Form: form})
		got.want(t, 1)
		got.bad[0].want(t, badrow.CauseInvalidChange, line, "DMS")
	}
	for _, record := range []stream.Record{
		{Data: []byte(line), Form: stream.Unwrapped}, {Data: []byte(line), Form: stream.Refused}, {Data: []byte(anUpdate.DMS()), Form: stream.Refused},
	} {
		got, _ := decodeOne(t, decoder, record)
		got.want(t, 0, line)
	}
}

func TestScrubbingNamesTheSourcesColumns(t *testing.T) {
	const row = `{"id":7,"table":"` + secret + `","tags":[1],"doc":{"a":1},"n":1}`
	const columns = `{"field":"id","type":"int32"},{"field":"tags","type":"array","items":{"type":"int32"}},` +
		`{"field":"doc","type":"map"},{"field":"n","type":"int32"}`
	update := workload.Change{Table: "orders", Op: change.Update, Row: row, Before: row}
	deletion := workload.Change{Table: "orders", Op: change.Delete, Row: row}
	opts := scrubbing(t, changesFrom(envelope.Debezium), "table op row", "id tags doc version")

	got := run(t, opts, withColumns(update.Debezium(), columns), deletion.Debezium(), strings.Replace(update.Debezium(), "lsn", "other", 1))
	stored := fmt.Sprintf(`{"id":%q,"tags":[%[2]q],"doc":{"a":%[2]q},"n":1}`, hashOf("7"), hashOf("1"))
	changes := got.changes(t)
	if c := changes[0]; string(c.Row) != stored || string(c.Before) != stored || c.Source.Table != "orders" || len(c.Version) != 17 ||
		string(c.Types) != `{"id":"string","tags":"list<string>","doc":"json","n":"int"}` || string(changes[1].Row) != stored {
		t.Errorf("got %s", got.good)
	}
	got.bad[0].want(t, badrow.CauseInvalidChange, "", "No payload is kept")
}

// soundChanges have every part that a translation reads.
var soundChanges = map[envelope.Service][]string{
	envelope.DMS: {
		workload.Change{Table: "t", Op: change.Update, Row: `{"id":7,"email":"` + secret + `"}`, Before: `{"email":"` + secret + `"}`}.DMS(),
		`{"control":{"table-def":{"columns":{"n":{"type":"NUMERIC","precision":9,"scale":2}},"primary-key":["n"]}},"metadata":` +
			`{"timestamp":"2026-03-04T09:00:00Z","record-type":"control","operation":"create-table","schema-name":"s","table-name":"t"}}`,
	},
	envelope.Debezium: {withColumns(
		workload.Change{
			Table: "t", Op: change.Update, Before: `{"id":"AQ==","m":"old","email":"` + secret + `"}`,
			Row: `{"id":"BOI=","d":[1,null],"t":5,"v":{"scale":2,"value":"AQ=="},"m":"__debezium_unavailable_value","email":"` + secret + `"}`,
		}.Debezium(),
		`{"field":"id","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},`+
			`{"field":"d","type":"array","items":{"name":"io.debezium.time.Date"}},{"field":"t","name":"io.debezium.time.MicroTime"},`+
			`{"field":"v","name":"io.debezium.data.VariableScaleDecimal"},{"field":"m","type":"string","default":"a"}`,
	)},
	envelope.DynamoDB: {workload.Change{
		Table: "t", Op: change.Update, Before: `{"email":{"S":"` + secret + `"}}`,
		Row: `{"id":{"N":"7"},"b":{"BS":["YUdrPQ=="]},"m":{"M":{"l":{"L":[{"BOOL":true}]}}},"email":{"S":"` + secret + `"}}`,
	}.DynamoDB(`{"id":{"N":"7"}}`)},
}

// checkAnyRecord demands that a record gives sound lines, skips or bad rows, and that none of those has a dropped column.
func checkAnyRecord(t tester, decoder *decode.Decoder, data string) result {
	got, skipped := decodeOne(t, decoder, stream.Record{Data: []byte(data), PartitionKey: []byte(`{"id":"` + secret + `"}`)})
	if strings.HasPrefix(data, "{") && len(got.good)+len(got.bad)+skipped == 0 {
		t.Fatalf("nothing became of %s", data)
	}
	for _, c := range got.changes(t) {
		if strings.Contains(string(c.Row)+string(c.Before), `"email":`) {
			t.Fatalf("%s gave %s", data, got.good)
		}
	}
	for _, row := range got.bad {
		if strings.Contains(row.raw, "line of a change") || strings.Contains(row.raw, "Can't parse JSON") || strings.Contains(row.raw, secret) {
			t.Fatalf("%s gave %s", data, row.raw)
		}
	}
	return got
}

func TestAnyRecordGivesAChangeASkipOrABadRow(t *testing.T) {
	values := regexp.MustCompile(`[:\[]("[^"]*"|\d+|null|true)`)
	others := strings.Fields(`null true 0 -1 1.5 1e99 9223372036854775807 -9223372036854775808 18446744073709551615 "" "\"" "\u0000" "é" "0" ` +
		`"-8000000" "8000000" "/w==" "d" "t" "r" "load" "delete" "REMOVE" "mysql" "oracle" "array" "0000-01-01T00:00:00Z" [] [[]] {} {"a":{}}`)
	for service, records := range soundChanges {
		random := rand.New(rand.NewPCG(15, 1))
		decoder := decode.New(scrubbing(t, changesFrom(service), "email", ""))
		var loaded, rejected int
		for i := range 4000 {
			record := records[i%len(records)]
			for range 1 + random.IntN(3) {
				found := values.FindAllStringSubmatchIndex(record, -1)
				value := found[random.IntN(len(found))]
				record = record[:value[2]] + others[random.IntN(len(others))] + record[value[3]:]
			}
			got := checkAnyRecord(t, decoder, record)
			loaded += len(got.good)
			rejected += len(got.bad)
		}
		if loaded < 100 || rejected < 100 {
			t.Errorf("%s: %d loaded and %d rejected, so the edits try too little", service, loaded, rejected)
		}
	}
}

func FuzzChanges(f *testing.F) {
	var decoders []*decode.Decoder
	for service, records := range soundChanges {
		decoders = append(decoders, decode.New(scrubbing(f, changesFrom(service), "email", "")))
		for _, record := range records {
			f.Add(record)
		}
	}
	f.Fuzz(func(t *testing.T, data string) {
		for _, decoder := range decoders {
			checkAnyRecord(t, decoder, data)
		}
	})
}

func BenchmarkChanges(b *testing.B) {
	for service, records := range soundChanges {
		b.Run(string(service), func(b *testing.B) {
			decoder, fetched := decode.New(changesFrom(service)), fetch(slices.Repeat(records[:1], 1000)...)
			b.SetBytes(int64(len(fetched) * len(records[0])))
			b.ReportAllocs()
			for b.Loop() {
				if err := decoder.Decode(b.Context(), lane{}, now, stream.Position{}, fetched, func(*decode.Output) error { return nil }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
