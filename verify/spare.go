package verify

import (
	"cmp"
	"maps"
	"slices"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
)

// spareObjects picks, by their keys, objects that can all be removed and leave every line in place.
// If a stream was read twice, either reading may be the complete one.
// So it tries removing the older objects first, and the newer ones first, and takes whichever removes more lines.
func spareObjects(clusters []*overlap) map[string]bool {
	olderFirst := func(a, b *spareObject) int { return cmp.Compare(a.Modified, b.Modified) }
	withoutOlder, olderLines := takeOutInOrder(clusters, olderFirst)
	withoutNewer, newerLines := takeOutInOrder(clusters, func(a, b *spareObject) int { return olderFirst(b, a) })
	if olderLines > newerLines {
		return withoutOlder
	}
	return withoutNewer
}

// spareObject is an object that may turn out to be spare.
type spareObject struct {
	pieceFile
	// rank is greater for a copy that is less worth keeping.
	rank   string
	lines  int64
	pieces []sparePiece
}

// takeOutInOrder takes out copies first, and then, in the given order, any object whose lines are all in others.
func takeOutInOrder(clusters []*overlap, order func(a, b *spareObject) int) (spare map[string]bool, lines int64) {
	byKey := map[string]*spareObject{}
	for _, found := range clusters {
		for i, piece := range piecesOf(found.all) {
			file := fileOf(found.all[i])
			if byKey[file.key] == nil {
				file.Sum = sum{}
				byKey[file.key] = &spareObject{pieceFile: file, rank: file.name()}
			}
			object := byKey[file.key]
			object.lines += found.all[i].Lines
			object.pieces = append(object.pieces, piece)
		}
	}
	objects := slices.SortedFunc(maps.Values(byKey), func(a, b *spareObject) int { return cmp.Compare(b.rank, a.rank) })
	// An object must stay if any of its pieces is in no overlap.
	objects = slices.DeleteFunc(objects, func(object *spareObject) bool { return len(object.pieces) < int(object.Stretches) })

	spare = map[string]bool{}
	try := func(object *spareObject) {
		if !spare[object.key] && takeOut(object.pieces) {
			spare[object.key] = true
			lines += object.lines
		}
	}
	for _, object := range objects {
		if object.pieces[0].hasSoundCopy() {
			try(object)
		}
	}
	slices.SortStableFunc(objects, order)
	for _, object := range objects {
		try(object)
	}
	return spare, lines
}

// takeOut removes all of an object's pieces, or none.
func takeOut(pieces []sparePiece) bool {
	var givenUp []*spareStretch
	for _, piece := range pieces {
		stretch := piece.stretch
		if stretch.isGivenUp || piece.hasSoundCopy() {
			continue
		}
		if !stretch.isCoveredByOthers() {
			for _, s := range givenUp {
				s.isGivenUp = false
			}
			return false
		}
		stretch.isGivenUp = true
		givenUp = append(givenUp, stretch)
	}
	for _, piece := range pieces {
		if piece.isSound {
			*piece.soundCopies--
		}
	}
	return true
}

// spareCluster is a cluster while objects are taken out of it.
type spareCluster struct {
	stretches []*spareStretch
	// last is where it ends.
	last stream.Position
}

// spareStretch is one batch's stretch.
// It is given up once the last sound copy of any of its pieces is taken out. Other stretches must then hold all its lines.
type spareStretch struct {
	cluster *spareCluster
	// together stands for its sound pieces, as if they were in one object.
	together  label.Piece
	isGivenUp bool
}

type sparePiece struct {
	stretch *spareStretch
	isSound bool
	// soundCopies is how many are left of the piece. Its copies share it.
	soundCopies *int
}

func (p sparePiece) hasSoundCopy() bool {
	return *p.soundCopies > 1 || *p.soundCopies == 1 && !p.isSound
}

// piecesOf gives a sparePiece for each of a cluster's pieces, in order.
func piecesOf(c label.Cluster) []sparePiece {
	cluster := &spareCluster{last: c.Span().Last}
	pieces := make([]sparePiece, len(c))
	for i, piece := range c {
		if i == 0 || piece.Batch != c[i-1].Batch || piece.Interval != c[i-1].Interval {
			stretch := &spareStretch{cluster: cluster, together: piece}
			stretch.together.Lines = 0
			cluster.stretches = append(cluster.stretches, stretch)
		}
		p := sparePiece{stretch: cluster.stretches[len(cluster.stretches)-1], isSound: !fileOf(piece).IsDamaged, soundCopies: new(int)}
		if i > 0 && piece.IsCopyOf(c[i-1]) {
			p.soundCopies = pieces[i-1].soundCopies
		}
		if p.isSound && *p.soundCopies == 0 {
			p.stretch.together.Lines += piece.Lines
		}
		if p.isSound {
			*p.soundCopies++
		}
		pieces[i] = p
	}
	return pieces
}

// isCoveredByOthers reports whether the stretches that are left hold every line of the cluster.
func (s *spareStretch) isCoveredByOthers() bool {
	var rest label.Cluster
	for _, other := range s.cluster.stretches {
		if other != s && !other.isGivenUp {
			rest = append(rest, other.together)
		}
	}
	if len(rest) == 0 {
		return false
	}
	// The cluster must keep its first and last record, or it would leave a hole beside its neighbours.
	first, last := s.cluster.stretches[0].together, s.cluster.last
	return rest.Span().Last == last && rest[0].Records().After.Compare(first.Records().After) <= 0 && rest.Whole() != nil
}
