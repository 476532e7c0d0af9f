package files_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"s3-loader/internal/format"
	"s3-loader/internal/progress"
	"s3-loader/loader/decode"
	"s3-loader/loader/files"
)

func TestEverySpellingOfAFileIsTheSameFile(t *testing.T) {
	lines := append(records("é", 3), `{"long":"`+strings.Repeat("x", 150_000)+`"}`)
	plain := text(lines)
	for name, content := range map[string][]byte{
		"gzip":               packed(plain),
		"no final newline":   packed(plain[:len(plain)-1]),
		"members":            packed(plain[:20], nil, plain[20:]),
		"BOM":                append([]byte("\uFEFF"), plain...),
		"BOM in each member": packed([]byte("\uFEFF"+lines[0]+"\n"), append([]byte("\uFEFF"), text(lines[1:])...)),
		"CRLF":               bytes.ReplaceAll(plain, []byte("\n"), []byte("\r\n")),
		"blank lines":        []byte("\n\r\n" + strings.Join(lines, "\n \t\n\n") + "\n\n  "),
		"UTF-16":             must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(plain)),
		"unpacked.gz":        plain,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.load(r.write(name, content))
			if !slices.Equal(r.objects.lines, lines) {
				t.Fatalf("got %.40q", r.objects.lines)
			}
			wantText(t, r.load(r.write("clean", plain)).OfLoad(),
				"files:    0 loaded, 1 already loaded, 0 failed, 0 skipped\nrecords:  0 loaded, 4 already loaded, 0 rejected\n")
			r.table.want(t, lines)
			r.objects.want(t, lines)
			r.bad.want(t)
		})
	}
}

func TestFoldersAreWalkedOnceWithoutHiddenNamesOrTheWarehouse(t *testing.T) {
	r := newRig(t)
	r.source.Warehouse = filepath.Join(r.folder, "lake")
	for _, name := range []string{"a.gz", "x=1/y_2/b", "_oversized/c.gz", "x=1/_check", ".d.crc", "lake/metadata.json"} {
		r.write(name, packed(text(records(name, 2))))
	}
	r.write("copy of a", text(records("a.gz", 2)))
	r.write("empty", nil)
	r.write("mixed", []byte("{,\n{}\n[1]\n{\"a\":\"\xff\"}\n"))
	must(0, os.Symlink(r.folder, filepath.Join(r.folder, "x=1/up")))
	must(0, os.Symlink("nowhere", filepath.Join(r.folder, "broken")))

	wantText(t, r.load().OfLoad(), "files:    4 loaded, 1 already loaded, 1 failed, 5 skipped\n"+
		"records:  5 loaded, 2 already loaded, 3 rejected (invalid_json 1, invalid_utf8 1, not_an_object 1)\n")
	r.wantReports(map[string]string{"broken": "no such file"})
	r.load(filepath.Join(r.folder, "_oversized"))
	r.table.want(t, records("a.gz", 2), records("x=1/y_2/b", 2), records("_oversized/c.gz", 2), []string{"{}"})
	if len(r.bad.lines) != 3 {
		t.Fatalf("bad rows: %q", r.bad.lines)
	}
}

func TestAPathWithNothingToLoadStopsAllBeforeTheStart(t *testing.T) {
	r := newRig(t)
	good := r.write("good", text(records("a", 1)))
	r.write("folder/_SUCCESS", nil)
	for path, message := range map[string]string{"mistyped": "mistyped: no such file", "folder": "folder: it holds no file"} {
		_, err := r.try(t.Context(), good, filepath.Join(r.folder, path))
		wantError(t, err, message)
	}
	r.table.want(t)
}

