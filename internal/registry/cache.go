// Package registry finds schemas: in Iglu repositories, in Glue Schema Registry, or in a file.
// A lookup waits out an outage. Only a schema that is missing or unusable is typed.ErrUnresolved.
package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"s3-loader/internal/retry"
	"s3-loader/internal/typed"
)

const (
	// requestTimeout covers one request, its reply included.
	requestTimeout = 10 * time.Second
	// A refresh delays a caller whom the cache could have served, so its timeout is short. After a refresh
	// has failed, the next waits for the cache's ttl, but no less and no more than these pauses.
	refreshTimeout  = 2 * time.Second
	minRefreshPause = 10 * time.Second
	maxRefreshPause = time.Minute
	// confirmInterval spaces out the fetches of one key, so that callers who need a new answer share it.
	confirmInterval = 250 * time.Millisecond

	// A miss is soon forgotten, as its schema may be published at any moment.
	missTTL   = 10 * time.Second
	maxMisses = 4096
)

var backoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}

// Observer is told of a registry's failures. Calls overlap. No error holds a record's schema key or an API key.
type Observer interface {
	// Failed follows each attempt that failed.
	Failed(err error)
	// Stalled follows a lookup's first failure. The lookup calls the returned function when it stops waiting.
	Stalled() (over func())
}

// unresolved is why a schema is missing or unusable. It is for a bad row, and never for a log.
type unresolved string

func (u unresolved) Error() string { return string(u) }
func (unresolved) Unwrap() error   { return typed.ErrUnresolved }

func unusable(err error) error { return unresolved(fmt.Sprintf("the schema is unusable: %v", err)) }

// origin says how to fetch and build one key's value. An error that is not typed.ErrUnresolved is an outage.
type origin[V any] struct {
	fetch func(context.Context) ([]byte, error)
	build func(text []byte) (V, error)
}

// answer is what a fetch gave.
type answer[V any] struct {
	origin origin[V]
	value  V
	err    error
	digest [sha256.Size]byte
	// asked is when the fetch began, and checked when it ended.
	asked, checked time.Time
}

// refetch returns a new answer for the same key. It reuses a's value if the text has not changed.
func (a answer[V]) refetch(ctx context.Context) answer[V] {
	a.asked = time.Now()
	text, err := a.origin.fetch(ctx)
	if digest := sha256.Sum256(text); err == nil && digest != a.digest {
		a.digest = digest
		a.value, err = a.origin.build(text)
	}
	a.err = err
	a.checked = time.Now()
	return a
}

func (a answer[V]) isOutage() bool { return a.err != nil && !errors.Is(a.err, typed.ErrUnresolved) }

// cache holds values and misses in separate lists, so that invented keys cannot evict a schema.
type cache[K comparable, V any] struct {
	// ttl is the age at which a value is refreshed, or 0 for never.
	ttl      time.Duration
	observer Observer
	// mutable says that a key's value is expected to change, as the latest version does. A miss can always change.
	mutable bool

	mu             sync.Mutex // guards the fields below; never kept across a fetch
	values, misses *simplelru.LRU[K, answer[V]]
	// fetches has a channel for each key that is being fetched, and closes it at the end.
	fetches map[K]chan struct{}
	// noRefreshUntil postpones all refreshes.
	noRefreshUntil time.Time
}

func newCache[K comparable, V any](size int, ttl time.Duration, observer Observer) *cache[K, V] {
	c := &cache[K, V]{ttl: ttl, observer: observer, fetches: map[K]chan struct{}{}}
	// These fail only for a size below 1.
	c.values, _ = simplelru.NewLRU[K, answer[V]](size, nil)
	c.misses, _ = simplelru.NewLRU[K, answer[V]](maxMisses, nil)
	return c
}

