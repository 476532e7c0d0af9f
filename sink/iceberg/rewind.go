package iceberg

import (
	"context"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/stream"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/ledger"
)

// Standing says what the table has of a stream. It changes nothing.
func (s *Sink) Standing(ctx context.Context, source stream.Identity) (standing sink.Standing, err error) {
	standing = sink.Standing{Table: s.name, Doubtful: map[string]stream.Set{}}
	standing.Shards = map[string]stream.Set{}
	err = s.lookAt(ctx, source, func(now *state) {
		account := now.ledger
		standing.Coverage = s.coverageIn(account, source)
		standing.Exists = true
		standing.Unaccounted = now.lastUnaccounted(!standing.Upgraded.IsZero())
		standing.Doubt = s.doubtAbout("some of the records to be loaded again", account)
		standing.MayHave = func(arrival time.Time, forgotten bool) bool {
			verdict, _ := account.JudgeGap(arrival, s.opts.Now(), forgotten)
			return verdict != ledger.Forget
		}
		ours := s.share.of(source)
		for _, key := range account.Keys() {
			switch of := account.Source(key); {
			case of.ARN != ours.ARN:
			case of.Created.UnixMilli() == ours.Created.UnixMilli():
				standing.Doubtful[key.Shard()] = account.Doubtful(key)
			default:
				standing.HasEarlierStream = true
			}
		}
	})
	return standing, err
}

// lastUnaccounted is Standing.Unaccounted. hadFormat1 says that the first release, which can forget positions, has loaded the table.
func (now *state) lastUnaccounted(hadFormat1 bool) time.Time {
	var oldest *table.Snapshot
	for snapshot := now.table.CurrentSnapshot(); snapshot != nil; {
		appends := snapshot.Summary != nil && snapshot.Summary.Operation == table.OpAppend
		if appends && !now.ledger.AccountsFor(now.history.Snapshots[snapshot.SnapshotID]) {
			return time.UnixMilli(snapshot.TimestampMs)
		}
		oldest = snapshot
		if snapshot.ParentSnapshotID == nil {
			break
		}
		snapshot = now.table.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	// Nothing says what the expired snapshots added. In a table that has always been ours, the positions do.
	isOurs := now.table.Properties()[catalog.CreatedProperty] == "true" && !hadFormat1
	if oldest == nil || oldest.SequenceNumber == 1 || isOurs {
		return time.Time{}
	}
	return time.UnixMilli(oldest.TimestampMs)
}

// CommitPassed commits the ranges that gave the table no rows, which would otherwise wait for a batch that has some.
func (s *Sink) CommitPassed(ctx context.Context, source stream.Identity) error {
	ranges, exact := s.positions.(*exactShardRanges)
	if !exact {
		return nil
	}
	return s.commitAccount(ctx, func(now *state) (ledger.Stretches, bool, error) {
		now.ledger.Use(s.opts.App, s.share.of(source))
		ranges.refusals.passed.noteIn(now.ledger)
		added := ranges.passedIn(now.ledger)
		return added, len(added) > 0, nil
	})
}

// Standings gives the Standing of each table that the settings allow. It changes nothing.
func (r *Router) Standings(ctx context.Context, source stream.Identity) ([]sink.Standing, error) {
	if err := r.ReadList(ctx); err != nil {
		return nil, err
	}
	members := r.members(isAllowed)
	standings := make([]sink.Standing, len(members))
	indexes := make([]int, len(members))
	for i := range indexes {
		indexes[i] = i
	}
	return standings, sideBySide(ctx, indexes, func(ctx context.Context, i int) (err error) {
		standings[i], err = members[i].Standing(ctx, source)
		return err
	})
}

// Standings gives the one Standing, so that a table can stand in for a Router.
func (s *Sink) Standings(ctx context.Context, source stream.Identity) ([]sink.Standing, error) {
	standing, err := s.Standing(ctx, source)
	return []sink.Standing{standing}, err
}

// KeepRefusals is for a rewind, which gives a refused record no second bad row. A table that opened
// later would count such a record's range as given.
func (r *Router) KeepRefusals() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepsRefusals = true
}

// CommitPassed does so for each table.
func (r *Router) CommitPassed(ctx context.Context, source stream.Identity) error {
	return sideBySide(ctx, r.members(isOpened), func(ctx context.Context, m *member) error { return m.CommitPassed(ctx, source) })
}
