package ledger

import (
	"slices"

	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

const (
	// refusingProperty holds the ranges in which the table may have rejected records: see provenance.Refusal.
	// Too few ranges in it would lose rows.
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

// NoteRefusals notes that records in some ranges may have been rejected. Call it before Add.
// judge is the fingerprint of the settings that rejected them, or empty if that is unknown.
// With a known judge, a range at the end of the shard's positions is left open, so that further rejections change nothing.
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

// NoteJudged notes which judge read some ranges that are new to the table, whether or not it rejected any record.
// Other judges' refusals in them no longer apply. Call it before Add.
func (l *Ledger) NoteJudged(key Key, judge string, ranges stream.Set) {
	refusals := l.refusalsOf(key)
	if len(refusals) == 0 || len(ranges) == 0 {
		return
	}
	l.setRefusals(key, without(refusals, ranges, func(r provenance.Refusal) bool { return r.Judge != judge }))
	// A steady judge always gives the same answer, so no record that it accepts has a bad row from it.
	// Its range can therefore grow over these records, and a rewind leaves one range and not many.
	if own, _ := refusals.Divide(judge); provenance.IsSteady(judge) && own.Contains(ranges[0].After) {
		l.NoteRefusals(key, judge, ranges)
	}
}

// CloseRefusals ends each open range at the shard's last position, except those of currentJudge.
// A new judge may accept records for which the previous one made bad rows but never committed.
func (l *Ledger) CloseRefusals(key Key, currentJudge string) {
	refusals := l.refusalsOf(key)
	isOpen := func(r provenance.Refusal) bool {
		return r.Records.Last == stream.PastAllRecords && (currentJudge == "" || r.Judge != currentJudge)
	}
	if !slices.ContainsFunc(refusals, isOpen) {
		return
	}
	if given := l.everLoaded(key).Plus(l.inDoubts(key, Open)...); len(given) > 0 {
		l.setRefusals(key, without(refusals, beyond(given[len(given)-1].Last), isOpen))
	}
}

// noteLost notes ranges that a rollback has certainly removed from the table, and drops the refusals in them.
func (l *Ledger) noteLost(key Key, lost stream.Set) {
	lost = lost.Minus(l.Loaded(key)) // the first commit under a new appName adds all that the table has
	l.NoteReread(key, lost)
	l.setRefusals(key, without(l.refusalsOf(key), lost, func(provenance.Refusal) bool { return true }))
}

// without takes some ranges out of each refusal for which applies is true.
func without(refusals provenance.Refusals, ranges stream.Set, applies func(provenance.Refusal) bool) (rest provenance.Refusals) {
	for _, r := range refusals {
		left := stream.Set{r.Records}
		if applies(r) {
			left = left.Minus(ranges)
		}
		for _, in := range left {
			rest = append(rest, provenance.Refusal{Records: in, Judge: r.Judge})
		}
	}
	return rest
}

func beyond(p stream.Position) stream.Set { return stream.Set{{After: p, Last: stream.PastAllRecords}} }
