package telemetry

import (
	"sync"
	"sync/atomic"
	"time"
)

// counters has a counter for each value of a label. The map never changes, so it needs no lock.
type counters map[string]*atomic.Int64

func newCounters[T ~string](values []T) counters {
	c := counters{}
	for _, value := range values {
		c[string(value)] = new(atomic.Int64)
	}
	return c
}

func (c counters) count(value string) {
	if counter := c[value]; counter != nil {
		counter.Add(1)
	}
}

// timer keeps two maxima: peak, which each statsd report resets, and recent, which a Prometheus scrape only reads.
type timer struct {
	mu      sync.Mutex // guards the fields below
	reading timerReading
	// recent has the maxima of the current minute, which began at minute, and of the one before.
	minute   time.Time
	recent   [2]time.Duration
	peak     time.Duration
	observed bool // since the last takePeak
}

type timerReading struct {
	count uint64
	// seconds is the sum, which a long backlog would overflow as a Duration.
	seconds float64
	last    time.Duration
	// recentMax covers the last one to two minutes.
	recentMax time.Duration
}

func (t *timer) observe(d time.Duration, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rotate(now)
	t.reading.count++
	t.reading.seconds += d.Seconds()
	t.reading.last = d
	t.recent[0] = max(t.recent[0], d)
	t.peak = max(t.peak, d)
	t.observed = true
}

func (t *timer) rotate(now time.Time) {
	switch elapsed := now.Sub(t.minute); {
	case elapsed >= 2*time.Minute:
		t.minute = now
		t.recent = [2]time.Duration{}
	case elapsed >= time.Minute:
		t.minute = t.minute.Add(time.Minute)
		t.recent = [2]time.Duration{0, t.recent[0]}
	}
}

func (t *timer) read(now time.Time) timerReading {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rotate(now)
	reading := t.reading
	reading.recentMax = max(t.recent[0], t.recent[1])
	return reading
}

// takePeak returns the longest time since its last call, if any was observed.
func (t *timer) takePeak() (peak time.Duration, observed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	peak, observed = t.peak, t.observed
	t.peak, t.observed = 0, false
	return peak, observed
}
