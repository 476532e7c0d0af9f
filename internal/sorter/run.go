package sorter

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
)

// blockBytes is how much of a run is compressed at a time.
const blockBytes = 128 << 10

// run is a scratch file of sorted entries. Each has the lengths of its key and value, and then both.
type run struct {
	name    string
	entries int
	// level is how many merges its entries have been through.
	level int
}

// source gives sorted entries in turn, and then io.EOF. Each lasts until the next call.
type source func() (key, value []byte, err error)

func writeRun(scratch Scratch, each func(Visit) error) (r run, err error) {
	r.name, err = scratch.Write(func(file io.Writer) error {
		out := s2.NewWriter(file, s2.WriterBlockSize(blockBytes), s2.WriterConcurrency(1))
		var entry []byte
		err := each(func(key, value []byte) error {
			r.entries++
			entry = binary.LittleEndian.AppendUint32(entry[:0], uint32(len(key)))
			entry = binary.LittleEndian.AppendUint32(entry, uint32(len(value)))
			entry = append(append(entry, key...), value...)
			_, err := out.Write(entry)
			return err
		})
		return errors.Join(err, out.Close())
	})
	return r, err
}

func (r run) read(file io.Reader) source {
	in := bufio.NewReader(s2.NewReader(file, s2.ReaderMaxBlockSize(blockBytes)))
	var lengths [8]byte
	var entry []byte
	return func() (key, value []byte, err error) {
		if r.entries == 0 {
			return nil, nil, io.EOF
		}
		r.entries--
		_, err = io.ReadFull(in, lengths[:])
		keyBytes := int(binary.LittleEndian.Uint32(lengths[:]))
		if err == nil {
			size := keyBytes + int(binary.LittleEndian.Uint32(lengths[4:]))
			entry = slices.Grow(entry[:0], size)[:size]
			_, err = io.ReadFull(in, entry)
		}
		if err != nil {
			// Wrapped, an early end no longer passes for io.EOF.
			return nil, nil, fmt.Errorf("read a scratch file: %w", err)
		}
		return entry[:keyBytes], entry[keyBytes:], nil
	}
}

// merge visits the entries of some runs, and those in memory, in order.
func (s *Sorter) merge(runs []run, visit Visit) error {
	sources := []source{s.inMemory()}
	for _, r := range runs {
		file, err := s.scratch.Open(r.name)
		if err != nil {
			return err
		}
		defer file.Close()
		sources = append(sources, r.read(file))
	}
	var queue heads
	for _, next := range sources {
		first := &head{next: next}
		more, err := first.advance()
		if err != nil {
			return err
		}
		if more {
			heap.Push(&queue, first)
		}
	}
	for len(queue) > 0 {
		if err := visit(queue[0].key, queue[0].value); err != nil {
			return err
		}
		switch more, err := queue[0].advance(); {
		case err != nil:
			return err
		case more:
			heap.Fix(&queue, 0)
		default:
			heap.Pop(&queue)
		}
	}
	return nil
}

// head is the next entry of a source.
type head struct {
	next       source
	key, value []byte
}

func (h *head) advance() (more bool, err error) {
	h.key, h.value, err = h.next()
	if err == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		return false, nil
	}
	return err == nil, err
}

// heads is a heap.Interface with the least key on top.
type heads []*head

func (h heads) Len() int           { return len(h) }
func (h heads) Less(i, j int) bool { return bytes.Compare(h[i].key, h[j].key) < 0 }
func (h heads) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *heads) Push(x any)        { *h = append(*h, x.(*head)) }

func (h *heads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
