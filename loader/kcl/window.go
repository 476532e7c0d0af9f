package kcl

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// window shares out a number of bytes, first come first served.
type window struct {
	size int64
	free *semaphore.Weighted
}

func newWindow(size int64) *window { return &window{size: size, free: semaphore.NewWeighted(size)} }

// take waits for room, or for the whole window if bytes is larger. It gives up when wait ends.
// The room is given back when release is called or lifetime ends, whichever is first.
func (w *window) take(wait, lifetime context.Context, bytes int64) (release func(), err error) {
	bytes = min(bytes, w.size)
	if err := w.free.Acquire(wait, bytes); err != nil {
		return nil, err
	}
	return w.lend(lifetime, bytes), nil
}

// awaitRoom is take, but leaves the room free.
func (w *window) awaitRoom(wait context.Context, bytes int64) error {
	release, err := w.take(wait, wait, bytes)
	if err == nil {
		release()
	}
	return err
}

// tryTake is take, if there is room at once and nobody waits for it.
func (w *window) tryTake(lifetime context.Context, bytes int64) (release func(), taken bool) {
	if !w.free.TryAcquire(bytes) {
		return nil, false
	}
	return w.lend(lifetime, bytes), true
}

func (w *window) lend(lifetime context.Context, bytes int64) (release func()) {
	giveBack := sync.OnceFunc(func() { w.free.Release(bytes) })
	stop := context.AfterFunc(lifetime, giveBack)
	return func() { stop(); giveBack() }
}
