package mirror

import (
	"encoding/json"
	"maps"
	"slices"

	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// row is the values of one row of the source, in room that it reuses.
type row struct {
	// cells has one for each of a layout's columns.
	cells []cell
	// unmapped has the JSON of the values that no column holds in full, by their names in the source.
	unmapped map[string]string
}

type cell struct {
	// value is nil for null, and otherwise lies in room.
	value, room typed.Value
	// isLost says that the value is null only because no change has given it.
	isLost bool
}

func newRow(l *layout) *row {
	return &row{cells: make([]cell, len(l.columns)), unmapped: map[string]string{}}
}

func (c *cell) set(value typed.Value) {
	c.value, c.isLost = nil, false
	if value != nil {
		c.room = notNull(append(c.room[:0], value...))
		c.value = c.room
	}
}

func (r *row) clear() {
	for i := range r.cells {
		r.cells[i].set(nil)
	}
	clear(r.unmapped)
}

// take copies one column from the first of some rows that has not lost it. Any of them may be nil.
func (r *row) take(l *layout, column int, from ...*row) {
	for _, other := range from {
		if other == nil || other.cells[column].isLost {
			continue
		}
		r.cells[column].set(other.cells[column].value)
		if text, isUnmapped := other.unmapped[l.columns[column].source]; isUnmapped {
			r.unmapped[l.columns[column].source] = text
		}
		return
	}
	r.cells[column].isLost = true
}

func (r *row) hasUnfit(l *layout, column int) bool { return r.unmapped[l.columns[column].source] != "" }

// firstLost is noColumn if no value is lost.
func (r *row) firstLost() int {
	return slices.IndexFunc(r.cells, func(c cell) bool { return c.isLost })
}

// unmappedJSON is the value of columns.Unmapped.
func (r *row) unmappedJSON() (object []byte) {
	if len(r.unmapped) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.unmapped)) {
		quoted, _ := json.Marshal(name) // a string always marshals
		object = append(jsonscan.AppendName(object, quoted), r.unmapped[name]...)
	}
	return jsonscan.CloseObject(object, 0)
}

func (r *row) setUnmapped(object []byte) {
	if len(object) == 0 {
		return
	}
	members, _ := new(jsonscan.Tree).Parse(object, jsonscan.StandardDepth) // what another writer has put there is dropped
	for name, value := range members.Members() {
		r.unmapped[string(name.Unquoted())] = string(value.Text())
	}
}

// setStored takes the values of a layout's fields.
func (r *row) setStored(values []typed.Value) {
	r.clear()
	for i := range r.cells {
		r.cells[i].set(values[i])
	}
	r.setUnmapped(values[len(r.cells)+1])
}

// appendTo appends the unmapped values, the places of the lost ones, and then each cell.
func (r *row) appendTo(to []byte) []byte {
	var lost typed.Value
	for i, c := range r.cells {
		if c.isLost {
			lost = typed.AppendField(lost, i, typed.Value{})
		}
	}
	to = typed.AppendElement(typed.AppendElement(to, r.unmappedJSON()), lost)
	for _, c := range r.cells {
		to = typed.AppendElement(to, c.value)
	}
	return to
}

// parse undoes appendTo.
func (r *row) parse(data []byte) {
	const unmappedAt, lostAt, firstCellAt = 0, 1, 2
	clear(r.unmapped)
	var lost typed.Value
	at := 0
	for value := range typed.Value(data).Elements() {
		switch at {
		case unmappedAt:
			r.setUnmapped(value)
		case lostAt:
			lost = value
		default:
			r.cells[at-firstCellAt].set(value)
		}
		at++
	}
	for i := range lost.Fields() {
		r.cells[i].isLost = true
	}
}
