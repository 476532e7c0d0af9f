package s3_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/layout"
	"s3-loader/internal/stream"
	"s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
	"s3-loader/test/workload"
)

// busyShard has sequence numbers like those of Kinesis: 56 digits, of which about 50 change from one fetch to the next.
type busyShard struct {
	id       string
	sequence *big.Int
	last     stream.Position
}

func (s *busyShard) Shard() string { return s.id }

func (*busyShard) Stream() stream.Identity {
	return stream.Identity{ARN: "arn:aws:kinesis:us-east-1:123456789012:stream/snowplow-enriched", Created: time.UnixMilli(1_700_000_000_123)}
}

func (s *busyShard) next(dice *rand.Rand) (after, position stream.Position) {
	step := new(big.Int)
	for range 5 {
		step.Lsh(step, 32).Add(step, big.NewInt(int64(dice.Uint32())))
	}
	after, s.last = s.last, stream.Position{Sequence: s.sequence.Add(s.sequence, step).String()}
	return after, s.last
}

// labelCost stores lines that come from shards in turns, over two minutes of arrival. It gives the object's size without its label, and the label's.
func (r *rig) labelCost(t *testing.T, lines [][]byte, shards, fetch int) (bare, label int64) {
	t.Helper()
	dice := rand.New(rand.NewPCG(1, 1))
	lanes := make([]*busyShard, shards)
	for i := range lanes {
		lanes[i] = &busyShard{id: fakeaws.ShardID(i), sequence: new(big.Int).Lsh(big.NewInt(1), 185)}
		lanes[i].next(dice)
	}
	buffer := batching.New(batching.Options{MaxBytes: 64 << 20, Parts: []batching.PartOptions{r.sink.PartOptions()}})
	group := r.encode(t, good("s", ""))[0].Group
	var appended int
	for fetched := range slices.Chunk(lines, fetch) {
		lane := lanes[dice.IntN(shards)]
		arrival := time.Now().Add(2 * time.Minute * time.Duration(appended) / time.Duration(len(lines)))
		var units []batching.Unit
		for _, line := range fetched {
			unit := batching.Unit{Arrival: arrival, Items: []batching.Item{{Group: group, Data: line}}}
			unit.After, unit.Position = lane.next(dice)
			units = append(units, unit)
		}
		if err := buffer.Append(t.Context(), lane, units); err != nil {
			t.Fatal(err)
		}
		appended += len(units)
	}
	batch, _ := buffer.Take()
	part := batch.Parts[0]
	for i, mark := range part.Marks {
		part.Marks[i].Previous = mark.After
		part.Marks[i].OnceUnder = int64(slices.Index(lanes, mark.Lane.(*busyShard))+1) * 1_234_567_891 % (1 << 31)
	}
	if err := r.sink.Store(t.Context(), part); err != nil {
		t.Fatal(err)
	}
	bare = part.Objects[0].Open().Size()
	return bare, r.Receipts[0].Bytes - bare
}

// With -v, this gives the figures of docs/performance.md.
func TestALabelIsASmallPartOfAnObject(t *testing.T) {
	events, err := workload.Generate(t.Context(), workload.Enriched, 6000)
	if err != nil {
		t.Fatal(err)
	}
	var tiny [][]byte
	dice := rand.New(rand.NewPCG(2, 2))
	for i := range 60_000 {
		tiny = append(tiny, fmt.Appendf(nil, `{"n":%d,"v":%d}`, i, dice.IntN(1000)))
	}
	for _, c := range []struct {
		name          string
		lines         [][]byte
		shards, fetch int
		// most is in percent, for gzip and then for zstd.
		most [2]float64
	}{
		{"6,000 events from 4 shards", events, 4, 20, [2]float64{1, 1}},
		{"6,000 events from 16 shards", events, 16, 5, [2]float64{1, 1}},
		{"6,000 events from 64 shards", events, 64, 2, [2]float64{1, 3}},
		{"100 events from 4 shards", events[:100], 4, 1, [2]float64{3, 12}},
		{"60,000 tiny records from 4 shards", tiny, 4, 200, [2]float64{1, 2}},
		{"60,000 tiny records from 64 shards", tiny, 64, 12, [2]float64{10, 40}},
	} {
		for i, extension := range []string{layout.GzipExtension, layout.ZstdExtension} {
			keys, err := layoutOf(t, "").WithExtension(extension)
			if err != nil {
				t.Fatal(err)
			}
			run(t, s3.Options{Layout: keys}, func(t *testing.T, r *rig) {
				bare, label := r.labelCost(t, c.lines, c.shards, c.fetch)
				percent := 100 * float64(label) / float64(bare)
				t.Logf("%s, %s: %d bytes, and a label of %d, or %.2f%%", c.name, extension, bare, label, percent)
				if label == 0 || percent >= c.most[i] {
					t.Errorf("want a label of under %v%%", c.most[i])
				}
			})
		}
	}
}
