package telemetry

import (
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/sink"
)

// destination observes one sink.
type destination struct {
	log *zap.Logger

	mu     sync.Mutex // guards totals; what they point to is replaced, never changed
	totals destinationStatus
}

type destinationStatus struct {
	Setting string `json:"setting"`
	Address string `json:"address"`
	// subject is what a health reason calls it.
	subject string
	amounts
	Batches     int64      `json:"batches"`
	Failures    int64      `json:"failures"`
	LastBatch   *amounts   `json:"lastBatch"`
	LastSuccess *time.Time `json:"lastSuccess"`
	Failing     *failing   `json:"failing"`
}

type amounts struct {
	Objects int64 `json:"objects"`
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

func (a *amounts) add(more amounts) {
	a.Objects += more.Objects
	a.Records += more.Records
	a.Bytes += more.Bytes
}

// failing is the run of failures since the last success.
type failing struct {
	Since    time.Time `json:"since"`
	Latest   time.Time `json:"latest"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
}

// extended returns a new run with one more failure. f may be nil.
func (f *failing) extended(err error) *failing {
	now := time.Now().UTC()
	run := failing{Since: now, Latest: now, Attempts: 1, Error: err.Error()}
	if f != nil {
		run.Since = f.Since
		run.Attempts = f.Attempts + 1
	}
	return &run
}

func (d *destination) Stored(receipt sink.Receipt) {
	if receipt.Overflowed > 0 {
		d.log.Warn("a Kinesis record named too many schemas, so some of its records went to the overflow folder",
			zap.Int("records", receipt.Overflowed))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	batch := amounts{int64(receipt.Objects), int64(receipt.Records), receipt.Bytes}
	d.totals.add(batch)
	d.totals.Batches++
	d.totals.LastBatch = &batch
	d.totals.LastSuccess = new(time.Now().UTC())
	d.totals.Failing = nil
}

func (d *destination) Failed(err error) {
	d.log.Warn("cannot store a batch; trying again", zap.Error(err))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.totals.Failures++
	d.totals.Failing = d.totals.Failing.extended(err)
	if errors.Is(err, sink.ErrPartial) {
		// Restarting a loader that is working through a throttled batch would only begin it again.
		d.totals.Failing = nil
	}
}

func (d *destination) status() destinationStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.totals
}

// mirrorObserver counts the mirrors' writes to a destination. It never marks the destination as failing,
// since a mirror may give up after a failure, and nothing would then clear that mark.
type mirrorObserver struct{ *destination }

func (o mirrorObserver) Stored(receipt sink.Receipt) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.totals.add(amounts{int64(receipt.Objects), int64(receipt.Records), receipt.Bytes})
}

func (o mirrorObserver) Failed(err error) {
	o.log.Warn("cannot store a mirror's bad rows; trying again", zap.Error(err))
	o.mu.Lock()
	defer o.mu.Unlock()
	o.totals.Failures++
}

// Registry observes the lookups of schemas. A loader has one source of them at most.
type Registry struct {
	log *zap.Logger

	mu       sync.Mutex // guards the fields below; what failing points to is replaced, never changed
	failures int64
	stalled  int
	// failing is nil unless a lookup is stalled.
	failing *failing
}

// Registry returns the observer for the loader's schema registry.
func (m *Monitor) Registry() *Registry { return m.schemas }

// Stalled notes that a lookup is waiting for the registry, until it calls the returned function.
func (r *Registry) Stalled() (over func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalled++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stalled--
		if r.stalled == 0 {
			r.failing = nil
		}
	}
}

// Failed counts against health only while a lookup is stalled, since the cache may be serving all records.
func (r *Registry) Failed(err error) {
	r.log.Warn("cannot look up a schema; trying again", zap.Error(err))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures++
	if r.stalled > 0 {
		r.failing = r.failing.extended(err)
	}
}

func (r *Registry) status() (failures int64, run *failing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures, r.failing
}
