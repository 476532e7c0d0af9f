package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/rows"
	"s3-loader/sink/iceberg/schema"
)

const (
	// maxFileAge is far below the age at which orphan removal takes a file that no snapshot names.
	maxFileAge = time.Hour
	// maxStageWait is how long a catalog that does not answer can hold up the other destinations.
	maxStageWait = 5 * time.Second
	// These bound the pause after a commit that lost a race.
	minConflictPause = 20 * time.Millisecond
	maxConflictPause = 20 * time.Second
)

var (
	errOvertaken = fmt.Errorf("the table changed while files were written: %w", catalog.ErrConflict)
	errTooOld    = fmt.Errorf("the data files are more than %v old, and will be written again", maxFileAge)
)

// delivery is one batch on its way into the table.
type delivery struct {
	part *batching.Part
	// inTable is the rows that the table had when it was last loaded.
	inTable duplicates
	// staged is nil until the data files are written. leftOut is the rows that they lack, since the table had them.
	staged  *stagedFiles
	leftOut duplicates
	// justWritten says that Store has written the files, and not yet tried to commit them.
	justWritten bool
	// sent holds the snapshots that were offered to the catalog. Whatever it answered, one may have landed.
	sent     map[ledger.Commit]*stagedFiles
	firstTry time.Time
	// raceTime is how long the last try took to commit, or to fail at that.
	raceTime time.Duration
}

func newDelivery(part *batching.Part) *delivery {
	none := duplicates{covered: make([]stream.Set, len(part.Marks))}
	return &delivery{part: part, inTable: none, sent: map[ledger.Commit]*stagedFiles{}}
}

// uncovered is the part of each mark's range that the table's positions lack.
func (d *delivery) uncovered() []stream.Set {
	rest := make([]stream.Set, len(d.part.Marks))
	for i, mark := range d.part.Marks {
		rest[i] = rangeOf(mark).Minus(d.inTable.covered[i])
	}
	return rest
}

// Stage makes one try at the slow part of Store: it changes the table's schema as the batch needs, and writes the data files.
// It fails as Store would if the batch's records are in doubt, and when ctx ends. It leaves any other failure to Store.
// Calling it before the other destinations store the batch keeps a restart from repeating the batch in them.
func (s *Sink) Stage(ctx context.Context, part *batching.Part) error {
	if len(part.Objects) == 0 {
		return nil
	}
	return stageFailure(ctx, s.tryStage(ctx, part, maxStageWait))
}

// stageFailure is what Stage makes of tryStage's error.
func stageFailure(ctx context.Context, err error) error {
	if errors.Is(err, sink.ErrInDoubt) {
		return err
	}
	return context.Cause(ctx)
}

// tryStage gives the catalog the given time to open the table.
func (s *Sink) tryStage(ctx context.Context, part *batching.Part, wait time.Duration) error {
	return s.inTurn(ctx, func() error {
		s.pending = newDelivery(part)
		err := s.stage(ctx, s.pending, wait)
		if errors.Is(err, errSchemaChanged) {
			err = s.stage(ctx, s.pending, wait)
		}
		return err
	})
}

