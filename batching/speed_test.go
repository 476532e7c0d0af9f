package batching_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/record"
	"s3-loader/test/workload"
)

// BenchmarkAppend has a lane on each core append fetches of enriched events. Run it with -cpu 1,2 to see it scale.
func BenchmarkAppend(b *testing.B) {
	events, err := workload.Generate(b.Context(), workload.Enriched, 6000)
	if err != nil {
		b.Fatal(err)
	}
	for _, c := range []struct{ level, fetch int }{{1, 750}, {4, 750}, {5, 750}, {6, 750}, {7, 750}, {9, 750}, {5, 10}} {
		b.Run(fmt.Sprintf("level=%d/fetch=%d", c.level, c.fetch), func(b *testing.B) {
			var units []record.Unit
			var size int
			for _, event := range events {
				units, size = append(units, record.Unit{Lines: []record.Line{{Data: event}}}), size+len(event)+1
			}
			buffer := batching.New(batching.Options{
				MaxBytes: 64 << 20, MaxDelay: time.Hour, Level: c.level, Parallelism: runtime.GOMAXPROCS(0), Now: time.Now,
			})
			var lanes, packed atomic.Int64
			drain := func() {
				for batch, _ := buffer.Take(); batch != nil; batch, _ = buffer.Take() {
					packed.Add(batch.Objects[0].Size())
					buffer.Release(batch)
				}
			}
			b.SetBytes(int64(size))
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				own := lane(strconv.FormatInt(lanes.Add(1), 10))
				for pb.Next() {
					for fetch := range slices.Chunk(units, c.fetch) {
						if err := buffer.Append(b.Context(), own, fetch); err != nil {
							b.Error(err)
						}
					}
					drain()
				}
			})
			buffer.Flush(nil, 0, batching.ReasonShutdown)
			drain()
			b.ReportMetric(float64(b.N*size)/float64(packed.Load()), "packs")
		})
	}
}
