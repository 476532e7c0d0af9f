package loader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
)

// shard is a shard for as long as this worker holds its lease. It is also the shard's lane in the buffer.
type shard struct {
	*checkpoint.Lease
	status ShardStatus
	// Once the shard is read, only SetPrevious touches emptyAfter.
	emptyAfter emptyAfter

	// Only the reader touches the fields below.

	// fetched is the sequence number of the newest record fetched, and lastBusy when that was, or the time of the take.
	fetched     string
	lastBusy    time.Time
	decoding    decoding
	inheritance inheritance
}

// ReadShard fulfils checkpoint.Holder. It reads until it must stop, and then waits until the records are stored.
func (r *leaseHolder) ReadShard(ctx context.Context, lease *checkpoint.Lease) error {
	now := time.Now()
	s := &shard{Lease: lease, status: ShardStatus{ID: lease.Shard(), Stored: lease.Start().After, Unread: now, LastFetch: now}}
	s.decoding = decoding{lane: s, buffered: lease.Start().After}
	s.lastBusy = now
	s.inheritance = inheritanceOf(lease)
	s.emptyAfter = r.emptyAfterOf(s)
	lease.NoteEmpty(lease.Start().After, maps.Clone(s.emptyAfter))
	r.locked(func() {
		r.shards[s] = s
		r.readers++
	})
	defer r.locked(func() { delete(r.shards, s) })

	if lease.TableBehind() {
		// The catch-up ends with the reading. The next owner of this shard, or of a child, fills what is left of the gaps.
		catchingUp, stop := context.WithCancel(ctx)
		var filler sync.WaitGroup
		filler.Go(func() { r.catchUp(catchingUp, s) })
		defer filler.Wait()
		defer stop()
	}

	stopped := r.options.Stream.Read(ctx, s.Shard(), s.Start(), func(fetch stream.Fetch) error { return r.accept(ctx, s, fetch) })
	s.decoding.endJob()
	if fault.IsMistake(stopped) {
		r.Fail(stopped)
	}

	var lastReader bool
	r.locked(func() {
		s.status.Draining = true
		r.readers--
		lastReader = r.readers == 0
	})
	reason := batching.ReasonHandOver
	switch {
	case r.Reading.Err() != nil:
		reason = batching.ReasonShutdown
	case errors.Is(stopped, stream.ErrShardEnded):
		reason = batching.ReasonShardEnd
	}
	r.pipeline.Buffer.Flush(s, r.flushDelay(), reason)
	if lastReader {
		r.pipeline.Buffer.Flush(nil, 0, reason)
	}
	if err := r.pipeline.Buffer.Wait(r.Storing, s); err != nil {
		return err
	}
	return stopped
}

// flushDelay lets many shards share one flush: a reshard or a scale-out stops them within a poll or two.
func (l *Loader) flushDelay() time.Duration {
	return min(l.options.LeaseDuration/5, l.options.ShutdownTimeout/5, 2*time.Second)
}

// accept buffers a fetch. It blocks, and so pauses the shard, while the buffer is full or the lease in doubt.
func (l *Loader) accept(ctx context.Context, s *shard, fetch stream.Fetch) error {
	l.locked(func() { s.status.fetched(fetch, time.Now()) })
	fetch.Trimmed = l.checkExpiry(s, fetch)
	l.observe(s, fetch)

	err := s.Confirm(ctx)
	if err == nil {
		err = l.buffer(ctx, s, fetch)
	}
	if pause, paused := errors.AsType[*stream.Pause](err); paused {
		return l.showPause(s, fetch, pause)
	}
	l.locked(func() { s.status.buffered(time.Now()) })
	return err
}

// showPause keeps the shard's status blocked, at the record that waits, until the pause is over.
func (l *Loader) showPause(s *shard, fetch stream.Fetch, pause *stream.Pause) *stream.Pause {
	waiting := slices.IndexFunc(fetch.Records, func(r stream.Record) bool { return r.Sequence == pause.Sequence })
	l.locked(func() { s.status.Unread = fetch.Records[waiting].Arrival })
	return &stream.Pause{Sequence: pause.Sequence, Wait: func(ctx context.Context) error {
		defer l.locked(func() {
			s.status.Blocked = false
			s.status.LastFetch = time.Now()
		})
		return pause.Wait(ctx)
	}}
}

// observe tells the observer of a fetch, without the records that were fetched again after a pause.
func (l *Loader) observe(s *shard, fetch stream.Fetch) {
	if len(fetch.Records) > 0 {
		first := slices.IndexFunc(fetch.Records, func(r stream.Record) bool {
			return stream.CompareSequences(r.Sequence, s.fetched) > 0
		})
		if first < 0 {
			return
		}
		fetch.Records = fetch.Records[first:]
		s.fetched = fetch.Records[len(fetch.Records)-1].Sequence
		s.lastBusy = time.Now()
	}
	l.options.Observer.Fetched(fetch)
}

// quietAfter is how long a shard must have had no record before its lease says so. A busy shard needs no such note.
const quietAfter = time.Minute

// checkExpiry reports whether records may have expired unread, and logs that. A quiet shard's checkpoint expires
// too, with no harm done. What tells the two apart is when the shard was last seen to hold nothing more.
func (l *Loader) checkExpiry(s *shard, fetch stream.Fetch) (expired bool) {
	safe := stream.StillHolds(s.QuietAt(), fetch.Retention)
	expired = fetch.Trimmed && !safe
	if expired {
		l.options.Log.Error("the shard's position is older than the stream's retention, and the shard may have had records "+
			"after it that expired unread; reading on from the oldest record there is",
			zap.String("shard", s.Shard()), s.QuietField())
	} else if fetch.Trimmed {
		l.options.Log.Info("the last record of a quiet shard has expired, and none was missed", zap.String("shard", s.Shard()))
	}

	quiet := fetch.CaughtUp && len(fetch.Records) == 0 && time.Since(s.lastBusy) >= quietAfter
	// A new note must not hide a gap that has yet to be found.
	if quiet && (safe || !fetch.Resuming) {
		s.NoteQuiet(s.decoding.buffered, fetch.Asked)
	}
	return expired
}
