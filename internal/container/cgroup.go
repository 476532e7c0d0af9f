// Package container fits the process to the memory that its cgroup allows. The Go runtime already
// does so for CPUs.
package container

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A limit at or above unlimited means none: cgroup v1 writes "none" as nearly the largest int64.
const unlimited = 1 << 60

// MemoryLimit is the lowest limit on this process's cgroup and those above it, or 0 if there is
// none. root is the file system's root.
func MemoryLimit(root fs.FS) int64 {
	// No such file means no cgroups, as on macOS.
	membership, _ := fs.ReadFile(root, "proc/self/cgroup")
	var limits []int64
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		var mount, file string
		switch {
		case len(fields) < 3:
			continue
		case fields[1] == "":
			mount, file = "sys/fs/cgroup", "memory.max"
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		default:
			continue
		}
		// A container often sees only its own part of the tree, mounted at the top.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			limits = append(limits, readNumber(root, path.Join(mount, group, file), ""))
			// Cgroup v1 also tells of a limit from above what the container can see. ECS sets a task's there.
			limits = append(limits, readNumber(root, path.Join(mount, group, "memory.stat"), "hierarchical_memory_limit "))
			if group == "/" {
				break
			}
		}
	}
	limits = slices.DeleteFunc(limits, func(limit int64) bool { return limit <= 0 || limit >= unlimited })
	if len(limits) == 0 {
		return 0
	}
	return slices.Min(limits)
}

// readNumber reads the rest of the line after label. It is 0 for a missing file, and for cgroup v2's "max".
func readNumber(root fs.FS, name, label string) int64 {
	text, _ := fs.ReadFile(root, name)
	_, rest, _ := strings.Cut(string(text), label)
	value, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	return n
}
