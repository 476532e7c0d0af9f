//go:build e2e

package e2e_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"s3-loader/batching"
	"s3-loader/internal/format"
	"s3-loader/internal/label"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/stream"
	s3sink "s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
	"s3-loader/test/fakeobserver"
)

// cutOff drops a proxy's uploads to a folder until the next call of intercept. The function waits for the first.
func (p *proxy) cutOff(t *testing.T, folder string) (await func() held) {
	var first atomic.Pointer[held]
	p.intercept(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, folder) {
			return false
		}
		first.CompareAndSwap(nil, &held{request: r, body: body})
		panic(http.ErrAbortHandler)
	})
	return func() held {
		t.Helper()
		eventually(t, patience, func() string { return unless(first.Load() != nil, "nothing was uploaded to %s", folder) })
		return *first.Load()
	}
}

func isFence(body []byte) bool {
	own, _ := label.Read(bytes.NewReader(body))
	return own != nil && len(own.Stretches) == 0
}

// sendMixed puts records for three folders, and some that are no JSON. It returns how many of those.
func (s *site) sendMixed() (bad int) {
	var payloads []payload
	for i := range 60 {
		line := fmt.Sprintf(`{"n":%d,"kind":"%c"}`, s.serial.Add(1), 'a'+i%3)
		payloads = append(payloads, payload{[]byte(line), []string{line}})
		if i%10 == 0 {
			payloads = append(payloads, payload{data: fmt.Appendf(nil, `{"cut":%d`, s.serial.Add(1))})
			bad++
		}
	}
	s.put(payloads...)
	return bad
}

const byKind = `purpose = JSON, output.good.partitionFormat = "kind={.kind}"`

// Each worker falls silent in the middle of a batch, whose bad rows have landed, and of whose good objects one has not.
func TestKillsAndFreezesLeaveEachLineOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, 4)
	s.settings = byKind
	toS3 := newProxy(t, &s.endpoints.s3)
	worker, badRows := s.start("first"), 0
	s.awaitOwners(patience, "first")
	for round := range 4 {
		victim, freezes := worker, round%2 == 1
		await := toS3.cutOff(t, "kind=c")
		badRows += s.sendMixed()
		late := await()
		if freezes {
			victim.signal(syscall.SIGSTOP)
		} else {
			victim.kill()
		}
		toS3.intercept(nil)

		badRows += s.sendMixed()
		s.disown()
		worker = s.start(fmt.Sprint("successor-", round))
		s.awaitCheckpoints()
		if reply := toS3.deliver(late.request, late.body); reply.Code != http.StatusPreconditionFailed {
			t.Errorf("a late upload was answered %d %s", reply.Code, reply.Body)
		}
		if freezes {
			victim.signal(syscall.SIGCONT)
			eventually(t, patience, func() string {
				return unless(strings.Contains(victim.log(), "has fenced some objects"), "the victim has not met its fence")
			})
			stop(victim)
		}
	}
	stop(worker)

	s.requireEachOnce()
	var rows []string
	for _, object := range s.objects(badPrefix) {
		for _, line := range object.lines {
			rows = append(rows, fmt.Sprint(parseRow(line)["record"]))
		}
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(rows))); len(rows) != badRows || len(distinct) != badRows {
		t.Errorf("there are %d bad rows, for %d records, want %d", len(rows), len(distinct), badRows)
	}
	s.requireVerifyAgrees()
}

func javaLines(decoder string) []string {
	return slices.Concat([]string{"java"}, javaFlags("javareader"), []string{filepath.Join(root, "test/e2e/tools/Lines.java"), decoder})
}

// numberedLane is a shard.
type numberedLane int

func (l numberedLane) Shard() string         { return fakeaws.ShardID(int(l)) }
func (numberedLane) Stream() stream.Identity { return stream.Identity{ARN: "events"} }

// longLabelAndFence stores an object whose label nearly fills its header, and a fence. It returns their files, and the lines.
func longLabelAndFence(t *testing.T, extension string) (files, lines []string) {
	cloud := fakeaws.New()
	cloud.CreateBucket("archive")
	keys := must(must(layout.New(layout.Location{Bucket: "archive"}, "", "")).WithExtension(extension))
	path := s3sink.New(cloud.Config("loader"), s3sink.Options{
		Layout: keys, Observer: &fakeobserver.Observer{}, Storage: objectstore.Options{Settings: objectstore.Settings{PathStyle: true}},
	})
	buffer := batching.New(batching.Options{MaxBytes: 64 << 20, Parts: []batching.PartOptions{path.PartOptions()}})
	encoder, dice := path.NewEncoder(), rand.New(rand.NewPCG(1, 1))
	for shard := range 1100 {
		lines = append(lines, fmt.Sprintf(`{"n":%d}`, shard))
		item, _, _ := encoder.Encode(&format.Doc{Line: []byte(lines[shard])}, nil)
		sequence := func(first int) stream.Position {
			return stream.Position{Sequence: fmt.Sprintf("%d%018d%018d%018d", first, dice.Int64N(1e18), dice.Int64N(1e18), dice.Int64N(1e18))}
		}
		unit := batching.Unit{After: sequence(1), Position: sequence(2), Items: []batching.Item{item}}
		check(buffer.Append(t.Context(), numberedLane(shard), []batching.Unit{unit}))
	}
	batch, _ := buffer.Take()
	check(path.Store(t.Context(), batch.Parts[0]))
	check(path.Settle(batching.Intent{}).Fence(t.Context(), []any{batch.Parts[0].Objects[0].Group}))

	objects, folder := cloud.Objects("archive"), t.TempDir()
	if len(objects) != 2 || !isFence(objects[0].Body) || len(must(label.Read(bytes.NewReader(objects[1].Body))).Encode(1<<20)) < 50<<10 {
		t.Fatalf("the %d objects are not a fence and one with a long label", len(objects))
	}
	for _, object := range objects {
		files = append(files, filepath.Join(folder, object.Key))
		check(os.WriteFile(files[len(files)-1], object.Body, 0o600))
	}
	return files, lines
}

func TestReadersPassOverLongLabelsAndFences(t *testing.T) {
	t.Parallel()
	for extension, readers := range map[string][][]string{
		layout.GzipExtension: {{"zcat"}, python("lines.py"), javaLines("gzip"), javaLines("hadoop")},
		layout.ZstdExtension: {{tool("zstd/conda/bin/zstd"), "-dc"}, python("lines.py"), javaLines("zstd-jni"), javaLines("aircompressor")},
	} {
		t.Run(extension, func(t *testing.T) {
			t.Parallel()
			s := siteAt(t, emulators)
			files, want := longLabelAndFence(t, extension)
			if extension == layout.GzipExtension && firstMemberSize(must(os.ReadFile(files[1]))) != len(strings.Join(want, "\n"))+1 {
				t.Error("Go's gzip reads another text")
			}
			for _, reader := range readers {
				if got := splitLines(string(s.outputOf(slices.Concat(reader, files)...))); !slices.Equal(got, want) {
					t.Errorf("%s read %d lines, which are not the %d that were stored", reader[len(reader)-1], len(got), len(want))
				}
			}

			s.invoke(0, nil, "load", "--config", s.config("load", "input = null, purpose = JSON"), filepath.Dir(files[0]))
			if got := s.objects(goodPrefix); len(got) != 1 || !slices.Equal(got[0].lines, want) {
				t.Errorf("load stored %d objects, and not the same lines", len(got))
			}
		})
	}
}
