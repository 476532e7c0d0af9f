package iceberg

import (
	"context"
	"fmt"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/sink/iceberg/ledger"
)

// state is the table at one moment, with an account that its rows bear out.
type state struct {
	table   *table.Table
	history ledger.History
	ledger  *ledger.Ledger
	// rollback is nil unless the last commit has been abandoned.
	rollback *ledger.Rollback
}

func (s *Sink) load(ctx context.Context) (*state, error) {
	tbl, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	now := &state{table: tbl, history: historyOf(tbl), ledger: ledger.Read(tbl.Properties())}
	now.rollback, err = now.ledger.Audit(now.history, func(stamp time.Time) (bool, error) { return s.hasRows(ctx, tbl, stamp) })
	if err != nil {
		return nil, fmt.Errorf("look for the last commit's rows in table %s: %w", s.name, err)
	}
	if now.rollback != nil {
		s.report(now.rollback)
		// A bad table's positions only say where to look, so too many do no harm and too few would.
		if s.opts.Shape != BadRows {
			now.ledger.Undo(now.rollback)
		}
	}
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

func (s *Sink) hasRows(ctx context.Context, tbl *table.Table, stamp time.Time) (found bool, err error) {
	name := s.fieldName(loadTstampColumn)
	err = s.within(ctx, scanAllowance, func(ctx context.Context) error {
		stamped := ice.EqualTo(ice.Reference(name), ice.Timestamp(stamp.UnixMicro()))
		for row, err := range scanFiles(ctx, tbl, stamped, ice.AlwaysTrue{}, []string{name}) {
			if found = err == nil && as[time.Time](row[name]).Equal(stamp); found || err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

// fieldName is what the table calls an essential column.
func (s *Sink) fieldName(column string) string {
	t, _ := s.layout.target(column)
	return t.field.Name
}

func (s *Sink) report(rollback *ledger.Rollback) {
	if s.abandoned != nil && s.abandoned.Snapshot == rollback.Abandoned.Snapshot {
		return
	}
	s.abandoned = &rollback.Abandoned
	s.count(func(stats *Stats) { stats.Rollbacks++ })
	s.opts.Log.Error("the table was rolled back; the rows that it lost are loaded again only if the stream is replayed",
		zap.Int64("abandonedSnapshot", rollback.Abandoned.Snapshot), zap.Time("abandonedLoadTstamp", rollback.Abandoned.Stamp),
		zap.Bool("replayMayDuplicate", rollback.Lost == nil && s.opts.Shape != BadRows))
}
