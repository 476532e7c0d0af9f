package iceberg

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"s3-loader/batching"
	"s3-loader/internal/route"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/filelog"
	"s3-loader/sink/iceberg/ledger"
)

// parallelTables is how many tables are called at once. Their calls mostly wait.
const parallelTables = 32

// Routing says which tables there may be.
type Routing struct {
	Rule *route.Rule
	// MaxTables caps the rule's tables, for all replicas together. It counts only those that Only allows.
	MaxTables int
	Only      route.Patterns
	// BadTable is a name that no value gets. It may be empty.
	BadTable string
	// Retired is output.retired. The rule may take over a table that is named there.
	Retired []string
	// FromFiles says that the records come from files, and not from the stream.
	FromFiles bool
	// Observe returns the observer for a table. It is called once for each allowed table, when the router first hears of it.
	Observe func(name string, table *Sink) sink.Observer
}

// Router is a table for each value of some fields. Each is a Sink, with positions of its own.
// The rule's list says which tables there are. A Router is safe for concurrent use, but calls of Stage and Store must not overlap.
type Router struct {
	Routing
	catalog Catalog
	// opts are every table's. Their Observer hears of what concerns no single table.
	opts Options
	// prototype stands for a table that is yet to be made. It is never opened.
	prototype *Sink
	list      *filelog.Log
	// spans forgets those of the rule's positions whose records have left the stream.
	spans *shardSpans
	// staged is the part that Stage saw last, and divisions are its tables' parts. A sink knows what it staged by those.
	staged    *batching.Part
	divisions map[any]*batching.Part
	// admitting is held while tables are listed and opened.
	admitting *semaphore.Weighted

	mu sync.RWMutex // guards the fields below, and those of each member; never held across a call
	// listKnown says that the list has been read.
	listKnown bool
	byName    map[string]*member
	byKey     map[route.Key]*member
	// wanted has the number of callers that wait for each key's table.
	wanted map[route.Key]int
	// refused has the keys whose names belong to tables that cannot take them.
	refused map[route.Key]refusal
	// keepsRefusals says that a refusal never runs out.
	keepsRefusals bool
	// failures counts, by name, the tries at which a table could not be loaded or created.
	failures map[string]int
}

// NewRouter ignores opts.Table, and calls nothing yet.
func NewRouter(catalog Catalog, opts Options, routing Routing) (*Router, error) {
	id, err := catalog.Identifier(routing.Rule.OwnName())
	if err != nil {
		return nil, err
	}
	opts.Table = id
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	if opts.Now == nil {
		opts.Now = time.Now
	}
	r := &Router{
		Routing: routing, catalog: catalog, opts: opts, list: filelog.New(catalog, id, opts.Log), admitting: semaphore.NewWeighted(1),
		byName: map[string]*member{}, byKey: map[route.Key]*member{}, wanted: map[route.Key]int{},
		refused: map[route.Key]refusal{}, failures: map[string]int{},
	}
	r.prototype = r.newTable([]string{routing.Rule.String()}, "")
	r.spans = &shardSpans{sink: r.prototype}
	return r, nil
}

// newTable calls nothing yet.
func (r *Router) newTable(id []string, key route.Key) *Sink {
	opts := r.opts
	opts.Table = id
	var s *Sink
	if r.FromFiles {
		s = newSinkForFiles(r.catalog, opts)
		s.positions = &routedFileList{sink: s, log: r.list, tickets: ledger.Stretches{}}
		s.replays = byPosition{}
	} else {
		s = New(r.catalog, opts)
	}
	if key != "" {
		s.share = newShare(r.Rule, key)
	}
	s.mayAdopt = slices.Contains(r.Only, s.name) || slices.Contains(r.Retired, s.name)
	if r.prototype != nil {
		s.cores = r.prototype.cores
	}
	return s
}

// sideBySide does up to parallelTables at once, and stops at the first error.
func sideBySide[T any](ctx context.Context, all []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTables)
	for _, one := range all {
		group.Go(func() error { return do(ctx, one) })
	}
	return group.Wait()
}

// PartOptions fulfils sink.Destination. Its limit on groups is for all the tables together.
func (r *Router) PartOptions() batching.PartOptions { return r.prototype.PartOptions() }

// tablePart is a table with its rows of a batch.
type tablePart struct {
	*Sink
	part *batching.Part
}

// divide gives the tables that have rows in a part, and the opened ones that have none.
func (r *Router) divide(part *batching.Part) (withRows, without []tablePart) {
	if r.staged != part {
		r.staged = part
		r.divisions = part.Divide()
	}
	for _, m := range r.members(isOpened) {
		if own := r.divisions[m.Sink]; own != nil {
			withRows = append(withRows, tablePart{m.Sink, own})
		} else {
			without = append(without, tablePart{m.Sink, &batching.Part{Marks: part.Marks}})
		}
	}
	return withRows, without
}

// Stage fulfils sink.Destination.
func (r *Router) Stage(ctx context.Context, part *batching.Part) error {
	withRows, _ := r.divide(part)
	// Once one table has waited for the catalog in vain, no other does.
	var timedOut atomic.Bool
	return sideBySide(ctx, withRows, func(ctx context.Context, t tablePart) error {
		wait := maxStageWait
		if timedOut.Load() {
			wait = 0
		}
		err := t.tryStage(ctx, t.part, wait)
		if errors.Is(err, context.DeadlineExceeded) {
			timedOut.Store(true)
		}
		return stageFailure(ctx, err)
	})
}

// Store fulfils sink.Destination. While one table fails, the others commit their rows of this batch, and get no further one.
func (r *Router) Store(ctx context.Context, part *batching.Part) error {
	withRows, without := r.divide(part)
	r.staged, r.divisions = nil, nil
	if r.FromFiles {
		if err := r.listBatch(ctx, part, withRows, without); err != nil {
			return err
		}
	}
	all := slices.Concat(withRows, without)
	err := sideBySide(ctx, all, func(ctx context.Context, t tablePart) error { return t.Store(ctx, t.part) })
	if err != nil || r.FromFiles {
		return err
	}
	return r.notePositions(ctx, part.Marks)
}

// HasStored reports whether any table has.
func (r *Router) HasStored() bool {
	return len(r.members((*member).HasStored)) > 0
}

// retry repeats a call to the rule's list until it works, or fails with an error that isFinal picks. isFinal may be nil.
func (r *Router) retry(ctx context.Context, isFinal func(error) bool, step func(context.Context) error) error {
	hasFailed := false
	var raceTime time.Duration
	loop := r.prototype.commitLoop(func(err error) bool { return isFinal != nil && isFinal(err) })
	loop.Failed = func(err error) {
		hasFailed = true
		r.opts.Observer.Failed(err)
	}
	loop.GiveWay = func(ctx context.Context, lost int) error { return r.prototype.giveWay(ctx, lost, raceTime) }
	err := loop.Run(ctx, func() (bool, error) { return false, nil }, func() error {
		began := time.Now()
		defer func() { raceTime = time.Since(began) }()
		return step(ctx)
	})
	// The run of failures also ends if the caller stops waiting, as when its shard is taken.
	if hasFailed && (err == nil || ctx.Err() != nil) {
		r.opts.Observer.Stored(sink.Receipt{})
	}
	return err
}
