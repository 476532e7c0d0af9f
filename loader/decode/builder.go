package decode

import (
	"bytes"
	"math"
	"slices"
	"sync"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
)

const (
	// These are the memory of an Outcome, its Brief, an Item and one of its Uses.
	briefBytes   = 96
	outcomeBytes = 112
	itemBytes    = 88
	useBytes     = 16
	// An output is full at fullOutcomes, however small its records. It then stays in a core's cache.
	fullOutcomes = 1 << 11
	// maxKeptOutcomes is the most room that an idle worker keeps.
	maxKeptOutcomes = 1 << 14
	// A unit with noRoom is only measured, even if it is empty.
	unlimited, noRoom = math.MaxInt64, -1
	// A unit beyond hugeBytes is measured first, so that a bomb takes no more memory than this.
	// It is then made again, and the bytes of its later items go to its stash.
	hugeBytes = 32 << 20
)

// builder makes an Output, a unit at a time. Its memory serves the next one too.
type builder struct {
	Output
	// size is the memory that the finished units take. Bytes of the caller's records do not count.
	size  int64
	uses  []any
	arena arena
	unit  openUnit
	// large is the decoder's. A unit that outgrows its room must send to it before it gets more.
	large chan<- struct{}
	// cancelled ends that wait.
	cancelled   <-chan struct{}
	keepsBriefs bool
}

// openUnit is the unit that is being made.
type openUnit struct {
	// Once size passes room, the unit is only measured.
	size, room int64
	documents  int
	stash      batching.Stash
	// These say where the unit starts.
	firstOutcome, firstUse int
	arena                  arenaMark
}

func (b *builder) beginUnit(room int64) {
	b.unit = openUnit{room: room, firstOutcome: len(b.Outcomes), firstUse: len(b.uses), arena: b.arena.free}
}

func (b *builder) endUnit(unit batching.Unit) {
	unit.Stash = b.unit.stash
	b.Units = append(b.Units, unit)
	b.size += b.unit.size
}

func (b *builder) dropUnit() {
	b.takeBack(b.unit.firstOutcome)
	b.uses = truncate(b.uses, b.unit.firstUse)
	b.arena.free = b.unit.arena
}

// takeBack keeps only so many outcomes. The others' bytes are held until the unit ends.
func (b *builder) takeBack(outcomes int) {
	items := len(b.items)
	for _, outcome := range b.Outcomes[outcomes:] {
		items -= int(outcome.goodItems + outcome.badItems)
	}
	b.items = truncate(b.items, items)
	b.Outcomes = truncate(b.Outcomes, outcomes)
}

// hasRoom reports whether the unit can keep n more bytes. The first time that it cannot, hasRoom waits
// until no other call has a large output, and then gives the unit more room.
func (b *builder) hasRoom(n int64) bool {
	if n > b.unit.room-b.unit.size && b.unit.room != noRoom && !b.Large {
		select {
		case b.large <- struct{}{}:
			b.Large = true
			b.unit.room = max(b.unit.room, hugeBytes)
		case <-b.cancelled:
			b.unit.room = noRoom
		}
	}
	return n <= b.unit.room-b.unit.size
}

func (b *builder) outgrown() bool { return !b.hasRoom(0) }

// hold counts n bytes towards the unit, and reports whether it is still kept.
func (b *builder) hold(n int64) bool {
	b.unit.size += n
	return !b.outgrown()
}

// expect makes room at once, since growing step by step would take twice the memory.
func (b *builder) expect(outcomes, items int) {
	b.Outcomes = slices.Grow(b.Outcomes, outcomes)
	b.items = slices.Grow(b.items, items)
}

func (b *builder) beginOutcome(doc *format.Doc, cut envelope.Cut) {
	b.unit.documents++
	if b.hold(outcomeBytes) {
		b.Outcomes = append(roomy(b.Outcomes), Outcome{Unit: len(b.Units), Cut: cut, TimeProblem: doc.TimeProblem, eventTime: doc.Collected})
	}
}

