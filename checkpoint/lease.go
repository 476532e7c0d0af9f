package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

var (
	// ErrTaken means that another worker has the lease, and will read again from its checkpoint.
	ErrTaken = errors.New("another worker took the lease")
	// errVoid means that the row was deleted, or now stands for a new stream. Nobody may ever be
	// able to read the lease's records again.
	errVoid = errors.New("the lease's row was deleted or replaced")
	// errClaimed means that another worker has asked for the lease.
	errClaimed = errors.New("another worker asked for the lease")
	// errCaughtUp means that an earlier write, whose reply was lost, turned out to have landed.
	errCaughtUp = errors.New("an earlier write had landed")
)

// Lease is one tenure of one shard. Its methods are safe for concurrent use.
type Lease struct {
	shard   string
	stream  stream.Identity
	start   stream.Start
	takenAt time.Time
	atTake  map[string]Progress // the row's Destinations
	taken   Row                 // as the take left it
	table   *Table
	options *Options
	log     *zap.Logger
	yield   context.CancelCauseFunc // asks the holder to stop reading
	stirred chan struct{}           // Advance and Intend wake keep

	inherited []Intent
	onceUnder int64

	tableBehind atomic.Bool

	row Row // as last written; only keep touches it, so renewals and checkpoints cannot cross

	mu         sync.Mutex // guards the fields below; never held across a call
	validUntil time.Time
	over       error // why the tenure ended, once it has
	stored     stream.Position
	unwritten  bool // stored is ahead of the row
	quietAt    time.Time
	empty      []emptyNote       // for stored and later positions, in order
	intents    []Intent          // that the row is to have
	withdrawn  []stream.Interval // likewise
	// intended counts the calls of Intend, and intentsWritten those that the row has had.
	intended, intentsWritten int
	heir                     Worker
	changed                  chan struct{} // closed when validUntil, intentsWritten or over changes
}

// Shard is the shard's id.
func (l *Lease) Shard() string { return l.shard }

// Stream is the stream that the shard belongs to, as the lease's row names it: to the millisecond.
func (l *Lease) Stream() stream.Identity { return l.stream }

// Start is where reading begins.
func (l *Lease) Start() stream.Start { return l.start }

// Advance says that everything up to position is stored. It never moves backwards, and does
// nothing once the lease is lost. The row follows by the next renewal at the latest.
func (l *Lease) Advance(position stream.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if position.Compare(l.stored) <= 0 {
		return
	}
	l.stored = position
	if !l.unwritten {
		l.unwritten = true
		signal(l.stirred)
	}
}

// Confirm waits while it is unknown whether the lease is still ours, as after a pause or during a
// DynamoDB outage. It returns ErrTaken if the lease's unstored records are now another worker's
// to load, and nil if they are ours.
func (l *Lease) Confirm(ctx context.Context) error {
	return l.await(ctx, func() bool { return time.Now().Before(l.validUntil) })
}

