package typed

import (
	"encoding/binary"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/jsonscan"
)

// maxKeptBytes bounds the buffers that a Walker keeps between calls, so that one huge record does not stay in memory.
const maxKeptBytes = 1 << 18

// NoCellLimit lets Read leave any number of cells empty.
const NoCellLimit = math.MaxInt

// Walker walks JSON values against types, in buffers that it reuses. It is for one goroutine,
// and its results are valid until its next call. The JSON must be in UTF-8.
type Walker struct {
	// Zone is the zone of times that have none. If it is nil, they do not fit.
	Zone *time.Location

	out Value
	// unmapped is the JSON of what out does not hold.
	unmapped []byte
	// unquoted holds the last string that had escapes.
	unquoted []byte
	// levels has scratch space for each object that is being walked, from the root down to depth.
	levels []*level
	depth  int

	// lenient is set where a value that does not fit goes to unmapped. Where it is not, the walk is strict and gives a fault.
	lenient    bool
	undeclared bool
	elements   int
	// infers is set during ReadInferred, and sawNull is for its result.
	infers, sawNull bool
	// emptyCells counts the nulls that the lists in out need in a table's leaf columns.
	emptyCells, maxEmptyCells int
	// passedLimit says that the current field's list has taken emptyCells past maxEmptyCells.
	passedLimit bool
	// fault is what ended a strict walk. Each level above adds its step to the path, such as .price or [2].
	fault *Fault
	// excused says that a strict walk has met a value that does not fit, but may be valid.
	// gaps has the required fields that such values left null.
	excused bool
	gaps    map[*Gap]bool
}

// level holds an object's members by field, so that they can be written in the order of the fields.
type level struct {
	slots []slot
	// filled has a bit for each slot that is not zero.
	filled []uint64
}

// slot is the member that fills a field.
type slot struct {
	name, value jsonscan.Node
	// rank is the name's place in the field's Members.
	rank int32
}

// Encoded is a value that fits its type, or that may be valid although it does not.
type Encoded struct {
	// Type is the one to store the value by. If the record is valid but does not fit, it is a copy that is never
	// StoredAsIs, since a table's column may hold what the schema's own type cannot.
	Type *Type
	// Gaps are the required fields that the value leaves null, each once.
	Gaps []*Gap
	// Value is nil only for a null that the schema allows. Unmapped is then that null.
	Value Value
	// Unmapped is as Read gives it.
	Unmapped []byte
	// Elements counts those of all lists. In a column of n leaves, they leave at most n times as many cells empty.
	Elements int
	// Undeclared is whether an object, at any depth, has a member that its type does not name.
	Undeclared bool
}

// Encode returns node as a value of t, or else the first reason why it does not fit. The value is what Read would give
// with NoCellLimit, if the Gaps were optional. In a JSON record, a value that does not fit its column is a fault only if
// the schema certainly forbids it, or if it is a time that needs a zone.
func (w *Walker) Encode(t *Type, node jsonscan.Node) (Encoded, *Fault) {
	w.lenient = t.nullable && node.Kind() == 'n'
	w.maxEmptyCells = NoCellLimit
	w.excused = false
	w.gaps = nil
	isRecord := t.reread != nil
	switch {
	case !isRecord:
	case node.Kind() != '{' && t.Allows(node):
		return w.encodeNonObject(t, node), nil
	case node.Kind() == '{' && t.leeway.types&objectType == 0, node.Kind() != '{' && len(t.Fields) == 0:
		return Encoded{}, &Fault{Problem: Mismatch, Expected: "a value that the schema allows", Value: node.Text()}
	}

	value, unmapped := w.walk(t, node)
	if value == nil && !w.lenient {
		fault := w.fault
		w.fault = nil
		fault.Path = strings.TrimPrefix(fault.Path, ".")
		return Encoded{}, fault
	}
	var gaps []*Gap
	if w.excused {
		t = t.reread
		gaps = w.sortedGaps()
	}
	return Encoded{Type: t, Gaps: gaps, Value: value, Unmapped: unmapped, Elements: w.elements, Undeclared: w.undeclared}, nil
}

// sortedGaps lists them in the order of the fields.
func (w *Walker) sortedGaps() []*Gap { return slices.SortedFunc(maps.Keys(w.gaps), (*Gap).compare) }

// encodeNonObject takes a valid record that is not an object. All of it is unmapped, and all its columns are null.
func (w *Walker) encodeNonObject(t *Type, node jsonscan.Node) Encoded {
	var gaps []*Gap
	for i := range t.Fields {
		if field := &t.Fields[i]; field.Required {
			gaps = append(gaps, field.leeway.gap)
		}
	}
	_, unmapped := w.Read(t, node, NoCellLimit)
	return Encoded{Type: t.reread, Gaps: gaps, Value: Value{}, Unmapped: unmapped}
}

