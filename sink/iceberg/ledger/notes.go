package ledger

import (
	"slices"

	"s3-loader/internal/stream"
)

// These properties each hold some ranges, which provenance.Holding explains. Too few ranges in them would lose or double rows.
// Too many do no harm, so a rollback need not rewind them.
const (
	refusingProperty  = "s3-loader.refusing"
	replayedProperty  = "s3-loader.replayed"
	lostProperty      = "s3-loader.lost"
	contestedProperty = "s3-loader.contested"
)

// notesIn unpacks a property on first use.
func (l *Ledger) notesIn(property string) Stretches {
	if l.notes[property] == nil {
		l.notes[property] = Stretches{}
		if text := l.stored[property]; text != "" {
			l.notes[property].Add(unpack(text))
		}
	}
	return l.notes[property]
}

func (l *Ledger) noted(property string, key Key) (ranges stream.Set) {
	for _, alias := range l.aliases(key) {
		ranges = ranges.Plus(l.notesIn(property)[alias]...)
	}
	return ranges
}

func (l *Ledger) note(property string, key Key, ranges stream.Set) {
	if len(ranges.Minus(l.noted(property, key))) > 0 {
		l.notesIn(property).Add(Stretches{key: ranges})
		l.changedNotes[property] = true
	}
}

// HasNewNotes reports whether Enter has changed anything but the positions.
func (l *Ledger) HasNewNotes() bool { return len(l.changedNotes) > 0 }

// replaceNote sets all that a property has of a shard.
func (l *Ledger) replaceNote(property string, key Key, ranges stream.Set) {
	if slices.Equal(ranges, l.noted(property, key)) {
		return
	}
	for _, alias := range l.aliases(key) {
		delete(l.notesIn(property), alias)
	}
	if len(ranges) > 0 {
		l.notesIn(property)[key] = ranges
	}
	l.changedNotes[property] = true
}

// maxRefusingRanges is for each shard. Beyond it, the oldest are joined.
const maxRefusingRanges = 8

// NoteRefusals precedes the Add of some ranges in which the table may have refused records.
// One at the shard's end stays open, so that further refusals change nothing.
func (l *Ledger) NoteRefusals(key Key, ranges stream.Set) {
	refusing := l.noted(refusingProperty, key)
	if len(ranges.Minus(refusing)) == 0 {
		return
	}
	if last := ranges[len(ranges)-1]; len(l.Loaded(key).Within(beyond(last.Last))) == 0 {
		ranges = ranges.Plus(beyond(last.Last)...)
	}
	refusing = refusing.Plus(ranges...)
	if excess := len(refusing) - maxRefusingRanges; excess > 0 {
		refusing = refusing.Plus(refusing[:excess+1].Span()...)
	}
	l.replaceNote(refusingProperty, key, refusing)
}

// CloseRefusals is for a shard's new reader. It may take records that its last one has made bad rows of, and never committed.
func (l *Ledger) CloseRefusals(key Key) {
	refusing := l.noted(refusingProperty, key)
	if given := l.ever(key).Plus(l.inDoubts(key, Open)...); len(refusing) > 0 && len(given) > 0 {
		l.replaceNote(refusingProperty, key, refusing.Minus(beyond(given[len(given)-1].Last)))
	}
}

func beyond(p stream.Position) stream.Set { return stream.Set{{After: p, Last: stream.PastAllRecords}} }

// noteLost follows a rollback that has surely taken some ranges from the table, and its refusals in them.
func (l *Ledger) noteLost(key Key, lost stream.Set) {
	l.note(lostProperty, key, lost)
	l.replaceNote(refusingProperty, key, l.noted(refusingProperty, key).Minus(lost))
}