func TestAFileThatCannotBeReadToItsEndLoadsNothingAndStopsNoOther(t *testing.T) {
	r := newRig(t)
	r.maxLine = 100
	first := packed(text(records("a", 3)))
	whole, want := slices.Concat(first, packed(text(records("b", 3)))), map[string]string{}
	refuse := func(name string, content []byte, message string) { r.write(name, content); want[name] = message }
	for size := range whole {
		// A cut between members leaves a sound file.
		if size != len(first) {
			refuse(fmt.Sprintf("cut%d.gz", size), whole[:size], "corrupt or cut short")
		}
	}
	for name, at := range map[string]int{"checksum.gz": len(whole) - 6, "deflate.gz": 25, "method.gz": 2} {
		damaged := slices.Clone(whole)
		damaged[at] ^= 0xff
		refuse(name, damaged, "corrupt or cut short")
	}
	refuse("trailing.gz", append(slices.Clone(whole), "and some more text"...), "corrupt or cut short")
	refuse("magic.gz", append([]byte{'x'}, whole[1:]...), "neither text")
	refuse("deep.gz", packed(packed(packed(packed(whole)))), "more than 4 times")
	refuse("inner.gz", packed(whole[:len(whole)-1]), "corrupt or cut short")
	refuse("part.parquet", []byte("PAR1\x15\x04"), "neither text")
	refuse("old", []byte("\x89LZO\x00\r\n\x1a\n"), "Elephant Bird's reader")
	refuse("old.lzo.index", make([]byte, 8), "Elephant Bird's reader")
	refuse("long", []byte("{}\n\n"+strings.Repeat("x", 101)+"\n"), "line 3, 4 bytes into the text, is longer than 100 bytes")
	refuse("endless.gz", packed(bytes.Repeat([]byte("x"), 1<<20)), "line 1, 0 bytes into the text, is longer than 100 bytes")
	longest := `{"a":"` + strings.Repeat("x", 92) + `"}`
	r.write("sound", []byte(longest+"\r\n"))

	if s := r.load(); s.FailedFiles != int64(len(want)) || s.LoadedFiles != 1 {
		t.Fatalf("%+v, want %d failed", s, len(want))
	}
	r.wantReports(want)
	r.load(r.write("repaired.gz", whole))
	r.table.want(t, records("a", 3), records("b", 3), []string{longest})
	r.bad.want(t)
}

func TestOnlyTheRecordsThatTheTableLacksAreLoaded(t *testing.T) {
	r := newRig(t)
	lines := records("a", 10)
	content := fmt.Sprintf("%x", sha256.Sum256(text(lines)))
	r.table.claim(content, 1, 2)
	r.table.claim(content, 5, 7)
	r.write("a", text(lines))
	wantText(t, r.load().OfLoad(), "files:    1 loaded, 0 already loaded, 0 failed, 0 skipped\nrecords:  5 loaded, 5 already loaded, 0 rejected\n")
	r.objects.want(t, lines[2:4], lines[7:])
	if got := r.objects.loaded[content]; !slices.Equal(got, [][2]int64{{3, 4}, {8, 10}}) {
		t.Fatalf("the batch claimed %v", got)
	}
}

func TestChunksThatAreDecodedSideBySideKeepTheFilesOrder(t *testing.T) {
	// With the least room, every record is a huge one, of which the decoder holds one at a time.
	for _, room := range []int64{0, 20_000, 1} {
		r := newRig(t)
		r.decoding.Parallelism, r.decoding.MaxBytesInBatch = 3, room
		lines := records("a", 20_000)
		r.write("a", text(lines))
		r.write("b", text(records("b", 10_000)))
		r.load()
		r.table.want(t, lines, records("b", 10_000))
		ofA := slices.DeleteFunc(r.objects.lines, func(line string) bool { return strings.Contains(line, "b/") })
		if !slices.Equal(ofA, lines) {
			t.Fatalf("with room for %d bytes, the lines are out of order", room)
		}
	}
}

func TestCopiesInDifferentWindowsLoadOnce(t *testing.T) {
	r := newRig(t)
	var want []string
	for i := range 1100 {
		lines := records(fmt.Sprint(i%600), 1)
		if r.write(fmt.Sprint(i), text(lines)); i < 600 {
			want = append(want, lines...)
		}
	}
	r.load()
	r.objects.want(t, want)
}

func TestWithNoTableEveryRunWritesEverything(t *testing.T) {
	r := newRig(t)
	r.table = nil
	r.write("a", text(records("a", 2)))
	r.write("b", text(records("a", 2)))
	r.load()
	r.load()
	r.objects.want(t, slices.Repeat(records("a", 2), 4))
}

