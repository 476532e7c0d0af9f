// Package stream holds the Kinesis terms that readers, leases and batches share.
package stream

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Position names one user record of a shard.
type Position struct {
	// Sequence is the Kinesis record's decimal sequence number. Empty sorts before every record.
	Sequence string
	// Sub is the index inside a KPL aggregate, and 0 for an ordinary record.
	Sub int64
}

// PastAllRecords has more digits than Kinesis allows a sequence number.
var PastAllRecords = Position{Sequence: strings.Repeat("9", 130)}

// IsZero reports whether p names no record.
func (p Position) IsZero() bool { return p.Sequence == "" }

// Compare orders positions as the shard does.
func (p Position) Compare(q Position) int {
	return cmp.Or(CompareSequences(p.Sequence, q.Sequence), cmp.Compare(p.Sub, q.Sub))
}

func (p Position) String() string {
	if p.Sub == 0 {
		return p.Sequence
	}
	return fmt.Sprintf("%s.%d", p.Sequence, p.Sub)
}

// CompareSequences orders sequence numbers by value. They do not fit 64 bits.
func CompareSequences(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(len(a), len(b))
	}
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// Origin is a record's identity: which record it is, whatever appName read it and wherever it is stored.
type Origin struct {
	Stream Identity
	Shard  string
	Position
	// Inner is the record's place, from 0, among those that its user record unwraps to.
	Inner int
	// Arrival is when Kinesis took it. It is no part of the identity.
	Arrival time.Time
}

// Start says where reading a shard begins. The zero value means its oldest record.
type Start struct {
	// After is the last user record already stored.
	After Position
	// Time applies while After is zero: begin with the first record that arrived at or after it.
	Time time.Time
}
