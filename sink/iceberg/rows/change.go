package rows

import (
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
)

// fillChange follows the order of columns.Changes.
func (e *Encoder) fillChange(doc *format.Doc) {
	c, origin := doc.Change, &doc.Origin
	text, number := e.room.keepText, e.room.keepInt
	textOrNull := func(value string) []byte {
		if value == "" {
			return nil
		}
		return text(value)
	}
	e.item.own = e.room.keepStruct(
		text(c.Source.String()), text(string(c.Op)), textOrNull(c.Version), textOrNull(c.ID),
		number(c.Time.UnixMicro()), number(c.Sent.UnixMicro()),
		c.Key, c.Types, c.Row, c.Before, c.Unchanged,
		text(origin.Stream.Name()), text(origin.Shard), text(origin.Sequence),
		number(origin.Sub), number(int64(origin.Inner)), number(origin.Arrival.UnixMicro()),
	)
}

func (s *scratch) keepInt(n int64) []byte {
	start := s.begin()
	*s = scratch(typed.AppendInt(typed.Value(*s), n))
	return (*s)[start:]
}
