package checkpoint

import (
	"math/rand/v2"
	"slices"
)

// candidate is a row whose shard can be read now, with what this worker has seen of it.
type candidate struct {
	Row
	// free says that nobody owns it, or that its owner has stopped renewing.
	free bool
	// stayedFree says that it was free at the previous scan too.
	stayedFree bool
	// held says that this worker is still reading or draining the shard, whatever the row says.
	held bool
	// mayForce says that its owner is a Java worker, which never answers a claim, and has had time to stop by itself.
	mayForce bool
}

// holder is who will have the lease once any hand-over is through.
func (c candidate) holder() Worker {
	if c.Claimant.Token != "" {
		return c.Claimant
	}
	return c.Owner
}

// balance chooses the rows to take and the rows to ask for, so that no worker has two more than
// another. A worker without leases is invisible to the rest, and shows itself by its claims.
func balance(me Worker, candidates []candidate, maxForced int) (take, claim []Row) {
	// Workers that decide at the same moment should not all reach for the same rows.
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })

	load := map[Worker]int{me: 0}
	movable := map[Worker][]candidate{}
	var free []candidate
	for _, c := range candidates {
		switch {
		case c.Owner == me && !c.held:
			// It was handed over to us, or we took it and the reply was lost.
			take = append(take, c.Row)
			load[me]++
		case c.free && c.Owner != me:
			if !c.held {
				free = append(free, c)
			}
		default:
			holder := c.holder()
			load[holder]++
			if !c.held && (c.Owner.Token != "" || c.mayForce) {
				movable[holder] = append(movable[holder], c)
			}
		}
	}

	least := len(candidates) / len(load)
	most := (len(candidates) + len(load) - 1) / len(load)
	for _, c := range free {
		if load[me] < most || c.stayedFree {
			take = append(take, c.Row)
			load[me]++
		}
	}

	target := most
	for worker, count := range load {
		if worker != me && count < least {
			target = least // leave the spare leases to the worker that is short of its share
		}
		// Claimed leases come first: they are about to move anyway, so asking for them costs no extra hand-over.
		slices.SortStableFunc(movable[worker], func(a, b candidate) int { return len(b.Claimant.Token) - len(a.Claimant.Token) })
	}
	for load[me] < target {
		fullest := me
		for worker, count := range load {
			if len(movable[worker]) > 0 && (worker.Token != "" || maxForced > 0) && count > load[fullest] {
				fullest = worker
			}
		}
		if load[fullest]-load[me] < 2 {
			break
		}
		row := movable[fullest][0].Row
		movable[fullest] = movable[fullest][1:]
		load[fullest]--
		load[me]++
		if fullest.Token == "" {
			take = append(take, row)
			maxForced--
		} else {
			claim = append(claim, row)
		}
	}
	return take, claim
}
