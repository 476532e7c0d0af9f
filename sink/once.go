package sink

import (
	"context"

	"s3-loader/batching"
)

// Path is what an S3 destination offers for storing each record exactly once. It is safe for concurrent use.
type Path interface {
	// IsExactlyOnce reports whether parts may be given an Intent.
	// If the start could not find out, it waits out the outage. The answer can then change from false to true.
	IsExactlyOnce(ctx context.Context) (bool, error)
	// Fingerprint stands for all the settings that decide which object a record goes to.
	Fingerprint() string
	// Settle begins to find out which of a shard's records were stored under an intent that has the path's fingerprint.
	Settle(intent batching.Intent) Settlement
}

// Settlement is what has been found out about another worker's upload. It is for one goroutine at a time.
type Settlement interface {
	// Fence makes sure that each group's object has landed or never will. It retries an outage until ctx ends.
	Fence(ctx context.Context, groups []any) error
	// IsSettled reports whether Fence is done with a group.
	IsSettled(group any) bool
	// Verdict is for an item whose group is settled.
	Verdict(item *batching.Item) Verdict
	// FoundNothing reports whether at least one group is settled, and no settled group's object had landed.
	FoundNothing() bool
}

// Verdict says whether an upload has stored an item.
type Verdict uint8

const (
	// Unknown is for an object that may have landed or may yet, since it cannot be read or fenced.
	Unknown Verdict = iota
	NotStored
	Stored
)

// FencedError is from the Store of a part with an Intent, when a shard's new owner got to some of the keys first.
// The part's other objects are stored.
type FencedError struct {
	// Objects must be stored under a new intent.
	Objects []*batching.Object
	// MayRepeat says that some of them could be stored after all, since their keys cannot be read.
	MayRepeat bool
}

func (*FencedError) Error() string { return "another worker has fenced the batch's objects" }
