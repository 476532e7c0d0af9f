package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/schema"
)

// Prepare creates the table or adopts it, in one try. Any error but a fault.Mistake is worth another.
func (s *Sink) Prepare(ctx context.Context) error {
	// A registry's outage is waited out here, so that batches with no rows for the table need not wait for the turn.
	if _, err := s.configuredRecord(ctx); err != nil {
		return err
	}
	return s.inTurn(ctx, func() error {
		_, err := s.open(ctx)
		return err
	})
}

// Check says what Prepare would find, and changes nothing. It fails at any conflict with the configured schema.
// Its warnings name the settings that would change nothing in the table.
func (s *Sink) Check(ctx context.Context) (finding string, warnings []string, err error) {
	tbl, err := s.catalog.LoadTable(ctx, s.opts.Table)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		partitioning, warnings, err := s.describeNew(ctx)
		return "absent; the loader will create it, " + partitioning, warnings, err
	}
	if err != nil {
		return "", nil, err
	}
	if err := s.checkOwner(tbl); err != nil {
		return "", nil, err
	}
	layout, err := s.rules.Layout(tbl, nil)
	if err != nil {
		return "", nil, err
	}
	want, err := s.configuredRecord(ctx)
	if err != nil {
		return "", nil, err
	}
	review := layout.Review(tbl, want)
	if review.Conflict != nil {
		return "", nil, review.Conflict
	}
	return layout.Describe(), review.Warnings, nil
}

// describeNew says how the table would be partitioned if it were created now.
func (s *Sink) describeNew(ctx context.Context) (partitioning string, warnings []string, err error) {
	blueprint, err := s.blueprint(ctx)
	if err != nil {
		return "", nil, err
	}
	return schema.DescribeSpec(blueprint.Spec, blueprint.Schema) + s.rules.DescribeColumns(), blueprint.Warnings, nil
}

// configuredRecord is the type that output.good.schema has now. It is nil if there is none.
func (s *Sink) configuredRecord(ctx context.Context) (want *typed.Type, err error) {
	if s.rules.HasTypedRecords() && !s.rules.Infers {
		want, err = s.opts.Records.Record(ctx, [16]byte{})
	}
	if err != nil && !errors.Is(err, typed.ErrUnresolved) {
		return nil, fmt.Errorf("get the schema for table %s: %w", s.name, err)
	}
	return want, nil
}

func (s *Sink) blueprint(ctx context.Context) (schema.Blueprint, error) {
	if !s.rules.HasTypedRecords() || s.rules.Infers {
		return s.rules.Blueprint(nil)
	}
	want, err := s.opts.Records.Record(ctx, [16]byte{})
	if errors.Is(err, typed.ErrUnresolved) {
		return schema.Blueprint{}, &fault.Mistake{
			Problem: "table " + s.name + " cannot be created without its schema", Remedy: "correct output.good.schema", Cause: err,
		}
	}
	if err != nil {
		return schema.Blueprint{}, fmt.Errorf("get the schema for table %s: %w", s.name, err)
	}
	return s.rules.Blueprint(want)
}

// open returns the table as it is now, and brings s.layout up to date with it.
func (s *Sink) open(ctx context.Context) (tbl *table.Table, err error) {
	err = s.within(ctx, catalogAllowance, func(ctx context.Context) error {
		tbl, err = s.catalog.LoadTable(ctx, s.opts.Table)
		if errors.Is(err, catalog.ErrNoSuchTable) {
			tbl, err = s.create(ctx)
		}
		if err != nil {
			return err
		}
		if err := s.checkOwner(tbl); err != nil {
			return err
		}
		s.noteShares(tbl)
		if s.layout != nil && s.layout.Version == schema.VersionOf(tbl) {
			return nil
		}
		tbl, err = s.adopt(ctx, tbl)
		return err
	})
	return tbl, err
}

func (s *Sink) create(ctx context.Context) (*table.Table, error) {
	blueprint, err := s.blueprint(ctx)
	if err != nil {
		return nil, err
	}
	s.share.noteIn(blueprint.Properties, nil)
	tbl, err := s.catalog.CreateTable(ctx, s.opts.Table, blueprint.Schema, blueprint.Spec, blueprint.Properties)
	if err != nil {
		return nil, err
	}
	s.opts.Log.Info("created the table", zap.String("location", tbl.Location()))
	s.reportFolded(blueprint.Folded)
	// A configured schema has its warnings at every start.
	if s.rules.Infers {
		for _, warning := range blueprint.Warnings {
			s.opts.Log.Warn(warning)
		}
	}
	s.noteSchemaChange()
	return tbl, nil
}

// adopt takes on a version of the table, after any change that our own columns need. Only the first version is
// held against the configured schema: a conflict that comes later must not stop a running loader.
func (s *Sink) adopt(ctx context.Context, tbl *table.Table) (*table.Table, error) {
	layout, err := s.rules.Layout(tbl, s.layout)
	if err != nil {
		return nil, err
	}
	var review schema.Review
	if s.layout == nil {
		s.configured, err = s.configuredRecord(ctx)
		if err != nil {
			return nil, err
		}
		review = layout.Review(tbl, s.configured)
	}
	if !review.ConflictCameLater {
		err = review.Conflict
	}
	if err == nil && layout.NeedsChange() {
		tbl, layout, err = s.extend(ctx, tbl, layout)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range review.Warnings {
		s.opts.Log.Warn(warning)
	}
	s.useLayout(layout)
	return tbl, nil
}

// extend adds the own columns that a table lacks, and makes optional those that are too strict.
// Replicas race to do so, and only the outcome counts.
func (s *Sink) extend(ctx context.Context, tbl *table.Table, needed *schema.Layout) (*table.Table, *schema.Layout, error) {
	draft := needed.NewDraft(tbl.Metadata())
	failure := s.changeSchema(ctx, tbl, draft)
	tbl, err := s.catalog.LoadTable(ctx, s.opts.Table)
	if err != nil {
		return nil, nil, err
	}
	layout, err := s.rules.Layout(tbl, needed)
	if err != nil {
		return nil, nil, err
	}
	if layout.NeedsChange() {
		failure = cmp.Or(failure, errors.New("the catalog does not show the change"))
		unchanged := schema.ListFew(append(draft.Added, draft.Relaxed...), ", ")
		return nil, nil, fmt.Errorf("add %s to table %s as optional: %w", unchanged, s.name, failure)
	}
	return tbl, layout, nil
}

func (s *Sink) useLayout(layout *schema.Layout) {
	if s.layout != nil {
		s.opts.Log.Info("following a change to the table", zap.Int("schema", layout.Version.Schema),
			zap.String("partitioning", schema.DescribeSpec(layout.Spec, layout.Schema)))
		s.noteSchemaChange()
		if missing := layout.MissingSchemas(); missing != "" && s.layout.MissingSchemas() == "" {
			s.opts.Log.Warn("another loader has typed the table, but here " + missing +
				"; this worker's rows hold text until it is replaced, and it will not start again with these settings")
		}
	}
	if len(layout.Dropped) > 0 {
		s.opts.Log.Warn("columns that were dropped from the table are not loaded", zap.Strings("columns", layout.Dropped))
	}
	s.layout = layout
	s.lastSeen.Store(layout)
}

func (s *Sink) noteSchemaChange() {
	now := s.opts.Now()
	s.count(func(stats *Stats) { stats.LastSchemaChange = now })
}
