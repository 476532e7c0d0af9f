package checkpoint

import (
	"context"
	"slices"
	"time"

	"s3-loader/internal/retry"
)

// Survey is the lease table as someone outside the fleet sees it.
type Survey struct {
	Rows []Row
	// Abandoned has the shards whose rows name an owner that has not renewed them for a whole lease period.
	Abandoned map[string]bool
}

// Survey scans until each lease that should be held has been renewed, or has stood still for a lease period.
// With healthy owners that takes a third of a period. It changes nothing.
func (t *Table) Survey(ctx context.Context, leaseDuration time.Duration) (Survey, error) {
	w := watch{leaseDuration: leaseDuration}
	start := time.Now()
	for {
		began := time.Now()
		rows, err := t.Scan(ctx)
		if err != nil {
			return Survey{}, err
		}
		w.record(rows, time.Now())
		survey := Survey{Rows: rows, Abandoned: map[string]bool{}}
		index := ByShard(rows)
		undecided := false
		hasOwners := slices.ContainsFunc(rows, func(row Row) bool { return row.Owner.Name != "" && !row.Finished() })
		for _, row := range rows {
			period := row.ownersLeaseDuration(leaseDuration)
			// In a reshard, the parents' owners let go a moment before the children are taken.
			mayBeTaken := hasOwners || row.unstarted() && len(row.Parents) > 0
			switch {
			case row.Finished(), row.Waiting(index), w.rows[row.Shard].renewed:
			case w.unchangedFor(row, began) >= period:
				survey.Abandoned[row.Shard] = row.Owner.Name != ""
			case mayBeTaken && began.Sub(start) < 3*period: // a lease that keeps changing hands has a live owner
				undecided = true
			}
		}
		if !undecided {
			return survey, nil
		}
		if err := retry.Sleep(ctx, leaseDuration/8); err != nil {
			return Survey{}, err
		}
	}
}

// ownersLeaseDuration is ours, unless the owner has said that its own is longer.
func (r Row) ownersLeaseDuration(ours time.Duration) time.Duration {
	if r.OwnerOutputs == nil {
		return ours
	}
	return max(ours, time.Duration(r.OwnerOutputs.LeaseMillis)*time.Millisecond)
}

// Bound lists the destinations that the checkpoints stand for.
func (s Survey) Bound() []string { return boundNames(s.Rows) }

// Behind counts the shards whose checkpoints have passed records that a table may lack.
func (s Survey) Behind(table string) (shards int) {
	for _, row := range s.Rows {
		if !row.unstarted() && !row.Finished() && row.Destinations[table].Through != row.checkpointText() {
			shards++
		}
	}
	return shards
}
