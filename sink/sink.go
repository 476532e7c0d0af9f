// Package sink is the contract of a destination. Its subpackages fulfil it.
package sink

import (
	"context"
	"errors"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
)

// ErrPartial marks an attempt that stored some of what it was given. The destination is slow, not down.
var ErrPartial = errors.New("the rest were stored")

// ErrInDoubt marks records that could be lost if they were skipped, and doubled if they were stored.
var ErrInDoubt = errors.New("its positions are in doubt")

// Destination is one place where records, or bad rows, are stored. It is safe for concurrent use.
type Destination interface {
	// PartOptions say how the buffer is to keep the destination's items.
	PartOptions() batching.PartOptions
	// NewEncoder returns an encoder for one goroutine at a time.
	NewEncoder() Encoder
	// Stage does the slow work of Store that no reader can see yet. It runs before any destination stores the batch,
	// so that a drain which runs out of time leaves little to be stored twice. It makes one try and leaves any failure
	// to Store, except ErrInDoubt and the end of ctx.
	Stage(ctx context.Context, part *batching.Part) error
	// Store returns nil only once every item of the part is stored for good. It retries an outage until ctx ends.
	// It hears of every batch, even one that has no item for it, and does not change the part.
	// Calls may overlap, but a table must get its batches in order.
	Store(ctx context.Context, part *batching.Part) error
}

// Encoder puts documents in the form that one destination stores. Only it may reject a record: Store takes every item.
type Encoder interface {
	// Encode returns the document's item, or why the destination rejects it. It never waits, and never rejects a bad row.
	// The caller fills in the item's Part, and the failure's Payload and HasHeader.
	// The item's Data is doc.Line itself, or else valid until the next call, as are its Uses and the failure.
	// The only error is ErrNotAtHand.
	Encode(doc *format.Doc, schemas Schemas) (batching.Item, *badrow.Failure, error)
}

// Observer hears how one destination fares. Calls may overlap and must not block.
type Observer interface {
	// Stored follows each Store that had something to store.
	Stored(Receipt)
	// Failed follows each attempt that failed and will be retried. The error holds no record's contents.
	Failed(error)
}

// Receipt is what one Store wrote.
type Receipt struct {
	// Objects is 0 for a stream.
	Objects int
	Records int
	// Overflowed is how many of Records a path put in its overflow folder. See batching.MaxObjectsPerRecord.
	Overflowed int
	// Bytes is what was sent, after any compression.
	Bytes int64
}
