package batching_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"s3-loader/batching"
	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

type lane string

func (l lane) Shard() string { return string(l) }

func (lane) Stream() stream.Identity { return stream.Identity{} }

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func newBuffer(maxBytes int64) *batching.Buffer {
	return batching.New(batching.Options{MaxBytes: maxBytes, MaxDelay: time.Minute, Level: 6, Parallelism: 2, Now: time.Now})
}

func unit(sequence int, group record.Group, lines ...string) record.Unit {
	u := record.Unit{Position: stream.Position{Sequence: strconv.Itoa(sequence)}, Arrival: time.Now()}
	for _, line := range lines {
		u.Lines = append(u.Lines, record.Line{Group: group, Data: []byte(line)})
	}
	return u
}

func mustAppend(t fataler, buffer *batching.Buffer, l lane, units ...record.Unit) {
	t.Helper()
	if err := buffer.Append(context.Background(), l, units); err != nil {
		t.Fatalf("append: %v", err)
	}
}

// noise packs about 4 to 3.
func noise(rng *rand.Rand, size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = byte('0' + rng.IntN(64))
	}
	return string(text)
}

// unpack reads with the standard library, and demands exactly one member.
func unpack(t fataler, object *batching.Object) []string {
	t.Helper()
	file := bufio.NewReader(object.Open())
	member, err := gzip.NewReader(file)
	if err != nil {
		t.Fatalf("open the object: %v", err)
	}
	member.Multistream(false)
	text, err := io.ReadAll(member)
	if err != nil {
		t.Fatalf("read the object: %v", err)
	}
	if _, err := file.ReadByte(); err != io.EOF {
		t.Fatalf("bytes follow the first gzip member")
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		t.Fatalf("the object does not end in a newline")
	}
	lines := strings.Split(string(text[:len(text)-1]), "\n")
	if len(lines) != object.Lines || int64(len(text)) != object.RawBytes {
		t.Fatalf("the object has %d lines and %d bytes, but says %d and %d", len(lines), len(text), object.Lines, object.RawBytes)
	}
	return lines
}

// collect runs fill, and returns every batch that the buffer gives until it is empty again.
func collect(buffer *batching.Buffer, fill func()) (batches []*batching.Batch) {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		fill()
		buffer.Flush(nil, 0, batching.ReasonShutdown)
		_ = buffer.Wait(context.Background(), nil)
	}()
	for {
		changed := buffer.Changed()
		if batch, _ := buffer.Take(); batch != nil {
			batches = append(batches, batch)
			buffer.Release(batch)
			continue
		}
		select {
		case <-changed:
		case <-drained:
			return batches
		}
	}
}

func TestEveryLineComesOutOnceInOrderAndUnitsStayWhole(t *testing.T) {
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		buffer := batching.New(batching.Options{
			MaxBytes: 1 << (8 + rng.IntN(14)), MaxDelay: time.Hour, Level: 1 + int(seed%9), Parallelism: 3, Now: time.Now,
		})
		type place struct {
			lane  string
			group record.Group
		}
		want, got := map[place][]string{}, map[place][]string{}
		fetches := map[lane][][]record.Unit{}
		for _, l := range []lane{"a", "b", "c"} {
			for sequence := 1; sequence < 120; {
				var units []record.Unit
				for range 1 + rng.IntN(30) {
					u := unit(sequence, record.Group{})
					for range rng.IntN(4) {
						group := record.Group{Schema: record.Schema{Model: rng.IntN(2)}, Bad: rng.IntN(10) == 0}
						line := fmt.Sprintf("%s %d %s", l, sequence, strings.Repeat(noise(rng, 8), rng.IntN(1<<rng.IntN(14))))
						u.Lines = append(u.Lines, record.Line{Group: group, Data: []byte(line)})
						want[place{string(l), group}] = append(want[place{string(l), group}], line)
					}
					units = append(units, u)
					sequence++
				}
				fetches[l] = append(fetches[l], units)
			}
		}

		batches := collect(buffer, func() {
			var lanes sync.WaitGroup
			for l, list := range fetches {
				lanes.Go(func() {
					for _, units := range list {
						mustAppend(t, buffer, l, units...)
						for _, u := range units {
							for _, line := range u.Lines {
								clear(line.Data) // the caller may reuse its bytes
							}
						}
					}
				})
			}
			lanes.Wait()
		})

		reached := map[string]int{}
		for _, batch := range batches {
			marks := map[string]int{}
			for _, mark := range batch.Marks {
				marks[mark.Lane.Shard()], _ = strconv.Atoi(mark.Position.Sequence)
			}
			for _, object := range batch.Objects {
				for _, line := range unpack(t, object) {
					fields := strings.SplitN(line, " ", 3)
					if sequence, _ := strconv.Atoi(fields[1]); sequence <= reached[fields[0]] || sequence > marks[fields[0]] {
						t.Fatalf("seed %d: record %d is in the batch that covers %d to %d", seed, sequence, reached[fields[0]]+1, marks[fields[0]])
					}
					got[place{fields[0], object.Group}] = append(got[place{fields[0], object.Group}], line)
				}
			}
			for shard, sequence := range marks {
				reached[shard] = sequence
			}
		}
		for at, lines := range want {
			if !slices.Equal(got[at], lines) {
				t.Fatalf("seed %d: %v has %d lines, want %d in order", seed, at, len(got[at]), len(lines))
			}
		}
	}
}

