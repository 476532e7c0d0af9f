package loader_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"
)

func TestABucketIsFoundToServeByRecordsThatCameDuringTheWait(t *testing.T) {
	bothModes(t, 1, func(base *rig) {
		r := withIglu(base)
		r.host.missing = http.StatusForbidden
		r.send(firstShard, "invented")
		w := r.start("a")
		time.Sleep(20 * time.Second)
		r.want("while nothing shows that the bucket serves", tally{})

		r.send(firstShard, "real")
		time.Sleep(time.Minute)
		r.want("after a record with a schema that it has", tally{fetched: 2, good: 1, unknown: 1})
		r.stop(w)
		r.wantEachOnce()
	})
}

func TestAWaitFollowsAShorterRetention(t *testing.T) {
	polling(t, 1, func(base *rig) {
		r := withIglu(base)
		r.host.down = http.StatusServiceUnavailable
		r.send(firstShard, "real")
		w := r.start("a")
		time.Sleep(time.Minute)
		r.stream.SetRetention(time.Hour)
		time.Sleep(40 * time.Minute)
		r.want("after half of the new retention", tally{unavailable: 1})
		r.stop(w)
		r.wantEachOnce()
	})
}

// A host with no list gets 500 lookups a second, so these would take a minute. The last record expires before that.
func TestAFloodFasterThanItsLookupsLosesNothingToRetention(t *testing.T) {
	const seconds, perSecond, leftAtStart = 15, 2000, 40 * time.Second
	bothModes(t, 1, func(base *rig) {
		r := withIglu(base)
		r.stream.SetRetention(time.Hour)
		// The lookups for one of these events take less time than any fetch may be held for.
		r.SetPageSize("SubscribeToShard", 100)
		began := time.Now()
		for second := range seconds {
			r.send(firstShard, "real")
			for i := range perSecond {
				r.send(firstShard, fmt.Sprintf("invented_%d_%d", second, i))
			}
			time.Sleep(time.Second)
		}
		time.Sleep(time.Until(began.Add(time.Hour - leftAtStart)))
		w := r.start("a")
		time.Sleep(2 * time.Minute)
		r.stop(w)
		r.wantEachOnce()
		if got := r.tally; got.good != seconds || got.unknown+got.unavailable != seconds*perSecond {
			r.t.Errorf("got %+v, want %d good rows and %d bad ones", got, seconds, seconds*perSecond)
		}
	})
}

func TestAnOutageDoesNotSlowAShardWhoseRepliesAreSmall(t *testing.T) {
	inMode(t, "app", 1, func(base *rig) {
		r := withIglu(base)
		r.stream.SetRetention(time.Hour)
		r.SetPageSize("SubscribeToShard", 1)
		r.host.latency = time.Hour
		began := time.Now()
		for range 3000 {
			r.send(firstShard, "real")
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Until(began.Add(50 * time.Minute)))
		w := r.start("a")
		time.Sleep(30 * time.Minute)
		r.stop(w)
		r.want("after the retention", tally{unavailable: 3000})
		r.wantEachOnce()
	})
}

func TestTheOldestRecordsOfAFullStreamGetTheirSchemasFromASlowHost(t *testing.T) {
	bothModes(t, 1, func(base *rig) {
		r := withIglu(base)
		r.host.latency = 2 * time.Second
		for i := range 100 {
			r.send(firstShard, fmt.Sprint("real", i))
		}
		time.Sleep(24*time.Hour - 5*time.Second)
		w := r.start("a")
		time.Sleep(time.Minute)
		r.stop(w)
		r.want("after a minute", tally{good: 100})
	})
}

func TestASlowHostMakesNoBadRowOfAShardThatIsCatchingUp(t *testing.T) {
	polling(t, 1, func(base *rig) {
		const pairs = 300
		r := withIglu(base)
		r.SetPageSize("GetRecords", 2)
		r.host.latency = time.Second
		for i := range pairs {
			r.send(firstShard, fmt.Sprint("real", i), fmt.Sprint("invented", i))
			time.Sleep(20 * time.Second)
		}
		time.Sleep(18 * time.Hour)
		w := r.start("a")
		time.Sleep(30 * time.Minute)
		r.stop(w)
		r.want("after half an hour", tally{good: pairs, unknown: pairs})
	})
}

func TestAShardThatAFloodSlowsStaysFarFromTheRetention(t *testing.T) {
	inMode(t, "app", 1, func(base *rig) {
		r := withIglu(base)
		r.stream.SetRetention(time.Hour)
		// Five events come in a second, and the lookup for each takes most of one.
		r.SetPageSize("SubscribeToShard", 1)
		r.host.latency = 300 * time.Millisecond
		r.send(firstShard, "real")
		w := r.start("a")
		for i := range 5 * 3600 {
			r.send(firstShard, fmt.Sprint("invented", i))
			time.Sleep(200 * time.Millisecond)
		}
		if behind := time.Since(w.Status().Shards[0].Unread); behind > 37*time.Minute {
			r.t.Errorf("the shard is %s behind", behind)
		}
		r.stop(w)
	})
}

func TestASkippedSchemaNeverWaits(t *testing.T) {
	polling(t, 1, func(base *rig) {
		r := withIglu(base, "iglu:com.acme/skipped*/jsonschema/*")
		var events []string
		for i := range 5000 {
			events = append(events, r.event(fmt.Sprint("skipped", i), 0))
		}
		r.stream.PutTo(firstShard, aggregate(0, events...))
		w := r.start("a")
		time.Sleep(10 * time.Second)
		r.stop(w)
		r.want("with more than a record may look up", tally{good: 5000})
	})
}

func TestPausesAmidHandOversAndReshardsLoadEachRecordOnce(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bothModes(t, 2, func(base *rig) {
				r := withIglu(base)
				random := rand.New(rand.NewPCG(seed, 0))
				r.SetPageSize("GetRecords", 1+random.IntN(8))
				r.SetPageSize("SubscribeToShard", 1+random.IntN(8))
				newEvent := func() string { return r.event(fmt.Sprint("real", random.IntN(len(r.sent)+1)), 0) }
				older, newer := r.start("a"), r.start("b")
				for step := range 40 {
					shards := r.stream.OpenShards()
					for _, shard := range shards {
						r.stream.PutTo(shard, []byte(newEvent()))
						r.stream.PutTo(shard, aggregate(0, newEvent(), newEvent(), newEvent()))
					}
					switch act := random.IntN(10); {
					case act < 3:
						r.host.change(func(h *igluHost) { h.down = http.StatusServiceUnavailable })
					case act < 6:
						latency := time.Duration(random.IntN(3000)) * time.Millisecond
						r.host.change(func(h *igluHost) { h.down, h.latency = 0, latency })
					case act < 8:
						r.stop(older)
						older, newer = newer, r.start(fmt.Sprint("w", step))
					case len(shards) < 4:
						r.stream.Split(shards[random.IntN(len(shards))])
					}
					time.Sleep(time.Duration(random.IntN(15_000)) * time.Millisecond)
				}
				r.host.change(func(h *igluHost) { h.down, h.latency = 0, 0 })
				time.Sleep(3 * time.Minute)
				r.stop(older, newer)
				r.want("at the end", tally{good: len(r.sent)})
				r.wantEachOnce()
				r.wantNoErrorLog()
			})
		})
	}
}
