package loader

import (
	"maps"

	"s3-loader/batching"
	"s3-loader/internal/stream"
)

// trail has, by a destination's name, the position after which a shard has given it nothing. It lacks those for which that is unknown.
type trail map[string]stream.Position

// Link fulfils streamSource. It tells each mark where its shard last gave the part anything, and has the lease note that for the next owner.
func (l *Loader) Link(batch *batching.Batch) {
	reached := map[*shard]stream.Position{}
	for i, mark := range batch.Marks {
		s, leased := mark.Lane.(*shard)
		if !leased {
			// A table's gap gives the bad path only the rows that the table caused.
			batch.Parts[BadPathPart].Marks[i].Partial = true
			continue
		}
		for part, name := range l.options.Names {
			s.trail.follow(name, part, &batch.Parts[part].Marks[i])
		}
		reached[s] = mark.Position
	}
	for s, position := range reached {
		s.NoteEmpty(position, maps.Clone(s.trail))
	}
}

// newTrail goes on from the lease's row.
func (l *Loader) newTrail(s *shard) trail {
	t := trail{}
	for _, name := range l.options.Names {
		if position, known := s.EmptyAfter(name); known {
			t[name] = position
		}
	}
	return t
}

// follow sets a mark's Previous, and moves past the mark.
func (t trail) follow(name string, part int, mark *batching.Mark) {
	// A table needs no more than a range with no rows. A path's stretch must not name one that never was.
	if previous, known := t[name]; previous.IsZero() && (known || part == TablePart) {
		t[name] = mark.After
	}
	mark.Previous = t[name]
	switch {
	case mark.LastItem.IsZero() && mark.StoredEarlier == 0:
	case part == TablePart:
		t[name] = mark.LastItem
	default:
		t[name] = mark.Position
	}
}
