package typed

import (
	"cmp"
	"maps"

	"s3-loader/internal/jsonscan"
)

// typeSet is a set of JSON Schema's types.
type typeSet uint8

const (
	nullType typeSet = 1 << iota
	booleanType
	integerType
	numberType
	stringType
	objectType
	arrayType
	// absentType stands for a member that an object does not have. Only a valueSet uses it.
	absentType
	anyType      = absentType - 1
	numericTypes = integerType | numberType
)

// typesByKind are by the first byte of any JSON but a number.
var typesByKind = [256]typeSet{
	0: absentType, 'n': nullType, 't': booleanType, 'f': booleanType, '"': stringType, '{': objectType, '[': arrayType,
}

// typeOfValue gives numberType for whole numbers too.
func typeOfValue(value jsonscan.Node) typeSet { return cmp.Or(typesByKind[value.Kind()], numberType) }

var typeNames = map[string]typeSet{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": numberType,
	"string": stringType, "object": objectType, "array": arrayType,
}

// shape is the part of a schema that decides its column type, with its branches and references merged in.
// Each has one owner, so merging changes it in place.
type shape struct {
	types  typeSet
	format string
	// step is multipleOf.
	minimum, maximum, step extent
	enum                   enum
	properties             map[string]property
	required               map[string]bool
	closed                 bool
	items                  *shape
}

type property struct {
	*shape
	// partial is set if a branch that allows an object does not declare the property.
	partial bool
}

func newShape(types typeSet) *shape {
	return &shape{types: types, properties: map[string]property{}, required: map[string]bool{}}
}

// extent says how many digits some numbers need. The zero value stands for no numbers.
type extent struct {
	given                 bool
	wholeDigits, decimals int
	// integers is the narrowest of Int, Long and Decimal that holds their whole parts.
	integers Kind
}

func extentOf(value jsonscan.Node) extent {
	n, ok := parseNumber(value.Text())
	if !ok {
		return extent{}
	}
	e := extent{given: true, wholeDigits: n.wholeDigits(), decimals: n.decimals()}
	if e.decimals > 0 {
		// A round number with as many digits stands in for the whole part.
		n = number{digits: []byte("9"), count: 1, exponent: max(e.wholeDigits-1, 0)}
	}
	_, e.integers = n.integer()
	return e
}

func (e extent) plus(other extent) extent {
	return extent{e.given || other.given, max(e.wholeDigits, other.wholeDigits), max(e.decimals, other.decimals), max(e.integers, other.integers)}
}

// looser is the bound that holds for two branches.
func (e extent) looser(other extent) extent {
	if !e.given || !other.given {
		return extent{}
	}
	return e.plus(other)
}

// tighter picks one of two bounds that both hold.
func (e extent) tighter(other extent) extent {
	if !e.given || other.given && other.wholeDigits < e.wholeDigits {
		return other
	}
	return e
}

// enum sums up the values that a schema lists. With no types, it lists none.
type enum struct {
	types   typeSet
	numbers extent
}

func (e *enum) add(value jsonscan.Node) {
	number := extentOf(value)
	if !number.given {
		e.types |= typeOfValue(value)
		return
	}
	e.numbers = e.numbers.plus(number)
	if number.decimals == 0 {
		e.types |= integerType
	} else {
		e.types |= numberType
	}
}

// allowed is the types that a value can have.
func (s *shape) allowed() typeSet {
	if s.types == anyType && s.enum.types != 0 {
		return s.enum.types
	}
	return s.types
}

func (s *shape) allowsNull() bool { return s.allowed()&nullType != 0 }

func (s *shape) allowNull() {
	s.types |= nullType
	if s.enum.types != 0 {
		s.enum.types |= nullType
	}
}

// either widens a to allow what b does. A keyword counts only in a branch that allows its type.
// a is nil before the first branch.
func (r *reader) either(a, b *shape) *shape {
	if a == nil {
		return b
	}
	if !r.spend(1, entryBytes*(len(a.properties)+len(a.required)+len(b.properties))) {
		return a
	}
	inA, inB := a.allowed(), b.allowed()
	widen := func(types typeSet, take, merge func()) {
		if inA&types == 0 {
			take()
		} else if inB&types != 0 {
			merge()
		}
	}
	widen(stringType, func() { a.format = b.format }, func() {
		if a.format != b.format {
			a.format = ""
		}
	})
	widen(numericTypes, func() { a.minimum, a.maximum, a.step = b.minimum, b.maximum, b.step }, func() {
		a.minimum = a.minimum.looser(b.minimum)
		a.maximum = a.maximum.looser(b.maximum)
		a.step = a.step.looser(b.step)
	})
	widen(arrayType, func() { a.items = b.items }, func() {
		if a.items == nil || b.items == nil {
			a.items = nil
		} else {
			a.items = r.either(a.items, b.items)
		}
	})
	widen(objectType, func() { a.properties, a.required, a.closed = b.properties, b.required, b.closed }, func() { r.widenObject(a, b) })

	listed := func(s *shape) bool { return s.enum.types != 0 || s.types&^nullType == 0 }
	if !listed(a) || !listed(b) {
		a.types = inA | inB
		a.enum = enum{}
		return a
	}
	a.enum = enum{a.enum.types | b.enum.types | (inA|inB)&nullType, a.enum.numbers.plus(b.enum.numbers)}
	a.types |= b.types
	return a
}

func (r *reader) widenObject(a, b *shape) {
	for name, own := range a.properties {
		if _, shared := b.properties[name]; !shared {
			a.properties[name] = property{own.shape, true}
		}
	}
	for name, other := range b.properties {
		if own, shared := a.properties[name]; shared {
			a.properties[name] = property{r.either(own.shape, other.shape), own.partial || other.partial}
		} else {
			a.properties[name] = property{other.shape, true}
		}
	}
	maps.DeleteFunc(a.required, func(name string, _ bool) bool { return !b.required[name] })
	a.closed = a.closed && b.closed
}

// both narrows a to what b allows too, and gives it the properties of both. A nil shape allows anything.
func (r *reader) both(a, b *shape) *shape {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	if !r.spend(1, entryBytes*(len(b.properties)+len(b.required))) {
		return a
	}
	common := a.types & b.types
	if common&numericTypes == 0 && a.types&numericTypes != 0 && b.types&numericTypes != 0 {
		common |= integerType
	}
	a.types = common
	a.closed = a.closed || b.closed
	a.format = cmp.Or(a.format, b.format)
	a.minimum, a.maximum = a.minimum.tighter(b.minimum), a.maximum.tighter(b.maximum)
	if !a.step.given || b.step.given && b.step.decimals < a.step.decimals {
		a.step = b.step
	}
	if a.enum.types == 0 {
		a.enum = b.enum
	}
	a.items = r.both(a.items, b.items)
	maps.Copy(a.required, b.required)
	for name, other := range b.properties {
		// What only some branches say of a property must not narrow what holds for all.
		switch own, shared := a.properties[name]; {
		case !shared, own.partial && !other.partial:
			a.properties[name] = other
		case own.partial:
			a.properties[name] = property{r.either(own.shape, other.shape), true}
		case !other.partial:
			a.properties[name] = property{shape: r.both(own.shape, other.shape)}
		case own.types&objectType != 0 && other.types&objectType != 0:
			// The branches may still add properties of their own.
			r.widenObject(other.shape, newShape(anyType))
			r.both(own.shape, &shape{types: anyType, properties: other.properties})
		}
	}
	return a
}
