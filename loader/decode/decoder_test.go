package decode_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

func TestResumeInsideAnAggregateLoadsOnlyItsTail(t *testing.T) {
	payloads := []string{"a", aggregate("b", gzipped(framed("c", "d")), "e"), "f"}
	for after, want := range map[stream.Position]string{
		{}:                      "abcdef 1 2.2 3",
		{Sequence: "1"}:         "bcdef 2.2 3",
		{Sequence: "2"}:         "cdef 2.2 3",
		{Sequence: "2", Sub: 1}: "ef 2.2 3",
		{Sequence: "2", Sub: 2}: "f 3",
		{Sequence: "2", Sub: 9}: "f 3",
		{Sequence: "10"}:        "",
	} {
		got := runAfter(t, decode.New(options(format.Enriched)), after, payloads...)
		text := strings.Join(got.good, "")
		for _, unit := range got.units {
			text += " " + unit.Position.String()
			if !unit.Arrival.Equal(arrival) {
				t.Errorf("arrival %v", unit.Arrival)
			}
		}
		if text != want {
			t.Errorf("after %v: got %q, want %q", after, text, want)
		}
	}
}

func TestAggregateLoadsWhateverItsKeys(t *testing.T) {
	run(t, options(format.Enriched), aggregate("a", "", "b")).want(t, 0, "a", "", "b")
}

func TestBrokenAggregateIsAnOrdinaryRecord(t *testing.T) {
	sound := aggregate("{}")
	for name, data := range map[string]string{
		"wrong digest":     sound[:len(sound)-1] + "?",
		"only magic":       sound[:4],
		"no user record":   sealed(""),
		"cut protobuf":     sealed(sound[4 : len(sound)-17]),
		"garbage after":    sealed(sound[4:len(sound)-16] + "\xff"),
		"no data":          sealed("\x1a\x02\x08\x00"),
		"wrong field type": sealed("\x18\x01"),
		"deep groups":      sealed(strings.Repeat("\x0b", 100_000)),
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t, options(format.JSON), `{"a":1}`, data, `{"b":2}`)
			got.want(t, 1, `{"a":1}`, `{"b":2}`)
			got.bad[0].want(t, badrow.CauseInvalidJSON, data, "")
		})
	}
}

func TestPlainRecordOf10MiBLoads(t *testing.T) {
	opts := options(format.Enriched)
	opts.MaxBytesPerRecord = 1 << 20
	large := strings.Repeat("x", 10<<20)
	run(t, opts, "a", large, "b").want(t, 0, "a", large, "b")
}

func TestPlainEnrichedRecordsAreNeitherCopiedNorAllocatedFor(t *testing.T) {
	decoder := decode.New(options(format.Enriched))
	records := fetch(slices.Repeat([]string{event("2024-01-02 03:04:05.678")}, 1000)...)
	emit := func(out *decode.Output) error {
		if &out.Units[0].Items[0].Data[0] != &records[0].Data[0] {
			return errors.New("the record was copied")
		}
		return nil
	}
	allocations := testing.AllocsPerRun(5, func() {
		if err := decoder.Decode(t.Context(), lane{}, time.Now(), stream.Position{}, records, emit); err != nil {
			t.Fatal(err)
		}
	})
	// A sync.Pool may drop what it is given, and does so on purpose under the race detector. That costs a few for each fetch.
	if allocations > float64(len(records))/100 {
		t.Errorf("%v allocations for one fetch of %d records", allocations, len(records))
	}
}

func TestGroupsAreAboutMaxBytesInBatch(t *testing.T) {
	opts := options(format.Enriched)
	opts.MaxBytesInBatch = 100_000
	var groups []int
	records := fetch(slices.Repeat([]string{gzipped(strings.Repeat("x", 10_000))}, 25)...)
	err := decode.New(opts).Decode(t.Context(), lane{}, time.Now(), stream.Position{}, records, func(out *decode.Output) error {
		groups = append(groups, len(out.Units))
		return nil
	})
	if err != nil || !slices.Equal(groups, []int{10, 10, 5}) {
		t.Errorf("got %v, %v", groups, err)
	}
}

func TestBlockedShardsHoldBoundedOutput(t *testing.T) {
	for data, wantHolding := range map[string]int32{gzipped("small"): 3, gzipped(strings.Repeat("large", 1000)): 1} {
		synctest.Test(t, func(t *testing.T) {
			opts := options(format.Enriched)
			opts.Parallelism, opts.MaxBytesInBatch = 3, 1000
			decoder := decode.New(opts)
			var entered atomic.Int32
			resume := make(chan struct{})
			emit := func(*decode.Output) error {
				entered.Add(1)
				<-resume
				return t.Context().Err()
			}
			var shards sync.WaitGroup
			for range 20 {
				shards.Go(func() {
					if err := decoder.Decode(t.Context(), lane{}, time.Now(), stream.Position{}, fetch(data), emit); err != nil {
						t.Error(err)
					}
				})
			}
			synctest.Wait()
			if entered.Load() != wantHolding {
				t.Errorf("%d calls hold output; want %d", entered.Load(), wantHolding)
			}
			close(resume)
			shards.Wait()
			if entered.Load() != 20 {
				t.Errorf("%d of 20 calls emitted", entered.Load())
			}
		})
	}
}

func TestFailedAndCancelledCallsLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := options(format.Enriched)
		opts.Parallelism, opts.MaxBytesInBatch = 2, 1000
		decoder, large := decode.New(opts), strings.Repeat("x", 2000)

		// One call blocks in emit, one waits to hold a large record, and one waits for a worker.
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error)
		for range 3 {
			go func() {
				results <- decoder.Decode(ctx, lane{}, time.Now(), stream.Position{}, fetch(gzipped(large)), func(*decode.Output) error {
					<-ctx.Done()
					return ctx.Err()
				})
			}()
		}
		synctest.Wait()
		cancel()
		for range 3 {
			if err := <-results; !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		}
		for range 2 {
			runAfter(t, decoder, stream.Position{}, "a", gzipped(large)).want(t, 0, "a", large)
		}
	})
}
