package batching

import (
	"cmp"
	"hash/crc32"
	"slices"
)

const (
	// MaxObjectsPerRecord is how many objects one Kinesis record may open in a part. Senders choose their groups,
	// and a record cannot be split between batches. Its items for any further groups go to the overflow object.
	MaxObjectsPerRecord = 1000
	// runBytes is how much of an object is gathered before it is compressed. Each gzip run starts by
	// reading some history, so a run for each small fetch would waste most of its time.
	runBytes = 512 << 10
	// These cap what all of a part's objects together hold uncompressed.
	maxStagedPages  = 8 << 20 / pageBytes
	maxHistoryBytes = 4 << 20
)

// PartOptions say how a destination's items are kept.
type PartOptions struct {
	// Either level, from 1 to 9, makes each object a file of its kind, with an item on each line.
	// With neither, objects are spools: they take any bytes, are lightly compressed, and can only be read back.
	GzipLevel, ZstdLevel int
	// Note goes at the start of each file, where readers pass over it. It must have the form of gzip's extra field.
	Note string
	// MaxGroups, if set, sends the items of any further groups to the overflow object.
	// Otherwise a batch with too many objects is sealed. Beyond a few thousand objects, runs get too short to pack.
	MaxGroups int
	// NoOverflow lifts MaxObjectsPerRecord. The destination must then bound the groups of one Kinesis record itself.
	NoOverflow bool
	// MaxOverflowedGroups, if set, seals a batch once that many groups have gone to an overflow object.
	MaxOverflowedGroups int
}

// Part is one destination's share of a batch.
type Part struct {
	// Objects is empty if the batch has nothing for the destination.
	Objects []*Object
	// Marks are the batch's, each with the part's Share.
	Marks []Mark
	// Intent is nil unless the objects are to be stored exactly once. The batch's source sets it.
	Intent *Intent

	options PartOptions
	// shares go into Marks when the batch is taken.
	shares  []Share
	byGroup map[any]*Object
	// overflowed has the groups that count towards MaxOverflowedGroups.
	overflowed map[any]bool
	// last is the object of the last item, which the next one often shares.
	last *Object
	// borrowing are the objects that hold bytes of the appender's.
	borrowing []*Object
	// cutEarly are the runs that had to be cut in the middle of an append.
	cutEarly     []*run
	openedByUnit int

	size         int64 // of the runs that are compressed
	uncompressed int64 // staged, or being compressed
	stagedPages  int
	spans        int64
	mostSpans    int64 // in one object

	// compressor serves Add and Finish.
	compressor compressor
}

// NewPart returns an empty part. Outside a buffer, fill it with Add, and then Finish it.
func NewPart(options PartOptions) *Part {
	return &Part{options: options, byGroup: map[any]*Object{}, overflowed: map[any]bool{}}
}

// Add copies an item in. mark is the index of its lane in Marks.
func (p *Part) Add(mark int, item Item) {
	p.openedByUnit = 0
	p.borrow(mark, &item)
	p.compress(p.cutFull())
}

// Finish makes the objects readable after the last Add.
func (p *Part) Finish() {
	p.compress(p.cutAll())
	p.dropScratch()
}

// dropScratch frees what only adding items needs, since no budget counts it.
func (p *Part) dropScratch() {
	p.compressor = compressor{}
	for _, object := range p.Objects {
		object.history = nil
		object.used = nil
	}
}

func (p *Part) compress(runs []*run) {
	for _, r := range runs {
		p.compressor.compress(r)
		r.countAsCompressed()
	}
}

// uncappedObjects counts the objects that only sealing the batch can limit.
func (p *Part) uncappedObjects() int64 {
	if p.options.MaxGroups > 0 {
		return 0
	}
	return int64(len(p.Objects))
}

func (p *Part) borrow(mark int, item *Item) {
	if p.last == nil || p.last.Group != item.Group {
		p.last = p.objectFor(item.Group)
	}
	object := p.last
	if len(object.borrowed) == 0 {
		p.borrowing = append(p.borrowing, object)
	}
	object.borrow(mark, item)
	if object.uncut >= p.longestRun() {
		r := p.cut(object)
		p.cutEarly = append(p.cutEarly, r)
		object.borrowed = make([][]byte, 0, len(r.items)) // the next run is likely as long
	}
}

