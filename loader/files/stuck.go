package files

import (
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

// releasable gives the reserved stretches that this run must leave out, and of which no run has loaded a line.
// Only a rewind can fill those, and it would wait for a load for good.
func (r *run) releasable(source *Source) (provenance.Ranges, error) {
	p := r.archive.plan
	listed, err := r.historyOfPieces(p.stuck)
	if err != nil {
		return nil, err
	}
	files := r.filesOf(source, p.stuck)
	ranges := provenance.Ranges{}
	for _, c := range p.stuck {
		// With a line missing, an object that is not at hand may have been loaded.
		if c.Whole() == nil {
			continue
		}
		var free, inUse stream.Set
		for _, piece := range c {
			given := listed[contentOf(piece)].everGiven()
			var isGiven bool
			if err := r.eachLineOf(piece, files, func(number int64, _ string) { isGiven = isGiven || given.Contains(number) }); err != nil {
				return nil, err
			}
			switch fate := p.fates[idOf(piece)]; {
			case isGiven, fate != unresolved && fate != repeat:
				inUse = inUse.Plus(piece.Interval)
			case fate == unresolved:
				free = free.Plus(withRoomBefore(piece.Stretch))
			}
		}
		ranges[c[0].Lane] = ranges[c[0].Lane].Plus(free.Minus(inUse)...)
	}
	return ranges, nil
}
