package batching_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"s3-loader/batching"
	"s3-loader/internal/stream"
)

var lanes = []lane{"a", "b", "c"}

// ledger holds items in their order.
type ledger map[place][]string

type place struct {
	lane  batching.Lane
	part  int
	group any
}

// scenario is a random buffer with two gzip parts and a spool, and what three lanes are to append to it.
type scenario struct {
	options batching.Options
	units   map[lane][]batching.Unit
	want    ledger
}

// newScenario gives items up to 8<<sizeBits bytes. Each begins with its record's sequence number.
func newScenario(rng *rand.Rand, sizeBits int) scenario {
	s := scenario{units: map[lane][]batching.Unit{}, want: ledger{}}
	s.options = batching.Options{
		MaxBytes: 64 << 20, MaxDelay: time.Hour, Parallelism: 1 + rng.IntN(3),
		Parts: []batching.PartOptions{{GzipLevel: 1 + rng.IntN(9)}, spooled, {GzipLevel: 1}},
	}
	for _, l := range lanes {
		previous := stream.Position{Sequence: "1", Sub: -1}
		for i := range 1 + rng.IntN(80) {
			u := unit(i+1, nil)
			u.After = previous
			previous = u.Position
			for range rng.IntN(5) {
				text := fmt.Sprint(i+1, " ", strings.Repeat(noise(rng, 8), rng.IntN(1<<rng.IntN(sizeBits+1))))
				item := batching.Item{Part: rng.IntN(3), Group: rng.IntN(2), Data: []byte(text), Work: rng.Int64N(10)}
				u.Items = append(u.Items, item)
				at := place{l, item.Part, item.Group}
				s.want[at] = append(s.want[at], text)
			}
			s.units[l] = append(s.units[l], u)
		}
	}
	return s
}

// read also demands that each item lies within its mark, and that gzip files hold what Each gives.
func (s scenario) read(t fataler, batch *batching.Batch, into ledger) {
	t.Helper()
	for i, part := range batch.Parts {
		for _, object := range part.Objects {
			if object.Items == 0 {
				t.Fatalf("an object is empty")
			}
			if s.options.Parts[i].GzipLevel > 0 && !slices.Equal(unpack(t, object), itemsOf(t, object)) {
				t.Fatalf("a file's lines are not its object's items")
			}
			err := object.Each(func(index int, data []byte) error {
				mark := part.Marks[index]
				sequence, _, _ := bytes.Cut(data, []byte(" "))
				position := stream.Position{Sequence: string(sequence)}
				if position.Compare(mark.After) <= 0 || position.Compare(mark.Position) > 0 {
					return fmt.Errorf("the item at %v is outside %v", position, mark)
				}
				at := place{mark.Lane, i, object.Group}
				into[at] = append(into[at], string(data))
				return nil
			})
			if err != nil {
				t.Fatalf("%v", err)
			}
		}
	}
}

// deliver has the lanes append at once, and accounts for every item and position.
func (s scenario) deliver(t fataler, fetchSize int) {
	t.Helper()
	buffer := batching.New(s.options)
	batches := collect(buffer, func() {
		var appenders sync.WaitGroup
		for l, units := range s.units {
			appenders.Go(func() {
				for fetch := range slices.Chunk(units, fetchSize) {
					mustAppend(t, buffer, l, fetch...)
					overwrite(fetch)
				}
			})
		}
		appenders.Wait()
	})

	got := ledger{}
	reached := map[batching.Lane]stream.Position{}
	for l, units := range s.units {
		reached[l] = units[0].After
	}
	for _, batch := range batches {
		s.read(t, batch, got)
		for _, mark := range batch.Marks {
			if mark.After != reached[mark.Lane] || mark.Position.Compare(mark.After) <= 0 {
				t.Fatalf("%v follows %v", mark, reached[mark.Lane])
			}
			reached[mark.Lane] = mark.Position
		}
	}
	for l, units := range s.units {
		if last := units[len(units)-1].Position; reached[l] != last {
			t.Fatalf("the marks of %s end at %v, not %v", l, reached[l], last)
		}
	}
	if !maps.EqualFunc(got, s.want, slices.Equal) {
		t.Fatalf("other items came back than went in")
	}
}

// overwrite is what a caller may do once Append has returned.
func overwrite(units []batching.Unit) {
	for _, u := range units {
		for _, item := range u.Items {
			clear(item.Data)
		}
	}
}

