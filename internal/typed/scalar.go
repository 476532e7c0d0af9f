package typed

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"s3-loader/internal/enriched"
)

const (
	// doubleDigits is how many digits of any number survive in a double.
	doubleDigits = 15
	microsPerDay = int64(24 * time.Hour / time.Microsecond)
	// Readers fail on a timestamp outside the years 1 to 9999.
	firstMicro, lastMicro = -62135596800_000000, 253402300799_999999
)

// scalar appends the value, and keeps its JSON as a leftover too if the column alters it.
func (w *Walker) scalar(t *Type, value []byte) Problem {
	isString := opening(value) == '"'
	if t.Kind == JSON || t.Kind == String && !isString && t.overridden {
		if !w.judging {
			w.out = appendCompact(w.out, value)
		}
		return Fits
	}
	if wantsString := t.Kind == String || t.Kind == Date || t.Kind == Timestamp; isString != wantsString && !t.overridden {
		return Mismatch
	}
	if t.Kind == String && w.judging {
		return Fits
	}
	text, exact := value, true
	if isString {
		text, exact = w.unquote(value)
	}
	problem := Fits
	switch t.Kind {
	case String:
		w.out = append(w.out, text...)
	case Bool:
		problem = w.boolean(text)
	case Date:
		problem = w.date(text)
	case Timestamp:
		problem = w.timestamp(text)
	default:
		exact, problem = w.number(t, text)
	}
	if !exact {
		w.left = append(w.left, value...)
	}
	return problem
}

func (w *Walker) appendInt(n int64) { w.out = binary.LittleEndian.AppendUint64(w.out, uint64(n)) }

func (w *Walker) boolean(text []byte) Problem {
	switch string(text) {
	case "true":
		w.appendInt(1)
	case "false":
		w.appendInt(0)
	default:
		return Mismatch
	}
	return Fits
}

func (w *Walker) number(t *Type, text []byte) (exact bool, problem Problem) {
	n, ok := parseNumber(text)
	if !ok {
		return false, Mismatch
	}
	switch t.Kind {
	case Double:
		f, ok := enriched.ParseDouble(text)
		if !ok {
			return false, OutOfRange
		}
		w.appendInt(int64(math.Float64bits(f)))
		if f == 0 {
			return n.count == 0, Fits
		}
		if n.wholeDigits() > doubleDigits && !bytes.ContainsAny(text, ".eE") {
			var room [32]byte
			return bytes.Equal(strconv.AppendFloat(room[:0], f, 'f', 0, 64), text), Fits
		}
		return !t.exact || n.count <= doubleDigits, Fits
	case Decimal:
		high, low, ok := n.unscaled(t.Precision, t.Scale)
		if !ok {
			return false, OutOfRange
		}
		w.appendInt(int64(low))
		w.appendInt(int64(high))
	default:
		if n.decimals() > 0 {
			return false, Mismatch
		}
		whole, needs := n.integer()
		if needs != Int && needs != t.Kind {
			return false, OutOfRange
		}
		w.appendInt(whole)
	}
	return true, Fits
}

func (w *Walker) date(text []byte) Problem {
	if len(text) != len(time.DateOnly) {
		return Mismatch
	}
	var room [len(time.DateTime)]byte
	micros, ok := enriched.ParseTimestamp(append(append(room[:0], text...), " 00:00:00"...))
	if !ok {
		return Mismatch
	}
	w.appendInt(micros / microsPerDay)
	return Fits
}

// timestamp takes RFC 3339, with a space for the T, and an offset that lacks its colon or minutes.
func (w *Walker) timestamp(text []byte) Problem {
	const seconds, finest = len(time.DateTime), len(time.DateTime + ".999999")
	if len(text) <= seconds {
		return Mismatch
	}
	zone := seconds
	if text[zone] == '.' {
		zone += 1 + countDigits(text[zone+1:])
	}
	var room [finest]byte
	local := append(room[:0], text[:min(zone, finest)]...)
	if local[len(time.DateOnly)] == 't' {
		local[len(time.DateOnly)] = 'T'
	}
	// A table's time has no leap seconds.
	if string(local[seconds-2:seconds]) == "60" {
		copy(local[seconds-2:], "59")
	}
	micros, ok := enriched.ParseTimestamp(local)
	offset, zoned := parseOffset(text[zone:])
	if !ok || !zoned {
		return Mismatch
	}
	if micros -= offset.Microseconds(); micros < firstMicro || micros > lastMicro {
		return OutOfRange
	}
	w.appendInt(micros)
	return Fits
}

func parseOffset(text []byte) (offset time.Duration, ok bool) {
	sign := opening(text)
	if sign != '+' && sign != '-' {
		return 0, string(text) == "Z" || string(text) == "z"
	}
	hours, ok := twoDigits(text[1:min(len(text), 3)])
	minutes := 0
	if ok && len(text) > 3 {
		minutes, ok = twoDigits(bytes.TrimPrefix(text[3:], []byte(":")))
	}
	if offset = time.Duration(hours*60+minutes) * time.Minute; sign == '-' {
		offset = -offset
	}
	return offset, ok && hours < 24 && minutes < 60
}

func twoDigits(text []byte) (int, bool) {
	if len(text) != 2 || countDigits(text) != 2 {
		return 0, false
	}
	return int(text[0]-'0')*10 + int(text[1]-'0'), true
}
