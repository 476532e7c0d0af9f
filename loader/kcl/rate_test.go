package kcl_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/loader/kcl"
	"s3-loader/test/fakeaws"
)

const (
	eventBytes     = 2700
	eventsPerReply = 750
	// endlessShards give over 500 MB a second.
	endlessShards = 256
)

// endless answers each poll after 100 ms, with a full reply.
type endless struct {
	aws.HTTPClient
	polls atomic.Int64
}

var encodedEvent = base64.StdEncoding.AppendEncode(nil, make([]byte, eventBytes))

func (e *endless) Do(request *http.Request) (*http.Response, error) {
	if !isPoll(request) {
		return e.HTTPClient.Do(request)
	}
	first := e.polls.Add(1) * eventsPerReply
	if err := retry.Sleep(request.Context(), 100*time.Millisecond); err != nil {
		return nil, err
	}
	var pieces []io.Reader
	var size int64
	add := func(piece []byte) {
		pieces = append(pieces, bytes.NewReader(piece))
		size += int64(len(piece))
	}
	before := `{"MillisBehindLatest":3600000,"NextShardIterator":"next","Records":[`
	for n := range int64(eventsPerReply) {
		add(fmt.Appendf(nil, `%s{"ApproximateArrivalTimestamp":1772409480.123,"PartitionKey":"%036d","SequenceNumber":"49%054d","Data":"`, before, n, first+n))
		add(encodedEvent)
		before = `"},`
	}
	add([]byte(`"}]}`))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(io.MultiReader(pieces...)), ContentLength: size}, nil
}

// readEndlessly reads every shard until the test ends.
func readEndlessly(t *testing.T, deliver func(context.Context, stream.Fetch), test func(*endless)) {
	t.Helper()
	polling(t, endlessShards, func(r *rig) {
		cloud := r.Config("loader")
		kinesis := &endless{HTTPClient: cloud.HTTPClient}
		cloud.HTTPClient = kinesis
		source := kcl.New(awsclient.Kinesis(cloud, awsclient.Tuning{Attempts: 1, AttemptTimeout: 15 * time.Second}), r.options)
		ctx, stop := context.WithCancel(r.t.Context())
		var readers sync.WaitGroup
		for i := range endlessShards {
			readers.Go(func() {
				_ = source.Read(ctx, fakeaws.ShardID(i), stream.Start{}, func(fetch stream.Fetch) error {
					deliver(ctx, fetch)
					return nil
				})
			})
		}
		test(kinesis)
		stop()
		readers.Wait()
	})
}

func TestOneWorkerReads400MBASecondAt100MillisecondsACall(t *testing.T) {
	var read atomic.Int64
	readEndlessly(t, func(ctx context.Context, fetch stream.Fetch) {
		// A core compresses a reply in about this time, in which the reply holds its room.
		_ = retry.Sleep(ctx, 7*time.Millisecond)
		read.Add(int64(len(fetch.Records)) * eventBytes)
	}, func(*endless) {
		// A shard's first call does not know the size of its reply, so the first round of calls is not typical.
		time.Sleep(2 * time.Second)
		// Replies come in bursts, so one second would be too few.
		const seconds = 4
		before := read.Load()
		time.Sleep(seconds * time.Second)
		rate := (read.Load() - before) / seconds / 1e6
		if t.Logf("%d MB a second", rate); rate < 400 {
			t.Errorf("it read only %d MB a second", rate)
		}
	})
}

func TestAStalledWorkerStopsAsking(t *testing.T) {
	var held atomic.Int64
	readEndlessly(t, func(ctx context.Context, fetch stream.Fetch) {
		held.Add(int64(len(fetch.Records)) * eventBytes)
		<-ctx.Done()
	}, func(kinesis *endless) {
		// A shard learns the size of its replies from its first call.
		time.Sleep(10 * time.Minute)
		if polls := kinesis.polls.Load(); polls > endlessShards || held.Load() > 16<<20 {
			t.Errorf("it holds %d bytes, and has made %d calls", held.Load(), polls)
		}
	})
}
