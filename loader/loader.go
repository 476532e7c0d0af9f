package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// Stream is the stream being loaded.
type Stream interface {
	// Prepare does what must precede the first Read. It may be tried again.
	Prepare(ctx context.Context) error
	// Read hands a shard's records to deliver in order, beginning with the one that holds
	// from.After, and retries failures. Once it has returned, deliver is not called again.
	// It carries out a *stream.Pause that deliver returns.
	Read(ctx context.Context, shardID string, from stream.Start, deliver func(stream.Fetch) error) error
}

// Table is what the loader asks the good table, beside storing in it.
type Table interface {
	// MayFill reports whether a gap is to be loaded, given the arrival of its first record. It may be tried again.
	MayFill(ctx context.Context, lane batching.Lane, arrival time.Time, forgotten bool) (bool, error)
}

// Observer hears of the loader's work. Calls overlap, must not block, and must keep no argument.
type Observer interface {
	// Fetched follows every reply from a shard, an empty one too.
	Fetched(fetch stream.Fetch)
	// Buffered follows units that have joined the buffer.
	Buffered(output *decode.Output)
	// Flushed follows a batch that every destination has stored. fresh leaves out what was read again for a table.
	Flushed(batch *batching.Batch, fresh batching.Tally, took time.Duration)
}

// Options are the loader's parts and limits.
type Options struct {
	PipelineOptions
	Stream Stream
	Leases *checkpoint.Coordinator
	// GapStream reads what only Table lacks, beside Stream. Both are nil if good records go to no table.
	GapStream Stream
	Table     Table
	// Names maps the parts of the good path, the bad path and the good table to their names in the lease rows.
	Names map[int]string
	// Paths has the good path and the bad path, by their parts. A path that is not here is stored at least once.
	Paths map[int]sink.Path
	// LeaseDuration paces the flushes for hand-overs and shard ends.
	LeaseDuration time.Duration
	Observer      Observer
}

// Loader is a stream as the source of a pipeline. It runs once.
type Loader struct {
	options  Options
	pipeline *Pipeline

	mu      sync.Mutex // guards the fields below, and those of every shard
	phase   Phase
	problem error
	// shards are the lanes that have a lease. A table's gaps have none.
	shards  map[batching.Lane]*shard
	readers int
	storing []time.Time // when each uncommitted batch was taken, oldest first
}

// New makes no call.
func New(options Options) *Loader {
	options.Plan.times = new(callTimes)
	return &Loader{options: options, pipeline: NewPipeline(options.PipelineOptions), shards: map[batching.Lane]*shard{}}
}

// Run loads until ctx ends, and then drains: it stops reading, stores what it has read, checkpoints
// and releases its leases. It returns nil only if all that was done within ShutdownTimeout.
func (l *Loader) Run(ctx context.Context) error {
	err := l.pipeline.Run(ctx, l)
	l.setPhase(Stopped, err)
	return err
}

// ReleaseTime fulfils Source.
func (l *Loader) ReleaseTime() time.Duration { return min(l.options.ShutdownTimeout/5, 3*time.Second) }

// Read fulfils Source.
func (l *Loader) Read(stop *Stop) error {
	err := l.start(stop.Reading)
	if stop.Reading.Err() != nil {
		return nil //nolint:nilerr // nothing was read, so nothing is left to drain
	}
	if err != nil {
		return err
	}
	l.setPhase(Running, nil)
	l.options.Log.Info("started")

	var announcer sync.WaitGroup
	announcer.Go(func() {
		<-stop.Reading.Done()
		l.setPhase(Draining, nil)
		l.options.Log.Info("stopping: storing what has been read, and releasing the leases")
	})
	unreleased := l.options.Leases.Run(stop.Reading, stop.Releasing, &leaseHolder{l, stop})
	announcer.Wait()

	if unstored := l.pipeline.Buffer.Backlog(); unstored != (batching.Backlog{}) {
		return fmt.Errorf("%d buffered bytes were not stored within shutdownTimeout (%s); nothing is lost, as the next owner reads them again",
			unstored.Bytes, l.options.ShutdownTimeout)
	}
	if unreleased != nil {
		return fmt.Errorf("%w; the next owner may load its last records again", unreleased)
	}
	return nil
}

// start waits out an outage of the stream or the lease table, and returns a Mistake at once.
func (l *Loader) start(ctx context.Context) error {
	try := func() error {
		if err := l.options.Leases.Start(ctx); err != nil {
			return err
		}
		return l.options.Stream.Prepare(ctx)
	}
	return startBackoff.WaitOut(ctx, try, func(err error) {
		l.setPhase(Starting, err)
		l.options.Log.Warn("cannot start yet; trying again", zap.Error(err))
	})
}

// leaseHolder is the loader as a checkpoint.Holder. All shards share its Stop, so each step of a drain reaches them at once.
type leaseHolder struct {
	*Loader
	*Stop
}

// Confirm fulfils Source. It leaves out the records of leases that other workers have taken, since those will load them.
func (l *Loader) Confirm(ctx context.Context, batch *batching.Batch) (*batching.Batch, error) {
	var leased []*shard
	l.locked(func() {
		l.storing = append(l.storing, time.Now())
		for _, mark := range batch.Marks {
			if s := l.shards[mark.Lane]; s != nil && !slices.Contains(leased, s) {
				leased = append(leased, s)
			}
		}
	})
	var taken []batching.Lane
	for _, s := range leased {
		err := s.Confirm(ctx)
		if errors.Is(err, checkpoint.ErrTaken) {
			taken = append(taken, s)
		} else if err != nil {
			return nil, err
		}
	}
	if len(taken) == 0 {
		// A shard with buffered records leaves the list only once ctx has ended.
		return batch, ctx.Err()
	}
	return l.dropLostShards(batch, taken)
}

// Stored fulfils Source.
func (l *Loader) Stored(batch *batching.Batch, took time.Duration) {
	var fresh batching.Tally
	lanes := map[batching.Lane]bool{}
	l.locked(func() {
		for _, mark := range batch.Marks {
			lanes[mark.Lane] = true
			if l.shards[mark.Lane] != nil {
				fresh.Add(mark.Tally)
			}
		}
	})
	l.options.Observer.Flushed(batch, fresh, took)
	l.options.Log.Info("stored a batch", zap.String("reason", string(batch.Reason)), zap.Dict("stored", l.countsOf(batch)...),
		zap.Int64("bytes", batch.Size()), zap.Int("shards", len(lanes)), zap.Duration("took", took))
}

// countsOf gives how many records or bad rows a batch has for each destination.
func (l *Loader) countsOf(batch *batching.Batch) (counts []zap.Field) {
	for _, target := range l.options.Plan.targets(ObjectsPart, TablePart, BadTablePart, BadPathPart, BadStreamPart) {
		var items int
		for _, object := range batch.Parts[target.Part].Objects {
			items += object.Items
		}
		counts = append(counts, zap.Int(Settings[target.Part], items))
	}
	return counts
}

// Commit fulfils Source. It moves the checkpoints before the batch is released, since a draining shard then gives up its lease.
func (l *Loader) Commit(marks []batching.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.storing = l.storing[1:]
	for _, mark := range marks {
		if s := l.shards[mark.Lane]; s != nil {
			s.Advance(mark.Position)
			s.status.Stored = mark.Position
		}
	}
}
