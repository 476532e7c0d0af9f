package iceberg_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/format"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/loader/files"
	"s3-loader/sink"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/maintain"
)

var eventFiles = table.Identifier{"atomic", "events_backfill"}

// documents are a file's lines. Each has its id as its data, and those in broken are bad rows.
func documents(name string, count int, broken ...int) (lines, good, bad []string) {
	for n := 1; n <= count; n++ {
		id := fmt.Sprintf(`"%s/%d"`, name, n)
		if slices.Contains(broken, n) {
			lines, bad = append(lines, id), append(bad, id)
		} else {
			lines, good = append(lines, `{"schema":"iglu:v/n/jsonschema/1-0-0","data":`+id+`}`), append(good, id)
		}
	}
	return lines, good, bad
}

func writeLines(t testing.TB, lines []string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

// filler is one run of a backfill into both tables.
type filler struct {
	*files.Job
	good, bad *replica
}

func (l *lake) filler(refused refusedNames) filler {
	good, goodFiles := l.replicaForFiles(columns.SelfDescribing)
	bad, badFiles := l.replicaForFiles(columns.BadRows)
	f := filler{good: good, bad: bad}
	f.Job = files.New(files.Options{
		PipelineOptions: loader.PipelineOptions{
			Plan:     loader.Plan{BadTable: badFiles, Table: choosyTable{goodFiles, refused}},
			Decoding: decode.Options{Purpose: format.SelfDescribing},
			Batching: batching.Options{MaxBytes: 1 << 20, MaxDelay: time.Hour},
			Log:      zap.NewNop(), ShutdownTimeout: time.Minute,
		},
		Table: goodFiles, Report: func(string, error) {},
	})
	return f
}

func (l *lake) newFiller() filler { return l.filler(nil) }

func (f filler) try(paths ...string) error {
	return f.Load(f.good.t.Context(), must(files.NewSource(files.SourceOptions{Paths: paths})))
}

func (l *lake) backfill(paths ...string) files.Summary {
	l.t.Helper()
	f := l.newFiller()
	check(l.t, f.try(paths...))
	return f.Summary()
}

// atCommitStep runs action before the nth commit or reply of either table or its companion, and then before each later one.
func (f filler) atCommitStep(n int, action func() error) {
	f.good.step = func(_ context.Context, name string) error {
		if name == "commit" || name == "reply" {
			n--
		}
		if n < 0 {
			return action()
		}
		return nil
	}
	f.bad.step = f.good.step
}

func (l *lake) drop(id table.Identifier) {
	db := must(sql.Open("sqlite", filepath.Join(l.folder, "catalog.db")))
	defer db.Close()
	must(db.Exec("DELETE FROM iceberg_tables WHERE table_name = ?", id[1]))
}

// A batch makes four commits, each with its reply: the bad table's claims and rows, then the good table's.
const commitSteps = 8

func TestABackfillKilledAtAnyStepLoadsOnlyWhatIsMissing(t *testing.T) {
	l := newLake(t)
	var allGood, allBad []string
	for step := range commitSteps {
		lines, good, bad := documents(fmt.Sprint(step), 6, 2, 3)
		killed := l.newFiller()
		killed.atCommitStep(step, func() error { return &fault.Mistake{Problem: "killed"} })
		if err := killed.try(writeLines(t, lines)); !fault.IsMistake(err) {
			t.Fatalf("step %d: %v", step, err)
		}
		copied := writeLines(t, lines)
		check(t, os.Chtimes(copied, arrival, arrival))
		l.backfill(copied)
		allGood, allBad = append(allGood, good...), append(allBad, bad...)
	}
	l.want(events, "data", allGood)
	l.want(badRows, "payload", allBad)
}

func TestTwoBackfillsAtOnceLoadEachRecordOnce(t *testing.T) {
	l := newLake(t)
	var allGood, allBad []string
	for step := 0; step < commitSteps; step += 2 {
		shared, sharedGood, bad := documents(fmt.Sprint("shared", step), 4, 2)
		own, ownGood, _ := documents(fmt.Sprint("own", step), 3)
		first := l.newFiller()
		first.atCommitStep(step, sync.OnceValue(func() error { return l.newFiller().try(writeLines(t, shared)) }))
		check(t, first.try(writeLines(t, shared), writeLines(t, own)))
		allGood, allBad = slices.Concat(allGood, sharedGood, ownGood), append(allBad, bad...)
	}
	l.want(events, "data", allGood)
	l.want(badRows, "payload", allBad)
}

func TestABackfillRestoresWhatATableLost(t *testing.T) {
	a, kept, _ := documents("a", 3)
	b, lost, _ := documents("b", 3)
	streamed := readingOf("s", 1, []byte(`{"schema":"iglu:v/n/jsonschema/1-0-0","data":"s"}`))
	for name, c := range map[string]struct {
		lose func(l *lake, before int64)
		also []string
	}{
		"rolled back": {func(l *lake, before int64) { l.rollBack(events, before) }, nil},
		"rolled back, and since then streamed to and expired": {func(l *lake, before int64) {
			l.rollBack(events, before)
			l.replica(columns.SelfDescribing).store(batchOf(streamed))
			l.expire(events)
		}, []string{`"s"`}},
		"dropped": {func(l *lake, _ int64) { l.drop(events) }, nil},
		// The new companion's first ticket must not pass for the one that the table has from the old.
		"only its companion dropped": {func(l *lake, _ int64) {
			l.drop(eventFiles)
			killed := l.newFiller()
			killed.atCommitStep(1, func() error { return &fault.Mistake{} })
			_ = killed.try(writeLines(l.t, b))
		}, slices.Concat(kept, lost)},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			l.backfill(writeLines(t, a))
			before := l.head(events)
			l.backfill(writeLines(t, b))
			c.lose(l, before)
			l.backfill(writeLines(t, a), writeLines(t, b))
			l.want(events, "data", kept, lost, c.also)
		})
	}
}

