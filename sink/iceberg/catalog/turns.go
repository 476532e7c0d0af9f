package catalog

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxBatchWait is for a merge that is stuck on its storage. The batch then goes ahead beside it.
	maxBatchWait = 5 * time.Second
	// leastMergeTurn keeps compaction moving while batches follow each other without a pause.
	leastMergeTurn = time.Second
	wholeTurn      = math.MaxInt32
)

// Turns keeps a merge from writing Parquet while a batch or another merge does, so that their memory does not add up.
type Turns struct {
	room    *semaphore.Weighted
	waiting atomic.Int64 // batches
}

// Turns is shared by the writers of all the catalog's tables.
func (c *Catalog) Turns() *Turns { return &c.turns }

// Batch runs write, after a short wait for any merge to give way.
func (t *Turns) Batch(ctx context.Context, write func() error) error {
	ctx, cancel := context.WithTimeout(ctx, maxBatchWait)
	defer cancel()
	t.waiting.Add(1)
	err := t.room.Acquire(ctx, 1)
	if t.waiting.Add(-1); err == nil {
		defer t.room.Release(1)
	}
	return write()
}

// Merge runs write in a turn of its own. Write calls pause often. If a batch is waiting, pause
// calls shed to free the merge's memory, and returns once the batch is written.
func (t *Turns) Merge(ctx context.Context, write func(pause func(shed func() error) error) error) error {
	if err := t.room.Acquire(ctx, wholeTurn); err != nil {
		return err
	}
	held, since := true, time.Now()
	defer func() {
		if held {
			t.room.Release(wholeTurn)
		}
	}()
	return write(func(shed func() error) error {
		if t.waiting.Load() == 0 || time.Since(since) < leastMergeTurn {
			return nil
		}
		if err := shed(); err != nil {
			return err
		}
		t.room.Release(wholeTurn)
		err := t.room.Acquire(ctx, wholeTurn)
		held, since = err == nil, time.Now()
		return err
	})
}
