package registry

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"time"
)

const (
	maxCanaries = 4
	// If a host has fewer than enoughCanaries, they may all have been deleted.
	// So their absence counts as an outage for no longer than maxOutage.
	enoughCanaries = 3
	maxOutage      = time.Hour
	// After maxQuiet with no lookup, that time starts again, as the host may have been up meanwhile.
	maxQuiet = 5 * time.Minute
)

var errLacksAll = errors.New("it lacks schemas that it served before, so it counts as down; if they were deleted on purpose, restart the loader")

// canaries are the paths of schemas that a host has served. Asking for one again tells whether a schema is really
// missing, or the host answers "not found" to everything, as an ingress with no backend does.
type canaries struct {
	mu sync.Mutex // guards the fields below
	// paths are of different schemas, since a schema's versions are deleted together. The last one served is first.
	paths      []string
	lastServed time.Time
	// firstFailure and lastFailure are the first and the last lookup in a row for which the host served no canary.
	firstFailure, lastFailure time.Time
}

func (c *canaries) served(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	others := slices.DeleteFunc(c.paths, func(other string) bool { return path.Dir(other) == path.Dir(name) })
	c.paths = slices.Insert(others[:min(len(others), maxCanaries-1)], 0, name)
	c.lastServed = time.Now()
	c.lastFailure = time.Time{}
}

func (c *canaries) servedWithin(span time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.lastServed) < span
}

func (c *canaries) list() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.paths)
}

// noteAllMissing notes that the host served no canary, and reports whether that still counts as an outage.
func (c *canaries) noteAllMissing(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.lastFailure) > maxQuiet {
		c.firstFailure = now
	}
	c.lastFailure = now
	if len(c.paths) < enoughCanaries && now.Sub(c.firstFailure) >= maxOutage {
		c.paths = nil
	}
	return len(c.paths) > 0
}

// confirmMiss takes the result of get for name. It believes a miss only if the host still serves a canary.
func (r *repository) confirmMiss(ctx context.Context, name string, text []byte, answer error) ([]byte, error) {
	known := r.canaries.list()
	if !mayBeAbsent(answer) || len(known) == 0 {
		return text, answer
	}
	var refusal error
	for _, canary := range known {
		_, err := r.get(ctx, canary)
		switch {
		case err == nil:
			// The host is up, but may have come back only after its first answer.
			text, err := r.get(ctx, name)
			if mayBeAbsent(err) {
				return nil, errAbsent
			}
			return text, err
		case !mayBeAbsent(err):
			return nil, err
		case !errors.Is(err, errAbsent):
			refusal = err
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	if r.canaries.noteAllMissing(time.Now()) {
		return nil, errLacksAll
	}
	return nil, answer
}
