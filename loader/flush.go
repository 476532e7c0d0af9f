package loader

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/checkpoint"
)

// flush stores batches, several at a time, and commits them strictly in order, until ctx ends.
func (l *Loader) flush(ctx context.Context) error {
	uploads, alive := errgroup.WithContext(ctx)
	slots := make(chan struct{}, max(l.options.Uploads, 1))
	previous := make(chan bool, 1) // whether every batch so far was committed
	previous <- true

	for {
		batch := l.next(alive, slots)
		if batch == nil {
			break
		}
		l.locked(func() { l.storing = append(l.storing, time.Now()) })
		before, after := previous, make(chan bool, 1)
		previous = after
		uploads.Go(func() error {
			marks, err := l.store(alive, batch)
			// A batch that was not stored stays in the buffer, and no later one is committed.
			committed := err == nil && <-before
			if committed {
				l.commit(batch, marks)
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
func (l *Loader) next(ctx context.Context, slots chan<- struct{}) *batching.Batch {
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		changed := l.options.Buffer.Changed()
		batch, due := l.options.Buffer.Take()
		if batch != nil {
			return batch
		}
		if timer.Stop(); !due.IsZero() {
			timer.Reset(time.Until(due))
		}
		select {
		case <-changed:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return nil
}

// store sends a batch to every sink, and returns the positions that this reaches. It leaves out the
// records of leases that other workers have taken, since those will load them.
func (l *Loader) store(ctx context.Context, batch *batching.Batch) ([]batching.Mark, error) {
	var taken []batching.Lane
	for _, mark := range batch.Marks {
		switch err := mark.Lane.(*shard).Confirm(ctx); {
		case errors.Is(err, checkpoint.ErrTaken):
			taken = append(taken, mark.Lane)
		case err != nil:
			return nil, err
		}
	}
	if len(taken) > 0 {
		l.options.Log.Info("leaving the buffered records of lost leases to their new owners", zap.Int("shards", len(taken)))
		var err error
		if batch, err = l.options.Buffer.Without(batch, taken); err != nil {
			return nil, err
		}
	}

	// A table must hear of a batch with no lines too, or its positions would have a hole.
	began := time.Now()
	for _, destination := range l.options.Sinks {
		if err := destination.Store(ctx, batch); err != nil {
			return nil, err
		}
	}
	if len(batch.Objects) > 0 {
		took := time.Since(began)
		l.options.Observer.Flushed(batch, took)
		l.logStored(batch, took)
	}
	return batch.Marks, nil
}

func (l *Loader) commit(batch *batching.Batch, marks []batching.Mark) {
	l.locked(func() {
		l.storing = l.storing[1:]
		for _, mark := range marks {
			s := mark.Lane.(*shard)
			s.Advance(mark.Position)
			s.status.Stored = mark.Position
		}
	})
	// This lets a draining shard release its lease, so it must follow Advance.
	l.options.Buffer.Release(batch)
}

func (l *Loader) logStored(batch *batching.Batch, took time.Duration) {
	var good, bad int
	var bytes int64
	for _, object := range batch.Objects {
		if bytes += object.Size(); object.Group.Bad {
			bad += object.Lines
		} else {
			good += object.Lines
		}
	}
	l.options.Log.Info("stored a batch", zap.String("reason", string(batch.Reason)), zap.Int("records", good), zap.Int("badRows", bad),
		zap.Int64("bytes", bytes), zap.Int("shards", len(batch.Marks)), zap.Duration("took", took))
}
