package typed

import (
	"bytes"
	"math"

	"s3-loader/internal/jsonscan"
)

const (
	// maxInferredDepth is the deepest nesting of structs and lists that records can give a table.
	maxInferredDepth = 16
	// maxExactWhole is 2^53. A double holds every whole number up to it.
	maxExactWhole = 1 << 53
	// dominantShare is the part of a field's values that must be of one kind for its column to have that type.
	dominantShare = 0.9
)

// Survey counts what records have in the members that a type does not name, and chooses their types. It is for one goroutine.
type Survey struct {
	rules *Inference
	root  fieldStats
	// room is how many more new members it may keep count of.
	room int
	// isFull says that no more room can be freed.
	isFull bool
	name   []byte
}

// fieldStats counts the values that have been seen in one place of the records.
type fieldStats struct {
	member string
	// known is the type that the place has already, or nil.
	known *Type

	texts, times, bools, numbers, objects, lists int
	// These say what the numbers need.
	hasFraction, beyondDouble, beyondLong bool
	element                               *fieldStats

	// members are in the order in which they were first seen. memberCount counts those of all objects, known ones too.
	members     []*fieldStats
	byMember    map[string]*fieldStats
	memberCount int
	// ids is how many of the new members' names look like ids. hasManyIDs says that more were seen than are kept.
	ids        int
	hasManyIDs bool
	// isMap says that the names have been found to be data, and are no longer kept.
	isMap bool

	// byField has the stats for the fields of lastType, which spares AddValue most lookups.
	lastType *Type
	byField  []*fieldStats
}

// NewSurvey takes a type from ReadingOf or Extended, and the most new members to keep count of.
func (in *Inference) NewSurvey(known *Type, room int) *Survey {
	return &Survey{rules: in, root: fieldStats{known: known}, room: room}
}

// Add counts a record.
func (s *Survey) Add(record jsonscan.Node) { s.add(&s.root, record, 0) }

// AddValue counts a record that a type from Extended has read whole.
func (s *Survey) AddValue(t *Type, record Value) { s.addValue(&s.root, t, record, 0) }

func (s *Survey) add(seen *fieldStats, node jsonscan.Node, depth int) {
	switch kind := node.Kind(); {
	case kind == '{' && seen.mayBe(Struct):
		s.addObject(seen, node, depth)
	case kind == '[' && seen.mayBe(List):
		seen.lists++
		if depth > maxInferredDepth {
			return
		}
		for _, element := range node.Elements() {
			s.add(seen.elements(), element, depth+1)
		}
	case kind == 'n' || seen.known != nil:
	case kind == 't' || kind == 'f':
		seen.bools++
	case kind != '"':
		seen.addNumber(node.Text())
	case isRFC3339(node.Unquoted()):
		seen.times++
	default:
		seen.texts++
	}
}

func (s *Survey) addObject(seen *fieldStats, object jsonscan.Node, depth int) {
	seen.objects++
	if depth > maxInferredDepth {
		return
	}
	for quoted, value := range object.Members() {
		seen.memberCount++
		name, exact := quoted.Plain()
		if !exact {
			s.name, exact = jsonscan.AppendUnquoted(s.name[:0], quoted.Text())
			name = s.name
		}
		if !exact || value.Kind() == 'n' {
			continue
		}
		if member := s.member(seen, name); member != nil {
			s.add(member, value, depth+1)
		}
	}
}

func (s *Survey) addValue(seen *fieldStats, t *Type, v Value, depth int) {
	switch {
	case v == nil:
	case t.Kind == Struct && seen.mayBe(Struct):
		s.addFields(seen, t, v, depth)
	case t.Kind == List && seen.mayBe(List):
		seen.lists++
		for element := range v.Elements() {
			s.addValue(seen.elements(), t.Element, element, depth+1)
		}
	case t.Kind == JSON && (seen.mayBe(Struct) || seen.mayBe(List)):
		if node, err := new(jsonscan.Tree).Parse(v, jsonscan.StandardDepth); err == nil {
			s.add(seen, node, depth)
		}
	case seen.known != nil:
	case t.Kind == Bool:
		seen.bools++
	case t.Kind == Timestamp && (!t.isGuess || isRFC3339(v[scalarBytes:])), t.Kind == String && isRFC3339(v):
		seen.times++
	case t.Kind == Double && len(v) > scalarBytes:
		seen.addNumber(v[scalarBytes:])
	case t.Kind == Double:
		seen.numbers++
		seen.hasFraction = seen.hasFraction || v.Float() != math.Trunc(v.Float())
	case t.Kind.isNumber():
		seen.addNumber(AppendJSON(nil, t, v))
	default:
		seen.texts++
	}
}

func (s *Survey) addFields(seen *fieldStats, t *Type, fields Value, depth int) {
	seen.objects++
	if seen.lastType != t {
		seen.lastType = t
		seen.byField = make([]*fieldStats, len(t.Fields))
	}
	for i, value := range fields.Fields() {
		seen.memberCount++
		if seen.byField[i] == nil {
			seen.byField[i] = s.member(seen, []byte(t.Fields[i].Members[0]))
		}
		if member := seen.byField[i]; member != nil {
			s.addValue(member, t.Fields[i].Type, value, depth+1)
		}
	}
}

// mayBe reports whether the place has that kind, or none yet.
func (seen *fieldStats) mayBe(kind Kind) bool { return seen.known == nil || seen.known.Kind == kind }

