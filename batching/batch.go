package batching

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

// Reason says why a batch was sealed.
type Reason string

const (
	ReasonSize     Reason = "size"
	ReasonDelay    Reason = "delay"
	ReasonCrowded  Reason = "crowded" // too many objects or indexed lines, or too finely mixed shards
	ReasonHandOver Reason = "hand_over"
	ReasonShardEnd Reason = "shard_end"
	ReasonShutdown Reason = "shutdown"
)

// Reasons lists every Reason.
func Reasons() []Reason {
	return []Reason{ReasonSize, ReasonDelay, ReasonCrowded, ReasonHandOver, ReasonShardEnd, ReasonShutdown}
}

const (
	// runBytes is how much of an object is gathered before it is compressed. Each run starts by
	// reading 32 KiB of history, so a run per small fetch would waste most of its time.
	runBytes = 512 << 10
	// maxStagedBytes caps what all objects together hold uncompressed.
	maxStagedBytes = 8 << 20
	// These cap the memory that compressed size does not show: objects, their history, and spans.
	maxHistoryBytes = 4 << 20
	maxObjects      = 1024
	maxSpans        = 1 << 20
	spanBytes       = 16
)

// Batch is a set of objects that are stored together, and the positions that storing them reaches.
type Batch struct {
	Reason Reason
	// Objects may be empty, as when every record was an empty aggregate.
	Objects []*Object
	Marks   []Mark
	// Schemas are those that the lines were judged by.
	Schemas record.Schemas

	// The buffer's lock guards the rest.
	due          time.Time
	oldest       time.Time
	size         int64 // of the runs that are compressed
	uncompressed int64 // staged, or being compressed
	staged       int   // capacity of all staging slices
	spans        int
	indexed      bool
	indexBytes   int64
	objects      map[record.Group]*Object
	marks        map[Lane]int32
	leftover     []*run // cut at sealing, for the taker to compress
	compressing  sync.WaitGroup
}

// Mark is a lane's stretch of a batch, which holds every record of the lane in (After, Position].
type Mark struct {
	Lane            Lane
	After, Position stream.Position
}

func newBatch(indexed bool) *Batch {
	return &Batch{indexed: indexed, objects: map[record.Group]*Object{}, marks: map[Lane]int32{}}
}

func (b *Batch) holds(lane Lane) bool {
	_, found := b.marks[lane]
	return found || (lane == nil && len(b.marks) > 0)
}

func (b *Batch) memory() int64 {
	return b.size + b.uncompressed + int64(b.spans)*spanBytes + b.indexBytes
}

func (b *Batch) crowded() bool { return len(b.Objects) >= maxObjects || b.spans >= maxSpans }

// add takes units in, and returns the runs that are now worth compressing.
func (b *Batch) add(lane Lane, units []record.Unit) (runs []*run) {
	mark, found := b.marks[lane]
	if !found {
		mark = int32(len(b.Marks))
		b.marks[lane], b.Marks = mark, append(b.Marks, Mark{Lane: lane, After: units[0].After})
	}
	b.Marks[mark].Position = units[len(units)-1].Position

	var touched []*Object
	var object *Object
	var lastSchemas *record.Schemas
	for _, unit := range units {
		if unit.Schemas != nil && unit.Schemas != lastSchemas {
			b.Schemas.Add(unit.Schemas)
			lastSchemas = unit.Schemas
		}
		b.oldest = earlier(b.oldest, unit.Arrival)
		for _, line := range unit.Lines {
			if object == nil || object.Group != line.Group {
				object = b.object(line.Group)
			}
			if len(object.borrowed) == 0 {
				touched = append(touched, object)
			}
			b.spans += object.add(mark, line)
			b.uncompressed += int64(len(line.Data)) + 1
			if b.indexed {
				b.indexBytes -= int64(cap(object.index.encoded))
				object.index.add(Entry{
					Position: stream.Position{Sequence: unit.Position.Sequence, Sub: int64(line.Sub)},
					Arrival:  unit.Arrival, Cause: line.Cause, NotForTable: line.NotForTable, SchemaVersion: line.SchemaVersion,
				})
				b.indexBytes += int64(cap(object.index.encoded))
			}
		}
	}

	for _, object := range touched {
		if object.uncut >= runBytes {
			runs = append(runs, b.cut(object))
			continue
		}
		b.staged -= cap(object.staged)
		object.stage()
		b.staged += cap(object.staged)
	}
	for b.staged > maxStagedBytes {
		largest := slices.MaxFunc(b.Objects, func(x, y *Object) int { return cmp.Compare(cap(x.staged), cap(y.staged)) })
		runs = append(runs, b.cut(largest))
	}
	return runs
}

func (b *Batch) object(group record.Group) *Object {
	object := b.objects[group]
	if object == nil {
		object = &Object{Group: group}
		b.objects[group], b.Objects = object, append(b.Objects, object)
		b.size += int64(len(gzipHeader) + gzipTrailerBytes)
	}
	return object
}

func (b *Batch) cut(object *Object) *run {
	b.staged -= cap(object.staged)
	b.compressing.Add(1)
	r := object.cut(min(historyBytes, maxHistoryBytes/len(b.Objects)))
	r.batch = b
	return r
}

func (b *Batch) cutAll() (runs []*run) {
	for _, object := range b.Objects {
		if object.uncut > 0 {
			runs = append(runs, b.cut(object))
		}
	}
	return runs
}

// settle accounts for a run that has been compressed.
func (b *Batch) settle(r *run) {
	b.uncompressed -= r.rawBytes
	if r.bad {
		// A bad stream takes its rows uncompressed, so that size is what bounds a flush's time.
		b.size += r.rawBytes
	} else {
		b.size += int64(len(r.deflated))
	}
	b.compressing.Done()
}

// finish makes the objects readable, once every run is compressed.
func (b *Batch) finish() {
	b.leftover = nil
	for _, object := range b.Objects {
		object.finish()
	}
}
