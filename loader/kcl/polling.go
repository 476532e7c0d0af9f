package kcl

import (
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
)

const (
	// A shard gives 2 MiB and 5 calls a second, among all its polling consumers. We stay just
	// under 4, since at that rate the library's own limiter begins to wait.
	shardBytesPerSecond = 2 << 20
	minPollInterval     = 250*time.Millisecond + time.Microsecond

	firstReplyBytes = 1 << 20
	minReplyBytes   = 16 << 10
	// maxReplyBytes is Kinesis's 10 MiB in base64, with its JSON.
	maxReplyBytes = 16 << 20
)

// open gives the library a token for an iterator. The real one stays in the grant, where it
// survives a restart: reopening a quiet shard would cross its empty stretches again.
func (w *worker) open(send call) (*kinesis.GetShardIteratorOutput, error) {
	if w.iterator == nil {
		out, err := send(w.ctx, w.source.iteratorInput(w.shardID, w.position()))
		if err != nil {
			return nil, w.source.explainOpen(err, "kinesis:GetShardIterator", w.shardID)
		}
		if w.iterator = out.(*kinesis.GetShardIteratorOutput).ShardIterator; w.iterator == nil {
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

	began := time.Now()
	input.ShardIterator = w.iterator
	result, err := send(w.ctx, &input)
	if err != nil {
		if awsclient.HasCode(err, "ExpiredIteratorException", "InvalidArgumentException", "ResourceNotFoundException") ||
			w.failures%reopenAfterFailures == reopenAfterFailures-1 {
			w.iterator = nil
		}
		return nil, awsclient.Explain(err, "kinesis:GetRecords", w.source.subject(w.shardID))
	}
	out, releaseBody := result.(*kinesis.GetRecordsOutput), w.releaseBody

	var bytes int64
	for _, record := range out.Records {
		bytes += int64(len(record.Data))
	}
	lag, interval := behind(out.MillisBehindLatest), max(w.source.options.IdleTime, minPollInterval)
	if len(out.Records) >= w.source.options.MaxRecords || lag > interval {
		interval = minPollInterval
	}
	w.nextCall = began.Add(max(interval, time.Duration(bytes)*time.Second/shardBytesPerSecond))
	w.expectedBytes = max(minReplyBytes, bytes*4/3)
	w.iterator = out.NextShardIterator
	ended := w.iterator == nil && (len(out.ChildShards) > 0 || w.endsAgain(out))

	w.push(reply{
		records: out.Records, behind: lag,
		exhausted: ended || (out.MillisBehindLatest != nil && lag == 0),
		release:   func() { releaseBody(); releaseCall() },
	})
	empty := &kinesis.GetRecordsOutput{MillisBehindLatest: aws.Int64(0)}
	if !ended {
		empty.NextShardIterator = &w.shardID
	}
	return empty, nil
}

// endsAgain judges an end that names no children. Kinesis always names them, so the reply is either
// incomplete or an emulator's, and counts only if reopening the shard ends at the same record.
func (w *worker) endsAgain(out *kinesis.GetRecordsOutput) bool {
	if out.MillisBehindLatest == nil {
		return false
	}
	last, earlier := w.last, w.doubtfulEnd
	if n := len(out.Records); n > 0 {
		last = aws.ToString(out.Records[n-1].SequenceNumber)
	}
	w.doubtfulEnd = &last
	return earlier != nil && *earlier == last
}

// reopenAfterFailures gives up on an iterator that keeps failing for a reason we do not know.
const reopenAfterFailures = 20

// bodyGuard leaves a reply's body on the network until there is room for it.
type bodyGuard struct {
	kinesis.HTTPClient
	worker *worker
}

func (g bodyGuard) Do(request *http.Request) (*http.Response, error) {
	response, err := g.HTTPClient.Do(request)
	w := g.worker
	if err != nil || w.iterator == nil {
		return response, err
	}
	size := response.ContentLength
	if size < 0 {
		size = maxReplyBytes
	}
	// If the call times out while it waits here, the next one waits before it asks.
	w.expectedBytes = max(w.expectedBytes, size)
	if w.releaseBody, err = w.source.bodies.take(request.Context(), w.ctx, size); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}
