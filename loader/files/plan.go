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
	// maxRanges is how many separate ranges of one shard a run leaves unfinished. One folder of many can have a great number.
	maxRanges = 64
	// A stretch is recent if a running loader may have it in its buffer.
	recent = 15 * time.Minute
)

// plan is which lines of the objects a table is to get. It goes by one look at the table.
type plan struct {
	accounts provenance.Accounts
	overlap  Overlap
	// isSubfolder says that the objects are known to be only some of their path's.
	isSubfolder bool
	// reserved is a later look, once the claim is committed.
	reserved provenance.Accounts

	claim provenance.Claim
	// whole is the part of the claim that the objects hold every line of. leftOut is what then failed.
	whole, leftOut provenance.Ranges
	// inPart is the rest of the claim.
	inPart provenance.Ranges
	// isOneFolder has the lanes with more than maxRanges of those.
	isOneFolder map[label.Lane]bool
	// repeated is the ranges that several objects hold.
	repeated provenance.Ranges
	// fates has the pieces that are not simply as the table's positions say.
	fates map[pieceID]fate
	// toCompare are clusters with repeats, of which an earlier run may have loaded other pieces than this one does.
	toCompare []label.Cluster
	// stuck are clusters that a table has reserved, and that this run cannot finish.
	stuck []label.Cluster
	// repeatedLines has what comparing them found, by the objects' contents.
	repeatedLines map[string]provenance.Numbers
	// awaited counts the pieces that a running loader may be about to give the table.
	awaited int

	// lastBatch is the clusters of a lane's latest batch, which are not yet decided.
	lastBatch []label.Cluster
	// wholeBatches and otherBatches count the lane's earlier ones, by whether any of their lines is missing.
	wholeBatches, otherBatches int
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
	// An unstored piece is of a shard's last batch, whose other objects a worker has yet to store.
	unstored
)

func newPlan(accounts provenance.Accounts, overlap Overlap) *plan {
	return &plan{
		accounts: accounts, overlap: overlap,
		claim: provenance.Claim{Reserved: provenance.Ranges{}, Contested: provenance.Ranges{}},
		whole: provenance.Ranges{}, leftOut: provenance.Ranges{}, repeated: provenance.Ranges{},
		inPart: provenance.Ranges{}, isOneFolder: map[label.Lane]bool{},
		fates: map[pieceID]fate{}, repeatedLines: map[string]provenance.Numbers{},
	}
}

