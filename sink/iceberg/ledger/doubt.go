package ledger

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/internal/stream"
)

// A verdict has a property of its own, which only the operator's command sets. So it cannot conflict with a loader's commit.
const (
	doubtPrefix   = "s3-loader.doubt."
	verdictPrefix = "s3-loader.verdict."
)

// Doubt stands for records that the table may or may not have. Only the operator can settle it.
type Doubt struct {
	Cause string `json:"cause"`
	// Stamp is about when the doubt arose.
	Stamp time.Time `json:"stamp"`
	// Ranges are records that the table was given, and may have lost. With none, the doubt is about the gaps
	// in the positions: the table may have got those records, up to Stamp, in some other way.
	Ranges Stretches `json:"ranges,omitempty"`
}

func (d Doubt) isAboutGaps() bool { return len(d.Ranges) == 0 }

// Verdict is the operator's answer to a doubt.
type Verdict string

const (
	// Open is the lack of an answer.
	Open Verdict = ""
	// Keep counts the records as loaded.
	Keep Verdict = "keep"
	// Forget counts them as not loaded.
	Forget Verdict = "forget"
)

// id is the same for everyone who finds the doubt, also before a commit has stored it.
func (d Doubt) id() string {
	sum := sha256.Sum256(encode(d))
	return fmt.Sprintf("%x", sum[:8])
}

func (l *Ledger) verdict(id string) Verdict {
	if verdict := Verdict(l.stored[verdictPrefix+id]); verdict == Keep || verdict == Forget {
		return verdict
	}
	return Open
}

// inDoubts returns those of a shard's records that are in a doubt with the given verdict.
func (l *Ledger) inDoubts(key Key, verdict Verdict) (records stream.Set) {
	for id, doubt := range l.doubts {
		if l.verdict(id) != verdict {
			continue
		}
		for _, alias := range l.aliases(key) {
			records = records.Plus(doubt.Ranges[alias]...)
		}
	}
	return records
}

// Doubtful is a shard's records that can neither be loaded nor skipped until the operator has answered.
func (l *Ledger) Doubtful(key Key) stream.Set {
	open := l.inDoubts(key, Open)
	if len(open) == 0 {
		return nil
	}
	return open.Minus(l.Loaded(key))
}

// Causes says why records are in doubt. It is empty if none is.
func (l *Ledger) Causes() []string {
	causes := map[string]bool{}
	for id, doubt := range l.doubts {
		if l.verdict(id) == Open {
			causes[doubt.Cause] = true
		}
	}
	return slices.Sorted(maps.Keys(causes))
}

// Settle returns the properties that answer every open doubt.
func (l *Ledger) Settle(verdict Verdict) map[string]string {
	properties := map[string]string{}
	for id := range l.doubts {
		if l.verdict(id) == Open {
			properties[verdictPrefix+id] = string(verdict)
		}
	}
	return properties
}

// The causes of a doubt about gaps.
const (
	causeLoad      = "load has added files with no label since workers without the table read on, and those may hold the records that they passed by"
	causeForgotten = "positions that the table once had are gone, as when it is made again or the first release forgets them"
)

// JudgeGap says what to do with a gap in the positions whose first record arrived at the given time:
// Forget to load it, Keep to skip it, and Open to wait for the operator. If it raises a new doubt,
// question has the table properties that store it.
//
// forgotten says that the table lacks positions that it is known to have had.
func (l *Ledger) JudgeGap(arrival, now time.Time, forgotten bool) (verdict Verdict, question map[string]string) {
	lastLoad := l.lastLoad()
	if !forgotten && !lastLoad.After(arrival) {
		return Forget, nil
	}

	// Use the first answer given since the record arrived, unless it was to load and files have been added since.
	var answer *Doubt
	for id, doubt := range l.doubts {
		outdated := l.verdict(id) == Forget && doubt.Stamp.Before(lastLoad)
		if !doubt.isAboutGaps() || !doubt.Stamp.After(arrival) || outdated {
			continue
		}
		if answer == nil || doubt.Stamp.Before(answer.Stamp) {
			answer = &doubt
			verdict = l.verdict(id)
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

// identifiedProperty marks a load of files in which each record's stream position is known.
// Such a load cannot have filled a gap unnoticed, so it raises no doubt.
const identifiedProperty = "s3-loader.identified-load"

// identifiedLoad is the commit of such a load.
type identifiedLoad struct {
	Stamp time.Time `json:"load-tstamp"`
	// LastOther is what lastLoad was before it.
	LastOther time.Time `json:"last-other-load"`
}

// NoteIdentified marks a commit from files as one whose records all have known stream positions. Call it before Add.
func (l *Ledger) NoteIdentified(stamp time.Time) {
	l.identified = identifiedLoad{Stamp: stamp.UTC(), LastOther: l.lastLoad()}
}

// lastLoad is when the table was last given files whose records have no known stream positions, or zero.
func (l *Ledger) lastLoad() (last time.Time) {
	for key, p := range l.positions {
		if key.IsTickets() && p.Updated.After(last) {
			last = p.Updated
		}
	}
	if last.Equal(l.identified.Stamp) {
		return l.identified.LastOther
	}
	return last
}
