// Package rows takes a table's rows from documents to data files. An Encoder turns a document into an item for the
// buffer, by the record's own schema. Write puts a batch's items into the columns that the table has by then.
package rows

import (
	"encoding/binary"

	"s3-loader/internal/typed"
)

// item is a row as it waits in the buffer. It depends on no version of the table.
type item struct {
	// sequence, sub and inner say which record it is.
	sequence []byte
	sub      int64
	inner    int
	// otherRules is as in an Entry.
	otherRules []byte
	// own is a struct of the loader's own columns, apart from _unmapped and load_tstamp.
	own      typed.Value
	unmapped []byte
	// pieces has a typed JSON record, or each entity of an enriched event.
	pieces []piece
	// text is the JSON that the pieces were made from, for a second reading.
	// A JSON record leaves it out if none is expected and nothing is unmapped, since its piece can be turned back into JSON.
	text []byte
	// emptyCells is how many empty cells the lists of each piece may have.
	emptyCells int
}

// piece is a value that a schema has typed.
type piece struct {
	// schema is the serial number of its type, or 0 for an entity that has no column.
	schema uint64
	// elements is how many its lists have in all.
	elements int
	value    typed.Value
}

func (it *item) appendTo(data []byte) []byte {
	data = appendBytes(data, it.sequence)
	data = binary.AppendUvarint(data, uint64(it.sub))
	data = binary.AppendUvarint(data, uint64(it.inner))
	data = appendBytes(data, it.otherRules)
	data = appendBytes(data, it.own)
	data = appendBytes(data, it.unmapped)
	data = appendBytes(data, it.text)
	data = binary.AppendUvarint(data, uint64(it.emptyCells))
	for _, p := range it.pieces {
		data = binary.AppendUvarint(data, p.schema)
		data = binary.AppendUvarint(data, uint64(p.elements))
		data = appendBytes(data, p.value)
	}
	return data
}

// parse undoes appendTo. The item points into data.
func (it *item) parse(data []byte) {
	rest := unread(data)
	it.sequence = rest.bytes()
	it.sub = int64(rest.number())
	it.inner = int(rest.number())
	it.otherRules = rest.bytes()
	it.own = rest.bytes()
	it.unmapped = rest.bytes()
	it.text = rest.bytes()
	it.emptyCells = int(rest.number())
	it.pieces = it.pieces[:0]
	for len(rest) > 0 {
		it.pieces = append(it.pieces, piece{schema: rest.number(), elements: int(rest.number()), value: rest.bytes()})
	}
}

// appendBytes appends 0 for nil, or else one more than the value's length, and the value.
func appendBytes(data, value []byte) []byte {
	if value == nil {
		return append(data, 0)
	}
	data = binary.AppendUvarint(data, uint64(len(value))+1)
	return append(data, value...)
}

// unread is what is left of an item's bytes.
type unread []byte

func (u *unread) number() uint64 {
	n, size := binary.Uvarint(*u)
	*u = (*u)[size:]
	return n
}

func (u *unread) bytes() []byte {
	length := int(u.number()) - 1
	if length < 0 {
		return nil
	}
	value := (*u)[:length:length]
	*u = (*u)[length:]
	return value
}