// extent is All only if every table has all of a stretch, and Some if any has an unknown part.
func (p *plan) extent(s label.Stretch) provenance.Extent {
	if provenance.IsOfFile(s.Lane) {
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

// make goes through all the clusters.
func (p *plan) make(inventory *label.Inventory) error {
	err := inventory.Each(func(c label.Cluster) error {
		if len(p.lastBatch) > 0 {
			last := p.lastBatch[len(p.lastBatch)-1]
			if c[0].Lane != last[0].Lane || !sharesBatch(c, last) {
				p.decideBatch(c[0].Lane != last[0].Lane)
			}
		}
		p.lastBatch = append(p.lastBatch, c.WithoutCopies())
		return nil
	})
	p.decideBatch(true)
	for lane, whole := range p.whole {
		p.claim.Reserved[lane] = whole
	}
	for lane, inPart := range p.inPart {
		p.claim.Reserved[lane] = p.claim.Reserved[lane].Plus(inPart...)
	}
	return err
}

func sharesBatch(a, b label.Cluster) bool {
	return slices.ContainsFunc(a, func(p label.Piece) bool { return p.Batch == b[len(b)-1].Batch || p.Batch == b[0].Batch })
}

// decideBatch reserves nothing of a lane's last batch that is stored only in part. The worker that is to store the rest would wait there for good.
func (p *plan) decideBatch(endsLane bool) {
	isWhole := true
	hasAllFolders := !p.isSubfolder && p.otherBatches == 0
	awaitsWorker := endsLane && hasAllFolders && (p.wholeBatches > 0 || !p.accounts.All.Fed.IsZero()) && p.overlap != OverlapLoad
	for _, c := range p.lastBatch {
		lacksLines := c.Whole() == nil
		isWhole = isWhole && !lacksLines
		if !lacksLines || !awaitsWorker || !p.isAheadOfStream(c[0].Stretch) {
			p.decide(c)
			continue
		}
		for _, piece := range c {
			p.fates[idOf(piece)] = unstored
			p.awaited++
		}
	}
	p.lastBatch = p.lastBatch[:0]
	switch {
	case endsLane:
		p.wholeBatches, p.otherBatches = 0, 0
	case isWhole:
		p.wholeBatches++
	default:
		p.otherBatches++
	}
}

func (p *plan) decide(c label.Cluster) {
	isLacking := func(piece label.Piece) bool { return p.extent(piece.Stretch) != provenance.All }
	whole, wanted := c.Whole(), c
	if !c.RepeatsNothing() {
		wanted = whole
		p.chooseAmongRepeats(c, whole, slices.ContainsFunc(c, isLacking))
	}
	isWhole := whole != nil
	isInPart := func(piece label.Piece) bool { return p.extent(piece.Stretch) == provenance.Some }
	// To load the other pieces would leave their ranges reserved, and so stop the rewind that can settle the overlap.
	mustWait := p.overlap == OverlapUnknown && slices.ContainsFunc(wanted, isInPart)
	fits := p.fitsEarlierLoads(c) && !mustWait
	var claimed stream.Set
	for _, piece := range wanted {
		extent := p.extent(piece.Stretch)
		if extent == provenance.All {
			continue
		}
		if p.isAheadOfStream(piece.Stretch) {
			p.awaited++
		}
		if (extent == provenance.Some || !fits) && p.giveUpOn(piece) != forced {
			isWhole = false
			continue
		}
		claimed = claimed.Plus(withRoomBefore(piece.Stretch))
	}
	isReserved := func(h provenance.Holding) bool { return h.Unfinished().Meets(c.Span()) }
	isUnresolved := func(piece label.Piece) bool { return p.fates[idOf(piece)] == unresolved }
	if slices.ContainsFunc(c, isUnresolved) && !provenance.IsOfFile(c[0].Lane) && slices.ContainsFunc(p.accounts.Holdings(c[0].Lane), isReserved) {
		p.stuck = append(p.stuck, c)
	}
	if len(claimed) > 0 && !provenance.IsOfFile(c[0].Lane) {
		p.claimRanges(c[0].Lane, claimed, isWhole)
	}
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
			if p.giveUpOn(piece) == forced && !provenance.IsOfFile(lane) {
				p.claimRanges(lane, stream.Set{piece.Interval}, false)
			}
		case whole != nil && !slices.ContainsFunc(whole, piece.IsCopyOf):
			p.fates[idOf(piece)] = repeat
		}
	}
	if whole == nil || !isLacking {
		return
	}
	if provenance.IsOfFile(lane) {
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

// fitsEarlierLoads is false if a load has begun or ended in the middle of a cluster, with an object that is not at hand.
func (p *plan) fitsEarlierLoads(c label.Cluster) bool {
	if provenance.IsOfFile(c[0].Lane) {
		return true
	}
	cutsAPiece := func(end stream.Position) bool {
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
		if slices.ContainsFunc(earlier, func(in stream.Interval) bool { return cutsAPiece(in.After) || cutsAPiece(in.Last) }) {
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

// isAheadOfStream reports whether a stretch lies beyond all that the table has of its shard from the stream.
func (p *plan) isAheadOfStream(s label.Stretch) bool {
	if provenance.IsOfFile(s.Lane) {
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

// claimRanges takes each lane's ranges in order.
func (p *plan) claimRanges(lane label.Lane, ranges stream.Set, isWhole bool) {
	if isWhole && !p.isOneFolder[lane] {
		p.whole[lane] = appendRanges(p.whole[lane], ranges)
		return
	}
	inPart := appendRanges(p.inPart[lane], ranges)
	if p.isOneFolder[lane] || len(inPart) > maxRanges {
		// To reserve too much, and to finish too little, loses and doubles nothing.
		p.isOneFolder[lane] = true
		inPart = inPart.Plus(p.whole[lane]...).Span()
		delete(p.whole, lane)
	}
	p.inPart[lane] = inPart
}

// appendRanges is Plus for ranges near the set's end. It changes the set.
func appendRanges(set, ranges stream.Set) stream.Set {
	kept := len(set)
	for kept > 0 && set[kept-1].Last.Compare(ranges[0].After) >= 0 {
		kept--
	}
	return append(set[:kept], ranges.Plus(set[kept:]...)...)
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
