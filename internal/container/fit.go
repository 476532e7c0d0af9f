package container

import (
	"fmt"
	"os"
	"runtime/debug"
	"sort"
)

const mib = 1 << 20

// ReadWindow is the bytes of Kinesis replies that may be in memory. It holds the largest reply.
func ReadWindow(maxBytes int64) int64 { return max(16*mib, maxBytes/4) }

// Need is the memory to allow for a batching.maxBytes: the buffer's budget, the replies and the
// copies that decoding makes of them, and room for the program and one large compressed record.
func Need(maxBytes int64) int64 { return 2*maxBytes + 4*ReadWindow(maxBytes) + 128*mib }

// Fit refuses a maxBytes that would get the process killed during the first S3 outage. A limit of 0 is none.
func Fit(maxBytes, limit int64) error {
	if limit == 0 || Need(maxBytes) <= limit {
		return nil
	}
	needMiB := (Need(maxBytes) + mib - 1) / mib
	remedy := fmt.Sprintf("raise the limit to %d MiB", needMiB)
	if fitsMiB := sort.Search(int(limit/mib), func(n int) bool { return Need(int64(n+1)*mib) > limit }); fitsMiB > 0 {
		remedy += fmt.Sprintf(", or set batching.maxBytes to %dMiB or less", fitsMiB)
	}
	return fmt.Errorf("batching.maxBytes of %d needs %d MiB of memory, and the container's limit is %d MiB; %s", maxBytes, needMiB, limit/mib, remedy)
}

// TuneCollector keeps garbage within the limit, unless GOGC or GOMEMLIMIT says otherwise.
func TuneCollector(limit int64) {
	// The heap is mostly bytes with no pointers, which are cheap to collect often.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// The rest is for what the runtime does not count: the binary, and sockets.
	if os.Getenv("GOMEMLIMIT") == "" && limit > 0 {
		debug.SetMemoryLimit(limit - max(limit/10, 48*mib))
	}
}
