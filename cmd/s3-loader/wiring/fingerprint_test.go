package wiring

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/config"
	"s3-loader/internal/enriched"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
	"s3-loader/test/fakeobserver"
)

// pinnedKeys has, for each value that keyRules has had, a digest of where the samples went. Add to it, and never change it.
var pinnedKeys = map[int]string{
	1: "0ca134c46c56086e",
}

func enrichedEvent(collected string) string {
	fields := make([]string, enriched.FieldCount)
	for i, column := range enriched.Columns {
		fields[i] = map[string]string{"collector_tstamp": collected, "app_id": "shop"}[column.Name]
	}
	return strings.Join(fields, "\t")
}

func described(schema string) string { return `{"schema":"iglu:` + schema + `","data":{}}` }

const byHour = `output.good.partitionFormat = "{yyyy}/{MM}/{dd}/{HH}"` + "\n"

// samples are records of every purpose, for each way of choosing a folder.
var samples = []struct {
	settings string
	records  []string
}{
	{
		byHour + "purpose = ENRICHED_EVENTS, output.good.partitionTime = collector",
		[]string{enrichedEvent("2025-12-31 23:59:59.999"), enrichedEvent("1970-01-01 00:00:00"), enrichedEvent("never"), "too\tshort"},
	},
	{byHour + "purpose = ENRICHED_EVENTS, output.good.filenamePrefix = pre", []string{enrichedEvent("2025-12-31 23:59:59")}},
	{
		`purpose = SELF_DESCRIBING, output.good.partitionFormat = "{vendor}.{schema}/{format}/{model}/{yyyy}"`,
		[]string{
			described("com.acme/a/jsonschema/1-0-0"), described("com.acme/a/jsonschema/1-2-3"), described("com.acme/a/jsonschema/2-0-0"),
			described("com.Acme/a-b/jsonschema/1-0-0"), described("../a/jsonschema/1-0-0"), `{"data":{}}`,
		},
	},
	{
		`purpose = JSON, output.good.partitionFormat = "t={.type}/{.a.b}"`,
		[]string{
			`{"type":"a","a":{"b":1.50}}`, `{"type":"A/b c","a":{"b":true}}`, `{"type":"東京","a":{"b":null}}`, `{"type":"","a":{"b":[1]}}`,
			`{"type":".."}`, `{"type":"` + strings.Repeat("x", 500) + `"}`, `{"type":"a","type":"b"}`, `{}`, `[1]`, `{`,
		},
	},
	{
		byHour + "purpose = JSON, records { timeField = at, timeUnit = seconds, timeZone = UTC }, output.good.partitionTime = record",
		[]string{
			`{"at":"2025-06-01T23:30:00-02:00"}`, `{"at":"2025-06-01 12:00:00"}`, `{"at":1700000000}`, `{"at":1600000000000}`,
			`{"at":"2025-06-03"}`, `{"at":"soon"}`, `{"at":0}`, `{}`,
		},
	},
	{
		`records.envelope = debezium, output.good.partitionFormat = "{.table}"`,
		[]string{`{"op":"c","before":null,"after":{"id":1},"ts_ms":1700000000000,` +
			`"source":{"connector":"postgresql","db":"app","schema":"shop","table":"orders","lsn":1,"ts_ms":1700000000000}}`},
	},
	{byHour + "purpose = TEXT, output.good.partitionTime = arrival, output.good.compressionType = ZSTD", []string{"a line", "two\nlines", ""}},
}

type sampleLane struct{}

func (sampleLane) Shard() string           { return "shard" }
func (sampleLane) Stream() stream.Identity { return stream.Identity{} }

func wiringFor(t *testing.T, cloud *fakeaws.Cloud, settings string) Wiring {
	t.Helper()
	const base = `input.streamName = in, output.good.path = "s3://bucket/good", output.bad.path = "s3://bucket/bad"` + "\n"
	cfg, _, err := config.Parse("test.hocon", []byte(base+settings), nil)
	if err != nil {
		t.Fatal(err)
	}
	return Wiring{Config: cfg, Cloud: cloud.Config("loader"), Log: zap.NewNop()}
}

// keysOf fences a record's folders under a fixed intent, and gives each fence's key and size.
func keysOf(t *testing.T, settings, record string) (keys []string) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cloud := fakeaws.New()
	cloud.CreateBucket("bucket")
	w := wiringFor(t, cloud, settings)
	cfg := w.Config
	path, err := w.newPath(cfg.Output.Good, s3.Options{Note: w.goodNote(), Observer: new(fakeobserver.Observer)})
	check(err)
	decoder := decode.New(decode.Options{
		Purpose: cfg.Format(), Service: cfg.Records.Envelope.Service(), NamesFields: cfg.NamesFields(), Clock: cfg.Clock(),
		Good: []decode.Target{{Destination: path}}, Parallelism: 1,
	})
	buffer := batching.New(batching.Options{MaxBytes: 1 << 20, Parts: []batching.PartOptions{path.PartOptions()}})
	arrival := time.Date(2026, 3, 1, 12, 59, 59, 0, time.UTC)
	records := []stream.Record{{Sequence: "1", Arrival: arrival, Data: []byte(record)}}
	check(decoder.Decode(t.Context(), sampleLane{}, arrival, stream.Position{}, records, func(output *decode.Output) error {
		return buffer.Append(t.Context(), sampleLane{}, output.Units)
	}))
	batch, _ := buffer.Take()
	intent := batching.Intent{ID: uuid.Max, Time: arrival.Add(time.Minute)}
	for _, object := range batch.Parts[0].Objects {
		check(path.Settle(intent).Fence(t.Context(), []any{object.Group}))
	}
	for _, fence := range cloud.Objects("bucket") {
		keys = append(keys, fmt.Sprint(fence.Key, " ", len(fence.Body)))
	}
	slices.Sort(keys)
	return keys
}

// A worker leaves a line out if an object has landed at the key that it would choose itself.
// So two releases with the same keyRules must choose the same keys, or a failover between them loses lines.
func TestKeyRulesGoUpWheneverARecordWouldGetAnotherKey(t *testing.T) {
	var listing strings.Builder
	for i, sample := range samples {
		for j, record := range sample.records {
			fmt.Fprintln(&listing, i, j, keysOf(t, sample.settings, record))
		}
	}
	if got := fmt.Sprintf("%.8x", sha256.Sum256([]byte(listing.String()))); got != pinnedKeys[keyRules] {
		t.Errorf("the keys have changed, so raise keyRules and pin %q for the new value:\n%s", got, listing.String())
	}
}

func TestScrubbingChangesTheBadPathsFingerprint(t *testing.T) {
	cloud := fakeaws.New()
	plain, scrubbed := wiringFor(t, cloud, "purpose = JSON"), wiringFor(t, cloud, "purpose = JSON, records.drop = [secret]")
	if plain.badFingerprint() == scrubbed.badFingerprint() {
		t.Error("a worker would look for its rows among those with other payloads")
	}
}
