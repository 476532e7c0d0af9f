package batching

import (
	"time"

	"s3-loader/internal/stream"
)

// Unit is all that one Kinesis record became. It is never split between batches.
type Unit struct {
	// After is the position before the record. With none known, it is the record's own sequence number with a Sub of -1.
	After stream.Position
	// Position is the record's last user record: the checkpoint once Items are stored.
	Position stream.Position
	Arrival  time.Time
	// BeginsMark keeps the unit out of the mark of the units before it.
	BeginsMark bool
	Judgements
	Tally
	Items []Item
	// Stash may hold the Data of some of Items. Appending the unit then uses the stash up, and seals the batch.
	Stash Stash
	// Earlier is empty unless another worker has read the record too.
	Earlier []Earlier
}

// Judgements are the decisions on a record that depend on a table or a schema. Another worker may decide otherwise.
type Judgements struct {
	// OverLimit says that some or all of the record was rejected for its size or its number of folders.
	OverLimit bool
	// A value that is no JSON object is taken only if the schema allows it.
	TookNonObject, RejectedNonObject bool
}

// Earlier is what other batches have done with a unit's items for one part.
type Earlier struct {
	Part int
	// Stored counts the items that were taken out of the unit, since they are stored.
	Stored int64
	// MayRepeat says that some of those that are left may be stored too.
	MayRepeat bool
}

// EarlierIn finds or adds a part's entry in Earlier.
func (u *Unit) EarlierIn(part int) *Earlier {
	for i := range u.Earlier {
		if u.Earlier[i].Part == part {
			return &u.Earlier[i]
		}
	}
	u.Earlier = append(u.Earlier, Earlier{Part: part})
	return &u.Earlier[len(u.Earlier)-1]
}

// EachItem visits the items in order, each with its Data even if that is in the stash. An item is valid until visit returns.
func (u *Unit) EachItem(visit func(index int, item *Item)) {
	if !u.Stash.inUse() {
		for i := range u.Items {
			visit(i, &u.Items[i])
		}
		return
	}
	var next int
	u.Stash.each(u.Items, func(item *Item) {
		visit(next, item)
		next++
	}, func(*run) {})
}

// Tally is what logs and metrics say about some units.
type Tally struct {
	// Records were stored by some destination, and BadRows were rejected by one. A record can be both.
	Records, BadRows int
	// Refused counts the records that were rejected, whether or not their bad rows are kept.
	Refused int
	// EventTime is the earliest time that the records give themselves, or zero.
	EventTime time.Time
}

// Add counts more units in.
func (t *Tally) Add(more Tally) {
	t.Records += more.Records
	t.BadRows += more.BadRows
	t.Refused += more.Refused
	t.EventTime = stream.Earliest(t.EventTime, more.EventTime)
}

// Item is a record as one destination has encoded it.
type Item struct {
	// Part is the destination's index in Options.Parts.
	Part int
	// Group says which items share an object. Groups are told apart with ==. Nil is the overflow object.
	Group any
	Data  []byte
	// Work is the cost of storing the item, if its compressed size does not show that. See Options.MaxWork.
	Work int64
	// Uses are what the destination needs to read Data again, such as schemas. They are told apart with ==.
	Uses []any

	// stashed is the item's place in its unit's Stash, from 1, or else 0.
	stashed int
}