func (s *Sink) stage(ctx context.Context, d *delivery, wait time.Duration) error {
	opening := ctx
	// A table that may have doubts gets the usual time, or a slow catalog would hide them until the batch is in the other destinations.
	if s.doubtFree {
		var cancel context.CancelFunc
		opening, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	tbl, err := s.open(opening)
	if err != nil {
		return err
	}
	now, err := s.audit(ctx, tbl)
	if err != nil {
		return err
	}
	if err := s.findDuplicates(ctx, d, now); err != nil {
		return err
	}
	return s.writeOrEvolve(ctx, d, now)
}

// Store fulfils sink.Destination. Batches must come in order, and to the bad table before the good one.
// It also fails, with a fault.Mistake, at a batch whose records are in doubt.
func (s *Sink) Store(ctx context.Context, part *batching.Part) error {
	return s.inTurn(ctx, func() error {
		d := s.pending
		s.pending = nil
		if d == nil || d.part != part {
			d = newDelivery(part)
		}
		if err := s.positions.begin(ctx, part); err != nil {
			return err
		}
		if len(part.Objects) == 0 {
			s.positions.passOver(d)
			return nil
		}
		defer func() { s.timeoutScale = 1 }()
		return s.deliver(ctx, d)
	})
}

// deliver tries until the table has the batch's rows.
func (s *Sink) deliver(ctx context.Context, d *delivery) error {
	var now *state
	reload := func() (landed bool, err error) {
		d.raceTime = 0
		if now, err = s.load(ctx); err != nil {
			return false, err
		}
		files := d.landed(now)
		if files != nil {
			s.finish(d, files)
		}
		return files != nil, nil
	}
	loop := s.commitLoop(s.isFinal)
	loop.GiveWay = func(ctx context.Context, lost int) error { return s.giveWay(ctx, lost, d.raceTime) }
	return loop.Run(ctx, reload, func() error { return s.nextStep(ctx, d, now) })
}

// nextStep commits the staged files if they still suit the table, and otherwise writes new ones.
func (s *Sink) nextStep(ctx context.Context, d *delivery, now *state) error {
	if err := s.findDuplicates(ctx, d, now); err != nil {
		return err
	}
	justWritten := d.justWritten
	d.justWritten = false
	usable := s.canCommit(d, now)
	switch {
	case usable && d.staged.rows == 0 && !s.positions.mustCommit():
		s.positions.passOver(d)
		s.count(func(stats *Stats) { stats.SkippedRows += d.staged.skipped })
		s.opts.Observer.Stored(sink.Receipt{})
		return nil
	case usable:
		return s.commitFiles(ctx, d, now)
	case justWritten && s.tooOld(d.staged):
		return fmt.Errorf("commit to table %s: %w", s.name, errTooOld)
	case justWritten:
		return errOvertaken
	}
	err := s.writeOrEvolve(ctx, d, now)
	if err != nil && !errors.Is(err, errSchemaChanged) {
		return err
	}
	d.justWritten = err == nil
	// Writing takes long enough for other replicas to commit.
	return commit.ErrReload
}

// writeOrEvolve stages the rows that the table lacks. If they need a change to its schema, it makes that instead, and returns errSchemaChanged.
func (s *Sink) writeOrEvolve(ctx context.Context, d *delivery, now *state) (err error) {
	d.leftOut = d.inTable
	d.staged, err = s.write(ctx, d.part, now, d.inTable.filter(d.part.Marks))
	return err
}

// giveWay pauses after a lost race, for a few times as long as the race took. That leaves a crowded table
// free enough for a worker that is stopping, which has a deadline and hardly pauses.
func (s *Sink) giveWay(ctx context.Context, lost int, raceTime time.Duration) error {
	s.count(func(stats *Stats) { stats.Conflicts++ })
	if err := retry.Sleep(ctx, retry.Backoff{Min: minConflictPause}.Delay(1)); err != nil {
		return err
	}
	if lost == 1 {
		return nil // one lost race is chance, and no crowd
	}
	longest := min(16*raceTime, maxConflictPause)
	pause := retry.Backoff{Min: min(2*raceTime, longest), Max: longest}.Delay(lost)
	defer sink.BeginPause(ctx)()
	select {
	case <-retry.NewTimer(pause).C:
	case <-s.opts.Stopping:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// landed returns the files of an earlier try that went through after all.
func (d *delivery) landed(now *state) *stagedFiles {
	if len(d.sent) == 0 {
		return nil
	}
	lineage := now.history.Lineage()
	for sent, files := range d.sent {
		if lineage[sent.Snapshot] {
			return files
		}
		if files == d.staged && !catalog.NeverLanded(now.table.Metadata(), sent.Snapshot, sent.Sequence) {
			// It may have landed and been rolled back, and then expiry may take its files at any time.
			d.staged, d.justWritten = nil, false
		}
	}
	return nil
}

// canCommit reports whether all that the staged files assume is still true.
func (s *Sink) canCommit(d *delivery, now *state) bool {
	lacksSpec := func(f ice.DataFile) bool { return now.table.Metadata().PartitionSpecByID(int(f.SpecID())) == nil }
	return d.staged != nil &&
		d.staged.version == s.layout.Version &&
		d.leftOut.equal(d.inTable) &&
		!s.tooOld(d.staged) &&
		!now.ledger.StampTaken(now.history, d.staged.stamp) &&
		!slices.ContainsFunc(d.staged.Files, lacksSpec)
}

// tooOld asks both clocks: the monotonic one stops while a machine is suspended, and the other can be set back.
func (s *Sink) tooOld(staged *stagedFiles) bool {
	now := s.opts.Now()
	return max(now.Sub(staged.began), now.Round(0).Sub(staged.began)) > maxFileAge
}

// commitFiles adds the staged files and moves the positions, provided that the table is still as it was loaded.
func (s *Sink) commitFiles(ctx context.Context, d *delivery, now *state) error {
	began := time.Now()
	defer func() { d.raceTime = time.Since(began) }()
	if d.firstTry.IsZero() {
		d.firstTry = s.opts.Now()
	}
	added, err := s.positions.advance(ctx, d, now)
	if err != nil {
		return err
	}
	if s.takesClaims {
		claimed := s.enterClaims(d.part.Marks, now.ledger, d.staged.stamp)
		claimed.Add(added)
		added = claimed
	}
	summary := now.ledger.Add(added, d.staged.stamp)
	err = s.within(ctx, catalogAllowance, func(ctx context.Context) error { return s.sendAppend(ctx, d, now, summary) })
	if err != nil {
		return fmt.Errorf("commit to table %s: %w", s.name, err)
	}
	s.ticketsSeen.Add(now.ledger.Tickets())
	s.finish(d, d.staged)
	return nil
}

func (s *Sink) sendAppend(ctx context.Context, d *delivery, now *state, summary map[string]string) error {
	staged := d.staged
	change, err := commit.Append(ctx, now.table, staged.Files, summary)
	if err != nil {
		return err
	}
	change.Requirements = append(change.Requirements,
		table.AssertCurrentSchemaID(staged.version.Schema), table.AssertDefaultSpecID(staged.version.Spec))
	sent := now.asLastCommit(change, staged.stamp, staged.rows)
	set, remove := now.ledger.Changes(sent)
	if now.table.Properties()[schema.RecordProperty] != s.layout.Record {
		set[schema.RecordProperty] = s.layout.Record
	}
	s.share.noteIn(set, now.table.Properties())
	change.SetProperties(set, remove...)
	// The process may have been frozen while it wrote the manifests. From here on, the deadline bounds any delay.
	if s.tooOld(staged) {
		return errTooOld
	}
	d.sent[sent] = staged
	return s.target.Send(ctx, now.table, change)
}

// finish counts and reports files that have been committed.
func (s *Sink) finish(d *delivery, files *stagedFiles) {
	s.positions.committed()
	added := commit.TallyOf(files.Files...)
	now := s.opts.Now()
	s.count(func(stats *Stats) {
		stats.Commits++
		stats.Rows += added.Rows
		stats.Files += added.Files
		stats.Bytes += added.Bytes
		stats.SkippedRows += files.skipped
		stats.OverflowRows += files.Overflow
		stats.UnmappedRows += files.Unmapped
		stats.LastCommit, stats.LastCommitTime = now, now.Sub(d.firstTry)
		stats.CommitTime += stats.LastCommitTime
	})
	if files.Overflow > 0 {
		s.opts.Log.Warn("a batch had too many partition values, or too long ones, so some rows went into an unpartitioned file",
			zap.Int64("rows", files.Overflow), zap.Int("maxPartitions", rows.MaxPartitions))
	}
	s.reportCapped(files.capped)
	s.opts.Observer.Stored(sink.Receipt{Objects: int(added.Files), Records: int(added.Rows), Bytes: added.Bytes})
}
