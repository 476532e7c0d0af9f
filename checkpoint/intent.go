package checkpoint

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/google/uuid"

	"s3-loader/internal/stream"
)

// These keep a row small when owner after owner dies before its checkpoint.
const (
	maxInheritedIntents = 64
	maxWithdrawn        = 16
)

// Intent says that an owner may have stored objects or bad rows with some of the shard's records. It is in the row before any
// of them is sent, and stays until the checkpoint has passed its records.
type Intent struct {
	// ID and Time, in Unix seconds, give the objects their keys.
	ID      uuid.UUID       `json:"id"`
	Time    int64           `json:"time"`
	Records stream.Interval `json:"records"`
	// Paths has, for each path that is to get some of the records, a fingerprint of the settings that choose their keys.
	Paths map[string]string `json:"paths"`
	// The owner rejected records that the next one may take, so an object that has landed may lack their lines.
	// OverLimit covers those rejected for a limit. RejectedNonObject says that some were values but no JSON objects.
	OverLimit         stream.Interval `json:"overLimit,omitzero"`
	RejectedNonObject bool            `json:"rejectedNonObject,omitempty"`
	// AskedRegistry says that some records have bad rows, and that a registry's answers may since have changed.
	AskedRegistry bool `json:"askedRegistry,omitempty"`
}

// inheritIntents takes over the intents of the row's earlier owners.
func (l *Lease) inheritIntents() {
	noted := l.taken.notes
	excess := max(len(noted.Intents)-maxInheritedIntents, 0)
	l.inherited = noted.Intents[excess:]
	l.intents = slices.Clone(l.inherited)
	l.withdrawn = slices.Clone(noted.Withdrawn)
	l.onceUnder = noted.OnceUnder
	if l.onceUnder == 0 || excess > 0 {
		l.onceUnder = 1 + rand.Int64N(math.MaxInt32)
	}
}

// Inherited are the intents that earlier owners left beyond the checkpoint, oldest first. The caller must not change them.
func (l *Lease) Inherited() []Intent { return l.inherited }

// Edges are where the batches of earlier owners began and ended, in order.
func (l *Lease) Edges() (edges []stream.Position) {
	for _, records := range l.taken.notes.Withdrawn {
		edges = append(edges, records.After, records.Last)
	}
	for _, intent := range l.inherited {
		edges = append(edges, intent.Records.After, intent.Records.Last)
	}
	slices.SortFunc(edges, stream.Position.Compare)
	return edges
}

// OnceUnder is a number that the shard's owners share for as long as the row has kept every intent until its checkpoint passed it.
func (l *Lease) OnceUnder() int64 { return l.onceUnder }

// Intend asks for an intent to be written to the row at once. noted waits for that write, and fails as Confirm does.
// It also returns nil if the row is gone, since nobody can then read the records from this lease's checkpoint.
func (l *Lease) Intend(intent Intent) (noted func(context.Context) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.intents = append(l.intents, intent)
	l.intended++
	count := l.intended
	signal(l.writeWanted)
	return func(ctx context.Context) error {
		return l.await(ctx, func() bool { return l.intentsWritten >= count })
	}
}

// Withdraw takes an intent out of the row's next write. None of its objects may hold the shard's records, now or later.
func (l *Lease) Withdraw(id uuid.UUID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.intents = slices.DeleteFunc(l.intents, func(intent Intent) bool { return intent.ID == id })
}

// WithdrawInherited is Withdraw for an earlier owner's intent.
// The row keeps the intent's range. This owner has ended its labels' stretches at both ends of it, and the next must do so too.
func (l *Lease) WithdrawInherited(intent Intent) {
	l.mu.Lock()
	if !slices.Contains(l.withdrawn, intent.Records) {
		l.withdrawn = append(l.withdrawn, intent.Records)
		l.withdrawn = l.withdrawn[max(len(l.withdrawn)-maxWithdrawn, 0):]
	}
	l.mu.Unlock()
	l.Withdraw(intent.ID)
}

// hasNewIntent reports whether a batch is waiting for the next write.
func (l *Lease) hasNewIntent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.intentsWritten < l.intended
}
