package batching

import (
	"bytes"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
)

// historyBytes is how far back deflate can refer.
const historyBytes = 32 << 10

var newline = []byte{'\n'}

// fullRuns holds room for a whole run's text.
var fullRuns = sync.Pool{New: func() any { return new([runBytes]byte) }}

// run is a stretch of an object that is compressed on its own, on any core. It is primed with the
// text before it, so cutting an object into runs costs almost no size.
type run struct {
	batch    *Batch
	bad      bool
	rawBytes int64

	// Before compression: text, then lines that each lack their newline.
	history, text []byte
	lines         [][]byte

	deflated []byte
	crc      uint32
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
	for _, line := range slices.Backward(r.lines) {
		if missing == 0 {
			break
		}
		prepend(newline)
		prepend(line)
	}
	prepend(r.text)
	prepend(r.history)
	return history
}

// deflaters limits how many goroutines compress at once, and reuses their state.
type deflaters struct {
	level int
	idle  chan *deflater
}

type deflater struct {
	writer *flate.Writer // made on first use, as it takes about 1 MiB
	output bytes.Buffer
}

func newDeflaters(level, count int) *deflaters {
	pool := &deflaters{level: level, idle: make(chan *deflater, max(count, 1))}
	for range cap(pool.idle) {
		pool.idle <- &deflater{}
	}
	return pool
}

func (p *deflaters) compress(r *run) {
	d := <-p.idle
	defer func() { p.idle <- d }()
	if d.writer == nil {
		var err error
		if d.writer, err = flate.NewWriter(nil, p.level); err != nil {
			panic(err) // the level was validated with the config
		}
	}

	// Writes to a bytes.Buffer cannot fail.
	d.output.Reset()
	d.writer.ResetDict(&d.output, r.history)
	write := func(text []byte) {
		_, _ = d.writer.Write(text)
		r.crc = crc32.Update(r.crc, crc32.IEEETable, text)
	}
	write(r.text)
	for _, line := range r.lines {
		write(line)
		write(newline)
	}
	_ = d.writer.Flush()

	r.deflated = bytes.Clone(d.output.Bytes())
	if cap(r.text) == runBytes {
		fullRuns.Put((*[runBytes]byte)(r.text[:runBytes]))
	}
	r.history, r.text, r.lines = nil, nil, nil
	if d.output.Cap() > maxStagedBytes {
		d.output = bytes.Buffer{} // one huge record should not stay resident
	}
}

// combineCRC gives the CRC-32 of two texts in a row, from their own and the second one's length:
// appending n bytes multiplies the first by x^(8n), modulo the CRC polynomial.
func combineCRC(first, second uint32, secondBytes int64) uint32 {
	power := uint32(1) << (31 - 8) // x^8: bits are reflected, so the top one is x^0
	for n := secondBytes; n > 0; n >>= 1 {
		if n&1 == 1 {
			first = multiplyCRC(first, power)
		}
		power = multiplyCRC(power, power)
	}
	return first ^ second
}

func multiplyCRC(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		if a&(1<<31) != 0 {
			product ^= b
		}
		b = b>>1 ^ (b&1)*crc32.IEEE
	}
	return product
}
