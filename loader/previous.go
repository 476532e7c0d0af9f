package loader

import (
	"maps"

	"s3-loader/batching"
	"s3-loader/internal/stream"
)

// emptyAfter has, by a destination's name, the position after which a shard has given it nothing. It lacks those for which that is unknown.
type emptyAfter map[string]stream.Position

// SetPrevious fulfils streamSource. It tells each mark where its shard last gave the part anything, and has the lease note that for the next owner.
func (l *Loader) SetPrevious(batch *batching.Batch) {
	reached := map[*shard]stream.Position{}
	for i, mark := range batch.Marks {
		s, leased := mark.Lane.(*shard)
		if !leased {
			// A table's gap gives the bad path only the rows that the table caused.
			batch.Parts[BadPathPart].Marks[i].Partial = true
			continue
		}
		for part, name := range l.options.Names {
			s.emptyAfter.follow(name, part, &batch.Parts[part].Marks[i])
		}
		reached[s] = mark.Position
	}
	for s, position := range reached {
		s.NoteEmpty(position, maps.Clone(s.emptyAfter))
	}
}

// emptyAfterOf goes on from the lease's row.
func (l *Loader) emptyAfterOf(s *shard) emptyAfter {
	e := emptyAfter{}
	for _, name := range l.options.Names {
		if position, known := s.EmptyAfter(name); known {
			e[name] = position
		}
	}
	return e
}

// follow sets a mark's Previous, and moves past the mark.
func (e emptyAfter) follow(name string, part int, mark *batching.Mark) {
	// A table needs no more than a range with no rows. A path's stretch must not name one that never was.
	if previous, known := e[name]; previous.IsZero() && (known || part == TablePart) {
		e[name] = mark.After
	}
	mark.Previous = e[name]
	switch {
	case mark.LastItem.IsZero() && mark.StoredEarlier == 0:
	case part == TablePart:
		e[name] = mark.LastItem
	default:
		e[name] = mark.Position
	}
}
