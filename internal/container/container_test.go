package container_test

import (
	"fmt"
	"runtime/debug"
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

func TestCollectorFollowsTheLimitUnlessTheUserSetsIt(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(2000 * mib))
	for _, c := range []struct {
		variable string
		want     int64
	}{{"2000MiB", 2000 * mib}, {"", 900 * mib}} {
		t.Setenv("GOMEMLIMIT", c.variable)
		container.TuneCollector(1000 * mib)
		if got := debug.SetMemoryLimit(-1); got != c.want {
			t.Errorf("GOMEMLIMIT=%q: the limit is %d, want %d", c.variable, got, c.want)
		}
	}
}
