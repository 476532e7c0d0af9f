//go:build e2e

package e2e_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	encoding "encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/klauspost/compress/zstd"
)

const selfDescribing = "purpose = SELF_DESCRIBING"

// asBadStream is the setting that makes this site's stream another's only destination for bad rows.
func (s *site) asBadStream() string {
	return fmt.Sprintf("output.bad { streamName = %q, path = null }", s.name)
}

// streamRecords reads the whole stream, and counts the shards that hold anything.
func (s *site) streamRecords() (records []string, shards int) {
	s.t.Helper()
	for _, shard := range s.openShards() {
		opened, err := s.kinesis.GetShardIterator(s.t.Context(), &kinesis.GetShardIteratorInput{
			StreamName: &s.name, ShardId: shard.ShardId, ShardIteratorType: types.ShardIteratorTypeTrimHorizon,
		})
		s.ok(err)
		out, err := s.kinesis.GetRecords(s.t.Context(), &kinesis.GetRecordsInput{ShardIterator: opened.ShardIterator})
		s.ok(err)
		for _, record := range out.Records {
			records = append(records, string(record.Data))
		}
		shards += min(len(out.Records), 1)
	}
	return records, shards
}

type badRow struct {
	Schema string
	Data   struct {
		Failure struct{ Expectation string }
		Payload string
	}
}

func parseBadRow(text string) (row badRow) {
	check(json.Unmarshal([]byte(text), &row))
	return row
}

func (r badRow) kind() string { return strings.Split(r.Schema, "/")[1] }
func (r badRow) payload() string {
	return string(must(base64.StdEncoding.DecodeString(r.Data.Payload)))
}

func described(key string, data any) string {
	return fmt.Sprintf(`{"schema":"iglu:%s","data":%s}`, key, must(json.Marshal(data)))
}

// framed is what Snowplow's compressed records hold.
func framed(records ...string) []byte {
	frames := []byte{1, 1}
	for _, record := range records {
		frames = append(encoding.BigEndian.AppendUint32(frames, uint32(len(record))), record...)
	}
	return frames
}

func gzipped(data []byte) []byte {
	var file bytes.Buffer
	writer := gzip.NewWriter(&file)
	must(writer.Write(data))
	check(writer.Close())
	return file.Bytes()
}

func zstded(data []byte) []byte { return must(zstd.NewWriter(nil)).EncodeAll(data, nil) }

func TestBadRowsAreReadBackFromTheStreamWithTheirPayloads(t *testing.T) {
	t.Parallel()
	s, bad := newSite(t, 2), newSite(t, 2)
	want := map[string]string{
		"\x1f\x8bnot gzip": "loader_parsing_error", "[1]": "generic_error", "\xff\x00binary": "generic_error",
		described("com.acme/a/jsonschema/0-1-0", 1): "generic_error", described("../a/jsonschema/1-0-0", 1): "generic_error",
	}
	for i := range 50 {
		want[fmt.Sprint("not JSON ", i)] = "generic_error"
	}
	for data := range want {
		s.put(payload{data: []byte(data)})
	}
	want["packed garbage"] = "generic_error"
	good := described("com.acme/a/jsonschema/1-0-0", 1)
	s.put(payload{zstded(framed("packed garbage", good)), []string{good}})
	s.drain(selfDescribing, bad.asBadStream(), `output.good.partitionFormat = "{vendor}/{name}"`)

	rows, shards := bad.streamRecords()
	got := map[string]string{}
	for _, text := range rows {
		got[parseBadRow(text).payload()] = parseBadRow(text).kind()
	}
	if !maps.Equal(got, want) || len(rows) != len(want) || shards != 2 {
		t.Errorf("%d rows on %d shards: got %q, want %q", len(rows), shards, got, want)
	}
	s.requireEachOnce()
}

func TestSelfDescribingRecordsGetOneObjectForEachFolderWhateverTheirVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	folders := map[string]string{
		"com.acme/Click/jsonschema/1-0-0": "com.acme/Click/Click/jsonschema/1", "com.acme/Click/jsonschema/1-2-3": "com.acme/Click/Click/jsonschema/1",
		"com.acme/Click/jsonschema/2-0-0": "com.acme/Click/Click/jsonschema/2", "org.example/view/avro/1-0-0": "org.example/view/view/avro/1",
	}
	want := map[string][]string{}
	for key, folder := range folders {
		lines := []string{described(key, 1), described(key, 2)}
		pretty := strings.ReplaceAll(lines[1], `,"data"`, ",\r\n  \"data\"") + "\n"
		s.put(payload{[]byte(lines[0]), lines[:1]}, payload{[]byte(pretty), lines[1:]})
		want["good/"+folder] = slices.Sorted(slices.Values(append(want["good/"+folder], lines...)))
	}
	loader := s.start("worker", selfDescribing, neverFlush, `output.good.partitionFormat = "{vendor}/{schema}/{name}/{format}/{model}"`)
	eventually(t, patience, func() string {
		_, page := loader.get("/status")
		return unless(loader.metric("s3loader_records_in_total") == 8, "not all records were read: %s", page)
	})
	eventually(t, patience, func() string {
		_, page := loader.get("/status")
		return unless(!strings.Contains(page, "blocked"), "a reply is not yet buffered")
	})
	stop(loader)

	objects, got := s.objects(goodPrefix), map[string][]string{}
	for _, object := range objects {
		got[path.Dir(object.key)] = slices.Sorted(slices.Values(object.lines))
	}
	if len(objects) != 3 || !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("%d objects: got %q, want %q", len(objects), got, want)
	}
}

