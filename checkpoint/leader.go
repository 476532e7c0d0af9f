package checkpoint

import (
	"hash/fnv"
	"slices"
)

// Leads reports whether this worker is the one for work that a fleet needs done only once: it holds
// a valid lease on the lowest readable shard of its latest scan. Around a reshard or a failover
// there may for a moment be two leaders or none, so that work must be safe to repeat.
func (c *Coordinator) Leads() bool { return c.holdsChosen(slices.Min) }

// LeadsFor is Leads for one of many pieces of work, which their names spread over the readable shards.
// A reshard moves only the names whose shard it closes, and those that a new shard wins.
func (c *Coordinator) LeadsFor(name string) bool {
	return c.holdsChosen(func(shards []string) string { return rendezvous(name, shards) })
}

// holdsChosen reports whether this worker has a valid lease on the readable shard that choose picks.
func (c *Coordinator) holdsChosen(choose func(shards []string) string) bool {
	c.mu.Lock()
	readable := c.readable
	c.mu.Unlock()
	if len(readable) == 0 {
		return false
	}
	shard := choose(readable)

	c.mu.Lock()
	lease := c.held[shard]
	c.mu.Unlock()
	return lease != nil && lease.valid()
}

// rendezvous picks the shard that gives the highest hash together with the name.
// Workers of different versions must agree on it.
func rendezvous(name string, shards []string) (winner string) {
	var highest uint64
	ofName := hashOf(name)
	for _, shard := range shards {
		if score := scramble(ofName ^ hashOf(shard)); score >= highest {
			winner = shard
			highest = score
		}
	}
	return winner
}

func hashOf(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return scramble(hash.Sum64())
}

// scramble lets every bit of n change every bit of the result, which FNV alone does not do for texts that differ at their end.
func scramble(n uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	n = (n ^ n>>32) * goldenRatio
	n = (n ^ n>>32) * goldenRatio
	return n ^ n>>32
}

// noteReadable remembers which shards of a scan can be read now.
func (c *Coordinator) noteReadable(rows []Row) {
	index := ByShard(rows)
	var readable []string
	for _, row := range rows {
		if !row.Finished() && !row.Waiting(index) {
			readable = append(readable, row.Shard)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readable = readable
}
