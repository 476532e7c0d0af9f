package loader

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

// shard is one tenure of a lease, and its lane in the buffer.
type shard struct {
	*checkpoint.Lease
	status ShardStatus
	// buffered is the last position appended, or the checkpoint. Only the reader touches it.
	buffered stream.Position
}

// Hold reads a shard for as long as it may, and then sees its records stored.
func (r *run) Hold(ctx context.Context, lease *checkpoint.Lease) error {
	now := time.Now()
	s := &shard{Lease: lease, status: ShardStatus{ID: lease.Shard(), Stored: lease.Start().After, Unread: now, LastFetch: now}}
	s.buffered = lease.Start().After
	r.locked(func() { r.shards[s] = struct{}{}; r.readers++ })
	defer r.locked(func() { delete(r.shards, s) })

	stopped := r.options.Source.Read(ctx, s.Shard(), s.Start(), func(fetch stream.Fetch) error { return r.accept(ctx, s, fetch) })
	if awsclient.IsMistake(stopped) {
		r.Fail(stopped)
	}

	var lastReader bool
	r.locked(func() { s.status.Draining = true; r.readers--; lastReader = r.readers == 0 })
	reason := batching.ReasonHandOver
	switch {
	case r.reading.Err() != nil:
		reason = batching.ReasonShutdown
	case errors.Is(stopped, stream.ErrShardEnded):
		reason = batching.ReasonShardEnd
	}
	// A reshard or a scale-out stops many shards within a poll or two, and they can share one flush.
	r.options.Buffer.Flush(s, min(r.options.LeaseDuration/5, r.options.ShutdownTimeout/5, 2*time.Second), reason)
	if lastReader {
		r.options.Buffer.Flush(nil, 0, reason)
	}
	if err := r.options.Buffer.Wait(r.storing, s); err != nil {
		return err
	}
	return stopped
}

// accept buffers a fetch. It blocks, and so pauses the shard, while the buffer is full or the lease in doubt.
func (l *Loader) accept(ctx context.Context, s *shard, fetch stream.Fetch) error {
	l.locked(func() { s.status.fetched(fetch, time.Now()) })
	defer l.locked(func() { s.status.buffered(time.Now()) })
	l.options.Observer.Fetched(fetch)
	if fetch.Trimmed {
		l.options.Log.Error("the shard's position is older than the stream's retention: any records that expired before they were read "+
			"are lost; reading on from the oldest record there is", zap.String("shard", s.Shard()))
	}

	if err := s.Confirm(ctx); err != nil {
		return err
	}
	if len(fetch.Records) == 0 {
		return nil
	}
	return l.options.Decoder.Decode(ctx, fetch.Records, s.buffered, func(units []record.Unit) error {
		if err := l.options.Buffer.Append(ctx, s, units); err != nil {
			return err
		}
		s.buffered = units[len(units)-1].Position
		l.options.Observer.Buffered(units)
		return nil
	})
}
