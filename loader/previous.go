package loader

import (
	"maps"

	"s3-loader/batching"
	"s3-loader/internal/stream"
)

// emptyAfter maps a destination's name to the position after which a shard has given it nothing.
// It has no entry where that is unknown.
type emptyAfter map[string]stream.Position

// SetPrevious fulfils streamSource. It sets each mark's Previous to where its shard last gave the part anything.
// It also notes those positions in the lease, for the next owner.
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
			s.emptyAfter.advance(name, part, &batch.Parts[part].Marks[i])
		}
		reached[s] = mark.Position
	}
	for s, position := range reached {
		s.NoteEmpty(position, maps.Clone(s.emptyAfter))
	}
}

// emptyAfterOf reads the positions that the last owner left in the lease's row.
func (l *Loader) emptyAfterOf(s *shard) emptyAfter {
	e := emptyAfter{}
	for _, name := range l.options.Names {
		if position, known := s.EmptyAfter(name); known {
			e[name] = position
		}
	}
	return e
}

// advance sets a mark's Previous, and moves past the mark.
func (e emptyAfter) advance(name string, part int, mark *batching.Mark) {
	// If the position is unknown, a table can use the mark's start, since any range with no rows will do for it.
	// A path cannot: its label would point to a previous stretch that does not exist.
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
