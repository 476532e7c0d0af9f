package provenance

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"s3-loader/internal/stream"
)

// Listed is what a table's list of files has of one content.
type Listed struct {
	// Loaded is the records that the table is done with.
	Loaded Numbers
	// Rejected is the ranges that once gave only bad rows. Within them, Loaded has just the records that gave rows.
	Rejected Numbers
	// Begun is the ranges whose objects are stored, though some routed tables may lack their rows.
	Begun Numbers
	// ByRule is for one of a rule's tables. It is what was listed for the rule, whether or not it had rows for that table.
	ByRule Numbers
	// Notes are the paths, or other notes, that Loaded was listed with.
	Notes []string
}

// Numbers is some of a file's records, which count from 1: the first and last of each range, in order. No two ranges touch.
type Numbers [][2]int64

// Contains reports whether a record is among them.
func (n Numbers) Contains(number int64) bool { return n.Covers(number, number) }

// Covers reports whether all the records from first to last are among them.
func (n Numbers) Covers(first, last int64) bool {
	i := n.firstReaching(first)
	return i < len(n) && n[i][0] <= first && last <= n[i][1]
}

// Meets reports whether any of the records from first to last is among them.
func (n Numbers) Meets(first, last int64) bool {
	i := n.firstReaching(first)
	return i < len(n) && n[i][0] <= last
}

func (n Numbers) firstReaching(number int64) int {
	i, _ := slices.BinarySearchFunc(n, number, func(in [2]int64, number int64) int { return cmp.Compare(in[1], number) })
	return i
}

// Plus is the union with any ranges, in any order.
func (n Numbers) Plus(more ...[2]int64) (union Numbers) {
	all := slices.Concat(n, more)
	slices.SortFunc(all, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	for _, in := range all {
		if last := len(union) - 1; last >= 0 && in[0] <= union[last][1]+1 {
			union[last][1] = max(union[last][1], in[1])
		} else {
			union = append(union, in)
		}
	}
	return union
}

// Minus is those of n that are not among others.
func (n Numbers) Minus(others Numbers) (rest Numbers) {
	for _, in := range n {
		for _, cut := range others[others.firstReaching(in[0]):] {
			if cut[0] > in[1] {
				break
			}
			if cut[0] > in[0] {
				rest = append(rest, [2]int64{in[0], cut[0] - 1})
			}
			in[0] = cut[1] + 1
		}
		if in[0] <= in[1] {
			rest = append(rest, in)
		}
	}
	return rest
}

// Within is those of n that are among others.
func (n Numbers) Within(others Numbers) Numbers { return n.Minus(n.Minus(others)) }

// Positions gives the records as the positions of a file's lane.
func (n Numbers) Positions() (positions stream.Set) {
	for _, in := range n {
		positions = append(positions, Records(in[0]-1, in[1]))
	}
	return positions
}

// NumbersAt gives the whole records at some positions of a file's lane.
func NumbersAt(positions stream.Set) (numbers Numbers) {
	for _, in := range positions {
		if after, last := RecordAt(in.After), RecordAt(in.Last); after < last {
			numbers = append(numbers, [2]int64{after + 1, last})
		}
	}
	return numbers.Plus()
}

// Records covers all that the records in (after, last] hold, since a replayed one may be an aggregate.
func Records(after, last int64) stream.Interval {
	end := func(record int64) stream.Position {
		return stream.Position{Sequence: strconv.FormatInt(record, 10), Sub: math.MaxInt32}
	}
	return stream.Interval{After: end(after), Last: end(last)}
}

// RecordAt is the number of the record at a position in a file.
func RecordAt(p stream.Position) int64 {
	record, _ := strconv.ParseInt(p.Sequence, 10, 64) // a file's positions fit
	return record
}
