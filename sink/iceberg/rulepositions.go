package iceberg

import (
	"context"
	"fmt"
	"sync"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/ledger"
)

// A rule has positions of its own in its list: the ranges of the stream that all its tables are done with.
// They only tell a catch-up what to read. Each table's own positions keep it from taking a record twice.
// So their commits need no fence: one that is overwritten only makes a catch-up read more.

// notePositions follows the commits of a batch's rows.
func (r *Router) notePositions(ctx context.Context, marks []batching.Mark) error {
	if len(marks) == 0 {
		return nil
	}
	return r.changePositions(ctx, func(ctx context.Context, account *ledger.Ledger) ledger.Stretches {
		added := ledger.Stretches{}
		for _, mark := range marks {
			account.Use(r.opts.App, mark.Lane.Stream())
			// Only the load that has reserved a range can say when every record in it has been judged.
			key := r.prototype.keyOf(mark)
			added.Add(ledger.Stretches{key: rangeOf(mark).Minus(account.Unfinished(key))})
		}
		r.spans.tidy(ctx, marks, account)
		return added
	})
}

// changePositions commits what edit does to the rule's ledger, and what it adds to the positions.
func (r *Router) changePositions(ctx context.Context, edit func(context.Context, *ledger.Ledger) ledger.Stretches) error {
	return r.retry(ctx, nil, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, catalogAllowance)
		defer cancel()
		list, err := r.openList(ctx)
		if err != nil {
			return err
		}
		account := ledger.Read(list.Properties())
		account.Add(edit(ctx, account), r.opts.Now())
		set, remove := account.ChangesWithoutRows()
		if err := r.list.SetProperties(ctx, list, set, remove); err != nil {
			return fmt.Errorf("note positions in table %s: %w", r.list, err)
		}
		return nil
	})
}

// Coverage returns the records of a stream that the rule has been given.
// It asks the tables too, since a worker may have stopped between their commits and the rule's.
func (r *Router) Coverage(ctx context.Context, source stream.Identity) (stream.Coverage, error) {
	coverage, err := r.OwnCoverage(ctx, source)
	if err != nil {
		return coverage, err
	}
	tables, err := r.Standings(ctx, source)
	coverage.InSomeTables = map[string]stream.Set{}
	for _, t := range tables {
		coverage.Joined = stream.Earliest(coverage.Joined, t.Joined)
		for shard, given := range t.Shards {
			coverage.InSomeTables[shard] = coverage.InSomeTables[shard].Plus(given...)
		}
	}
	return coverage, err
}

// OwnCoverage is the part of Coverage that the rule's list has.
func (r *Router) OwnCoverage(ctx context.Context, source stream.Identity) (stream.Coverage, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogAllowance)
	defer cancel()
	list, err := r.list.Find(ctx)
	if list == nil {
		return stream.Coverage{}, err
	}
	account := ledger.Read(list.Properties())
	return stream.Coverage{Shards: account.Given(source), Reserved: account.ReservedOf(source)}, nil
}

// MayFill is true once no table has a doubt, since a gap may hold values that have no table yet.
// A table that is said to have the gap's records leaves out the lane's rows. All tables ask at once, so that one answer settles them all.
func (r *Router) MayFill(ctx context.Context, lane batching.Lane, arrival time.Time, forgotten bool) (bool, error) {
	if err := r.ReadList(ctx); err != nil {
		return false, err
	}
	var mu sync.Mutex // guards failure
	var failure error
	_ = sideBySide(ctx, r.members(isAllowed), func(ctx context.Context, m *member) error {
		if err := m.judgeGap(ctx, lane, arrival, forgotten); err != nil {
			mu.Lock()
			defer mu.Unlock()
			failure = err
		}
		return nil
	})
	return failure == nil, failure
}

func (m *member) judgeGap(ctx context.Context, lane batching.Lane, arrival time.Time, forgotten bool) error {
	if exists, err := m.Exists(ctx); !exists {
		return err
	}
	if may, err := m.MayFill(ctx, lane, arrival, forgotten); may || err != nil {
		return err
	}
	return m.inTurn(ctx, func() error {
		m.keptGaps[lane] = true
		return nil
	})
}
