// Package iceberg stores a batch's rows in an Iceberg table, each exactly once. It writes the
// Parquet files itself and commits them together with the positions that they reach.
package iceberg

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"s3-loader/batching"
	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/filelog"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/rows"
	"s3-loader/sink/iceberg/schema"
)

// Each step gets its allowance of time. A step that is slower still must finish too, so each timeout
// doubles them all, up to maxTimeoutScale times, until a batch is stored.
const (
	catalogAllowance = time.Minute
	scanAllowance    = 5 * time.Minute
	writeAllowance   = 10 * time.Minute
	maxTimeoutScale  = 8
)

// backoff is the pause after a failure.
var backoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}

// Catalog is the part of catalog.Catalog that the sink uses.
type Catalog interface {
	filelog.Catalog
	Turns() *catalog.Turns
	Identifier(name string) (table.Identifier, error)
}

// Stream is what a sink asks of the stream that it loads, to tell whose positions are whose and which have expired.
type Stream interface {
	Describe(context.Context) (stream.Description, error)
	// FirstFrom gives the sequence number of a shard's first record at or after the given one, or "" if it finds none.
	FirstFrom(ctx context.Context, shard, sequence string) (string, error)
}

// Stats are a sink's totals since it was made. The tags are their names on the status page.
type Stats struct {
	// Rows, Files and Bytes count what was committed.
	Rows    int64 `json:"rows"`
	Files   int64 `json:"files"`
	Bytes   int64 `json:"bytes"`
	Commits int64 `json:"commits"`
	// Conflicts counts the tries that another writer's commit overtook.
	Conflicts int64 `json:"conflicts"`
	// SkippedRows were in the table already.
	SkippedRows int64 `json:"skippedRows"`
	// OverflowRows were committed unpartitioned, because their batch had too many partition values.
	OverflowRows int64 `json:"overflowRows"`
	// UnmappedRows were committed with values that no typed column could take.
	UnmappedRows int64 `json:"unmappedRows"`
	// CappedColumns is how many leaf fields MaxColumns kept out of the table in the last batch.
	CappedColumns int64 `json:"cappedColumns"`
	Rollbacks     int64 `json:"rollbacks"`
	// A commit's time runs from its first try until it is known to have landed. CommitTime is their sum.
	CommitTime, LastCommitTime time.Duration `json:"-"`
	// These are zero until the sink has seen one.
	LastCommit, LastSchemaChange time.Time `json:"-"`
}

// Sink is one table. It is safe for concurrent use, and stores one batch at a time.
type Sink struct {
	catalog Catalog
	target  commit.Target
	opts    Options
	name    string
	rules   *schema.Rules
	// lastSeen is layout, for encoders. Until the table is opened, it has no columns.
	lastSeen atomic.Pointer[schema.Layout]
	// share is the records that the sink is given. others are the shares that other rules have given the table.
	share  share
	others atomic.Pointer[[]share]
	// mayAdopt says that the settings let a rule fill the table even if no rule made it.
	mayAdopt bool
	// takesClaims says that this is a good table which is filled from files. See provenance.Lane.
	takesClaims bool
	// cores limits how many files are written at once. The tables of one rule share it.
	cores *semaphore.Weighted
	// isFinal picks the errors at which Store gives up.
	isFinal func(error) bool

	// turn is full during a Stage, Store or Prepare, and guards the next block.
	turn         chan struct{}
	positions    positionStore
	replays      replayRule
	timeoutScale int
	layout       *schema.Layout
	// configured is the type that output.good.schema had at the start, or nil.
	configured *typed.Type
	// pending is the batch that was staged last, until the next Store.
	pending *delivery
	// conflicts are those between a schema and a column that have been logged.
	conflicts map[string]bool
	abandoned *ledger.Commit // of the last rollback that was logged
	// probed says, for keys of unknown origin, whether the stream has the record that they end at.
	probed map[probe]bool
	// keptGaps are the lanes of gaps whose records a routed table has, by the operator's word.
	keptGaps map[batching.Lane]bool
	// ticketsSeen are all that the table has had of lists of files. A load counts on those rows.
	ticketsSeen ledger.Stretches
	// doubtFree says that the table had no record in doubt when it was last loaded.
	doubtFree bool

	totals *totals
}

// totals are shared by a bad table's two sinks.
type totals struct {
	mu    sync.Mutex // guards stats
	stats Stats
}

// New returns a sink for the records of a stream, and calls nothing yet.
func New(catalog Catalog, opts Options) *Sink {
	s := newSink(catalog, opts, opts.schemaSettings())
	s.isFinal = func(err error) bool {
		return errors.Is(err, sink.ErrInDoubt) || opts.StopsAtMistakes && fault.IsMistake(err)
	}
	shards := &shardSpans{sink: s}
	if opts.Shape == columns.BadRows {
		s.positions, s.replays = shards, byCopies{sink: s, sameArrival: true}
	} else {
		s.positions, s.replays = &exactShardRanges{shardSpans: shards, passed: ledger.Stretches{}, refusals: newRefusalNotes()}, byPosition{}
	}
	return s
}

func newSink(catalog Catalog, opts Options, settings schema.Settings) *Sink {
	name := strings.Join(opts.Table, ".")
	opts.Log = cmp.Or(opts.Log, zap.NewNop()).With(zap.String("table", name))
	if opts.Now == nil {
		opts.Now = time.Now
	}
	s := &Sink{
		catalog: catalog, target: commit.Target{Catalog: catalog, ID: opts.Table, Log: opts.Log}, opts: opts, name: name,
		rules: schema.New(settings), turn: make(chan struct{}, 1), timeoutScale: 1, conflicts: map[string]bool{}, probed: map[probe]bool{},
		ticketsSeen: ledger.Stretches{}, keptGaps: map[batching.Lane]bool{}, cores: semaphore.NewWeighted(int64(max(opts.Workers, 1))), totals: new(totals),
	}
	s.lastSeen.Store(s.rules.NoTable())
	return s
}

// PartOptions fulfils sink.Destination.
func (s *Sink) PartOptions() batching.PartOptions { return rows.PartOptionsFor(s.rules) }

// Stats never waits for a Store.
func (s *Sink) Stats() Stats {
	s.totals.mu.Lock()
	defer s.totals.mu.Unlock()
	return s.totals.stats
}

// HasStored reports whether the table has taken a row from this sink, or had it already.
func (s *Sink) HasStored() bool {
	stats := s.Stats()
	return stats.Rows+stats.SkippedRows > 0
}

func (s *Sink) count(change func(*Stats)) {
	s.totals.mu.Lock()
	defer s.totals.mu.Unlock()
	change(&s.totals.stats)
}

func (s *Sink) inTurn(ctx context.Context, work func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// within gives a step its deadline.
func (s *Sink) within(ctx context.Context, allowance time.Duration, step func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, time.Duration(s.timeoutScale)*allowance)
	defer cancel()
	err := step(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		s.timeoutScale = min(2*s.timeoutScale, maxTimeoutScale)
	}
	return err
}

func (s *Sink) commitLoop(isFinal func(error) bool) commit.Loop {
	return commit.Loop{Backoff: backoff, IsFinal: isFinal, Failed: s.reportFailure}
}

// waitOut repeats a read through an outage, and returns a Mistake at once.
func (s *Sink) waitOut(ctx context.Context, read func() error) error {
	return backoff.WaitOut(ctx, read, s.reportFailure)
}

func (s *Sink) reportFailure(err error) {
	if !errors.Is(err, catalog.ErrConflict) {
		s.opts.Observer.Failed(err)
	}
}