func TestEveryItemComesOutOnceInOrderAndMarksChain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		s := newScenario(rng, 7)
		s.options.MaxBytes = 1 << (9 + rng.IntN(10))
		s.options.MaxWork = rng.Int64N(2) * rng.Int64N(500)
		s.deliver(t, 1+rng.IntN(20))
	})
}

func TestObjectsOfManyRunsKeepEveryItem(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			s := newScenario(rng, 15)
			s.options.MaxBytes = 1 << (8 + 2*seed)
			s.deliver(t, 1+rng.IntN(60))
		})
	}
}

func TestStashedItemsComeOutLikeAnyOthers(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 2))
			s := newScenario(rng, 2+int(seed))
			s.options.MaxBytes = 1 << (10 + seed)
			for _, l := range lanes {
				for i := 0; i < len(s.units[l]); i += 1 + rng.IntN(10) {
					u := &s.units[l][i]
					// The unit leaves these out.
					dropOne := func() { u.Stash.Put(&batching.Item{Data: []byte("dropped")}) }
					for n := rng.IntN(3); n < len(u.Items); n++ {
						if rng.IntN(2) == 0 {
							dropOne()
						}
						u.Stash.Put(&u.Items[n])
					}
					if rng.IntN(2) == 0 {
						dropOne()
					}
				}
			}
			s.deliver(t, 1+rng.IntN(20))
		})
	}
}

func TestWithoutDropsExactlyTheGivenLanes(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 1))
		s := newScenario(rng, int(seed%15))
		buffer := batching.New(s.options)
		whole := onlyBatch(t, buffer, func() {
			for i := range 80 {
				for _, l := range lanes {
					if i < len(s.units[l]) {
						mustAppend(t, buffer, l, s.units[l][i])
					}
				}
			}
		})
		check := func(batch *batching.Batch, lost []batching.Lane) {
			got, want := ledger{}, maps.Clone(s.want)
			s.read(t, batch, got)
			maps.DeleteFunc(want, func(at place, _ []string) bool { return slices.Contains(lost, at.lane) })
			if !maps.EqualFunc(got, want, slices.Equal) {
				t.Fatalf("seed %d: without %v, the wrong items were kept", seed, lost)
			}
			marks := slices.DeleteFunc(slices.Clone(whole.Marks), func(m batching.Mark) bool { return slices.Contains(lost, m.Lane) })
			if !slices.Equal(batch.Marks, marks) || batch.Reason != whole.Reason {
				t.Fatalf("seed %d: without %v, got the marks %v, sealed by %s", seed, lost, batch.Marks, batch.Reason)
			}
		}

		var lost []batching.Lane
		rest := whole
		for _, i := range rng.Perm(len(lanes)) {
			lost = append(lost, lanes[i])
			var err error
			rest, err = rest.WithoutLanes(lost)
			if err != nil {
				t.Fatal(err)
			}
			check(rest, lost)
		}
		check(whole, nil)
	}
}

func TestWithoutFailsIfALineBreakHidesWhoseLinesAreWhose(t *testing.T) {
	buffer := newBuffer(1 << 20)
	batch := onlyBatch(t, buffer, func() {
		mustAppend(t, buffer, "lost", unit(1, "all", "two\nlines"))
		mustAppend(t, buffer, "kept", unit(1, "all", "marker"))
	})
	if _, err := batch.WithoutLanes([]batching.Lane{lane("lost")}); err == nil || strings.Contains(err.Error(), "marker") {
		t.Errorf("got %v", err)
	}
}

func TestUnitsThatArePlacedKeepTheirOrderThoughLaterOnesAreCompressedFirst(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 8))
	var lines []string
	var units []batching.Unit
	for i := range 6 {
		lines = append(lines, noise(rng, 300<<10))
		units = append(units, unit(i, "all", lines[i]))
	}
	buffer := newBuffer(64 << 20)
	batches := collect(buffer, func() {
		err := buffer.AppendThen(t.Context(), lane("a"), units[:3], func() {
			if held := buffer.Backlog().Bytes; held < 3*300<<10 {
				t.Errorf("the buffer holds %d bytes, so the first units are missing or compressed already", held)
			}
			mustAppend(t, buffer, "a", units[3:]...)
		})
		if err != nil {
			t.Error(err)
		}
	})
	if got := unpack(t, batches[0].Parts[0].Objects[0]); len(batches) != 1 || !slices.Equal(got, lines) {
		t.Errorf("%d batches, the first with %d lines, are not the lines in order", len(batches), len(got))
	}
}
