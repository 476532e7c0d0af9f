package typed

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
)

// Walker walks JSON values against types, in room that it reuses. It is for one goroutine,
// and its results are valid until its next call. Any input is safe, but only valid JSON
// in UTF-8 gives meaningful results.
type Walker struct {
	unquoter
	// judging walks stop at a fault, and need not build text or leftovers.
	judging bool
	out     Value
	left    []byte
	// undeclared says that the walk has met a member that its type does not name.
	undeclared bool

	// slots and order are stacks, with a run for each object that is being walked.
	slots []slot
	// order has a field's index in its high half and its slot's in the low one, so that it sorts as numbers.
	order []uint64
	// slotOf is, by field, its slot's index plus one. It is all zero between objects.
	slotOf []int32

	failure failure
}

// slot is the member that has a field so far.
type slot struct {
	name, value []byte
	rank        int32
}

// failure is a Fault that costs nothing until it is asked for.
type failure struct {
	problem  Problem
	expected *Type
	value    []byte
	// steps lead from the value up to the root.
	steps []step
}

// step is a member's name, or else an element's index.
type step struct {
	name  string
	index int
}

const notAnElement = -1

// Check returns the first reason why data does not fit t, or nil.
func (w *Walker) Check(t *Type, data []byte) *Fault {
	w.judging = true
	w.undeclared = false
	if data = bytes.TrimSpace(data); t.nullable && isNull(data) || w.walk(t, data) {
		return nil
	}
	var path strings.Builder
	for _, s := range slices.Backward(w.failure.steps) {
		switch {
		case s.index != notAnElement:
			path.WriteString("[" + strconv.Itoa(s.index) + "]")
		case path.Len() > 0:
			path.WriteString("." + s.name)
		default:
			path.WriteString(s.name)
		}
	}
	return &Fault{w.failure.problem, path.String(), w.failure.expected.expectation(), w.failure.value}
}

// MetUndeclared reports whether the last Check met a member, at any depth, that its type does not name.
func (w *Walker) MetUndeclared() bool { return w.undeclared }

// Read returns what of data fits t, and as JSON whatever does not, or nil. That JSON mirrors data,
// with an array's elements in an object, by index. A misfit is null in value, and if it was
// required then so is what holds it, up to the root.
func (w *Walker) Read(t *Type, data []byte) (value Value, unmapped []byte) {
	w.judging = false
	if data = bytes.TrimSpace(data); !w.walk(t, data) {
		w.left = appendCompact(w.left[:0], data)
		return nil, w.left
	}
	if len(w.left) == 0 {
		return w.out, nil
	}
	return w.out, w.left
}

func (w *Walker) walk(t *Type, data []byte) bool {
	if w.out == nil {
		w.out = Value{}
	}
	w.out, w.left = w.out[:0], w.left[:0]
	return w.value(t, data)
}

// value appends to out and left. If it fails, the caller takes back what it appended.
func (w *Walker) value(t *Type, value []byte) bool {
	problem := Mismatch
	switch {
	case len(value) == 0 || isNull(value):
		problem = Missing
	case t.Kind == Struct:
		if value[0] == '{' {
			return w.object(t, value)
		}
	case t.Kind == List:
		if value[0] == '[' {
			return w.array(t, value)
		}
	default:
		problem = w.scalar(t, value)
	}
	if problem != Fits {
		w.failure = failure{problem, t, value, w.failure.steps[:0]}
	}
	return problem == Fits
}

// child appends a field or element after its length, and its leftovers after the name that left has from
// named on. If the value does not fit, the length says null.
func (w *Walker) child(t *Type, value []byte, named int) bool {
	w.out = append(w.out, 0, 0, 0, 0)
	outStart, leftStart := len(w.out), len(w.left)
	if !w.value(t, value) {
		w.out, w.left = w.out[:outStart], w.left[:leftStart]
		if !w.judging {
			w.left = appendCompact(w.left, value)
		}
		return false
	}
	w.out.seal(outStart)
	if len(w.left) == leftStart {
		w.left = w.left[:named]
	}
	return true
}

