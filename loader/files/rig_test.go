package files_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/provenance"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/loader/files"
	"s3-loader/sink"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shelf is a destination that keeps lines.
type shelf struct {
	// rejects and before may be nil.
	rejects func(line []byte) bool
	before  func(context.Context) error

	lines  []string
	loaded map[string]provenance.Numbers
	// rejected is the same for every file.
	rejected provenance.Numbers
}

func notText(line []byte) bool { return !utf8.Valid(line) }

func (*shelf) PartOptions() batching.PartOptions           { return batching.PartOptions{GzipLevel: 1} }
func (s *shelf) NewEncoder() sink.Encoder                  { return s }
func (*shelf) Stage(context.Context, *batching.Part) error { return nil }

// Encode rejects as only a table does.
func (s *shelf) Encode(doc *format.Doc, _ sink.Schemas) (batching.Item, *badrow.Failure, error) {
	if s.rejects != nil && s.rejects(doc.Line) {
		return batching.Item{}, &badrow.Failure{Cause: badrow.CauseInvalidUTF8, Path: badrow.WholeRecord}, nil
	}
	return batching.Item{Data: doc.Line}, nil, nil
}

func (s *shelf) Store(ctx context.Context, part *batching.Part) error {
	if s.before != nil {
		if err := s.before(ctx); err != nil {
			return err
		}
	}
	for _, object := range part.Objects {
		must(0, object.Each(func(_ int, data []byte) error {
			s.lines = append(s.lines, string(data))
			return nil
		}))
	}
	for _, mark := range part.Marks {
		var after, last int64
		must(fmt.Sscan(mark.After.Sequence+" "+mark.Position.Sequence, &after, &last))
		s.claim(mark.Lane.Shard(), after+1, last)
	}
	return nil
}

func (s *shelf) claim(content string, first, last int64) {
	if s.loaded == nil {
		s.loaded = map[string]provenance.Numbers{}
	}
	s.loaded[content] = s.loaded[content].Plus([2]int64{first, last})
}

func (s *shelf) Listed(_ context.Context, contents []string) (map[string]provenance.Listed, error) {
	listed := map[string]provenance.Listed{}
	for _, content := range contents {
		listed[content] = provenance.Listed{Loaded: s.loaded[content], Rejected: s.rejected}
	}
	return listed, nil
}

// A shelf is fed by no stream.

func (*shelf) Accounts(context.Context) (provenance.Accounts, error) {
	return provenance.Accounts{All: provenance.NoTable}, nil
}

func (*shelf) Note(context.Context, *provenance.Claim, func(string, provenance.Account) bool) error {
	return nil
}
func (*shelf) TableOf(batching.Item) string { return "" }

// want fails unless the shelf has exactly these lines, each as often as it is listed.
func (s *shelf) want(t *testing.T, lists ...[]string) {
	t.Helper()
	got, want := slices.Sorted(slices.Values(s.lines)), slices.Sorted(slices.Values(slices.Concat(lists...)))
	if !slices.Equal(got, want) {
		t.Fatalf("got %d lines, want %d:\n%.300q\n%.300q", len(got), len(want), got[:min(5, len(got))], want[:min(5, len(want))])
	}
}

// rig loads JSON into objects and a table, unless a test changes that.
type rig struct {
	t                   testing.TB
	folder              string
	bad, objects, table *shelf
	decoding            decode.Options
	source              files.SourceOptions
	maxBytes            int64
	maxLine             int

	mu      sync.Mutex
	reports map[string]string
}

func newRig(t testing.TB) *rig {
	return &rig{
		t: t, folder: t.TempDir(), bad: &shelf{}, objects: &shelf{}, table: &shelf{rejects: notText},
		decoding: decode.Options{Purpose: format.JSON, Parallelism: 2}, maxBytes: 1 << 20, maxLine: 200_000,
		source: files.SourceOptions{Retrying: func(error) {}},
	}
}

func (r *rig) write(name string, content []byte) string {
	path := filepath.Join(r.folder, name)
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, content, 0o600))
	return path
}

func (r *rig) job() *files.Job { return files.New(r.options()) }

func (r *rig) options() files.Options {
	r.reports = map[string]string{}
	opts := files.Options{
		PipelineOptions: loader.PipelineOptions{
			Plan: loader.Plan{BadPath: r.bad, Objects: r.objects}, Decoding: r.decoding,
			Batching:        batching.Options{MaxBytes: r.maxBytes, MaxDelay: time.Hour, Parallelism: 2},
			ShutdownTimeout: 25 * time.Second, Log: zap.NewNop(),
		},
		Report: func(subject string, problem error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.reports[strings.TrimPrefix(subject, r.folder+"/")] = problem.Error()
		},
	}
	opts.Decoding.MaxBytesSinglePayload = int64(r.maxLine)
	if r.table != nil {
		opts.Table = r.table
		opts.Plan.Table = r.table
	}
	return opts
}

// try loads the paths, or the rig's folder.
func (r *rig) try(ctx context.Context, paths ...string) (files.Summary, error) {
	if r.source.Paths = paths; paths == nil {
		r.source.Paths = []string{r.folder}
	}
	source, err := files.NewSource(r.source)
	if err != nil {
		return files.Summary{}, err
	}
	defer source.Close()
	job := r.job()
	if r.source.BadRows {
		err = job.Replay(ctx, source)
	} else {
		err = job.Load(ctx, source)
	}
	if p := job.Progress(); err == nil && p.Done != p.Work {
		r.t.Errorf("progress ended at %d of %d", p.Done, p.Work)
	}
	return job.Summary(), err
}

func (r *rig) load(paths ...string) files.Summary {
	r.t.Helper()
	summary, err := r.try(r.t.Context(), paths...)
	if err != nil {
		r.t.Fatal(err)
	}
	return summary
}

// wantReports takes each subject with a part of its message.
func (r *rig) wantReports(want map[string]string) {
	r.t.Helper()
	if !maps.EqualFunc(r.reports, want, strings.Contains) {
		r.t.Fatalf("reported %q, want %q", r.reports, want)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func records(name string, count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf(`{"id":"%s/%d"}`, name, i+1))
	}
	return lines
}

func text(lines []string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }

var packer = gzip.NewWriter(io.Discard)

func packed(members ...[]byte) []byte {
	var file bytes.Buffer
	for _, member := range members {
		packer.Reset(&file)
		packer.Name = "member"
		must(packer.Write(member))
		must(0, packer.Close())
	}
	return file.Bytes()
}
