package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"s3-loader/test/fakeaws"
)

// run gives all that a command says, with the settings of the last load. It ends in "exit 0" or "exit 1".
func (s loadSite) run(arguments string, patterns ...string) string {
	s.t.Helper()
	out, err := runCommand(s.t, strings.Fields(arguments+" --config loader.hocon")...)
	if err != nil {
		out += err.Error() + "\nexit 1"
	} else {
		out += "exit 0"
	}
	wantPatterns(s.t, out, patterns...)
	return out
}

// look is run for a command that must change nothing, in the cloud or on disk, and must not steer a terminal.
func (s loadSite) look(arguments string, patterns ...string) string {
	s.t.Helper()
	before := s.everythingStored()
	out := s.run(arguments, patterns...)
	if after := s.everythingStored(); after != before {
		s.t.Errorf("%s changed\n%s\ninto\n%s", arguments, before, after)
	}
	if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		s.t.Errorf("%s printed a control character: %q", arguments, out)
	}
	return out
}

func (s loadSite) everythingStored() (text string) {
	calls := s.Calls()
	for _, call := range slices.Sorted(maps.Keys(calls)) {
		if regexp.MustCompile(`:(Put|Create|Update|Delete|Register)`).MatchString(call) {
			text += fmt.Sprintln(call, calls[call])
		}
	}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			text += fmt.Sprintln(path)
			return err
		}
		content, err := os.ReadFile(path)
		text += fmt.Sprintf("%s %x\n", path, sha256.Sum256(content))
		return err
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return text
}

const inGlue = `iceberg.catalog { type = glue, warehouse = "s3://bucket/lake" }` + "\n"

func TestARejectedRecordCanBeFoundMendedAndSeenToLoad(t *testing.T) {
	for name, c := range map[string]struct{ settings, replay string }{
		"a local table": {"", "load --replay"},
		"a path":        {inGlue + "output.bad.table = null", "load --replay s3://bucket/bad/"},
		"routed tables": {inGlue + `output.good.table = "lake.{.kind}"`, "load --replay"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLoadSite(t)
			s.write("records", `{"kind":"events","id":1,"name":"a"} {"kind":"events","id":2} {"kind":"events","id":3} {"kind":"events","id":"x","name":"\u009b"}`+"\nnot \x1b[2J\n")
			s.load(c.settings, "records", "4 rejected")
			s.look("bad-rows", `^4 bad rows in .*; 4 not loaded`, `missing_field +lake.events +name +2 +2 +0 +0 +0`, `type_mismatch +lake.events +id +1 +1`,
				`record: \{"kind":"events","id":2\}`, `record: not \\x1b\[2J`, `s3-loader load --config loader.hocon`+strings.TrimPrefix(c.replay, "load")+"\nexit 0")
			s.run(c.replay, `still fails: type_mismatch: id: expected`, `still fails: missing_field: name: `, "exit 1")

			s.write("schema.json", `{"type":"object","properties":{"id":{"type":"integer"},"name":{"type":"string"}}}`)
			s.look("bad-rows", `; 4 not loaded`, `missing_field +lake.events +name +2 +0 +2 +0 +0`)
			s.run(c.replay, "2 replayed")
			s.look("bad-rows", `; 2 not loaded`, `missing_field +lake.events +name +2 +0 +0 +0 +2`)

			var report struct {
				Rows, Loaded int
				Groups       []struct{ Cause, Field string }
			}
			out := strings.TrimSuffix(s.look("bad-rows --json"), "exit 0")
			if err := json.Unmarshal([]byte(out), &report); err != nil || fmt.Sprint(report) != "{4 2 [{invalid_json } {type_mismatch id} {missing_field name}]}" {
				t.Errorf("got %v (%v) from %s", report, err, out)
			}
			s.look(fmt.Sprint("bad-rows --since ", time.Now().UnixMilli()), `^0 bad rows in [^;]*\nexit 0`)
		})
	}
}

func TestBadRowsAreCountedBySchemaAndTheKindsAreBounded(t *testing.T) {
	s := newLoadSite(t)
	var records string
	for i := range 300 {
		records += fmt.Sprintf(`{"schema":"iglu:com.example/s%d/jsonschema/1-0-0","data":{}}`+"\n", i)
	}
	s.write("records", records)
	s.load(`purpose = SELF_DESCRIBING, output.good { schema = null, path = null, table = "lake.{.kind}" }`, "records", "300 rejected")
	s.look("bad-rows", `no_table_name +iglu:com.example/s7/jsonschema/1-0-0 +kind +1 `, `no_table_name +\(others\) +\(others\) +100 `)
}

func TestBadRowsBeforeTheFirstIsStoredCreatesNothing(t *testing.T) {
	for _, settings := range []string{"output.bad.table = lake.failures", `output.bad.path = "s3://bucket/bad"`} {
		s := newLoadSite(t)
		s.write("loader.hocon", base+"output.good.table = lake.events\n"+settings)
		s.look("bad-rows", `^0 bad rows in [^;]*\nexit 0`)
	}
}

