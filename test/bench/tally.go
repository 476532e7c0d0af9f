package main

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
)

var seed = maphash.MakeSeed()

// tally has a hash of each of some records.
type tally struct{ hashes []uint64 }

func (t *tally) add(record []byte) { t.hashes = append(t.hashes, maphash.Bytes(seed, record)) }

func (t *tally) merge(other tally) { t.hashes = append(t.hashes, other.hashes...) }

func (t *tally) count() int { return len(t.hashes) }

// without leaves out the records that other has too.
func (t *tally) without(other tally) tally {
	unwanted := other.distinct()
	return tally{slices.DeleteFunc(slices.Clone(t.hashes), func(hash uint64) bool {
		_, found := slices.BinarySearch(unwanted, hash)
		return found
	})}
}

// distinct is in order.
func (t *tally) distinct() []uint64 { return slices.Compact(slices.Sorted(slices.Values(t.hashes))) }

// compare fails unless t has each record of sent once, and no other.
func (t *tally) compare(sent tally) error {
	stored, wanted := t.distinct(), sent.distinct()
	if len(wanted) != sent.count() {
		return fmt.Errorf("only %d of the %d records sent are distinct, so a loss and a duplicate could cancel", len(wanted), sent.count())
	}
	repeated := t.count() - len(stored)
	if repeated == 0 && slices.Equal(stored, wanted) {
		return nil
	}
	lost, foreign := sent.without(*t), t.without(sent)
	return fmt.Errorf("of %d records sent: %d lost, %d repeated, and %d stored that were not sent",
		sent.count(), lost.count(), repeated, foreign.count())
}

// tallies are by the name of a folder or a table.
type tallies map[string]*tally

func (t tallies) of(name string) *tally {
	if t[name] == nil {
		t[name] = &tally{}
	}
	return t[name]
}

// compare fails unless each place has just what was sent for it.
func (t tallies) compare(sent tallies) error {
	for name := range t {
		sent.of(name)
	}
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		if err := t.of(name).compare(*sent[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
