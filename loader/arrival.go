package loader

import (
	"time"

	"s3-loader/internal/stream"
)

// arrivalClock places arrival times, which are on Kinesis's clock, on ours. The earlier a record is known
// to have existed, the more of a registry's past answers are good for it.
type arrivalClock struct {
	// leastDelay is the least time seen from an arrival to its fetch. It is never below the skew between the clocks.
	leastDelay time.Duration
	asOf       time.Time
}

// existedBy is a time on our clock by which the record, and those before it, had arrived.
// behind is how far its fetch was from the shard's newest record.
func (c *arrivalClock) existedBy(last stream.Record, behind time.Duration) time.Time {
	// Arrival times are approximate.
	const slack = time.Second
	// Clocks drift by less than one part in this many.
	const driftParts = 1000

	now := time.Now()
	if last.Arrival.IsZero() {
		return now.Add(-behind)
	}
	delay := now.Sub(last.Arrival)
	if c.asOf.IsZero() {
		c.leastDelay = delay
	} else {
		drift := now.Sub(c.asOf) / driftParts
		c.leastDelay = min(delay, c.leastDelay+drift)
	}
	c.asOf = now

	leastAge := delay - c.leastDelay - slack
	return now.Add(-max(behind, leastAge))
}
