package batching

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"
)

// Object is the items of one group. A lane's items keep their order.
type Object struct {
	// Group is nil for the overflow object.
	Group any
	// Items is how many it has.
	Items int
	// RawBytes is the size before compression, with each item's newline or length.
	RawBytes int64
	// Uses is the union of its items' Uses. After Batch.WithoutLanes it may have more.
	Uses []any

	part *Part
	used map[any]bool
	runs []*run
	// spanCount is of all runs.
	spanCount int64

	// uncut is the size of the items that are in no run yet: first the staged text, then the borrowed items.
	// Staged text has been copied. Borrowed items still point into the appender's memory.
	uncut    int64
	staged   pages
	borrowed [][]byte
	spans    []span
	// history is the end of the last run's text, which primes the compression of the next.
	history []byte
	// crc covers the text of a gzip object's runs.
	crc uint32
}

// span counts consecutive items of one mark.
type span struct{ mark, items int32 }

const spanBytes = 8

// Spans yields the index of a mark, and how many items of it come next. Neighbours have different marks.
func (o *Object) Spans() iter.Seq2[int, int64] {
	return func(yield func(mark int, items int64) bool) {
		var mark int
		var items int64
		for _, r := range o.runs {
			for _, s := range r.spans {
				if items > 0 && int(s.mark) != mark {
					if !yield(mark, items) {
						return
					}
					items = 0
				}
				mark = int(s.mark)
				items += int64(s.items)
			}
		}
		if items > 0 {
			yield(mark, items)
		}
	}
}

// Each visits the items in order, with the index of each one's mark. data is valid until visit returns.
// It stops at visit's first error. Calls may overlap.
func (o *Object) Each(visit func(mark int, data []byte) error) error {
	unpack, err := o.unpacker()
	if err != nil {
		return fmt.Errorf("read back a buffered object: %w", err)
	}
	// Each run is unpacked while the one before it is visited.
	var unpacking errgroup.Group
	defer func() { _ = unpacking.Wait() }() // after an error, the next run is not wanted
	var text, next []byte
	begin := func(r *run) {
		next = slices.Grow(next[:0], int(r.rawBytes))[:r.rawBytes]
		unpacking.Go(func() error { return unpack(r, next) })
	}
	for i, r := range o.runs {
		if i == 0 {
			begin(r)
		}
		if err := unpacking.Wait(); err != nil {
			return fmt.Errorf("read back a buffered object: %w", err)
		}
		text, next = next, text
		if i+1 < len(o.runs) {
			begin(o.runs[i+1])
		}
		if err := r.each(text, visit); err != nil {
			return err
		}
	}
	return nil
}

// each visits the items in a run's text.
func (r *run) each(text []byte, visit func(mark int, data []byte) error) error {
	for _, s := range r.spans {
		for range s.items {
			var data []byte
			data, text = r.part.cutItem(text)
			if err := visit(int(s.mark), slices.Clip(data)); err != nil {
				return err
			}
		}
	}
	if len(text) > 0 {
		return errors.New("read back a buffered object: an item holds a line break")
	}
	return nil
}

// unpacker returns a function that decompresses a run into text. It must be called for each run in order.
func (o *Object) unpacker() (func(r *run, text []byte) error, error) {
	if o.part.isZstd() {
		return func(r *run, text []byte) error {
			_, err := zstdDecoder().DecodeAll(r.packed, text[:0])
			return err
		}, nil
	}
	if !o.part.isGzip() {
		return func(r *run, text []byte) error {
			_, err := s2.Decode(text, r.packed)
			return err
		}, nil
	}
	file, err := gzip.NewReader(o.Open())
	return func(_ *run, text []byte) error {
		_, err := io.ReadFull(file, text)
		return err
	}, err
}

// A file ends each item with a newline. A spool begins each with its length.
const lengthBytes = 4

// frame writes items as an object's text has them.
func (p *Part) frame(items [][]byte, write func([]byte)) {
	var length [lengthBytes]byte
	for _, data := range items {
		if p.hasLines() {
			write(data)
			write(newline)
		} else {
			write(binary.LittleEndian.AppendUint32(length[:0], uint32(len(data))))
			write(data)
		}
	}
}

// cutItem takes the first item off a run's text.
func (p *Part) cutItem(text []byte) (data, rest []byte) {
	if p.hasLines() {
		data, rest, _ = bytes.Cut(text, newline)
		return data, rest
	}
	end := lengthBytes + binary.LittleEndian.Uint32(text)
	return text[lengthBytes:end], text[end:]
}

// rawSize is an item's size with its newline or length.
func (p *Part) rawSize(data []byte) int64 {
	if p.hasLines() {
		return int64(len(data) + len(newline))
	}
	return int64(lengthBytes + len(data))
}

func (o *Object) borrow(mark int, item *Item) {
	if len(o.spans) == 0 || o.spans[len(o.spans)-1].mark != int32(mark) {
		o.spans = append(o.spans, span{mark: int32(mark)})
		o.part.spans++
		o.spanCount++
		o.part.mostSpans = max(o.part.mostSpans, o.spanCount)
	}
	o.spans[len(o.spans)-1].items++
	o.borrowed = append(o.borrowed, item.Data)

	size := o.part.rawSize(item.Data)
	o.Items++
	o.RawBytes += size
	o.uncut += size
	o.part.uncompressed += size
	for _, use := range item.Uses {
		if !o.used[use] {
			o.used[use] = true
			o.Uses = append(o.Uses, use)
		}
	}
}

// stage copies the borrowed items, since a short one could otherwise keep a whole fetch alive.
func (o *Object) stage() {
	o.part.frame(o.borrowed, o.staged.write)
	// A short list is kept for the next append. Long ones would add up, outside the budget.
	if cap(o.borrowed) > 32 {
		o.borrowed = nil
	}
	clear(o.borrowed)
	o.borrowed = o.borrowed[:0]
}
