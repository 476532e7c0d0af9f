package batching

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"s3-loader/internal/stream"
)

// Share is what one destination got of a mark's records. It is set only in a part's Marks, not in the batch's.
type Share struct {
	// LastItem is the position of the last record that gave the part an item, or zero if none did.
	LastItem stream.Position
	// Previous is zero, or a position such that the records from there to the mark's After gave the destination nothing.
	// The batch's source sets it.
	Previous stream.Position
	// StoredEarlier counts the items that the part lacks because another batch has stored them.
	StoredEarlier int64
	// MayRepeat says that another batch may also have stored some of the part's items or, if the part is a table's, their bad rows.
	MayRepeat bool
	// OnceUnder is as in label.Stretch. The batch's source sets it.
	OnceUnder int64
}

// Intent names an upload whose keys other workers can work out.
type Intent struct {
	ID   uuid.UUID
	Time time.Time
}

// share returns the part's Share of a mark, to be filled in while items are added.
func (p *Part) share(mark int) *Share {
	for len(p.shares) <= mark {
		p.shares = append(p.shares, Share{})
	}
	return &p.shares[mark]
}

// setMarks gives the part a copy of the batch's marks, with its shares of them.
func (p *Part) setMarks(marks []Mark) {
	p.Marks = slices.Clone(marks)
	for i, share := range p.shares {
		p.Marks[i].Share = share
	}
	p.shares = nil
}

// WithOnlyObjects returns a taken batch with only some objects in one of its parts. The other objects' items count as StoredEarlier.
// It leaves b as it is.
func (b *Batch) WithOnlyObjects(part int, objects []*Object) *Batch {
	whole := b.Parts[part]
	left := &Part{Objects: objects, Marks: slices.Clone(whole.Marks), options: whole.options, size: whole.size}
	for _, object := range whole.Objects {
		if slices.Contains(objects, object) {
			continue
		}
		for mark, items := range object.Spans() {
			left.Marks[mark].StoredEarlier += items
		}
	}
	rest := &Batch{Reason: b.Reason, Marks: b.Marks, Parts: slices.Clone(b.Parts)}
	rest.Parts[part] = left
	return rest
}
