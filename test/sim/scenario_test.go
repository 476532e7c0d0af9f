package sim_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/test/fakeaws"
)

// plainSettings are the loader's defaults, but with a maxDelay so long that time causes no flush.
func plainSettings(shards int) settings {
	return settings{
		Shards: shards, Position: checkpoint.TrimHorizon,
		Lease: 10 * time.Second, Debounce: 10 * time.Second, Idle: 1500 * time.Millisecond,
		MaxDelay: 10 * time.Minute, MaxBytes: 64 << 20, MaxRecords: 750, Uploads: 4,
		PutEvery: 2 * time.Second / time.Duration(shards), Schemas: 1, Latency: 10 * time.Millisecond,
	}
}

// scenario holds a scripted run to all the rules of a seeded one.
func scenario(t *testing.T, s schedule, drive func(*world)) {
	t.Helper()
	if o := simulate(t, s, sabotage{}, drive); len(o.violations) > 0 {
		t.Error(o.explain())
	}
}

// within fails the test unless pending has nothing left to say after so many lease periods.
func (w *world) within(t *testing.T, periods int, what string, pending func() string) {
	t.Helper()
	if took, still := w.await(time.Duration(periods)*w.Lease, pending); still != "" {
		t.Errorf("%s: after %s, %s", what, took, still)
	} else {
		t.Logf("%s took %s", what, took)
	}
}

func (w *world) startSeveral(count int, gap time.Duration) {
	for range count {
		w.start(fmt.Sprintf("worker-%d", len(w.processes)), 0)
		time.Sleep(gap)
	}
}

func TestFailoverWithinThreeLeasePeriods(t *testing.T) {
	// What a failover takes depends on where the kill falls between scans and renewals.
	for delay := time.Duration(0); delay < 5*time.Second; delay += 1700 * time.Millisecond {
		for _, fanOut := range []bool{false, true} {
			t.Run(fmt.Sprintf("after %s, fan-out %t", delay, fanOut), func(t *testing.T) {
				t.Parallel()
				s := plainSettings(7)
				s.FanOut, s.MaxDelay = fanOut, 2*time.Second
				scenario(t, schedule{settings: s}, func(w *world) {
					w.startSeveral(3, time.Second)
					w.within(t, 6, "settling", w.uneven)
					time.Sleep(delay)
					w.kill(w.processes[0])

					// A shard is read again once a record that came after the kill is buffered.
					newest := map[string]string{}
					for _, id := range w.stream.OpenShards() {
						newest[id] = w.ledger.put(w.stream, newDice(0, 0), id)
					}
					w.within(t, 3, "failover", func() string { return w.behind(newest) })
				})
			})
		}
	}
}

func TestScaleOutIsEvenWithinSixLeasePeriods(t *testing.T) {
	for _, c := range []struct {
		shards, from, to int
		gap              time.Duration
	}{{8, 1, 3, 0}, {30, 1, 10, 0}, {23, 3, 10, 300 * time.Millisecond}, {20, 9, 10, 0}, {4, 2, 10, 0}} {
		t.Run(fmt.Sprintf("%d shards, %d to %d workers", c.shards, c.from, c.to), func(t *testing.T) {
			t.Parallel()
			scenario(t, schedule{clean: true, settings: plainSettings(c.shards)}, func(w *world) {
				w.startSeveral(c.from, 0)
				w.within(t, 6, "settling", w.uneven)
				w.startSeveral(c.to-c.from, c.gap)
				w.within(t, 6, "scaling out", w.uneven)
			})
		})
	}
}

func TestManyShardsShareAFewFlushes(t *testing.T) {
	const aFew = 3
	for name, c := range map[string]struct {
		shards int
		change func(*world)
	}{
		"handing over 30 of 60": {60, func(w *world) { w.startSeveral(1, 0) }},
		"splitting 30": {30, func(w *world) {
			for _, id := range w.stream.OpenShards() {
				w.split(id)
			}
		}},
		"merging 30": {30, func(w *world) {
			for pair := range slices.Chunk(w.stream.OpenShards(), 2) {
				w.merge(pair[0], pair[1])
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, schedule{clean: true, settings: plainSettings(c.shards)}, func(w *world) {
				first := w.start("first", 0)
				time.Sleep(w.Lease) // nearly every shard now has records in the buffer
				c.change(w)
				w.within(t, 3, "settling", w.uneven)
				flushes := first.flushCount()
				if t.Logf("flushes: %d", flushes); flushes < 1 || flushes > aFew {
					t.Errorf("it took %d flushes, want 1 to %d", flushes, aFew)
				}
			})
		})
	}
}

// The SDK tries a scan again after its attempt has hung, so the other workers see no error at all.
func TestOwnerGetsALeasePeriodToRecoverFromABlackout(t *testing.T) {
	s := plainSettings(1)
	s.MaxDelay = time.Second
	scenario(t, schedule{clean: true, settings: s}, func(w *world) {
		w.startSeveral(6, time.Second)
		w.network.inject(event{do: blackout, service: fakeaws.DynamoDB, lasts: 14 * time.Second})
		w.network.inject(event{do: isolate, process: 0, service: fakeaws.DynamoDB, lasts: 23 * time.Second})
		time.Sleep(5 * w.Lease)
		if !slices.Equal(w.readers()[fakeaws.ShardID(0)], w.processes[:1]) {
			t.Error("the lease was taken from its owner")
		}
	})
}

