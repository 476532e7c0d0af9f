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
	// errRowGone means that the row was deleted, or now stands for a new stream. It may be that no other worker
	// will ever read the lease's records.
	errRowGone = errors.New("the lease's row was deleted or replaced")
	// errClaimed means that another worker has asked for the lease.
	errClaimed = errors.New("another worker asked for the lease")
	// errAlreadyWritten means that an earlier write, whose reply was lost, turned out to have landed.
	errAlreadyWritten = errors.New("an earlier write had landed")
)

// Lease is this worker's ownership of one shard, from taking it to releasing or losing it. It is safe for concurrent use.
type Lease struct {
	shard       string
	stream      stream.Identity
	start       stream.Start
	takenAt     time.Time
	atTake      map[string]Progress // the row's Destinations
	taken       Row                 // as the take left it
	table       *Table
	options     *Options
	log         *zap.Logger
	stopReading context.CancelCauseFunc // asks the holder to stop reading
	writeWanted chan struct{}           // Advance and Intend wake writeLoop

	inherited []Intent
	onceUnder int64

	tableBehind atomic.Bool

	row Row // as last written; only writeLoop touches it, so renewals and checkpoints cannot race

	mu         sync.Mutex // guards the fields below; never held across a call
	validUntil time.Time
	ended      error // why the lease ended, or nil
	stored     stream.Position
	unwritten  bool // stored is ahead of the row
	quietAt    time.Time
	empty      []emptyNote       // for stored and later positions, in order
	intents    []Intent          // that the row is to have
	withdrawn  []stream.Interval // likewise
	// intended counts the calls of Intend, and intentsWritten those that the row has had.
	intended, intentsWritten int
	successor                Worker
	changed                  chan struct{} // closed when validUntil, intentsWritten or ended changes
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
		signal(l.writeWanted)
	}
}

// Confirm waits while it is unknown whether the lease is still ours, as after a pause or during a
// DynamoDB outage. It returns ErrTaken if the lease's unstored records are now another worker's
// to load, and nil if they are ours.
func (l *Lease) Confirm(ctx context.Context) error {
	return l.await(ctx, func() bool { return time.Now().Before(l.validUntil) })
}

// await waits until done returns true, or the lease ends. It calls done with the lock held.
// It returns ErrTaken if another worker has the lease.
func (l *Lease) await(ctx context.Context, done func() bool) error {
	for {
		l.mu.Lock()
		ended := l.ended
		isDone := done()
		changed := l.changed
		l.mu.Unlock()
		switch {
		case errors.Is(ended, ErrTaken):
			return ErrTaken
		case ended != nil || isDone:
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

// valid is false once the lease has ended, even while its holder is still draining.
func (l *Lease) valid() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended == nil && time.Now().Before(l.validUntil)
}

// noteClaim stops the reading if another worker has asked for the lease. The release then hands it to that worker.
func (l *Lease) noteClaim(claimant Worker) {
	if claimant.Token == "" {
		return
	}
	l.mu.Lock()
	l.successor = claimant
	l.mu.Unlock()
	l.stopReading(errClaimed)
}

// writeLoop renews and checkpoints until the final change arrives on last, and then writes that with the release.
// It fails only if ctx ends while the lease is still held.
func (l *Lease) writeLoop(ctx context.Context, last <-chan change) error {
	var final change
	renewEvery := l.options.LeaseDuration/3 - 25*time.Millisecond
	due := time.Now().Add(renewEvery)
	for failures := 0; ; {
		select {
		case <-retry.NewTimer(time.Until(due)).C:
		case final = <-last:
			final.release = true
		case <-l.writeWanted:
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
		err := l.write(ctx, final)
		switch {
		case err == nil && final.release:
			return nil
		case err == nil:
			failures = 0
			due = began.Add(renewEvery)
		case errors.Is(err, errAlreadyWritten):
			due = began
		case errors.Is(err, ErrTaken), errors.Is(err, errRowGone):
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
			if isPowerOfTwo := failures&(failures-1) == 0; isPowerOfTwo {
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
	stored := l.stored
	intended := l.intended
	c.quietAt = l.quietAt
	if c.checkpoint.IsZero() {
		c.successor = l.successor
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
		return l.explainConflict(ctx)
	case errors.Is(err, ErrNoTable):
		return errRowGone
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
		signal(l.writeWanted)
	}
	l.wakeWaiters()
	l.mu.Unlock()
	l.noteClaim(row.Claimant)
	return nil
}

// explainConflict reads the row to find out why a write's condition failed.
func (l *Lease) explainConflict(ctx context.Context) error {
	row, found, err := l.table.get(ctx, l.shard)
	switch {
	case err != nil:
		return err
	case !found || row.Stream != l.row.Stream || row.Counter < l.row.Counter:
		return errRowGone
	case row.Owner == l.row.Owner && row.Counter == l.row.Counter+1:
		l.row = row
		return errAlreadyWritten
	}
	return ErrTaken
}

func (l *Lease) end(why error) {
	l.mu.Lock()
	l.ended = why
	l.wakeWaiters()
	l.mu.Unlock()
	l.stopReading(why)
}

func (l *Lease) wakeWaiters() {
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
