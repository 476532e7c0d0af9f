package batching

import (
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// Without returns what a taken batch holds apart from the lines of the given lanes, for when
// another worker will load those. It recompresses the objects concerned and leaves batch as it is.
func (b *Buffer) Without(batch *Batch, lanes []Lane) (*Batch, error) {
	dropped := make([]bool, len(batch.Marks))
	renumbered := make([]int32, len(batch.Marks))
	rest := &Batch{Reason: batch.Reason, Schemas: batch.Schemas}
	for i, mark := range batch.Marks {
		if dropped[i] = slices.Contains(lanes, mark.Lane); !dropped[i] {
			renumbered[i], rest.Marks = int32(len(rest.Marks)), append(rest.Marks, mark)
		}
	}
	for _, object := range batch.Objects {
		var spans []span
		for _, s := range object.spans {
			if !dropped[s.mark] {
				s.mark = renumbered[s.mark]
				spans = append(spans, s)
			}
		}
		if len(spans) < len(object.spans) {
			var err error
			if object, err = b.rewrite(object, dropped); err != nil {
				return nil, fmt.Errorf("read back a buffered object: %w", err)
			}
		}
		if object.Lines > 0 {
			kept := *object
			kept.spans = spans
			rest.Objects = append(rest.Objects, &kept)
		}
	}
	return rest, nil
}

func (b *Buffer) rewrite(object *Object, dropped []bool) (*Object, error) {
	text, err := gzip.NewReader(object.Open())
	if err != nil {
		return nil, err
	}
	kept := &Object{Group: object.Group, Collected: object.Collected}
	for _, s := range object.spans {
		if dropped[s.mark] {
			if _, err := io.CopyN(io.Discard, text, s.bytes); err != nil {
				return nil, err
			}
			continue
		}
		kept.Lines += int(s.lines)
		kept.RawBytes += s.bytes
		for left := s.bytes; left > 0; {
			n, start := min(left, runBytes), len(kept.staged)
			kept.staged = slices.Grow(kept.staged, int(n))[:start+int(n)]
			if _, err := io.ReadFull(text, kept.staged[start:]); err != nil {
				return nil, err
			}
			left -= n
			if kept.uncut += n; kept.uncut >= runBytes {
				b.deflaters.compress(kept.cut(historyBytes))
			}
		}
	}
	if kept.uncut > 0 {
		b.deflaters.compress(kept.cut(historyBytes))
	}
	if len(object.index.encoded) > 0 {
		for entry := range object.origins() {
			if !dropped[entry.Mark] {
				kept.index.add(entry)
			}
		}
	}
	kept.finish()
	return kept, nil
}
