package mirror

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A merge's memory follows how much it reads. So merges queue by that size, and none waits behind a far longer one.
const (
	smallBytes, mediumBytes = 1 << 20, 32 << 20
	// maxSmall merges run at once, beside one of medium size and one large one.
	maxSmall = 3
	// A small merge that is slow is waiting for something, or looking through a large mirror. Up to maxSlow of those make way.
	slowAfter = 15 * time.Second
	maxSlow   = 16
)

// turns are shared by all the mirrors.
type turns struct{ small, slow, medium, large *semaphore.Weighted }

func newTurns() turns {
	return turns{
		small: semaphore.NewWeighted(maxSmall), slow: semaphore.NewWeighted(maxSlow),
		medium: semaphore.NewWeighted(1), large: semaphore.NewWeighted(1),
	}
}

// turn is one merge's place in those.
type turn struct {
	turns
	// memory is Options.SortMemory.
	memory int

	mu   sync.Mutex // guards held, which a timer may change
	held *semaphore.Weighted
}

// takeTurn waits for the turn of a small merge. The caller must end it.
func (m *Mirrors) takeTurn(ctx context.Context) (*turn, error) {
	t := &turn{turns: m.turns, memory: m.opts.SortMemory}
	if err := t.take(ctx, t.small); err != nil {
		return nil, err
	}
	time.AfterFunc(slowAfter, t.makeWay)
	return t, nil
}

func (t *turn) take(ctx context.Context, queue *semaphore.Weighted) error {
	if err := queue.Acquire(ctx, 1); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held = queue
	return nil
}

func (t *turn) makeWay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held == t.small && t.slow.TryAcquire(1) {
		t.small.Release(1)
		t.held = t.slow
	}
}

func (t *turn) holds(queue *semaphore.Weighted) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held == queue
}

// fit waits for the turn of a merge that reads so many bytes, unless it has that or a larger one.
func (t *turn) fit(ctx context.Context, bytes int64) error {
	queue := t.large
	if bytes <= mediumBytes {
		queue = t.medium
	}
	if bytes <= smallBytes || t.holds(queue) || t.holds(t.large) {
		return nil
	}
	t.end()
	return t.take(ctx, queue)
}

// sortMemory is all of it only for a merge of medium size. A small one needs no more, and a large one spills anyway.
func (t *turn) sortMemory() int {
	if t.holds(t.medium) {
		return t.memory
	}
	return t.memory / 3
}

// end may be called again.
func (t *turn) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil {
		t.held.Release(1)
		t.held = nil
	}
}
