package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

// Options says who this worker is and how it keeps leases.
type Options struct {
	WorkerName    string
	LeaseDuration time.Duration
	// Debounce is the longest that a checkpoint waits to be written. A renewal that comes sooner writes it too.
	Debounce time.Duration
	// Backoff spaces an owner's failed writes.
	Backoff retry.Backoff
	// MaxForced limits the leases that one round takes from live Java workers.
	MaxForced int
	// InitialPosition is TrimHorizon, Latest, or AtTimestamp with InitialTimestamp.
	InitialPosition  string
	InitialTimestamp time.Time
	// Destinations are the path and the table for good records, and Retired is output.retired.
	Destinations []Destination
	Retired      []string
	// Problem says why the worker is unhealthy, for its rows to show. It must not block, and may be nil.
	Problem func() string
	Log     *zap.Logger
}

// Stream is what the coordinator asks of Kinesis.
type Stream interface {
	Describe(ctx context.Context) (stream.Description, error)
	// Probe returns stream.ErrPositionRejected if position is not one of the shard's.
	Probe(ctx context.Context, shardID string, position stream.Position) error
}

// Holder does the work that a lease allows.
type Holder interface {
	// ReadShard reads the lease's shard until ctx ends. It returns once what it read is stored and
	// passed to Advance, or given up. The lease is renewed until then, and released after.
	// It may return one of the stream package's errors only if everything it read is stored.
	ReadShard(ctx context.Context, lease *Lease) error
	// Fail reports a mistake that should stop the process. It must not block.
	Fail(err error)
}

// Coordinator takes this worker's share of the leases.
type Coordinator struct {
	table         *Table
	stream        Stream
	options       Options
	me            Worker
	outputs       *Outputs
	roundWanted   chan struct{} // starts the next round early
	hasTakenLease atomic.Bool
	tasks         sync.WaitGroup // a goroutine for each lease, and one for a sync

	// Only Start and Run's loop touch these.
	streamAtStart *stream.Description // the stream when this process first saw it
	tableCreated  time.Time
	joined        time.Time
	watch         watch
	admitted      bool  // this worker has a lease, or has seen who has them
	tableIsNew    *bool // nil until the table has been asked for its positions

	viewLock *semaphore.Weighted // guards view
	view     *tableView

	mu            sync.Mutex // guards the fields below; never held across a call
	identity      stream.Identity
	syncs         syncState
	held          map[string]*Lease
	readable      []string // the shards that could be read at the latest scan; replaced, never changed
	stoppedShards []stoppedShard
	trouble       Trouble
	lack          Lack
	unreleased    error
}

// syncState tracks the syncs that Run starts in the background.
type syncState struct {
	running bool
	due     time.Time
	err     error // of the last one
}

// Trouble is why rounds have been failing, and since when. It is zero while they work.
type Trouble struct {
	Since time.Time
	Err   error
}

// NewCoordinator makes no call.
func NewCoordinator(table *Table, source Stream, options Options) *Coordinator {
	me := Worker{Name: options.WorkerName, Token: rand.Text()}
	outputs := &Outputs{Token: me.Token, Retired: options.Retired, LeaseMillis: options.LeaseDuration.Milliseconds()}
	for _, destination := range options.Destinations {
		outputs.Loads = append(outputs.Loads, destination.Name)
	}
	return &Coordinator{
		table: table, stream: source, options: options, me: me, outputs: outputs,
		viewLock:    semaphore.NewWeighted(1),
		roundWanted: make(chan struct{}, 1),
		watch:       watch{leaseDuration: options.LeaseDuration},
		held:        map[string]*Lease{},
	}
}

// Start makes sure that the stream, its table and this worker's destinations belong together, and that every
// shard has its row. It must succeed before Run, and may be tried again unless the error is a Mistake.
func (c *Coordinator) Start(ctx context.Context) error {
	description, err := c.stream.Describe(ctx)
	if err != nil {
		return err
	}
	if c.streamAtStart == nil {
		c.streamAtStart = &description
	}
	if c.tableCreated, err = c.table.ensure(ctx); err != nil {
		return err
	}
	rows, began, err := c.awaitAdmission(ctx)
	if err != nil {
		return err
	}
	if err := c.table.Verify(ctx, c.stream, description, rows); err != nil {
		return err
	}
	c.joined = c.joinTime(rows)
	warning, err := c.CheckInitialPosition(rows, description.At)
	if err != nil {
		return err
	}
	if warning != "" {
		c.options.Log.Warn(warning)
	}
	if len(rows) == 0 {
		c.options.Log.Info("the lease table is empty, so this is a first start", zap.String("initialPosition", c.options.InitialPosition))
	}
	if len(rows) == 0 && c.options.InitialPosition == Latest {
		if err := forEach(ctx, c.lineage(*c.streamAtStart, nil).latestRows(), c.table.create); err != nil {
			return err
		}
		if rows, began, err = c.scan(ctx); err != nil {
			return err
		}
	}
	_, _, err = c.sync(ctx, c.newSyncInput(rows, began))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.syncs.due = time.Now().Add(syncEvery * c.options.LeaseDuration)
	return err
}

