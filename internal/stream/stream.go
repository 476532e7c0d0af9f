package stream

import (
	"context"
	"errors"
	"strings"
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

// Pause is an error for a reader's deliver function to return when it must wait for long. The reader
// lets go of all that it holds, calls Wait, and then reads again from the given record.
type Pause struct {
	// Sequence is the first record of the fetch that is not done with.
	Sequence string
	// Wait ends the reading if it fails.
	Wait func(context.Context) error
}

func (*Pause) Error() string { return "the reading of the shard is paused" }

// MinRetention is the least time for which Kinesis can be set to keep a record.
const MinRetention = 24 * time.Hour

// MaxStartAhead is how far in the future a shard's start may lie. Anything later is a mistyped date.
const MaxStartAhead = 24 * time.Hour

// StillHolds reports whether a stream surely has every record that arrived at or after since, allowing for skewed clocks.
// It counts on at most MinRetention, since a longer retention may have been set after records expired.
func StillHolds(since time.Time, retention time.Duration) bool {
	sure := min(retention, MinRetention)
	return time.Since(since) < sure-sure/24
}

// Identity tells a stream from others, and from an earlier one of the same name.
type Identity struct {
	ARN     string
	Created time.Time
}

// Name is the last part of the ARN.
func (i Identity) Name() string { return i.ARN[strings.LastIndexByte(i.ARN, '/')+1:] }

// Description is a stream as Kinesis described it at one moment.
type Description struct {
	Identity
	// At is that moment on Kinesis's clock, which also stamps the records. Ours may be skewed.
	At     time.Time
	Shards []Shard
	// Retention is how long the stream keeps a record.
	Retention time.Duration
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
	// PartitionKey is nil for a record that comes from a file or a bad row.
	PartitionKey []byte
	// Form is AsSent, unless the record comes from a file or a bad row.
	Form Form
	// Details are those of a line that a file's reader has taken out of a log event. See format.Doc.
	Details []byte
}

// Form says how far a record has been unwrapped already, so that nothing is taken off it twice.
type Form uint8

const (
	// AsSent may have any envelope.
	AsSent Form = iota
	// Unwrapped is one record with nothing around it.
	Unwrapped
	// AfterCut is Unwrapped, for a record of a file that could be a value inside the broken one before it.
	AfterCut
	// Indivisible is text from a file that may hold several records. They load all together, or not at all.
	Indivisible
	// Refused is the payload of a bad row that a destination gave. It is one record, perhaps with a Glue header.
	// It is a service's message if the record is a line with Details, or if records.envelope was not yet set.
	Refused
	// Forms is how many there are.
	Forms
)

// Fetch is one reply from a shard. An empty one still shows that the shard is being read.
type Fetch struct {
	Records []Record
	// Behind is how far the reply is from the shard's newest record.
	Behind time.Duration
	// Trimmed is set, once, when the record to resume from had left retention.
	Trimmed bool
	// Resuming says that it is not yet known whether the record to resume from is still there.
	Resuming bool
	// CaughtUp says that the shard had no later record.
	CaughtUp bool
	// Asked is when the poll or the subscription began. The reply is no older, but may have waited long since.
	Asked time.Time
	// Retention is how long the stream keeps a record, as it was last described.
	Retention time.Duration
}
