//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// expireIterators makes Kinesis refuse each shard's present iterator, as it would after five minutes.
// It counts the refusals.
func (p *proxy) expireIterators(shards int) *atomic.Int64 {
	var expired sync.Map
	var count atomic.Int64
	p.intercept(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		var in struct{ ShardIterator string }
		if action(r) != "GetRecords" || json.Unmarshal(body, &in) != nil {
			return false
		}
		if _, known := expired.Load(in.ShardIterator); !known && count.Add(1) > int64(shards) {
			return false
		}
		expired.Store(in.ShardIterator, true)
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"__type":"ExpiredIteratorException","message":"injected fault"}`)
		return true
	})
	return &count
}

func TestS3OutageKeepsLeasesMovesNoCheckpointAndStoresEverythingOnce(t *testing.T) {
	t.Parallel()
	const shards = 4
	s := newSite(t, shards)
	toS3, toKinesis := newProxy(t, &s.endpoints.s3), newProxy(t, &s.endpoints.kinesis)
	s.putEvents(200)
	// The buffer is small enough for the outage to fill it and pause the readers.
	loader := s.start("worker", "batching.maxBytes = 128KiB")
	s.awaitCheckpoints()

	refused := toS3.failS3()
	stopFeed := s.feed()
	before := s.leases()
	for range 5 {
		time.Sleep(leasePeriod)
		now := s.leases()
		for shard, was := range before {
			if row := now[shard]; row.owner != "worker" || row.counter <= was.counter || row.checkpoint != was.checkpoint {
				t.Fatalf("%s went from %+v to %+v in one lease period, want only renewals", shard, was, row)
			}
		}
		before = now
	}
	expired := toKinesis.expireIterators(shards)
	toS3.intercept(nil)
	stopFeed()
	s.putEvents(200)

	s.awaitCheckpoints()
	stop(loader)
	s.requireEachOnce()
	if refused.Load() < 2 || expired.Load() < shards {
		t.Errorf("only %d uploads and %d iterators were refused", refused.Load(), expired.Load())
	}
}

func TestSlowUploadIsNotOvertakenByALaterCheckpoint(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	toS3 := newProxy(t, &s.endpoints.s3)
	s.putEvents(50)
	loader := s.start("first")
	s.awaitCheckpoints()
	checkpoints, stored := s.checkpoints(), len(s.keys(goodPrefix))

	// The next object hangs, on every attempt. Later ones are stored.
	var slow atomic.Pointer[string]
	toS3.intercept(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if !strings.HasSuffix(r.URL.Path, ".gz") {
			return false
		}
		slow.CompareAndSwap(nil, &r.URL.Path)
		if *slow.Load() != r.URL.Path {
			return false
		}
		<-r.Context().Done()
		return true
	})
	s.putEvents(50)
	eventually(t, patience, func() string { return unless(slow.Load() != nil, "no upload has begun") })
	s.putEvents(50)
	eventually(t, patience, func() string { return unless(len(s.keys(goodPrefix)) > stored, "no later batch was stored") })
	time.Sleep(leasePeriod) // many times debounceCheckpoints
	if now := s.checkpoints(); !maps.Equal(now, checkpoints) {
		t.Errorf("checkpoints moved from %v to %v", checkpoints, now)
	}

	loader.kill()
	toS3.intercept(nil)
	s.drain()
	s.requireEachOnce()
}

func TestKillLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 4)
	stopFeed := s.feed()
	for range 3 {
		// The same name, as when a container restarts.
		loader := s.start("worker", `input.debounceCheckpoints = "1 second"`)
		s.awaitProgress("worker")
		time.Sleep(700 * time.Millisecond) // leaves some records stored but not checkpointed, and some buffered
		loader.kill()
	}
	stopFeed()
	s.drain()
	s.requireEachOnce()
}
