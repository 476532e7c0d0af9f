package kcl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"s3-loader/internal/stream"
)

// cursor is the state of one call of Read: how far it has got in the shard.
// It outlives the library's workers, which use it one at a time.
type cursor struct {
	source  *Source
	shardID string
	from    stream.Start
	deliver func(stream.Fetch) error

	stopped    error  // why nothing more may be delivered
	failures   int    // restarts since the last reply
	rejections int    // times in a row that Kinesis rejected the position
	last       string // sequence number of the last record delivered
	paused     string // the record that a pause put off, until it is delivered again
	awaited    string // the record that an open asked for, until it is seen or found trimmed
	trimmed    string // the last one found trimmed
	nextCall   time.Time
	asked      time.Time // when the last poll or subscription began

	// Polling only.
	iterator       *string
	limit          int // of records, for the next call
	expectedBytes  int64
	unconfirmedEnd *string // the last record before a reply that had no iterator and no children
	// Fan-out only: where an event with no records said to go on.
	continuation string
}

// reply is a poll's answer or a subscription's event. The library never sees it.
type reply struct {
	records []stream.Record
	behind  time.Duration
	// exhausted says that the shard holds nothing after this reply, for now or for good.
	exhausted bool
	// caughtUp says that Kinesis reported no lag.
	caughtUp     bool
	continuation string
	// release ends the use of records.
	release func()
}

// position is where to open the shard. It is never LATEST, which moves.
func (c *cursor) position() *types.StartingPosition {
	at := c.continuation
	if at == "" {
		at = cmp.Or(c.paused, c.last, c.from.After.Sequence)
		// Asking for the record itself, not the one after it, shows whether it has been trimmed.
		if at != c.trimmed {
			c.awaited = at
		}
	}
	return startingPosition(stream.Start{After: stream.Position{Sequence: at}, Time: c.from.Time})
}

func startingPosition(from stream.Start) *types.StartingPosition {
	switch {
	case !from.After.IsZero():
		return &types.StartingPosition{Type: types.ShardIteratorTypeAtSequenceNumber, SequenceNumber: &from.After.Sequence}
	case !from.Time.IsZero():
		return &types.StartingPosition{Type: types.ShardIteratorTypeAtTimestamp, Timestamp: &from.Time}
	}
	return &types.StartingPosition{Type: types.ShardIteratorTypeTrimHorizon}
}

// onRejection handles Kinesis's rejection of the position, and returns nil if reading should go on.
// ErrPositionRejected makes Read's caller load the whole shard again. So it is returned only
// if the checkpoint itself is rejected, several times in a row.
func (c *cursor) onRejection(err error) error {
	if c.continuation != "" {
		c.continuation = ""
		return nil
	}
	c.rejections++
	switch {
	case c.rejections < 3:
		return nil
	case c.last != "" || c.paused != "":
		// The shard that gave us this record is no more, as when its stream was made again.
		return fmt.Errorf("%w: %s", stream.ErrShardMissing, err.Error())
	}
	return err
}

// deliverReply passes a reply to deliver, without the records that were delivered before.
func (c *cursor) deliverReply(r reply) {
	defer r.release()
	if c.stopped != nil {
		return
	}
	fetch := stream.Fetch{
		Behind: r.behind, Records: r.records, CaughtUp: r.caughtUp, Asked: c.asked,
		Retention: cmp.Or(time.Duration(c.source.retentionHours.Load())*time.Hour, stream.MinRetention),
	}
	if c.awaited != "" && (len(r.records) > 0 || r.exhausted) {
		if len(r.records) == 0 || stream.CompareSequences(fetch.Records[0].Sequence, c.awaited) > 0 {
			fetch.Trimmed = true
			c.trimmed = c.awaited
		}
		c.awaited = ""
	}
	fetch.Resuming = c.awaited != ""
	fetch.Records = slices.DeleteFunc(fetch.Records, func(record stream.Record) bool {
		return stream.CompareSequences(record.Sequence, c.last) <= 0
	})

	c.failures = 0
	c.rejections = 0
	c.continuation = r.continuation
	c.source.hasRead.Store(true)
	c.stopped = c.deliver(fetch)

	done := fetch.Records
	if len(done) > 0 {
		c.paused = ""
		c.continuation = ""
	}
	if pause, paused := errors.AsType[*stream.Pause](c.stopped); paused {
		done = done[:slices.IndexFunc(done, func(record stream.Record) bool { return record.Sequence == pause.Sequence })]
		c.paused = pause.Sequence
		// The iterator has passed the records that must be read again.
		c.iterator = nil
	}
	if len(done) > 0 {
		c.last = done[len(done)-1].Sequence
	}
}
