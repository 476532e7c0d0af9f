package preview

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/stream"
	"s3-loader/loader/kcl"
)

const (
	// parallelShards is how many are read at once.
	parallelShards = 32
	// recent is how far back a sample begins, if the stream has had records in that time.
	recent = 15 * time.Minute
	// searchTime ends a search, since a shard may be long and empty.
	searchTime     = 45 * time.Second
	maxSampleBytes = 64 << 20
)

// OfStream samples up to limit Kinesis records from a time on. If that is zero, it takes recent ones, or else the oldest.
func OfStream(source *kcl.Source, since time.Time, limit int) Sample {
	return func(ctx context.Context, take Take) error {
		description, err := source.Describe(ctx)
		if err != nil {
			return err
		}
		s := &streamSample{source: source, description: description, take: take, recordsLeft: limit, bytesLeft: maxSampleBytes}
		if !since.IsZero() {
			return s.read(ctx, since)
		}
		if err := s.read(ctx, description.At.Add(-recent)); err != nil || s.recordsLeft < limit {
			return err
		}
		return s.read(ctx, time.Time{})
	}
}

type streamSample struct {
	source      *kcl.Source
	description stream.Description
	take        Take

	mu                     sync.Mutex // guards the fields below while shards are read
	recordsLeft, bytesLeft int
}

// sampleLane has a stream of its own, so that no table leaves out the records that it has already.
type sampleLane struct {
	shard, streamName string
	// next is where reading goes on. It is done once the shard has no more.
	next   stream.Start
	isDone bool
}

func (l *sampleLane) Shard() string { return l.shard }

func (l *sampleLane) Stream() stream.Identity {
	return stream.Identity{ARN: "arn:aws:kinesis:preview:000000000000:stream/" + l.streamName, Created: time.Unix(1, 0)}
}

// read gives each shard an equal part of the sample. What some leave unused goes to the others, in the next round.
func (s *streamSample) read(ctx context.Context, from time.Time) error {
	searching, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	var lanes []*sampleLane
	for _, shard := range slices.Backward(s.description.Shards) {
		lanes = append(lanes, &sampleLane{shard: shard.ID, streamName: s.description.Name(), next: stream.Start{Time: from}})
	}
	for len(lanes) > 0 && !s.isFull() && searching.Err() == nil {
		part := max(s.recordsLeft/len(lanes), 1)
		readers, alive := errgroup.WithContext(searching)
		readers.SetLimit(parallelShards)
		for _, lane := range lanes {
			readers.Go(func() error { return s.readShard(alive, lane, part) })
		}
		if err := readers.Wait(); err != nil {
			return err
		}
		lanes = slices.DeleteFunc(lanes, func(lane *sampleLane) bool { return lane.isDone })
	}
	return context.Cause(ctx)
}

func (s *streamSample) readShard(ctx context.Context, lane *sampleLane, wanted int) error {
	if s.isFull() {
		return nil
	}
	err := s.source.Read(ctx, lane.shard, lane.next, func(fetch stream.Fetch) error {
		isTaken := func(record stream.Record) bool { return record.Sequence == lane.next.After.Sequence }
		fresh := slices.DeleteFunc(slices.Clone(fetch.Records), isTaken)
		records := s.admit(fresh[:min(len(fresh), wanted)])
		wanted -= len(records)
		lane.isDone = fetch.CaughtUp && len(records) == len(fresh)
		if len(records) > 0 {
			lane.next = stream.Start{After: stream.Position{Sequence: records[len(records)-1].Sequence}}
			if err := s.take(lane, records); err != nil {
				return err
			}
		}
		if wanted == 0 || lane.isDone || s.isFull() {
			return errEnough
		}
		return nil
	})
	lane.isDone = lane.isDone || errors.Is(err, stream.ErrShardEnded)
	if errors.Is(err, errEnough) || errors.Is(err, stream.ErrShardEnded) || ctx.Err() != nil {
		return nil //nolint:nilerr // the sample is what was read in time
	}
	return err
}

// admit counts as many of the records as the sample has room for, and gives those.
func (s *streamSample) admit(records []stream.Record) []stream.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, record := range records {
		if s.recordsLeft == 0 || s.bytesLeft <= 0 {
			return records[:i]
		}
		s.recordsLeft--
		s.bytesLeft -= len(record.Data)
	}
	return records
}

func (s *streamSample) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recordsLeft == 0 || s.bytesLeft <= 0
}