func TestCompressedRecordsAreUnpacked(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	e := s.events(10)
	s.put(
		payload{gzipped(framed(e[0:3]...)), e[0:3]}, payload{zstded(framed(e[3:6]...)), e[3:6]}, payload{gzipped([]byte(e[6])), e[6:7]},
		payload{kplRecord(kplBody(0, []string{string(zstded(framed(e[7:9]...))), e[9]})), e[7:]},
	)
	s.drain()
	s.requireEachOnce()
	if bad := s.keys(badPrefix); len(bad) > 0 {
		t.Errorf("bad rows in %v", bad)
	}
}

func TestOversizedBadRowIsKeptWholeWhereItsSizeViolationSays(t *testing.T) {
	t.Parallel()
	s, bad := newSite(t, 1), newSite(t, 1)
	huge := strings.Repeat("not JSON ", 100_000)
	s.put(payload{data: []byte(huge)})
	s.drain(selfDescribing, bad.asBadStream())

	rows, _ := bad.streamRecords()
	kept := s.objects(goodPrefix + "/_oversized/")
	if len(rows) != 1 || len(kept) != 1 || len(kept[0].lines) != 1 {
		t.Fatalf("%d rows and %d objects, want one of each", len(rows), len(kept))
	}
	if row := parseBadRow(rows[0]); row.kind() != "size_violation" || !strings.HasSuffix(row.Data.Failure.Expectation, "s3://"+s.name+"/"+kept[0].key) {
		t.Errorf("the stream has a %s that says %q, and the object is %s", row.kind(), row.Data.Failure.Expectation, kept[0].key)
	}
	if parseBadRow(kept[0].lines[0]).payload() != huge {
		t.Error("the object does not hold the record")
	}
}

func TestObjectsCarryTheEncryptionClassAndACLToTheirOwnEndpoint(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	custom := s.endpoints.s3
	var uploads atomic.Int64
	newProxy(t, &custom).intercept(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if strings.HasSuffix(r.URL.Path, ".gz") {
			uploads.Add(1)
		}
		if r.Method != http.MethodPut {
			return false
		}
		for name, want := range map[string]string{
			"Server-Side-Encryption": "aws:kms", "Server-Side-Encryption-Aws-Kms-Key-Id": "alias/archive",
			"Storage-Class": "STANDARD_IA", "Acl": "bucket-owner-full-control",
		} {
			if got := r.Header.Get("X-Amz-" + name); got != want {
				t.Errorf("%s has %s %q, want %q", r.URL.Path, name, got, want)
			}
		}
		return false
	})
	s.put(append(plain(s.events(10)), payload{data: []byte("a\nb")})...)
	s.drain(fmt.Sprintf(`output.good {
		customEndpoint = %q, pathStyle = true, kmsKeyId = "alias/archive", storageClass = STANDARD_IA, acl = bucket-owner-full-control
	}`, custom))
	s.requireEachOnce()
	if objects := len(s.keys("")); objects < 2 || uploads.Load() != int64(objects) {
		t.Errorf("%d of %d objects went to the custom endpoint", uploads.Load(), objects)
	}
}

const marker = "Zq7PrivateMarker"

// traces are the forms that a marker takes as text, hex, and base64 at each alignment.
func traces(marker string) []string {
	forms := []string{marker, hex.EncodeToString([]byte(marker))}
	for shift := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(marker[shift:shift+12])))
	}
	return forms
}

// witness is one of a loader's outputs, and text that shows it was written while the marker was at hand.
type witness struct{ text, proof string }

func requireUnmarked(t *testing.T, outputs map[string]witness) {
	t.Helper()
	for name, output := range outputs {
		if !strings.Contains(output.text, output.proof) {
			t.Errorf("%s lacks %q, so it was not put to the test", name, output.proof)
		}
		for _, trace := range traces(marker) {
			if at := strings.Index(output.text, trace); at >= 0 {
				t.Errorf("%s has the marker: %s", name, output.text[max(0, at-200):at+len(trace)])
			}
		}
	}
}

// pages is all that the health port serves.
func (p *process) pages() (text string) {
	p.t.Helper()
	for _, path := range []string{"/status", "/metrics", "/ready", "/live"} {
		_, body := p.get(path)
		text += body
	}
	return text
}

