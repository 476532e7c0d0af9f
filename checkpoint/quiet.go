package checkpoint

import (
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/stream"
)

// NoteQuiet says that the shard held no record after last at the given time. It counts only if last is stored.
// The row follows with the next renewal, so that a later owner can tell a quiet shard from records that expired.
func (l *Lease) NoteQuiet(last stream.Position, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last.Compare(l.stored) == 0 && at.After(l.quietAt) {
		l.quietAt = at
	}
}

// QuietAt is a time before which all the shard's records are stored. It is zero if no owner has noted one.
func (l *Lease) QuietAt() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.quietAt
}

// QuietField is QuietAt for a log.
func (l *Lease) QuietField() zap.Field {
	at := l.QuietAt()
	if at.IsZero() {
		return zap.Skip()
	}
	return zap.Time("completeUntil", at)
}
