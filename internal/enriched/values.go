package enriched

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Money is a decimal of this precision and scale.
const (
	MoneyPrecision = 18
	MoneyScale     = 2
)

// ParseTimestamp returns microseconds since 1970 in UTC. It drops any finer digits.
func ParseTimestamp(value []byte) (micros int64, ok bool) {
	const whole = len(time.DateTime)
	if len(value) < whole || !matches(value[:whole], "9999-99-99 99:99:99") && !matches(value[:whole], "9999-99-99T99:99:99") {
		return 0, false
	}
	nanos := 0
	if fraction := value[whole:]; len(fraction) > 0 {
		const finest = ".999999999"
		if len(fraction) == 1 || len(fraction) > len(finest) || !matches(fraction, finest[:len(fraction)]) {
			return 0, false
		}
		nanos = number(fraction[1:])
		for range len(finest) - len(fraction) {
			nanos *= 10
		}
	}
	year, month, day := number(value[:4]), number(value[5:7]), number(value[8:10])
	hour, minute, second := number(value[11:13]), number(value[14:16]), number(value[17:19])
	// Date carries a day that the month lacks over into the next.
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	if year < 1 || month < 1 || month > 12 || hour > 23 || minute > 59 || second > 59 || t.Day() != day {
		return 0, false
	}
	return t.UnixMicro(), true
}

// ParseInt reads a 32-bit whole number.
func ParseInt(value []byte) (int32, bool) {
	n, err := strconv.Atoi(string(value))
	return int32(n), err == nil && n == int(int32(n))
}

// maxPlainDouble is the longest number that strconv.ParseFloat reads rightly however it is spelt. In a longer
// one it can misplace the point, since it counts 800 digits before that, and five digits of an exponent.
const maxPlainDouble = 800

// ParseDouble reads a finite decimal number of any length, which may have an exponent, as the nearest double.
func ParseDouble(value []byte) (float64, bool) {
	// ParseFloat alone would also take NaN, Inf and hexadecimal.
	for _, c := range value {
		if !isDigit(c) && c != '.' && c != '-' && c != '+' && c != 'e' && c != 'E' {
			return 0, false
		}
	}
	n, err := strconv.ParseFloat(string(value), 64)
	if len(value) > maxPlainDouble && !errors.Is(err, strconv.ErrSyntax) {
		n, err = strconv.ParseFloat(withPointFirst(string(value)), 64)
	}
	return n, err == nil
}

// withPointFirst respells a well-formed number with its point just before the first digit that is not zero.
func withPointFirst(text string) string {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	unsigned := strings.TrimLeft(mantissa, "+-")
	sign := mantissa[:len(mantissa)-len(unsigned)]
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	// This gives 0 for no exponent, and for a huge one a limit that is still far outside a double's range.
	power, _ := strconv.ParseInt(exponent, 10, 48)
	power += int64(len(digits) - len(fraction))
	return fmt.Sprintf("%s0.%se%d", sign, digits, power)
}

// ParseMoney returns hundredths. It never rounds, but takes any spelling of an amount that fits, as 1.500 or 1.0E7.
func ParseMoney(value []byte) (hundredths int64, ok bool) {
	shift := int64(MoneyScale)
	if at := bytes.IndexAny(value, "eE"); at >= 0 {
		exponent, ok := ParseInt(value[at+1:])
		if !ok {
			return 0, false
		}
		value, shift = value[:at], shift+int64(exponent)
	}
	sign := int64(1)
	if len(value) > 0 && (value[0] == '-' || value[0] == '+') {
		if value[0] == '-' {
			sign = -1
		}
		value = value[1:]
	}
	whole, fraction, _ := bytes.Cut(value, []byte("."))
	// place is the power of ten, in hundredths, that a digit stands for.
	place := int64(len(whole)) + shift
	for _, digits := range [][]byte{whole, fraction} {
		for _, c := range digits {
			if place--; c == '0' {
				continue
			}
			if !isDigit(c) || place < 0 || place >= MoneyPrecision {
				return 0, false
			}
			worth := int64(c - '0')
			for range place {
				worth *= 10
			}
			hundredths += worth
		}
	}
	return sign * hundredths, len(whole)+len(fraction) > 0
}

// ParseBool reads 0 or 1.
func ParseBool(value []byte) (truth, ok bool) {
	return string(value) == "1", string(value) == "1" || string(value) == "0"
}

// matches reads 9 in shape as any digit, and x as any hexadecimal one.
func matches(value []byte, shape string) bool {
	if len(value) != len(shape) {
		return false
	}
	for i, c := range value {
		var fits bool
		switch shape[i] {
		case '9':
			fits = isDigit(c)
		case 'x':
			fits = isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
		default:
			fits = c == shape[i]
		}
		if !fits {
			return false
		}
	}
	return true
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func number(digits []byte) (n int) {
	for _, c := range digits {
		n = n*10 + int(c-'0')
	}
	return n
}
