// Package sorter sorts more entries than fit in memory. What does not fit waits in scratch files, as sorted runs.
package sorter

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
)

const (
	// fanIn is how many runs of one size are merged into a longer one. Each takes about a megabyte while it is read.
	fanIn = 16
	// itemBytes is the size of an item.
	itemBytes = 24
	// chunkBytes is how much memory is taken at a time.
	chunkBytes = 256 << 10
)

// Scratch keeps files for a while.
type Scratch interface {
	// Write stores what fill writes, and names it.
	Write(fill func(io.Writer) error) (name string, err error)
	Open(name string) (io.ReadCloser, error)
	// Remove may fail in silence.
	Remove(name string)
}

// Visit takes an entry, whose bytes last until it returns.
type Visit func(key, value []byte) error

// Sorter is for one goroutine. After an error, only Close is of use.
type Sorter struct {
	scratch Scratch
	memory  int
	// chunks have the key and value of each of items. The first filled of them are in use, and hold size bytes.
	chunks       [][]byte
	filled, size int
	items        []item
	// runs never get longer towards the end.
	runs []run
}

// item is an entry in memory.
type item struct {
	// prefix is the start of the key, which settles most comparisons.
	prefix               uint64
	chunk, start         uint32
	keyBytes, valueBytes uint32
}

// New takes the bytes that entries may fill in memory. The caller must Close the Sorter.
func New(scratch Scratch, memory int) *Sorter { return &Sorter{scratch: scratch, memory: memory} }

// Add copies an entry.
func (s *Sorter) Add(key, value []byte) error {
	size := len(key) + len(value)
	if len(s.items) > 0 && s.size+size+len(s.items)*itemBytes > s.memory {
		if err := s.spill(); err != nil {
			return err
		}
	}
	if len(s.items) == cap(s.items) {
		s.items = slices.Grow(s.items, len(s.items)) // append would grow it by quarters, and copy it many times
	}
	chunk := s.roomFor(size)
	var prefix [8]byte
	copy(prefix[:], key)
	s.items = append(s.items, item{
		prefix: binary.BigEndian.Uint64(prefix[:]), chunk: uint32(s.filled - 1), start: uint32(len(*chunk)),
		keyBytes: uint32(len(key)), valueBytes: uint32(len(value)),
	})
	*chunk = append(append(*chunk, key...), value...)
	s.size += size
	return nil
}

// roomFor gives the last chunk in use, after taking another if need be. An entry that is longer than a chunk makes it grow.
func (s *Sorter) roomFor(size int) *[]byte {
	if s.filled == 0 || len(s.chunks[s.filled-1])+size > chunkBytes {
		if s.filled > 0 {
			s.size += max(chunkBytes-len(s.chunks[s.filled-1]), 0)
		}
		if s.filled == len(s.chunks) {
			s.chunks = append(s.chunks, nil)
		}
		if cap(s.chunks[s.filled]) != chunkBytes {
			s.chunks[s.filled] = make([]byte, chunkBytes)
		}
		s.chunks[s.filled] = s.chunks[s.filled][:0]
		s.filled++
	}
	return &s.chunks[s.filled-1]
}

// Each visits all entries in the order of their keys, and stops at visit's first error. visit must not call Add.
func (s *Sorter) Each(visit Visit) error { return s.merge(s.runs, visit) }

// Close removes the scratch files.
func (s *Sorter) Close() {
	s.remove(s.runs)
	*s = Sorter{}
}

func (s *Sorter) remove(runs []run) {
	for _, r := range runs {
		s.scratch.Remove(r.name)
	}
}

// spill empties the memory into a run. That run takes in the last ones, wherever it would be the fanIn-th of their size.
func (s *Sorter) spill() error {
	kept, level := len(s.runs), 0
	for kept >= fanIn-1 && s.runs[kept-(fanIn-1)].level == level {
		kept -= fanIn - 1
		level++
	}
	taken := s.runs[kept:]
	merged, err := writeRun(s.scratch, func(visit Visit) error { return s.merge(taken, visit) })
	if err != nil {
		return err
	}
	merged.level = level
	s.remove(taken)
	s.runs = append(s.runs[:kept], merged)
	s.items, s.filled, s.size = s.items[:0], 0, 0
	s.chunks = slices.DeleteFunc(s.chunks, func(chunk []byte) bool { return cap(chunk) != chunkBytes })
	return nil
}

func (s *Sorter) keyOf(it item) []byte { return s.chunks[it.chunk][it.start:][:it.keyBytes] }

// inMemory sorts the entries that are in memory, and gives them in turn.
func (s *Sorter) inMemory() source {
	slices.SortFunc(s.items, func(a, b item) int {
		if order := cmp.Compare(a.prefix, b.prefix); order != 0 {
			return order
		}
		return bytes.Compare(s.keyOf(a), s.keyOf(b))
	})
	rest := s.items
	return func() (key, value []byte, err error) {
		if len(rest) == 0 {
			return nil, nil, io.EOF
		}
		it := rest[0]
		rest = rest[1:]
		return s.keyOf(it), s.chunks[it.chunk][it.start+it.keyBytes:][:it.valueBytes], nil
	}
}
