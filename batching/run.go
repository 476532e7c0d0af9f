package batching

import (
	"bytes"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// maxKeptBytes is the most room that a compressor keeps for its input or output. One huge record should not stay resident.
const maxKeptBytes = 4 << 20

// run is some of an object's items, which are compressed on their own, on any core.
type run struct {
	part     *Part
	rawBytes int64
	spans    []span

	// Before compression, the run is text and then items. history is the end of the text before it.
	text    pages
	items   [][]byte
	history []byte

	packed []byte
}

// eachPiece goes through the text of a run that is not yet compressed.
func (r *run) eachPiece(visit func([]byte)) {
	for _, page := range r.text {
		visit(page)
	}
	r.part.frame(r.items, visit)
}

// countAsCompressed moves a run's bytes from the part's uncompressed count to its size.
func (r *run) countAsCompressed() {
	r.part.uncompressed -= r.rawBytes
	r.part.size += int64(len(r.packed))
}

// compressor is the memory that compressing takes. Each piece is made on first use.
type compressor struct {
	// deflaters are by level. Each takes about 1 MiB.
	deflaters [flate.BestCompression + 1]*flate.Writer
	// zstdEncoders are by level too.
	zstdEncoders [zstd.SpeedBestCompression + 1]*zstd.Encoder
	input        []byte
	output       bytes.Buffer
}

func (c *compressor) compress(r *run) {
	c.output.Reset()
	switch {
	case r.part.isGzip():
		r.packed = bytes.Clone(c.deflate(r))
	case r.part.isZstd():
		r.packed = bytes.Clone(c.zstdFrame(r))
	default:
		r.packed = bytes.Clone(c.spool(r))
	}
	r.text.free()
	r.history, r.text, r.items = nil, nil, nil
	if c.output.Cap() > maxKeptBytes {
		c.input = nil
		c.output = bytes.Buffer{}
	}
}

func (c *compressor) spool(r *run) []byte {
	c.input = slices.Grow(c.input[:0], int(r.rawBytes))
	r.eachPiece(func(text []byte) { c.input = append(c.input, text...) })
	c.output.Grow(s2.MaxEncodedLen(len(c.input)))
	return s2.Encode(c.output.AvailableBuffer(), c.input) //nolint:staticcheck // its successor is one more module, for a format that never leaves memory
}

// pageBytes is small, since each of a thousand objects has a page that is partly empty.
const pageBytes = 2 << 10

var freePages = sync.Pool{New: func() any { return new([pageBytes]byte) }}

// pages hold text that waits to be compressed. Unlike one slice, they grow with no copy and leave no garbage.
type pages [][]byte

func (p *pages) write(text []byte) {
	for len(text) > 0 {
		if len(*p) == 0 || len((*p)[len(*p)-1]) == pageBytes {
			*p = append(*p, freePages.Get().(*[pageBytes]byte)[:0])
		}
		last := &(*p)[len(*p)-1]
		n := min(len(text), pageBytes-len(*last))
		*last = append(*last, text[:n]...)
		text = text[n:]
	}
}

// free lets other objects use the pages.
func (p pages) free() {
	for _, page := range p {
		freePages.Put((*[pageBytes]byte)(page[:pageBytes]))
	}
}
