package batching

import (
	"slices"

	"s3-loader/internal/stream"
)

// Share is what a mark's records are to one destination. Only a part's own Marks have it.
type Share struct {
	// LastItem is the position of the last record that gave the part an item, or zero if none did.
	LastItem stream.Position
	// Previous is zero, or a position from which the records up to the mark's After gave the destination nothing.
	// The batch's source sets it.
	Previous stream.Position
}

// share returns room for what the part knows of a mark, while items are added.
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
