package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/scan"
)

// state is one version of the table, with its ledger. The ledger has been corrected for any rollback.
type state struct {
	table   *table.Table
	history ledger.History
	ledger  *ledger.Ledger
}

func (now *state) uuid() string { return now.table.Metadata().TableUUID().String() }

// freeStamp returns the first load_tstamp, at or after from, that no recent commit has used.
func (now *state) freeStamp(from time.Time) time.Time {
	stamp := from.UTC().Truncate(time.Millisecond)
	for now.ledger.StampTaken(now.history, stamp) {
		stamp = stamp.Add(time.Millisecond)
	}
	return stamp
}

// asLastCommit describes a change for the ledger, which keeps it as the last commit.
// An audit may have to find that commit's rows by their stamp, so a change with no rows keeps the previous stamp.
func (now *state) asLastCommit(change *commit.Change, stamp time.Time, rows int64) ledger.Commit {
	if last := ledger.LastCommit(now.table.Properties()); last != nil && rows == 0 {
		stamp = last.Stamp
	}
	return ledger.Commit{Snapshot: change.Snapshot.SnapshotID, Sequence: change.Snapshot.SequenceNumber, Stamp: stamp}
}

func (s *Sink) load(ctx context.Context) (*state, error) {
	tbl, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	return s.audit(ctx, tbl)
}

// audit reads a table's ledger, and corrects it if the table was rolled back.
func (s *Sink) audit(ctx context.Context, tbl *table.Table) (*state, error) {
	now := &state{table: tbl, history: historyOf(tbl), ledger: ledger.Read(tbl.Properties())}
	rollback, err := now.ledger.Audit(now.history, func(stamp time.Time) (bool, error) { return s.hasRowStamped(ctx, tbl, stamp) })
	if err != nil {
		return nil, fmt.Errorf("look for the last commit's rows in table %s: %w", s.name, err)
	}
	if rollback != nil {
		settled := s.replays.undo(now.ledger, rollback)
		if !settled {
			s.reportRollback(rollback.Abandoned, now.ledger.Causes())
		}
	}
	s.ticketsSeen.Add(now.ledger.Tickets())
	s.doubtFree = len(now.ledger.Causes()) == 0
	return now, nil
}

func historyOf(tbl *table.Table) ledger.History {
	history := ledger.History{Snapshots: map[int64]ledger.Snapshot{}}
	if current := tbl.CurrentSnapshot(); current != nil {
		history.Current = &current.SnapshotID
	}
	for _, snapshot := range tbl.Metadata().Snapshots() {
		known := ledger.Snapshot{Parent: snapshot.ParentSnapshotID, Sequence: snapshot.SequenceNumber}
		if snapshot.Summary != nil {
			known.Summary = snapshot.Summary.Properties
		}
		history.Snapshots[snapshot.SnapshotID] = known
	}
	return history
}

