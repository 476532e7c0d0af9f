package ledger

import "time"

// The causes of a doubt about gaps.
const (
	causeLoad      = "load has added files since workers without the table read on, and those may hold the records that they passed by"
	causeForgotten = "positions that the table once had are gone, as when it is made again or the first release forgets them"
)

// JudgeGap says what to do with a gap in the positions whose first record arrived at the given time:
// Forget to load it, Keep to skip it, and Open to wait for the operator. Any question that is new
// comes with the properties that store it.
//
// forgotten says that the table lacks positions that it is known to have had.
func (l *Ledger) JudgeGap(arrival, now time.Time, forgotten bool) (verdict Verdict, question map[string]string) {
	lastLoad := l.lastLoad()
	if !forgotten && !lastLoad.After(arrival) {
		return Forget, nil
	}

	// The first answer since the record arrived stands, unless it was to load and files have been added since.
	var answer *Doubt
	for id, doubt := range l.doubts {
		outdated := l.verdict(id) == Forget && doubt.Stamp.Before(lastLoad)
		if !doubt.isAboutGaps() || !doubt.Stamp.After(arrival) || outdated {
			continue
		}
		if answer == nil || doubt.Stamp.Before(answer.Stamp) {
			answer, verdict = &doubt, l.verdict(id)
		}
	}
	if answer != nil {
		return verdict, nil
	}

	// The stamp must cover the record and the load, whatever this machine's clock says.
	doubt := Doubt{Cause: causeLoad, Stamp: now.UTC()}
	for _, earlier := range []time.Time{arrival, lastLoad} {
		if !doubt.Stamp.After(earlier) {
			doubt.Stamp = earlier.Add(time.Millisecond).UTC()
		}
	}
	if forgotten {
		doubt.Cause = causeForgotten
	}
	l.doubts[doubt.id()] = doubt
	return Open, map[string]string{doubtPrefix + doubt.id(): string(encode(doubt))}
}

// lastLoad is when the table was last given files, or zero.
func (l *Ledger) lastLoad() (last time.Time) {
	for key, p := range l.positions {
		if key.IsTickets() && p.Updated.After(last) {
			last = p.Updated
		}
	}
	return last
}
