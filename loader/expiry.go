package loader

import (
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/stream"
)

// quietAfter is how long a shard must have had no record before its lease says so. A busy shard needs no such note.
const quietAfter = time.Minute

// checkExpiry reports whether records may have expired unread, and logs that. A quiet shard's checkpoint expires
// too, with no harm done. What tells the two apart is when the shard was last seen to hold nothing more.
func (l *Loader) checkExpiry(s *shard, fetch stream.Fetch) (expired bool) {
	safe := stream.StillHolds(s.QuietAt(), fetch.Retention)
	expired = fetch.Trimmed && !safe
	if expired {
		l.options.Log.Error("the shard's position is older than the stream's retention, and the shard may have had records "+
			"after it that expired unread; reading on from the oldest record there is",
			zap.String("shard", s.Shard()), s.QuietField())
	} else if fetch.Trimmed {
		l.options.Log.Info("the last record of a quiet shard has expired, and none was missed", zap.String("shard", s.Shard()))
	}

	quiet := fetch.CaughtUp && len(fetch.Records) == 0 && time.Since(s.lastBusy) >= quietAfter
	// A new note must not hide a gap that has yet to be found.
	if quiet && (safe || !fetch.Resuming) {
		s.NoteQuiet(s.decoding.buffered, fetch.Asked)
	}
	return expired
}
