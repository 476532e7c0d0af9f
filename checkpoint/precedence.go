package checkpoint

import (
	"slices"
	"time"

	"go.uber.org/zap"
)

// outranks reports whether a worker loads a bound destination that another lacks, and not the other way round.
// It never outranks one whose archive it lacks, bound or not.
func outranks(worker, other *Outputs, bound []string) bool {
	return worker != nil && other != nil &&
		slices.ContainsFunc(other.lacking(bound), worker.loads) &&
		!slices.ContainsFunc(worker.lacking(bound), other.loads) &&
		!slices.ContainsFunc(worker.lacking(other.Loads), isPath)
}

// byPrecedence moves leases towards the workers that have every bound destination, before any balancing.
// It returns the rows that are left to balance, and those to ask for whatever the balance.
//
// A worker gives a lease up only when asked, and so only to one that is alive.
func byPrecedence(me Worker, mine *Outputs, bound []string, candidates []candidate) (rest []candidate, claim []Row) {
	outranked := slices.ContainsFunc(candidates, func(c candidate) bool {
		return !c.free && outranks(c.OwnerOutputs, mine, bound)
	})
	incomplete := len(mine.lacking(bound)) > 0
	for _, c := range candidates {
		switch {
		case c.Owner == me || c.held:
			rest = append(rest, c)
		case outranked:
			continue // the better worker takes whatever comes free
		case c.free:
			// A worker without leases is invisible, and may have every destination. So if we lack one, we give it a round's head start.
			if !incomplete || c.stayedFree {
				rest = append(rest, c)
			}
		case outranks(mine, c.OwnerOutputs, bound) && c.Claimant.Token == "":
			claim = append(claim, c.Row)
		case c.OwnerOutputs != nil && len(mine.lacking(c.OwnerOutputs.Loads)) > 0:
			continue // its owner is about to bind a destination, and would only ask for the lease back
		default:
			rest = append(rest, c)
		}
	}
	return rest, claim
}

// Lack is the bound destinations that a worker holds leases without, and since when. It is zero if there are none.
type Lack struct {
	Destinations []string
	Since        time.Time
}

// Lack reports whether this worker's checkpoints are passing records that a bound destination does not get.
func (c *Coordinator) Lack() Lack {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lack
}

func (c *Coordinator) noteLack(bound []string) {
	lacking := c.outputs.lacking(bound)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(lacking) == 0 || len(c.held) == 0 {
		c.lack = Lack{}
		return
	}
	if c.lack.Since.IsZero() {
		c.lack.Since = time.Now()
		c.options.Log.Warn("other workers have loaded destinations that this one lacks; it loads on until one of them asks for its leases",
			zap.Strings("destinations", lacking))
	}
	c.lack.Destinations = lacking
}
