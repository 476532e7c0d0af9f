package batching_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/layout"
	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

// BenchmarkFullBatchMemory decodes and buffers one batch of the default maxBytes, and reports the
// peak of the live heap. Many schemas or sheer garbage may take a quarter more than one schema.
func BenchmarkFullBatchMemory(b *testing.B) {
	rng := rand.New(rand.NewPCG(5, 5))
	common := noise(rng, 2000)
	events := func(schemas int) func() []byte {
		return func() []byte {
			return fmt.Appendf(nil, `{"schema":"iglu:com.example/event_%d/jsonschema/1-0-0","data":["%x","%x"]}`,
				rng.IntN(schemas), noise(rng, 300), common[:1000])
		}
	}
	var ordinary float64
	for _, load := range []struct {
		name string
		next func() []byte
	}{
		{"ordinary", events(1)},
		{"500 schemas", events(500)},
		{"garbage", func() []byte { return []byte(noise(rng, 1+rng.IntN(3000))) }},
	} {
		b.Run(load.name, func(b *testing.B) {
			var peak float64
			for b.Loop() {
				peak = max(peak, peakWhileFilling(b, load.next))
			}
			if load.name == "ordinary" {
				ordinary = peak
			}
			b.ReportMetric(peak/(1<<20), "peak-MiB")
			if ordinary > 0 {
				if b.ReportMetric(peak/ordinary, "x-ordinary"); peak > 1.25*ordinary {
					b.Errorf("the peak is %.2f times an ordinary batch's", peak/ordinary)
				}
			}
		})
	}
}

func peakWhileFilling(b *testing.B, next func() []byte) float64 {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	names, err := layout.New(layout.Location{Bucket: "archive"}, "{vendor}.{schema}", "")
	if err != nil {
		b.Fatal(err)
	}
	before, peak := live(), 0.0
	decoder := record.NewDecoder(record.Options{Purpose: record.SelfDescribing, Layout: names})
	buffer := batching.New(batching.Options{MaxBytes: 64 << 20, MaxDelay: time.Hour, Level: 5, Parallelism: 2, Now: time.Now})
	for fetches := 0; ; fetches++ {
		records := make([]stream.Record, 750)
		for i := range records {
			records[i] = stream.Record{Sequence: strconv.Itoa(750*fetches + i), Data: next()}
		}
		err := decoder.Decode(context.Background(), records, stream.Position{}, func(units []record.Unit) error {
			err := buffer.Append(context.Background(), lane(strconv.Itoa(fetches%64)), units)
			peak = max(peak, live())
			return err
		})
		if err != nil {
			b.Fatal(err)
		}
		if batch, _ := buffer.Take(); batch != nil {
			if batch.Reason != batching.ReasonSize {
				b.Fatalf("the batch was sealed by %s", batch.Reason)
			}
			return peak - before
		}
	}
}
