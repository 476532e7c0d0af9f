package rows

import (
	"context"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/columns"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/schema"
)

// Entry is what tells whether a table already has a row.
type Entry struct {
	// Mark is the index of its lane's mark.
	Mark     int
	Position stream.Position
	Inner    int
	// OtherRules has a byte for each other rule that had sent records to the table when the row was encoded.
	// It is 1 if that rule sends this record there too. It is valid until the next entry.
	OtherRules []byte
	// Cause, Arrival and Payload are set for bad rows. Cause and Payload are valid until the next entry.
	Cause   []byte
	Arrival time.Time
	Payload []byte
}

var (
	causeIndex   = columns.Index(columns.BadRows.Own(false), columns.FailureType)
	payloadIndex = columns.Index(columns.BadRows.Own(false), columns.Payload)
	arrivalIndex = columns.Index(columns.BadRows.Own(false), columns.Arrival)
)

func entryOf(shape columns.Shape, mark int, it *item) Entry {
	entry := Entry{Mark: mark, Position: stream.Position{Sequence: string(it.sequence), Sub: it.sub}, Inner: it.inner, OtherRules: it.otherRules}
	if shape == columns.BadRows {
		entry.Cause, _ = it.own.Seek(causeIndex)
		payload, rest := it.own.Seek(payloadIndex)
		arrival, _ := rest.Seek(arrivalIndex)
		entry.Payload = payload
		entry.Arrival = time.UnixMicro(arrival.Int())
	}
	return entry
}

// eachItem visits an object's items in order, until ctx ends or visit fails.
func eachItem(ctx context.Context, object *batching.Object, visit func(mark int, it *item, data []byte) error) error {
	var it item
	done := ctx.Done()
	return object.Each(func(mark int, data []byte) error {
		select {
		case <-done:
			return ctx.Err()
		default:
		}
		it.parse(data)
		return visit(mark, &it, data)
	})
}

// Each visits a part's rows. Only those of one partition and one lane are in the order of their positions.
func Each(ctx context.Context, shape columns.Shape, part *batching.Part, visit func(Entry)) error {
	for _, object := range part.Objects {
		err := eachItem(ctx, object, func(mark int, it *item, _ []byte) error {
			visit(entryOf(shape, mark, it))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Selection is the rows of a part that a table lacks.
type Selection struct {
	// Rows and Skipped count those that are selected, and the others.
	Rows, Skipped int64

	groups []group
	// uses are the schemas of the selected rows, in the order in which the objects name them.
	uses []any
	// gaps are the required fields that rows leave null.
	gaps []*typed.Gap
}

// group is the selected rows of one object.
type group struct {
	object *batching.Object
	// skipped has an entry for each item, or is nil if none is skipped.
	skipped []bool
}

// Select asks skip once about each row. skip is nil if the table can have none of them, which saves a pass.
func Select(ctx context.Context, shape columns.Shape, part *batching.Part, skip func(Entry) bool) (*Selection, error) {
	s := &Selection{}
	needed := map[uint64]bool{}
	for _, object := range part.Objects {
		g := group{object: object}
		s.Rows += int64(object.Items)
		if skip == nil {
			s.groups = append(s.groups, g)
			continue
		}
		err := eachItem(ctx, object, func(mark int, it *item, _ []byte) error {
			skipped := skip(entryOf(shape, mark, it))
			g.skipped = append(g.skipped, skipped)
			if skipped {
				s.Skipped++
				return nil
			}
			for _, p := range it.pieces {
				needed[p.schema] = true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		s.groups = append(s.groups, g)
	}
	s.Rows -= s.Skipped

	listed := map[any]bool{}
	for _, object := range part.Objects {
		for _, use := range object.Uses {
			switch gap, isGap := use.(*typed.Gap); {
			case listed[use]:
			case isGap:
				s.gaps = append(s.gaps, gap)
			case isSchema(use) && (skip == nil || needed[serialOf(use)]):
				s.uses = append(s.uses, use)
			}
			listed[use] = true
		}
	}
	return s, nil
}

// each visits the selected items.
func (g group) each(ctx context.Context, visit func(it *item, data []byte) error) error {
	seen := 0
	return eachItem(ctx, g.object, func(_ int, it *item, data []byte) error {
		seen++
		if g.skipped != nil && g.skipped[seen-1] {
			return nil
		}
		return visit(it, data)
	})
}

// MakeRoom has a draft take the schemas of the rows. It returns the conflicts that are left then.
func (s *Selection) MakeRoom(ctx context.Context, layout *schema.Layout, draft *schema.Draft) (conflicts []schema.Conflict, _ error) {
	if layout.Infers {
		return nil, s.infer(ctx, layout, draft)
	}
	for _, use := range s.uses {
		switch use := use.(type) {
		case *typed.Type:
			draft.TakeRecord(use)
			conflicts = append(conflicts, draft.RecordConflicts(use)...)
		case *typed.Column:
			draft.TakeEntity(use)
			conflicts = append(conflicts, draft.EntityConflicts(use)...)
		}
	}
	draft.TakeGaps(s.gaps)
	return conflicts, nil
}
