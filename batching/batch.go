package batching

import (
	"slices"
	"sync"
	"time"

	"s3-loader/internal/stream"
)

// Reason says why a batch was sealed.
type Reason string

const (
	ReasonSize     Reason = "size"
	ReasonDelay    Reason = "delay"
	ReasonCrowded  Reason = "crowded" // too many objects, or too finely mixed shards
	ReasonHandOver Reason = "hand_over"
	ReasonShardEnd Reason = "shard_end"
	ReasonShutdown Reason = "shutdown"
)

// Reasons lists every Reason.
func Reasons() []Reason {
	return []Reason{ReasonSize, ReasonDelay, ReasonCrowded, ReasonHandOver, ReasonShardEnd, ReasonShutdown}
}

// These cap the memory and the calls that compressed size does not show.
const (
	maxObjects = 1024 // in each part
	maxSpans   = 1 << 20
)

// A file's header lists its marks and spans, and has 64 KiB for that. These are about what they take there.
const (
	maxListingBytes = 56 << 10
	listedMarkBytes = 16 // and the length of the shard's name
	listedSpanBytes = 2
)

// Batch is what all destinations store together, and the positions that storing it reaches.
type Batch struct {
	Reason Reason
	// Parts has one for each destination, in the order of Options.Parts.
	Parts []*Part
	Marks []Mark

	// The buffer's lock guards the rest.
	due         time.Time
	oldest      time.Time
	work        int64
	markOf      map[Lane]int // each lane's last mark
	listedMarks int64        // in bytes
	compressing sync.WaitGroup
}

// Mark is a range of a lane in a batch, which holds every record of the lane in (After, Position].
// A lane gets a further mark for each new minute of arrival, so that a table which begins at a whole minute begins at a mark.
type Mark struct {
	Lane            Lane
	After, Position stream.Position
	// First is the sequence number of the first record.
	First string
	// Earliest and Latest are when the records arrived.
	Earliest, Latest time.Time
	// Partial says that the batch has items of only some of the records, and that nothing is known of the others.
	Partial bool
	// OverLimit reaches from the first to the last unit that has OverLimit set. It is zero if none has.
	OverLimit stream.Interval
	// RejectedNonObject is true if any unit has it set.
	RejectedNonObject bool
	Tally
	Share
}

// continuesWith reports whether a unit belongs in this mark, and not in a new one.
func (m *Mark) continuesWith(unit *Unit) bool {
	const minute = 60
	return !unit.BeginsMark && unit.Arrival.Unix()/minute <= m.Latest.Unix()/minute
}

func newBatch(options Options) *Batch {
	b := &Batch{markOf: map[Lane]int{}}
	for _, part := range options.Parts {
		b.Parts = append(b.Parts, NewPart(part))
	}
	return b
}

// Size is the compressed size of a batch that has been taken.
func (b *Batch) Size() int64 { return b.sum(func(p *Part) int64 { return p.size }) }

func (b *Batch) uncompressed() int64 { return b.sum(func(p *Part) int64 { return p.uncompressed }) }

func (b *Batch) spans() int64 { return b.sum(func(p *Part) int64 { return p.spans }) }

func (b *Batch) memory() int64 { return b.Size() + b.uncompressed() + b.spans()*spanBytes }

func (b *Batch) sum(of func(*Part) int64) (total int64) {
	for _, part := range b.Parts {
		total += of(part)
	}
	return total
}

// crowding is how near the batch is to its caps on objects and spans, which it reaches at 1.
func (b *Batch) crowding() float64 {
	crowding := float64(b.spans()) / maxSpans
	for _, part := range b.Parts {
		crowding = max(crowding, float64(part.uncappedObjects())/maxObjects, part.overflowing())
		if part.hasLines() && len(part.Objects) > 0 {
			crowding = max(crowding, float64(b.listedMarks+part.mostSpans*listedSpanBytes)/maxListingBytes)
		}
	}
	return crowding
}

func (b *Batch) holds(lane Lane) bool {
	_, found := b.markOf[lane]
	return found || (lane == nil && len(b.Marks) > 0)
}

// markFor returns the index of the mark for a lane's next unit. last is the previous unit's, or -1 to look that up.
func (b *Batch) markFor(lane Lane, unit *Unit, last int) int {
	found := last >= 0
	if !found {
		last, found = b.markOf[lane]
	}
	if found && b.Marks[last].continuesWith(unit) {
		return last
	}
	b.markOf[lane] = len(b.Marks)
	b.listedMarks += listedMarkBytes + int64(len(lane.Shard()))
	b.Marks = append(b.Marks, Mark{
		Lane: lane, After: unit.After, First: unit.Position.Sequence, Earliest: unit.Arrival, Latest: unit.Arrival,
	})
	return len(b.Marks) - 1
}

// borrow adds a unit without copying its bytes. A call of cut must follow.
// A unit with a stash is only counted: see Buffer.unstash.
func (b *Batch) borrow(mark int, unit *Unit) {
	m := &b.Marks[mark]
	m.Position = unit.Position
	m.Add(unit.Tally)
	if unit.OverLimit {
		m.OverLimit = m.OverLimit.Through(stream.Interval{After: unit.After, Last: unit.Position})
	}
	m.RejectedNonObject = m.RejectedNonObject || unit.RejectedNonObject
	m.Earliest = stream.Earliest(m.Earliest, unit.Arrival)
	if unit.Arrival.After(m.Latest) {
		m.Latest = unit.Arrival
	}
	b.oldest = stream.Earliest(b.oldest, unit.Arrival)
	for _, part := range b.Parts {
		part.openedByUnit = 0
	}
	for _, earlier := range unit.Earlier {
		share := b.Parts[earlier.Part].share(mark)
		share.StoredEarlier += earlier.Stored
		share.MayRepeat = share.MayRepeat || earlier.MayRepeat
	}
	for i := range unit.Items {
		item := &unit.Items[i]
		b.work += item.Work
		b.Parts[item.Part].share(mark).LastItem = unit.Position
		if !unit.Stash.inUse() {
			b.Parts[item.Part].borrow(mark, item)
		}
	}
}

// cut collects the runs that pick cuts from each part. The caller must compress them.
func (b *Batch) cut(pick func(*Part) []*run) (runs []*run) {
	for _, part := range b.Parts {
		runs = append(runs, pick(part)...)
	}
	b.compressing.Add(len(runs))
	return runs
}

// finish makes the parts readable, once every run is compressed.
func (b *Batch) finish() {
	for _, part := range b.Parts {
		part.setMarks(b.Marks)
		part.dropScratch()
	}
}

// WithoutLanes returns what a taken batch holds apart from the items of the given lanes, for when
// another worker will load those. It compresses the rest again, and leaves b as it is.
func (b *Batch) WithoutLanes(lanes []Lane) (*Batch, error) {
	rest := &Batch{Reason: b.Reason}
	newMarks := map[int]int{}
	for i, mark := range b.Marks {
		if !slices.Contains(lanes, mark.Lane) {
			newMarks[i] = len(rest.Marks)
			rest.Marks = append(rest.Marks, mark)
		}
	}
	for _, part := range b.Parts {
		kept, err := part.withOnlyMarks(newMarks)
		if err != nil {
			return nil, err
		}
		rest.Parts = append(rest.Parts, kept)
	}
	return rest, nil
}