// Read returns the part of node that fits t, and the rest as JSON, or nil if there is no rest. That JSON has node's
// structure, but an array becomes an object keyed by index. What does not fit is null in value. If it was required,
// then its parent is null too, and so on up to the root.
//
// Each element of a list takes a cell in each of its type's leaves, even where it has no value. A list does not fit
// if it would take the empty cells of all lists past maxEmptyCells. If such a list is required, it is left empty.
func (w *Walker) Read(t *Type, node jsonscan.Node, maxEmptyCells int) (value Value, unmapped []byte) {
	w.lenient = true
	w.maxEmptyCells = maxEmptyCells
	return w.walk(t, node)
}

func (w *Walker) walk(t *Type, node jsonscan.Node) (value Value, unmapped []byte) {
	if w.out == nil {
		w.out = Value{}
	}
	w.out, w.unmapped = w.out[:0], w.unmapped[:0]
	w.undeclared = false
	w.elements, w.emptyCells = 0, 0
	if w.value(t, node) {
		value = w.out
	} else {
		w.leaveUnmapped(node, 0)
	}
	if len(w.unmapped) > 0 {
		unmapped = w.unmapped
	}
	if cap(w.out)+cap(w.unmapped)+cap(w.unquoted) > maxKeptBytes {
		w.out, w.unmapped, w.unquoted = nil, nil, nil
	}
	return value, unmapped
}

// value appends to out and unmapped. If it fails, the caller takes back what it appended.
func (w *Walker) value(t *Type, node jsonscan.Node) bool {
	problem := Mismatch
	switch kind := node.Kind(); {
	case kind == 0 || kind == 'n':
		problem = Missing
	case t.Kind == Struct && kind == '{':
		return w.object(t, node)
	case t.Kind == List && kind == '[':
		return w.array(t, node)
	case t.Kind != Struct && t.Kind != List:
		problem = w.scalar(t, node)
	}
	if problem != Fits && !w.lenient {
		w.fault = &Fault{Problem: problem, Expected: t.expectation(), Value: node.Text()}
	}
	return problem == Fits
}

// child appends a field or an element with its length. If it does not fit, it appends a null.
func (w *Walker) child(t *Type, node jsonscan.Node) bool {
	outStart, unmappedStart := len(w.out), len(w.unmapped)
	emptyCells := w.emptyCells
	w.out = append(w.out, nullLength)
	if w.value(t, node) {
		w.out = w.out.setLength(outStart)
		return true
	}
	w.out = w.out[:outStart+1]
	w.emptyCells = emptyCells
	w.leaveUnmapped(node, unmappedStart)
	return false
}

// leaveUnmapped puts all of a value that does not fit in unmapped, in place of what its parts have put there since start.
func (w *Walker) leaveUnmapped(node jsonscan.Node, start int) {
	if w.lenient {
		w.unmapped = jsonscan.AppendCompact(w.unmapped[:start], node.Text())
	}
}

// excuse is called when a value has just caused a fault in a strict walk. If the value may be valid, excuse clears the
// fault, and puts the value in unmapped in place of what its parts have put there since start.
func (w *Walker) excuse(l *leeway, node jsonscan.Node, index, start int) bool {
	// A fault with a path lies further down, where it was not excused.
	if w.fault.Path != "" || w.fault.Problem == NoZone || !l.excuses(node, index) {
		return false
	}
	w.unmapped = w.unmapped[:start]
	if w.fault.Problem != Missing {
		w.unmapped = jsonscan.AppendCompact(w.unmapped, node.Text())
	}
	w.fault = nil
	w.excused = true
	if l.gap == nil {
		return true
	}
	if w.gaps == nil {
		w.gaps = map[*Gap]bool{}
	}
	w.gaps[l.gap] = true
	return true
}

// insertName puts a member's name before the unmapped JSON of its value, which begins at start.
func (w *Walker) insertName(start int, name []byte) {
	w.unmapped = slices.Insert(w.unmapped, start, name...)
}

func (w *Walker) array(t *Type, array jsonscan.Node) bool {
	unmappedStart := len(w.unmapped)
	for i, element := range array.Elements() {
		w.elements++
		outStart, valueStart := len(w.out), len(w.unmapped)
		if element.Kind() == 'n' && !t.ElementRequired {
			w.out = append(w.out, nullLength)
		} else if !w.child(t.Element, element) {
			if w.lenient && t.ElementRequired {
				return false
			}
			if !w.lenient && !w.excuse(t.leeway, element, i, valueStart) {
				w.fault.Path = "[" + strconv.Itoa(i) + "]" + w.fault.Path
				return false
			}
		}
		if len(w.unmapped) > valueStart {
			w.insertName(valueStart, jsonscan.AppendIndex(make([]byte, 0, 32), i))
		}
		if w.maxEmptyCells != NoCellLimit {
			written, _ := w.out[outStart:].cut()
			w.emptyCells += t.Element.Leaves() - t.Element.leavesWithValues(written)
			if w.emptyCells > w.maxEmptyCells {
				w.passedLimit = true
				return false
			}
		}
	}
	w.unmapped = jsonscan.CloseObject(w.unmapped, unmappedStart)
	return true
}

