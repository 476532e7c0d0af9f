package typed

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"strconv"
)

const (
	maxPrecision = 38
	// doubleDigits is how many digits of any number survive in a double.
	doubleDigits = 15
	// maxExponent is beyond the length of any record, so cutting an exponent to it changes no verdict.
	maxExponent = 1 << 30
	// maxPlainDouble is the longest number that strconv.ParseFloat reads rightly however it is spelt. In a longer
	// one it can misplace the point, since it counts 800 digits before that, and five digits of an exponent.
	maxPlainDouble = 800
)

var powersOfTen = [doubleDigits + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// ParseDouble reads a finite decimal number of any length as the nearest double. It takes +1, .5 and 5. too.
func ParseDouble(text []byte) (float64, bool) {
	if f, short := parseShortDouble(text); short {
		return f, true
	}
	n, ok := parseNumber(text)
	if !ok {
		return 0, false
	}
	f := n.nearestDouble(text)
	return f, !math.IsInf(f, 0)
}

// ParseDecimal reads a decimal of up to 18 digits, and returns it without its point. It never rounds,
// but takes any spelling of a number that fits, such as 1.500, +.5 or 1.0E7.
func ParseDecimal(text []byte, precision, scale int) (unscaled int64, ok bool) {
	n, isNumber := parseNumber(text)
	_, low, fits := n.unscaled(precision, scale)
	return int64(low), isNumber && fits
}

// parseShort is the quick way to read most numbers: those as -12.50, in at most doubleDigits characters after the sign.
func parseShort(text []byte) (digits int64, decimals int, ok bool) {
	negative := firstByte(text) == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > doubleDigits {
		return 0, 0, false
	}
	for i, c := range text {
		switch {
		case isDigit(c):
			digits = digits*10 + int64(c-'0')
		case c == '.' && decimals == 0 && 0 < i && i < len(text)-1:
			decimals = len(text) - 1 - i
		default:
			return 0, 0, false
		}
	}
	if negative {
		// A double has a negative zero, which digits cannot hold.
		return -digits, decimals, digits != 0
	}
	return digits, decimals, true
}

// parseShortDouble divides two numbers that a double holds exactly, which gives the nearest double.
func parseShortDouble(text []byte) (float64, bool) {
	digits, decimals, ok := parseShort(text)
	return float64(digits) / float64(powersOfTen[decimals]), ok
}

// number is a decimal number as it was written, so nothing is rounded.
type number struct {
	negative bool
	// loose marks a spelling that JSON does not allow: +1, .5 or 5.
	loose bool
	// digits run from the first to the last that is not zero, and may have the point among them.
	digits []byte
	count  int
	// exponent is the power of ten that the last digit stands for.
	exponent int
}

// parseNumber takes leading zeros, and loose spellings.
func parseNumber(text []byte) (n number, ok bool) {
	sign, text := cutSign(text)
	point := countDigits(text)
	end, decimals := point, 0
	if firstByte(text[point:]) == '.' {
		decimals = countDigits(text[point+1:])
		end += 1 + decimals
	}
	exponent, ok := parseExponent(text[end:])
	if !ok || point+decimals == 0 {
		return number{}, false
	}
	n.negative = sign == '-'
	n.loose = sign == '+' || point == 0 || end == point+1
	first, last := 0, end-1
	for first < end && (text[first] == '0' || first == point) {
		first++
	}
	if first == end {
		return n, true
	}
	for text[last] == '0' || last == point {
		last--
	}
	n.digits = text[first : last+1]
	n.count = last + 1 - first
	n.exponent = exponent + point - last
	if last < point {
		n.exponent--
	} else if first < point {
		n.count--
	}
	return n, true
}

// survivesAs reports whether the double nearest to n, printed with as many digits as n has, gives n again.
func (n number) survivesAs(f float64) bool {
	// A number with more digits than this was never a double.
	const maxPrinted = 17
	if n.count > maxPrinted {
		return false
	}
	var room [32]byte
	// The shortest spelling is the usual one, and it may not be the nearest of its length.
	for _, decimals := range []int{-1, n.count - 1} {
		printed, _ := parseNumber(strconv.AppendFloat(room[:0], f, 'e', decimals, 64))
		if printed.exponent == n.exponent && printed.significand() == n.significand() {
			return true
		}
	}
	return false
}

// significand is the digits as a whole number. There must be at most 19.
func (n number) significand() (whole uint64) {
	for _, c := range n.digits {
		if isDigit(c) {
			whole = whole*10 + uint64(c-'0')
		}
	}
	return whole
}

// cutSign gives 0 for no sign.
func cutSign(text []byte) (sign byte, rest []byte) {
	if sign := firstByte(text); sign == '-' || sign == '+' {
		return sign, text[1:]
	}
	return 0, text
}

func firstByte(text []byte) byte {
	if len(text) == 0 {
		return 0
	}
	return text[0]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func countDigits(text []byte) (count int) {
	for count < len(text) && isDigit(text[count]) {
		count++
	}
	return count
}

func parseExponent(text []byte) (exponent int, ok bool) {
	if firstByte(text) != 'e' && firstByte(text) != 'E' {
		return 0, len(text) == 0
	}
	sign, text := cutSign(text[1:])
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

// nearestDouble takes the text that n was read from. The result is infinite if n is out of range.
func (n number) nearestDouble(text []byte) float64 {
	if len(text) > maxPlainDouble {
		text = fmt.Appendf(nil, "0.%se%d", bytes.ReplaceAll(n.digits, []byte("."), nil), n.count+n.exponent)
	}
	f, _ := strconv.ParseFloat(string(text), 64) // the text is a number
	if n.negative {
		return -math.Abs(f)
	}
	return f
}

// unscaled is n times 10^scale in 128-bit two's complement, if that is whole and has at most precision digits.
func (n number) unscaled(precision, scale int) (high, low uint64, ok bool) {
	if n.decimals() > scale || n.wholeDigits()+scale > precision {
		return 0, 0, false
	}
	push := func(digit byte) {
		over, product := bits.Mul64(low, 10)
		sum, carry := bits.Add64(product, uint64(digit), 0)
		high = high*10 + over + carry
		low = sum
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
