package ledger

import (
	"s3-loader/internal/stream"
)

// These properties each hold some ranges, which provenance.Holding explains. Too few ranges in them would lose or double rows.
// Too many do no harm, so a rollback need not rewind them.
const (
	replayedProperty  = "s3-loader.replayed"
	rereadProperty    = "s3-loader.reread"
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

// maxReread is for each shard. Beyond it, the oldest ranges are joined.
const maxReread = 64

// NoteReread notes ranges that were read before, or will be again. A bad row in them may come from a reading
// other than the one that the table committed.
func (l *Ledger) NoteReread(key Key, ranges stream.Set) {
	l.note(rereadProperty, key, ranges)
	all := l.noted(rereadProperty, key)
	if excess := len(all) - maxReread; excess > 0 {
		l.note(rereadProperty, key, all[:excess+1].Span())
	}
}

// HasOtherChanges reports whether the ledger has changes to commit beside the ranges that Enter returned.
func (l *Ledger) HasOtherChanges() bool { return len(l.changedNotes) > 0 || l.hasReleased }