func TestTheListOfFilesStaysOutOfTheTablesMetadataAndSurvivesMaintenance(t *testing.T) {
	l := newLake(t)
	var paths, allGood []string
	for run := range 5 {
		for file := range 20 {
			lines, good, _ := documents(fmt.Sprint(run, "/", file), 1)
			paths, allGood = append(paths, writeLines(t, lines)), append(allGood, good...)
		}
		l.backfill(paths...)
	}
	// These give the good table no rows, and so no commit.
	rejected, _, bad := documents("rejected", 2, 1, 2)
	paths = append(paths, writeLines(t, rejected))
	l.backfill(paths...)

	var positions []string
	for name, value := range l.table(events).Properties() {
		if strings.HasPrefix(name, "s3-loader.position.") {
			positions = append(positions, value)
		}
	}
	if len(positions) != 1 || !strings.HasSuffix(positions[0], `"loaded":[["0","5"]]}`) {
		t.Errorf("positions: %q", positions)
	}
	nextYear := func() time.Time { return time.Now().AddDate(1, 1, 0) }
	for _, id := range []table.Identifier{eventFiles, events} {
		if report := must(maintain.New(l.Catalog, id, maintain.Options{Now: nextYear}).Round(t.Context())); report.FilesCompacted == 0 || report.SnapshotsExpired == 0 {
			t.Fatalf("%s: %+v", id, report)
		}
	}
	if s := l.backfill(paths...); s.KnownFiles != 100 || s.RejectedTotal() != 2 {
		t.Errorf("%+v", s)
	}
	l.want(events, "data", allGood)
	l.want(badRows, "payload", bad)
	l.want(badRows, "shard_id", slices.Repeat([]string{fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(rejected, "\n")+"\n")))}, 2))
	var listed []string
	for _, row := range l.rows(eventFiles, "path") {
		if path := row["path"].(string); !strings.HasPrefix(path, "{") {
			listed = append(listed, path)
		}
	}
	if slices.Sort(listed); !slices.Equal(slices.Compact(listed), slices.Sorted(slices.Values(paths))) {
		t.Errorf("the list has the paths %q", listed)
	}
}

func TestAnotherTableUnderTheCompanionsNameIsRefused(t *testing.T) {
	l := newLake(t)
	check(t, l.replica(columns.BadRows, func(o *options) { o.Table = eventFiles }).Prepare(t.Context()))
	if err := l.newFiller().try(writeLines(t, []string{"{}"})); !fault.IsMistake(err) || !strings.Contains(err.Error(), "atomic.events_backfill") {
		t.Fatal(err)
	}
}

// refusedNames are those of schemas.
type refusedNames []string

// choosyTable rejects some records that the table would take.
type choosyTable struct {
	iceberg.Files
	refused refusedNames
}

func (c choosyTable) NewEncoder() sink.Encoder { return choosyEncoder{c.Files.NewEncoder(), c.refused} }

type choosyEncoder struct {
	sink.Encoder
	refused refusedNames
}

func (c choosyEncoder) Encode(doc *format.Doc, schemas sink.Schemas) (batching.Item, *badrow.Failure, error) {
	if slices.Contains(c.refused, doc.Key.Name) {
		return batching.Item{}, &badrow.Failure{Cause: badrow.CauseUnsafeSchema}, nil
	}
	return c.Encoder.Encode(doc, schemas)
}

