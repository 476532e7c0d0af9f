package loader

import (
	"slices"
	"sync"
	"time"
)

// Settings has the config key of each destination, indexed by its part.
var Settings = []string{
	BadTablePart: "output.bad.table", BadPathPart: "output.bad.path", BadStreamPart: "output.bad.streamName",
	ObjectsPart: "output.good.path", TablePart: "output.good.table",
}

// keptCalls is enough for the calls of the last two batches.
const keptCalls = 20

// SlowCall is how long a destination has taken over one batch.
type SlowCall struct {
	Setting string
	Took    time.Duration
}

// callTimes keeps the times of the latest calls to Stage and Store. It is safe for concurrent use.
type callTimes struct {
	mu    sync.Mutex // guards calls, and their fields
	calls []*timedCall
}

type timedCall struct {
	part         int
	began, ended time.Time
}

// begin starts timing a call. It does nothing on a nil receiver.
func (t *callTimes) begin(part int) (end func()) {
	if t == nil {
		return func() {}
	}
	call := &timedCall{part: part, began: time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	oldestEnded := slices.IndexFunc(t.calls, func(c *timedCall) bool { return !c.ended.IsZero() })
	if len(t.calls) >= keptCalls && oldestEnded >= 0 {
		t.calls = slices.Delete(t.calls, oldestEnded, oldestEnded+1)
	}
	t.calls = append(t.calls, call)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		call.ended = time.Now()
	}
}

// slowest counts a call that has not ended by its time so far.
func (t *callTimes) slowest() (slowest SlowCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, call := range t.calls {
		took := call.ended.Sub(call.began)
		if call.ended.IsZero() {
			took = time.Since(call.began)
		}
		if took > slowest.Took {
			slowest = SlowCall{Settings[call.part], took}
		}
	}
	return slowest
}
