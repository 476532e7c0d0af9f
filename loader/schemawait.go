package loader

import "time"

// A shard that lacks a schema waits in two stages. First it holds its fetch while it asks. Then it pauses: it drops
// the fetch, which counts against a window that all shards share, and reads the records again afterwards.
const (
	usualHold = time.Second
	// hurriedHold is all that a fetch gets once the grace is used up.
	hurriedHold = 500 * time.Millisecond
	// lastHold is for records so old that they might be gone when read again, so that no pause may follow.
	lastHold = 10 * time.Second

	// A long wait is made of several pauses. Each is as long as the record is old, within these bounds.
	minPause = 10 * time.Second
	maxPause = 5 * time.Minute

	// maxGrace is how long a shard may wait for records that are overdue, so that a short outage makes no bad row.
	maxGrace = 5 * time.Minute
	// minGrace is for records that are about to expire, as the oldest of any full stream are. It gives an empty cache time to fill.
	minGrace = 45 * time.Second
	// fullTry is long enough for a registry that works.
	fullTry = 15 * time.Second

	// earnBackRatio is how many seconds of reading earn back one of waiting.
	earnBackRatio = 4
)

// waitPolicy decides how long one shard waits for a registry.
//
// A record may wait until it is overdue, at half of the stream's retention. All the shard's overdue records share
// one grace period. Once that is used up they get only hurried tries, which take at most a fifth of the shard's time.
// Kinesis gives records out twice as fast as it takes them in, so the shard still catches up in the remaining time.
type waitPolicy struct {
	grace, hurried timeSpent
	// leastAge is that of the youngest record that has waited, or 0. It shows whether the shard is falling behind.
	leastAge time.Duration
}

// timeSpent is time that went on waiting, less what has been earned back since.
type timeSpent struct {
	total time.Duration
	asOf  time.Time
}

func (t *timeSpent) at(now time.Time) time.Duration {
	return max(0, t.total-now.Sub(t.asOf)/earnBackRatio)
}

// schemaWait says how to wait for one record's schema.
type schemaWait struct {
	began time.Time
	// hold is how long in all the fetch may be kept for lookups.
	hold time.Duration
	// pauseUntil is when the pause after that ends. If it is zero there is no pause.
	pauseUntil time.Time
	// tryAgain says that the record may wait on if this wait runs out. Otherwise the shard gives up on the schema.
	tryAgain bool
	// overdueAge is the age from which records become bad rows if it does give up.
	overdueAge time.Duration

	// account is charged for the wait. One that gets its answer costs its length, up to maxCost. Any other costs failureCost.
	account              *timeSpent
	maxCost, failureCost time.Duration
}

// plan is for a record that arrived at the given time. optional says that it makes a good row without the answer.
func (p *waitPolicy) plan(now, arrival time.Time, retention time.Duration, optional bool) schemaWait {
	age := now.Sub(arrival)
	untilExpiry := retention - age
	fullGrace := min(maxGrace, retention/24)
	grace := min(fullGrace, max(untilExpiry/2, minGrace))
	graceLeft := grace - p.grace.at(now)
	if p.leastAge == 0 || age < p.leastAge {
		p.leastAge = max(age, time.Nanosecond)
	}
	keepingUp := age < p.leastAge+grace

	wait := schemaWait{
		began: now, hold: usualHold, overdueAge: retention / 2,
		account: &p.grace, maxCost: graceLeft, failureCost: graceLeft,
	}
	switch {
	case age < wait.overdueAge && !optional:
		wait.maxCost = 0
		pause := min(max(age, minPause), maxPause)
		if age+pause < wait.overdueAge {
			wait.pauseUntil = now.Add(pause)
			wait.tryAgain = true
			wait.failureCost = 0
		} else {
			wait.pauseUntil = arrival.Add(wait.overdueAge + grace)
		}
	case graceLeft < fullTry && optional:
		wait.hold = 0
		wait.maxCost = 0
		wait.failureCost = 0
	case graceLeft < fullTry:
		wait.hold = hurriedHold
		if p.hurried.at(now) > hurriedHold {
			wait.hold = 0
		}
		wait.account = &p.hurried
		wait.maxCost = wait.hold
		wait.failureCost = wait.hold
	case untilExpiry < 2*fullGrace:
		wait.hold = lastHold
	case optional:
		wait.pauseUntil = now.Add(fullTry)
		// A healthy registry may be asked this for every fetch, which must not use up the grace.
		wait.maxCost = 0
	default:
		wait.pauseUntil = now.Add(graceLeft)
		// A registry that is only slow does no harm to a shard that is catching up all the same.
		if keepingUp {
			wait.maxCost = 0
		}
	}
	return wait
}

// charge adds the cost of a wait that has ended to its account.
func (w schemaWait) charge(now time.Time, answered bool) {
	cost := w.failureCost
	if answered {
		cost = min(now.Sub(w.began), w.maxCost)
	}
	if cost > 0 {
		w.account.total = w.account.at(w.began) + cost
		w.account.asOf = now
	}
}
