package iceberg

import (
	"fmt"
	"maps"
	"time"

	"s3-loader/internal/fault"
	"s3-loader/internal/route"
	"s3-loader/internal/typed"
)

const (
	// A name that cannot be used is looked at again after refusalTime. Senders choose the names, so only maxRefusals are remembered.
	refusalTime = 5 * time.Minute
	maxRefusals = 4096
	// maxFailures is how often a new value's table may fail to load or be created, while the list does load. That takes about two minutes.
	maxFailures = 20
)

// noTableError says why some values get no table, in the words of a bad row.
type noTableError string

func (e noTableError) Error() string { return string(e) }
func (e noTableError) Unwrap() error { return typed.ErrUnresolved }

const (
	errFull           noTableError = "there are as many tables as output.good.maxTables allows, so a new value gets none"
	errNotAllowed     noTableError = "the name of this value's table is not among output.good.onlyTables"
	errNameTaken      noTableError = "the names that this value's table could have are taken"
	errHashNotAllowed noTableError = "the plain name of this value's table is taken, and output.good.onlyTables " +
		"allows none with a hash; to allow it, end that name with *"
)

func unusable(name string, cause error) noTableError {
	return noTableError(fmt.Sprintf("table %s cannot be used: %v", name, cause))
}

// refusal is why a key has no table for now.
type refusal struct {
	cause noTableError
	until time.Time
}

func (r *Router) refuse(key route.Key, cause noTableError) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.refused) >= maxRefusals {
		maps.DeleteFunc(r.refused, func(key route.Key, _ refusal) bool { return r.wanted[key] == 0 })
	}
	r.refused[key] = refusal{cause, r.opts.Now().Add(refusalTime)}
}

// isRefused needs r.mu to be held.
func (r *Router) isRefused(key route.Key) bool {
	refusal, found := r.refused[key]
	return found && (r.keepsRefusals || r.opts.Now().Before(refusal.until))
}

// isLasting hears that a table could not be loaded or created, and reports whether to stop waiting for it.
// Failures count by name, since many values may want one name.
func (r *Router) isLasting(name string, failure error) bool {
	if fault.IsMistake(failure) {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.failures) >= maxRefusals {
		clear(r.failures)
	}
	r.failures[name]++
	return r.failures[name] >= maxFailures
}

// noteOutage keeps a catalog that is down from counting against any one table.
func (r *Router) noteOutage() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.failures)
}
