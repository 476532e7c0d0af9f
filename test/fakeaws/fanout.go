package fakeaws

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"

	"s3-loader/internal/retry"
)

const (
	heartbeat        = 5 * time.Second
	resubscribeAfter = 5 * time.Second
	subscriptionLife = 5 * time.Minute
)

// Break spoils a subscription once it has sent After events, heartbeats included.
// With After 0, CleanEnd and Silence give a subscription that has no event at all.
type Break struct {
	Kind  BreakKind
	After int
	// Code names an Exception. The default is InternalFailureException.
	Code string
}

// BreakKind is a way for a subscription to fail. The zero value is none.
type BreakKind string

// The kinds of Break.
const (
	CleanEnd      BreakKind = "clean end"
	CutConnection BreakKind = "cut connection"
	HalfFrame     BreakKind = "half a frame" // of the next event, and then the connection is cut
	BadCRC        BreakKind = "bad CRC"      // on the next event
	Exception     BreakKind = "exception"
	Silence       BreakKind = "silence"     // until the client gives up
	NoResponse    BreakKind = "no response" // the HTTP headers, but not even the initial response
)

type consumer struct {
	name, arn string
	created   time.Time
	latest    map[*shard]*subscription
}

func (c *consumer) description(s *Stream) fields {
	return fields{
		"ConsumerName": c.name, "ConsumerARN": c.arn, "StreamARN": s.ARN,
		"ConsumerStatus": creationStatus(c.created), "ConsumerCreationTimestamp": epochSeconds(c.created),
	}
}

func (s *Stream) registerConsumer(call *Call) (any, error) {
	name := call.Kinesis.ConsumerName
	if s.consumers[name] != nil {
		return nil, refuse("ResourceInUseException", "Consumer %s under stream %s already exists for account %s.", name, s.Name, Account)
	}
	now := time.Now()
	c := &consumer{
		name: name, created: now, latest: map[*shard]*subscription{},
		// The serial keeps two incarnations apart even when no virtual time has passed.
		arn: fmt.Sprintf("%s/consumer/%s:%d", s.ARN, name, now.Unix()+int64(s.serial)),
	}
	s.consumers[name] = c
	return fields{"Consumer": c.description(s)}, nil
}

func (s *Stream) consumer(in *KinesisInput) (*consumer, error) {
	for _, c := range s.consumers {
		if c.arn == in.ConsumerARN || in.ConsumerARN == "" && c.name == in.ConsumerName {
			return c, nil
		}
	}
	return nil, refuse("ResourceNotFoundException", "Consumer %s under stream %s not found.", cmp.Or(in.ConsumerARN, in.ConsumerName), s.Name)
}

func (s *Stream) describeConsumer(call *Call) (any, error) {
	c, err := s.consumer(call.Kinesis)
	if err != nil {
		return nil, err
	}
	return fields{"ConsumerDescription": c.description(s)}, nil
}

func (s *Stream) subscribe(call *Call) (any, error) {
	in := call.Kinesis
	c, err := s.consumer(in)
	if err != nil {
		return nil, err
	}
	if creationStatus(c.created) != "ACTIVE" {
		return nil, refuse("ResourceInUseException", "Consumer %s is not ACTIVE.", c.name)
	}
	sh, err := s.shard(in.ShardID)
	if err != nil {
		return nil, err
	}
	cursor, err := s.seek(sh, in.StartingPosition)
	if err != nil {
		return nil, err
	}
	if previous := c.latest[sh]; previous != nil && time.Since(previous.began) < resubscribeAfter {
		return nil, refuse("ResourceInUseException", "Another active subscription exists for consumer %s and %s.", c.name, sh.id)
	}
	sub := &subscription{
		stream: s, shard: sh, consumer: c, began: time.Now(), cursor: cursor,
		limit: smallest(maxReadRecords, call.pageSize), fault: call.Break, omitBehind: call.OmitBehind, omitNext: call.OmitNext,
	}
	c.latest[sh] = sub
	sh.wake() // the previous subscription must notice that it was taken over
	return sub, nil
}

// subscription is the body of a SubscribeToShard reply. Each event is made when the client reads it.
type subscription struct {
	stream     *Stream
	shard      *shard
	consumer   *consumer
	began      time.Time
	limit      int
	fault      Break
	omitBehind bool
	omitNext   bool

	done   <-chan struct{} // closed when the request ends or the body is closed
	cause  func() error
	cancel context.CancelCauseFunc

	// The reader owns the rest.
	cursor  int64
	sent    int
	pending []byte
	err     error // follows pending
}

