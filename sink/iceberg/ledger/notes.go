package ledger

import (
	"s3-loader/internal/stream"
)

// These properties each hold some ranges, which provenance.Holding explains. Too few ranges in them would lose or double rows.
// Too many do no harm, so a rollback need not rewind them.
const (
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

// HasOtherChanges reports whether Enter has done more than what it returns.
func (l *Ledger) HasOtherChanges() bool { return len(l.changedNotes) > 0 || l.hasReleased }
