package label_test

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
)

var (
	noon   = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	source = stream.Identity{ARN: "arn:aws:kinesis:us-east-1:123456789012:stream/in", Created: noon.AddDate(-1, 0, 0)}
)

// at gives a sequence number of the length that Kinesis uses.
func at(n int) stream.Position {
	first, _ := new(big.Int).SetString("49590338271490256608559692538361571095921575989136588898", 10)
	return stream.Position{Sequence: first.Add(first, new(big.Int).Lsh(big.NewInt(int64(n)), 80)).String()}
}

// stretch has a line for each of the records in (after, last], of which the object holds so many.
func stretch(shard string, after, last int, lines int64) label.Stretch {
	total := int64(last - after)
	return label.Stretch{
		Lane: label.LaneOf(source, shard), Interval: stream.Interval{After: at(after), Last: at(last)}, First: at(after + 1).Sequence,
		Earliest: noon, Latest: noon.Add(time.Second), Lines: lines, InBatch: total, Total: total,
	}
}

func drawLabel(random *rand.Rand) *label.Label {
	l := &label.Label{Batch: uuid.UUID{byte(random.Int())}, Object: random.Int64N(1000)}
	for i := range 1 + random.IntN(20) {
		after := random.IntN(1 << 30)
		s := stretch(fmt.Sprint("shardId-", random.IntN(4)), after, after+100, 3)
		s.After.Sub = random.Int64N(3) - 1
		s.OnceUnder = random.Int64N(2)
		if random.IntN(2) == 0 {
			s.Previous = at(after / 2)
		}
		l.Stretches = append(l.Stretches, s)
		l.Order = append(l.Order, label.Span{Stretch: i, Lines: 1}, label.Span{Stretch: i, Lines: 2})
	}
	random.Shuffle(len(l.Order), func(i, j int) { l.Order[i], l.Order[j] = l.Order[j], l.Order[i] })
	return l
}

func TestALabelIsReadAsItWasWritten(t *testing.T) {
	for seed := range uint64(200) {
		want := drawLabel(rand.New(rand.NewPCG(seed, 0)))
		stored := want.Encode(1 << 16)
		if got, err := label.Decode(stored); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %+v, %v, want %+v", seed, got, err, want)
		}
		if _, err := label.Decode(stored[:len(stored)/2]); !errors.Is(err, label.ErrDamaged) {
			t.Fatalf("seed %d: half a label gives %v", seed, err)
		}
	}
}

func TestALabelWithNoRoomLosesItsOrderAndThenGoes(t *testing.T) {
	l := drawLabel(rand.New(rand.NewPCG(1, 0)))
	short, err := label.Decode(l.Encode(len(l.Encode(1<<16)) - 1))
	if err != nil || short.Order != nil || !reflect.DeepEqual(short.Stretches, l.Stretches) {
		t.Errorf("got %+v, %v", short, err)
	}
	if stored := l.Encode(50); stored != nil {
		t.Errorf("%d bytes fit in 50", len(stored))
	}
	if _, err := label.Decode([]byte{2}); !errors.Is(err, label.ErrLaterVersion) {
		t.Errorf("a later version gives %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(drawLabel(rand.New(rand.NewPCG(1, 0))).Encode(1 << 16))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if l, err := label.Decode(stored); err == nil && l.Lines() < 0 {
			t.Errorf("it has %d lines", l.Lines())
		}
	})
}

// clustersOf takes each batch as its objects' stretches.
func clustersOf(t *testing.T, batches ...[]label.Stretch) (clusters []label.Cluster) {
	t.Helper()
	inventory := label.NewInventory()
	defer inventory.Close()
	for batch, stretches := range slices.Backward(batches) {
		for object, s := range stretches {
			l := &label.Label{Batch: uuid.UUID{byte(batch)}, Object: int64(object), Stretches: []label.Stretch{s}}
			if err := inventory.Add(fmt.Sprint(batch, ".", object), l); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := inventory.Each(func(c label.Cluster) error { clusters = append(clusters, c); return nil }); err != nil {
		t.Fatal(err)
	}
	return clusters
}

func TestAClusterSaysWhichObjectsHoldEachLineOnce(t *testing.T) {
	once := func(s label.Stretch, inBatch int64) label.Stretch {
		s.OnceUnder, s.InBatch = 1, inBatch
		return s
	}
	type batches = [][]label.Stretch
	for want, given := range map[string]batches{
		"10 of 10 in [0.0 0.1]; 5 of 5 in [1.0]; 5 of 5 in [2.0]; ": {
			{stretch("a", 0, 10, 4), stretch("a", 0, 10, 6)}, {stretch("a", 10, 15, 5)}, {stretch("b", 0, 5, 5)},
		},
		"4 of 10 in []; ":         {{stretch("a", 0, 10, 4)}},
		"25 of 15 in [1.0 2.0]; ": {{stretch("a", 0, 10, 10)}, {stretch("a", 0, 7, 7)}, {stretch("a", 7, 15, 8)}},
		"14 of 10 in [1.0]; ":     {{stretch("a", 0, 10, 4)}, {stretch("a", 0, 10, 10)}},
		"20 of 0 in []; ":         {{stretch("a", 0, 10, 10)}, {stretch("a", 5, 15, 10)}},
		// A new owner has stored what the last one had not.
		"10 of 10 in [0.0 1.0]; ": {{once(stretch("a", 0, 10, 4), 10)}, {once(stretch("a", 0, 10, 6), 6)}},
		// The same counts prove nothing if either may repeat the other.
		"10 of 10 in []; ": {{stretch("a", 0, 10, 4)}, {stretch("a", 0, 10, 6)}},
	} {
		var got string
		for _, c := range clustersOf(t, given...) {
			names := []string{}
			for _, piece := range c.Whole() {
				names = append(names, piece.Name)
			}
			expected, _ := c.Expected()
			got += fmt.Sprint(c.Lines(), " of ", expected, " in ", names, "; ")
		}
		if got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
