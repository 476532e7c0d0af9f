package files

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

// Overlap says what to do with records that the table may or may not have.
type Overlap string

// With OverlapUnknown, they are left out and reported.
const (
	OverlapUnknown Overlap = ""
	OverlapLoad    Overlap = "load"
	OverlapSkip    Overlap = "skip"
)

const (
	// maxRanges is how many separate ranges of one shard a run notes. One folder of many can have a great number.
	maxRanges = 64
	// A stretch is recent if a running loader may have it in its buffer.
	recent = 15 * time.Minute
)

// plan is which lines of the objects a table is to get. It goes by one look at the table.
type plan struct {
	accounts provenance.Accounts
	overlap  Overlap
	// reserved is a later look, once the claim is committed.
	reserved provenance.Accounts

	claim provenance.Claim
	// whole is the part of the claim that the objects hold every line of. leftOut is what then failed.
	whole, leftOut provenance.Ranges
	// scattered has the lanes with more than maxRanges.
	scattered map[label.Lane]bool
	// repeated is the ranges that several objects hold.
	repeated provenance.Ranges
	// fates has the pieces that are not simply as the table's positions say.
	fates map[pieceID]fate
	// toCompare are clusters with repeats, of which an earlier run may have loaded other pieces than this one does.
	toCompare []label.Cluster
	// repeatedLines has what comparing them found, by the objects' contents.
	repeatedLines map[string]provenance.Numbers
	// tail counts the pieces that a running loader may be about to give the table.
	tail int
}

type pieceID struct {
	batch  uuid.UUID
	object int64
	index  int
}

func idOf(p label.Piece) pieceID { return pieceID{p.Batch, p.Object, p.Index} }

type fate int

const (
	// A repeat's lines are all in other pieces.
	repeat fate = iota + 1
	// An unresolved piece overlaps the table, or another piece, in an unknown part.
	unresolved
	// A forced piece is an unresolved one that is loaded all the same.
	forced
)

func newPlan(accounts provenance.Accounts, overlap Overlap) *plan {
	return &plan{
		accounts: accounts, overlap: overlap,
		claim: provenance.Claim{Reserved: provenance.Ranges{}, Contested: provenance.Ranges{}},
		whole: provenance.Ranges{}, leftOut: provenance.Ranges{}, repeated: provenance.Ranges{},
		scattered: map[label.Lane]bool{}, fates: map[pieceID]fate{}, repeatedLines: map[string]provenance.Numbers{},
	}
}

func isOfFile(lane label.Lane) bool { return lane.Stream.ARN == provenance.FileStream }

// extent is All only if every table has all of a stretch, and Some if any has an unknown part.
func (p *plan) extent(s label.Stretch) provenance.Extent {
	if isOfFile(s.Lane) {
		return provenance.None // the list of files is asked later
	}
	extent := provenance.All
	for _, h := range p.accounts.Holdings(s.Lane) {
		switch h.Of(s.Records()) {
		case provenance.Some:
			return provenance.Some
		case provenance.None:
			extent = provenance.None
		case provenance.All:
		}
	}
	return extent
}

// add decides on a cluster. Those of one lane come in order.
func (p *plan) add(c label.Cluster) error {
	c = c.WithoutCopies()
	isLacking := func(piece label.Piece) bool { return p.extent(piece.Stretch) != provenance.All }
	whole, wanted := c.Whole(), c
	if !c.RepeatsNothing() {
		wanted = whole
		p.chooseAmongRepeats(c, whole, slices.ContainsFunc(c, isLacking))
	}
	isWhole := whole != nil
	isExplained := p.explainsEarlierLoads(c)
	var claimed stream.Set
	for _, piece := range wanted {
		extent := p.extent(piece.Stretch)
		if extent == provenance.All {
			continue
		}
		if p.isInTail(piece.Stretch) {
			p.tail++
		}
		if (extent == provenance.Some || !isExplained) && p.giveUpOn(piece) != forced {
			isWhole = false
			continue
		}
		claimed = claimed.Plus(withRoomBefore(piece.Stretch))
	}
	if len(claimed) > 0 && !isOfFile(c[0].Lane) {
		p.claimRanges(c[0].Lane, claimed, isWhole)
	}
	return nil
}

// withRoomBefore adds the records before a stretch that gave the archive no line.
func withRoomBefore(s label.Stretch) stream.Interval {
	if s.Previous.IsZero() || s.Previous.Compare(s.After) > 0 {
		return s.Interval
	}
	return stream.Interval{After: s.Previous, Last: s.Last}
}

