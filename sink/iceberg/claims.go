package iceberg

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/format"
	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/ledger"
)

// What a load from objects asks of one table, and notes in its ledger. Package provenance has the outline.

// Accounts says what the table has from streams.
func (f Files) Accounts(ctx context.Context) (accounts provenance.Accounts, err error) {
	err = f.waitOut(ctx, func() (err error) {
		accounts.All, err = f.currentAccount(ctx)
		return err
	})
	accounts.ByName = map[string]provenance.Account{f.name: accounts.All}
	return accounts, err
}

// Note commits a claim. It fails with provenance.ErrOvertaken unless stillFits agrees with the table as it then is.
func (f Files) Note(ctx context.Context, claim *provenance.Claim, stillFits func(table string, now provenance.Account) bool) error {
	return f.note(ctx, claim, stillFits)
}

// TableOf names the table that an item is for.
func (f Files) TableOf(batching.Item) string { return f.name }

func (s *Sink) currentAccount(ctx context.Context) (account provenance.Account, err error) {
	account = provenance.NoTable
	err = s.inTurn(ctx, func() error {
		now, err := s.inspect(ctx)
		if now != nil {
			account = s.wholeAccount(now)
		}
		return err
	})
	return account, err
}

// wholeAccount is of the sink's records, under whichever rule the table was given them.
func (s *Sink) wholeAccount(now *state) provenance.Account {
	shares := sharesIn(now.table, format.Purpose(s.opts.Shape))
	return now.account(func(lane label.Lane) provenance.Holding {
		h := holdingOf(now.ledger, s.share, lane)
		if !s.share.isAll() {
			// A range that the table was given whole holds any share of it.
			whole := holdingOf(now.ledger, allRecords, lane)
			h.Whole = h.Whole.Plus(whole.Whole...)
			h.Reserved = h.Reserved.Plus(whole.Reserved...)
			h.Refusing = h.Refusing.Plus(whole.Refusing.Within(whole.FromStream())...)
			h.OtherRules = append(h.OtherRules, whole)
		}
		for _, other := range shares {
			if other.id != s.share.id {
				h.OtherRules = append(h.OtherRules, holdingOf(now.ledger, other, lane))
			}
		}
		for _, other := range h.OtherRules {
			// Only the other rule's list says which records it has replayed.
			replayed := other.Replayed.Minus(other.Whole).Minus(h.Whole)
			h.Unsure = h.Unsure.Plus(other.Unsure...).Plus(replayed...)
		}
		return h
	})
}

func (now *state) account(look func(label.Lane) provenance.Holding) provenance.Account {
	hadFormat1 := !now.ledger.Upgraded(time.Now()).IsZero()
	return provenance.Account{UUID: now.uuid(), Fed: now.ledger.Fed(), HadFormat1: hadFormat1, Holding: remembered(look)}
}

func holdingOf(account *ledger.Ledger, given share, lane label.Lane) provenance.Holding {
	h := account.Holding(given.of(lane.Stream), lane.Shard)
	if given.isAll() {
		// Only the stream could tell whether those are of this lane.
		h.Unsure = h.Unsure.Plus(account.OfStrangers(lane.Stream, lane.Shard)...)
	}
	return h
}

// remembered asks look once about each lane, and never twice at a time.
func remembered(look func(label.Lane) provenance.Holding) func(label.Lane) provenance.Holding {
	var mu sync.Mutex // guards known
	known := map[label.Lane]provenance.Holding{}
	return func(lane label.Lane) provenance.Holding {
		mu.Lock()
		defer mu.Unlock()
		h, isKnown := known[lane]
		if !isKnown {
			h = look(lane)
			known[lane] = h
		}
		return h
	}
}

func (s *Sink) note(ctx context.Context, claim *provenance.Claim, stillFits func(string, provenance.Account) bool) error {
	return s.commitAccount(ctx, func(now *state) (ledger.Stretches, bool, error) {
		if stillFits != nil && !stillFits(s.name, s.wholeAccount(now)) {
			return nil, false, provenance.ErrOvertaken
		}
		if len(claim.Finished) > 0 && !now.ledger.HasAll(s.ticketsSeen) {
			return nil, false, fmt.Errorf("table %s was rolled back, or made again, while it was being loaded", s.name)
		}
		added := now.ledger.Enter(claim, s.share.of)
		return added, len(added) > 0 || now.ledger.HasOtherChanges(), nil
	})
}

// Release gives up what a load from objects has reserved and not finished, and returns of how many shards.
func (s *Sink) Release(ctx context.Context) (shards int, err error) {
	err = s.commitAccount(ctx, func(now *state) (ledger.Stretches, bool, error) {
		open := len(now.ledger.Reservations())
		shards = max(shards, open) // an earlier try may have landed
		now.ledger.Release()
		return nil, open > 0, nil
	})
	return shards, err
}

// commitAccount commits a change to the ledger, with no rows. It leaves a table that is absent so.
// edit gets each version of the table, and says what it adds to the positions and whether anything is left to commit.
func (s *Sink) commitAccount(ctx context.Context, edit func(*state) (added ledger.Stretches, changed bool, _ error)) error {
	var now *state
	var added ledger.Stretches
	var refusal error
	reload := func() (done bool, err error) {
		if now, err = s.inspect(ctx); now == nil {
			return err == nil, err
		}
		var changed bool
		added, changed, refusal = edit(now)
		return !changed, nil
	}
	err := s.inTurn(ctx, func() error {
		var raceTime time.Duration
		loop := s.commitLoop(fault.IsMistake)
		loop.GiveWay = func(ctx context.Context, lost int) error { return s.giveWay(ctx, lost, raceTime) }
		return loop.Run(ctx, reload, func() error {
			began := time.Now()
			defer func() { raceTime = time.Since(began) }()
			return s.within(ctx, catalogAllowance, func(ctx context.Context) error { return s.sendAccount(ctx, now, added) })
		})
	})
	if err != nil {
		return fmt.Errorf("note positions in table %s: %w", s.name, err)
	}
	return refusal
}

// sendAccount adds an empty snapshot, since a commit without one would not be fenced.
func (s *Sink) sendAccount(ctx context.Context, now *state, added ledger.Stretches) error {
	stamp := now.freeStamp(s.opts.Now())
	change, err := commit.Append(ctx, now.table, nil, now.ledger.Add(added, stamp))
	if err != nil {
		return err
	}
	set, remove := now.ledger.Changes(now.asLastCommit(change, stamp, 0))
	s.share.noteIn(set, now.table.Properties())
	change.SetProperties(set, remove...)
	return s.target.Send(ctx, now.table, change)
}

// enterClaims notes what the lanes of a batch from files claim, and returns what that adds to the positions.
// A table that was made after a load began gets its reservation so.
func (s *Sink) enterClaims(marks []batching.Mark, account *ledger.Ledger, stamp time.Time) ledger.Stretches {
	claims := map[*provenance.Claim]bool{}
	for _, mark := range marks {
		var claim *provenance.Claim
		if lane, knows := mark.Lane.(provenance.Lane); knows {
			claim = lane.Claim()
		}
		claims[claim] = true
	}
	if !claims[nil] {
		account.NoteIdentified(stamp)
	}
	delete(claims, nil)
	return account.Enter(provenance.JoinClaims(slices.Collect(maps.Keys(claims))), s.share.of)
}