func TestRecordContentsReachNoLogMetricStatusOrSentryEvent(t *testing.T) {
	t.Parallel()
	key := marker + "." + marker + "/" + marker + "/" + marker + "/1-0-0"
	good := described(key, marker)
	records := [][]byte{
		// Whichever records share the first batch, it has a bad row.
		kplRecord(kplBody(0, []string{good, marker + "\n" + marker})),
		[]byte(good), []byte(marker), []byte(marker + "\n" + marker), []byte(`["` + marker + `"]`), []byte(`{"` + marker + `":` + marker),
		[]byte(described(marker, marker)), []byte(described("../"+marker+"/x/1-0-0", marker)),
		[]byte(described(strings.Repeat(marker, 100)+"/a/b/1-0-0", marker)), []byte(strings.Repeat(`{"`+marker+`":`, 20_000)),
		gzipped(framed(good, marker)), zstded(framed(good, marker)), gzipped([]byte(marker)), zstded(framed(good, good)[:len(good)+40]),
		[]byte("\x1f\x8b" + marker), zstded(framed(strings.Repeat(marker, 50_000))),
		kplRecord(kplBody(0, []string{good, marker})), kplRecord(kplBody(7, []string{marker})),
	}
	for _, purpose := range []string{"SELF_DESCRIBING", "ENRICHED_EVENTS", "JSON"} {
		t.Run(purpose, func(t *testing.T) {
			t.Parallel()
			s, bad, statsd, sentry := newSite(t, 1), newSite(t, 1), listenStatsd(t), listenSentry(t)
			toS3, toKinesis := newProxy(t, &s.endpoints.s3), newProxy(t, &s.endpoints.kinesis)
			settings := []string{"purpose = " + purpose, bad.asBadStream(), statsd.settings, sentry.settings, `
				output.bad.maxRecordSize = 2000, decompression.maxBytesSinglePayload = 500000, shutdownTimeout = "10 seconds"
				monitoring { logging.level = debug, healthProbe.unhealthyLatency = "4 seconds" }
				monitoring.metrics { statsd.period = "200 millis", emf { enabled = true, period = "200 millis" } }`}
			if purpose == "SELF_DESCRIBING" {
				settings = append(settings, `output.good.partitionFormat = "{vendor}/{name}/{format}"`)
			}
			loader := s.start("worker", settings...)
			loader.awaitState(patience, "ACTIVE", "loading")
			var pages strings.Builder
			look := func() { pages.WriteString(loader.pages()) }

			// The services quote the request in their errors, as AWS does. S3 also drops connections.
			var failures atomic.Int64
			failS3 := func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
				if strings.Contains(r.URL.Path, "_oversized") {
					return false
				}
				if failures.Add(1)%2 == 0 {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(http.StatusForbidden)
				fmt.Fprintf(w, "<Error><Code>AccessDenied</Code><Message>not allowed on arn:aws:s3:::%s</Message></Error>", r.URL.Path[1:])
				return true
			}
			toKinesis.intercept(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
				if action(r) != "PutRecords" {
					return false
				}
				w.WriteHeader(http.StatusBadRequest)
				check(json.NewEncoder(w).Encode(map[string]string{"__type": "ValidationException", "message": "Value " + string(body)}))
				return true
			})
			for _, data := range records {
				s.put(payload{data: data})
			}
			loader.awaitState(patience, "DEGRADED", "output.bad.streamName")
			look()
			toS3.intercept(failS3)
			toKinesis.intercept(nil)
			s.put(payload{data: []byte(good)})
			loader.awaitState(patience, "DEGRADED", "output.good.path")
			look()
			toS3.intercept(nil)
			s.awaitCheckpoints()
			look()

			// A stop during an outage is a fatal error, for Sentry.
			toS3.intercept(failS3)
			s.put(payload{data: []byte(good)})
			loader.awaitState(patience, "DEGRADED", "output.good.path")
			loader.signal(syscall.SIGTERM)
			// Sentry never answers, and waiting that out would take 13 seconds.
			signalled := time.Now()
			if code := loader.wait(); code != 1 || time.Since(signalled) > 12*time.Second {
				t.Errorf("exit %d after %s, want 1 at shutdownTimeout", code, time.Since(signalled))
			}

			rows, _ := bad.streamRecords()
			requireUnmarked(t, map[string]witness{
				"log": {loader.log(), "AccessDenied"}, "stdout": {loader.output(), "BadRows"}, "pages": {pages.String(), "ValidationException"},
				"statsd": {statsd.text(), "store_failures"}, "Sentry": {sentry.text(), "were not stored"},
			})
			if !slices.ContainsFunc(traces(marker), func(trace string) bool { return strings.Contains(strings.Join(rows, ""), trace) }) {
				t.Error("the search misses the marker even in the bad rows")
			}
		})
	}
}
