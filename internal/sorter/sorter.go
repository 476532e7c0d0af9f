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
	// data has the key and value of each of items.
	data  []byte
	items []item
	// runs never get longer towards the end.
	runs []run
}

// item is an entry in memory.
type item struct {
	// prefix is the start of the key, which settles most comparisons.
	prefix               uint64
	start                int
	keyBytes, valueBytes uint32
}

// New takes the bytes that entries may fill in memory. The caller must Close the Sorter.
func New(scratch Scratch, memory int) *Sorter { return &Sorter{scratch: scratch, memory: memory} }

// Add copies an entry.
func (s *Sorter) Add(key, value []byte) error {
	size := len(key) + len(value)
	if len(s.items) > 0 && len(s.data)+size+len(s.items)*itemBytes > s.memory {
		if err := s.spill(); err != nil {
			return err
		}
	}
	if needed := len(s.data) + size; needed > cap(s.data) {
		s.data = append(make([]byte, 0, max(min(4*needed, s.memory), needed)), s.data...)
	}
	var prefix [8]byte
	copy(prefix[:], key)
	s.items = append(s.items, item{binary.BigEndian.Uint64(prefix[:]), len(s.data), uint32(len(key)), uint32(len(value))})
	s.data = append(append(s.data, key...), value...)
	return nil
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
	s.data, s.items = s.data[:0], s.items[:0]
	return nil
}

func (s *Sorter) keyOf(it item) []byte { return s.data[it.start : it.start+int(it.keyBytes)] }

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
		return s.keyOf(it), s.data[it.start+int(it.keyBytes):][:it.valueBytes], nil
	}
}
