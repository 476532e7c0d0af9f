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
	maxWitnesses = 4
	// Fewer than sureWitnesses may well all have been deleted, so their absence is an outage only for maxDoubt.
	sureWitnesses = 3
	maxDoubt      = time.Hour
	// doubtGap with no lookup starts that time again, as the host may have been up meanwhile.
	doubtGap = 5 * time.Minute
)

var errLacksAll = errors.New("it lacks schemas that it served before, so it counts as down; if they were deleted on purpose, restart the loader")

// witnesses are paths that a host has served. They tell a schema that is missing from a host that
// lacks everything, such as an ingress with no backend.
type witnesses struct {
	mu sync.Mutex // guards the fields below
	// paths are of different schemas, since a schema's versions are deleted together. The last one served is first.
	paths []string
	// firstDoubt and lastDoubt span the lookups for which no path has answered.
	firstDoubt, lastDoubt time.Time
}

func (w *witnesses) served(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	others := slices.DeleteFunc(w.paths, func(other string) bool { return path.Dir(other) == path.Dir(name) })
	w.paths, w.lastDoubt = slices.Insert(others[:min(len(others), maxWitnesses-1)], 0, name), time.Time{}
}

func (w *witnesses) list() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.paths)
}

// doubt notes that no path answered, and reports whether that is still an outage.
func (w *witnesses) doubt(now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Sub(w.lastDoubt) > doubtGap {
		w.firstDoubt = now
	}
	if w.lastDoubt = now; len(w.paths) < sureWitnesses && now.Sub(w.firstDoubt) >= maxDoubt {
		w.paths = nil
	}
	return len(w.paths) > 0
}

// getWitnessed is get, but believes that a schema is absent only while the host has one that it served before.
func (r *repository) getWitnessed(ctx context.Context, name string) ([]byte, error) {
	text, err := r.get(ctx, name)
	known := r.witnesses.list()
	if !errors.Is(err, errAbsent) || len(known) == 0 {
		return text, err
	}
	for _, witness := range known {
		if _, err := r.get(ctx, witness); err == nil {
			// The host may have come back only after the first answer.
			return r.get(ctx, name)
		} else if !errors.Is(err, errAbsent) {
			return nil, err
		}
	}
	if r.witnesses.doubt(time.Now()) {
		return nil, errLacksAll
	}
	return nil, errAbsent
}
