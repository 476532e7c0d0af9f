package producer

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	"s3-loader/internal/jsonscan"
)

// version is a change's Version as it is being written. Mirrors store versions, so their form must not change.
type version []byte

// addNumber adds 16 hexadecimal digits.
func (v *version) addNumber(n uint64) {
	var bigEndian [8]byte
	binary.BigEndian.PutUint64(bigEndian[:], n)
	*v = hex.AppendEncode(*v, bigEndian[:])
}

// addTime adds the microseconds since 1970. Any earlier time counts as 0.
func (v *version) addTime(t time.Time) { v.addNumber(uint64(max(t.UnixMicro(), 0))) }

// addNumbersIn adds the numbers in a position whose form is not known, and reports whether it has any.
// Each is written after a letter for its length, so that numbers sort by value whether they are decimal or hexadecimal.
func (v *version) addNumbersIn(position []byte) (found bool) {
	const maxDigits = 'Z' - 'A'
	for word := range bytes.FieldsFuncSeq(position, isPunctuation) {
		digits := bytes.TrimLeft(bytes.TrimPrefix(word, []byte("0x")), "0")
		if !isHexadecimal(digits) || len(digits) > maxDigits {
			continue
		}
		*v = append(*v, 'A'+byte(len(digits)))
		for _, digit := range digits {
			*v = append(*v, lowerCase(digit))
		}
		found = true
	}
	// This sorts before every length, so a position ranks below any that goes on from it.
	*v = append(*v, '.')
	return found
}

func isPunctuation(r rune) bool {
	return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

func isHexadecimal(text []byte) bool {
	for _, c := range text {
		if !isDigit(c) && (lowerCase(c) < 'a' || lowerCase(c) > 'f') {
			return false
		}
	}
	return true
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// lowerCase is for a letter or a digit of ASCII.
func lowerCase(c byte) byte { return c | 0x20 }

// countOf reads a whole number that is not negative, which may be in quotes.
func countOf(value jsonscan.Node) (uint64, bool) { return parseCount(scalarText(value)) }

func parseCount(digits []byte) (uint64, bool) {
	if len(digits) == 0 || !isDigit(digits[0]) {
		return 0, false // without the cost of strconv's error
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	return n, err == nil
}

// binlogNumber reads the number of a MySQL log file, such as mysql-bin.000042.
func binlogNumber(file []byte) (uint64, bool) {
	dot := bytes.LastIndexByte(file, '.')
	n, ok := parseCount(file[dot+1:])
	return n, ok && dot > 0
}

// timeSince1970 reads a count of some unit, of a microsecond or more. It gives the zero time for 0, and for any other value.
func timeSince1970(value jsonscan.Node, unit time.Duration) time.Time {
	n, ok := countOf(value)
	microsPerUnit := uint64(unit / time.Microsecond)
	if !ok || n == 0 || n > lastMicrosecond/microsPerUnit {
		return time.Time{}
	}
	return time.UnixMicro(int64(n * microsPerUnit)).UTC()
}

// lastMicrosecond is that of the year 9999, counted from 1970.
const lastMicrosecond = 253402300799_999999

// timeInText gives the zero time for anything but a string in RFC 3339.
func timeInText(value jsonscan.Node) (t time.Time) {
	if value.Kind() != '"' || t.UnmarshalText(value.Unquoted()) != nil {
		return time.Time{}
	}
	return t.UTC()
}
