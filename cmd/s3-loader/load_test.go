package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"

	"s3-loader/test/fakeaws"
)

// loadSite runs the load command in a folder of its own, on a cloud that is served over loopback.
type loadSite struct {
	*fakeaws.Cloud
	t *testing.T
}

func newLoadSite(t *testing.T) loadSite {
	s, dir := loadSite{fakeaws.New(), t}, t.TempDir()
	s.CreateBucket("bucket")
	server := httptest.NewServer(s.Cloud)
	t.Cleanup(server.Close)
	t.Chdir(dir)
	for variable, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": fakeaws.Region, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": dir + "/none", "AWS_SHARED_CREDENTIALS_FILE": dir + "/none", "AWS_PROFILE": "",
	} {
		t.Setenv(variable, value)
	}
	s.write("schema.json", `{"type":"object","properties":{"id":{"type":"integer"},"name":{"type":"string"}},"required":["id","name"]}`)
	s.write("records", "{\"id\":1,\"name\":\"a\"}\n{\"id\":2}\nnot JSON\n")
	return s
}

func (s loadSite) write(name, content string) {
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// load fails the test unless all that the command says holds each of want. A failure ends in "exit 1".
func (s loadSite) load(settings, arguments string, want ...string) {
	s.t.Helper()
	s.write("loader.hocon", `
		purpose = JSON
		output.good { path = "s3://bucket/good", pathStyle = true, table = lake.events, schema = "schema.json" }
		output.bad { path = "s3://bucket/bad", table = lake.failures }
		iceberg.catalog { type = local, warehouse = warehouse }
		monitoring.logging.level = warn
	`+settings)
	out, err := runCommand(s.t, strings.Fields("load --config loader.hocon "+arguments)...)
	if err != nil {
		out += err.Error() + "\nexit 1"
	} else {
		out += "exit 0"
	}
	for _, part := range want {
		if !strings.Contains(out, part) {
			s.t.Fatalf("load %s: no %q in:\n%s", arguments, part, out)
		}
	}
}

func textOfObject(t *testing.T, object fakeaws.Object) string {
	t.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(object.Body))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (s loadSite) wantLines(good, bad int) {
	s.t.Helper()
	got := map[string]int{}
	for _, object := range s.Objects("bucket") {
		got[path.Dir(object.Key)] += strings.Count(textOfObject(s.t, object), "\n")
	}
	if !maps.Equal(got, map[string]int{"good": good, "bad": bad}) {
		s.t.Fatalf("the objects' lines are %v, want %d good and %d bad", got, good, bad)
	}
}

func TestLoadReplaysMendedRowsIntoTheTableAlone(t *testing.T) {
	for _, from := range []string{"", "s3://bucket/bad"} {
		s := newLoadSite(t)
		s.load("", "records", "1 loaded, 0 already loaded, 2 rejected (invalid_json 1, missing_field 1)", "lake.failures gained 2 rows", "--replay", "exit 0")
		s.write("schema.json", `{"type":"object","properties":{"id":{"type":"integer"},"name":{"type":"string"}},"required":["id"]}`)
		s.load("", "--replay "+from, "1 replayed, 0 already replayed, 1 still failing (invalid_json 1)", "lake.events gained 1 rows", "exit 1")
		s.load("", "--replay "+from, "0 replayed, 1 already replayed, 1 still failing", "lake.events gained 0 rows", "exit 1")
		s.wantLines(2, 2)
	}
}

func TestLoadFromTheArchiveNeedsATableAndWritesNoObjects(t *testing.T) {
	s := newLoadSite(t)
	const noTable = "output.good { table = null, schema = null }"
	s.write("cut.gz", "\x1f\x8b\x08")
	s.load(noTable, "cut.gz records", `not loaded: "cut.gz"`, "1 loaded, 0 already loaded, 1 failed", "writes every record again", "exit 1")
	s.load(noTable, "s3://bucket/good", "would only double it", "exit 1")

	s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Action == "PutObject" && strings.HasPrefix(call.Key, "good/") {
			return fakeaws.Fail(http.StatusForbidden, "AccessDenied")
		}
		return nil
	})
	s.load("", "s3://bucket", "no objects are written", "1 loaded, 0 already loaded, 0 failed, 1 skipped", "lake.events gained 1 rows", "exit 0")
	s.wantLines(2, 2)
}

func TestLoadOfLocalFilesNeedsNoAWSAndFailsIfAllIsRejected(t *testing.T) {
	s := newLoadSite(t)
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	const local = "output { good.path = null, bad.path = null }"
	s.write("wrong", `{"id":1}`)
	s.load(local, "wrong", "lake.failures gained 1 rows", "every record was rejected", "exit 1")
	s.load(local, "wrong", "lake.failures gained 0 rows", "every record was rejected", "exit 1")
	s.write("schema.json", `{"type":"object","properties":{"id":{"type":"integer"}}}`)
	s.load(local, "wrong", "lake.events gained 1 rows", "exit 0")
}

func TestAFileThatHasGrownLoadsOnlyItsNewLines(t *testing.T) {
	for _, table := range []string{routedLoad, routedLoad + "output.good.table = lake.a\n"} {
		s := newLoadSite(t)
		var whole string
		for n := range 7 {
			whole += fmt.Sprintf(`{"n":%d,"type":"a"}`+"\n", n)
		}
		line := len(whole) / 7
		s.write("log", whole[:2*line])
		s.load(table, "log", "records:  2 loaded")
		// Its writer is in the middle of a line.
		s.write("log", whole[:3*line+5])
		s.load(table, "log", "records:  1 loaded, 2 already loaded, 1 rejected")
		s.write("rotated", whole[:5*line])
		s.write("log", strings.ReplaceAll(whole, "\n", "\r\n"))
		s.load(table, "log rotated", "records:  4 loaded", "exit 0")
		s.load(table, "log rotated", "records:  0 loaded", "exit 0")
		s.fleet().wantRouted(map[string][]int{"lake.a": {0, 1, 2, 3, 4, 5, 6}})

		// A file that only begins alike is another file.
		s.write("other", whole[:line]+`{"n":7,"type":"a"}`+"\n"+whole[2*line:3*line])
		s.load(table, "other", "records:  3 loaded", "exit 0")
	}
}