func TestWithOnlyABadStreamThereIsNothingToReadAndTheMessageSaysWhatToSet(t *testing.T) {
	s := newLoadSite(t)
	s.write("loader.hocon", base+`output { good.path = "s3://bucket/good", bad.streamName = bad }`)
	for _, command := range []string{"bad-rows", "load --replay"} {
		s.look(command, `nothing that it can read.* set output.bad.path or output.bad.table`, "exit 1")
	}
}

func TestWithNoGoodTableASecondReplayAsksBeforeItDoublesALine(t *testing.T) {
	const objectsOnly = "output { good { table = null, schema = null }, bad.table = null }\n"
	s := newLoadSite(t)
	s.write("records", `{"id":1}`+"\nnot JSON\n")
	s.load(objectsOnly, "records", "1 rejected")
	s.look("bad-rows", `invalid_json +- +- +1 +1`)

	s.load(objectsOnly+"purpose = TEXT", "--replay s3://bucket/bad/", "1 replayed", "exit 0")
	s.look("bad-rows", `0 not loaded, 1 in doubt`)
	s.run("load --replay s3://bucket/bad/", "may_be_loaded 1", "--overlap=load", "exit 1")
	s.run("load --replay --overlap=skip s3://bucket/bad/", "1 already replayed", "exit 0")
	wantLines := func(want int) {
		t.Helper()
		for _, object := range s.Objects("bucket") {
			if strings.HasPrefix(object.Key, "good/") {
				want -= strings.Count(textOfObject(t, object), "\n")
			}
		}
		if want != 0 {
			t.Errorf("the good path has %d lines too few", want)
		}
	}
	wantLines(2)

	// The rows of another file are new, and the notes are no obstacle to a load of the archive.
	s.write("more", `{"id":2}`+"\nnor this\n")
	s.load(objectsOnly, "more", "1 rejected")
	s.load(objectsOnly+"purpose = TEXT", "--replay --overlap=skip s3://bucket/bad/", "1 replayed, 1 already replayed")
	wantLines(4)
	s.load("purpose = TEXT, output.good.schema = null", "s3://bucket/good/", "lake.events gained 4 rows", "exit 0")
	s.load(objectsOnly+"purpose = TEXT", "--replay --overlap=load s3://bucket/bad/", "2 replayed")
	wantLines(6)
}

func TestBadRowsShowsNoFieldThatTheSettingsNowScrub(t *testing.T) {
	s := newLoadSite(t)
	s.write("records", `{"id":1,"name":"a"} {"id":2,"card":"secret"}`)
	s.load("", "records", "1 rejected")
	s.load("records.drop = [card]", "--replay", "1 still failing")
	if out := s.look("bad-rows", `record: \(left out`) + s.look("bad-rows --json"); strings.Contains(out, "secret") {
		t.Error(out)
	}
}

func TestAMirrorsBadRowsAreNeverCalledLoaded(t *testing.T) {
	s := newLoadSite(t)
	s.write("changes", dmsSample)
	s.load(`purpose = null, records.envelope = dms, output { good { path = null, schema = null }, mirror.table = "mirror.{table}" }`, "changes", "gave 1 bad rows")
	s.look("bad-rows", `0 not loaded, 1 not mirrored`, `missing_key +shop.orders +id +1 +0 +0 +0 +0 +1\n`)
}

func TestCommandsThatOnlyLookDoNotWaitOutAnOutageOrADenial(t *testing.T) {
	s := newLoadSite(t)
	s.load(inGlue, "records", "exit 0")
	s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if strings.HasSuffix(call.Key, ".avro") {
			return fakeaws.Fail(http.StatusForbidden, "AccessDenied")
		}
		return nil
	})
	s.look("preview records", "denied", "exit 1")
	s.Intercept(func(context.Context, *fakeaws.Call) error {
		return fakeaws.Fail(http.StatusBadRequest, "InternalServiceException")
	})
	s.look("bad-rows", "InternalServiceException", "exit 1")
}

func TestBadRowsCountsANamedFileOfAnyAge(t *testing.T) {
	s := newLoadSite(t)
	s.load("", "records", "2 rejected")
	for _, object := range s.Objects("bucket") {
		if strings.HasPrefix(object.Key, "bad/") {
			s.write("old.gz", string(object.Body))
		}
	}
	if err := os.Chtimes("old.gz", time.Time{}, time.Now().AddDate(0, -1, 0)); err != nil {
		t.Fatal(err)
	}
	s.look("bad-rows old.gz", "^2 bad rows in old.gz; 2 not loaded")
	s.look("bad-rows --since 1h old.gz", "^0 bad rows")
}
