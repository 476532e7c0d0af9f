// Package loader is the one run and drain loop, and the order of destinations.
// Its sources are the stream, which is Loader, and the package files.
package loader

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/loader/decode"
)

// checkTimeout keeps a destination that does not answer from holding up the start.
const checkTimeout = 10 * time.Second

// startBackoff waits out an outage at the start.
var startBackoff = retry.Backoff{Min: 500 * time.Millisecond, Max: 10 * time.Second}

// A batch is sealed at workPerSecond for each second of ShutdownTimeout, so that a drain can store a full buffer.
// An item's work is about its uncompressed bytes.
const (
	workPerSecond = 12 << 20
	minBatchWork  = 32 << 20
)

// PipelineOptions are a pipeline's destinations and limits.
type PipelineOptions struct {
	Plan Plan
	// The pipeline fills in the decoder's targets and what follows from them, and the buffer's Parts and MaxWork.
	Decoding decode.Options
	Batching batching.Options
	// Checks are tried in order before anything is read.
	Checks []Check
	// Uploads is how many batches may be stored at once, unless the plan has a table.
	Uploads         int
	ShutdownTimeout time.Duration
	Log             *zap.Logger
}

// Pipeline takes records from any source to the destinations. It runs once.
type Pipeline struct {
	PipelineOptions
	Decoder *decode.Decoder
	Buffer  *batching.Buffer
}

// NewPipeline makes no call.
func NewPipeline(options PipelineOptions) *Pipeline {
	plan := options.Plan
	// The objects come first, since they keep a record that only the table rejects.
	options.Decoding.Good = plan.targets(ObjectsPart, TablePart)
	options.Decoding.Bad = plan.targets(BadTablePart, BadPathPart, BadStreamPart)
	// With only a bad stream, as in Snowplow's settings, the rows are just as Snowplow's.
	options.Decoding.NamesOrigins = plan.BadTable != nil || plan.BadPath != nil
	options.Decoding.StoresObjects = plan.Objects != nil
	options.Decoding.BuildTrees = plan.Table != nil
	options.Batching.Parts = plan.partOptions()
	options.Batching.MaxWork = max(int64(options.ShutdownTimeout.Seconds()*workPerSecond), minBatchWork)
	return &Pipeline{PipelineOptions: options, Decoder: decode.New(options.Decoding), Buffer: batching.New(options.Batching)}
}

// Check is a test that runs before anything is read. A fault.Mistake ends the run, and an outage does not hold it up.
type Check struct {
	Try func(context.Context) error
	// Then may be nil. Otherwise Try is repeated beside the loading until it succeeds, and Then runs until the drain.
	Then func(context.Context)
}

// TryChecksNow is for a command that only looks, and that someone is waiting for. It fails at an outage too.
// It leaves no checks, so nothing is maintained either.
func (o *PipelineOptions) TryChecksNow(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, check := range o.Checks {
		if err := check.Try(ctx); err != nil {
			return err
		}
	}
	o.Checks = nil
	return nil
}

// Source fills a pipeline's buffer.
type Source interface {
	// Read appends records until it has no more, or stop.Reading ends.
	// It returns once they are stored, and fails if stop.Storing ends first.
	Read(stop *Stop) error
	// ReleaseTime is how much of ShutdownTimeout Read needs after the last batch is stored.
	ReleaseTime() time.Duration
	// Confirm gets each batch as it leaves the buffer, and returns the part that is still to be stored.
	Confirm(ctx context.Context, batch *batching.Batch) (*batching.Batch, error)
	// Stored follows once every destination has that part.
	Stored(batch *batching.Batch, took time.Duration)
	// Commit follows once every earlier batch is stored too. The buffer then releases the batch.
	Commit(marks []batching.Mark)
}

// Unleased has all of Source's methods but Read, for a source with no leases to confirm, checkpoint or release.
type Unleased struct{}

