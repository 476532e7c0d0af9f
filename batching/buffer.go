// Package batching is the one buffer that all shards share. It compresses items as they are appended,
// on the appending goroutines, and hands out sealed batches in order. It knows nothing of what the items are.
package batching

import (
	"context"
	"slices"
	"sync"
	"time"

	"s3-loader/internal/pool"
	"s3-loader/internal/stream"
)

// Options sizes a Buffer.
type Options struct {
	// MaxBytes seals a batch by its compressed size. All batches together hold about twice as much.
	MaxBytes int64
	// MaxDelay seals a batch this long after its first record.
	MaxDelay time.Duration
	// MaxWork seals a batch by its items' Work, so that storing it takes a bounded time however well they pack.
	// All batches together hold about twice as much. Zero is no limit.
	MaxWork int64
	// Parts has one entry for each destination.
	Parts []PartOptions
	// Parallelism is how many goroutines may compress at once.
	Parallelism int
}

// Lane is one reader's unbroken sequence of records, such as a shard while its lease is held.
// Lanes are told apart with ==, and each appends in order.
type Lane interface {
	Shard() string
	Stream() stream.Identity
}

// Buffer is safe for concurrent use.
type Buffer struct {
	options     Options
	compressors *pool.Pool[*compressor]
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
		options:     options,
		compressors: pool.New(options.Parallelism, func() *compressor { return new(compressor) }),
		turn:        make(chan struct{}, 1),
		open:        newBatch(options),
		changed:     make(chan struct{}),
	}
}

// Append adds units in order, and blocks while the buffer is full. It keeps no reference to their
// bytes. If ctx ends first, some leading units may have been added, each of them whole.
func (b *Buffer) Append(ctx context.Context, lane Lane, units []Unit) error {
	return b.AppendThen(ctx, lane, units, func() {})
}

// AppendThen is Append that calls placed once the last unit has its place, and before it is compressed.
// Another goroutine may then append the lane's next units.
func (b *Buffer) AppendThen(ctx context.Context, lane Lane, units []Unit, placed func()) error {
	for len(units) > 0 {
		added, err := b.admit(ctx, lane, units)
		if err != nil {
			return err
		}
		last := &units[added.units-1]
		units = units[added.units:]
		if len(units) == 0 {
			placed()
		}
		b.compress(added.batch, added.runs)
		if last.Stash.inUse() {
			b.unstash(added.batch, added.mark, last)
		}
	}
	return nil
}

// unstash adds the items of the unit that sealed a batch, and compresses them as it goes. Take waits for it.
func (b *Buffer) unstash(batch *Batch, mark int, unit *Unit) {
	defer batch.compressing.Done()
	unit.Stash.drain(unit.Items, func(item *Item) {
		b.mu.Lock()
		batch.Parts[item.Part].borrow(mark, item)
		runs := batch.cut((*Part).cutFull)
		b.mu.Unlock()
		b.compress(batch, runs)
	})
	b.mu.Lock()
	runs := batch.cut((*Part).cutAll)
	b.mu.Unlock()
	b.compress(batch, runs)
}

// addition is how many units a batch took in, and the runs that their appender must compress.
type addition struct {
	batch *Batch
	mark  int // of the last unit
	units int
	runs  []*run
}

// admit waits until at least one unit fits.
func (b *Buffer) admit(ctx context.Context, lane Lane, units []Unit) (addition, error) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return addition{}, ctx.Err()
	}
	for ctx.Err() == nil {
		b.mu.Lock()
		if fitting := b.countFitting(units); fitting > 0 {
			added := b.add(lane, units[:fitting])
			b.mu.Unlock()
			return added, nil
		}
		open := b.open
		runs := open.cut((*Part).cutAll)
		changed := b.changed
		b.mu.Unlock()

		b.compress(open, runs)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return addition{}, ctx.Err()
}

