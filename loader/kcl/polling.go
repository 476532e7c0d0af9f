package kcl

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

const (
	// A shard gives 2 MiB and 5 calls a second, among all its polling consumers. We stay just
	// under 4, since at that rate the library's own limiter begins to wait.
	shardBytesPerSecond = 2 << 20
	minPollInterval     = 250*time.Millisecond + time.Microsecond
	// catchUpBytes is what a shard that is behind is asked for: half a second's worth, which
	// allows for a slow call and leaves most of the shard's 5 calls a second to other consumers.
	catchUpBytes = shardBytesPerSecond / 2

	firstReplyBytes = 1 << 20
	minReplyBytes   = 16 << 10
	// maxReplyBytes is Kinesis's 10 MiB in base64, with its JSON.
	maxReplyBytes = 16 << 20
)

// open gives the library a stand-in for an iterator. The real one stays in the cursor, where it survives
// a restart: reopening a quiet shard would mean polling through its empty ranges again.
func (w *worker) open(send call) (*kinesis.GetShardIteratorOutput, error) {
	if w.iterator == nil {
		out, err := send(w.source.iteratorInput(w.shardID, w.position()))
		if err != nil {
			return nil, w.source.explainOpen(err, "kinesis:GetShardIterator", w.shardID)
		}
		w.iterator = out.(*kinesis.GetShardIteratorOutput).ShardIterator
		if w.iterator == nil {
			return nil, errIncomplete
		}
	}
	return &kinesis.GetShardIteratorOutput{ShardIterator: &w.shardID}, nil
}

// poll keeps the records and shows the library an empty reply. Its de-aggregator drops a whole
// reply, or panics, on one broken record, and its byte limiter reads too slowly.
func (w *worker) poll(send call, input kinesis.GetRecordsInput) (*kinesis.GetRecordsOutput, error) {
	if w.iterator == nil {
		return nil, errIncomplete
	}
	if err := retry.Sleep(w.ctx, time.Until(w.nextCall)); err != nil {
		return nil, err
	}
	releaseCall, err := w.source.calls.take(w.ctx, w.ctx, w.expectedBytes)
	if err != nil {
		return nil, err
	}
	defer releaseCall()
	// While the loader is stalled, a reply would only wait on the network until its call timed out.
	if err := w.source.bodies.awaitRoom(w.ctx, w.expectedBytes); err != nil {
		return nil, err
	}

	w.asked = time.Now()
	input.ShardIterator = w.iterator
	input.Limit = new(int32(w.limit))
	result, err := send(&input)
	if err != nil {
		if awsclient.HasCode(err, "ExpiredIteratorException", "InvalidArgumentException", "ResourceNotFoundException") ||
			w.failures%reopenAfterFailures == reopenAfterFailures-1 {
			w.iterator = nil
		}
		return nil, awsclient.Explain(err, "kinesis:GetRecords", w.source.subject(w.shardID))
	}
	out := result.(*kinesis.GetRecordsOutput)
	r := w.polled
	w.polled = reply{}
	w.iterator = out.NextShardIterator
	ended := w.iterator == nil && (len(out.ChildShards) > 0 || w.endsAgain(out, r.records))

	r.behind = behind(out.MillisBehindLatest)
	r.caughtUp = reportsNoLag(out.MillisBehindLatest)
	r.exhausted = ended || r.caughtUp
	w.planNextPoll(w.asked, r)
	w.push(r)
	empty := &kinesis.GetRecordsOutput{MillisBehindLatest: aws.Int64(0)}
	if !ended {
		empty.NextShardIterator = &w.shardID
	}
	return empty, nil
}

func reportsNoLag(millis *int64) bool { return millis != nil && *millis == 0 }

// planNextPoll sets the time and the limit of the poll after the one that gave r.
func (c *cursor) planNextPoll(began time.Time, r reply) {
	options := c.source.options
	count := len(r.records)
	size := 0
	for _, record := range r.records {
		size += len(record.Data)
	}
	interval := max(options.IdleTime, minPollInterval)
	limit := options.MaxRecords
	if count >= c.limit || r.behind > interval {
		interval = minPollInterval
		// Small records need a higher limit to fill the shard's rate.
		limit = max(limit, min(catchUpBytes*count/max(size, 1), options.MaxRecordsWhenBehind))
	}
	if count >= c.limit {
		c.expectedBytes = c.expectedBytes * int64(limit) / int64(count)
	}
	interval = max(interval, time.Duration(size)*time.Second/shardBytesPerSecond)
	if options.HalfRate {
		interval *= 2
	}
	c.limit = limit
	c.nextCall = began.Add(interval)
}

// endsAgain reports whether to believe a shard's end that names no children. Kinesis always names them, so the reply
// is either incomplete or an emulator's. It counts only if reopening the shard ends at the same record.
func (w *worker) endsAgain(out *kinesis.GetRecordsOutput, records []stream.Record) bool {
	if out.MillisBehindLatest == nil {
		return false
	}
	last := w.last
	earlier := w.unconfirmedEnd
	if n := len(records); n > 0 {
		last = records[n-1].Sequence
	}
	w.unconfirmedEnd = &last
	return earlier != nil && *earlier == last
}

// reopenAfterFailures gives up on an iterator that keeps failing for a reason we do not know.
const reopenAfterFailures = 20
