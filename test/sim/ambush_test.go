package sim_test

import (
	"hash/crc32"
	"strings"
	"time"

	"s3-loader/test/fakeaws"
)

// An ambush is a fault that waits for a process to be in the middle of a batch, where chance alone would seldom put it.
const (
	killInBatch   action = "kill in a batch"
	freezeInBatch action = "freeze in a batch"
	// A stranded process cannot renew half of its leases, and half of its uploads land only when that is over.
	strandInBatch action = "strand in a batch"
)

// ambush also starts a worker, whose claims bring on a batch, and which is there to take over.
func (p *planner) ambush() {
	if len(p.running) == 0 {
		return
	}
	victim := p.IntN(len(p.running))
	e := p.add(event{
		do: oneOf(p.dice, killInBatch, freezeInBatch, strandInBatch), process: p.running[victim].process,
		writes: 1 + p.IntN(p.Shards/len(p.running)+p.Schemas+1), lasts: p.between(p.Lease, 5*p.Lease),
	})
	if len(p.running) < maxFleet {
		p.start("")
	}
	if e.do == killInBatch {
		p.wait(p.Lease, 2*p.Lease)
		p.end(kill, victim)
	}
}

// isIntent also holds for a renewal while a batch is under way.
func isIntent(call *fakeaws.Call) bool {
	return call.Action == "UpdateItem" && strings.Contains(call.DynamoDB.ExpressionAttributeValues.Text(":notes"), `"intents"`)
}

// isUpload is for the paths' objects and fences.
func isUpload(call *fakeaws.Call) bool {
	return call.Action == "PutObject" && !strings.HasPrefix(call.Key, lakeFolder) && !strings.Contains(call.Key, "/_check")
}

func (l *link) layAmbush(e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ambush = e
}

// nearAmbush counts an intent or an upload that leaves.
func (l *link) nearAmbush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ambush.writes--
	if l.ambush.writes != 0 {
		return
	}
	switch end := time.Now().Add(l.ambush.lasts); l.ambush.do {
	case killInBatch:
		l.cut = true
	case freezeInBatch:
		l.heldUntil = end
	default:
		l.strandedUntil = end
	}
}

func (l *link) strandEnd() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.strandedUntil
}

// strand gives a call its fate, which is the usual one unless the process is stranded.
func (l *link) strand(call *fakeaws.Call, usual fate) fate {
	left := time.Until(l.strandEnd())
	switch {
	case left <= 0 || crc32.ChecksumIEEE([]byte(call.Key))%2 == 0:
	case isUpload(call):
		usual.fault, usual.late = delayWrites, left
	case call.Action == "UpdateItem":
		usual.fault = isolate
	}
	return usual
}

// endAmbushes calls off those that have not sprung, and waits for the others to pass.
func (w *world) endAmbushes() {
	for _, p := range w.processes {
		p.link.layAmbush(event{})
	}
	for _, p := range w.processes {
		_, heldUntil := p.link.state()
		time.Sleep(max(time.Until(heldUntil), time.Until(p.link.strandEnd())))
	}
}
