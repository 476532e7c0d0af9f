package container

import (
	"fmt"
	"sort"
)

const mib = 1 << 20

// ReadWindow is the bytes of Kinesis replies that may be in memory. It holds the largest reply.
func ReadWindow(maxBytes int64) int64 { return max(16*mib, maxBytes/4) }

// Workload is the settings that memory follows.
type Workload struct {
	// MaxBytes is batching.maxBytes.
	MaxBytes int64
	// Tables says whether any Iceberg table is loaded.
	Tables bool
}

// usual is what the Go runtime holds when all is full: the buffer's budget, the replies, and the program's own.
func (w Workload) usual() int64 {
	size := 2*w.MaxBytes + ReadWindow(w.MaxBytes) + 32*mib
	if w.Tables {
		// Sorting by partition takes a share of the batch. Encoding Parquet and compacting take what they take.
		size += w.MaxBytes/2 + 128*mib
	}
	return size
}

// Need is the memory to allow. It adds room for the binary, for many shards, and for one large compressed record.
func (w Workload) Need() int64 { return w.usual() + 3*ReadWindow(w.MaxBytes) + 96*mib }

// Fit refuses a MaxBytes that would get the process killed during the first S3 outage. A limit of 0 is none.
func (w Workload) Fit(limit int64) error {
	if limit == 0 || w.Need() <= limit {
		return nil
	}
	needMiB := (w.Need() + mib - 1) / mib
	remedy := fmt.Sprintf("raise the limit to %d MiB", needMiB)
	if fitsMiB := sort.Search(int(limit/mib), func(n int) bool { return Workload{int64(n+1) * mib, w.Tables}.Need() > limit }); fitsMiB > 0 {
		remedy += fmt.Sprintf(", or set batching.maxBytes to %dMiB or less", fitsMiB)
	}
	subject := fmt.Sprint("batching.maxBytes of ", w.MaxBytes)
	if w.Tables {
		subject += ", with a table,"
	}
	return fmt.Errorf("%s needs %d MiB of memory, and the container's limit is %d MiB; %s", subject, needMiB, limit/mib, remedy)
}
