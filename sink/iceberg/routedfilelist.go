package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/filelog"
	"s3-loader/sink/iceberg/ledger"
)

// routedFileList keeps the positions of one of a rule's tables, in the rule's list.
type routedFileList struct {
	sink *Sink
	log  *filelog.Log
	// tableUUID and listed are what the ticket of the batch being stored says: of which table, and which part of each mark's range.
	tableUUID string
	listed    []stream.Set
	// tickets wait for the next commit. Those of batches that had no rows for the table keep its ledger to one range.
	tickets ledger.Stretches
	// These are what covered found last: whether the table lacks any of listed, and whether it has tickets of another list.
	lacksTicketRanges, hasOtherLists bool
}

func fileListOf(t tablePart) *routedFileList { return t.positions.(*routedFileList) }

// awaitStaged stages a part unless that is done, and notes for which table.
func (f *routedFileList) awaitStaged(ctx context.Context, part *batching.Part) error {
	s := f.sink
	if s.pending == nil || s.pending.part != part {
		s.pending = newDelivery(part)
	}
	isStaged := func() (bool, error) { return s.pending.staged != nil, nil }
	err := s.commitLoop(s.isFinal).Run(ctx, isStaged, func() error {
		s.doubtFree = false // so that a slow catalog gets the usual time
		err := s.stage(ctx, s.pending, maxStageWait)
		if errors.Is(err, errSchemaChanged) {
			return commit.ErrReload
		}
		return err
	})
	if err != nil {
		return err
	}
	f.tableUUID = s.pending.staged.version.Table.String()
	return nil
}

func (f *routedFileList) begin(context.Context, *batching.Part) error { return nil }

// covered must be asked about the table's own share before it is asked about allRecords.
func (f *routedFileList) covered(ctx context.Context, given share, part *batching.Part, now *state) ([]stream.Set, error) {
	s, marks := f.sink, part.Marks
	switch {
	case given.isAll() && !f.hasOtherLists:
		return s.coveredOfFiles(given, part, now, nil)
	case given.id != s.share.id:
		return s.coveredInList(ctx, given, part, now)
	}
	list, err := f.log.Open(ctx)
	if err != nil {
		return nil, err
	}
	files, err := s.readList(ctx, f.log, list, contentsOf(marks), now)
	if err != nil {
		return nil, err
	}
	// Any records that these ranges have for the table became bad rows, so it must not take them.
	withoutTable, err := f.log.ListedWithout(ctx, list, s.name, contentsOf(marks))
	if err != nil {
		return nil, err
	}
	covered, err := s.coveredOfFiles(given, part, now, files)
	if err != nil {
		return nil, err
	}
	for i, hasRows := range part.HasItemsOf() {
		if hasRows {
			covered[i] = covered[i].Plus(rangeOf(marks[i]).Within(withoutTable[marks[i].Lane.Shard()])...)
		}
	}

	f.hasOtherLists = slices.ContainsFunc(now.ledger.Keys(), func(key ledger.Key) bool { return key.IsTickets() && key != filelog.TicketKey(list) })
	f.lacksTicketRanges = false
	for i, listed := range f.listed {
		f.lacksTicketRanges = f.lacksTicketRanges || len(listed.Minus(files[marks[i].Lane.Shard()].Loaded)) > 0
	}
	return covered, nil
}

// mustCommit sees to it that the batch's ticket is finished, or every later load would read its ranges again.
func (f *routedFileList) mustCommit() bool { return f.lacksTicketRanges }

func (f *routedFileList) advance(_ context.Context, _ *delivery, now *state) (ledger.Stretches, error) {
	if now.uuid() != f.tableUUID {
		return nil, &fault.Mistake{Problem: fmt.Sprintf("table %s was made again while it was being loaded", f.sink.name), Remedy: "run load again"}
	}
	return f.tickets, nil
}

func (f *routedFileList) committed() {
	f.listed = nil
	clear(f.tickets)
}

func (f *routedFileList) passOver(d *delivery) {
	// The batch's ticket names the table, and must not count after a rollback of the commits that had its rows.
	if len(d.part.Objects) > 0 {
		f.committed()
	}
}