func TestBatchesSealedBySizeAreCloseToMaxBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	dense, plain := make([]string, 200), make([]string, 200)
	for i := range dense {
		dense[i], plain[i] = noise(rng, 3000), noise(rng, 300)+strings.Repeat("page_view\t", 270)
	}
	for _, maxBytes := range []int64{20_000, 300_000, 7 << 20} {
		buffer := newBuffer(maxBytes)
		batches := collect(buffer, func() {
			var lanes sync.WaitGroup
			// Lanes that pack differently defeat any guess from the ratio so far.
			for l, texts := range map[lane][]string{"dense": dense, "plain": plain} {
				lanes.Go(func() {
					for sent := int64(0); sent < 2*maxBytes; sent += 3000 * int64(len(texts)) {
						units := make([]record.Unit, len(texts))
						for i, text := range texts {
							units[i] = unit(i, record.Group{}, text)
						}
						mustAppend(t, buffer, l, units...)
					}
				})
			}
			lanes.Wait()
		})
		if len(batches) < 2 {
			t.Fatalf("maxBytes %d: nothing was sealed by size", maxBytes)
		}
		for _, batch := range batches[:len(batches)-1] {
			size := batch.Objects[0].Size()
			if batch.Reason != batching.ReasonSize || size < maxBytes || size > maxBytes+max(maxBytes/100, 64<<10) {
				t.Errorf("maxBytes %d: got %d bytes, sealed by %s", maxBytes, size, batch.Reason)
			}
		}
	}
}

func TestSmallAppendsPackAsWellAsOneStream(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	common := noise(rng, 2000)
	var whole bytes.Buffer
	reference := gzip.NewWriter(&whole)
	buffer := newBuffer(64 << 20)
	batches := collect(buffer, func() {
		for i := range 1000 {
			line := noise(rng, 100) + common
			fmt.Fprintln(reference, line)
			mustAppend(t, buffer, lane(strconv.Itoa(i%50)), unit(i, record.Group{}, line))
		}
	})
	reference.Close()
	if got := batches[0].Objects[0].Size(); got > int64(whole.Len())*105/100 {
		t.Errorf("got %d bytes; one gzip stream takes %d", got, whole.Len())
	}
}

func TestBatchIsDueMaxDelayAfterItsFirstRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buffer := newBuffer(1 << 20)
		time.Sleep(time.Hour)
		if batch, due := buffer.Take(); batch != nil || !due.IsZero() {
			t.Fatalf("an empty buffer gave %v, due %v", batch, due)
		}
		first := time.Now()
		mustAppend(t, buffer, "a", unit(1, record.Group{}, "one"))
		time.Sleep(59 * time.Second)
		mustAppend(t, buffer, "b", unit(1, record.Group{}, ""))
		if batch, due := buffer.Take(); batch != nil || !due.Equal(first.Add(time.Minute)) {
			t.Fatalf("after 59 s got %v, due %v", batch, due)
		}
		time.Sleep(time.Second)
		batch, _ := buffer.Take()
		if got := unpack(t, batch.Objects[0]); batch.Reason != batching.ReasonDelay || !slices.Equal(got, []string{"one", ""}) {
			t.Errorf("got %q, sealed by %s", got, batch.Reason)
		}
		if oldest := buffer.Backlog().Oldest; !oldest.Equal(first) {
			t.Errorf("the oldest unstored record is from %v, want %v", oldest, first)
		}
		buffer.Release(batch)
		if backlog := buffer.Backlog(); backlog != (batching.Backlog{}) {
			t.Errorf("after the release the backlog is %+v", backlog)
		}
	})
}