func (s *subscription) reply(ctx context.Context) *reply {
	ctx, s.cancel = context.WithCancelCause(ctx)
	s.done = ctx.Done()
	s.cause = func() error { return context.Cause(ctx) }
	if s.fault.Kind != NoResponse {
		s.pending = frame("event", "initial-response", fields{})
	}
	header := http.Header{"Content-Type": {"application/vnd.amazon.eventstream"}}
	return &reply{status: http.StatusOK, header: header, events: s}
}

func (s *subscription) Close() error {
	s.cancel(http.ErrBodyReadAfterClose)
	return nil
}

func (s *subscription) Read(p []byte) (int, error) {
	if err := s.cause(); err != nil {
		return 0, err
	}
	if len(s.pending) == 0 && s.err == nil {
		s.pending, s.err = s.nextFrame()
	}
	if len(s.pending) == 0 {
		return 0, s.err
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

// nextFrame returns bytes to send, an error that ends the body, or both.
func (s *subscription) nextFrame() ([]byte, error) {
	var due BreakKind
	if s.sent >= s.fault.After || s.fault.Kind == NoResponse {
		due = s.fault.Kind
	}
	switch due {
	case CleanEnd:
		return nil, io.EOF
	case CutConnection:
		return nil, ErrDropped
	case Exception:
		return frame("exception", cmp.Or(s.fault.Code, "InternalFailureException"), fields{"message": "injected fault"}), io.EOF
	case Silence, NoResponse:
		<-s.done
		return nil, s.cause()
	}

	event, err := s.nextEvent()
	if refusal, ok := errors.AsType[*Error](err); ok {
		return frame("exception", refusal.Code, fields{"message": refusal.Message}), io.EOF
	}
	if err != nil {
		return nil, err
	}
	s.sent++
	s.cursor = event.cursor
	if s.omitBehind {
		event.MillisBehindLatest = nil
	}
	if !event.ended {
		event.ContinuationSequenceNumber = s.stream.sequence(s.shard, event.cursor)
	}
	if s.omitNext {
		event.ContinuationSequenceNumber, event.ChildShards = "", nil
	}
	data := frame("event", "SubscribeToShardEvent", event)
	switch {
	case due == HalfFrame:
		return data[:len(data)/2], io.ErrUnexpectedEOF
	case due == BadCRC:
		data[len(data)-1] ^= 0xff
		return data, io.EOF
	case event.ended:
		return data, io.EOF
	}
	return data, nil
}

// nextEvent returns the first event at once, and a later one when there are records, the shard ends or a heartbeat is due.
func (s *subscription) nextEvent() (batch, error) {
	timer := retry.NewTimer(min(heartbeat, subscriptionLife-time.Since(s.began)))
	defer timer.Stop()
	due := s.sent == 0
	for time.Since(s.began) < subscriptionLife {
		event, changed, err := s.poll()
		if err != nil || due || event.ended || len(event.Records) > 0 {
			return event, err
		}
		select {
		case <-changed:
		case <-timer.C:
			due = true
		case <-s.done:
			return batch{}, s.cause()
		}
	}
	return batch{}, io.EOF
}

func (s *subscription) poll() (batch, <-chan struct{}, error) {
	s.stream.service.mu.Lock()
	defer s.stream.service.mu.Unlock()
	if _, err := s.stream.shard(s.shard.id); err != nil {
		return batch{}, nil, err
	}
	if s.consumer.latest[s.shard] != s {
		return batch{}, nil, refuse("ResourceInUseException", "Another subscription has taken over %s.", s.shard.id)
	}
	if s.shard.changed == nil {
		s.shard.changed = make(chan struct{})
	}
	return s.stream.read(s.shard, s.cursor, s.limit), s.shard.changed, nil
}

func frame(kind, name string, payload any) []byte {
	return Frame(kind, name, must(json.Marshal(payload)))
}

// Frame encodes a subscription's message, whose kind is "event" or "exception".
func Frame(kind, name string, payload []byte) []byte {
	message := eventstream.Message{Payload: payload}
	message.Headers.Set(":message-type", eventstream.StringValue(kind))
	message.Headers.Set(":"+kind+"-type", eventstream.StringValue(name))
	message.Headers.Set(":content-type", eventstream.StringValue("application/x-amz-json-1.1"))
	var encoded bytes.Buffer
	check(eventstream.NewEncoder().Encode(&encoded, message))
	return encoded.Bytes()
}
