package loader_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/retry"
	"s3-loader/sink"
	"s3-loader/test/fakeaws"
)

// slowTable takes so long to commit a batch.
func slowTable(commit time.Duration) *fakeTable {
	return &fakeTable{store: func(ctx context.Context, _ *batching.Part) error { return retry.Sleep(ctx, commit) }}
}

// The drain has 22 seconds for storing. The batch under way ends within them, and the one after it would not.
func TestADrainBeginsNoBatchThatItCannotFinish(t *testing.T) {
	for name, runsFor := range map[string]time.Duration{"in the first batch": 3 * time.Second, "after many": 63 * time.Second} {
		t.Run(name, func(t *testing.T) {
			polling(t, 1, func(r *rig) {
				r.table, r.maxDelay = slowTable(15*time.Second), time.Second
				r.put(1)
				w := r.start("a")
				r.feed(runsFor)
				time.Sleep(2 * time.Second)
				began := time.Now()
				err := w.stop()
				if err == nil || !strings.Contains(err.Error(), "nothing is lost") || time.Since(began) > 15*time.Second || len(r.owners()) > 0 {
					r.t.Errorf("the stop took %s, gave %v, and left the owners %v", time.Since(began), err, r.owners())
				}

				r.table = slowTable(0)
				w = r.start("b")
				time.Sleep(time.Minute)
				r.stop(w)
				r.wantEachOnce()
			})
		})
	}
}

func TestGivingWayBeforeADrainDoesNotCutItShort(t *testing.T) {
	polling(t, 1, func(r *rig) {
		pause := 14 * time.Second
		r.maxDelay = time.Second
		r.table = &fakeTable{store: func(ctx context.Context, _ *batching.Part) error {
			end := sink.BeginPause(ctx)
			time.Sleep(pause)
			end()
			pause = 0
			return retry.Sleep(ctx, time.Second)
		}}
		r.put(1)
		w := r.start("a")
		r.feed(4 * time.Second)
		time.Sleep(2 * time.Second)
		r.stop(w)
		r.wantEachOnce()
	})
}

func TestASlowDrainStoresTheBatchThatItHasTimeFor(t *testing.T) {
	polling(t, 1, func(r *rig) {
		r.table, r.maxDelay = slowTable(8*time.Second), time.Second
		w := r.start("a")
		r.feed(time.Minute)
		time.Sleep(2 * time.Second)
		r.stop(w)
		r.wantEachOnce()
	})
}

func TestAnOutageThatIsOverDoesNotCutADrainShort(t *testing.T) {
	polling(t, 1, func(r *rig) {
		w := r.start("a")
		time.Sleep(5 * time.Second)
		mend := r.spoil(fakeaws.S3, unavailable)
		r.feed(50 * time.Second) // several batches wait side by side
		time.Sleep(time.Minute)
		mend()
		time.Sleep(15 * time.Second)
		r.put(1)
		time.Sleep(2 * time.Second)
		r.stop(w)
		r.wantEachOnce()
	})
}
