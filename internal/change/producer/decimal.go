package producer

import (
	"bytes"
	"math/big"
	"strconv"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// maxPadding is the most zeros that are written out to place a number's point. It is enough for DynamoDB and Oracle.
// Beyond it the number gets an exponent, or a few bytes of a record could become megabytes.
const maxPadding = 130

// decimalType holds every value of a source's decimal, whose scale may be negative or above its precision.
func decimalType(precision, scale int) change.Type {
	precision = max(precision-min(scale, 0), scale)
	if precision > change.MaxPrecision {
		return change.Type{Kind: change.String}
	}
	return change.Type{Kind: change.Decimal, Precision: precision, Scale: max(scale, 0)}
}

// smallIntegerOf reads a precision or a scale, which may be in quotes.
func smallIntegerOf(value jsonscan.Node) (int, bool) {
	const bits = 24
	n, err := strconv.ParseInt(string(scalarText(value)), 10, bits)
	return int(n), err == nil
}

// appendUnscaled appends a decimal that is given as a big-endian integer in two's complement, of at least one byte.
func appendUnscaled(to, unscaled []byte, scale int) []byte {
	var room [40]byte
	var digits []byte
	if len(unscaled) <= 8 {
		n := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			n = n<<8 | int64(b)
		}
		digits = strconv.AppendInt(room[:0], n, 10)
	} else {
		n := new(big.Int).SetBytes(unscaled)
		if int8(unscaled[0]) < 0 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		digits = n.Append(room[:0], 10)
	}
	digits, isNegative := bytes.CutPrefix(digits, []byte("-"))
	if isNegative {
		to = append(to, '-')
	}
	return appendScaled(to, digits, scale)
}

// appendScaled appends digits, which have no leading zero, with their point scale places from the right.
func appendScaled(to, digits []byte, scale int) []byte {
	whole := len(digits) - scale
	switch {
	case scale <= 0 && string(digits) == "0":
		return append(to, '0')
	case scale < -maxPadding || whole < -maxPadding:
		return strconv.AppendInt(append(append(to, digits...), 'E'), int64(-scale), 10)
	case scale <= 0:
		return appendZeros(append(to, digits...), -scale)
	case whole <= 0:
		return append(appendZeros(append(to, "0."...), -whole), digits...)
	}
	return append(append(append(to, digits[:whole]...), '.'), digits[whole:]...)
}

func appendZeros(to []byte, count int) []byte {
	for range count {
		to = append(to, '0')
	}
	return to
}

// appendNumber appends a number such as +01.50E2 as JSON. Equal numbers get one spelling, so that they are one key and hash alike.
func appendNumber(to, text []byte) (_ []byte, ok bool) {
	scale := 0
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		exponent, err := strconv.ParseInt(string(text[e+1:]), 10, 16)
		if err != nil {
			return to, false
		}
		text, scale = text[:e], -int(exponent)
	}
	text, isNegative := bytes.CutPrefix(text, []byte("-"))
	if !isNegative {
		text = bytes.TrimPrefix(text, []byte("+"))
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	var room [40]byte
	digits := append(append(room[:0], whole...), fraction...)
	if len(digits) == 0 || bytes.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' }) {
		return to, false
	}

	digits = bytes.TrimLeft(digits, "0")
	significant := bytes.TrimRight(digits, "0")
	if len(significant) == 0 {
		return append(to, '0'), true
	}
	if isNegative {
		to = append(to, '-')
	}
	trailingZeros := len(digits) - len(significant)
	return appendScaled(to, significant, scale+len(fraction)-trailingZeros), true
}
