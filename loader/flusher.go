package loader

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/internal/retry"
)

// Flusher empties a buffer, whatever fills it.
type Flusher struct {
	Buffer *batching.Buffer
	// Uploads is how many batches may be stored at once.
	Uploads int
	// Taken hears of each batch as it leaves the buffer.
	Taken func()
	// Store returns the positions that storing a batch has reached. Its error ends Run.
	Store func(context.Context, *batching.Batch) ([]batching.Mark, error)
	// Commit gets them once every earlier batch is stored too. The batch is then released.
	Commit func([]batching.Mark)
}

// Run stores batches, several at a time, and commits them strictly in order, until ctx ends.
func (f Flusher) Run(ctx context.Context) error {
	uploads, alive := errgroup.WithContext(ctx)
	slots := make(chan struct{}, max(f.Uploads, 1))
	previous := make(chan bool, 1) // whether every batch so far was committed
	previous <- true

	for {
		batch := f.next(alive, slots)
		if batch == nil {
			break
		}
		f.Taken()
		before, after := previous, make(chan bool, 1)
		previous = after
		uploads.Go(func() error {
			marks, err := f.Store(alive, batch)
			// A batch that was not stored stays in the buffer, and no later one is committed.
			committed := err == nil && <-before
			if committed {
				f.Commit(marks)
				f.Buffer.Release(batch)
				<-slots
			}
			after <- committed
			return err
		})
	}
	if err := uploads.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// next waits for a free slot, and only then for a batch: until it can be stored, a batch may as well grow.
func (f Flusher) next(ctx context.Context, slots chan<- struct{}) *batching.Batch {
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		changed := f.Buffer.Changed()
		batch, due := f.Buffer.Take()
		if batch != nil {
			return batch
		}
		var overdue <-chan time.Time
		if !due.IsZero() {
			overdue = retry.NewTimer(time.Until(due)).C
		}
		select {
		case <-changed:
		case <-overdue:
		case <-ctx.Done():
		}
	}
	return nil
}