// await waits until done, which is called with the lock held, or until the tenure ends. It returns ErrTaken if another worker has the lease.
func (l *Lease) await(ctx context.Context, done func() bool) error {
	for {
		l.mu.Lock()
		over, isDone, changed := l.over, done(), l.changed
		l.mu.Unlock()
		switch {
		case errors.Is(over, ErrTaken):
			return ErrTaken
		case over != nil || isDone:
			return nil //nolint:nilerr // the records of a row that is gone are still ours to store
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Lapsed reports whether the lease has gone a whole period without a renewal.
func (l *Lease) Lapsed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !time.Now().Before(l.validUntil)
}

// valid is false once the tenure has ended, even while its holder is still draining.
func (l *Lease) valid() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.over == nil && time.Now().Before(l.validUntil)
}

// offer passes on another worker's claim.
func (l *Lease) offer(claimant Worker) {
	if claimant.Token == "" {
		return
	}
	l.mu.Lock()
	l.heir = claimant
	l.mu.Unlock()
	l.yield(errClaimed)
}

// keep renews and checkpoints until the last change arrives, and then writes that with the release.
// It fails only if ctx ends while the lease is still held.
func (l *Lease) keep(ctx context.Context, last <-chan change) error {
	var final change
	renewEvery := l.options.LeaseDuration/3 - 25*time.Millisecond
	due := time.Now().Add(renewEvery)
	for failures := 0; ; {
		select {
		case <-retry.NewTimer(time.Until(due)).C:
		case final = <-last:
			final.release = true
		case <-l.stirred:
			soon := time.Now()
			if !l.hasNewIntent() {
				soon = soon.Add(l.options.Debounce)
			}
			if failures == 0 && soon.Before(due) {
				due = soon
			}
			continue
		case <-ctx.Done():
		}

		began := time.Now()
		switch err := l.write(ctx, final); {
		case err == nil && final.release:
			return nil
		case err == nil:
			failures, due = 0, began.Add(renewEvery)
		case errors.Is(err, errCaughtUp):
			due = began
		case errors.Is(err, ErrTaken), errors.Is(err, errVoid):
			// After a release whose reply was lost, this is how success looks.
			if !final.release {
				l.log.Warn("lost the lease", zap.Error(err))
			}
			l.end(err)
			return nil
		case ctx.Err() != nil:
			l.end(ErrTaken)
			return fmt.Errorf("checkpoint and release %s: %w", l.shard, err)
		default:
			failures++
			if failures&(failures-1) == 0 {
				l.log.Warn("cannot renew the lease; trying again", zap.Int("failures", failures), zap.Error(err))
			}
			due = time.Now().Add(l.options.Backoff.Delay(failures))
		}
	}
}

// write renews, with whatever has been stored since the last write, and then applies c.
func (l *Lease) write(ctx context.Context, c change) error {
	// A call that hangs must leave time for another before the lease expires.
	ctx, cancel := context.WithTimeout(ctx, l.options.LeaseDuration/2)
	defer cancel()

	l.mu.Lock()
	stored, intended := l.stored, l.intended
	c.quietAt = l.quietAt
	if c.checkpoint.IsZero() {
		c.heir = l.heir
		if l.unwritten {
			c.checkpoint = stored
		}
	}
	c.notes = l.notesAt(c.checkpoint)
	l.mu.Unlock()
	c.destinations = l.progressAt(c.checkpoint)
	c.outputs = l.changedOutputs()

	began := time.Now()
	row, err := l.table.write(ctx, l.row, c)
	switch {
	case errors.Is(err, errConflict):
		return l.investigate(ctx)
	case errors.Is(err, ErrNoTable):
		return errVoid
	case err != nil:
		return err
	case c.release:
		l.end(ErrTaken)
		return nil
	}

	l.row = row
	l.mu.Lock()
	l.validUntil = began.Add(l.options.LeaseDuration)
	l.intentsWritten = intended
	if l.stored == stored {
		l.unwritten = false
	}
	if l.unwritten || l.intended > intended {
		signal(l.stirred)
	}
	l.announce()
	l.mu.Unlock()
	l.offer(row.Claimant)
	return nil
}

// investigate finds out why the fence stopped a write.
func (l *Lease) investigate(ctx context.Context) error {
	row, found, err := l.table.get(ctx, l.shard)
	switch {
	case err != nil:
		return err
	case !found || row.Stream != l.row.Stream || row.Counter < l.row.Counter:
		return errVoid
	case row.Owner == l.row.Owner && row.Counter == l.row.Counter+1:
		l.row = row
		return errCaughtUp
	}
	return ErrTaken
}

func (l *Lease) end(why error) {
	l.mu.Lock()
	l.over = why
	l.announce()
	l.mu.Unlock()
	l.yield(why)
}

func (l *Lease) announce() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// signal wakes the one goroutine that waits on a channel of capacity 1.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// NoteQuiet says that the shard held no record after last at the given time. It counts only if last is stored.
// The row follows with the next renewal, so that a later owner can tell a quiet shard from records that expired.
func (l *Lease) NoteQuiet(last stream.Position, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last.Compare(l.stored) == 0 && at.After(l.quietAt) {
		l.quietAt = at
	}
}

// QuietAt is a time before which all the shard's records are stored. It is zero if no owner has noted one.
func (l *Lease) QuietAt() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.quietAt
}

// QuietField is QuietAt for a log.
func (l *Lease) QuietField() zap.Field {
	at := l.QuietAt()
	if at.IsZero() {
		return zap.Skip()
	}
	return zap.Time("completeUntil", at)
}
