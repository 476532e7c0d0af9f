// Package label is what an object says about the records that it holds, and what many objects' labels say together.
// docs/internals/formats.md has the stored form.
package label

import (
	"time"

	"github.com/google/uuid"

	"s3-loader/internal/stream"
)

// Label says which records an object's lines came from.
type Label struct {
	// Batch is shared by the objects that were stored together. Object numbers them. A copy of an object keeps both.
	Batch  uuid.UUID
	Object int64
	// Stretches are those that the object has lines of. A fence has none, and its Batch is zero.
	Stretches []Stretch
	// Order says which lines belong to which stretch. It is empty if there was no room for it.
	Order []Span
}

// Span counts consecutive lines of one stretch.
type Span struct {
	// Stretch is an index in the label's Stretches.
	Stretch int
	Lines   int64
}

// Lane is a shard of a stream, or a file that was loaded.
type Lane struct {
	// Stream is exact to the millisecond and in UTC, so that lanes can be compared with ==.
	Stream stream.Identity
	Shard  string
}

// LaneOf gives a lane in the form that a stored label has.
func LaneOf(source stream.Identity, shard string) Lane {
	source.Created = time.UnixMilli(source.Created.UnixMilli()).UTC()
	return Lane{Stream: source, Shard: shard}
}

// Stretch is an unbroken range of a lane's records, which arrived within one minute of the clock.
// The objects of one batch divide its lines among them.
type Stretch struct {
	Lane
	stream.Interval
	// First is the sequence number of its first Kinesis record.
	First string
	// Earliest and Latest are when its records arrived, to the second.
	Earliest, Latest time.Time
	// Previous is where the path's last stretch of this shard with any lines ended. The records from there to After gave the path nothing.
	// After a crash it may lie inside that stretch. It says nothing of a shard's parents.
	// For a shard's first stretch it is just before the first record that was read: see IsFirst.
	// It is zero if it is unknown, as after another loader's checkpoint, and for a file.
	Previous stream.Position

	// Lines is how many are in this object, and InBatch how many are in all the objects of its batch.
	Lines, InBatch int64
	// Total is how many lines the records give the path. It is above InBatch if an earlier batch had stored the others.
	Total int64
	// OnceUnder is 0 if other objects may hold these lines too. Otherwise it is a number that the lane's lease row gave,
	// and no two of the lane's stretches with the same number have a line in common.
	OnceUnder int64
	// Partial says that the lines are of only some of the records, and that nothing is known of the others.
	Partial bool
}

// Records is the stretch's range, but starting just before its first record instead of at After.
// So a table whose positions begin with that record covers all of it.
func (s Stretch) Records() stream.Interval {
	start := stream.Position{Sequence: s.First, Sub: -1}
	if start.Compare(s.After) < 0 {
		start = s.After // the stretch begins inside an aggregate
	}
	return stream.Interval{After: start, Last: s.Last}
}

// IsFirst reports whether no record before the stretch gave the path a line, since the lease table began to read the shard.
func (s Stretch) IsFirst() bool { return !s.Previous.IsZero() && s.Previous.Sub < 0 }

// Lines is how many the object has.
func (l *Label) Lines() (total int64) {
	for _, s := range l.Stretches {
		total += s.Lines
	}
	return total
}
