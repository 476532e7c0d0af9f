// Package files loads files through the decoder, buffer and sinks that load a stream.
//
// It works through the files a window at a time, and has stored each window before it begins the
// next. So its memory does not depend on how many files there are.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/provenance"
	"s3-loader/internal/typed"
	"s3-loader/loader"
	"s3-loader/loader/decode"
)

// Table remembers which records of which files it was given. A file is
// known by the hash of its content, which is its lane's shard, and its records count from 1. Its calls wait out an outage.
type Table interface {
	// Listed says what it has of some contents.
	Listed(ctx context.Context, contents []string) (map[string]provenance.Listed, error)
	// Accounts says what it has of streams.
	Accounts(ctx context.Context) (provenance.Accounts, error)
	// Note commits a claim. It fails with provenance.ErrOvertaken unless stillFits, which may be nil, agrees with each table as it then is.
	Note(ctx context.Context, claim *provenance.Claim, stillFits func(table string, now provenance.Account) bool) error
	// TableOf names the table that one of its items is for.
	TableOf(batching.Item) string
}

// Options are a job's parts and limits.
type Options struct {
	loader.PipelineOptions
	// Table is Plan.Table, or nil if there is none.
	Table Table
	// ReplayNotes is Plan.Objects, or nil if there is none.
	ReplayNotes ReplayNotes
	Hashed      Hashed
	Overlap     Overlap
	// Report hears of each file or bad row that is not loaded. Calls may overlap.
	Report func(subject string, problem error)
	// Review, if set, has a replay store nothing. It hears what would become of each bad row, one at a time.
	Review func(Reviewed)
	// Untimed hears of records that are loaded without a usable time. It may be nil. Calls may overlap.
	Untimed func(records int, why typed.Problem)
}

// ErrStopped means that the context ended first, and that all that had been read was stored.
var ErrStopped = errors.New("stopped before the end")

// Job is one load or replay. It runs once.
type Job struct {
	opts     Options
	pipeline *loader.Pipeline

	// work and done are those of Progress.
	work, done atomic.Int64

	mu sync.Mutex // guards the fields below
	// stored is what counted was when the buffer last emptied.
	counted, stored Summary
}

// New calls nothing.
func New(opts Options) *Job {
	return &Job{opts: opts, pipeline: loader.NewPipeline(opts.PipelineOptions)}
}

// run is a job as the source of its pipeline.
type run struct {
	*Job
	loader.Unleased
	fill func(*run) error
	// replays says that the files hold bad rows.
	replays bool
	// archive is nil in a replay.
	archive *archive
	// slots has one for each of the decoder's workers.
	slots *semaphore.Weighted
	// readers holds *envelope.FileReader, whose buffers are larger than many a file.
	readers sync.Pool
	// These are the steps of the pipeline's stop.
	reading, storing context.Context
}

// run has fill append records beside the flush loop. When ctx ends, what was read is stored within ShutdownTimeout.
func (j *Job) run(ctx context.Context, fill func(*run) error) error {
	return j.pipeline.Run(ctx, &run{Job: j, fill: fill, slots: semaphore.NewWeighted(int64(max(j.opts.Decoding.Parallelism, 1)))})
}

func (r *run) Read(stop *loader.Stop) error {
	r.reading = stop.Reading
	r.storing = stop.Storing
	err := r.fill(r)
	if err != nil && r.reading.Err() != nil {
		err = ErrStopped
	}
	return cmp.Or(r.storeAll(), err)
}

// storeAll waits until the buffer is empty.
func (r *run) storeAll() error {
	r.pipeline.Buffer.Flush(nil, 0, batching.ReasonShardEnd)
	if r.pipeline.Buffer.Wait(r.storing, nil) != nil {
		return fmt.Errorf("the last records read were not stored within shutdownTimeout (%s)", r.opts.ShutdownTimeout)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored = r.counted
	r.stored.Rejected = maps.Clone(r.counted.Rejected)
	return nil
}

// history is what earlier runs did with some contents.
type history map[string]listed

type listed provenance.Listed

// everGiven is the records that any table has been given, and those that have bad rows.
func (l listed) everGiven() provenance.Numbers { return l.Loaded.Plus(l.Rejected...).Plus(l.Begun...) }

func (h history) list() *provenance.List {
	return provenance.NewList(func(content string) provenance.Listed { return provenance.Listed(h[content]) })
}

// historyOf asks the table, if there is one.
func (r *run) historyOf(contents []string) (history, error) {
	if r.opts.Table == nil || len(contents) == 0 {
		return nil, r.reading.Err()
	}
	answer, err := r.opts.Table.Listed(r.reading, contents)
	h := make(history, len(answer))
	for content, l := range answer {
		h[content] = listed(l)
	}
	return h, err
}

// dropRepeats takes out what begun ranges must not store again: objects, and the bad rows of records that get no table.
// Such a record has a bad row already, or is in its table, or is still owed to it.
func dropRepeats(output *decode.Output, begun provenance.Numbers) {
	if len(begun) == 0 {
		return
	}
	output.Keep(func(outcome *decode.Outcome, part int) bool {
		isRepeat := part == loader.ObjectsPart || getsNoTable(outcome)
		return !isRepeat || !begun.Contains(numberOf(output, outcome))
	})
}

func getsNoTable(outcome *decode.Outcome) bool {
	return outcome.Cause == badrow.CauseTableRefused || outcome.Cause == badrow.CauseNoTableName
}

func numberOf(output *decode.Output, outcome *decode.Outcome) int64 {
	return provenance.RecordAt(output.Units[outcome.Unit].Position)
}
