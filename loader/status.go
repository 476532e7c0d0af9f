package loader

import (
	"slices"
	"strings"
	"time"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
)

// Phase is how far Run has got.
type Phase int

const (
	Starting Phase = iota
	Running
	Draining
	Stopped
)

// Status is the loader at one moment. It holds facts, and leaves judging them to its reader.
type Status struct {
	Phase Phase
	// Problem is why the start is being retried, or why Run failed.
	Problem error
	// Shards are the leases being read or drained, by id.
	Shards  []ShardStatus
	Backlog batching.Backlog
	// StoringSince is when the oldest batch that is not yet committed left the buffer, or zero.
	StoringSince time.Time
	// Slowest is the destination that has taken longest over one of the latest batches.
	Slowest SlowCall
	Leases  checkpoint.Trouble
	Lack    checkpoint.Lack
}

// ShardStatus is one lease.
type ShardStatus struct {
	ID string
	// Stored is the last record stored, or zero. The lease's row follows within a renewal.
	Stored stream.Position
	// Behind is how far the last reply was from the shard's newest record.
	Behind time.Duration
	// Unread is when the oldest record not yet buffered may have arrived. It begins as the time of the take.
	Unread time.Time
	// LastFetch is when the shard last answered, or was last unblocked. It begins as the time of the take.
	LastFetch time.Time
	// Blocked says that the reply of LastFetch still waits for room in the buffer.
	Blocked bool
	// Unblocked is when a reply last got room after a long wait, or zero.
	Unblocked time.Time
	// Draining says that reading has stopped, and the lease is kept until its records are stored.
	Draining bool
	// Lapsed says that the lease could not be renewed for a whole period.
	Lapsed bool
	// CatchUp is zero unless the table is being given records from before this lease's start.
	CatchUp CatchUpStatus
}

// CatchUpStatus is how a table's catching up fares.
type CatchUpStatus struct {
	// Moved is when it began, or last read on.
	Moved time.Time
	// Err is why its last try failed, or nil.
	Err error
}

func (s *ShardStatus) fetched(fetch stream.Fetch, now time.Time) {
	s.Behind = fetch.Behind
	s.LastFetch = now
	s.Blocked = true
	s.Unread = now.Add(-fetch.Behind)
	if len(fetch.Records) > 0 {
		s.Unread = fetch.Records[0].Arrival
	}
}

// LongWait is far more than it takes to buffer a reply while there is room.
const LongWait = time.Second

func (s *ShardStatus) buffered(now time.Time) {
	if now.Sub(s.LastFetch) >= LongWait {
		s.Unblocked = now
	}
	s.Unread = s.LastFetch.Add(-s.Behind)
	s.LastFetch = now
	s.Blocked = false
}

// Status may be called at any time, from any goroutine.
func (l *Loader) Status() Status {
	status := Status{Backlog: l.pipeline.Buffer.Backlog(), Leases: l.options.Leases.Trouble(), Lack: l.options.Leases.Lack()}
	status.Slowest = l.options.Plan.times.slowest()
	l.locked(func() {
		status.Phase = l.phase
		status.Problem = l.problem
		if len(l.storing) > 0 {
			status.StoringSince = l.storing[0]
		}
		for _, s := range l.shards {
			s.status.Lapsed = s.Lapsed()
			status.Shards = append(status.Shards, s.status)
		}
	})
	slices.SortFunc(status.Shards, func(a, b ShardStatus) int { return strings.Compare(a.ID, b.ID) })
	return status
}

func (l *Loader) setPhase(phase Phase, problem error) {
	l.locked(func() {
		l.phase = phase
		l.problem = problem
	})
}

func (l *Loader) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}
