package preview

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/stream"
	"s3-loader/loader/kcl"
)

const (
	// sampledShards is how many shards a sample is spread over.
	sampledShards = 32
	// recent is how far back a sample begins, if the stream has had records in that time.
	recent = 15 * time.Minute
	// shardPatience ends the search of a shard, which may be long and empty.
	shardPatience = 20 * time.Second
	// maxSampleBytes is for all the shards together.
	maxSampleBytes = 64 << 20
)

// OfStream samples up to limit Kinesis records from a time on. If that is zero, it takes recent ones, or else the oldest.
func OfStream(source *kcl.Source, since time.Time, limit int) Sample {
	return func(ctx context.Context, take Take) error {
		description, err := source.Describe(ctx)
		if err != nil {
			return err
		}
		s := &streamSample{source: source, description: description, limit: limit, take: take}
		if !since.IsZero() {
			return s.read(ctx, since)
		}
		if err := s.read(ctx, description.At.Add(-recent)); err != nil || s.hasRecords.Load() {
			return err
		}
		return s.read(ctx, time.Time{})
	}
}

type streamSample struct {
	source      *kcl.Source
	description stream.Description
	limit       int
	take        Take
	hasRecords  atomic.Bool
}

// sampleLane has a stream of its own, so that no table leaves out the records that it has already.
type sampleLane struct{ shard, streamName string }

func (l sampleLane) Shard() string { return l.shard }

func (l sampleLane) Stream() stream.Identity {
	return stream.Identity{ARN: "arn:aws:kinesis:preview:000000000000:stream/" + l.streamName, Created: time.Unix(1, 0)}
}

// read takes the newest shards, side by side.
func (s *streamSample) read(ctx context.Context, from time.Time) error {
	shards := s.description.Shards
	shards = shards[max(len(shards)-min(sampledShards, s.limit), 0):]
	readers, ctx := errgroup.WithContext(ctx)
	for _, shard := range shards {
		readers.Go(func() error { return s.readShard(ctx, shard.ID, from, s.limit/len(shards), maxSampleBytes/len(shards)) })
	}
	return readers.Wait()
}

func (s *streamSample) readShard(ctx context.Context, shard string, from time.Time, recordsLeft, bytesLeft int) error {
	bounded, cancel := context.WithTimeout(ctx, shardPatience)
	defer cancel()
	lane := sampleLane{shard, s.description.Name()}
	err := s.source.Read(bounded, shard, stream.Start{Time: from}, func(fetch stream.Fetch) error {
		count := 0
		for ; count < len(fetch.Records) && count < recordsLeft && bytesLeft > 0; count++ {
			bytesLeft -= len(fetch.Records[count].Data)
		}
		recordsLeft -= count
		if count > 0 {
			s.hasRecords.Store(true)
			if err := s.take(lane, fetch.Records[:count]); err != nil {
				return err
			}
		}
		if recordsLeft == 0 || bytesLeft <= 0 || fetch.CaughtUp {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) || errors.Is(err, stream.ErrShardEnded) || bounded.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
