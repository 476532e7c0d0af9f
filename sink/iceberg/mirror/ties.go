package mirror

import (
	"bytes"
	"hash/maphash"
	"slices"

	"s3-loader/internal/jsonscan"
)

// Ties are changes of one key that the source gave one version, as DynamoDB does within a millisecond. Each is an event's bytes.

// maxChained bounds the ties that are compared with each other.
const maxChained = 64

// orderTies leaves out the repeats. It orders the rest by their old images where those tell, and otherwise as they were sent.
func (a *applier) orderTies(ties [][]byte) [][]byte {
	sortBySending(ties)
	ties = withoutRepeats(ties)
	if len(ties) > 1 && len(ties) <= maxChained {
		ties = chain(ties, len(a.layout.key))
	}
	return ties
}

func sortBySending(ties [][]byte) {
	var e event
	var ofA, ofB []byte
	slices.SortFunc(ties, func(a, b []byte) int {
		e.parse(a)
		ofA = e.appendTieBreak(ofA[:0])
		e.parse(b)
		ofB = e.appendTieBreak(ofB[:0])
		return bytes.Compare(ofA, ofB)
	})
}

// withoutRepeats keeps the first copy of each change. That is fresh only if all copies are.
// It is pending if any is, since a change that is sent again may be one that could not be applied before.
func withoutRepeats(ties [][]byte) (distinct [][]byte) {
	first := make(map[string][]byte, len(ties))
	var e event
	for _, data := range ties {
		e.parse(data)
		identity := e.identity()
		if kept, isRepeat := first[identity]; isRepeat {
			kept[0] = kept[0]&data[0] | (kept[0]|data[0])&byte(pending)
			continue
		}
		first[identity] = data
		distinct = append(distinct, data)
	}
	return distinct
}

// link is a tie, with a hash of the row that it finds and of the row that it leaves. Each is 0 if it is not known.
type link struct {
	data          []byte
	before, after uint64
}

// chain takes, again and again, the tie that most surely comes next.
func chain(ties [][]byte, keyColumns int) (ordered [][]byte) {
	seed := maphash.MakeSeed()
	rest := make([]link, len(ties))
	var e event
	for i, data := range ties {
		e.parse(data)
		rest[i] = link{data: data, before: hashImage(seed, e.parts[beforePart], keyColumns)}
		if !e.removes() {
			rest[i].after = hashImage(seed, e.parts[rowPart], keyColumns)
		}
	}
	waits := func(l link) bool {
		return l.before != 0 && slices.ContainsFunc(rest, func(other link) bool { return other.after == l.before && other.before != l.before })
	}
	var last link
	for len(rest) > 0 {
		// Best is one that finds the row which the last left. Next is one that finds a row which no other is still to make.
		next := slices.IndexFunc(rest, func(l link) bool { return l.before != 0 && l.before == last.after })
		if next < 0 {
			next = slices.IndexFunc(rest, func(l link) bool { return l.before != 0 && !waits(l) })
		}
		if next < 0 {
			next = max(slices.IndexFunc(rest, func(l link) bool { return !waits(l) }), 0)
		}
		last = rest[next]
		ordered = append(ordered, last.data)
		rest = slices.Delete(rest, next, next+1)
	}
	return ordered
}

// hashImage ignores the order of the members. An image that has only the key says nothing, and gives 0.
func hashImage(seed maphash.Seed, image []byte, keyColumns int) (sum uint64) {
	object, _ := new(jsonscan.Tree).Parse(image, jsonscan.StandardDepth) // it may be absent
	members := 0
	for name, value := range object.Members() {
		sum += maphash.String(seed, string(name.Text())+string(value.Text()))
		members++
	}
	if members <= keyColumns {
		return 0
	}
	return sum
}
