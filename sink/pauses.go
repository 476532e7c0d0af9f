package sink

import (
	"context"
	"sync"
	"time"
)

// Pauses times the waits in a Store that a stopping worker leaves out. Waits that overlap count once.
type Pauses struct {
	mu sync.Mutex // guards the fields below
	// open counts the waits under way, and since is when the first of them began.
	open  int
	since time.Time
	total time.Duration
}

type pausesKey struct{}

// TimingPauses returns a context for Store, and the Pauses that are made under it.
func TimingPauses(ctx context.Context) (context.Context, *Pauses) {
	p := &Pauses{}
	return context.WithValue(ctx, pausesKey{}, p), p
}

// BeginPause notes such a wait, if ctx times them.
func BeginPause(ctx context.Context) (end func()) {
	p, isTimed := ctx.Value(pausesKey{}).(*Pauses)
	if !isTimed {
		return func() {}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open++; p.open == 1 {
		p.since = time.Now()
	}
	return p.end
}

func (p *Pauses) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open--; p.open == 0 {
		p.total += time.Since(p.since)
	}
}

// Total is of the waits that have ended.
func (p *Pauses) Total() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}
