// Package batching is the one buffer that all shards share. It gzips lines as they are appended,
// on the appending goroutines, and hands out sealed batches in order.
package batching

import (
	"context"
	"slices"
	"sync"
	"time"

	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

// Options sizes a Buffer.
type Options struct {
	// MaxBytes seals a batch by its compressed size. All batches together hold about twice as much.
	MaxBytes int64
	// MaxDelay seals a batch this long after its first record.
	MaxDelay time.Duration
	// Level is the gzip level, from 1 to 9.
	Level int
	// Parallelism is how many goroutines may compress at once.
	Parallelism int
	// Index keeps each line's position for Object.Entries, within the same memory budget.
	Index bool
	Now   func() time.Time
}

// Lane is one tenure of one shard. Lanes are told apart with ==, and each appends in order.
type Lane interface {
	Shard() string
	Stream() stream.Identity
}

// Buffer is safe for concurrent use.
type Buffer struct {
	options   Options
	deflaters *deflaters
	// turn admits one appender at a time, in order of arrival, so that small appends cannot
	// starve a large record that waits for the batch's exact size.
	turn chan struct{}

	mu      sync.Mutex // guards the fields below and the open batch; never held while compressing
	open    *Batch
	sealed  []*Batch // until released, oldest first
	taken   int      // how many of sealed have been handed out
	changed chan struct{}
}

// New returns an empty buffer.
func New(options Options) *Buffer {
	return &Buffer{
		options:   options,
		deflaters: newDeflaters(options.Level, options.Parallelism),
		turn:      make(chan struct{}, 1),
		open:      newBatch(options.Index),
		changed:   make(chan struct{}),
	}
}

// Append adds units in order, and blocks while the buffer is full. It keeps no reference to their
// bytes. If ctx ends first, some leading units may have been added, each of them whole.
func (b *Buffer) Append(ctx context.Context, lane Lane, units []record.Unit) error {
	for len(units) > 0 {
		admitted, runs, err := b.admit(ctx, lane, units)
		if err != nil {
			return err
		}
		b.compress(runs)
		units = units[admitted:]
	}
	return nil
}

// admit waits until at least one unit fits, and returns the runs that the caller must compress.
func (b *Buffer) admit(ctx context.Context, lane Lane, units []record.Unit) (int, []*run, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return 0, nil, ctx.Err()
	}
	for ctx.Err() == nil {
		b.mu.Lock()
		if admitted := b.fitting(units); admitted > 0 {
			runs := b.add(lane, units[:admitted])
			b.mu.Unlock()
			return admitted, runs, nil
		}
		runs, changed := b.open.cutAll(), b.changed
		b.mu.Unlock()

		b.compress(runs)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return 0, nil, ctx.Err()
}

// fitting counts the leading units that may join the open batch. Bytes not yet compressed count in
// full, so however they pack, the batch ends within the slack of MaxBytes, or one record past it.
func (b *Buffer) fitting(units []record.Unit) int {
	maxBytes, open := b.options.MaxBytes, b.open
	target := min(maxBytes, 2*maxBytes-b.sealedBytes()-open.indexBytes)
	if open.size >= target {
		return 0
	}
	slack := max(maxBytes/128, min(32<<10, maxBytes/8))
	room := target + slack - open.size - open.uncompressed
	for i, unit := range units {
		for _, line := range unit.Lines {
			room -= int64(len(line.Data)) + 1
		}
		if room < 0 {
			if i == 0 && open.uncompressed == 0 {
				return 1
			}
			return i
		}
	}
	return len(units)
}

func (b *Buffer) add(lane Lane, units []record.Unit) []*run {
	open := b.open
	if len(open.Marks) == 0 {
		open.due, open.Reason = b.options.Now().Add(b.options.MaxDelay), ReasonDelay
		b.notify()
	}
	runs := open.add(lane, units)
	if open.size+open.uncompressed >= b.options.MaxBytes {
		// The batch may be full, and only compressing the rest can tell.
		runs = append(runs, open.cutAll()...)
	}
	if open.crowded() || open.indexBytes >= b.options.MaxBytes {
		b.seal(ReasonCrowded)
	}
	return runs
}

func (b *Buffer) compress(runs []*run) {
	for _, r := range runs {
		b.deflaters.compress(r)

		b.mu.Lock()
		r.batch.settle(r)
		if r.batch == b.open && b.open.uncompressed == 0 && b.open.size >= b.options.MaxBytes {
			b.seal(ReasonSize)
		}
		b.notify()
		b.mu.Unlock()
	}
}

func (b *Buffer) seal(reason Reason) {
	batch := b.open
	batch.Reason, batch.leftover = reason, batch.cutAll()
	b.sealed, b.open = append(b.sealed, batch), newBatch(b.options.Index)
	b.notify()
}

func (b *Buffer) sealedBytes() (total int64) {
	for _, batch := range b.sealed {
		total += batch.memory()
	}
	return total
}

func (b *Buffer) notify() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// Changed returns a channel that is closed once Take's answer may differ. Get it before calling Take.
func (b *Buffer) Changed() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}

// Take returns the oldest batch that is full or due, which the caller must Release. Otherwise it
// returns when the open batch falls due, or zero if that is empty. A due batch stays open until it
// is taken, so a slow sink gets a few large objects and not many small ones.
func (b *Buffer) Take() (*Batch, time.Time) {
	b.mu.Lock()
	if b.taken == len(b.sealed) {
		if due := b.open.due; due.IsZero() || b.options.Now().Before(due) {
			b.mu.Unlock()
			return nil, due
		}
		b.seal(b.open.Reason)
	}
	batch := b.sealed[b.taken]
	b.taken++
	b.mu.Unlock()

	b.compress(batch.leftover)
	batch.compressing.Wait()
	batch.finish()
	return batch, time.Time{}
}

// Release frees a taken batch's share of the memory budget.
func (b *Buffer) Release(batch *Batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.Index(b.sealed, batch)
	b.sealed = slices.Delete(b.sealed, at, at+1)
	b.taken--
	b.notify()
}

// Flush makes the open batch due within the given time, if it holds anything of lane. A nil lane
// stands for all of them. Lanes that ask within that time share one flush.
func (b *Buffer) Flush(lane Lane, within time.Duration, reason Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if due := b.options.Now().Add(within); b.open.holds(lane) && due.Before(b.open.due) {
		b.open.due, b.open.Reason = due, reason
		b.notify()
	}
}

// Wait returns once every batch that holds anything of lane has been released.
func (b *Buffer) Wait(ctx context.Context, lane Lane) error {
	holds := func(batch *Batch) bool { return batch.holds(lane) }
	for {
		b.mu.Lock()
		pending, changed := holds(b.open) || slices.ContainsFunc(b.sealed, holds), b.changed
		b.mu.Unlock()
		if !pending {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Backlog is what the buffer holds that is not yet stored.
type Backlog struct {
	Bytes int64
	// Oldest is the earliest Kinesis arrival time, or zero if the buffer is empty.
	Oldest time.Time
}

// Backlog covers the open batch and those that are queued or being stored.
func (b *Buffer) Backlog() Backlog {
	b.mu.Lock()
	defer b.mu.Unlock()
	backlog := Backlog{Bytes: b.open.memory() + b.sealedBytes(), Oldest: b.open.oldest}
	for _, batch := range b.sealed {
		backlog.Oldest = earlier(backlog.Oldest, batch.oldest)
	}
	return backlog
}

// earlier takes the zero time to mean "none".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
