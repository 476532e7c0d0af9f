package container

import (
	"fmt"
	"sort"
)

const (
	mib = 1 << 20
	// outsideBytes is for what the Go runtime does not count: the executable's resident part, and sockets.
	outsideBytes = 48 * mib
	// workerBytes is what a worker keeps after compressed records, at the default decompression limits:
	// up to 10 MiB of unpacked records, 17 MiB for zstd's window, and 1 MiB for a compressor.
	workerBytes = 28 * mib
)

// ReadWindow is the bytes of Kinesis replies that may be in memory. It holds the largest reply.
func ReadWindow(maxBytes int64) int64 { return max(16*mib, maxBytes/4) }

// Workload is the settings that memory follows.
type Workload struct {
	// MaxBytes is batching.maxBytes.
	MaxBytes int64
	// Tables says whether any Iceberg table is loaded.
	Tables bool
	// NeverIdle says that the process ends with its work, so nothing is gained by keeping it small in between.
	NeverIdle bool
}

// fullBytes is what the Go runtime holds when all is full: the buffer's budget, the replies, and the program's own.
func (w Workload) fullBytes() int64 {
	size := 2*w.MaxBytes + ReadWindow(w.MaxBytes) + 16*mib
	if w.Tables {
		// Grouping rows again takes a share of the batch. Encoding Parquet and compacting get a fixed amount.
		size += w.MaxBytes/2 + 128*mib
	}
	return size
}

// spareBytes is the room for unpacking compressed records, and for many shards.
func (w Workload) spareBytes() int64 { return 3*ReadWindow(w.MaxBytes) + 64*mib }

// Need is the memory to allow.
func (w Workload) Need() int64 { return w.fullBytes() + w.spareBytes() + outsideBytes }

// Workers is how many of the wanted workers fit in Need. A worker unpacks and compresses one reply at a time.
func (w Workload) Workers(wanted int) int { return min(wanted, int(w.spareBytes()/workerBytes)) }

// Uploads is how many of the wanted batches may be stored at once. The buffer's budget covers their bytes,
// but not their connections.
func (w Workload) Uploads(wanted int) int { return min(wanted, 4*w.Workers(wanted)) }

// Fit refuses a MaxBytes that would get the process killed during the first S3 outage. A limit of 0 is none.
func (w Workload) Fit(limit int64) error {
	if limit == 0 || w.Need() <= limit {
		return nil
	}
	needMiB := (w.Need() + mib - 1) / mib
	remedy := fmt.Sprintf("raise the limit to %d MiB", needMiB)
	isTooMuch := func(n int) bool { return Workload{MaxBytes: int64(n+1) * mib, Tables: w.Tables}.Need() > limit }
	if fitsMiB := sort.Search(int(limit/mib), isTooMuch); fitsMiB > 0 {
		remedy += fmt.Sprintf(", or set batching.maxBytes to %dMiB or less", fitsMiB)
	}
	subject := fmt.Sprint("batching.maxBytes of ", w.MaxBytes)
	if w.Tables {
		subject += ", with a table,"
	}
	return fmt.Errorf("%s needs %d MiB of memory, and the container's limit is %d MiB; %s", subject, needMiB, limit/mib, remedy)
}
