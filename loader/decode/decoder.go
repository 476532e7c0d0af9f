// Package decode takes Kinesis records through their envelopes, the parser and every destination's encoder,
// and gives units that are ready for the buffer. A record that lacks a schema waits without holding a worker.
package decode

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/pool"
	"s3-loader/internal/provenance"
	"s3-loader/internal/scrub"
	"s3-loader/internal/stream"
	"s3-loader/sink"
)

// The limits that a zero in Options stands for.
const (
	DefaultMaxBytesInBatch       = 5 << 20
	DefaultMaxBytesSinglePayload = 10_000_000
	DefaultMaxBytesPerRecord     = 128 << 20
)

// Target is a destination, and the index of its part in the buffer.
type Target struct {
	Part        int
	Destination sink.Destination
}

// Options configure a Decoder.
type Options struct {
	// Purpose is taken to be format.Changes if the Service sends changes.
	Purpose format.Purpose
	// Service is the one whose messages hold the records, if any.
	Service envelope.Service
	// Good are asked in order. Once one rejects a record, the later ones do not get it, and the earlier ones keep it.
	// Every one of Bad gets every bad row.
	Good, Bad []Target
	// NamesOrigins has each bad row say which record it stands for.
	NamesOrigins bool
	// Judge goes into those rows too.
	Judge provenance.Judge
	// StoresObjects says that the first of Good is a path.
	StoresObjects bool
	// BuildTrees says that a good target reads a Doc's JSON, Fields, Data or Others, as a table does.
	BuildTrees bool
	// NamesFields says that some setting names a field. It implies BuildTrees, and gives a line of text its Details.
	NamesFields bool
	// Clock reads each record's own time. It may be nil.
	Clock *format.Clock
	// Scrubbing is applied before any target sees a record. It may be nil.
	Scrubbing  *scrub.Rules
	Registries Registries
	// MaxBytesInBatch is how much memory a group of units takes before it goes to emit.
	MaxBytesInBatch int64
	// MaxBytesSinglePayload limits each record inside a compressed one.
	MaxBytesSinglePayload int64
	// MaxBytesPerRecord limits all that one Kinesis record expands to.
	// It counts lines and bad rows, whatever the targets make of them.
	MaxBytesPerRecord int64
	// Parallelism is how many calls of Decode run at once, emit included. The others wait.
	Parallelism int
	// KeepsBriefs gives each rejected Outcome its Brief.
	KeepsBriefs bool
	// MaxWait, if set, is how long Decode waits for a registry. After one such wait, records go without the schemas that are not at hand.
	MaxWait time.Duration
	// Version is the loader's, for bad rows.
	Version string
	// Now stamps bad rows. Nil means time.Now.
	Now func() time.Time
}

func (o *Options) unwrapping() envelope.Options {
	return envelope.Options{
		Purpose: o.Purpose, Service: o.Service, Details: o.NamesFields, GlueHeaders: o.Registries.Latest != nil,
		MaxExpandedBytes: o.MaxBytesPerRecord, MaxInnerBytes: o.MaxBytesSinglePayload,
	}
}

// ObjectLane is a lane that may know where in a stream its lines were.
type ObjectLane interface {
	// RangeOf gives nil if it does not.
	RangeOf(line stream.Position) *badrow.Range
}

// GapLane is a lane of records that are read only for a table's sake, and go into no object.
type GapLane interface {
	IsGap()
}

// Emit takes a group of units. The output and its bytes are valid only until it returns.
type Emit func(*Output) error

// Decoder is safe for concurrent use, and its memory does not grow with the number of callers.
type Decoder struct {
	options Options
	workers *pool.Pool[*worker]
	// large is full while a call holds a unit beyond MaxBytesInBatch.
	// Only a call that has a worker waits for it, so the two cannot deadlock.
	large chan struct{}
	// Jobs borrow from these, and never wait for them.
	spareQuestions, spareHelpers *semaphore.Weighted
	// gaveUp says that a wait has reached MaxWait.
	gaveUp atomic.Bool
}

// New returns a Decoder that needs no closing.
func New(options Options) *Decoder {
	options.MaxBytesInBatch = cmp.Or(options.MaxBytesInBatch, DefaultMaxBytesInBatch)
	options.MaxBytesSinglePayload = cmp.Or(options.MaxBytesSinglePayload, DefaultMaxBytesSinglePayload)
	options.MaxBytesPerRecord = cmp.Or(options.MaxBytesPerRecord, DefaultMaxBytesPerRecord)
	options.BuildTrees = options.BuildTrees || options.NamesFields
	if options.Service.SendsChanges() {
		options.Purpose = format.Changes
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Decoder{
		options:        options,
		workers:        pool.New(options.Parallelism, func() *worker { return newWorker(&options) }),
		large:          make(chan struct{}, 1),
		spareQuestions: semaphore.NewWeighted(sharedQuestions),
		spareHelpers:   semaphore.NewWeighted(sharedHelpers),
	}
}

// Unwrapping is how the decoder opens envelopes, for whoever reads files in the same way.
func (d *Decoder) Unwrapping() envelope.Options { return d.options.unwrapping() }

// Decode is a whole Job, with the arguments of Begin and of the job's Decode. It waits for a registry that is down,
// having emitted the units before the one that needs it.
func (d *Decoder) Decode(
	ctx context.Context, lane batching.Lane, received time.Time, after stream.Position, records []stream.Record, emit Emit,
) error {
	job := d.Begin(lane, received, after)
	defer job.End()
	for {
		var err error
		records, err = job.Decode(ctx, records, emit)
		if err != nil || len(records) == 0 {
			return err
		}
		if err := d.ask(ctx, job); err != nil {
			return err
		}
	}
}

// ask keeps to MaxWait.
func (d *Decoder) ask(ctx context.Context, job *Job) error {
	wait := d.options.MaxWait
	if wait == 0 || job.Vital() {
		return job.Ask(ctx)
	}
	if d.gaveUp.Load() {
		wait = 0
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if job.Ask(bounded) != nil {
		d.gaveUp.Store(true)
		job.SkipOptional()
		job.GiveUp(time.Now().Add(farAhead))
	}
	return ctx.Err()
}

// farAhead is beyond any record's arrival, whatever the skew of the clocks.
const farAhead = 365 * 24 * time.Hour

// decodeRecord adds a record's unit to the output, unless it stalls. It emits an output that is full or large.
func (d *Decoder) decodeRecord(ctx context.Context, w *worker, record *expansion, emit Emit) error {
	measured := w.expand(record, d.options.MaxBytesInBatch)
	switch {
	case w.out.Large:
		return d.emitLarge(w, record, measured, emit)
	case measured:
		// The unit needed more room, and ctx ended while it waited for that.
		return ctx.Err()
	case w.out.size >= d.options.MaxBytesInBatch, len(w.out.Outcomes) >= fullOutcomes:
		return w.out.flush(emit)
	}
	return nil
}

// emitLarge emits a large output, and then lets another call have one. A record that was only measured is first made again.
func (d *Decoder) emitLarge(w *worker, record *expansion, measured bool, emit Emit) error {
	defer func() { <-d.large }()
	defer w.out.release()
	if measured {
		documents := w.out.unit.documents
		w.out.expect(documents, documents*len(d.options.Good))
		w.expand(record, unlimited)
	}
	return w.out.flush(emit)
}

// HasMoreAfter reports whether a record holds a user record beyond after.
func HasMoreAfter(record stream.Record, after stream.Position) bool {
	order := stream.CompareSequences(record.Sequence, after.Sequence)
	return order > 0 || after.IsZero() || order == 0 && after.Sub < envelope.LastSub(record.Data)
}
