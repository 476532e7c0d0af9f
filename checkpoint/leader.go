package checkpoint

// Leads reports whether this worker is the one for work that a fleet needs done only once: it holds
// a valid lease on the lowest readable shard of its latest scan. Around a reshard or a failover
// there may for a moment be two leaders or none, so that work must be safe to repeat.
func (c *Coordinator) Leads() bool {
	c.mu.Lock()
	lease := c.held[c.lowest]
	c.mu.Unlock()
	return lease != nil && lease.valid()
}

// noteLowest takes the rows of a scan.
func (c *Coordinator) noteLowest(rows []Row) {
	index, lowest := ByShard(rows), ""
	for _, row := range rows {
		if !row.Finished() && !row.Waiting(index) && (lowest == "" || row.Shard < lowest) {
			lowest = row.Shard
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lowest = lowest
}

// valid is false once the tenure has ended, even while its holder is still draining.
func (l *Lease) valid() bool {
	l.mu.Lock()
	over := l.over
	l.mu.Unlock()
	return over == nil && !l.Lapsed()
}
