package iceberg

import (
	"context"
	"sync"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/sink/iceberg/ledger"
)

// Each of a rule's tables takes a claim as a single table does. The rule's own positions take it too.

// Accounts says what the rule, and each of its allowed tables, has from streams.
func (r *Router) Accounts(ctx context.Context) (accounts provenance.Accounts, err error) {
	err = r.retry(ctx, fault.IsMistake, func(ctx context.Context) error {
		list, err := r.openList(ctx)
		if err != nil {
			return err
		}
		own := ledger.Read(list.Properties())
		accounts.All = provenance.Account{Fed: own.Fed(), Holding: remembered(func(lane label.Lane) provenance.Holding {
			return own.Holding(lane.Stream, lane.Shard)
		})}
		accounts.IsOfRule = true
		accounts.ByName = map[string]provenance.Account{}
		var mu sync.Mutex // guards ByName
		return sideBySide(ctx, r.members(isAllowed), func(ctx context.Context, m *member) error {
			account, err := m.currentAccount(ctx)
			mu.Lock()
			defer mu.Unlock()
			accounts.ByName[m.name] = account
			return err
		})
	})
	return accounts, err
}

// Note is as for Files.
func (r *Router) Note(ctx context.Context, claim *provenance.Claim, stillFits func(table string, now provenance.Account) bool) error {
	err := sideBySide(ctx, r.members(isAllowed), func(ctx context.Context, m *member) error { return m.note(ctx, claim, stillFits) })
	if err != nil {
		return err
	}
	return r.changePositions(ctx, func(_ context.Context, account *ledger.Ledger) ledger.Stretches {
		account.NoteOfferedAgain(claim.Reserved)
		return account.Enter(claim, allRecords.of)
	})
}

// Release is that of the rule's own positions.
func (r *Router) Release(ctx context.Context) error {
	return r.changePositions(ctx, func(_ context.Context, account *ledger.Ledger) ledger.Stretches {
		account.Release()
		return nil
	})
}

// TableOf names the table that an item is for.
func (r *Router) TableOf(item batching.Item) string {
	return item.Group.(batching.Nested).Division.(*Sink).name
}
