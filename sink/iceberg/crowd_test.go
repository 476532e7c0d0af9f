package iceberg_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/internal/columns"
)

// pausesAfterLostRaces has a rival commit ahead of each of a worker's first tries. It gives the pause after each.
func pausesAfterLostRaces(t *testing.T, stopping <-chan struct{}, raceTime time.Duration) (pauses []time.Duration) {
	const races = 5
	l := newLake(t)
	rival := l.replica(columns.Enriched)
	rival.store(batch("rival", 1, 1))
	r := l.replica(columns.Enriched, func(o *options) { o.Stopping = stopping })
	var lost time.Time
	r.step = func(_ context.Context, name string) error {
		if name != "commit" {
			return nil
		}
		if !lost.IsZero() {
			pauses = append(pauses, time.Since(lost))
		}
		if len(pauses) < races {
			time.Sleep(raceTime)
			rival.store(batch(fmt.Sprint("rival-", len(pauses)), 1, 1))
			lost = time.Now()
		}
		return nil
	}
	r.store(batch("a", 1, 1))
	if len(pauses) != races {
		t.Fatalf("%d races were lost", len(pauses))
	}
	return pauses
}

func TestWorkersAtACrowdedTableGiveWayToOneThatStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const raceTime = time.Second
		// One lost race is no crowd.
		for i, pause := range pausesAfterLostRaces(t, nil, raceTime)[1:] {
			if pause < 2*raceTime {
				t.Errorf("a running worker paused for only %s after %d lost races", pause, i+2)
			}
		}
		stopping := make(chan struct{})
		close(stopping)
		for i, pause := range pausesAfterLostRaces(t, stopping, raceTime) {
			if pause > raceTime/10 {
				t.Errorf("a stopping worker paused for %s after %d lost races", pause, i+1)
			}
		}
	})
}
