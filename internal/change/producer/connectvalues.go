package producer

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

func decimalConversion(parameters jsonscan.Node) conversion {
	scale, hasScale := smallIntegerOf(parameters.Member("scale"))
	precision, _ := smallIntegerOf(parameters.Member("connect.decimal.precision"))
	if precision <= 0 {
		precision = change.MaxPrecision
	}
	c := conversion{t: decimalType(precision, scale)}
	c.convert = func(to []byte, value jsonscan.Node) ([]byte, bool) {
		to, ok := appendDecimal(to, value, scale)
		return to, ok && hasScale
	}
	if c.t.Kind == change.String {
		c.convert = inQuotes(c.convert)
	}
	return c
}

// appendDecimal also takes a plain number, which the JSON converter sends with decimal.format=NUMERIC.
func appendDecimal(to []byte, value jsonscan.Node, scale int) (_ []byte, ok bool) {
	if kind := value.Kind(); kind == '-' || isDigit(kind) {
		return append(to, value.Text()...), true
	}
	// PostgreSQL's longest number takes less, and printing a longer one would be slow.
	const maxBytes = 1 << 16
	var room [32]byte
	unscaled, ok := decodeBase64(room[:0], value)
	if !ok || len(unscaled) == 0 || len(unscaled) > maxBytes {
		return to, false
	}
	return appendUnscaled(to, unscaled, scale), true
}

func appendVariableScale(to []byte, value jsonscan.Node) (_ []byte, ok bool) {
	scale, hasScale := smallIntegerOf(value.Member("scale"))
	to, ok = appendDecimal(to, value.Member("value"), scale)
	return to, ok && hasScale
}

// inQuotes makes a JSON string of text that needs no escapes.
func inQuotes(convert converter) converter {
	return func(to []byte, value jsonscan.Node) (_ []byte, ok bool) {
		to, ok = convert(append(to, '"'), value)
		return append(to, '"'), ok
	}
}

// fromInteger makes a JSON string of a whole number.
func fromInteger(format func(to []byte, n int64) []byte) converter {
	return inQuotes(func(to []byte, value jsonscan.Node) ([]byte, bool) {
		n, err := strconv.ParseInt(string(value.Text()), 10, 64)
		return format(to, n), err == nil
	})
}

// Debezium sends these numbers for PostgreSQL's infinite dates and times. They become words, which no column takes for a date.
var (
	infiniteDays  = map[int64]string{2146033979: "infinity", -2147472692: "infinity", -2147472691: "-infinity"}
	infiniteTimes = map[int64]string{
		9223372036825200000: "infinity", -9223372036832400000: "-infinity",
		9223372036825200: "infinity", -9223372036832400: "-infinity",
		math.MaxInt64: "infinity", math.MinInt64: "-infinity",
	}
)

const secondsPerDay = 24 * 60 * 60

var appendDate = fromInteger(func(to []byte, days int64) []byte {
	if days < math.MinInt32 || days > math.MaxInt32 {
		return strconv.AppendInt(to, days, 10)
	}
	if word, isInfinite := infiniteDays[days]; isInfinite {
		return append(to, word...)
	}
	return time.Unix(days*secondsPerDay, 0).UTC().AppendFormat(to, time.DateOnly)
})

func localTimeIn(unit time.Duration) converter {
	perSecond := int64(time.Second / unit)
	return fromInteger(func(to []byte, n int64) []byte {
		// The numbers for milliseconds are ordinary times in a finer unit.
		isExtreme := unit == time.Millisecond || n > math.MaxInt64/2 || n < math.MinInt64/2
		if word, isInfinite := infiniteTimes[n]; isInfinite && isExtreme {
			return append(to, word...)
		}
		to = time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC().AppendFormat(to, time.RFC3339Nano)
		return to[:len(to)-len("Z")]
	})
}

// timeOfDayIn gives such as 09:30:00.25. MySQL's times can be negative, and pass 24 hours.
func timeOfDayIn(unit time.Duration) converter {
	return fromInteger(func(to []byte, n int64) []byte {
		to, seconds, nanos := appendSign(to, n, unit)
		for _, part := range [...]uint64{seconds / 3600, seconds / 60 % 60, seconds % 60} {
			if part < 10 {
				to = append(to, '0')
			}
			to = append(strconv.AppendUint(to, part, 10), ':')
		}
		return appendFraction(to[:len(to)-len(":")], nanos)
	})
}

// durationIn gives seconds in ISO 8601, such as PT90.5S.
func durationIn(unit time.Duration) converter {
	return fromInteger(func(to []byte, n int64) []byte {
		to, seconds, nanos := appendSign(append(to, "PT"...), n, unit)
		return append(appendFraction(strconv.AppendUint(to, seconds, 10), nanos), 'S')
	})
}

// appendSign appends a minus if a count of units is negative, and gives its length.
func appendSign(to []byte, n int64, unit time.Duration) (_ []byte, seconds, nanos uint64) {
	length, perSecond := uint64(n), uint64(time.Second/unit)
	if n < 0 {
		to, length = append(to, '-'), -length
	}
	return to, length / perSecond, length % perSecond * uint64(unit)
}

// appendFraction appends a point and up to nine digits, or nothing for 0.
func appendFraction(to []byte, nanos uint64) []byte {
	if nanos == 0 {
		return to
	}
	// The second that is added keeps the leading zeros, and its digit becomes the point.
	point := len(to)
	to = strconv.AppendUint(to, uint64(time.Second)+nanos, 10)
	to[point] = '.'
	return bytes.TrimRight(to, "0")
}

// appendInstant gives a time one spelling, so that it hashes alike in a snapshot and in a change. Other text, such as infinity, stays.
func appendInstant(to []byte, value jsonscan.Node) (_ []byte, ok bool) {
	t := timeInText(value)
	if t.IsZero() {
		return append(to, value.Text()...), value.Kind() == '"'
	}
	return append(t.AppendFormat(append(to, '"'), time.RFC3339Nano), '"'), true
}

// appendWithoutZone takes off the Z that time.precision.mode=isostring puts after dates and times that have no zone.
func appendWithoutZone(to []byte, value jsonscan.Node) (_ []byte, ok bool) {
	text, hasZone := bytes.CutSuffix(value.Text(), []byte(`Z"`))
	to = append(to, text...)
	if hasZone {
		to = append(to, '"')
	}
	return to, value.Kind() == '"'
}
