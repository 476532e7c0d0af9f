package main

import (
	"fmt"
	"hash/maphash"
)

var seed = maphash.MakeSeed()

// tally is a digest of some records that ignores their order.
type tally struct {
	count int
	sum   uint64
}

func (t *tally) add(record []byte) {
	t.count++
	t.sum += maphash.Bytes(seed, record)
}

func (t *tally) remove(record []byte) {
	t.count--
	t.sum -= maphash.Bytes(seed, record)
}

func (t *tally) merge(other tally) {
	t.count += other.count
	t.sum += other.sum
}

// compare fails unless t is that many repeats of sent.
func (t *tally) compare(sent tally, repeats int) error {
	switch {
	case t.count != sent.count*repeats:
		return fmt.Errorf("%d records were stored, and %d sent", t.count, sent.count*repeats)
	case t.sum != sent.sum*uint64(repeats):
		return fmt.Errorf("the %d records stored are not those that were sent", t.count)
	}
	return nil
}

// tallies are by the name of a folder or a table.
type tallies map[string]*tally

func (t tallies) of(name string) *tally {
	if t[name] == nil {
		t[name] = &tally{}
	}
	return t[name]
}

// compare fails unless each place has that many repeats of what was sent for it.
func (t tallies) compare(sent tallies, repeats int) error {
	for _, names := range []tallies{sent, t} {
		for name := range names {
			if err := t.of(name).compare(*sent.of(name), repeats); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}
