package checkpoint

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"

	"s3-loader/internal/stream"
)

// notes are what a row's owners tell the next one about its checkpoint.
type notes struct {
	// Checkpoint is the digest of the checkpoint that the notes were written with.
	// Other loaders, and operators, move a checkpoint and leave the notes as they were.
	Checkpoint string `json:"at,omitempty"`
	// EmptyAfter maps the digest of each destination's name to a position. An empty position stands for the checkpoint.
	EmptyAfter map[string]string `json:"emptyAfter,omitempty"`
	// Intents are oldest first. OnceUnder is 0 until the first.
	Intents   []Intent `json:"intents,omitempty"`
	OnceUnder int64    `json:"onceUnder,omitempty"`
	// Withdrawn has the records of the inherited intents that stored nothing.
	Withdrawn []stream.Interval `json:"withdrawn,omitempty"`
}

// digest shortens a text that is only ever compared, since DynamoDB bills each write by the whole row's size.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// EmptyAfter is the position after which, up to the checkpoint, the shard's records gave a destination nothing.
// The destination is an s3:// path, good or bad, or what TableName gives.
//
// For a path, that is where its last stretch ended. For a table, it is the last record that gave it a row.
// If no record has given the destination anything, it is zero or has a Sub of -1, and lies before the first record that was read.
//
// It reports false if that is not known, because a loader without the destination or without such notes has moved the checkpoint.
func (r Row) EmptyAfter(destination string) (stream.Position, bool) {
	text, found := r.notes.EmptyAfter[digest(destination)]
	if !found {
		return stream.Position{}, r.unstarted()
	}
	if text == "" {
		return r.Position(), true
	}
	position, err := stream.ParsePosition(text)
	return position, err == nil
}

// EmptyAfter is what the row said when the lease was taken.
func (l *Lease) EmptyAfter(destination string) (stream.Position, bool) {
	return l.taken.EmptyAfter(destination)
}

// emptyNote is what Row.EmptyAfter is to give for each destination, once the checkpoint reaches the position in at.
type emptyNote struct {
	at    stream.Position
	after map[string]stream.Position
}

// NoteEmpty says what Row.EmptyAfter is to give once Advance has reached a position. Positions must come in order.
func (l *Lease) NoteEmpty(at stream.Position, after map[string]stream.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.empty = append(l.empty, emptyNote{at, after})
}

// notesAt returns the notes to write together with a checkpoint. A zero checkpoint stands for the row's current one.
// The caller holds the lock.
func (l *Lease) notesAt(checkpoint stream.Position) notes {
	if checkpoint.Sequence == TrimHorizon {
		return notes{}
	}
	l.empty = slices.DeleteFunc(l.empty, func(note emptyNote) bool { return note.at.Compare(l.stored) < 0 })
	l.intents = slices.DeleteFunc(l.intents, func(intent Intent) bool { return intent.Records.Last.Compare(l.stored) <= 0 })
	l.withdrawn = slices.DeleteFunc(l.withdrawn, func(records stream.Interval) bool { return records.Last.Compare(l.stored) <= 0 })

	n := l.row.notes
	n.Checkpoint = digest(l.row.checkpointText())
	if !checkpoint.IsZero() {
		n.Checkpoint = digest(Row{Checkpoint: checkpoint.Sequence, Sub: checkpoint.Sub}.checkpointText())
		n.EmptyAfter = l.emptyAt(checkpoint)
	}
	n.Intents = slices.Clone(l.intents)
	n.Withdrawn = slices.Clone(l.withdrawn)
	if n.OnceUnder != 0 || l.intended > 0 {
		n.OnceUnder = l.onceUnder
	}
	return n
}

// emptyAt is EmptyAfter for a checkpoint that stands for l.stored. The caller holds the lock.
func (l *Lease) emptyAt(checkpoint stream.Position) map[string]string {
	if len(l.empty) == 0 || l.empty[0].at.Compare(l.stored) != 0 {
		return nil
	}
	texts := map[string]string{}
	for name, position := range l.empty[0].after {
		if position == checkpoint {
			position = stream.Position{}
		}
		texts[digest(name)] = position.String()
	}
	return texts
}