func TestStandardInputIsKnownByItsContent(t *testing.T) {
	r := newRig(t)
	t.Setenv("TMPDIR", r.folder)
	for _, content := range [][]byte{packed(text(records("a", 3))), text(records("a", 3))} {
		r.source.Stdin = bytes.NewReader(content)
		r.load("-")
		r.table.want(t, records("a", 3))
	}
	if left := must(os.ReadDir(r.folder)); len(left) > 0 {
		t.Fatalf("left behind: %v", left)
	}
}

func TestAFileThatChangesUnderTheLoadFails(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 4 << 10
	lines := records("a", 30_000)
	path := r.write("a", text(lines))
	r.bad.before = func(context.Context) error { return os.WriteFile(path, text(records("b", 40_000)), 0o600) }
	r.bad.before = onlyOnce(r.bad.before)
	s := r.load()
	r.wantReports(map[string]string{"a": "changed while"})
	r.table.want(t, lines[:s.Loaded])
}

func onlyOnce(action func(context.Context) error) func(context.Context) error {
	done := false
	return func(ctx context.Context) error {
		if done {
			return nil
		}
		done = true
		return action(ctx)
	}
}

func TestAStopStoresWhatWasReadAndTheNextRunLoadsTheRest(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 4 << 10
	lines := records("a", 20_000)
	r.write("a", text(lines))
	ctx, stop := context.WithCancel(t.Context())
	r.bad.before = func(context.Context) error { stop(); return nil }
	s, err := r.try(ctx)
	if !errors.Is(err, files.ErrStopped) || s.Loaded == 0 || !strings.Contains(s.OfLoad(), "0 failed, 0 skipped, 1 unfinished") {
		t.Fatalf("%v after\n%s", err, s.OfLoad())
	}
	r.table.want(t, lines[:s.Loaded])
	r.load()
	r.table.want(t, lines)
	r.objects.want(t, lines)
}

func TestAStopDuringAnOutageEndsInTimeAndClaimsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.write("a", text(records("a", 3)))
		r.table.before = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		began := time.Now()
		s, err := r.try(ctx)
		wantError(t, err, "not stored within shutdownTimeout")
		if took := time.Since(began); took != 85*time.Second || s.Loaded+s.LoadedFiles > 0 {
			t.Fatalf("%+v after %v", s, took)
		}
	})
}

func TestADestinationThatGivesUpEndsTheLoad(t *testing.T) {
	r := newRig(t)
	r.maxBytes = 4 << 10
	r.write("a", text(records("a", 20_000)))
	r.table.before = func(context.Context) error { return errors.New("denied") }
	s, err := r.try(t.Context())
	if wantError(t, err, "denied"); s.Loaded+s.LoadedFiles > 0 {
		t.Fatalf("%+v", s)
	}
}

func TestEnrichedLinesKeepTheirEmptyFields(t *testing.T) {
	r := newRig(t)
	r.table, r.decoding = nil, decode.Options{Purpose: format.Enriched}
	lines := []string{"[{\"app\tweb", "\tweb\t\t", " a\x00\xff \t"}
	r.load(r.write("a.gz", packed(text(lines))))
	r.objects.want(t, lines)
}

func TestProgressIsABarOnATerminalAndLinesElsewhere(t *testing.T) {
	const status, erase = "25%, 1/4 files, 70 records, ", "\r\x1b[K"
	bar := "[#####...............] " + status + "0s left"
	for _, c := range []struct {
		terminal bool
		after    time.Duration
		want     string
	}{
		{true, 300 * time.Millisecond, erase + bar + erase + "warning\n" + bar + erase},
		{false, 15 * time.Second, "progress: " + status + "30s left\nwarning\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			display := &progress.Display{Out: &out, Terminal: c.terminal}
			ctx, stop := context.WithCancel(t.Context())
			time.AfterFunc(c.after, func() {
				fmt.Fprintln(display, "warning")
				stop()
			})
			display.Run(ctx, files.Progress{Work: 400, Done: 100, Files: 4, DoneFiles: 1, Records: 70}.Describe)
			wantText(t, out.String(), c.want)
		})
	}
}