// chooseAmongRepeats leaves out all but the whole pieces. If there are none such, nothing tells which lines are the repeats.
func (p *plan) chooseAmongRepeats(c, whole label.Cluster, isLacking bool) {
	lane, span := c[0].Lane, c.Span()
	for _, piece := range c {
		switch {
		case whole == nil && p.extent(piece.Stretch) != provenance.All:
			if p.giveUpOn(piece) == forced && !isOfFile(lane) {
				p.claimRanges(lane, stream.Set{piece.Interval}, false)
			}
		case whole != nil && !slices.ContainsFunc(whole, piece.IsCopyOf):
			p.fates[idOf(piece)] = repeat
		}
	}
	if whole == nil || !isLacking {
		return
	}
	if isOfFile(lane) {
		p.toCompare = append(p.toCompare, c)
		return
	}
	p.repeated[lane] = p.repeated[lane].Plus(span)
	holdings := p.accounts.Holdings(lane)
	if slices.ContainsFunc(holdings, func(h provenance.Holding) bool { return h.Reserved.Meets(span) }) {
		p.toCompare = append(p.toCompare, c)
	}
	// A load that is still running, and has not seen all these pieces, must stop.
	if slices.ContainsFunc(holdings, func(h provenance.Holding) bool { return h.Unfinished().Meets(span) }) {
		p.claim.Contested[lane] = p.claim.Contested[lane].Plus(span)
	}
}

// explainsEarlierLoads is false if a load has begun or ended in the middle of a cluster, with an object that is not at hand.
func (p *plan) explainsEarlierLoads(c label.Cluster) bool {
	if isOfFile(c[0].Lane) {
		return true
	}
	isStrange := func(end stream.Position) bool {
		liesInside := func(piece label.Piece) bool {
			return piece.Records().After.Compare(end) < 0 && end.Compare(piece.Last) < 0
		}
		isItsEnd := func(piece label.Piece) bool { return piece.After.Compare(end) == 0 || piece.Last.Compare(end) == 0 }
		return slices.ContainsFunc(c, liesInside) && !slices.ContainsFunc(c, isItsEnd)
	}
	for _, h := range p.accounts.Holdings(c[0].Lane) {
		earlier := h.Reserved.Within(h.Whole)
		if c[0].OnceUnder == 0 {
			earlier = slices.Concat(earlier, h.Reserved)
		}
		if slices.ContainsFunc(earlier, func(in stream.Interval) bool { return isStrange(in.After) || isStrange(in.Last) }) {
			return false
		}
	}
	return true
}

// giveUpOn leaves a piece to the operator's word.
func (p *plan) giveUpOn(piece label.Piece) fate {
	p.fates[idOf(piece)] = unresolved
	if p.overlap == OverlapLoad {
		p.fates[idOf(piece)] = forced
	}
	return p.fates[idOf(piece)]
}

// isInTail reports whether a stretch lies beyond all that the table has of its shard from the stream.
func (p *plan) isInTail(s label.Stretch) bool {
	if isOfFile(s.Lane) {
		return false
	}
	h := p.accounts.All.Holding(s.Lane)
	if h.Reserved.Covers(s.Records()) {
		return false
	}
	if fromStream := h.FromStream(); len(fromStream) > 0 {
		return fromStream[len(fromStream)-1].Last.Compare(s.Last) < 0
	}
	return time.Since(s.Latest) < recent
}

func (p *plan) claimRanges(lane label.Lane, ranges stream.Set, isWhole bool) {
	reserved := p.claim.Reserved[lane].Plus(ranges...)
	if isWhole {
		p.whole[lane] = p.whole[lane].Plus(ranges...)
	}
	if p.scattered[lane] || len(reserved) > maxRanges || len(p.whole[lane]) > maxRanges {
		// To reserve too much, and to finish too little, loses and doubles nothing.
		p.scattered[lane] = true
		reserved = reserved.Span()
		delete(p.whole, lane)
	}
	p.claim.Reserved[lane] = reserved
}

// stillFits reports whether a table has the same of the claimed ranges as when the plan was made.
func (p *plan) stillFits(table string, now provenance.Account) bool {
	for lane, ranges := range p.claim.Reserved {
		before, after := p.accounts.Named(table).Holding(lane), now.Holding(lane)
		same := func(a, b stream.Set) bool { return slices.Equal(ranges.Within(a), ranges.Within(b)) }
		if !same(before.Whole, after.Whole) || !same(before.Reserved, after.Reserved) {
			return false
		}
	}
	return true
}

// isContested reports whether another run has found repeats of a stretch that this one does not know of.
func (p *plan) isContested(s label.Stretch, now provenance.Holding) bool {
	if !now.Contested.Meets(s.Interval) {
		return false
	}
	unknown := now.Contested.Minus(p.repeated[s.Lane])
	for _, before := range p.accounts.Holdings(s.Lane) {
		unknown = unknown.Minus(before.Contested)
	}
	return unknown.Meets(s.Interval)
}
