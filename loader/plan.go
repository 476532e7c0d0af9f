package loader

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// Plan is the destinations, each in its role. Any of them may be nil.
type Plan struct {
	BadTable, BadPath, BadStream sink.Destination
	// Objects is the path of good records, and Table is their table.
	Objects, Table sink.Destination

	// times may be nil.
	times *callTimes
}

// Each role has its part of every batch, which stays empty if the plan has no such destination.
const (
	BadTablePart = iota
	BadPathPart
	BadStreamPart
	ObjectsPart
	TablePart
)

// stages is the order in which a batch's parts are stored. Those of one stage are stored side by side.
//
// Bad rows come first. They are the likelier to stall, and a crash cannot repeat good records that are not yet stored.
// The bad stream follows the other two, because a row that is too large for it points to them.
// The good table is last, because its position says that every destination has a record.
var stages = [][]int{{BadTablePart, BadPathPart}, {BadStreamPart}, {ObjectsPart}, {TablePart}}

func (p Plan) byPart() []sink.Destination {
	return []sink.Destination{
		BadTablePart: p.BadTable, BadPathPart: p.BadPath, BadStreamPart: p.BadStream, ObjectsPart: p.Objects, TablePart: p.Table,
	}
}

// Has reports whether a destination has a role.
func (p Plan) Has(d sink.Destination) bool { return slices.Contains(p.byPart(), d) }

// targets are the destinations of some parts, without those that are nil.
func (p Plan) targets(parts ...int) (targets []decode.Target) {
	for _, part := range parts {
		if d := p.byPart()[part]; d != nil {
			targets = append(targets, decode.Target{Part: part, Destination: d})
		}
	}
	return targets
}

func (p Plan) partOptions() []batching.PartOptions {
	options := make([]batching.PartOptions, len(p.byPart()))
	for part, d := range p.byPart() {
		if d != nil {
			options[part] = d.PartOptions()
		}
	}
	return options
}

// needsOrder reports whether batches must be stored one at a time, as a table's positions demand.
func (p Plan) needsOrder() bool { return p.BadTable != nil || p.Table != nil }

// canRepeat reports whether some destination would store a record twice if it were read again. A table would not.
func (p Plan) canRepeat() bool { return p.BadPath != nil || p.BadStream != nil || p.Objects != nil }

// stage has every destination do the work that no reader can see yet.
func (p Plan) stage(ctx context.Context, batch *batching.Batch) error {
	return p.inParallel(ctx, slices.Concat(stages...), sink.Destination.Stage, batch)
}

// store gives every destination its part. A table must get even an empty one, or its positions would have a hole.
func (p Plan) store(ctx context.Context, batch *batching.Batch) error {
	for _, parts := range stages {
		if err := p.inParallel(ctx, parts, sink.Destination.Store, batch); err != nil {
			return err
		}
	}
	return nil
}

// step is Stage or Store.
type step func(sink.Destination, context.Context, *batching.Part) error

func (p Plan) inParallel(ctx context.Context, parts []int, do step, batch *batching.Batch) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, target := range p.targets(parts...) {
		group.Go(func() error {
			defer p.times.begin(target.Part)()
			return do(target.Destination, ctx, batch.Parts[target.Part])
		})
	}
	return group.Wait()
}
