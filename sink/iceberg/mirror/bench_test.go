package mirror_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"testing"

	"s3-loader/internal/change"
)

// BenchmarkScatteredChanges merges 100,000 updates into 2 million rows. A profile has the label part=merge for that alone.
func BenchmarkScatteredChanges(b *testing.B) {
	const rows, changes = 2_000_000, 100_000
	r := newRig(b)
	r.folder = b.TempDir()
	r.catalog = r.open("")
	r.sink = r.newSink()
	r.restart()
	random := rand.New(rand.NewPCG(1, 2))
	clock := 0
	batch := func(op change.Op, idOf func(i int) int) (batch []change.Change) {
		for i := range changes {
			clock++
			batch = append(batch, at(clock, op, fmt.Sprintf(
				`{"id":%d,"customer":%d,"status":"paid","total":%d.25,"note":"note %x","at":"2026-03-04T10:00:00Z"}`,
				idOf(i), random.IntN(100_000), random.IntN(1000), random.Uint64())))
		}
		return batch
	}
	for first := 0; first < rows; first += changes {
		r.send(batch(change.Load, func(i int) int { return first + i })...)
	}
	pprof.Do(b.Context(), pprof.Labels("part", "load"), func(context.Context) { r.merge() })
	for b.Loop() {
		b.StopTimer()
		r.send(batch(change.Update, func(int) int { return random.IntN(rows) })...)
		b.StartTimer()
		pprof.Do(b.Context(), pprof.Labels("part", "merge"), func(context.Context) { r.merge() })
	}
}
