package stream

import (
	"encoding/json"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

// Interval is the records of a shard after After, up to and including Last.
type Interval struct{ After, Last Position }

// Set is intervals in order, none of which touch. Its methods leave it as it is.
type Set []Interval

// Coverage is the records of one stream that a table has been given.
type Coverage struct {
	Shards map[string]Set
	// Reserved is the part of Shards that a load from the archive has begun, and not finished. No other source may add to it.
	Reserved map[string]Set
	// Upgraded is zero unless format 1 loaded the table, and then it is when a later version took over.
	// Format 1 left holes where records gave no rows, so a hole from before then proves nothing.
	Upgraded time.Time
	// InSomeTables is for a routing rule: what any of its tables has. It is ahead of Shards while a batch is stored in part.
	InSomeTables map[string]Set
	// Joined is when the first worker with the table started, under any appName. It is zero if the table has lost its first positions,
	// or if they do not say.
	Joined time.Time
}

// Begins returns the position that the first range of a shard follows, in any of the tables.
func (c Coverage) Begins(shard string) (after Position, hasAny bool) {
	all := c.Shards[shard].Plus(c.InSomeTables[shard]...)
	if len(all) == 0 {
		return Position{}, false
	}
	return all[0].After, true
}

// Earliest returns the first of two times. A zero time does not count.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Contains reports whether the record at p is in the set.
func (s Set) Contains(p Position) bool {
	i, _ := slices.BinarySearchFunc(s, p, func(in Interval, p Position) int { return in.Last.Compare(p) })
	return i < len(s) && s[i].After.Compare(p) < 0
}

// Covers reports whether the set holds all of an interval.
func (s Set) Covers(in Interval) bool {
	i := s.firstBeyond(in.After)
	return i < len(s) && s[i].After.Compare(in.After) <= 0 && in.Last.Compare(s[i].Last) <= 0
}

// Meets reports whether the set holds any of an interval.
func (s Set) Meets(in Interval) bool {
	i := s.firstBeyond(in.After)
	return i < len(s) && s[i].After.Compare(in.Last) < 0
}

// firstBeyond is the index of the first interval that ends after p.
func (s Set) firstBeyond(p Position) int {
	return sort.Search(len(s), func(i int) bool { return s[i].Last.Compare(p) > 0 })
}

// Plus is the union with any intervals, in any order.
func (s Set) Plus(more ...Interval) Set {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b Interval) int { return a.After.Compare(b.After) })
	var union Set
	for _, in := range all {
		last := len(union) - 1
		switch {
		case in.After.Compare(in.Last) >= 0:
		case last < 0 || union[last].Last.Compare(in.After) < 0:
			union = append(union, in)
		case union[last].Last.Compare(in.Last) < 0:
			union[last].Last = in.Last
		}
	}
	return union
}

// Minus is what s holds and other does not.
func (s Set) Minus(other Set) Set {
	var rest Set
	for _, in := range s {
		for _, cut := range other[other.firstBeyond(in.After):] {
			if in.Last.Compare(cut.After) <= 0 {
				break
			}
			if in.After.Compare(cut.After) < 0 {
				rest = append(rest, Interval{in.After, cut.After})
			}
			in.After = cut.Last
		}
		if in.After.Compare(in.Last) < 0 {
			rest = append(rest, in)
		}
	}
	return rest
}

// Within is what both sets hold.
func (s Set) Within(other Set) Set { return s.Minus(s.Minus(other)) }

// Span is the set with its holes filled.
func (s Set) Span() Set {
	if len(s) == 0 {
		return nil
	}
	return Set{{s[0].After, s[len(s)-1].Last}}
}

// MarshalJSON writes ["after", "last"], each as a sequence number with any sub-sequence after a dot.
func (in Interval) MarshalJSON() ([]byte, error) {
	return json.Marshal([2]string{in.After.String(), in.Last.String()})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (in *Interval) UnmarshalJSON(text []byte) (err error) {
	var ends [2]string
	if err = json.Unmarshal(text, &ends); err != nil {
		return err
	}
	if in.After, err = ParsePosition(ends[0]); err != nil {
		return err
	}
	in.Last, err = ParsePosition(ends[1])
	return err
}

// ParsePosition reads what Position.String writes.
func ParsePosition(text string) (Position, error) {
	sequence, digits, hasSub := strings.Cut(text, ".")
	if !hasSub {
		return Position{Sequence: sequence}, nil
	}
	sub, err := strconv.ParseInt(digits, 10, 64)
	return Position{Sequence: sequence, Sub: sub}, err
}

// Through extends an interval to the end of a later one. Either may be zero, which stands for no records.
func (in Interval) Through(later Interval) Interval {
	if in.Last.IsZero() {
		return later
	}
	if !later.Last.IsZero() {
		in.Last = later.Last
	}
	return in
}
