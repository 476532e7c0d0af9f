package container_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"testing/fstest"

	"s3-loader/internal/container"
)

const mib = 1 << 20

func TestMemoryLimit(t *testing.T) {
	const none = "9223372036854771712\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no cgroups":   {nil, 0},
		"v2 unlimited": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 0},
		"v2 pod":       {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "536870912\n"}, 512 * mib},
		"v2 with a lower limit above": {map[string]string{
			"proc/self/cgroup":                  "0::/task/app\n",
			"sys/fs/cgroup/task/app/memory.max": "1073741824\n", "sys/fs/cgroup/task/memory.max": "536870912\n",
		}, 512 * mib},
		"v1 unlimited": {map[string]string{"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": none}, 0},
		"v1 mounted at the top": {map[string]string{
			"proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "268435456\n",
		}, 256 * mib},
		"v1 with only a task limit": {map[string]string{
			"proc/self/cgroup": "4:memory:/ecs/task/1\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": none,
			"sys/fs/cgroup/memory/memory.stat": "cache 0\nhierarchical_memory_limit 536870912\nhierarchical_memsw_limit 1073741824\n",
		}, 512 * mib},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := container.MemoryLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestMaxBytesThatCannotFitIsRefusedWithTheFigures(t *testing.T) {
	const problem = "batching.maxBytes of 67108864 needs 320 MiB of memory, and the container's limit is "
	for limit, want := range map[int64]string{
		0:         "<nil>",
		320 * mib: "<nil>",
		256 * mib: problem + "256 MiB; raise the limit to 320 MiB, or set batching.maxBytes to 32MiB or less",
		128 * mib: problem + "128 MiB; raise the limit to 320 MiB",
	} {
		if got := fmt.Sprint(container.Workload{MaxBytes: 64 * mib}.Fit(limit)); got != want {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}
}

func TestTablesNeedMoreButFit512MiBAtTheDefault(t *testing.T) {
	const refusal = "batching.maxBytes of 67108864, with a table, needs 480 MiB of memory, and the container's limit is 400 MiB; " +
		"raise the limit to 480 MiB, or set batching.maxBytes to 32MiB or less"
	for limit, want := range map[int64]string{512 * mib: "<nil>", 400 * mib: refusal} {
		if got := fmt.Sprint(container.Workload{MaxBytes: 64 * mib, Tables: true}.Fit(limit)); got != want {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}
}

func TestWorkersAndUploadsFollowMaxBytesAndNotTheCPUs(t *testing.T) {
	for _, c := range []struct{ maxMiB, wanted, workers, uploads int }{
		{64, 1, 1, 1}, {64, 2, 2, 2}, {64, 8, 4, 8}, {64, 64, 4, 16}, {1, 64, 4, 16}, {128, 64, 5, 20}, {256, 64, 9, 36},
	} {
		workload := container.Workload{MaxBytes: int64(c.maxMiB) * mib}
		workers, uploads := workload.Workers(c.wanted), workload.Uploads(c.wanted)
		if workers != c.workers || uploads != c.uploads {
			t.Errorf("%+v: got %d workers and %d uploads", c, workers, uploads)
		}
	}
}

func TestTheCeilingFollowsMaxBytesAndGivesWayToWhatIsHeld(t *testing.T) {
	objects, tables := container.Workload{MaxBytes: 64 * mib}, container.Workload{MaxBytes: 64 * mib, Tables: true}
	small, large := container.Heap{Held: 20 * mib, Scanned: 10 * mib}, container.Heap{Held: 320 * mib, Scanned: 40 * mib}
	for name, c := range map[string]struct{ got, wantMiB int64 }{
		"objects":                     {objects.Ceiling(small, 0), 160},
		"objects with room to spare":  {objects.Ceiling(small, 4096*mib), 160},
		"tables":                      {tables.Ceiling(small, 0), 320},
		"more held, all of it bytes":  {objects.Ceiling(container.Heap{Held: 320 * mib}, 0), 350},
		"more held, with many shards": {objects.Ceiling(container.Heap{Held: 320 * mib, Scanned: 100 * mib}, 0), 380},
		"more held, near the limit":   {objects.Ceiling(large, 384*mib), 336},
	} {
		if c.got != c.wantMiB*mib {
			t.Errorf("%s: got %d MiB, want %d", name, c.got/mib, c.wantMiB)
		}
	}
}

func TestTheCollectorFollowsTheHeapUnlessTheUserSetsALimit(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(2000 * mib))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	workload := container.Workload{MaxBytes: mib}
	want := func(leastMiB, mostMiB, wantGrowth uint64) {
		t.Helper()
		for collections := 0; ; collections++ {
			settings := []metrics.Sample{{Name: "/gc/gomemlimit:bytes"}, {Name: "/gc/gogc:percent"}}
			metrics.Read(settings)
			limit, growth := settings[0].Value.Uint64()/mib, settings[1].Value.Uint64()
			if leastMiB <= limit && limit <= mostMiB && growth == wantGrowth {
				return
			}
			if collections == 1000 {
				t.Fatalf("the limit is %d MiB and growth %d%%, want %d to %d and %d%%", limit, growth, leastMiB, mostMiB, wantGrowth)
			}
			runtime.GC()
		}
	}

	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "2000MiB")
	held := make([]byte, 100*mib)
	runtime.GC()
	overridden, stopOverridden := context.WithCancel(ctx)
	workload.TuneCollector(overridden, 1000*mib)
	stopOverridden()
	want(2000, 2000, 50)
	runtime.KeepAlive(held)

	t.Setenv("GOMEMLIMIT", "")
	loading, stopLoading := context.WithCancel(ctx)
	container.Workload{MaxBytes: mib, NeverIdle: true}.TuneCollector(loading, 1000*mib)
	want(34, 34, 100)
	stopLoading()

	workload.TuneCollector(ctx, 1000*mib)
	want(34, 34, 25)
	held = make([]byte, 100*mib)
	want(109, 135, 100)
	runtime.KeepAlive(held)
	want(34, 34, 25)
}
