package verify

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

const (
	// parallelShards is how many are read at once.
	parallelShards = 32
	// stallTimeout ends a read of a shard that gets nowhere. The reader and the decoder would wait out an outage.
	stallTimeout = time.Minute
)

var (
	errEnough  = errors.New("enough has been read")
	errStalled = errors.New("neither Kinesis nor a schema's registry answered for a minute")
)

// lane is a shard as the decoder knows it.
type lane struct {
	shard  string
	source stream.Identity
}

func (l lane) Shard() string           { return l.shard }
func (l lane) Stream() stream.Identity { return l.source }

// reading is a pass over some of a shard's records.
type reading struct {
	shard string
	// records are those to read, as far as they arrived at or after notBefore.
	records   stream.Interval
	notBefore time.Time
	// take may return errEnough. What it is given lasts until it returns.
	take func(context.Context, []stream.Record) error
}

// read hands over as many of the records as the stream still has.
func (j *Job) read(ctx context.Context, r reading) error {
	if _, isListed := j.shards.listed[r.shard]; !isListed {
		return nil
	}
	// Reading begins at notBefore. If the records there come before the range, it begins again at the range's start.
	start := stream.Start{Time: later(r.notBefore, j.shards.stream.Created.Add(-time.Second))}
	beginsLater := false
	deliver := func(ctx context.Context, fetch stream.Fetch) error {
		records := fetch.Records
		if len(records) == 0 && fetch.CaughtUp {
			return errEnough
		}
		if len(records) == 0 {
			return nil
		}
		last := records[len(records)-1]
		if start.After.IsZero() && stream.CompareSequences(last.Sequence, r.records.After.Sequence) < 0 {
			beginsLater = true
			return errEnough
		}
		records = slices.DeleteFunc(slices.Clone(records), func(record stream.Record) bool {
			isBeyond := stream.Position{Sequence: record.Sequence}.Compare(r.records.Last) > 0
			return isBeyond || !decode.HasMoreAfter(record, r.records.After)
		})
		if len(records) > 0 {
			if err := r.take(ctx, records); err != nil {
				return err
			}
		}
		if stream.CompareSequences(last.Sequence, r.records.Last.Sequence) >= 0 {
			return errEnough
		}
		return nil
	}
	err := j.poll(ctx, r.shard, start, deliver)
	if err == nil && beginsLater {
		start = stream.Start{After: r.records.After}
		err = j.poll(ctx, r.shard, start, deliver)
	}
	return err
}

// poll reads until deliver has enough, or the shard ends.
func (j *Job) poll(ctx context.Context, shard string, from stream.Start, deliver func(context.Context, stream.Fetch) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()
	err := j.Stream.Read(ctx, shard, from, func(fetch stream.Fetch) error {
		stall.Reset(stallTimeout)
		return deliver(ctx, fetch)
	})
	switch {
	case errors.Is(err, errEnough), errors.Is(err, stream.ErrShardEnded):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}

// decode takes records through the loader's own decoder and encoders, and visits what became of each document.
func (j *Job) decode(ctx context.Context, r reading, records []stream.Record, visit func(document) error) error {
	source := lane{shard: r.shard, source: j.shards.stream.Identity}
	return j.Decoder.Decode(ctx, source, j.began, r.records.After, records, func(output *decode.Output) error {
		for i := range output.Outcomes {
			outcome := &output.Outcomes[i]
			unit := &output.Units[outcome.Unit]
			if unit.Position.Compare(r.records.Last) > 0 {
				continue // the range ends inside this aggregate
			}
			if err := visit(document{Outcome: outcome, position: unit.Position, arrival: unit.Arrival}); err != nil {
				return err
			}
		}
		return nil
	})
}

// document is what became of one of the documents in a Kinesis record.
type document struct {
	*decode.Outcome
	// position is the Kinesis record's last.
	position stream.Position
	arrival  time.Time
}

// arrivalOf is when the record at a position arrived, or zero if that cannot be found out.
func (j *Job) arrivalOf(ctx context.Context, shard string, p stream.Position) (arrival time.Time) {
	if _, isListed := j.shards.listed[shard]; !isListed || p == stream.PastAllRecords {
		return arrival
	}
	// The time only adds to a message, so a failure leaves it out.
	_ = j.poll(ctx, shard, stream.Start{After: p}, func(_ context.Context, fetch stream.Fetch) error {
		if len(fetch.Records) == 0 && !fetch.CaughtUp {
			return nil
		}
		if len(fetch.Records) > 0 && fetch.Records[0].Sequence == p.Sequence {
			arrival = fetch.Records[0].Arrival
		}
		return errEnough
	})
	return arrival
}

// eachShard works on some shards side by side, as a stage of the job.
func (j *Job) eachShard(doing string, shards []string, work func(shard string)) {
	progress := j.begin(doing, "shard", len(shards))
	var workers errgroup.Group
	workers.SetLimit(parallelShards)
	for _, shard := range shards {
		workers.Go(func() error {
			work(shard)
			progress.done.Add(1)
			return nil
		})
	}
	_ = workers.Wait() // work reports its own failures
}
