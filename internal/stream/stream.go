package stream

import (
	"errors"
	"time"
)

// The ways in which reading a shard stops by itself.
var (
	// ErrShardEnded means that the shard is closed and its last record has been delivered.
	ErrShardEnded = errors.New("the shard has ended")
	// ErrShardMissing means that Kinesis knows no such shard, stream or consumer.
	ErrShardMissing = errors.New("the shard was not found")
	// ErrPositionRejected means that Kinesis says a sequence number did not come from this shard.
	ErrPositionRejected = errors.New("the sequence number does not belong to the shard")
)

// Identity tells a stream from others, and from an earlier one of the same name.
type Identity struct {
	ARN     string
	Created time.Time
}

// Description is a stream as Kinesis described it at one moment.
type Description struct {
	Identity
	// At is that moment on Kinesis's clock, which also stamps the records. Ours may be skewed.
	At     time.Time
	Shards []Shard
}

// Shard is one entry of a stream's listing.
type Shard struct {
	ID string
	// Parents has one entry after a split and two after a merge. They may have left retention.
	Parents                        []string
	StartingHashKey, EndingHashKey string
	Closed                         bool
}

// Record is a Kinesis record as it was put: perhaps a KPL aggregate, perhaps compressed.
type Record struct {
	Sequence string
	Arrival  time.Time
	Data     []byte
}

// Fetch is one reply from a shard. An empty one still shows that the shard is being read.
type Fetch struct {
	Records []Record
	// Behind is how far the reply is from the shard's newest record.
	Behind time.Duration
	// Trimmed is set, once, when the record to resume from had left retention.
	Trimmed bool
}
