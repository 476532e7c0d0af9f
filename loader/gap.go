package loader

import (
	"context"
	"errors"
	"slices"
	"time"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

var (
	errGapRead = errors.New("the gap has been read")
	errGapKept = errors.New("the table has the gap's records already")
)

// gapLane is the buffer's lane for records that only the table lacks. It needs no lease and moves
// no checkpoint, since a table takes each record once, whoever sends it.
type gapLane struct {
	checkpoint.Gap
	source   stream.Identity
	decoding decoding
	// allowed says that the table has agreed to take the gap.
	allowed bool
	// kept says that the gap is skipped, since the operator has said that the table has its records.
	kept bool
	// trimmed says that the gap's beginning had left the stream.
	trimmed bool
	// count is of the Kinesis records that have been appended, and reached is when the last one arrived.
	count   int
	reached time.Time
}

func newGapLane(gap checkpoint.Gap, source stream.Identity) *gapLane {
	lane := &gapLane{Gap: gap, source: source}
	lane.decoding = decoding{lane: lane, buffered: gap.From.After}
	return lane
}

func (g *gapLane) Shard() string           { return g.Gap.Shard }
func (g *gapLane) Stream() stream.Identity { return g.source }

// IsGap fulfils decode.GapLane.
func (*gapLane) IsGap() {}

// gapReader reads gaps into a pipeline's buffer, for a catch-up or a rewind.
type gapReader struct {
	pipeline *Pipeline
	stream   Stream
	table    Table
	// pick drops the items that are not to be stored. An error ends the reading before any of them is buffered.
	pick func(*gapLane, *decode.Output) error
	// moved is called after each fetch has been buffered.
	moved func(*gapLane)
}

// read buffers a gap. It returns nil once there is no more of it.
func (g gapReader) read(ctx context.Context, lane *gapLane) error {
	stopped := g.stream.Read(ctx, lane.Shard(), lane.From, func(fetch stream.Fetch) error { return g.accept(ctx, lane, fetch) })
	lane.decoding.endJob()
	switch {
	case errors.Is(stopped, errGapKept):
		lane.kept = true
		return nil
	case errors.Is(stopped, errGapRead):
		return g.extendToEnd(ctx, lane)
	case errors.Is(stopped, stream.ErrShardEnded):
		return nil
	}
	return stopped
}

// accept buffers the part of a fetch that lies in the gap, and returns errGapRead after the last.
func (g gapReader) accept(ctx context.Context, lane *gapLane, fetch stream.Fetch) error {
	if fetch.Trimmed {
		lane.trimmed = true
		lane.decoding.buffered = stream.Position{} // or the table would count the expired records as given
	}
	last := lane.endsWith(fetch)
	fetch.Records = lane.within(fetch.Records)

	if len(fetch.Records) > 0 && !lane.allowed {
		may, err := g.table.MayFill(ctx, lane, fetch.Records[0].Arrival, lane.Forgotten)
		if err != nil {
			return err
		}
		if !may {
			return errGapKept
		}
		lane.allowed = true
	}
	err := g.pipeline.decode(ctx, &lane.decoding, fetch, func(output *decode.Output) error {
		if err := g.pick(lane, output); err != nil {
			return err
		}
		g.markReread(output.Units)
		lane.count += len(output.Units)
		lane.reached = output.Units[len(output.Units)-1].Arrival
		return g.pipeline.Buffer.Append(ctx, lane, output.Units)
	})
	if err != nil {
		return err
	}
	g.moved(lane)
	if last {
		return errGapRead
	}
	return nil
}

// markReread flags the units as possible repeats. An earlier reader of the gap may have stored their bad rows and died,
// and it had no lease in which to note that.
func (g gapReader) markReread(units []batching.Unit) {
	if !g.pipeline.Decoding.Judge.AsksRegistry {
		return
	}
	for u := range units {
		units[u].EarlierIn(TablePart).MayRepeat = true
	}
}

// extendToEnd adds an empty unit from a gap's last record to the table's next range, which begins just before a record.
// Otherwise the table's positions would keep a hole with no record in it.
func (g gapReader) extendToEnd(ctx context.Context, lane *gapLane) error {
	last := lane.decoding.buffered
	if lane.Until.Sub >= 0 || last.IsZero() || last.Compare(lane.Until) >= 0 {
		return nil
	}
	return g.pipeline.Buffer.Append(ctx, lane, []batching.Unit{{After: last, Position: lane.Until, Arrival: lane.reached}})
}

// firstOf finds a gap's first record, without its data. Its Sequence is empty if the gap has none.
func firstOf(ctx context.Context, source Stream, gap checkpoint.Gap) (first stream.Record, err error) {
	lane := newGapLane(gap, stream.Identity{})
	err = source.Read(ctx, gap.Shard, gap.From, func(fetch stream.Fetch) error {
		if records := lane.within(fetch.Records); len(records) > 0 {
			first = stream.Record{Sequence: records[0].Sequence, Arrival: records[0].Arrival}
			return errGapRead
		}
		if lane.endsWith(fetch) {
			return errGapRead
		}
		return nil
	})
	if errors.Is(err, errGapRead) || errors.Is(err, stream.ErrShardEnded) {
		return first, nil
	}
	return first, err
}

// endsWith reports whether no later fetch has anything of the gap.
func (g *gapLane) endsWith(fetch stream.Fetch) bool {
	if len(fetch.Records) == 0 {
		// A gap that begins or ends at a time can be empty, with no later record to show it.
		return fetch.CaughtUp
	}
	last := fetch.Records[len(fetch.Records)-1]
	return stream.CompareSequences(last.Sequence, g.Until.Sequence) == 0 || g.isBeyond(last)
}

func (g *gapLane) isBeyond(record stream.Record) bool {
	tooLate := !g.Before.IsZero() && !record.Arrival.Before(g.Before)
	return tooLate || stream.Position{Sequence: record.Sequence}.Compare(g.Until) > 0
}

// within cuts a fetch's records down to those in the gap.
func (g *gapLane) within(records []stream.Record) []stream.Record {
	for len(records) > 0 && !g.allowed {
		first := records[0]
		// The record that the gap follows matters only if it is an aggregate, of which a part may be left.
		before := first.Sequence == g.From.After.Sequence && !decode.HasMoreAfter(first, g.From.After)
		early := !before && first.Arrival.Before(g.NotBefore)
		if !before && !early {
			break
		}
		if early {
			g.decoding.buffered = stream.Position{} // or the table would count the skipped records as given
		}
		records = records[1:]
	}
	if beyond := slices.IndexFunc(records, g.isBeyond); beyond >= 0 {
		return records[:beyond]
	}
	return records
}
