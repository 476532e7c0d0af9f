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

// grant is one Read: the right to read a shard, and how far that has got. It outlives the
// library's workers, of which one at a time uses it.
type grant struct {
	source  *Source
	shardID string
	from    stream.Start
	deliver func(stream.Fetch) error

	stopped  error  // why nothing more may be delivered
	failures int    // restarts since the last reply
	refusals int    // times in a row that Kinesis rejected the position
	last     string // sequence number of the last record delivered
	paused   string // the record that a pause put off, until it is delivered again
	awaited  string // the record that an open asked for, until it is seen or found trimmed
	trimmed  string // the last one found trimmed
	nextCall time.Time
	asked    time.Time // when the last poll or subscription began

	// Polling only.
	iterator      *string
	limit         int // of records, for the next call
	expectedBytes int64
	doubtfulEnd   *string // the last record before a reply that had no iterator and no children
	// Fan-out only: where an event with no records said to go on.
	continuation string
}

// reply is a poll's answer or a subscription's event, kept from the library.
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
func (g *grant) position() *types.StartingPosition {
	at := g.continuation
	if at == "" {
		at = cmp.Or(g.paused, g.last, g.from.After.Sequence)
		// Asking for the record itself, not the one after it, shows whether it has been trimmed.
		if at != g.trimmed {
			g.awaited = at
		}
	}
	return startingPosition(stream.Start{After: stream.Position{Sequence: at}, Time: g.from.Time})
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

// refused handles Kinesis's rejection of the position, and returns nil if reading should go on.
// Its caller answers ErrPositionRejected by loading the whole shard again, so only the checkpoint
// itself, refused several times, earns that.
func (g *grant) refused(err error) error {
	if g.continuation != "" {
		g.continuation = ""
		return nil
	}
	switch g.refusals++; {
	case g.refusals < 3:
		return nil
	case g.last != "" || g.paused != "":
		// The shard that gave us this record is no more, as when its stream was made again.
		return fmt.Errorf("%w: %s", stream.ErrShardMissing, err.Error())
	}
	return err
}

// hand delivers a reply, less what an earlier one already held.
func (g *grant) hand(r reply) {
	defer r.release()
	if g.stopped != nil {
		return
	}
	fetch := stream.Fetch{
		Behind: r.behind, Records: r.records, CaughtUp: r.caughtUp, Asked: g.asked,
		Retention: cmp.Or(time.Duration(g.source.retentionHours.Load())*time.Hour, stream.MinRetention),
	}
	if g.awaited != "" && (len(r.records) > 0 || r.exhausted) {
		if len(r.records) == 0 || stream.CompareSequences(fetch.Records[0].Sequence, g.awaited) > 0 {
			fetch.Trimmed, g.trimmed = true, g.awaited
		}
		g.awaited = ""
	}
	fetch.Resuming = g.awaited != ""
	fetch.Records = slices.DeleteFunc(fetch.Records, func(record stream.Record) bool {
		return stream.CompareSequences(record.Sequence, g.last) <= 0
	})

	g.failures, g.refusals, g.continuation = 0, 0, r.continuation
	g.source.proven.Store(true)
	g.stopped = g.deliver(fetch)

	done := fetch.Records
	if len(done) > 0 {
		g.paused = ""
		g.continuation = ""
	}
	if pause, paused := errors.AsType[*stream.Pause](g.stopped); paused {
		done = done[:slices.IndexFunc(done, func(record stream.Record) bool { return record.Sequence == pause.Sequence })]
		g.paused = pause.Sequence
		// It points beyond the reply.
		g.iterator = nil
	}
	if len(done) > 0 {
		g.last = done[len(done)-1].Sequence
	}
}