func TestFailoverNeedsNoListing(t *testing.T) {
	for delay := time.Duration(0); delay < 14*time.Second; delay += 3 * time.Second {
		t.Run(fmt.Sprint("after ", delay), func(t *testing.T) {
			t.Parallel()
			scenario(t, schedule{settings: plainSettings(2)}, func(w *world) {
				w.startSeveral(2, time.Second)
				w.network.inject(event{do: refuseListings, service: fakeaws.Kinesis, lasts: 13 * w.Lease})
				time.Sleep(7*w.Lease + delay) // by now a listing is due in every round
				w.kill(w.processes[0])
				w.within(t, 3, "failover", w.unread)
			})
		})
	}
}

func TestFailoverWhenEveryScanIsSlow(t *testing.T) {
	s := plainSettings(12)
	s.ScanPage, s.Latency, s.Idle = 1, 700*time.Millisecond, 5*time.Second // about 9 seconds a scan
	scenario(t, schedule{settings: s}, func(w *world) {
		w.startSeveral(2, 3*w.Lease)
		w.within(t, 6, "settling", w.uneven)
		w.kill(w.processes[0])
		w.within(t, 8, "failover", w.unread)
	})
}

// The buffer fills, and the readers wait for longer than an iterator or a subscription lives.
func TestLongS3OutageOnlyStalls(t *testing.T) {
	for _, fanOut := range []bool{false, true} {
		t.Run(fmt.Sprintf("fan-out %t", fanOut), func(t *testing.T) {
			t.Parallel()
			s := plainSettings(2)
			s.FanOut, s.MaxBytes = fanOut, 1<<10
			scenario(t, schedule{clean: true, settings: s}, func(w *world) {
				w.play([]event{
					{do: start, name: "a"},
					{at: 5 * time.Second, do: outage, service: fakeaws.S3, lasts: 7 * time.Minute},
					{at: 2 * time.Minute, do: split},
					{at: 6 * time.Minute, do: start, name: "b"},
				})
			})
		})
	}
}

// Each commit takes seconds and holds a few records, so the backlog outlasts any fixed allowance for settling.
func TestALongBacklogOfTinyCommitsIsNoFailure(t *testing.T) {
	s := plainSettings(1)
	s.Tables, s.MaxBytes, s.Latency, s.PutEvery = true, 600, 800*time.Millisecond, 100*time.Millisecond
	scenario(t, schedule{clean: true, settings: s}, func(w *world) {
		time.Sleep(45 * time.Second)
		w.split(fakeaws.ShardID(0))
		w.start("a", 0)
		began := time.Now()
		w.settle()
		if took := time.Since(began); took < 2*settleLimit*w.Lease {
			t.Errorf("the backlog took only %s", took)
		}
	})
}

func TestFinishedRowsGoAndStayGone(t *testing.T) {
	for _, position := range []string{checkpoint.TrimHorizon, checkpoint.Latest, checkpoint.AtTimestamp} {
		t.Run(position, func(t *testing.T) {
			t.Parallel()
			s := plainSettings(2)
			s.Position, s.MaxDelay, s.Idle = position, 20*time.Second, 5*time.Second
			scenario(t, schedule{clean: true, settings: s}, func(w *world) {
				w.play([]event{{do: start, name: "a"}, {at: 5 * time.Second, do: split}, {at: 15 * time.Second, do: merge, pick: 1}})
				w.within(t, 30, "cleaning up", func() string {
					if rows := slices.Sorted(maps.Keys(w.cloud.Rows(tableName))); !slices.Equal(rows, w.stream.OpenShards()) {
						return fmt.Sprint("the rows are ", rows)
					}
					return ""
				})
				// The stream still lists the closed shards, and the ledger would notice a new row for one.
				w.stop(w.processes[0])
				w.start("b", 0)
			})
		})
	}
}

func TestLargeFleet(t *testing.T) {
	s := plainSettings(largeShards)
	// Rare polls keep the run cheap, and make no difference to the lease table.
	s.Idle, s.MaxDelay, s.PutEvery = 10*time.Second, 30*time.Second, 5*s.PutEvery
	scenario(t, schedule{clean: true, settings: s}, func(w *world) {
		w.startSeveral(largeWorkers, 250*time.Millisecond)
		w.within(t, 6, "settling", w.uneven)

		before := w.cloud.Calls()
		time.Sleep(time.Minute)
		after, total := w.cloud.Calls(), 0.0
		for _, action := range slices.Sorted(maps.Keys(after)) {
			if strings.HasPrefix(action, "dynamodb:") && after[action] > before[action] {
				each := float64(after[action]-before[action]) / largeShards
				total += each
				t.Logf("%s: %.2f requests per shard per minute", action, each)
			}
		}
		// Three renewals a lease period and an intent a batch for each shard, and two scans for each worker.
		if limit := 19 + 2 + 13.0*largeWorkers/largeShards; total > limit {
			t.Errorf("%.2f DynamoDB requests per shard per minute, want at most %.2f", total, limit)
		}
		if why := w.uneven(); why != "" {
			t.Errorf("the fleet did not stay at rest: %s", why)
		}
	})
}