func TestAFileThatGaveOnlyBadRowsIsLoadedOnceTheCauseIsMended(t *testing.T) {
	line := func(name string) string { return `{"schema":"iglu:v/` + name + `/jsonschema/1-0-0"}` }
	rejected := []string{line("a"), line("a")}
	// The second file shares the batch, and so gives it a commit.
	for _, beside := range [][]string{nil, {"fine"}} {
		l, paths := newLake(t), []string{writeLines(t, rejected)}
		for _, name := range beside {
			paths = append(paths, writeLines(t, []string{line(name)}))
		}
		for _, refused := range []refusedNames{{"a"}, {"a"}, nil, nil} {
			check(t, l.filler(refused).try(paths...))
		}
		l.want(events, "schema_name", []string{"a", "a"}, beside)
		l.want(badRows, "payload", rejected)
	}
}

func TestASecondRunAndAReplayOfTheBadTableShareARejectedFile(t *testing.T) {
	line := func(name string) string { return `{"schema":"iglu:v/` + name + `/jsonschema/1-0-0"}` }
	l, lines := newLake(t), []string{line("a"), line("b"), line("c"), line("a"), line("d")}
	path := writeLines(t, lines)
	replay := func(refused ...string) {
		check(t, l.filler(refusedNames(refused)).ReplayTable(t.Context(), l.replica(columns.BadRows)))
	}
	check(t, l.filler(refusedNames{"a", "b", "c", "d"}).try(path))
	replay("a", "c", "d")
	check(t, l.filler(refusedNames{"c", "d"}).try(path))
	l.want(events, "schema_name", []string{"a", "a", "b"})
	replay("d")
	l.want(events, "schema_name", []string{"a", "a", "b", "c"})
	l.backfill(path)
	replay()
	l.want(events, "schema_name", []string{"a", "a", "b", "c", "d"})
	l.want(badRows, "payload", lines)
}

func TestTheBadTableIsReplayedOnceRowByRow(t *testing.T) {
	l := newLake(t)
	line := func(name string) string { return `{"schema":"iglu:v/` + name + `/jsonschema/1-0-0"}` }
	lines := []string{line("a"), line("b"), line("a"), line("fine")}
	check(t, l.filler(refusedNames{"a", "b"}).try(writeLines(t, lines)))
	for _, c := range []struct {
		refused refusedNames
		want    string
	}{
		{refusedNames{"b"}, "2 replayed, 0 already replayed, 1 still failing (unsafe_schema 1)"},
		{nil, "1 replayed, 2 already replayed, 0 still failing"},
	} {
		f := l.filler(c.refused)
		check(t, f.ReplayTable(t.Context(), l.replica(columns.BadRows)))
		if got := f.Summary().OfReplay(); got != "bad rows: "+c.want+"\n" {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	l.want(events, "schema_name", []string{"a", "a", "b", "fine"})
	l.want(badRows, "payload", lines[:3])
}

// BenchmarkBackfill loads one folder of files with a record each, and then loads it again. It reports
// the most live heap at any call to the catalog, when a window's files, claims and batch are all held,
// and fails if ten times the files need more of it.
func BenchmarkBackfill(b *testing.B) {
	// This is under 40 bytes for each added file, so keeping as little as each one's hash goes past it.
	const allowance = 1 << 20
	for b.Loop() {
		few, many := backfillPeaks(b, 10_000), backfillPeaks(b, 40_000)
		for i, run := range []string{"first", "again"} {
			b.ReportMetric(float64(few[i])/(1<<20), run+"-10000-MiB")
			b.ReportMetric(float64(many[i])/(1<<20), run+"-40000-MiB")
			if few[i] == 0 || many[i] > few[i]+allowance {
				b.Errorf("%s: the live heap went from %d bytes to %d", run, few[i], many[i])
			}
		}
	}
}

func backfillPeaks(b *testing.B, files int) (peaks [2]uint64) {
	l, folder := newLake(b), b.TempDir()
	for i := range files {
		lines, _, _ := documents(fmt.Sprint(i), 1)
		check(b, os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), []byte(lines[0]), 0o600))
	}
	for again := range peaks {
		f := l.newFiller()
		f.good.step = func(_ context.Context, name string) error {
			if name == "load" || name == "commit" {
				peaks[again] = max(peaks[again], liveHeap())
			}
			return nil
		}
		if check(b, f.try(folder)); f.Summary().Known != int64(again*files) || f.Summary().Loaded != int64((1-again)*files) {
			b.Fatalf("%+v", f.Summary())
		}
	}
	return peaks
}

// liveHeap collects twice, which empties pools too.
func liveHeap() uint64 {
	runtime.GC()
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
