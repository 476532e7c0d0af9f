package s3

import (
	"cmp"
	"slices"

	"github.com/google/uuid"

	"s3-loader/batching"
	"s3-loader/internal/label"
	"s3-loader/internal/stream"
)

// labelsOf says which records each of a part's objects holds.
func labelsOf(part *batching.Part, batch uuid.UUID) []label.Label {
	inBatch := make([]int64, len(part.Marks))
	for _, object := range part.Objects {
		for mark, lines := range object.Spans() {
			inBatch[mark] += lines
		}
	}
	labels := make([]label.Label, len(part.Objects))
	for i, object := range part.Objects {
		l := label.Label{Batch: batch, Object: int64(i)}
		stretchOf := map[int]int{}
		for _, mark := range marksIn(object, part.Marks) {
			stretchOf[mark] = len(l.Stretches)
			l.Stretches = append(l.Stretches, stretch(part.Marks[mark], inBatch[mark]))
		}
		for mark, lines := range object.Spans() {
			l.Order = append(l.Order, label.Span{Stretch: stretchOf[mark], Lines: lines})
			l.Stretches[stretchOf[mark]].Lines += lines
		}
		labels[i] = l
	}
	return labels
}

// marksIn lists the marks that an object has lines of. Those of one shard are neighbours, which packs best.
func marksIn(object *batching.Object, marks []batching.Mark) (indexes []int) {
	for mark := range object.Spans() {
		indexes = append(indexes, mark)
	}
	slices.Sort(indexes)
	indexes = slices.Compact(indexes)
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(marks[a].Lane.Shard(), marks[b].Lane.Shard()) })
	return indexes
}

func stretch(mark batching.Mark, lines int64) label.Stretch {
	return label.Stretch{
		Lane:     label.LaneOf(mark.Lane.Stream(), mark.Lane.Shard()),
		Interval: stream.Interval{After: mark.After, Last: mark.Position},
		First:    mark.First, Earliest: mark.Earliest, Latest: mark.Latest,
		Previous: mark.Previous, Partial: mark.Partial,
		InBatch: lines, Total: lines + mark.StoredEarlier, OnceUnder: mark.OnceUnder,
	}
}
