package loader

import (
	"slices"
	"sync"
	"time"
)

// A drain estimates a batch's time from the latest maxTimings batches, unless the last of them is older than maxTimingAge.
const (
	maxTimings   = 4
	maxTimingAge = 5 * time.Minute
)

// drainClock judges whether a drain has time for another batch. It is safe for concurrent use.
type drainClock struct {
	mu sync.Mutex // guards the fields below
	// began and deadline are zero until the drain.
	began, deadline time.Time
	// took has the durations of batches that did not overlap, oldest first. lastEnd is when the last one ended.
	took    []time.Duration
	lastEnd time.Time
	refused bool
}

func (c *drainClock) begin(allowed time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.began = time.Now()
	c.deadline = c.began.Add(allowed)
}

// stored notes a batch whose first stage began at the given time, and whose last has just ended.
// paused is how long it gave way to other workers, which a drain does not do.
func (c *drainClock) stored(began time.Time, paused time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began.Before(c.lastEnd) {
		return // one outage would count twice
	}
	if len(c.took) == maxTimings {
		c.took = c.took[1:]
	}
	c.took = append(c.took, time.Since(began)-paused)
	c.lastEnd = time.Now()
}

// hasTime reports whether a batch that begins now is likely to end before the deadline. After one no, all answers are no.
func (c *drainClock) hasTime() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.began.IsZero() || len(c.took) == 0 || time.Since(c.lastEnd) > maxTimingAge {
		return true
	}
	// A slow batch may have met an outage that is over, or lost races that a stopping worker wins. So the fastest counts.
	expected := slices.Min(c.took)
	// An estimate that would give up nearly the whole drain counts only if it rests on all maxTimings batches.
	doubtful := len(c.took) < maxTimings && expected > c.deadline.Sub(c.began)*3/4
	if !doubtful && expected+expected/10 > time.Until(c.deadline) {
		c.refused = true
	}
	return !c.refused
}
