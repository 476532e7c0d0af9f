package loader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// fenceHold is how long a fetch is kept while its fences are put. All shards share the memory for fetches.
const fenceHold = 2 * time.Second

// unsettledError stops decoding until some of an intent's objects have been fenced.
type unsettledError struct {
	// sequence is that of the first record that is not buffered.
	sequence string
	intent   *inheritedIntent
	// groups are by part.
	groups map[int]map[any]bool
}

func (*unsettledError) Error() string { return "the last owner's objects have yet to be fenced" }

// buffer decodes a fetch into the buffer. It puts fences while it holds no decode worker, and returns a *stream.Pause if they are slow.
func (l *Loader) buffer(ctx context.Context, s *shard, fetch stream.Fetch) error {
	emit := func(output *decode.Output) error {
		if err := l.settle(s, output); err != nil {
			return err
		}
		if err := l.pipeline.Buffer.Append(ctx, s, output.Units); err != nil {
			return err
		}
		l.options.Observer.Buffered(output)
		return nil
	}
	for {
		err := l.pipeline.decode(ctx, &s.decoding, fetch, emit)
		unsettled, mustFence := errors.AsType[*unsettledError](err)
		if !mustFence {
			return err
		}
		// The job has gone past records that were not buffered. The next one begins after the last that was.
		s.decoding.endJob()

		fence := func(ctx context.Context) error { return l.fence(ctx, unsettled) }
		holding, cancel := context.WithTimeout(ctx, fenceHold)
		err = fence(holding)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return &stream.Pause{Sequence: unsettled.sequence, Wait: fence}
		}
	}
}

// fence fences the objects that an unsettledError names, and so learns which of them had landed. It waits out an outage.
func (l *Loader) fence(ctx context.Context, unsettled *unsettledError) error {
	in := unsettled.intent
	for part, groups := range unsettled.groups {
		settlement, err := l.settlementOf(ctx, in, part)
		if err != nil {
			return err
		}
		in.settlements[part] = settlement
		if settlement == nil {
			continue
		}
		if err := settlement.Fence(ctx, slices.Collect(maps.Keys(groups))); err != nil {
			return err
		}
	}
	return nil
}

// settlementOf gives nil if this worker would look for the objects in the wrong place, or may not look.
func (l *Loader) settlementOf(ctx context.Context, in *inheritedIntent, part int) (sink.Settlement, error) {
	if settlement, begun := in.settlements[part]; begun {
		return settlement, nil
	}
	path := l.options.Paths[part]
	if path == nil || path.Fingerprint() != in.Paths[pathRoles[part]] {
		return nil, nil
	}
	if once, err := path.IsExactlyOnce(ctx); !once {
		return nil, err
	}
	return path.Settle(batching.Intent{ID: in.ID, Time: time.Unix(in.Time, 0)}), nil
}
