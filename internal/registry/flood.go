package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"s3-loader/internal/retry"
)

// Senders choose the schema keys, so they can invent any number. A host is allowed a burst of missBurst lookups that find
// nothing, and then one for each missInterval. Beyond that it counts as flooded: keys are first checked against its list
// of schemas, and the remaining lookups are spaced floodInterval apart.
const (
	missBurst     = 500
	missInterval  = 20 * time.Millisecond
	floodInterval = 2 * time.Millisecond

	maxListBytes = 16 << 20
)

// missLimiter limits the rate of lookups at one host.
type missLimiter struct {
	mu sync.Mutex // guards the fields below
	// paidOff is when the misses so far will be paid for, at one for each missInterval.
	paidOff  time.Time
	nextTurn time.Time
}

// admit charges a lookup as a miss in advance, or reports false if the host is flooded.
func (l *missLimiter) admit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	owed := max(time.Until(l.paidOff), 0)
	if owed >= missBurst*missInterval {
		return false
	}
	l.paidOff = time.Now().Add(owed + missInterval)
	return true
}

// refund takes back the charge for a lookup that was not a miss.
func (l *missLimiter) refund() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paidOff = l.paidOff.Add(-missInterval)
}

// awaitTurn delays a lookup that was not admitted. Lookups go in order of arrival, so one for a real schema is not starved.
func (l *missLimiter) awaitTurn(ctx context.Context) error {
	l.mu.Lock()
	wait := max(time.Until(l.nextTurn), 0)
	l.nextTurn = time.Now().Add(wait + floodInterval)
	l.mu.Unlock()
	return retry.Sleep(ctx, wait)
}

// errUnlisted is the errAbsent of a schema that is not in the host's list. The host was not asked for the schema
// itself, and the list may be as old as the lookup's since.
var errUnlisted = fmt.Errorf("%w", errAbsent)

const errNoList unresolved = "the repository has no list of its schemas"

// schemaList is the paths of a host's schemas. Iglu Server gives it, and igluctl writes one for a static host.
type schemaList map[string]bool

func parseList(text []byte) (schemaList, error) {
	var uris []string
	if err := json.Unmarshal(text, &uris); err != nil {
		return nil, errNoList
	}
	list := schemaList{}
	for _, uri := range uris {
		list[path.Join(schemasFolder, strings.TrimPrefix(uri, "iglu:"))] = true
	}
	return list, nil
}

func (r *repository) fetchList(ctx context.Context, apiKey string) ([]byte, error) {
	status, text, err := r.request(ctx, schemasFolder, apiKey, maxListBytes)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// Any trouble shows when the host is asked for the schema itself.
	if err != nil || status != http.StatusOK {
		return nil, errNoList
	}
	return text, nil
}

// isUnlisted reports whether name is missing from the host's list of schemas, as fetched at or after since.
func (r *repository) isUnlisted(ctx context.Context, name string, since time.Time) bool {
	if oldest := time.Now().Add(-missTTL); since.Before(oldest) {
		since = oldest
	}
	list, err := r.lists.get(ctx, struct{}{}, since, origin[schemaList]{
		fetch: func(ctx context.Context) ([]byte, error) { return r.fetchList(ctx, r.apiKey) },
		build: parseList,
	})
	if err != nil || len(list) == 0 {
		return false
	}
	// A list that lacks a schema that the host has served is not kept up to date.
	for _, canary := range r.canaries.list() {
		if !list[canary] {
			return false
		}
	}
	return !list[name]
}

// getRateLimited is get and confirmMiss, at a rate that spares the host.
func (r *repository) getRateLimited(ctx context.Context, name string, since time.Time) ([]byte, error) {
	if r.limiter.admit() {
		text, err := r.get(ctx, name)
		text, err = r.confirmMiss(ctx, name, text, err)
		if !mayBeAbsent(err) {
			r.limiter.refund()
		}
		return text, err
	}
	if r.isUnlisted(ctx, name, since) {
		return nil, errUnlisted
	}
	if err := r.limiter.awaitTurn(ctx); err != nil {
		return nil, err
	}
	text, err := r.get(ctx, name)
	// During a flood, one recent success is proof enough for all misses that the host is up.
	if mayBeAbsent(err) && r.canaries.servedWithin(confirmInterval) {
		return nil, errAbsent
	}
	return r.confirmMiss(ctx, name, text, err)
}