// leavesWithValues counts the leaves of t that have a value in v.
// A list with elements counts in full, since it has already counted its own empty cells.
func (t *Type) leavesWithValues(v Value) (leaves int) {
	switch {
	case v == nil, t.Kind == List && len(v) == 0:
		return 0
	case t.Kind != Struct:
		return t.Leaves()
	}
	for i, field := range v.Fields() {
		leaves += t.Fields[i].Type.leavesWithValues(field)
	}
	return leaves
}

func (w *Walker) object(t *Type, object jsonscan.Node) bool {
	if w.depth == len(w.levels) {
		w.levels = append(w.levels, new(level))
	}
	level := w.levels[w.depth]
	if len(level.slots) < len(t.Fields) {
		level.slots = make([]slot, len(t.Fields))
		level.filled = make([]uint64, len(t.always))
	}
	unmappedStart := len(w.unmapped)
	w.depth++
	w.assign(t, object, level)
	fits := w.fields(t, level)
	w.depth--
	w.unmapped = jsonscan.CloseObject(w.unmapped, unmappedStart)
	return fits
}

// fields writes the members of a level in the order of t's fields. It empties all their slots, even if one does not fit.
// It visits only the fields that have a member, are required or are constant, so a wide type costs little.
func (w *Walker) fields(t *Type, level *level) bool {
	fits := true
	for word, always := range t.always {
		due := level.filled[word]
		if fits {
			due |= always
		}
		for ; due != 0; due &= due - 1 {
			index := word*64 + bits.TrailingZeros64(due)
			field, member := &t.Fields[index], &level.slots[index]
			// Most values are strings with no escapes, which this spares several calls.
			if text, plain := member.value.Plain(); plain && field.Type.Kind == String {
				w.out = AppendField(w.out, index, text)
			} else if fits {
				fits = w.field(field, index, member)
			}
			*member = slot{}
		}
		level.filled[word] = 0
	}
	return fits
}

// assign puts each member in its field's slot. The members that get no slot are unmapped.
func (w *Walker) assign(t *Type, object jsonscan.Node, level *level) {
	for name, value := range object.Members() {
		text, exact := name.Plain()
		if !exact {
			text, exact = w.unescape(name)
		}
		target := t.targetOf(text)
		if target == nil && w.infers {
			w.leaveUnknown(name, value)
			continue
		}
		if target == nil || !exact {
			w.undeclared = w.undeclared || target == nil
			w.unmapped = jsonscan.AppendMember(w.unmapped, name, value)
			continue
		}
		holder := &level.slots[target.field]
		if holder.value.Kind() == 0 {
			holder.name, holder.value, holder.rank = name, value, target.rank
			level.filled[target.field/64] |= 1 << (target.field % 64)
			continue
		}
		member := slot{name, value, target.rank}
		if member.displaces(*holder) {
			*holder, member = member, *holder
		}
		if member.value.Kind() != 'n' {
			w.unmapped = jsonscan.AppendMember(w.unmapped, member.name, member.value)
		}
	}
}

// displaces reports whether s takes a slot from its holder. Of two with one name the last wins, as in most readers of JSON.
func (s slot) displaces(holder slot) bool {
	return s.rank == holder.rank || holder.value.Kind() == 'n' || s.rank < holder.rank && s.value.Kind() != 'n'
}

// unescape's text is valid until its next call.
func (w *Walker) unescape(quoted jsonscan.Node) (text []byte, exact bool) {
	w.unquoted, exact = jsonscan.AppendUnquoted(w.unquoted[:0], quoted.Text())
	return w.unquoted, exact
}

func (w *Walker) field(field *Field, index int, s *slot) bool {
	if field.Constant != "" {
		w.out = AppendField(w.out, index, Value(field.Constant))
		return true
	}
	if s.value.Kind() == 'n' && !field.Required {
		w.sawNull = true
		return true
	}

	outStart, valueStart := len(w.out), len(w.unmapped)
	wasLenient := w.lenient
	w.out = binary.AppendUvarint(w.out, uint64(index))
	w.lenient = wasLenient || field.forgives(s.rank)
	w.passedLimit = false
	fits := w.child(field.Type, s.value)
	if !fits && w.passedLimit && field.Required {
		// A null here would make the list's parent null too, and perhaps the whole row.
		w.out = AppendField(w.out[:outStart], index, Value{})
		fits = true
	}
	w.passedLimit = false
	if !fits {
		w.out = w.out[:outStart]
		if w.lenient {
			fits = !field.Required
		} else {
			fits = w.excuse(field.leeway, s.value, 0, valueStart)
		}
	}
	w.lenient = wasLenient

	if !fits && !w.lenient {
		w.fault.Path = "." + field.memberName(s.rank) + w.fault.Path
	}
	if fits && len(w.unmapped) > valueStart {
		w.insertName(valueStart, jsonscan.AppendName(make([]byte, 0, 64), s.name.Text()))
	}
	return fits
}

// forgives reports whether a valid record may have a value of another type in the member of that rank.
// The field has its first member's type, so the others are not at fault for differing from it.
func (f *Field) forgives(rank int32) bool { return !f.Required && (f.tolerant || rank > 0) }

func (f *Field) memberName(rank int32) string {
	if len(f.Members) == 0 {
		return f.Name
	}
	return f.Members[rank]
}