func (w *Walker) array(t *Type, array []byte) bool {
	outStart, leftStart := len(w.out), len(w.left)
	for i, element := range elements(array) {
		if w.judging {
			w.out, w.left = w.out[:outStart], w.left[:leftStart]
		}
		if isNull(element) && !t.ElementRequired {
			w.out = AppendElement(w.out, nil)
			continue
		}
		named := len(w.left)
		w.left = appendIndex(w.left, i)
		if !w.child(t.Element, element, named) && (w.judging || t.ElementRequired) {
			w.failure.steps = append(w.failure.steps, step{index: i})
			return false
		}
	}
	w.left = closeObject(w.left, leftStart)
	return true
}

func appendIndex(object []byte, index int) []byte {
	return append(strconv.AppendInt(append(object, `,"`...), int64(index), 10), `":`...)
}

// object takes time by its members, and not by how many fields t has.
func (w *Walker) object(t *Type, object []byte) bool {
	first, leftStart := len(w.slots), len(w.left)
	w.assign(t, object)
	fits := true
	for i, end := first, len(w.slots); fits && i < end; i++ {
		index := w.order[i] >> 32
		fits = w.field(&t.Fields[index], index, w.slots[uint32(w.order[i])])
	}
	// Slots point into the record, and would keep it alive.
	clear(w.slots[first:])
	w.slots, w.order, w.left = w.slots[:first], w.order[:first], closeObject(w.left, leftStart)
	return fits
}

// assign pushes a slot for each field that needs a look, and leaves over the members that get none.
func (w *Walker) assign(t *Type, object []byte) {
	if len(w.slotOf) < len(t.Fields) {
		w.slotOf = make([]int32, len(t.Fields))
	}
	first := len(w.slots)
	for quoted, value := range members(object) {
		name, exact := w.unquote(quoted)
		feeds, declared := t.members[string(name)]
		w.undeclared = w.undeclared || !declared
		loser := slot{quoted, value, feeds.rank}
		if declared && exact {
			at := w.slotOf[feeds.field]
			if at == 0 {
				w.push(int(feeds.field), loser)
				continue
			}
			if holder := &w.slots[at-1]; loser.displaces(*holder) {
				*holder, loser = loser, *holder
			}
			if isNull(loser.value) {
				continue
			}
		}
		if !w.judging {
			w.left = appendMember(w.left, loser.name, loser.value)
		}
	}
	for _, index := range t.always {
		if w.slotOf[index] == 0 {
			// One absent field is enough to fail on.
			if w.push(index, slot{}); t.Fields[index].Constant == "" {
				break
			}
		}
	}
	for _, entry := range w.order[first:] {
		w.slotOf[entry>>32] = 0
	}
	slices.Sort(w.order[first:])
}

func (w *Walker) push(field int, s slot) {
	w.order = append(w.order, uint64(field)<<32|uint64(len(w.slots)))
	w.slots = append(w.slots, s)
	w.slotOf[field] = int32(len(w.slots))
}

// displaces lets the last of one name win, as most readers of JSON do.
func (s slot) displaces(holder slot) bool {
	return s.rank == holder.rank || isNull(holder.value) || s.rank < holder.rank && !isNull(s.value)
}

func (w *Walker) field(field *Field, index uint64, s slot) bool {
	if isNull(s.value) && !field.Required {
		return true
	}
	outStart, named := len(w.out), len(w.left)
	w.out = binary.AppendUvarint(w.out, index)
	if field.Constant != "" {
		w.out = append(append(w.out, 0, 0, 0, 0), field.Constant...)
		w.out.seal(len(w.out) - len(field.Constant))
		return true
	}
	if !w.judging {
		w.left = appendName(w.left, s.name)
	}
	if w.child(field.Type, s.value, named) {
		return true
	}
	w.out = w.out[:outStart]
	// The field has its first member's type, so the others are not at fault for differing from it.
	if !field.Required && (!w.judging || field.tolerant || s.rank > 0) {
		return true
	}
	name := field.Name
	if len(field.Members) > 0 {
		name = field.Members[s.rank]
	}
	w.failure.steps = append(w.failure.steps, step{name, notAnElement})
	return false
}
