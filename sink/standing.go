package sink

import (
	"time"

	"s3-loader/internal/stream"
)

// Standing is what one good table has of a stream, as a rewind needs to know it.
type Standing struct {
	Table  string
	Exists bool
	stream.Coverage
	// Doubtful is the part of Shards that is in doubt. Doubt says why, and how to settle that.
	Doubtful map[string]stream.Set
	Doubt    error
	// Unaccounted is the last time at which the table may have gained rows that no position stands for. It may be zero.
	Unaccounted time.Time
	// HasEarlierStream says that the table has records of a deleted stream of the same name.
	HasEarlierStream bool
	// MayHave reports whether the table may have a gap's records in some other way, given when the first arrived.
	// forgotten says that it may have lost the positions for them. MayHave is nil unless the table exists.
	MayHave func(arrival time.Time, forgotten bool) bool
}
