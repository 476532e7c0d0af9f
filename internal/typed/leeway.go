package typed

import (
	"slices"

	"s3-loader/internal/jsonscan"
)

// maxTupleLeeway is the longest tuple whose elements are each judged by their own schema.
const maxTupleLeeway = 32

// Gap is a required field, or the required elements of a list, where a valid record may leave a null.
// A table must make that optional before it takes such a record.
type Gap struct {
	// Record is the type that has the field.
	Record *Type
	// steps lead down to it. Each is the index of a field, or 0 for a list's elements.
	steps []int
}

// PathIn returns the gap's path in t, which is Record with a table's names. A list's elements are a step named element.
func (g *Gap) PathIn(t *Type) (path []string) {
	for _, step := range g.steps {
		if t.Kind == List {
			path = append(path, "element")
			t = t.Element
		} else {
			path = append(path, t.Fields[step].Name)
			t = t.Fields[step].Type
		}
	}
	return path
}

func (g *Gap) below(step int) *Gap { return &Gap{g.Record, append(slices.Clip(g.steps), step)} }

func (g *Gap) compare(other *Gap) int { return slices.Compare(g.steps, other.steps) }

// leeway has the values that may be valid in one place of a JSON record. Such a value is not a fault even if its column
// cannot hold it: it is left unmapped. With a nil leeway, as in an entity, every value that does not fit is a fault.
type leeway struct {
	valueSet
	// tuple replaces valueSet for the first elements of a list.
	tuple []valueSet
	// gap is nil if the place is optional.
	gap *Gap
}

// excuses reports whether a value may be valid. index matters only for a list's elements.
func (l *leeway) excuses(value jsonscan.Node, index int) bool {
	switch {
	case l == nil:
		return false
	case index < len(l.tuple):
		return l.tuple[index].admits(value)
	}
	return l.admits(value)
}

// Allows reports whether a value that is no object may be valid under the schema of a record's type.
func (t *Type) Allows(value jsonscan.Node) bool { return t.leeway.admits(value) }

// giveLeeway sets the leeway of a record's type, at all its levels.
func giveLeeway(record *Type, d *document, describesArray bool) {
	cr := &constraintReader{document: d, constraints: map[jsonscan.Node]*constraint{}}
	root := cr.read(d.root)
	if describesArray {
		// An array of objects is loaded as its elements.
		root = anyOf(root, cr.anyElement(root))
	}
	record.leeway = &leeway{valueSet: root.valueSet().and(ofTypes(anyType))}
	cr.giveLeewayWithin(record, root, &Gap{Record: record})
}

// giveLeewayWithin does that for the fields or elements of t. r constrains t's values, and place is the path to them.
func (cr *constraintReader) giveLeewayWithin(t *Type, r *constraint, place *Gap) {
	if t.Kind == List {
		element := cr.anyElement(r)
		gap := place.below(0)
		t.leeway = newLeeway(element, t.ElementRequired, gap)
		cr.setTuple(t.leeway, r)
		cr.giveLeewayWithin(t.Element, element, gap)
	}
	for i := range t.Fields {
		field := &t.Fields[i]
		if field.tolerant {
			continue
		}
		member := cr.member(r, field.Members[0])
		gap := place.below(i)
		field.leeway = newLeeway(member, field.Required, gap)
		cr.giveLeewayWithin(field.Type, member, gap)
	}
}

func newLeeway(r *constraint, required bool, gap *Gap) *leeway {
	if !required {
		gap = nil
	}
	return &leeway{valueSet: r.valueSet(), gap: gap}
}

// setTuple gives a list's first elements their own leeway. An open tuple allows anything at its end, but not at its start.
func (cr *constraintReader) setTuple(l *leeway, list *constraint) {
	for index := range min(cr.longestTuple, maxTupleLeeway) {
		l.tuple = append(l.tuple, cr.element(list, index).valueSet())
	}
	for len(l.tuple) > 0 && l.tuple[len(l.tuple)-1] == l.valueSet {
		l.tuple = l.tuple[:len(l.tuple)-1]
	}
}