func (s *Sink) hasRowStamped(ctx context.Context, tbl *table.Table, stamp time.Time) (bool, error) {
	field, exists := s.rules.FieldOf(tbl, columns.LoadTime)
	if !exists {
		return false, fmt.Errorf("it has no column %s", columns.LoadTime)
	}
	name := field.Name
	from := stamp.Truncate(time.Millisecond)
	stamped := ice.NewAnd(
		ice.GreaterThanEqual(ice.Reference(name), ice.Timestamp(from.UnixMicro())),
		ice.LessThan(ice.Reference(name), ice.Timestamp(from.Add(time.Millisecond).UnixMicro())),
	)
	query := scan.Query{Columns: []string{name}, Files: stamped, Rows: ice.AlwaysTrue{}, BatchRows: 4096}
	errFound := errors.New("found")
	err := s.within(ctx, scanAllowance, func(ctx context.Context) error {
		return query.Each(ctx, tbl, func(row scan.Row) error {
			if ledger.SameStamp(row.Time(0), stamp) {
				return errFound
			}
			return nil
		})
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// reportRollback logs each rollback once.
func (s *Sink) reportRollback(abandoned ledger.Commit, doubts []string) {
	if s.abandoned != nil && s.abandoned.Snapshot == abandoned.Snapshot {
		return
	}
	s.abandoned = &abandoned
	s.count(func(stats *Stats) { stats.Rollbacks++ })
	log := s.opts.Log.With(zap.Int64("abandonedSnapshot", abandoned.Snapshot), zap.Time("abandonedLoadTstamp", abandoned.Stamp))
	if len(doubts) > 0 {
		log.Error("there is no telling whether the table still has some of its records; new records are loaded, "+
			"but loading those again needs an answer: see s3-loader positions", zap.Strings("causes", doubts))
		return
	}
	log.Error("the table was rolled back; the rows that it lost are loaded again by s3-loader rewind or load")
}

// doubtAbout is the error for records that could be lost if they were skipped, and doubled if they were loaded.
func (s *Sink) doubtAbout(records string, account *ledger.Ledger) error {
	return &fault.Mistake{
		Problem: fmt.Sprintf("there is no telling whether table %s has %s", s.name, records),
		Cause:   fmt.Errorf("%w: %s", sink.ErrInDoubt, strings.Join(account.Causes(), "; ")),
		Remedy: "see s3-loader positions, and run it with --keep to skip the records in doubt, " +
			"or with --forget to load them",
	}
}

// MayFill reports whether to load a gap in the table's positions. arrival is when the gap's first record arrived.
// If the table may have got those records in another way, it asks the operator, and fails until there is an answer.
// forgotten says that the table lacks positions that it is known to have had.
func (s *Sink) MayFill(ctx context.Context, lane batching.Lane, arrival time.Time, forgotten bool) (may bool, err error) {
	err = s.inTurn(ctx, func() error {
		now, err := s.load(ctx)
		if err != nil {
			return err
		}
		verdict, question := now.ledger.JudgeGap(arrival, s.opts.Now(), forgotten)
		if verdict != ledger.Open {
			may = verdict == ledger.Forget
			return nil
		}
		if err := s.setProperties(ctx, now.table, question); err != nil {
			return err
		}
		return s.doubtAbout("records of "+lane.Shard()+" that were checkpointed without it", now.ledger)
	})
	return may, err
}

func (s *Sink) setProperties(ctx context.Context, tbl *table.Table, properties map[string]string) error {
	if len(properties) == 0 {
		return nil
	}
	change := commit.On(tbl)
	change.SetProperties(properties)
	return s.within(ctx, catalogAllowance, func(ctx context.Context) error { return s.target.Send(ctx, tbl, change) })
}

// inspect is load without any change to the table. It returns no state and no error if Exists is false.
func (s *Sink) inspect(ctx context.Context) (*state, error) {
	var tbl *table.Table
	err := s.within(ctx, catalogAllowance, func(ctx context.Context) (err error) {
		tbl, err = s.find(ctx)
		return err
	})
	if tbl == nil {
		return nil, err
	}
	return s.audit(ctx, tbl)
}

// Exists reports whether the catalog has the table. A routed table does not count if it belongs to someone else.
func (s *Sink) Exists(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogAllowance)
	defer cancel()
	tbl, err := s.find(ctx)
	return tbl != nil, err
}

func (s *Sink) find(ctx context.Context) (*table.Table, error) {
	tbl, err := s.catalog.LoadTable(ctx, s.opts.Table)
	switch {
	case errors.Is(err, catalog.ErrNoSuchTable):
		return nil, nil
	case err != nil:
		return nil, err
	case !s.isOwn(tbl):
		return nil, nil
	}
	return tbl, nil
}

// Positions returns the table's ledger, or nil if the table is absent. It changes nothing.
func (s *Sink) Positions(ctx context.Context) (account *ledger.Ledger, err error) {
	err = s.inTurn(ctx, func() error {
		now, err := s.inspect(ctx)
		if now != nil {
			account = now.ledger
		}
		return err
	})
	return account, err
}

// Settle answers every open doubt, and returns how many there were. It is safe beside running loaders.
func (s *Sink) Settle(ctx context.Context, verdict ledger.Verdict) (doubts int, err error) {
	var now *state
	var verdicts map[string]string
	reload := func() (settled bool, err error) {
		now, err = s.inspect(ctx)
		if now == nil {
			return err == nil, err
		}
		verdicts = now.ledger.Settle(verdict)
		doubts = max(doubts, len(verdicts)) // an earlier try may have been committed
		return len(verdicts) == 0, nil
	}
	err = s.inTurn(ctx, func() error {
		return s.commitLoop(fault.IsMistake).Run(ctx, reload, func() error { return s.setProperties(ctx, now.table, verdicts) })
	})
	return doubts, err
}
