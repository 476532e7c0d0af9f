package catalog

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxBatchWait bounds a batch's wait for a merge that is stuck on its storage. The batch is then written anyway.
	maxBatchWait = 5 * time.Second
	// leastMergeTurn keeps compaction moving while batches follow each other without a pause.
	leastMergeTurn = time.Second
	// A batch takes 1 from the semaphore, and a merge takes all of it.
	exclusive = math.MaxInt32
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
	t.waiting.Add(-1)
	if err == nil {
		defer t.room.Release(1)
	}
	return write()
}

// Merge runs write while no batch or other merge does. write must call pause often. If a batch is waiting,
// pause calls freeMemory, lets the batch go first, and returns once it is written.
func (t *Turns) Merge(ctx context.Context, write func(pause func(freeMemory func() error) error) error) error {
	if err := t.room.Acquire(ctx, exclusive); err != nil {
		return err
	}
	held := true
	since := time.Now()
	defer func() {
		if held {
			t.room.Release(exclusive)
		}
	}()
	return write(func(freeMemory func() error) error {
		if t.waiting.Load() == 0 || time.Since(since) < leastMergeTurn {
			return nil
		}
		if err := freeMemory(); err != nil {
			return err
		}
		t.room.Release(exclusive)
		err := t.room.Acquire(ctx, exclusive)
		held = err == nil
		since = time.Now()
		return err
	})
}
