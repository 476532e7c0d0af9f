package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/rows"
	"s3-loader/sink/iceberg/schema"
)

// maxLoggedConflicts bounds the memory of what has been logged, since senders choose the schemas.
const maxLoggedConflicts = 4096

// errSchemaChanged says that write has changed the table's schema in place of writing, so the table must be loaded again.
var errSchemaChanged = errors.New("the batch needed a change to the table's schema")

// stagedFiles are a batch's data files, with the version of the table that they assume. If that changes, they are written again.
type stagedFiles struct {
	rows.Written
	version schema.Version
	began   time.Time
	// stamp is the rows' load_tstamp.
	stamp         time.Time
	rows, skipped int64
	// capped is the Capped of the rows' draft.
	capped map[string]int
}

// write makes data files of the rows that skip lets through. skip may be nil.
func (s *Sink) write(ctx context.Context, part *batching.Part, now *state, skip rowFilter) (*stagedFiles, error) {
	selected, err := rows.Select(ctx, s.opts.Shape, part, skip)
	if err != nil {
		return nil, err
	}
	draft := s.layout.NewDraft(now.table.Metadata())
	if s.configured != nil {
		// Columns that name no property yet go by the configured schema, and not by the version whose rows come first.
		draft.Claim(s.configured)
	}
	conflicts, err := selected.MakeRoom(ctx, s.layout, draft)
	if err != nil {
		return nil, err
	}
	if draft.Changed() {
		err := s.within(ctx, catalogAllowance, func(ctx context.Context) error { return s.changeSchema(ctx, now.table, draft) })
		if err != nil {
			return nil, fmt.Errorf("change the schema of table %s: %w", s.name, err)
		}
		return nil, errSchemaChanged
	}
	s.reportConflicts(conflicts)

	staged := &stagedFiles{
		version: s.layout.Version, began: s.opts.Now(), rows: selected.Rows, skipped: selected.Skipped, capped: draft.Capped,
	}
	staged.stamp = now.freeStamp(staged.began)
	err = s.catalog.Turns().Batch(ctx, func() error {
		return s.within(ctx, writeAllowance, func(ctx context.Context) (err error) {
			staged.Written, err = selected.Write(ctx, rows.Target{
				Table: now.table, Layout: s.layout, LoadTime: staged.stamp, Workers: s.opts.Workers, Cores: s.cores,
				Unpartitioned: sync.OnceValues(func() (ice.PartitionSpec, error) { return s.unpartitionedSpec(ctx, now.table) }),
			})
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("write data files of table %s: %w", s.name, err)
	}
	return staged, nil
}

// changeSchema puts a draft in force, in one try.
func (s *Sink) changeSchema(ctx context.Context, tbl *table.Table, draft *schema.Draft) error {
	change, err := draft.Change()
	if err != nil {
		return err
	}
	if err := s.target.Send(ctx, tbl, change); err != nil {
		return err
	}
	s.opts.Log.Info("changed the table's schema", zap.String("added", schema.ListFew(draft.Added, ", ")),
		zap.String("madeOptional", schema.ListFew(draft.Relaxed, ", ")), zap.String("widened", schema.ListFew(draft.Widened, ", ")),
		zap.String("notedSource", schema.ListFew(draft.Claimed, ", ")))
	s.reportFolded(draft.Folded)
	s.noteSchemaChange()
	return nil
}

// reportFolded tells of the structs that have just become columns of JSON text.
func (s *Sink) reportFolded(paths []string) {
	for _, warning := range s.rules.FoldWarnings(paths) {
		s.opts.Log.Warn(warning)
	}
}

// unpartitionedSpec adds such a spec to the table if it has none. The table's default spec stays as it is.
func (s *Sink) unpartitionedSpec(ctx context.Context, tbl *table.Table) (ice.PartitionSpec, error) {
	isEmpty := func(spec ice.PartitionSpec) bool { return spec.NumFields() == 0 }
	specs := tbl.Metadata().PartitionSpecs()
	if !slices.ContainsFunc(specs, isEmpty) {
		last := slices.MaxFunc(specs, func(a, b ice.PartitionSpec) int { return a.ID() - b.ID() })
		add := table.NewAddPartitionSpecUpdate(new(ice.NewPartitionSpecID(last.ID()+1)), false)
		err := s.target.Send(ctx, tbl, &commit.Change{Updates: []table.Update{add}})
		if err == nil {
			tbl, err = s.catalog.LoadTable(ctx, s.opts.Table)
		}
		if err != nil {
			return ice.PartitionSpec{}, fmt.Errorf("add an unpartitioned spec: %w", err)
		}
		specs = tbl.Metadata().PartitionSpecs()
	}
	if i := slices.IndexFunc(specs, isEmpty); i >= 0 {
		return specs[i], nil
	}
	return ice.PartitionSpec{}, errors.New("add an unpartitioned spec: the catalog does not show the change")
}

// reportConflicts logs each conflict of a version that arrived after the start, once.
func (s *Sink) reportConflicts(conflicts []schema.Conflict) {
	for _, c := range conflicts {
		if s.conflicts[c.Problem] || len(s.conflicts) >= maxLoggedConflicts {
			continue
		}
		s.conflicts[c.Problem] = true
		s.opts.Log.Error("a schema has values that their column cannot hold, so it is null for those and they go to _unmapped",
			zap.String("column", c.Column), zap.String("conflict", c.Problem), zap.String("remedy", c.Remedy))
	}
}

// reportCapped tells of the columns that a committed batch had no room for.
func (s *Sink) reportCapped(capped map[string]int) {
	var leaves int64
	for _, n := range capped {
		leaves += int64(n)
	}
	s.count(func(stats *Stats) { stats.CappedColumns = leaves })
	if leaves > 0 {
		s.opts.Log.Error("the table has no room for more columns, so their values went to _unmapped; raise output.good.maxColumns, or drop unused columns",
			zap.Int("maxColumns", s.rules.MaxColumns), zap.String("columns", schema.ListFew(slices.Sorted(maps.Keys(capped)), ", ")))
	}
}
