package ledger

import (
	"slices"

	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

const (
	// refusingProperty holds provenance.Holding's Refusals. Too few ranges in it would lose rows.
	refusingProperty = "s3-loader.refusing"
	// maxRefusals is for each shard. Beyond it, the oldest are joined.
	maxRefusals = 16
)

// allRefusals unpacks the property on first use.
func (l *Ledger) allRefusals() map[Key]provenance.Refusals {
	if l.refusals == nil {
		l.refusals = map[Key]provenance.Refusals{}
		if text := l.stored[refusingProperty]; text != "" && !unpackInto(text, &l.refusals) {
			l.refusalsDamaged = true
		}
	}
	return l.refusals
}

func (l *Ledger) refusalsOf(key Key) (refusals provenance.Refusals) {
	for _, alias := range l.aliases(key) {
		refusals = append(refusals, l.allRefusals()[alias]...)
	}
	if l.refusalsDamaged {
		return provenance.Refusals{{Records: beyond(stream.Position{})[0]}}
	}
	return refusals
}

func (l *Ledger) setRefusals(key Key, refusals provenance.Refusals) {
	slices.SortStableFunc(refusals, func(a, b provenance.Refusal) int { return a.Records.After.Compare(b.Records.After) })
	if l.refusalsDamaged || slices.Equal(refusals, l.refusalsOf(key)) {
		return
	}
	for len(refusals) > maxRefusals {
		refusals[1] = refusals[0].JoinedWith(refusals[1])
		refusals = refusals[1:]
	}
	for _, alias := range l.aliases(key) {
		delete(l.refusals, alias)
	}
	if len(refusals) > 0 {
		l.refusals[key] = refusals
	}
	l.changedNotes[refusingProperty] = true
}

// NoteRefusals precedes the Add of some ranges in which a judge may have refused records.
// If the judge is known, a range at the shard's end stays open, so that further refusals change nothing.
func (l *Ledger) NoteRefusals(key Key, judge string, ranges stream.Set) {
	refusals := l.refusalsOf(key)
	own, others := refusals.Divide(judge)
	if len(ranges.Minus(own)) == 0 || judge == "" && len(ranges.Minus(refusals.Ranges())) == 0 {
		return
	}
	if last := ranges[len(ranges)-1]; judge != "" && len(l.Loaded(key).Within(beyond(last.Last))) == 0 {
		ranges = ranges.Plus(beyond(last.Last)...)
	}
	for _, in := range own.Plus(ranges...) {
		others = append(others, provenance.Refusal{Records: in, Judge: judge})
	}
	l.setRefusals(key, others)
}

// NoteJudged precedes the Add of some ranges that are new to the table, whether or not the judge refused any of their records.
func (l *Ledger) NoteJudged(key Key, judge string, ranges stream.Set) {
	refusals := l.refusalsOf(key)
	if len(refusals) == 0 || len(ranges) == 0 {
		return
	}
	l.setRefusals(key, without(refusals, ranges, func(r provenance.Refusal) bool { return r.Judge != judge }))
	// A steady judge has made no bad row of the records that it takes. So a rewind can leave one range, and not many.
	if own, _ := refusals.Divide(judge); provenance.IsSteady(judge) && own.Contains(ranges[0].After) {
		l.NoteRefusals(key, judge, ranges)
	}
}

// CloseRefusals ends the open ranges where the shard's positions do, apart from those of the judge that goes on.
// Any other may take records that the last one has made bad rows of, and never committed.
func (l *Ledger) CloseRefusals(key Key, goesOn string) {
	refusals := l.refusalsOf(key)
	isOpen := func(r provenance.Refusal) bool {
		return r.Records.Last == stream.PastAllRecords && (goesOn == "" || r.Judge != goesOn)
	}
	if !slices.ContainsFunc(refusals, isOpen) {
		return
	}
	if given := l.ever(key).Plus(l.inDoubts(key, Open)...); len(given) > 0 {
		l.setRefusals(key, without(refusals, beyond(given[len(given)-1].Last), isOpen))
	}
}

// noteLost follows a rollback that has surely taken some ranges from the table, and its refusals in them.
func (l *Ledger) noteLost(key Key, lost stream.Set) {
	lost = lost.Minus(l.Loaded(key)) // the first commit under a new appName adds all that the table has
	l.NoteReread(key, lost)
	l.setRefusals(key, without(l.refusalsOf(key), lost, func(provenance.Refusal) bool { return true }))
}

// without takes some ranges out of the refusals that are picked.
func without(refusals provenance.Refusals, ranges stream.Set, picks func(provenance.Refusal) bool) (rest provenance.Refusals) {
	for _, r := range refusals {
		left := stream.Set{r.Records}
		if picks(r) {
			left = left.Minus(ranges)
		}
		for _, in := range left {
			rest = append(rest, provenance.Refusal{Records: in, Judge: r.Judge})
		}
	}
	return rest
}

func beyond(p stream.Position) stream.Set { return stream.Set{{After: p, Last: stream.PastAllRecords}} }
