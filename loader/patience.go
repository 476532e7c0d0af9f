package loader

import "time"

const (
	// A fetch counts against the window that all shards share, so it is kept only briefly for lookups.
	usualHold   = time.Second
	hurriedHold = 500 * time.Millisecond
	// lastHold is for records so old that they might be gone when fetched again.
	lastHold = 10 * time.Second

	// maxGrace is how long a shard may wait for records that are overdue, so that a short outage makes no bad row.
	maxGrace = 5 * time.Minute
	// graceRecovery is the time of reading that earns back one unit of grace. So a shard with
	// overdue records waits a fifth of the time at most, and Kinesis lets it catch up in the rest.
	graceRecovery = 4
	// fullTry is long enough for a registry that works.
	fullTry = 15 * time.Second
)

// patience decides how long one shard waits for a registry. A record may wait until it is overdue, at half of
// the stream's retention. Beyond that, all the shard's records share a grace, so that it never falls further behind.
type patience struct {
	// spent is how much of the grace was used up at the time at.
	spent time.Duration
	at    time.Time
}

// schemaWait says how to wait for one record's schema.
type schemaWait struct {
	// hold is how long in all the fetch may be kept for lookups.
	hold time.Duration
	// pauseUntil, unless zero, is how long the shard then waits without it.
	pauseUntil time.Time
	// overdueAge is the age from which records become bad rows if the wait runs out.
	overdueAge time.Duration
	// cost is the grace that the wait uses up if it runs out. If it does not, it uses its own length, up to this.
	cost time.Duration
	// free says that the wait uses no grace unless it runs out.
	free bool
}

// plan takes optional for a record that makes a good row without the answer. That one waits only out of the grace.
func (p *patience) plan(now, arrival time.Time, retention time.Duration, optional bool) schemaWait {
	grace := min(maxGrace, retention/24)
	left := grace - p.spentAt(now)
	wait := schemaWait{hold: usualHold, overdueAge: retention / 2, cost: left}
	age := now.Sub(arrival)
	switch {
	case age < wait.overdueAge && !optional:
		wait.pauseUntil = arrival.Add(wait.overdueAge + grace)
		wait.free = true
	case left < fullTry && optional:
		wait.hold = 0
		wait.cost = 0
	case left < fullTry:
		wait.hold = hurriedHold
		wait.cost = 0
	case age > retention-2*grace:
		wait.hold = lastHold
	case optional:
		wait.pauseUntil = now.Add(fullTry)
	default:
		wait.pauseUntil = now.Add(left)
	}
	return wait
}

// note charges a wait to the grace.
func (p *patience) note(wait schemaWait, began, ended time.Time, answered bool) {
	cost := wait.cost
	switch {
	case answered && wait.free:
		cost = 0
	case answered:
		cost = min(cost, ended.Sub(began))
	}
	if cost > 0 {
		p.spent = p.spentAt(began) + cost
		p.at = ended
	}
}

func (p *patience) spentAt(now time.Time) time.Duration {
	return max(0, p.spent-now.Sub(p.at)/graceRecovery)
}
