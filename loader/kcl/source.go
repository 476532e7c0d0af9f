// Package kcl reads shards through vmware-go-kcl-v2. On its own that library loses records, so it
// gets neither the lease table nor the records' bytes: docs/internals/kcl.md says which guard closes which fault.
package kcl

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

// Options says what to read and how.
type Options struct {
	// StreamName is the stream's name, or its ARN.
	StreamName string
	// HasRole says that the client acts as a role for this stream alone.
	HasRole bool
	// FanOutConsumer names the enhanced fan-out consumer. Empty means polling.
	FanOutConsumer string
	// ConsumerARN, if set, is a consumer that exists already, to use in place of that one.
	ConsumerARN string
	// MaxRecords limits one poll, and IdleTime spaces the polls of a shard that is caught up.
	MaxRecords int
	IdleTime   time.Duration
	// MaxRecordsWhenBehind is how far that limit may rise for a shard that is behind and has small records.
	MaxRecordsWhenBehind int
	// HalfRate leaves half of each shard's quota to another reader.
	HalfRate bool
	// WindowBytes caps the replies that all shards together hold in memory, by their size on the wire.
	WindowBytes int64
	Log         *zap.Logger
}

// Source is one Kinesis stream. It is safe for concurrent use.
type Source struct {
	client  *kinesis.Client
	options Options
	// A poll takes its expected size from calls before it is sent, and its real size from bodies once the
	// headers arrive. calls bounds the replies that are on their way, or that wait on the network for room.
	calls, bodies *window
	// overdraft lets one reply of unknown length at a time outgrow its share of bodies.
	overdraft      *window
	hasRead        atomic.Bool   // some read has worked
	retentionHours *atomic.Int32 // as last described, or 0

	consumer     atomic.Pointer[string] // the fan-out consumer's ARN, once it is known
	consumerLock *semaphore.Weighted    // one shard looks it up for all
}

// aheadBytes lets more polls be under way than the window holds, so that slow calls do not cap the rate of reading.
// A reply that finds no room waits in its socket.
const aheadBytes = 48 << 20

// New makes no call.
func New(client *kinesis.Client, options Options) *Source {
	return &Source{
		client: addressed(client, options), options: options,
		calls: newWindow(options.WindowBytes + aheadBytes), bodies: newWindow(options.WindowBytes),
		overdraft: newWindow(1), consumerLock: semaphore.NewWeighted(1), retentionHours: new(atomic.Int32),
	}
}

// Polling returns a source that polls the same stream within the same memory. A consumer can subscribe
// to a shard only once, so a second reader must poll.
func (s *Source) Polling() *Source {
	options := s.options
	options.FanOutConsumer = ""
	return &Source{
		client: s.client, options: options,
		calls: s.calls, bodies: s.bodies, overdraft: s.overdraft, retentionHours: s.retentionHours,
	}
}

// Beside is Polling for a process that reads while the workers do. If they poll too, it leaves them half of each shard's quota.
func (s *Source) Beside() *Source {
	polling := s.Polling()
	polling.options.HalfRate = s.options.FanOutConsumer == ""
	return polling
}

// errIncomplete stands for a reply that lacks a part. The SDK takes even an empty body for a success.
var errIncomplete = errors.New("the reply from Kinesis is incomplete")

var restartBackoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 2 * time.Second}

// Read hands a shard's records to deliver, in order and once each, from one goroutine at a time. The
// record that holds from.After comes first, since part of an aggregate may remain. deliver may block,
// but must return when ctx ends. The records and their bytes are reused once it has returned.
// They count against a window that all shards share, so for a long wait deliver returns a *stream.Pause.
//
// Read retries failures. It returns ctx's error, deliver's, one of the stream package's, or a
// Mistake if no read has ever worked. deliver is not called after that.
func (s *Source) Read(ctx context.Context, shardID string, from stream.Start, deliver func(stream.Fetch) error) error {
	c := &cursor{source: s, shardID: shardID, from: from, deliver: deliver, expectedBytes: firstReplyBytes, limit: s.options.MaxRecords}
	log := s.options.Log.With(zap.String("shard", shardID))
	for {
		err := runWorker(ctx, c, log)
		if pause, paused := errors.AsType[*stream.Pause](c.stopped); paused {
			c.stopped = nil
			if err := pause.Wait(ctx); err != nil {
				return err
			}
			continue
		}
		switch {
		case c.stopped != nil:
			return c.stopped
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, stream.ErrShardMissing), fault.IsMistake(err) && !s.hasRead.Load():
			return err
		case errors.Is(err, stream.ErrPositionRejected):
			if err := c.onRejection(err); err != nil {
				return err
			}
		}

		c.failures++
		// A stream with other consumers throttles now and then, so warn only after 4, 8, 16... failures in a row.
		level := zap.DebugLevel
		if c.failures >= 4 && c.failures&(c.failures-1) == 0 {
			level = zap.WarnLevel
		}
		log.Log(level, "reading was interrupted; trying again", zap.Int("failures", c.failures), zap.Error(err))
		if err := retry.Sleep(ctx, restartBackoff.Delay(c.failures)); err != nil {
			return err
		}
	}
}