// countFitting counts the leading units that may join the open batch. Bytes not yet compressed count in full.
// So however badly they compress, the batch passes MaxBytes by at most the slack, or by one record.
func (b *Buffer) countFitting(units []Unit) int {
	maxBytes := b.options.MaxBytes
	size := b.open.Size()
	uncompressed := b.open.uncompressed()
	target := min(maxBytes, 2*maxBytes-b.sealedBytes())
	if size >= target || b.effort(b.open) >= b.effortAllowed() {
		return 0
	}
	slack := max(maxBytes/128, min(32<<10, maxBytes/8))
	room := target + slack - size - uncompressed
	for i := range units {
		for _, item := range units[i].Items {
			room -= b.open.Parts[item.Part].rawSize(item.Data)
		}
		if room < 0 {
			if i == 0 && uncompressed == 0 {
				return 1
			}
			return i
		}
	}
	return len(units)
}

// effort measures the cost of storing a batch that its size does not show. A batch is full at 1.
func (b *Buffer) effort(batch *Batch) float64 {
	if b.options.MaxWork == 0 {
		return batch.crowding()
	}
	return max(batch.crowding(), float64(batch.work)/float64(b.options.MaxWork))
}

// effortAllowed is the most effort that the open batch may have. A drain must store all the batches, so together they get 2.
func (b *Buffer) effortAllowed() float64 {
	allowed := 2.0
	for _, batch := range b.sealed {
		allowed -= b.effort(batch)
	}
	return min(allowed, 1)
}

// add takes in at least one unit, and stops early at the effort allowed, or after a unit with a stash.
func (b *Buffer) add(lane Lane, units []Unit) addition {
	open := b.open
	if len(open.Marks) == 0 {
		open.due = time.Now().Add(b.options.MaxDelay)
		open.Reason = ReasonDelay
		b.notify()
	}
	added := addition{batch: open, mark: -1}
	allowed := b.effortAllowed()
	var stashed bool
	for added.units < len(units) && b.effort(open) < allowed && !stashed {
		added.mark = open.markFor(lane, &units[added.units], added.mark)
		open.borrow(added.mark, &units[added.units])
		stashed = units[added.units].Stash.inUse()
		added.units++
	}
	added.runs = open.cut((*Part).cutFull)
	if open.Size()+open.uncompressed() >= b.options.MaxBytes {
		// The batch may be full, and only compressing the rest can tell.
		added.runs = append(added.runs, open.cut((*Part).cutAll)...)
	}
	switch {
	case stashed:
		open.compressing.Add(1) // until unstash ends
		b.seal(ReasonSize)
	case open.crowding() >= 1:
		b.seal(ReasonCrowded)
	case b.effort(open) >= 1:
		b.seal(ReasonSize)
	}
	return added
}

func (b *Buffer) compress(batch *Batch, runs []*run) {
	for _, r := range runs {
		// A run that has been cut must be compressed, whatever has become of its appender.
		c, _ := b.compressors.Take(context.Background())
		c.compress(r)
		b.compressors.Return(c)

		b.mu.Lock()
		r.countAsCompressed()
		batch.compressing.Done()
		if batch == b.open && batch.uncompressed() == 0 && batch.Size() >= b.options.MaxBytes {
			b.seal(ReasonSize)
		}
		b.notify()
		b.mu.Unlock()
	}
}

func (b *Buffer) seal(reason Reason) {
	b.open.Reason = reason
	b.sealed = append(b.sealed, b.open)
	b.open = newBatch(b.options)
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
		if due := b.open.due; due.IsZero() || time.Now().Before(due) {
			b.mu.Unlock()
			return nil, due
		}
		b.seal(b.open.Reason)
	}
	batch := b.sealed[b.taken]
	b.taken++
	leftover := batch.cut((*Part).cutAll)
	b.mu.Unlock()

	b.compress(batch, leftover)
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
	due := time.Now().Add(within)
	if b.open.holds(lane) && due.Before(b.open.due) {
		b.open.due = due
		b.open.Reason = reason
		b.notify()
	}
}

// Wait returns once every batch that holds anything of lane has been released.
func (b *Buffer) Wait(ctx context.Context, lane Lane) error {
	holds := func(batch *Batch) bool { return batch.holds(lane) }
	for {
		b.mu.Lock()
		pending := holds(b.open) || slices.ContainsFunc(b.sealed, holds)
		changed := b.changed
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
		backlog.Oldest = stream.Earliest(backlog.Oldest, batch.oldest)
	}
	return backlog
}
