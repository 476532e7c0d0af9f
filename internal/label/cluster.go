package label

import (
	"slices"

	"github.com/google/uuid"

	"s3-loader/internal/stream"
)

// Piece is one object's lines of one stretch.
type Piece struct {
	Stretch
	// Batch and Object are the label's, and Index is the stretch's place in it.
	Batch  uuid.UUID
	Object int64
	Index  int
	// Name is the file's.
	Name string
}

// IsCopyOf reports whether two pieces are the same one, in two copies of an object.
func (p Piece) IsCopyOf(other Piece) bool {
	return p.Batch == other.Batch && p.Object == other.Object && p.Index == other.Index
}

// Cluster is pieces of one lane whose ranges overlap, directly or through others. They are in the order of their starts.
// Mostly it is one stretch. It has several if a worker read again what another had begun to store.
type Cluster []Piece

// Span is the range of all the pieces together.
func (c Cluster) Span() stream.Interval {
	span := c[0].Interval
	for _, p := range c {
		if p.Last.Compare(span.Last) > 0 {
			span.Last = p.Last
		}
	}
	return span
}

// Lines is how many the pieces hold.
func (c Cluster) Lines() (total int64) {
	for _, p := range c {
		total += p.Lines
	}
	return total
}

// WithoutCopies keeps one of each piece that several files have.
func (c Cluster) WithoutCopies() Cluster { return slices.CompactFunc(slices.Clone(c), Piece.IsCopyOf) }

// Expected is how many lines the records of the span give the path. It reports false if no stretches fit together to make the span.
func (c Cluster) Expected() (total int64, known bool) {
	chain := c.chain(func(Cluster) bool { return true })
	for _, stretch := range chain {
		total += stretch[0].Total
	}
	return total, chain != nil
}

// Whole picks pieces that hold each line of the span once, or gives nil if there are none such. c must have no copies.
func (c Cluster) Whole() Cluster {
	if expected, known := c.Expected(); known && c.Lines() == expected && c.RepeatsNothing() {
		return c
	}
	return slices.Concat(c.chain(func(stretch Cluster) bool { return stretch.Lines() == stretch[0].Total })...)
}

// RepeatsNothing reports whether it is certain that no line is in two of the pieces. c must have no copies.
func (c Cluster) RepeatsNothing() bool {
	mayRepeat := func(p Piece) bool { return p.OnceUnder == 0 || p.OnceUnder != c[0].OnceUnder }
	return len(c.byStretch()) == 1 || !slices.ContainsFunc(c, mayRepeat)
}

// byStretch divides the pieces by their batches and ranges.
func (c Cluster) byStretch() (stretches []Cluster) {
	start := 0
	for i := range c {
		if i+1 == len(c) || c[i+1].Batch != c[i].Batch || c[i+1].Interval != c[i].Interval {
			stretches = append(stretches, c[start:i+1])
			start = i + 1
		}
	}
	return stretches
}

// chain finds usable stretches that follow each other from the start of the span to its end. It gives nil if there are none.
func (c Cluster) chain(usable func(stretch Cluster) bool) []Cluster {
	type link struct {
		stretch Cluster
		before  *link
	}
	start := slices.MinFunc(c, func(a, b Piece) int { return a.Records().After.Compare(b.Records().After) }).Records().After
	// reached maps each position at which a chain ends to that chain's last link.
	reached := map[stream.Position]*link{}
	for _, stretch := range c.byStretch() {
		first := stretch[0]
		before := reached[first.After]
		if before == nil {
			before = reached[first.Previous] // the records between Previous and After gave no line
		}
		fits := before != nil || first.Records().After == start
		if fits && reached[first.Last] == nil && usable(stretch) {
			reached[first.Last] = &link{stretch, before}
		}
	}
	var chain []Cluster
	for l := reached[c.Span().Last]; l != nil; l = l.before {
		chain = append(chain, l.stretch)
	}
	slices.Reverse(chain)
	return chain
}