// longestRun bounds the memory that reading a run back takes.
func (p *Part) longestRun() int64 {
	if p.hasLines() {
		return 8 * runBytes
	}
	return runBytes
}

func (p *Part) isGzip() bool { return p.options.GzipLevel > 0 }
func (p *Part) isZstd() bool { return p.options.ZstdLevel > 0 }

// hasLines is false for a spool.
func (p *Part) hasLines() bool { return p.isGzip() || p.isZstd() }

func (p *Part) objectFor(group any) *Object {
	if object := p.byGroup[group]; object != nil {
		return object
	}
	full := p.options.MaxGroups > 0 && len(p.Objects) >= p.options.MaxGroups
	if full || p.openedByUnit >= MaxObjectsPerRecord && !p.options.NoOverflow {
		if overflow := overflowOf(group); overflow != group {
			p.noteOverflow(group)
			return p.objectFor(overflow)
		}
	}
	object := &Object{Group: group, part: p, used: map[any]bool{}}
	p.byGroup[group] = object
	p.Objects = append(p.Objects, object)
	p.openedByUnit++
	p.size += p.wrapperBytes()
	return object
}

func (p *Part) noteOverflow(group any) {
	if len(p.overflowed) < p.options.MaxOverflowedGroups {
		p.overflowed[group] = true
	}
}

// overflowing is how near the part is to MaxOverflowedGroups, which it reaches at 1.
func (p *Part) overflowing() float64 {
	return float64(len(p.overflowed)) / float64(max(p.options.MaxOverflowedGroups, 1))
}

// cutFull returns the runs that are worth compressing now, and copies all other borrowed bytes.
func (p *Part) cutFull() []*run {
	runs := p.cutEarly
	p.cutEarly = nil
	for _, object := range p.borrowing {
		if object.uncut >= runBytes {
			runs = append(runs, p.cut(object))
			continue
		}
		p.stagedPages -= len(object.staged)
		object.stage()
		p.stagedPages += len(object.staged)
	}
	p.borrowing = p.borrowing[:0]
	for p.stagedPages > maxStagedPages {
		largest := slices.MaxFunc(p.Objects, func(a, b *Object) int { return cmp.Compare(a.uncut, b.uncut) })
		runs = append(runs, p.cut(largest))
	}
	return runs
}

// cutAll returns a run for all that is not yet in one. Nothing may be borrowed.
func (p *Part) cutAll() (runs []*run) {
	for _, object := range p.Objects {
		if object.uncut > 0 {
			runs = append(runs, p.cut(object))
		}
	}
	return runs
}

// cut makes an object's uncut items its next run.
func (p *Part) cut(o *Object) *run {
	r := &run{part: p, rawBytes: o.uncut, spans: o.spans, history: o.history, text: o.staged, items: o.borrowed}
	p.stagedPages -= len(o.staged)
	o.runs = append(o.runs, r)
	o.uncut = 0
	o.staged, o.borrowed, o.spans = nil, nil, nil
	if p.isGzip() {
		o.history = r.nextHistory(min(historyBytes, maxHistoryBytes/len(p.Objects)))
		r.eachPiece(func(text []byte) { o.crc = crc32.Update(o.crc, crc32.IEEETable, text) })
	}
	return r
}

// withOnlyMarks copies the items of the marks in newMarks, which maps each one's index to its new index.
func (p *Part) withOnlyMarks(newMarks map[int]int) (*Part, error) {
	kept := NewPart(p.options)
	kept.Marks = make([]Mark, len(newMarks))
	for mark, newMark := range newMarks {
		kept.Marks[newMark] = p.Marks[mark]
	}
	for _, object := range p.Objects {
		uses := object.Uses
		err := object.Each(func(mark int, data []byte) error {
			if newMark, keep := newMarks[mark]; keep {
				kept.Add(newMark, Item{Group: object.Group, Data: data, Uses: uses})
				uses = nil
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	kept.Finish()
	return kept, nil
}
