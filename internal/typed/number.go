package typed

import (
	"bytes"
	"math/bits"
)

const (
	maxPrecision = 38
	// maxExponent is beyond the length of any record, so cutting an exponent to it changes no verdict.
	maxExponent = 1 << 30
)

// number is a decimal number as it was written, so nothing is rounded.
type number struct {
	negative bool
	// digits run from the first to the last that is not zero, and may have the point among them.
	digits []byte
	count  int
	// exponent is the power of ten that the last digit stands for.
	exponent int
}

// parseNumber takes JSON's syntax, and leading zeros.
func parseNumber(text []byte) (n number, ok bool) {
	text, n.negative = bytes.CutPrefix(text, []byte("-"))
	point := countDigits(text)
	end := point
	if opening(text[end:]) == '.' {
		end += 1 + countDigits(text[end+1:])
	}
	exponent, ok := parseExponent(text[end:])
	if !ok || point == 0 || end == point+1 {
		return number{}, false
	}
	first, last := 0, end-1
	for first < end && (text[first] == '0' || first == point) {
		first++
	}
	if first == end {
		return number{}, true
	}
	for text[last] == '0' || last == point {
		last--
	}
	n.digits, n.count, n.exponent = text[first:last+1], last+1-first, exponent+point-last
	if last < point {
		n.exponent--
	} else if first < point {
		n.count--
	}
	return n, true
}

func countDigits(text []byte) (count int) {
	for count < len(text) && isDigit(text[count]) {
		count++
	}
	return count
}

func parseExponent(text []byte) (exponent int, ok bool) {
	if opening(text) != 'e' && opening(text) != 'E' {
		return 0, len(text) == 0
	}
	text = text[1:]
	sign := opening(text)
	if sign == '-' || sign == '+' {
		text = text[1:]
	}
	for _, c := range text {
		exponent = min(exponent*10+int(c-'0'), maxExponent)
	}
	if sign == '-' {
		exponent = -exponent
	}
	return exponent, len(text) > 0 && countDigits(text) == len(text)
}

func (n number) wholeDigits() int { return max(n.count+n.exponent, 0) }

func (n number) decimals() int { return max(-n.exponent, 0) }

// unscaled is n times 10^scale in 128-bit two's complement, if that is whole and has at most precision digits.
func (n number) unscaled(precision, scale int) (high, low uint64, ok bool) {
	if n.decimals() > scale || n.wholeDigits()+scale > precision {
		return 0, 0, false
	}
	push := func(digit byte) {
		over, product := bits.Mul64(low, 10)
		sum, carry := bits.Add64(product, uint64(digit), 0)
		high, low = high*10+over+carry, sum
	}
	for _, c := range n.digits {
		if c != '.' {
			push(c - '0')
		}
	}
	for range n.exponent + scale {
		push(0)
	}
	if n.negative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, _ = bits.Sub64(0, high, borrow)
	}
	return high, low, true
}

// integer returns n and the narrowest of Int and Long that holds it, or else Decimal.
func (n number) integer() (int64, Kind) {
	high, low, ok := n.unscaled(maxPrecision, 0)
	switch value := int64(low); {
	case !ok || int64(high) != value>>63:
		return 0, Decimal
	case value == int64(int32(value)):
		return value, Int
	default:
		return value, Long
	}
}
