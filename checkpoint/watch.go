package checkpoint

import "time"

// watch remembers how long each row has looked the same. Expiry is judged by this process's own
// clock alone, so skew between hosts does not matter.
type watch struct {
	leaseDuration time.Duration
	rows          map[string]*rowHistory
	// lastOutage is when DynamoDB last failed us. Owners may have been unable to renew until then, and
	// taking their leases the moment it recovers would only make duplicates.
	lastOutage time.Time
	// scanned is when the latest scan ended, and late says that it was over a period after the one before.
	scanned time.Time
	late    bool
}

// rowHistory is what the scans so far have shown of one row.
type rowHistory struct {
	counter                  int64
	owner                    Worker
	counterSince, ownerSince time.Time
	wasFree                  bool
	// renewed says that the counter has moved under this owner.
	renewed bool
}

// javaGracePeriods is how many lease periods a Java owner gets to stop by itself, as it will in a
// rolling deploy. Taking its lease by force repeats what it has buffered.
const javaGracePeriods = 3

// record notes a scan that ended at the given time.
func (w *watch) record(rows []Row, ended time.Time) {
	// An outage that the SDK's retries rode out shows only as a gap between scans. Where gaps are
	// always that long, taking each of them for an outage would prevent any failover.
	late := !w.scanned.IsZero() && ended.Sub(w.scanned) > w.leaseDuration
	if late && !w.late {
		w.lastOutage = ended
	}
	w.scanned = ended
	w.late = late

	histories := make(map[string]*rowHistory, len(rows))
	for _, row := range rows {
		s := w.rows[row.Shard]
		if s == nil || s.owner != row.Owner {
			s = &rowHistory{owner: row.Owner, ownerSince: ended, counter: row.Counter, counterSince: ended}
		}
		if s.counter != row.Counter {
			s.counter = row.Counter
			s.counterSince = ended
			s.renewed = true
		}
		histories[row.Shard] = s
	}
	w.rows = histories
}

// unchangedFor is how long a row had certainly stood still when its latest scan began.
func (w *watch) unchangedFor(row Row, began time.Time) time.Duration {
	return began.Sub(w.rows[row.Shard].counterSince)
}

// free reports whether a row has no owner, or one that has stopped renewing.
func (w *watch) free(row Row, began time.Time) bool {
	return row.Owner.Name == "" || w.unrenewedFor(row, began) >= w.leaseDuration
}

// unrenewedFor is how long a row's owner has failed to renew while it could have.
func (w *watch) unrenewedFor(row Row, began time.Time) time.Duration {
	return min(w.unchangedFor(row, began), began.Sub(w.lastOutage))
}

// candidates judges the readable rows of the latest scan, which began at the given time.
func (w *watch) candidates(rows []Row, began time.Time) (candidates []candidate) {
	index := ByShard(rows)
	for _, row := range rows {
		if row.Finished() || row.Waiting(index) {
			continue
		}
		s := w.rows[row.Shard]
		c := candidate{Row: row, free: w.free(row, began)}
		c.stayedFree = c.free && s.wasFree
		s.wasFree = c.free
		c.mayForce = row.Owner.Token == "" && began.Sub(s.ownerSince) >= javaGracePeriods*w.leaseDuration
		candidates = append(candidates, c)
	}
	return candidates
}
