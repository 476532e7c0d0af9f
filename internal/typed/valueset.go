package typed

import (
	"bytes"
	"cmp"
	"math"

	"s3-loader/internal/jsonscan"
)

// valueSet describes the values that may be valid in one place of a record. It may include too many, but never too few:
// a value that it does not admit is certainly invalid.
type valueSet struct {
	// types has numberType for any number, and never integerType alone.
	types typeSet
	// least and greatest bound the numbers, unless they are nil.
	least, greatest *number
	decimals        int
}

// ofTypes allows all values of some types.
func ofTypes(types typeSet) valueSet {
	if types&numericTypes == integerType {
		return valueSet{types: types | numberType}
	}
	return valueSet{types: types, decimals: math.MaxInt}
}

var anything = ofTypes(anyType | absentType)

// like admits exactly the given number or, for any other value, all values of its type.
func like(value jsonscan.Node) valueSet {
	a := ofTypes(typeOfValue(value))
	if n := numberOf(value); n != nil {
		a.least, a.greatest = n, n
		a.decimals = n.decimals()
	}
	return a
}

// numberOf is nil for a value that is not a number. The result does not keep the schema's text in memory.
func numberOf(value jsonscan.Node) *number {
	n, ok := parseNumber(value.Text())
	if !ok {
		return nil
	}
	n.digits = bytes.Clone(n.digits)
	return &n
}

func (a valueSet) admits(value jsonscan.Node) bool {
	if a.types&typeOfValue(value) == 0 {
		return false
	}
	n, isNumber := parseNumber(value.Text())
	if !isNumber {
		return true
	}
	tooSmall := a.least != nil && n.compare(*a.least) < 0
	tooLarge := a.greatest != nil && n.compare(*a.greatest) > 0
	return !tooSmall && !tooLarge && n.decimals() <= a.decimals
}

// and admits what both do.
func (a valueSet) and(b valueSet) valueSet {
	if a.least == nil || b.least != nil && b.least.compare(*a.least) > 0 {
		a.least = b.least
	}
	if a.greatest == nil || b.greatest != nil && b.greatest.compare(*a.greatest) < 0 {
		a.greatest = b.greatest
	}
	a.types &= b.types
	a.decimals = min(a.decimals, b.decimals)
	return a
}

// or admits what either does, and the numbers between theirs.
func (a valueSet) or(b valueSet) valueSet {
	if a.types&numberType == 0 {
		a, b = b, a
	}
	a.types |= b.types
	if b.types&numberType == 0 {
		return a
	}
	if b.least == nil || a.least != nil && b.least.compare(*a.least) < 0 {
		a.least = b.least
	}
	if b.greatest == nil || a.greatest != nil && b.greatest.compare(*a.greatest) > 0 {
		a.greatest = b.greatest
	}
	a.decimals = max(a.decimals, b.decimals)
	return a
}

// compare is exact, where doubles would take 9223372036854775808 for the greatest long.
func (n number) compare(other number) int {
	if n.sign() != other.sign() {
		return cmp.Compare(n.sign(), other.sign())
	}
	if order := cmp.Compare(n.count+n.exponent, other.count+other.exponent); order != 0 {
		return n.sign() * order
	}
	point := []byte(".")
	return n.sign() * bytes.Compare(bytes.ReplaceAll(n.digits, point, nil), bytes.ReplaceAll(other.digits, point, nil))
}

func (n number) sign() int {
	switch {
	case n.count == 0:
		return 0
	case n.negative:
		return -1
	}
	return 1
}
