package checkpoint_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"s3-loader/internal/stream"
	"s3-loader/test/fakeaws"
)

// wantLeader wants one leader among the workers, and that it holds the shard.
func (r *rig) wantLeader(shard string, workers ...*worker) *worker {
	r.t.Helper()
	leaders := slices.DeleteFunc(workers, func(w *worker) bool { return !w.coordinator.Leads() })
	if len(leaders) != 1 || leaders[0].lease(shard) == nil {
		r.t.Fatalf("%d workers lead, want only the holder of %s", len(leaders), shard)
	}
	return leaders[0]
}

func TestTheHolderOfTheLowestReadableShardLeads(t *testing.T) {
	run(t, 2, func(r *rig) {
		a, b, spare := r.started("a"), r.started("b"), r.started("c")
		time.Sleep(6 * period)
		leader := r.wantLeader(firstShard, a, b, spare)

		r.stream.Split(firstShard)
		leader.lease(firstShard).finish <- stream.ErrShardEnded
		time.Sleep(6 * period)
		r.want(firstShard, "checkpoint", "SHARD_END")
		leader = r.wantLeader(fakeaws.ShardID(1), a, b, spare)

		leader.stop()
		time.Sleep(2 * period)
		r.wantLeader(fakeaws.ShardID(1), a, b, spare)
	})
}

func TestALeaderThatCannotRenewStepsDownBeforeAnotherLeads(t *testing.T) {
	run(t, 1, func(r *rig) {
		a, b := r.started("a"), r.started("b")
		r.wantLeader(firstShard, a)
		r.cutOff("a")
		for range 4 * period / (100 * time.Millisecond) {
			time.Sleep(100 * time.Millisecond)
			if a.coordinator.Leads() && b.coordinator.Leads() {
				r.t.Fatal("both lead")
			}
		}
		r.wantLeader(firstShard, a, b).stop()
		r.Intercept(nil)
	})
}

// leadersOf wants one leader for each of some names, and gives the names that each worker leads.
func (r *rig) leadersOf(workers ...*worker) map[*worker][]string {
	r.t.Helper()
	led := map[*worker][]string{}
	for i := range 60 {
		name := fmt.Sprintf("shop.table%d", i)
		leaders := slices.DeleteFunc(slices.Clone(workers), func(w *worker) bool { return !w.coordinator.LeadsFor(name) })
		if len(leaders) != 1 {
			r.t.Fatalf("%d workers lead %s, want one", len(leaders), name)
		}
		led[leaders[0]] = append(led[leaders[0]], name)
	}
	return led
}

func TestNamedWorkIsSpreadOverTheLeasesAndFollowsThem(t *testing.T) {
	run(t, 3, func(r *rig) {
		a, b, c := r.started("a"), r.started("b"), r.started("c")
		time.Sleep(8 * period)
		before := r.leadersOf(a, b, c)
		if min(len(before[a]), len(before[b]), len(before[c])) < 10 {
			r.t.Fatalf("the workers lead %d, %d and %d of 60 names", len(before[a]), len(before[b]), len(before[c]))
		}

		c.stop()
		time.Sleep(4 * period)
		after := r.leadersOf(a, b, c)
		for _, w := range []*worker{a, b} {
			if slices.ContainsFunc(before[w], func(name string) bool { return !slices.Contains(after[w], name) }) {
				r.t.Errorf("a worker that kept its lease went from %v to %v", before[w], after[w])
			}
		}

		r.stream.Split(firstShard)
		r.wantLeader(firstShard, a, b).lease(firstShard).finish <- stream.ErrShardEnded
		time.Sleep(8 * period)
		r.leadersOf(a, b)
	})
}
