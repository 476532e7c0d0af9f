package kcl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/eventstream"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

const (
	// Kinesis refuses a second subscription to a shard within 5 seconds of the first.
	resubscribeAfter = 5 * time.Second
	// silenceLimit is several of the empty events that a quiet shard sends every 5 seconds.
	silenceLimit = 20 * time.Second
)

var (
	errSubscriptionEnded = errors.New("the subscription ended")
	errSilence           = fmt.Errorf("the subscription sent nothing for %s", silenceLimit)
)

// subscribe lets a worker subscribe once. The library would resubscribe from its own idea of the
// position, and the SDK's event decoder races when two subscriptions share a client.
func (w *worker) subscribe(send call, input kinesis.SubscribeToShardInput) (any, error) {
	if w.subscribed {
		return nil, errSubscriptionEnded
	}
	w.subscribed = true
	if err := retry.Sleep(w.ctx, time.Until(w.nextCall)); err != nil {
		return nil, err
	}

	input.StartingPosition = w.position()
	w.asked = time.Now()
	defer w.watchSilence().Stop()
	out, err := send(&input)
	w.nextCall = time.Now().Add(resubscribeAfter)
	err = w.source.explainOpen(err, "kinesis:SubscribeToShard", w.shardID)
	if errors.Is(err, stream.ErrShardMissing) {
		w.source.consumer.Store(nil) // the consumer or its stream was deleted
	}
	return out, err
}

func (w *worker) watchSilence() *time.Timer {
	return time.AfterFunc(silenceLimit, func() { w.stop(errSilence) })
}

// eventGuard does for a subscription's events what poll and bodyGuard do for replies.
type eventGuard struct {
	smithyhttp.ClientProtocol
	worker *worker
}

// DeserializeEventMessage runs on the SDK's goroutine, ahead of the library, so it must not change the cursor.
func (g eventGuard) DeserializeEventMessage(schema *smithy.Schema, registry *smithy.TypeRegistry, body io.Reader) (smithy.Deserializable, error) {
	w := g.worker
	silence := w.watchSilence()
	defer silence.Stop()

	var length [4]byte // a frame begins with its own size
	if _, err := io.ReadFull(body, length[:]); err != nil {
		return nil, err
	}
	silence.Stop()
	size := int64(binary.BigEndian.Uint32(length[:]))
	release, err := w.source.bodies.take(w.ctx, w.ctx, size)
	if err != nil {
		return nil, err
	}
	silence.Reset(silenceLimit)

	p := newPage(size)
	var message smithy.Deserializable
	rest, err := p.takeEvent(io.MultiReader(bytes.NewReader(length[:]), body))
	if err == nil {
		message, err = g.ClientProtocol.DeserializeEventMessage(schema, registry, rest)
	}
	event, isRecords := message.(*types.SubscribeToShardEvent)
	if err == nil && isRecords && event.ContinuationSequenceNumber == nil && len(event.ChildShards) == 0 {
		err = errIncomplete // the library would take it for the shard's end
	}
	if err != nil || !isRecords {
		release()
		if err != nil {
			// The library never reads the stream's error.
			w.stop(fmt.Errorf("read the subscription to %s: %w", w.source.subject(w.shardID), err))
		}
		return message, err
	}
	w.push(reply{
		records: p.records, behind: behind(event.MillisBehindLatest), release: func() { p.free(); release() },
		continuation: aws.ToString(event.ContinuationSequenceNumber), exhausted: event.ContinuationSequenceNumber == nil,
		caughtUp: reportsNoLag(event.MillisBehindLatest),
	})
	return &types.SubscribeToShardEvent{ContinuationSequenceNumber: event.ContinuationSequenceNumber, MillisBehindLatest: aws.Int64(0)}, nil
}

// takeEvent reads a frame, and returns it without its records.
func (p *page) takeEvent(body io.Reader) (io.Reader, error) {
	frame, err := eventstream.NewDecoder().Decode(body, p.body.AvailableBuffer())
	if err != nil {
		return nil, err
	}
	if kind := frame.Headers.Get(eventstream.EventTypeHeader); kind != nil && kind.String() == "SubscribeToShardEvent" {
		if frame.Payload, err = p.takeRecords(frame.Payload); err != nil {
			return nil, err
		}
	}
	var rest bytes.Buffer
	return &rest, eventstream.NewEncoder().Encode(&rest, frame)
}