func (b *builder) setCause(failure *badrow.Failure, tableCaused bool) {
	if b.outgrown() {
		return
	}
	outcome := &b.Outcomes[len(b.Outcomes)-1]
	outcome.Cause = failure.Cause
	outcome.RefusedBy = failure.Table
	outcome.TableCaused = tableCaused
	if b.keepsBriefs {
		outcome.Brief = new(failure.Brief())
		b.hold(int64(briefBytes + len(outcome.Brief.Reason) + len(outcome.Brief.Record)))
	}
}

// addItem adds to the last outcome. lineLasts says that doc.Line stays as it is until the output has been emitted.
func (b *builder) addItem(item *batching.Item, doc *format.Doc, lineLasts bool) {
	if !b.hold(itemBytes + useBytes*int64(len(item.Uses))) {
		return
	}
	outcome := &b.Outcomes[len(b.Outcomes)-1]
	switch {
	case b.unit.size > hugeBytes:
		b.hold(int64(len(item.Data)))
		b.unit.stash.Put(item)
	case lineLasts && bytes.Equal(item.Data, doc.Line):
		item.Data = doc.Line
	default:
		item.Data = b.lastingCopy(item.Data, b.items[len(b.items)-int(outcome.goodItems+outcome.badItems):])
	}
	if len(item.Uses) > 0 {
		b.uses = append(b.uses, item.Uses...)
		item.Uses = slices.Clip(b.uses[len(b.uses)-len(item.Uses):])
	}
	b.items = append(roomy(b.items), *item)
	if doc.Failure == nil {
		outcome.goodItems++
	} else {
		outcome.badItems++
	}
}

// lastingCopy shares the bytes of one of the others, if it can. It gives nil if the unit has outgrown its room.
func (b *builder) lastingCopy(data []byte, others []batching.Item) []byte {
	for i := range others {
		if bytes.Equal(others[i].Data, data) {
			return others[i].Data
		}
	}
	if !b.hold(int64(len(data))) {
		return nil
	}
	return b.arena.clone(data)
}

func (b *builder) flush(emit Emit) error {
	if len(b.Units) == 0 {
		return nil
	}
	defer b.reset()
	b.distribute()
	return emit(&b.Output)
}

func (b *builder) reset() {
	b.Units = truncate(b.Units, 0)
	b.Outcomes = truncate(b.Outcomes, 0)
	b.items = truncate(b.items, 0)
	b.uses = truncate(b.uses, 0)
	b.arena.free = arenaMark{}
	b.size = 0
	b.Large = false
	b.Messages = 0
	b.Skipped = 0
}

// release empties the builder, and gives up all but a little of its memory.
func (b *builder) release() {
	b.reset()
	b.arena.release()
	b.unit = openUnit{}
	if cap(b.Outcomes) > maxKeptOutcomes {
		b.Output = Output{}
		b.uses = nil
	}
}

// roomy doubles a slice that is full. Left to append, a long one would grow by quarters and be copied many times.
func roomy[T any](s []T) []T {
	if len(s) < cap(s) {
		return s
	}
	return slices.Grow(s, len(s))
}

// truncate also clears, so that what is dropped pins no memory.
func truncate[T any](s []T, length int) []T { return slices.Delete(s, length, len(s)) }

const (
	chunkBytes = 256 << 10
	// maxArenaBytes is the longest slice that goes in a chunk, so that little of each chunk is wasted.
	maxArenaBytes = chunkBytes / 8
)

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// arena holds many short slices in a few allocations.
type arena struct {
	chunks []*[chunkBytes]byte
	free   arenaMark
}

type arenaMark struct{ chunk, offset int }

func (a *arena) clone(data []byte) []byte {
	if len(data) > maxArenaBytes {
		return bytes.Clone(data)
	}
	if a.free.offset+len(data) > chunkBytes {
		a.free = arenaMark{chunk: a.free.chunk + 1}
	}
	if a.free.chunk == len(a.chunks) {
		a.chunks = append(a.chunks, chunks.Get().(*[chunkBytes]byte))
	}
	start := a.free.offset
	a.free.offset += len(data)
	return append(a.chunks[a.free.chunk][start:start:a.free.offset], data...)
}

func (a *arena) release() {
	for _, chunk := range a.chunks {
		chunks.Put(chunk)
	}
	a.chunks = truncate(a.chunks, 0)
}
