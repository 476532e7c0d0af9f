package iceberg_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/batching"
	"s3-loader/internal/container"
	"s3-loader/internal/enriched"
	"s3-loader/internal/record"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/maintain"
)

const defaultMaxBytes = 64 << 20

// usage gives the process's CPU time and, on Linux, its peak resident memory in MiB.
func usage() (time.Duration, float64) {
	var used syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), float64(used.Maxrss) / 1024
}

// BenchmarkCommits stores a small batch until 600 commits past the cap, with maintenance after every
// tenth, and logs the CPU time of a Store in each part of the run. Run it with -v -benchtime 1x.
func BenchmarkCommits(b *testing.B) {
	const part = 200
	for _, snapshots := range []int{100, 1000} {
		b.Run(fmt.Sprintf("maxSnapshots=%d", snapshots), func(b *testing.B) {
			container.Workload{MaxBytes: defaultMaxBytes, Tables: true}.TuneCollector(b.Context(), 0)
			commits := snapshots + 3*part
			for b.Loop() {
				l := newLake(b)
				r := l.replica(iceberg.Enriched)
				upkeep := maintain.New(l.Catalog, events, maintain.Options{
					Mode: maintain.Auto, TargetFileSize: 512 << 20, SnapshotMaxAge: 120 * time.Hour, MaxSnapshots: snapshots, OrphanMinAge: 72 * time.Hour,
				})
				var spent time.Duration
				for n := 1; n <= commits; n++ {
					next := batch("a", n, n)
					before, _ := usage()
					r.store(next)
					after, _ := usage()
					if spent += after - before; n%part == 0 {
						b.Logf("commits %d to %d: %d ms of CPU each", n-part+1, n, spent.Milliseconds()/part)
						spent = 0
					}
					if n%10 == 0 {
						must(upkeep.Round(b.Context()))
					}
				}
				l.wantEvents(ids("a", 1, commits))
			}
		})
	}
}

// fill appends lines until the batch is full or they run out.
func fill(b *testing.B, next func(n int) []byte) *batching.Batch {
	buffer := batching.New(batching.Options{MaxBytes: defaultMaxBytes, MaxDelay: time.Hour, Level: 1, Parallelism: 1, Now: time.Now, Index: true})
	for n := 1; ; n++ {
		if line := next(n); line == nil {
			buffer.Flush(nil, 0, batching.ReasonShutdown)
		} else {
			unit := record.Unit{After: position(n-1, 0), Position: position(n, 0), Arrival: arrival, Lines: []record.Line{{Data: line}}}
			check(b, buffer.Append(b.Context(), lane{shard: "a"}, []record.Unit{unit}))
		}
		if full, _ := buffer.Take(); full != nil {
			return full
		}
	}
}

// storeUnderLoad stores a batch while the process holds all else that a busy loader does: the rest
// of the buffer's 128 MiB, and 20 MiB of replies. The peak is the process's, so run one benchmark at a time.
// Beside starts any other work, and returns a function that waits for it.
func storeUnderLoad(b *testing.B, full *batching.Batch, beside func(*lake) (wait func())) {
	object := full.Objects[0]
	rest := bytes.Repeat([]byte{1}, 2*defaultMaxBytes-int(object.Size())+20<<20)
	for b.Loop() {
		l := newLake(b)
		r, wait := l.replica(iceberg.Enriched), beside(l)
		before, _ := usage()
		check(b, r.Store(b.Context(), full))
		after, _ := usage()
		wait()
		_, peak := usage()
		if r.Stats().Rows != int64(object.Lines) {
			b.Fatalf("stored %d rows of %d", r.Stats().Rows, object.Lines)
		}
		b.ReportMetric(peak, "peak-MiB")
		b.ReportMetric((after - before).Seconds(), "cpu-s")
		b.ReportMetric(float64(object.RawBytes)/1e6, "raw-MB")
		b.ReportMetric(float64(object.Lines), "rows")
		b.ReportMetric(float64(r.Stats().Files), "files")
		b.ReportMetric(float64(r.Stats().Bytes)/1e6, "parquet-MB")
	}
	runtime.KeepAlive(rest)
}

func nothing(*lake) func() { return func() {} }

// BenchmarkFullBatch stores the default maxBytes of the workload's events, spread evenly over 200 event names.
func BenchmarkFullBatch(b *testing.B) { storeUnderLoad(b, workload(b, even), nothing) }

func even(n int) int { return n % 200 }

// skewed gives two thirds of the events to 4 names, which fill their row groups while the others fill the waiting room.
func skewed(n int) int {
	if n%3 == 0 {
		return n / 3 % 200
	}
	return n % 4
}

// BenchmarkBesideCompaction stores a skewed batch while four copies of it in another table are being merged.
func BenchmarkBesideCompaction(b *testing.B) {
	full, other := workload(b, skewed), table.Identifier{"atomic", "other"}
	storeUnderLoad(b, full, func(l *lake) func() {
		filler := l.replica(iceberg.Enriched, partitionBy([]iceberg.PartitionField{}...), func(o *iceberg.Options) { o.Table = other })
		check(b, filler.Store(b.Context(), full))
		for range 3 {
			l.alter(other, func(tx *table.Transaction) error {
				return tx.AddDataFiles(b.Context(), []ice.DataFile{l.files(other)[0].File}, nil, table.WithoutDuplicateCheck())
			})
		}
		ctx, stop := context.WithCancel(b.Context())
		ended := make(chan error)
		go func() {
			_, err := maintain.New(l.Catalog, other, maintain.Options{}).Round(ctx)
			ended <- err
		}()
		// The merge runs for a while before the batch, and again after it.
		time.Sleep(3 * time.Second)
		return func() {
			time.Sleep(3 * time.Second)
			if stop(); !errors.Is(<-ended, context.Canceled) {
				b.Fatal("the merge did not outlast the batch")
			}
		}
	})
}

func workload(b *testing.B, nameOf func(n int) int) *batching.Batch {
	container.Workload{MaxBytes: defaultMaxBytes, Tables: true}.TuneCollector(b.Context(), 0)
	generator := exec.CommandContext(b.Context(), "python3", "../../test/workload/events.py", "enriched", "1000000")
	lines := bufio.NewScanner(must(generator.StdoutPipe()))
	check(b, generator.Start())
	eventName := slices.IndexFunc(enriched.Columns[:], func(c enriched.Column) bool { return c.Name == "event_name" })
	full := fill(b, func(n int) []byte {
		if !lines.Scan() {
			b.Fatal("the generator stopped early", lines.Err())
		}
		fields := bytes.Split(lines.Bytes(), []byte("\t"))
		fields[eventName] = fmt.Appendf(nil, "name_%d", nameOf(n))
		return bytes.Join(fields, []byte("\t"))
	})
	check(b, generator.Process.Kill())
	_ = generator.Wait() // reports the kill
	return full
}

// BenchmarkMillionPartitionValues stores a million events that each have a name of their own.
func BenchmarkMillionPartitionValues(b *testing.B) {
	container.Workload{MaxBytes: defaultMaxBytes, Tables: true}.TuneCollector(b.Context(), 0)
	template := event("e", "event_name", "name_%d")
	storeUnderLoad(b, fill(b, func(n int) []byte {
		if n > 1e6 {
			return nil
		}
		return fmt.Appendf(nil, string(template), n)
	}), nothing)
}
