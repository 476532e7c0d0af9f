package kcl

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"
	libconfig "github.com/vmware/vmware-go-kcl-v2/clientlibrary/config"
	libworker "github.com/vmware/vmware-go-kcl-v2/clientlibrary/worker"
	"go.uber.org/zap"
)

// worker is one run of the library's Worker, on one shard and with a Kinesis client of its own.
// Any failure ends it, and the only way to recover is to start another from the cursor.
type worker struct {
	*cursor
	// ctx stands in for the context that the library never passes. Its cause is why the worker ended.
	ctx  context.Context
	stop context.CancelCauseFunc

	settings           *libconfig.KinesisClientLibConfiguration
	listed, subscribed bool
	polled             reply // what bodyGuard took from the poll under way

	mu      sync.Mutex // guards replies, which the SDK's goroutine fills under fan-out
	replies []reply
}

// errRestart is all that the library learns of a failure. Given a throttle's own type, it would
// sleep where nothing can interrupt it.
var errRestart = errors.New("the reader is being stopped")

// runWorker returns why the worker ended, once none of the library's goroutines can touch c.
func runWorker(ctx context.Context, c *cursor, log *zap.Logger) error {
	w := &worker{cursor: c}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)

	w.settings = &libconfig.KinesisClientLibConfiguration{
		StreamName: c.source.options.StreamName, WorkerID: "s3-loader", MaxLeasesForWorker: 1,
		InitialPositionInStream: libconfig.TRIM_HORIZON, // replaced in every call
		MaxRecords:              1,                      // likewise
		ShardSyncIntervalMillis: 2,                      // slept before the shard starts; 0 panics
		LeaseRefreshWaitTime:    1 << 40,                // never: renewal is not the library's job
		Logger:                  libraryLogger{log.Named("kcl").Sugar()},
		// The library sees only empty replies, and must still pass each one on.
		CallProcessRecordsEvenForEmptyRecordList: true,
	}
	if c.source.options.FanOutConsumer != "" {
		arn, err := c.source.consumerARN(ctx)
		if err != nil {
			return err
		}
		w.settings.EnableEnhancedFanOutConsumer = true
		w.settings.EnhancedFanOutConsumerARN = arn
	}

	library := libworker.NewWorker(processor{w}, w.settings).WithKinesis(w.newClient()).WithCheckpointer(&checkpointer{worker: w})
	if err := library.Start(); err != nil {
		return fmt.Errorf("start the reader of %s: %w", c.shardID, err)
	}
	<-w.ctx.Done()
	library.Shutdown()
	return context.Cause(w.ctx)
}

// newClient has a frame of 3 KiB, which must not stay on the stack for as long as the shard is read.
//
//go:noinline
func (w *worker) newClient() *kinesis.Client {
	return kinesis.New(w.source.client.Options(), func(o *kinesis.Options) {
		// A call that the SDK retried would keep its share of the window from other shards.
		o.Retryer = aws.NopRetryer{}
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Guard", w.guard), middleware.Before)
		})
		if w.settings.EnableEnhancedFanOutConsumer {
			o.Protocol = eventGuard{o.Protocol, w}
		} else {
			o.HTTPClient = bodyGuard{o.HTTPClient, w}
		}
	})
}

// call sends one request on to Kinesis. It ends with the worker.
type call func(input any) (output any, err error)

// guard intercepts every call that the library makes to Kinesis.
func (w *worker) guard(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	out middleware.InitializeOutput, metadata middleware.Metadata, err error,
) {
	send := func(input any) (any, error) {
		out, _, err := next.HandleInitialize(withValues{w.ctx, ctx}, middleware.InitializeInput{Parameters: input})
		return out.Result, err
	}
	switch input := in.Parameters.(type) {
	case *kinesis.ListShardsInput:
		out.Result, err = w.listShard()
	case *kinesis.GetShardIteratorInput:
		out.Result, err = w.open(send)
	case *kinesis.GetRecordsInput:
		out.Result, err = w.poll(send, *input)
	case *kinesis.SubscribeToShardInput:
		out.Result, err = w.subscribe(send, *input)
	default:
		err = fmt.Errorf("the KCL library made an unexpected call: %T", input)
	}
	if err != nil {
		w.stop(err)
		return middleware.InitializeOutput{}, metadata, errRestart
	}
	return out, metadata, nil
}

// listShard shows the library one shard, once. With no parent to see, it never waits for one.
func (w *worker) listShard() (*kinesis.ListShardsOutput, error) {
	if w.listed {
		<-w.ctx.Done()
		return nil, w.ctx.Err()
	}
	w.listed = true
	// Have the library sleep for good before its next listing. That takes far less stack than blocking above.
	// The write is safe, since the library reads this setting on this goroutine.
	w.settings.ShardSyncIntervalMillis = 1 << 40
	return &kinesis.ListShardsOutput{Shards: []types.Shard{{ShardId: &w.shardID, SequenceNumberRange: &types.SequenceNumberRange{}}}}, nil
}

func (w *worker) push(r reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replies = append(w.replies, r)
}

func (w *worker) pop() reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.replies[0]
	w.replies[0] = reply{}
	w.replies = w.replies[1:]
	return r
}

func behind(millis *int64) time.Duration {
	return time.Duration(aws.ToInt64(millis)) * time.Millisecond
}

// withValues ends with its own context, but carries what the SDK has put in another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}
