package main

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/envelope"
	"s3-loader/sink/iceberg/catalog"
)

const (
	testHashKey = "a-key-for-the-tests-alone"
	scrubbingID = `records { drop = [email], hash = [name], hashKey = ` + testHashKey + " }\n"
	// looseSchema requires nothing.
	looseSchema = `{"type":"object","properties":{"id":{"type":"integer"},"name":{"type":"string"}}}`
)

func hashOf(text string) string {
	mac := hmac.New(sha256.New, []byte(testHashKey))
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// withNote is text as gzip, with a header such as the loader's objects have.
func withNote(mark, text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	w.Extra = []byte(envelope.Note{Scrubbed: mark}.GzipExtra())
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.Bytes()
}

func (s loadSite) wantRows(table string, columns []string, want ...string) {
	s.t.Helper()
	lake, err := catalog.New(catalog.Options{Type: catalog.Local, Warehouse: "warehouse"})
	if err != nil {
		s.t.Fatal(err)
	}
	defer lake.Close()
	loaded, err := lake.LoadTable(s.t.Context(), []string{"lake", table})
	if err != nil {
		s.t.Fatal(err)
	}
	if got := rowsAsJSON(s.t, loaded, columns...); !slices.Equal(got, want) {
		s.t.Errorf("%s has %s, want %s", table, got, want)
	}
}

func TestAStreamsDroppedValuesAppearNowhere(t *testing.T) {
	inBubble(t, func(s *site) {
		w := s.start("a", withBoth+scrubbingID+`purpose = JSON, records.drop = [email, emial], output.bad { streamName = bad, table = lake.failures }`)
		digest := strings.Repeat("a", 64)
		s.in.Put("k", []byte(`{"email":"s3cr3t","name":"s3cr3t"}`))
		s.in.Put("k", []byte("{\"email\":\"s3cr3t\",\"text\":\"\xff\"}"))
		broken := s.in.Put("k", []byte(`{"email":"s3cr3t"`))
		time.Sleep(time.Minute)
		// Even a sender who has the true mark cannot use it.
		for _, object := range s.Objects("bucket") {
			if strings.HasPrefix(object.Key, "good/") {
				header, _ := gzip.NewReader(bytes.NewReader(object.Body))
				_, mark, _ := strings.Cut(string(header.Extra[4:]), "\n")
				s.in.Put("k", withNote(mark, `{"email":"s3cr3t","name":"`+digest+`"}`))
			}
		}
		time.Sleep(time.Minute)

		want := []string{`{"name":"` + hashOf("s3cr3t") + `"}`, `{"name":"` + hashOf(digest) + `"}`, "{\"text\":\"\xff\"}"}
		slices.Sort(want)
		if got := s.linesUnder("good/"); !slices.Equal(got, want) {
			t.Errorf("the objects have %q", got)
		}
		status := httptest.NewRecorder()
		w.monitor.ServeHTTP(status, httptest.NewRequest(http.MethodGet, "/status", nil))
		said := fmt.Sprint(s.linesUnder("bad/"), w.logs.All(), status.Body)
		for _, record := range s.bad.Records() {
			said += string(record.Data)
		}
		if strings.Contains(said, "s3cr3t") || strings.Contains(said, testHashKey) || strings.Count(said, "sequence number "+broken.Sequence) != 2 {
			t.Errorf("the bad rows, the log and the status are %s", said)
		}
		warnings := w.logs.FilterMessageSnippet("matched nothing").All()
		if len(warnings) != 1 || warnings[0].ContextMap()["path"] != `"emial" in records.drop` {
			t.Errorf("the warnings are %v", warnings)
		}
	})
}

func TestAReplayHashesOnceAndAppliesNewRules(t *testing.T) {
	for _, from := range []string{"", "s3://bucket/bad"} {
		s := newLoadSite(t)
		s.write("records", `{"name":"a","email":"s3cr3t","city":"b","pin":1}`+"\n"+`{"email":"s3cr3t`+"\n"+`{"id":1,"name":"c"}`)
		s.load(scrubbingID+"records.drop = [email, emial]", "records",
			"2 rejected (invalid_json 1, missing_field 1)", `warning: "emial" in records.drop matched nothing`)
		s.write("schema.json", looseSchema)
		s.load(scrubbingID+"records.hashKey = another-key-for-the-tests", "--replay "+from, "0 replayed", "no_payload 1, other_hash_key 1")
		s.load(scrubbingID+"records { drop = [pin], hash = [name, city] }", "--replay "+from, "1 replayed", "(no_payload 1)", "exit 1")
		s.wantRows("events", nil,
			`{"_unmapped":"{\"city\":\"`+hashOf("b")+`\"}","name":"`+hashOf("a")+`"}`, `{"id":1,"name":"`+hashOf("c")+`"}`)
	}
}

func TestAPieceOfABrokenRecordInAFileIsNotLoaded(t *testing.T) {
	s := newLoadSite(t)
	s.write("broken", `{"id":1,"email":`+"\n"+`{"id":2,"home":"s3cr3t"}`+"\n"+`{"id":3}`)
	s.load(`records.drop = [email], output.good.schema = null`, "broken", "1 loaded", "cannot_scrub 1", "invalid_json 1")
}

func TestRowsWithNoPayloadAreStoredOnceEach(t *testing.T) {
	s := newLoadSite(t)
	s.write("broken", "not JSON\nnor this\n")
	s.load(scrubbingID, "broken", "lake.failures gained 2 rows")
	s.load(scrubbingID, "broken", "lake.failures gained 0 rows")
	s.wantRows("failures", []string{"sequence_number", "payload"}, `{"payload":"","sequence_number":"1"}`, `{"payload":"","sequence_number":"2"}`)
}

func TestARecordThatWasRejectedUnderDifferentRulesIsReplayedOnce(t *testing.T) {
	s := newLoadSite(t)
	s.write("file", `{"id":1,"email":"a","pin":2}`)
	s.load("records.drop = [email]", "file", "lake.failures gained 1 rows")
	s.load("records.drop = [pin]", "file", "lake.failures gained 1 rows")
	s.write("schema.json", looseSchema)
	s.load("records.drop = [email, pin]", "--replay", "1 replayed, 1 already replayed", "exit 0")
	s.wantRows("events", nil, `{"id":1}`)
}

func TestLoadingTheArchiveHashesOnce(t *testing.T) {
	const archive, noTable = "s3://bucket/good", "output.good { table = null, schema = null }\n"
	want := `{"id":1,"name":"` + hashOf("a") + `"}`
	s := newLoadSite(t)
	s.write("records", `{"id":1,"name":"a","email":"s3cr3t"}`)
	s.load(scrubbingID+noTable, "records", "exit 0")

	s.load(scrubbingID+"records.hashKey = another-key-for-the-tests", archive, "under another records.hashKey", "exit 1")
	s.load(noTable+`output.good.path = "s3://bucket/copy"`, archive, `would not tell of, at "name"`, "exit 1")
	s.load(scrubbingID+noTable+`output.good.path = "s3://bucket/copy"`, archive, "exit 0")
	s.load(scrubbingID, "s3://bucket/copy", "exit 0")
	s.wantRows("events", nil, want)

	// A row that is rejected by settings with no rules still says what its file had.
	s.write("schema.json", `{"type":"object","properties":{"id":{"type":"integer"},"age":{"type":"integer"}},"required":["age"]}`)
	s.load("output.good { table = lake.later, path = null }", "s3://bucket/copy", "missing_field 1")
	s.write("schema.json", looseSchema)
	s.load(scrubbingID+"output.good.table = lake.replayed", "--replay --overlap=load", "1 replayed")
	s.wantRows("replayed", nil, want)
}

func TestAFileWithNoTrueNoteIsNotTakenForHashed(t *testing.T) {
	s := newLoadSite(t)
	record := `{"id":1,"name":"` + hashOf("a") + `"}`
	s.write("unpacked", record)
	s.write("forged", string(withNote(`{"hashed":["name"],"key":"0123456789abcdef"}`, record)))
	s.load(scrubbingID, "forged", "under another records.hashKey", "exit 1")
	s.load(scrubbingID, "unpacked", "--hashed=yes", "lake.events gained 0 rows", "exit 1")
	s.load(scrubbingID, "--hashed=maybe unpacked", "write yes or no", "exit 1")
	s.load(scrubbingID, "--hashed=yes unpacked", "exit 0")
	s.wantRows("events", nil, record)
	s.load(scrubbingID+"output.good.table = lake.sent", "--hashed=no unpacked", "exit 0")
	s.wantRows("sent", nil, `{"id":1,"name":"`+hashOf(hashOf("a"))+`"}`)
}

func TestAnArchiveOfWholeLogMessagesIsHashedOnceWhenItIsUnwrapped(t *testing.T) {
	const hashing = `records.hashKey = ` + testHashKey + ", output.good.schema = null\n"
	s := newLoadSite(t)
	s.write("records", `{"messageType":"DATA_MESSAGE","logEvents":[{"message":"a"}]}`)
	s.load(hashing+`records.hash = ["logEvents.*.message"], output.good.table = null`, "records", "exit 0")
	s.load(hashing+"records { envelope = cloudwatchLogs, hash = [message] }", "s3://bucket/good", "exit 0")
	s.wantRows("events", []string{"data"}, `{"data":"{\"message\":\"`+hashOf("a")+`\"}"}`)
}

func TestFoldersAndTablesAreNamedByTheScrubbedRecord(t *testing.T) {
	const settings = scrubbingID + `
		records.drop = ["user.email"]
		output.good { schema = null, table = "lake.t{.name}", partitionFormat = "n={.name}/u={.user}", compressionType = zstd }
	`
	s := newLoadSite(t)
	s.write("records", `{"name":"s3cr3t","user":{"email":"s3cr3t"}}`)
	s.load(settings+"output.good.onlyTables = [lake.t0]", "records", "table_refused 1")
	s.load(settings, "--replay", "1 replayed", "lake.t"+hashOf("s3cr3t")[:32])
	s.load(settings+"output.good.table = lake.copy", "s3://bucket/good", "exit 0")
	s.wantRows("copy", []string{"data"}, `{"data":"{\"name\":\"`+hashOf("s3cr3t")+`\",\"user\":{}}"}`)

	objects := s.Objects("bucket")
	if len(objects) != 2 || !strings.HasPrefix(objects[1].Key, "good/n="+hashOf("s3cr3t")+"/u=%7B}/") {
		t.Fatalf("the objects are %v", objects)
	}
	if row := textOfObject(t, objects[0]); strings.Contains(row, "s3cr3t") {
		t.Errorf("the bad row is %s", row)
	}
}
