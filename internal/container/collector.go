package container

import (
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// TuneCollector keeps garbage from adding much to what the workload holds, until ctx ends.
// It leaves the growth alone if GOGC is set, and the ceiling if GOMEMLIMIT is. A limit of 0 is none.
func (w Workload) TuneCollector(ctx context.Context, limit int64) {
	if !w.NeverIdle {
		debug.FreeOSMemory() // some libraries start by parsing megabytes
	}
	setsGrowth := os.Getenv("GOGC") == ""
	setsCeiling := os.Getenv("GOMEMLIMIT") == ""
	afterEachCollection(ctx, func() {
		heap := readHeap()
		if setsGrowth {
			debug.SetGCPercent(w.growth(heap, setsCeiling))
		}
		if setsCeiling {
			debug.SetMemoryLimit(w.Ceiling(heap, limit))
		}
	})
}

// Heap is the runtime's memory as a collection left it.
type Heap struct {
	// Held is what could not be given back: live objects, the gaps between them, stacks and bookkeeping.
	Held int64
	// Scanned is the part that has pointers, and so makes a collection's cost.
	Scanned int64
}

// growth is the percentage of new memory at which to collect.
func (w Workload) growth(heap Heap, hasCeiling bool) int {
	switch {
	case heap.Held < 32*mib && !w.NeverIdle:
		return 25 // a loader that holds so little makes little garbage
	case hasCeiling:
		return 100
	}
	// A user's limit is often the container's own, which leaves nothing for the binary and sockets.
	return 50
}

// Ceiling is the memory at which to collect. Garbage gets the room that a full buffer would take, so
// an outage hardly raises the peak. If more than that is held, the ceiling rises, or the collector would never rest.
func (w Workload) Ceiling(heap Heap, limit int64) int64 {
	// The runtime keeps 3% of a ceiling in reserve, and garbage needs room beyond that.
	ceiling := max(w.fullBytes(), heap.Held+heap.Held/32+max(heap.Scanned/2, heap.Held/16))
	if limit == 0 {
		limit = math.MaxInt64
	}
	return min(ceiling, limit-max(limit/10, outsideBytes))
}

// afterEachCollection calls do now, and after each collection until ctx ends.
func afterEachCollection(ctx context.Context, do func()) {
	if ctx.Err() == nil {
		do()
		// A pointer is never packed in with other small objects, which could keep it alive.
		runtime.AddCleanup(new(*byte), func(do func()) { afterEachCollection(ctx, do) }, do)
	}
}

func readHeap() Heap {
	samples := []metrics.Sample{
		{Name: "/gc/scan/total:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/mcache/inuse:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"},
		{Name: "/memory/classes/metadata/mspan/free:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
		{Name: "/memory/classes/profiling/buckets:bytes"},
		{Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(samples)
	heap := Heap{Scanned: int64(samples[0].Value.Uint64())}
	for _, sample := range samples[1:] {
		heap.Held += int64(sample.Value.Uint64())
	}
	return heap
}