// Run takes leases and gives each to holder, until ctx ends. It returns when all are released, or
// with an error when finish ends first.
func (c *Coordinator) Run(ctx, finish context.Context, holder Holder) error {
	for ctx.Err() == nil {
		err := c.round(ctx, finish, holder)
		if ctx.Err() != nil {
			break
		}
		if errors.Is(err, errConflict) {
			signal(c.roundWanted) // another worker moved first, so look again
		}
		c.noteTrouble(ignoreConflict(err))

		// Two scans a period find a dead owner within two periods.
		select {
		case <-time.After(c.options.LeaseDuration / 2):
		case <-c.roundWanted:
			_ = retry.Sleep(ctx, retry.Backoff{Min: c.options.LeaseDuration / 20}.Delay(1))
		case <-ctx.Done():
		}
	}
	c.tasks.Wait()
	return c.unreleased
}

// round scans the table, begins a sync if need be, and takes and claims leases.
func (c *Coordinator) round(ctx, finish context.Context, holder Holder) error {
	c.mu.Lock()
	identity := c.identity
	syncs := c.syncs
	stopped := slices.Clone(c.stoppedShards)
	c.mu.Unlock()

	rows, began, err := c.scan(ctx)
	if errors.Is(err, ErrNoTable) {
		c.options.Log.Error("the lease table was deleted; making it again, and loading again what the stream still holds")
		c.tableCreated, err = c.table.ensure(ctx)
		if err == nil {
			rows, began, err = c.scan(ctx)
		}
	}
	if err != nil {
		return err
	}
	if err := c.table.refuseForeign(identity, rows); err != nil {
		holder.Fail(err)
		return err
	}

	outdated := slices.ContainsFunc(rows, func(row Row) bool { return !row.belongsTo(identity) })
	if !syncs.running && (len(stopped) > 0 || len(rows) == 0 || !began.Before(syncs.due) || outdated) {
		c.beginSync(ctx, c.newSyncInput(rows, began), stopped)
	}
	if outdated {
		return syncs.err
	}
	err = c.recheckAdmission(ctx, rows, began)
	if errors.Is(err, errUndecided) {
		return syncs.err
	}
	if err == nil {
		index := ByShard(rows)
		progress := c.progressToPassOn(rows, began)
		initialPosition := cmp.Or(firstPosition(rows), c.options.initialPosition())
		err = c.rebalance(ctx, rows, began, func(ctx context.Context, row Row) error {
			row.Destinations = row.progressAtTake(progress)
			row.OwnerOutputs = c.outputs
			row.InitialPosition = initialPosition
			// A shutdown must not cancel this call, or the lease might be ours with nobody to release it.
			taken, at, err := c.take(finish, row, index, identity)
			if err == nil {
				c.startHolding(ctx, finish, holder, taken, at, c.options.tableBehind(taken, index))
			}
			return err
		})
	}
	if fault.IsMistake(err) && !c.hasTakenLease.Load() {
		holder.Fail(err)
	}
	return cmp.Or(syncs.err, err)
}

// beginSync syncs in the background. Failover needs only DynamoDB, so rounds must not wait for Kinesis to list its shards.
func (c *Coordinator) beginSync(ctx context.Context, table syncInput, stopped []stoppedShard) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.syncs.running = true
	c.tasks.Go(func() {
		l, changed, err := c.sync(ctx, table)
		if err == nil {
			for _, s := range stopped {
				s.answer <- s.finalChange(l)
			}
		}

		c.mu.Lock()
		defer c.mu.Unlock()
		c.syncs.running = false
		c.syncs.err = err
		if err != nil {
			return
		}
		c.syncs.due = time.Now().Add(syncEvery * c.options.LeaseDuration)
		c.stoppedShards = c.stoppedShards[len(stopped):]
		if changed || len(c.stoppedShards) > 0 {
			signal(c.roundWanted)
		}
	})
}

func (c *Coordinator) scan(ctx context.Context) (rows []Row, began time.Time, err error) {
	// A scan that hangs would hold up failover for as long as the SDK keeps trying.
	ctx, cancel := context.WithTimeout(ctx, max(2*c.options.LeaseDuration, 10*time.Second))
	defer cancel()
	began = time.Now()
	if rows, err = c.table.Scan(ctx); err != nil {
		c.watch.lastOutage = time.Now()
		return nil, began, err
	}
	c.watch.record(rows, time.Now())
	c.noteReadable(rows)
	return rows, began, nil
}

func (c *Coordinator) noteTrouble(err error) {
	var trouble Trouble
	if err != nil {
		c.options.Log.Warn("cannot look after the leases; trying again", zap.Error(err))
		trouble = Trouble{Since: cmp.Or(c.Trouble().Since, time.Now()), Err: err}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trouble = trouble
}

// Trouble reports whether this worker can see the table and the stream.
func (c *Coordinator) Trouble() Trouble {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.trouble
}
