package batching

import (
	"encoding/binary"
	"io"
	"slices"
	"sort"
	"time"

	"s3-loader/internal/record"
)

// An object is one gzip member: this header, deflate runs that each end in a sync flush, an empty
// final block, and the CRC and length of all the runs' text.
var gzipHeader = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}

const gzipTrailerBytes = 2 + 4 + 4

// Object is one gzip file of lines that each end in a newline. A lane's lines keep their order.
type Object struct {
	Group record.Group
	Lines int
	// RawBytes is the size before compression, newlines included.
	RawBytes int64
	// Collected is the earliest collector_tstamp of its lines, or zero.
	Collected time.Time

	runs  []*run
	spans []span
	index index
	body  joined

	// The text after the last run is staged, then borrowed.
	uncut    int64
	staged   []byte
	borrowed [][]byte // the appender's own lines, without newlines
	history  []byte   // the end of the text before it
}

// span is a stretch of an object's text that came from one lane.
type span struct {
	mark, lines int32
	bytes       int64
}

// Size is the length of the gzip file.
func (o *Object) Size() int64 { return o.body.size() }

// Open returns a new reader of the gzip file, which copies nothing.
func (o *Object) Open() *io.SectionReader { return io.NewSectionReader(o.body, 0, o.Size()) }

// add borrows a line, and returns how many spans that added.
func (o *Object) add(mark int32, line record.Line) (newSpans int) {
	if len(o.spans) == 0 || o.spans[len(o.spans)-1].mark != mark {
		o.spans, newSpans = append(o.spans, span{mark: mark}), 1
	}
	size := int64(len(line.Data)) + 1
	last := &o.spans[len(o.spans)-1]
	last.lines++
	last.bytes += size

	o.Lines++
	o.RawBytes += size
	o.uncut += size
	o.Collected = earlier(o.Collected, line.Collected)
	o.borrowed = append(o.borrowed, line.Data)
	return newSpans
}

// stage copies the borrowed lines, since a short one could otherwise keep a whole fetch alive.
func (o *Object) stage() {
	if o.staged == nil && len(o.runs) > 0 && o.runs[len(o.runs)-1].rawBytes >= runBytes {
		// An object that filled its last run will likely fill this one, and need not grow to it.
		o.staged = fullRuns.Get().(*[runBytes]byte)[:0]
	}
	o.staged = slices.Grow(o.staged, int(o.uncut)-len(o.staged))
	for _, line := range o.borrowed {
		o.staged = append(append(o.staged, line...), '\n')
	}
	o.borrowed = nil
}

// cut reserves the next place in the file for the uncut text, and keeps that much history for the next run.
func (o *Object) cut(history int) *run {
	r := &run{bad: o.Group.Bad, rawBytes: o.uncut, history: o.history, text: o.staged, lines: o.borrowed}
	o.runs, o.history = append(o.runs, r), r.nextHistory(history)
	o.uncut, o.staged, o.borrowed = 0, nil, nil
	return r
}

func (o *Object) finish() {
	var sum uint32
	o.body.add(gzipHeader)
	for _, r := range o.runs {
		o.body.add(r.deflated)
		sum = combineCRC(sum, r.crc, r.rawBytes)
	}
	trailer := binary.LittleEndian.AppendUint32([]byte{0x03, 0x00}, sum)
	o.body.add(binary.LittleEndian.AppendUint32(trailer, uint32(o.RawBytes)))
	o.runs, o.history = nil, nil
}

// joined reads several slices as one.
type joined struct {
	parts [][]byte
	ends  []int64
}

func (j *joined) add(part []byte) {
	j.parts, j.ends = append(j.parts, part), append(j.ends, j.size()+int64(len(part)))
}

func (j joined) size() int64 {
	if len(j.ends) == 0 {
		return 0
	}
	return j.ends[len(j.ends)-1]
}

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	for i := sort.Search(len(j.ends), func(i int) bool { return j.ends[i] > offset }); n < len(p); i++ {
		if i == len(j.parts) {
			return n, io.EOF
		}
		start := j.ends[i] - int64(len(j.parts[i]))
		n += copy(p[n:], j.parts[i][offset+int64(n)-start:])
	}
	return n, nil
}
