package batching

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/flate"
)

// A gzip object is one member, although many goroutines compress it: a header, deflate runs that each end in
// a sync flush, an empty final block, and the CRC and length of all the runs' text.
var (
	finalBlock = [...]byte{0x03, 0x00}
	newline    = []byte{'\n'}
)

const (
	gzipEndBytes = len(finalBlock) + 4 + 4
	// historyBytes is how far back deflate can refer.
	historyBytes = 32 << 10
	// briefHistoryBytes primes a full run. All the history would cost 5% more time, and save only 0.1% of the size.
	briefHistoryBytes = 8 << 10
)

// gzipHeader has no time, and no name of a system.
func gzipHeader(note string) []byte {
	const flagsAt, hasExtra = 3, 4
	header := []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}
	if note == "" {
		return header
	}
	header[flagsAt] = hasExtra
	return append(binary.LittleEndian.AppendUint16(header, uint16(len(note))), note...)
}

func (o *Object) gzipFile(note string) (file joined) {
	file.add(gzipHeader(note))
	for _, r := range o.runs {
		file.add(r.packed)
	}
	file.add(finalBlock[:])
	file.add(binary.LittleEndian.AppendUint32(nil, o.crc))
	file.add(binary.LittleEndian.AppendUint32(nil, uint32(o.RawBytes)))
	return file
}

// deflate primes each run with the text before it, so cutting an object into runs costs almost no size.
func (c *compressor) deflate(r *run) []byte {
	level := r.part.options.GzipLevel
	if c.deflaters[level] == nil {
		c.deflaters[level], _ = flate.NewWriter(nil, level) // every index of the array is a valid level
	}
	writer := c.deflaters[level]
	history := r.history
	if r.rawBytes >= runBytes {
		history = history[max(0, len(history)-briefHistoryBytes):]
	}
	writer.ResetDict(&c.output, history)
	// Writes to a bytes.Buffer cannot fail.
	r.eachPiece(func(text []byte) { _, _ = writer.Write(text) })
	_ = writer.Flush()
	return c.output.Bytes()
}

// nextHistory copies the end of everything up to and including this run.
func (r *run) nextHistory(size int) []byte {
	history := make([]byte, min(int64(size), int64(len(r.history))+r.rawBytes))
	missing := len(history)
	prepend := func(text []byte) {
		n := min(missing, len(text))
		missing -= n
		copy(history[missing:], text[len(text)-n:])
	}
	for _, line := range slices.Backward(r.items) {
		if missing == 0 {
			break
		}
		prepend(newline)
		prepend(line)
	}
	for _, page := range slices.Backward(r.text) {
		prepend(page)
	}
	prepend(r.history)
	return history
}
