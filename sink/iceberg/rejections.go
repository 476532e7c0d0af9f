package iceberg

import (
	"context"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/ledger"
)

// ForMirrors returns a second sink for a bad table, which takes the bad rows that mirrors give. Its batches may come
// in any order and any number of times: it looks in the table for each row. To s it is like another replica,
// except that its commits count in s's Stats. Its Store also fails at any fault.Mistake.
func (s *Sink) ForMirrors(observer sink.Observer) *Sink {
	opts := s.opts
	opts.Observer = observer
	second := newSink(s.catalog, opts, s.rules.Settings)
	second.opts.Log = s.opts.Log // which names the table already
	second.totals = s.totals
	second.isFinal = fault.IsMistake
	second.positions = noPositions{}
	second.replays = byCopies{sink: second, sameArrival: true, needsCause: true}
	return second
}

// noPositions says that the table may have any row, and leaves the ledger's positions as they are.
type noPositions struct{}

func (noPositions) begin(context.Context, *batching.Part) error { return nil }

func (noPositions) covered(_ context.Context, _ share, part *batching.Part, _ *state) ([]stream.Set, error) {
	covered := make([]stream.Set, len(part.Marks))
	for i, mark := range part.Marks {
		covered[i] = rangeOf(mark)
	}
	return covered, nil
}

func (noPositions) advance(context.Context, *delivery, *state) (ledger.Stretches, error) {
	return nil, nil
}

func (noPositions) mustCommit() bool { return false }

func (noPositions) committed() {}

func (noPositions) passOver(*delivery) {}