func (seen *fieldStats) elements() *fieldStats {
	if seen.element == nil {
		seen.element = new(fieldStats)
		if seen.known != nil {
			seen.element.known = seen.known.Element
		}
	}
	return seen.element
}

func (seen *fieldStats) addNumber(text []byte) {
	seen.numbers++
	if bytes.ContainsAny(text, ".eE") {
		seen.hasFraction = true
		return
	}
	whole, problem := parseWhole(Long, text)
	seen.beyondLong = seen.beyondLong || problem != Fits
	seen.beyondDouble = seen.beyondDouble || problem != Fits || whole > maxExactWhole || whole < -maxExactWhole
}

// member returns the stats of an object's member, or nil if that can get no column.
func (s *Survey) member(object *fieldStats, name []byte) *fieldStats {
	if member := object.byMember[string(name)]; member != nil {
		return member
	}
	var known *Type
	if object.known != nil {
		if target := object.known.targetOf(name); target != nil {
			known = object.known.Fields[target.field].Type
		}
	}
	if known == nil && !s.admit(object, name) {
		return nil
	}
	member := &fieldStats{member: string(name), known: known}
	if object.byMember == nil {
		object.byMember = map[string]*fieldStats{}
	}
	object.byMember[member.member] = member
	object.members = append(object.members, member)
	return member
}

// admit reports whether to keep count of a new member, and if so takes room for it.
func (s *Survey) admit(object *fieldStats, name []byte) bool {
	if s.room == 0 && !s.isFull {
		s.freeRoom()
	}
	isID := looksLikeID(name)
	switch {
	case isID && (object.ids == maxIDFields || len(name) > maxNameLength):
		object.hasManyIDs = true
		return false
	case object.isMap || s.room == 0:
		return false
	case isID:
		object.ids++
	}
	s.room--
	return true
}

// Additions returns the fields that the known type lacks, inside those of its structs that hold them. It is nil if there are none.
func (s *Survey) Additions() *Type { return s.structFor(&s.root, nil, 0) }

// typeFor is nil for a place that needs no new column, or whose values do not yet show a type.
func (s *Survey) typeFor(seen *fieldStats, path []fieldNames, depth int) *Type {
	if seen.known != nil {
		return s.nestedFor(seen, seen.known.Kind, path, depth)
	}
	kind := seen.kind()
	isNested := kind == Struct || kind == List
	switch chosen := s.rules.chosenType(path); {
	case chosen != nil && (chosen.Kind == JSON || !isNested):
		return chosen
	case isNested && depth > maxInferredDepth:
		return &Type{Kind: JSON}
	case isNested:
		return s.nestedFor(seen, kind, path, depth)
	case kind == Decimal:
		return &Type{Kind: Decimal, Precision: maxPrecision}
	case kind == Unsupported:
		return nil
	}
	return &Type{Kind: kind, inferred: true, isGuess: true}
}

func (s *Survey) nestedFor(seen *fieldStats, kind Kind, path []fieldNames, depth int) *Type {
	switch {
	case kind == Struct:
		return s.structFor(seen, path, depth)
	case kind == List && seen.element != nil:
		if element := s.typeFor(seen.element, path, depth+1); element != nil {
			return &Type{Kind: List, Element: element}
		}
	}
	return nil
}

// kind is Unsupported if the place has had no value.
func (seen *fieldStats) kind() Kind {
	all := seen.texts + seen.times + seen.bools + seen.numbers + seen.objects + seen.lists
	dominates := func(count int) bool { return float64(count) >= dominantShare*float64(all) }
	switch {
	case all == 0:
		return Unsupported
	case dominates(seen.times):
		return Timestamp
	case dominates(seen.times + seen.texts):
		return String
	case dominates(seen.bools):
		return Bool
	case dominates(seen.numbers):
		return seen.numberKind()
	case dominates(seen.objects):
		return Struct
	case dominates(seen.lists):
		return List
	}
	return JSON
}

// numberKind is Double for whole numbers too, since 10.5 may follow 10 and Iceberg cannot widen a long to hold that.
func (seen *fieldStats) numberKind() Kind {
	switch {
	case seen.hasFraction || !seen.beyondDouble:
		return Double
	case seen.beyondLong:
		return Decimal
	}
	return Long
}

// structFor gives JSON text for a new object that is a map. A struct that turns out to be one gets no more fields.
func (s *Survey) structFor(seen *fieldStats, path []fieldNames, depth int) *Type {
	var fields, added, inKnown []Field
	takesIDs := seen.hasFewIDs()
	for _, member := range seen.members {
		below := stepTo(member.member, path)
		if member.known == nil && !takesIDs && looksLikeID([]byte(member.member)) && s.rules.chosenType(below) == nil {
			continue
		}
		field := Field{Members: []string{member.member}, Type: s.typeFor(member, below, depth+1)}
		switch {
		case field.Type == nil:
			continue
		case member.known == nil:
			added = append(added, field)
		default:
			inKnown = append(inKnown, field)
		}
		fields = append(fields, field)
	}
	if depth > 0 && seen.looksLikeMap(added, s.rules.MaxColumns) {
		if seen.known == nil {
			return &Type{Kind: JSON}
		}
		fields = inKnown
	}
	if len(fields) == 0 {
		return nil
	}
	nameFields(fields, nil, depth == 0)
	return NewStruct(fields)
}
