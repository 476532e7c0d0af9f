package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/config"
	"s3-loader/loader"
)

type state string

const (
	starting state = "STARTING"
	active   state = "ACTIVE"
	degraded state = "DEGRADED"
	draining state = "DRAINING"
	failed   state = "FAILED"
)

type verdict struct {
	state  state
	reason string
	// unhealthy is what alarms watch, so an ordinary start or stop does not set it.
	unhealthy bool
}

var errNoRecords = errors.New("polling the shard gives no answer")

// failuresToDegrade alone would not do: one blip fails every upload in flight at once.
const failuresToDegrade = 3

// limits say how long each kind of trouble may last before it counts.
type limits struct{ stuck, failingSink, failingTable time.Duration }

func newLimits(cfg *config.Config) limits {
	stuck := cfg.Monitoring.HealthProbe.UnhealthyLatency
	return limits{stuck: stuck, failingSink: min(stuck/4, 5*time.Second), failingTable: min(stuck, 3*cfg.Input.LeaseDuration)}
}

func (l limits) judge(s snapshot, began time.Time) verdict {
	switch fault := l.fault(s); {
	case s.Phase == loader.Starting && s.Problem != nil:
		return verdict{starting, s.Problem.Error(), age(began, s.at) > l.failingTable}
	case s.Phase == loader.Starting:
		return verdict{starting, "checking the credentials, destinations, stream and lease table", age(began, s.at) > l.stuck}
	case s.Phase == loader.Stopped && s.Problem != nil:
		return verdict{failed, s.Problem.Error(), true}
	case s.Phase == loader.Stopped:
		return verdict{draining, "everything read has been stored", false}
	case s.Phase == loader.Draining:
		return verdict{draining, cmp.Or(fault, "storing what has been read"), fault != ""}
	case fault != "":
		return verdict{degraded, fault, true}
	case len(s.Shards) == 0:
		return verdict{active, "spare: it holds no lease, and takes its share as leases expire or are handed over", false}
	}
	return verdict{active, "loading", false}
}

// fault names a cause before its effects: a failing sink also blocks shards, and a failing table holds up batches.
func (l limits) fault(s snapshot) string {
	lasted := func(since time.Time) time.Duration { return age(since, s.at).Round(time.Second) }
	persists := func(f *failing) bool {
		return f != nil && f.Attempts >= failuresToDegrade && f.Latest.Sub(f.Since) >= l.failingSink
	}
	if f := s.lookups; persists(f) {
		return fmt.Sprintf("looking up a schema has been failing for %s: %s", lasted(f.Since), f.Error)
	}
	for _, d := range s.destinations {
		if f := d.Failing; persists(f) {
			return fmt.Sprintf("%s has been failing for %s: %s", d.subject, lasted(f.Since), f.Error)
		}
	}
	if age(s.Leases.Since, s.at) > l.failingTable {
		return fmt.Sprintf("looking for leases has been failing for %s: %v", lasted(s.Leases.Since), s.Leases.Err)
	}
	if age(s.Lack.Since, s.at) > l.failingTable {
		return fmt.Sprintf("for %s its checkpoints have passed records that %s does not get; add that to the settings, or list it in output.retired",
			lasted(s.Lack.Since), strings.Join(s.Lack.Destinations, " and "))
	}
	for _, shard := range s.Shards {
		if shard.Lapsed {
			return fmt.Sprintf("the lease of %s cannot be renewed", shard.ID)
		}
	}
	return cmp.Or(l.standstill(s), l.rejection(s))
}

// standstill blames Kinesis last. Shards share the memory for replies, so one that is blocked keeps others from asking.
func (l limits) standstill(s snapshot) string {
	lasted := func(since time.Time) time.Duration { return age(since, s.at).Round(time.Second) }
	isSlow := s.Slowest.Took >= loader.LongWait
	slowness := fmt.Sprintf("%s is slow, and has taken %s over one batch", s.Slowest.Setting, s.Slowest.Took.Round(time.Second))
	if age(s.StoringSince, s.at) > l.stuck {
		effect := fmt.Sprintf("a batch has not been stored after %s", lasted(s.StoringSince))
		if isSlow {
			return slowness + ", so " + effect
		}
		return effect
	}

	isBackedUp := slices.ContainsFunc(s.Shards, func(shard loader.ShardStatus) bool {
		isWaiting := shard.Blocked && age(shard.LastFetch, s.at) >= loader.LongWait
		return isWaiting || !shard.Unblocked.IsZero() && age(shard.Unblocked, s.at) < l.stuck
	})
	var silence string
	for _, shard := range s.Shards {
		if catchUp := shard.CatchUp; age(catchUp.Moved, s.at) > l.stuck {
			return fmt.Sprintf("the table lacks records of %s, and has not caught up for %s: %v",
				shard.ID, lasted(catchUp.Moved), cmp.Or(catchUp.Err, errNoRecords))
		}
		switch {
		case shard.Draining || age(shard.LastFetch, s.at) <= l.stuck:
		case isBackedUp && isSlow:
			return fmt.Sprintf("%s, so the buffer is full and %s has not been read for %s", slowness, shard.ID, lasted(shard.LastFetch))
		case shard.Blocked:
			return fmt.Sprintf("%s has waited %s for room in the buffer", shard.ID, lasted(shard.LastFetch))
		case silence == "":
			silence = fmt.Sprintf("%s has not answered for %s", shard.ID, lasted(shard.LastFetch))
		}
	}
	return silence
}

func (l limits) rejection(s snapshot) string {
	for _, run := range s.rejecting {
		if run.hasLasted(l.stuck, s.at) {
			return fmt.Sprintf("%s has rejected every record for %s: %d of them, the last as %s",
				run.setting, age(run.since, s.at).Round(time.Second), run.records, run.lastCause)
		}
	}
	return ""
}
