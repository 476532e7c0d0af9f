package envelope

import (
	"bytes"
	"errors"
	"io"
	"math"
)

const (
	// lookahead is the most that a step reads beyond its place to decide where a record ends.
	lookahead = 64 << 10
	// windowBytes is the room for reading. It grows only for a longer record.
	windowBytes = 2 * lookahead
	// maxKeptBytes is the most room that is kept for the next text.
	maxKeptBytes = 1 << 20
)

var errTooLong = errors.New("the record is beyond its limit")

// text is a window that moves over bytes. A step calls begin, passes over a record's bytes, and calls finish.
// What a step decides may depend on the bytes alone, and never on how many of them each read gave.
type text struct {
	from io.Reader
	// err is why nothing more can be read. It is io.EOF at the end.
	err error
	// limit is the size of the longest record. One beyond it is only measured, or ends the reading if limitIsFatal.
	limit        int64
	limitIsFatal bool
	hasRoom      func(size int64) bool

	// window[at:] has been read, but not yet passed.
	window []byte
	at     int
	// bytesBefore counts what has left the window.
	bytesBefore int64
	// lineEnds is how many lie before the offset counted, which is in the window.
	lineEnds, counted int64

	// start is the offset in the whole text of the record at hand. inRecord is false between records.
	start    int64
	inRecord bool
}

// textOf is a text that is all in memory. Its records have no limit.
func textOf(data []byte) text {
	return text{window: data, err: io.EOF, limit: math.MaxInt64}
}

// reset begins to read another text, in the same room.
func (t *text) reset(from io.Reader, limit int64, hasRoom func(int64) bool) {
	if t.window == nil {
		t.window = make([]byte, 0, windowBytes)
	}
	*t = text{from: from, limit: limit, hasRoom: hasRoom, window: t.window[:0]}
}

// release lets go of the source, and of the room that a long record took.
func (t *text) release() {
	if cap(t.window) > maxKeptBytes {
		t.window = nil
	}
	*t = text{window: t.window}
}

// ahead returns what has not been passed. That is at least n bytes, unless the text ends. n is at most lookahead.
// The bytes are valid until the next call.
func (t *text) ahead(n int) []byte {
	for len(t.window)-t.at < n && t.err == nil {
		t.read()
	}
	return t.window[t.at:]
}

// next is exactly the next n bytes, unless the text ends.
func (t *text) next(n int) []byte {
	ahead := t.ahead(n)
	return ahead[:min(n, len(ahead))]
}

func (t *text) pass(n int) { t.at += n }

// passUpTo passes n bytes, or reports false once it has passed all that there were.
// It takes n for only a claim, so that memory follows the bytes that really come.
func (t *text) passUpTo(n int64) bool {
	for n > 0 {
		step := min(n, int64(len(t.ahead(1))))
		if step == 0 {
			return false
		}
		t.pass(int(step))
		n -= step
	}
	return true
}

// offset is how much of the whole text has been passed.
func (t *text) offset() int64 { return t.bytesBefore + int64(t.at) }

// failure is nil at the end of a sound text.
func (t *text) failure() error {
	if t.err == nil || errors.Is(t.err, io.EOF) {
		return nil
	}
	return t.err
}

func (t *text) read() {
	if len(t.window) == cap(t.window) {
		t.makeRoom()
	}
	if t.err == nil {
		var n int
		n, t.err = t.from.Read(t.window[len(t.window):cap(t.window)])
		t.window = t.window[:len(t.window)+n]
	}
}

// makeRoom moves the window on, past all that is not needed. If the record at hand fills it, it grows.
func (t *text) makeRoom() {
	keepFrom := t.at
	switch size := t.size(); {
	case !t.inRecord || !t.isKept():
	case size > t.limit && t.limitIsFatal:
		t.err = errTooLong
		return
	case size <= t.limit && (size <= lookahead || t.hasRoom(size)):
		keepFrom = int(t.start - t.bytesBefore)
	}

	kept := t.window[keepFrom:]
	t.countLinesTo(t.bytesBefore + int64(keepFrom))
	t.bytesBefore += int64(keepFrom)
	t.at -= keepFrom
	if len(kept) > cap(t.window)*3/4 {
		t.window = make([]byte, 0, min(2*int64(cap(t.window)), t.limit+2*windowBytes))
	}
	t.window = append(t.window[:0], kept...)
}

// begin starts a record at the present place.
func (t *text) begin() {
	t.start = t.offset()
	t.inRecord = true
}

// size is that of the record so far.
func (t *text) size() int64 { return t.offset() - t.start }

// isKept reports whether the window still has all of the record.
func (t *text) isKept() bool { return t.start >= t.bytesBefore }

// record is the bytes since begin, which must be kept.
func (t *text) record() []byte { return t.window[t.start-t.bytesBefore : t.at : t.at] }

// cutBack ends the record at an earlier offset, so that the rest is read again. It fails if the record is too long.
func (t *text) cutBack(offset int64) bool {
	if t.size() > t.limit {
		return false
	}
	// A record that there was no room for is only being measured, and will be read again anyway.
	if t.isKept() {
		t.at = int(offset - t.bytesBefore)
	}
	return true
}

// line is the number, from 1, of the line on which the record begins. The record must be kept.
func (t *text) line() int64 {
	t.countLinesTo(t.start)
	return 1 + t.lineEnds
}

func (t *text) countLinesTo(offset int64) {
	if offset > t.counted {
		t.lineEnds += int64(bytes.Count(t.window[t.counted-t.bytesBefore:offset-t.bytesBefore], []byte("\n")))
		t.counted = offset
	}
}

// finish hands the record to the next step, unless it is oversized or was not kept.
// A record that a failed read may have cut short is never handed on.
func (t *text) finish(u *Unwrapper, next step) error {
	t.inRecord = false
	switch size := t.size(); {
	case t.failure() != nil:
		return t.err
	case size > t.limit && t.limitIsFatal:
		return errTooLong
	case size > t.limit:
		u.tally.Oversized++
		u.tally.largest = max(u.tally.largest, size)
		u.tally.lastOversized = u.record.Inner
		u.record.Inner++
		u.made += size
	case !t.isKept():
		u.result.Incomplete = true
		u.made += size + LineOverhead
	default:
		if t.from != nil {
			u.record.Cut = Cut{Number: u.record.Cut.Number + 1, Size: int32(size)}
		}
		if _, err := next.open(u, content{data: t.record()}); err != nil {
			return err
		}
	}
	return u.checkSize()
}