func TestSlowSinkPausesAppendersAtTwiceMaxBytes(t *testing.T) {
	const maxBytes = 500_000
	groups := map[string]func(int) record.Group{
		"one object":  func(int) record.Group { return record.Group{} },
		"500 schemas": func(i int) record.Group { return record.Group{Schema: record.Schema{Model: i % 500}} },
		"bad rows":    func(int) record.Group { return record.Group{Bad: true} },
	}
	for name, group := range groups {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				buffer, rng := newBuffer(maxBytes), rand.New(rand.NewPCG(3, 3))
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				appended := 0
				go func() {
					for ; appended < 5000 && buffer.Append(ctx, lane("a"), []record.Unit{unit(appended, group(appended), noise(rng, 1000))}) == nil; appended++ {
					}
				}()
				synctest.Wait()
				paused := appended
				if held := buffer.Backlog().Bytes; held < 2*maxBytes || held > 2*maxBytes*11/10 {
					t.Fatalf("paused after %d records with %d bytes", paused, held)
				}
				batch, _ := buffer.Take()
				buffer.Release(batch)
				synctest.Wait()
				if appended <= paused {
					t.Errorf("a release did not resume the appender")
				}
			})
		})
	}
}

func TestRecordLargerThanTheBudgetIsTaken(t *testing.T) {
	huge := noise(rand.New(rand.NewPCG(4, 4)), 1<<20)
	buffer := newBuffer(1000)
	var got []string
	for _, batch := range collect(buffer, func() {
		mustAppend(t, buffer, "a", unit(1, record.Group{}, "small"), unit(2, record.Group{}, huge), unit(3, record.Group{}, "last"))
	}) {
		got = append(got, unpack(t, batch.Objects[0])...)
	}
	if !slices.Equal(got, []string{"small", huge, "last"}) {
		t.Errorf("got %d lines", len(got))
	}
}

func TestEndlessSchemasSealTheBatch(t *testing.T) {
	buffer := newBuffer(64 << 20)
	batches := collect(buffer, func() {
		for i := range 1500 {
			mustAppend(t, buffer, "a", unit(i, record.Group{Schema: record.Schema{Model: i}}, "{}"))
		}
	})
	if len(batches) != 2 || batches[0].Reason != batching.ReasonCrowded || len(batches[0].Objects)+len(batches[1].Objects) != 1500 {
		t.Errorf("got %d batches, the first sealed by %s", len(batches), batches[0].Reason)
	}
}

func TestFlushSealsOnlyForALaneThatHasRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buffer := newBuffer(1 << 20)
		mustAppend(t, buffer, "busy", unit(1, record.Group{}, "one"))
		buffer.Flush(lane("idle"), 0, batching.ReasonHandOver)
		if err := buffer.Wait(t.Context(), lane("idle")); err != nil {
			t.Fatal(err)
		}
		if batch, _ := buffer.Take(); batch != nil {
			t.Fatal("flushing an idle lane sealed the batch")
		}
		drained := false
		buffer.Flush(lane("busy"), time.Second, batching.ReasonHandOver)
		go func() { drained = buffer.Wait(t.Context(), lane("busy")) == nil }()
		time.Sleep(time.Second)
		batch, _ := buffer.Take()
		synctest.Wait()
		if batch.Reason != batching.ReasonHandOver || drained {
			t.Fatalf("sealed by %s; drained before the release: %v", batch.Reason, drained)
		}
		buffer.Release(batch)
		synctest.Wait()
		if !drained {
			t.Error("Wait still blocks after the release")
		}
	})
}

func TestWithoutDropsExactlyTheGivenLanes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		buffer, all := newBuffer(64<<20), []lane{"a", "b", "c"}
		lost := all[rapid.IntRange(0, 2).Draw(t, "lost")]
		want := map[record.Group][]string{}
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 5, 5, 5, 90, 90, 2000, 70_000}), 1, 12).Draw(t, "sizes")
		for i, size := range sizes {
			l, group := rapid.SampledFrom(all).Draw(t, "lane"), record.Group{Bad: rapid.Bool().Draw(t, "bad")}
			line := strings.Repeat(fmt.Sprintf("%s %6d ", l, i), size)
			mustAppend(t, buffer, l, unit(i, group, line))
			if l != lost {
				want[group] = append(want[group], line)
			}
		}
		rest, err := buffer.Without(collect(buffer, func() {})[0], []batching.Lane{lost})
		if err != nil || len(rest.Objects) != len(want) {
			t.Fatalf("got %v, %v; want %d objects", rest, err, len(want))
		}
		for _, object := range rest.Objects {
			if !slices.Equal(unpack(t, object), want[object.Group]) {
				t.Fatalf("the wrong lines were kept")
			}
		}
		if slices.ContainsFunc(rest.Marks, func(m batching.Mark) bool { return m.Lane == lost }) {
			t.Fatalf("the lost lane still has a mark")
		}
	})
}