func (Unleased) Confirm(_ context.Context, batch *batching.Batch) (*batching.Batch, error) {
	return batch, nil
}
func (Unleased) Stored(*batching.Batch, time.Duration) {}
func (Unleased) Commit([]batching.Mark)                {}
func (Unleased) ReleaseTime() time.Duration            { return 0 }

// streamSource is a Source that other workers read too.
type streamSource interface {
	// SetPrevious gets the batches before Confirm, one at a time and in the order in which they leave the buffer.
	SetPrevious(batch *batching.Batch)
	// Store takes the place of the plan's. It returns the batch without the records that it has left to other workers.
	Store(ctx context.Context, batch *batching.Batch) (*batching.Batch, error)
}

// Stop has a context for each step of a drain. Reading ends first. Storing ends the source's ReleaseTime before
// ShutdownTimeout, and Releasing ends last, so that what was stored in time can still be checkpointed.
type Stop struct {
	Reading, Storing, Releasing context.Context

	endReading context.CancelFunc
	failOnce   sync.Once
	failure    error
}

// Fail begins the drain, and makes the run return err.
func (s *Stop) Fail(err error) {
	s.failOnce.Do(func() { s.failure = err })
	s.endReading()
}

// Run stores what the source reads. When ctx ends it drains, within ShutdownTimeout.
func (p *Pipeline) Run(ctx context.Context, source Source) error {
	outcomes, err := p.tryChecks(ctx)
	if err != nil {
		return err
	}
	reading, endReading := context.WithCancel(ctx)
	releasing, endReleasing := context.WithCancel(context.WithoutCancel(ctx))
	storing, endStoring := context.WithCancel(releasing)
	stop := &Stop{Reading: reading, Storing: storing, Releasing: releasing, endReading: endReading}
	flusher := &flusher{Pipeline: p, source: source}

	var helpers sync.WaitGroup
	for i, outcome := range outcomes {
		helpers.Go(func() { p.followUp(stop, p.Checks[i], outcome) })
	}
	helpers.Go(func() {
		defer endStoring()
		if err := flusher.run(storing); err != nil {
			stop.Fail(err)
		}
	})
	helpers.Go(func() {
		<-reading.Done()
		forStoring := p.ShutdownTimeout - source.ReleaseTime()
		flusher.drain.begin(forStoring)
		_ = retry.Sleep(releasing, forStoring)
		endStoring()
		_ = retry.Sleep(releasing, source.ReleaseTime()*3/4)
		endReleasing()
	})
	err = source.Read(stop)
	endReading()
	endReleasing()
	helpers.Wait()
	// A failure is the cause of whatever the drain then could not store.
	return cmp.Or(stop.failure, err)
}

// tryChecks returns each check's error, or the first Mistake. If ctx ends, it returns neither.
func (p *Pipeline) tryChecks(ctx context.Context) (outcomes []error, mistake error) {
	for _, check := range p.Checks {
		bounded, cancel := context.WithTimeout(ctx, checkTimeout)
		err := check.Try(bounded)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil, nil //nolint:nilerr // a stop during the start is no failure
		case fault.IsMistake(err):
			return nil, err
		case err != nil:
			p.Log.Warn("cannot check a destination; starting all the same", zap.Error(err))
		}
		outcomes = append(outcomes, err)
	}
	return outcomes, nil
}

// followUp repeats a check that met an outage, and then runs its Then.
// So a table is created, or found not to fit, even while it has no rows.
func (p *Pipeline) followUp(stop *Stop, check Check, err error) {
	if check.Then == nil {
		return
	}
	if err != nil {
		err = startBackoff.WaitOut(stop.Reading, func() error { return check.Try(stop.Reading) }, func(err error) {
			p.Log.Warn("cannot open the table yet; trying again", zap.Error(err))
		})
	}
	if err == nil {
		check.Then(stop.Reading)
	} else if fault.IsMistake(err) {
		stop.Fail(err)
	}
}