// cached returns key's value if it is in the cache, after refreshing it if that is due. A failed refresh leaves the old value.
// The only error is ctx's, if it had already ended when a refresh was due.
func (c *cache[K, V]) cached(ctx context.Context, key K) (value V, found bool, err error) {
	c.mu.Lock()
	entry, found := c.values.Get(key)
	due := found && c.ttl > 0 && time.Since(entry.checked) >= c.ttl && !time.Now().Before(c.noRefreshUntil)
	if due {
		err = ctx.Err()
	}
	if !due || err != nil {
		c.mu.Unlock()
		return entry.value, found, err
	}
	c.noRefreshUntil = time.Now().Add(min(max(c.ttl, minRefreshPause), maxRefreshPause))
	c.mu.Unlock()

	// A caller's deadline must not cut every refresh short, but a stop ends it.
	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})()
	renewed := entry.refetch(brief)
	if renewed.err == nil {
		entry = renewed
	} else if renewed.isOutage() && !errors.Is(ctx.Err(), context.Canceled) {
		c.observer.Failed(fmt.Errorf("%w; the cached schema stays in use", renewed.err))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !renewed.isOutage() {
		entry.checked = time.Now()
		c.noRefreshUntil = time.Time{}
		c.store(key, entry)
	}
	return entry.value, true, nil
}

// store needs mu. It does not let a slow reply replace that of a later fetch.
func (c *cache[K, V]) store(key K, entry answer[V]) {
	if other, found := c.values.Peek(key); !found || !other.asked.After(entry.asked) {
		c.values.Add(key, entry)
	}
	c.misses.Remove(key)
}

// get returns key's value, typed.ErrUnresolved, or ctx's error. One caller at a time fetches a key.
// It returns a miss or a mutable value only from a fetch that began at or after since, which may be zero.
func (c *cache[K, V]) get(ctx context.Context, key K, since time.Time, from origin[V]) (value V, err error) {
	if !c.mutable || since.IsZero() {
		if value, found, err := c.cached(ctx, key); found {
			return value, err
		}
	}
	for {
		c.mu.Lock()
		last, isNewEnough := c.lookup(key, since)
		fetching := c.fetches[key]
		if !isNewEnough && fetching == nil {
			c.fetches[key] = make(chan struct{})
		}
		c.mu.Unlock()

		if isNewEnough {
			return last.value, last.err
		}
		if fetching == nil {
			fetched := c.fetch(ctx, from, last.asked.Add(confirmInterval))
			if errors.Is(fetched.err, errUnlisted) {
				fetched.asked = since
			}
			c.finish(key, fetched)
			return fetched.value, fetched.err
		}
		select {
		case <-fetching:
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}

// lookup needs mu. It returns key's last answer, which is zero if there is none.
func (c *cache[K, V]) lookup(key K, since time.Time) (last answer[V], isNewEnough bool) {
	last, found := c.values.Get(key)
	if found && (!c.mutable || !last.asked.Before(since)) {
		return last, true
	}
	if miss, found := c.misses.Get(key); found {
		return miss, time.Since(miss.checked) < missTTL && !miss.asked.Before(since)
	}
	return last, false
}

// finish keeps what a fetch gave, and wakes the callers that wait for it.
func (c *cache[K, V]) finish(key K, fetched answer[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fetched.err == nil {
		c.store(key, fetched)
	} else if !fetched.isOutage() {
		// Without its origin, a miss holds on to no schema.
		c.misses.Add(key, answer[V]{err: fetched.err, asked: fetched.asked, checked: fetched.checked})
	}
	close(c.fetches[key])
	delete(c.fetches, key)
}

// fetch retries until an outage is over. The answer's error is typed.ErrUnresolved, or ctx's.
func (c *cache[K, V]) fetch(ctx context.Context, from origin[V], notBefore time.Time) (fetched answer[V]) {
	if err := retry.Sleep(ctx, time.Until(notBefore)); err != nil {
		return answer[V]{err: err}
	}
	var stallOver func()
	err := backoff.Do(ctx, func() error {
		fetched = answer[V]{origin: from}.refetch(ctx)
		if fetched.isOutage() {
			return fetched.err
		}
		return nil
	}, func(err error) {
		if stallOver == nil {
			stallOver = c.observer.Stalled()
		}
		c.observer.Failed(err)
	})
	if err != nil {
		fetched.err = ctx.Err()
	}
	switch {
	case stallOver == nil:
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		// The caller is likely to ask again, so the stall lasts until that lookup can have failed too.
		// Otherwise one long outage would look like many short ones.
		time.AfterFunc(2*requestTimeout, stallOver)
	default:
		stallOver()
	}
	return fetched
}

// put adds a value that came in the reply to another request.
func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.values.Contains(key) {
		c.values.Add(key, answer[V]{value: value})
	}
}
