package loader

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/internal/retry"
	"s3-loader/sink"
)

// errNoTime is for a batch that the drain does not begin. If it were stored in part, the next owner would repeat that part.
var errNoTime = errors.New("the drain has no time for another batch")

// flusher empties a pipeline's buffer.
type flusher struct {
	*Pipeline
	source Source
	drain  drainClock
}

// run stores batches, several at a time, and commits them strictly in order, until ctx ends or the drain has no time left.
func (f *flusher) run(ctx context.Context) error {
	atOnce := max(f.Uploads, 1)
	if f.Plan.needsOrder() {
		atOnce = 1
	}
	uploads, alive := errgroup.WithContext(ctx)
	slots := make(chan struct{}, atOnce)
	previous := make(chan bool, 1) // whether every batch so far was committed
	previous <- true

	for {
		batch := f.next(alive, slots)
		if batch == nil {
			break
		}
		if source, isStream := f.source.(streamSource); isStream {
			source.SetPrevious(batch)
		}
		before := previous
		after := make(chan bool, 1)
		previous = after
		uploads.Go(func() error {
			marks, err := f.store(alive, batch)
			if errors.Is(err, errNoTime) {
				<-before // returning the error would cut the earlier batches short
			}
			// A batch that was not stored stays in the buffer, and no later one is committed.
			committed := err == nil && <-before
			if committed {
				f.source.Commit(marks)
				f.Buffer.Release(batch)
				<-slots
			}
			after <- committed
			return err
		})
	}
	err := uploads.Wait()
	if errors.Is(err, errNoTime) {
		f.Log.Warn("storing is too slow for another batch to end within shutdownTimeout, so none is begun")
	} else if ctx.Err() == nil {
		return err
	}
	return nil // the source reports what is left unstored
}

// next waits for a free slot, and only then for a batch: until it can be stored, a batch may as well grow.
func (f *flusher) next(ctx context.Context, slots chan<- struct{}) *batching.Batch {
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

// store returns the positions that storing a batch has reached.
func (f *flusher) store(ctx context.Context, batch *batching.Batch) ([]batching.Mark, error) {
	batch, err := f.source.Confirm(ctx, batch)
	if err != nil {
		return nil, err
	}
	if batch.Size() == 0 {
		return batch.Marks, f.Plan.store(ctx, batch)
	}
	began := time.Now()
	if err := f.Plan.stage(ctx, batch); err != nil {
		return nil, err
	}
	if f.Plan.canRepeat() && !f.drain.hasTime() {
		return nil, errNoTime
	}
	staged := time.Now()
	ctx, pauses := sink.TimingPauses(ctx)
	if source, isStream := f.source.(streamSource); isStream {
		batch, err = source.Store(ctx, batch)
	} else {
		err = f.Plan.store(ctx, batch)
	}
	if err != nil {
		return nil, err
	}
	f.drain.stored(staged, pauses.Total())
	f.source.Stored(batch, time.Since(began))
	return batch.Marks, nil
}
