package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/schema"
)

// Check says what a start would find, apart from each table's own Check. It changes nothing.
func (r *Router) Check(ctx context.Context) (finding string, warnings []string, err error) {
	if err := r.ReadList(ctx); err != nil {
		return "", nil, err
	}
	partitioning, warnings, err := r.prototype.describeNew(ctx)
	if err != nil {
		return "", nil, err
	}
	count := len(r.members(isAllowed))
	if count >= r.MaxTables {
		warnings = append(warnings, errFull.Error())
	}
	return fmt.Sprintf("%d of at most %d, listed in %s; a new one is %s", count, r.MaxTables, r.list, partitioning), warnings, nil
}

// Columns lists those that a new table of the rule would begin with.
func (r *Router) Columns(ctx context.Context) ([]schema.Leaf, error) {
	return r.prototype.newColumns(ctx)
}

// Columns lists those that the table would have once it has taken the configured schema. It changes nothing.
func (s *Sink) Columns(ctx context.Context) ([]schema.Leaf, error) {
	tbl, err := s.find(ctx)
	if err != nil {
		return nil, err
	}
	if tbl == nil {
		return s.newColumns(ctx)
	}
	layout, err := s.rules.Layout(tbl, nil)
	if err != nil {
		return nil, err
	}
	want, err := s.configuredRecord(ctx)
	draft := layout.NewDraft(tbl.Metadata())
	if want != nil {
		draft.TakeRecord(want)
	}
	return schema.Leaves(draft.Schema()), err
}

func (s *Sink) newColumns(ctx context.Context) ([]schema.Leaf, error) {
	blueprint, err := s.blueprint(ctx)
	if err != nil {
		return nil, err
	}
	return schema.Leaves(blueprint.Schema), nil
}

// RoutedTable is one of a rule's tables, as the catalog has it. The tags are the names in the status command's JSON.
type RoutedTable struct {
	Name string `json:"table"`
	// Values are those of the rule's fields in its records.
	Values []string `json:"values"`
	// State is loading, excluded (by the settings), absent, taken (by a table that is not the rule's), or why the table cannot be read.
	State string `json:"state"`
	Size
}

// Describe lists the rule's tables, in the order of their names. It changes nothing.
func (r *Router) Describe(ctx context.Context) ([]RoutedTable, error) {
	if err := r.ReadList(ctx); err != nil {
		return nil, err
	}
	members := r.members(anyMember)
	described := make([]RoutedTable, len(members))
	return described, sideBySide(ctx, members, func(ctx context.Context, m *member) error {
		described[slices.Index(members, m)] = m.describe(ctx)
		return nil
	})
}

func (m *member) describe(ctx context.Context) RoutedTable {
	described := RoutedTable{Name: m.name, Values: m.share.Values, State: "loading"}
	tbl, err := m.catalog.LoadTable(ctx, m.opts.Table)
	switch {
	case errors.Is(err, catalog.ErrNoSuchTable):
		described.State = "absent"
	case err != nil:
		described.State = "unknown: " + fault.Brief(err)
	case !m.isOwn(tbl):
		described.State = "taken"
		return described
	case !m.allowed:
		described.State = "excluded"
	}
	if err == nil {
		described.Size = sizeOf(tbl)
	}
	return described
}

// Size is how much a table holds.
type Size struct {
	Rows int64 `json:"rows"`
	// LastCommit is nil for a table with no snapshot.
	LastCommit *time.Time `json:"lastCommit"`
}

// Size changes nothing. It gives nil for a table that is absent.
func (s *Sink) Size(ctx context.Context) (*Size, error) {
	tbl, err := s.find(ctx)
	if tbl == nil {
		return nil, err
	}
	return new(sizeOf(tbl)), nil
}

func sizeOf(tbl *table.Table) (size Size) {
	current := tbl.CurrentSnapshot()
	if current == nil {
		return size
	}
	size.LastCommit = new(time.UnixMilli(current.TimestampMs).UTC())
	if current.Summary != nil {
		size.Rows, _ = strconv.ParseInt(current.Summary.Properties["total-records"], 10, 64) // another engine may leave it out
	}
	return size
}
