package mirror

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"
	"sort"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
)

// A key is the values of its columns, one after the other. Its bytes sort as Iceberg sorts those values, and no key begins with another.

func appendKeyPart(to []byte, t ice.Type, value typed.Value) []byte {
	switch t.(type) {
	case ice.StringType, ice.BinaryType, *ice.ListType:
		// A zero inside is followed by 255, and the end is two zeros.
		for {
			before, after, found := bytes.Cut(value, []byte{0})
			to = append(append(to, before...), 0)
			if !found {
				return append(to, 0)
			}
			to, value = append(to, 0xff), after
		}
	case ice.DecimalType:
		return binary.BigEndian.AppendUint64(appendOrdered(to, value[8:].Int()), uint64(value.Int()))
	case ice.Float64Type:
		if value.Float() == 0 {
			return appendOrdered(to, 0) // with either sign
		}
		if value.Int() < 0 {
			return binary.BigEndian.AppendUint64(to, ^uint64(value.Int()))
		}
	}
	return appendOrdered(to, value.Int())
}

func appendOrdered(to []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(to, uint64(n)^1<<63)
}

// keyFilter tells of most keys that it was not given, in a fixed memory. It is a Bloom filter.
type keyFilter struct {
	seed  maphash.Seed
	words []uint64
}

// newKeyFilter takes about how many keys it will be given. Past four million, it lets more others through.
func newKeyFilter(keys int64) *keyFilter {
	const keysPerWord, maxWords = 4, 1 << 20
	words := 1 << bits.Len64(uint64(min(keys/keysPerWord+64, maxWords-1)))
	return &keyFilter{seed: maphash.MakeSeed(), words: make([]uint64, words)}
}

func (f *keyFilter) hash(key []byte) uint64 {
	if len(key) != 8 {
		return maphash.Bytes(f.seed, key)
	}
	// Most keys are one number, and every row of the mirror may be asked about.
	return mix(mix(binary.BigEndian.Uint64(key)))
}

// mix spreads a difference in any bit over the others.
func mix(n uint64) uint64 { return (n ^ n>>32) * 0x9e3779b97f4a7c15 }

func (f *keyFilter) bitsOf(key []byte) (word *uint64, mask uint64) {
	hash := f.hash(key)
	mask = 1<<(hash>>16&63) | 1<<(hash>>22&63) | 1<<(hash>>28&63) | 1<<(hash>>34&63)
	return &f.words[int(hash>>40)&(len(f.words)-1)], mask
}

func (f *keyFilter) add(key []byte) {
	word, mask := f.bitsOf(key)
	*word |= mask
}

func (f *keyFilter) mayHave(key []byte) bool {
	word, mask := f.bitsOf(key)
	return *word&mask == mask
}

// keyRanges covers some keys with a bounded number of ranges, so that files and row groups outside them are not read.
type keyRanges struct {
	ranges []keyRange
	// sorted is how many of the first ranges are in order, and do not overlap.
	sorted int
}

type keyRange struct{ first, last string }

const (
	maxKeyRanges = 1 << 12
	// maxRangeBytes is where a key is cut, so a range's last stands for every key that begins with it.
	maxRangeBytes = 64
)

func cut(key []byte) []byte { return key[:min(len(key), maxRangeBytes)] }

func (r *keyRanges) add(key []byte) {
	key = cut(key)
	if i := r.firstReaching(key); i < r.sorted && r.ranges[i].first <= string(key) {
		return
	}
	if len(r.ranges) == maxKeyRanges {
		r.coarsen()
	}
	start := string(key)
	r.ranges = append(r.ranges, keyRange{start, start})
}

// firstReaching finds the first of the sorted ranges that does not end before a key.
func (r *keyRanges) firstReaching(key []byte) int {
	return sort.Search(r.sorted, func(i int) bool { return r.ranges[i].last >= string(key) })
}

// sort also joins the ranges that overlap.
func (r *keyRanges) sort() {
	if r.sorted == len(r.ranges) {
		return
	}
	slices.SortFunc(r.ranges, func(a, b keyRange) int { return strings.Compare(a.first, b.first) })
	joined := r.ranges[:0]
	for _, next := range r.ranges {
		if end := len(joined) - 1; end >= 0 && next.first <= joined[end].last {
			joined[end].last = max(joined[end].last, next.last)
		} else {
			joined = append(joined, next)
		}
	}
	r.ranges, r.sorted = joined, len(joined)
}

// coarsen keeps the widest gaps between the ranges, and closes the others. A gap is taken to be wide if its ends differ early.
func (r *keyRanges) coarsen() {
	r.sort()
	const keptGaps = maxKeyRanges / 8
	if len(r.ranges) <= keptGaps {
		return
	}
	shared := make([]int, len(r.ranges)-1)
	for i := range shared {
		shared[i] = sharedBits(r.ranges[i].last, r.ranges[i+1].first)
	}
	limit := slices.Sorted(slices.Values(shared))[keptGaps-1]
	joined := r.ranges[:1]
	for i, next := range r.ranges[1:] {
		if shared[i] < limit {
			joined = append(joined, next)
		} else {
			joined[len(joined)-1].last = next.last
		}
	}
	r.ranges, r.sorted = joined, len(joined)
}

func sharedBits(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return 8*i + bits.LeadingZeros8(a[i]^b[i])
		}
	}
	return 8 * min(len(a), len(b))
}

// overlap takes bounds of the key's first column, as appendKeyPart gives them.
func (r *keyRanges) overlap(lower, upper []byte) bool {
	r.sort()
	i := r.firstReaching(cut(lower))
	if i == len(r.ranges) {
		return false
	}
	// A key's other columns follow its first, so a key that begins with upper is within the bounds.
	first, last := r.ranges[i].first, cut(upper)
	return first[:min(len(first), len(last))] <= string(last)
}

// keySet is the keys that a merge must look for.
type keySet struct {
	all    *keyFilter
	ranges keyRanges
	// patched are those whose rows are needed in full, as some change gives only a part. It is nil if there are none.
	patched *keyFilter
	size    int64
}

func newKeySet(size int64) *keySet { return &keySet{all: newKeyFilter(size), size: size} }

func (s *keySet) add(key []byte) {
	s.all.add(key)
	s.ranges.add(key)
}

func (s *keySet) needRow(key []byte) {
	if s.patched == nil {
		s.patched = newKeyFilter(s.size)
	}
	s.patched.add(key)
}

func (s *keySet) needsRow(key []byte) bool { return s.patched != nil && s.patched.mayHave(key) }
