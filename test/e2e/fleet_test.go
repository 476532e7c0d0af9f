//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

func TestScalingOutAndInMakesNoDuplicate(t *testing.T) {
	t.Parallel()
	s := newSite(t, 8)
	stopFeed := s.feed()
	a := s.start("a", neverFlush)
	s.awaitOwners(patience, "a")
	time.Sleep(leasePeriod) // fills a's buffer

	b, c := s.start("b", neverFlush), s.start("c", neverFlush)
	s.awaitOwners(6*leasePeriod, "a", "b", "c")
	if len(s.keys(goodPrefix)) == 0 {
		t.Error("shards changed hands without a flush")
	}
	time.Sleep(leasePeriod)

	stop(a, b)
	s.awaitOwners(6*leasePeriod, "c")
	time.Sleep(leasePeriod / 2)
	stop(c)
	s.requireReleased()
	stopFeed()
	s.drain()
	s.requireEachOnce()
}

func TestReshardingWhileRunningGivesEachRecordOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	// Children must be read from their start, even under LATEST.
	settings := []string{"input.initialPosition.type = LATEST", impatient, neverFlush}
	a, b := s.start("a", settings...), s.start("b", settings...)
	s.awaitOwners(patience, "a", "b")
	stopFeed := s.feed()
	for _, reshard := range []func(){func() { s.split(0) }, func() { s.merge(1) }, func() { s.merge(0) }, func() { s.split(1) }} {
		time.Sleep(1500 * time.Millisecond) // kinesalite dates a child a second ahead
		reshard()
	}
	// With neverFlush, this also shows that a shard's end does not wait for maxDelay.
	s.awaitOwners(patience, "a", "b")
	stop(a, b)
	stopFeed()
	s.drain()
	s.requireEachOnce()
}

func TestReshardingWhileStoppedGivesEachRecordOnceAndParentsFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	s.putEvents(100)
	s.drain()
	for _, reshard := range []func(){func() { s.split(0) }, func() { s.merge(1) }, func() { s.merge(0) }} {
		s.putEvents(100)
		reshard()
		time.Sleep(1500 * time.Millisecond) // kinesalite dates a child a second ahead
	}
	s.putEvents(100)

	// 0 splits into 2 and 3; 3 and 1 merge into 4; 2 and 4 merge into 5.
	parents := map[int][]int{2: {0}, 3: {0}, 4: {3, 1}, 5: {2, 4}}
	var opened sync.Map
	newProxy(t, &s.endpoints.kinesis).intercept(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		var in struct{ ShardID string }
		if action(r) == "GetShardIterator" && json.Unmarshal(body, &in) == nil {
			opened.LoadOrStore(in.ShardID, s.checkpoints())
		}
		return false
	})
	s.drain()
	for child, parents := range parents {
		then, _ := opened.Load(fakeaws.ShardID(child))
		if then == nil {
			t.Fatalf("shard %d was never read", child)
		}
		for _, parent := range parents {
			if checkpoint := then.(map[string]string)[fakeaws.ShardID(parent)]; checkpoint != shardEnd {
				t.Errorf("shard %d was opened while its parent %d was at %q", child, parent, checkpoint)
			}
		}
	}
	s.requireEachOnce()
}

// failOver lets the victim fall silent with records in its buffer, and times the survivor's take-over.
func failOver(t *testing.T, silence func(victim *process)) (s *site, survivor, victim *process, stopFeed func()) {
	s = newSite(t, 4)
	stopFeed = s.feed()
	survivor, victim = s.start("survivor"), s.start("victim", neverFlush)
	s.awaitOwners(patience, "survivor", "victim")
	time.Sleep(leasePeriod / 2)

	silence(victim)
	began, before := time.Now(), s.checkpoints()
	eventually(t, 3*leasePeriod, func() string {
		for shard, row := range s.leases() {
			if row.owner != "survivor" || row.checkpoint == before[shard] {
				return fmt.Sprintf("%s is not being read again: %+v", shard, row)
			}
		}
		return ""
	})
	t.Logf("every shard was read, stored and checkpointed again after %.1f s", time.Since(began).Seconds())
	return s, survivor, victim, stopFeed
}

func TestShardsOfAKilledWorkerAreReadAgainWithinThreeLeasePeriods(t *testing.T) {
	t.Parallel()
	s, survivor, _, stopFeed := failOver(t, (*process).kill)
	stopFeed()
	s.awaitCheckpoints()
	stop(survivor)
	s.requireEachOnce()
}

func TestFrozenWorkerIsReplacedAndMovesNoCheckpointBackWhenItWakes(t *testing.T) {
	t.Parallel()
	s, survivor, victim, stopFeed := failOver(t, func(victim *process) { victim.signal(syscall.SIGSTOP) })
	stopFeed()
	s.awaitCheckpoints()
	final := s.checkpoints()

	// With no more records, any change of a checkpoint is a step back.
	requireUnmoved := func() {
		if now := s.checkpoints(); !maps.Equal(now, final) {
			t.Fatalf("checkpoints went from %v to %v", final, now)
		}
	}
	victim.signal(syscall.SIGCONT)
	for woke := time.Now(); time.Since(woke) < leasePeriod; time.Sleep(50 * time.Millisecond) {
		requireUnmoved()
	}
	s.awaitOwners(patience, "survivor", "victim")
	stop(victim, survivor)
	requireUnmoved()
	s.requireEachOnce()
}
