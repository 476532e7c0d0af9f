package typed

import (
	"bytes"
	"regexp"
	"time"

	"s3-loader/internal/timezone"
)

const (
	secondsPerDay = 24 * 60 * 60
	// Readers fail on a timestamp outside the years 1 to 9999.
	firstMicro, lastMicro = -62135596800_000000, 253402300799_999999

	// toTheMinute is the shortest form of a time.
	toTheMinute = "2024-01-02 03:04"
)

// TimeReader reads times as producers write them. Its zero value takes only those that say their zone.
type TimeReader struct {
	// Zone is the zone of times that have none, or nil.
	Zone *time.Location
	// Unit is what a number counts, or zero.
	Unit EpochUnit
}

// Read takes a JSON number, or the text of a string. It returns microseconds since 1970, and drops any finer digits.
func (r TimeReader) Read(text []byte) (micros int64, problem Problem) {
	micros, zone, isClock := cutClock(text)
	switch {
	case !isClock:
		micros, problem = r.Unit.read(text)
	case string(zone) != "Z": // the usual zone needs no work
		micros, problem = r.applyZone(micros, zone)
	}
	if micros < firstMicro || micros > lastMicro {
		return 0, OutOfRange
	}
	return micros, problem
}

// applyZone turns what a clock shows into an instant. zone is the text that follows the clock.
func (r TimeReader) applyZone(clock int64, zone []byte) (micros int64, _ Problem) {
	switch {
	case len(zone) > 0:
		if offset, ok := parseZone(zone); ok {
			return clock - offset.Microseconds(), Fits
		}
		return 0, Mismatch
	case r.Zone == nil:
		return 0, NoZone
	}
	return timezone.Instant(time.UnixMicro(clock), r.Zone).UnixMicro(), Fits
}

// ParseTimestamp reads one of an enriched event's own times, which are in UTC and have no zone. That is such as
// 2024-01-02 03:04:05.678, with a space or a T and up to nine decimals. It returns what TimeReader.Read would.
func ParseTimestamp(text []byte) (micros int64, ok bool) {
	micros, zone, ok := cutClock(text)
	if !ok || len(zone) > 0 || len(text) < len(time.DateTime) || len(text) > len(time.DateTime+".999999999") {
		return 0, false
	}
	isLeapSecond := text[len("2024-01-02 03:04:")] == '6'
	isLoose := text[len("2024")] != '-' || text[len(time.DateOnly)] == 't' || firstByte(text[len(time.DateTime):]) == ','
	return micros, !isLoose && !isLeapSecond
}

// isRFC3339 is true for such as 2024-01-02T03:04:05.678+01:00, and for none of the looser forms that a TimeReader takes.
func isRFC3339(text []byte) bool {
	if len(text) <= len(time.DateTime) || text[len("2024")] != '-' {
		return false
	}
	isLoose := text[len(time.DateOnly)] == ' ' || text[len(toTheMinute)] != ':' || text[len(time.DateTime)] == ','
	_, zone, _ := cutClock(text)
	sign, offset := cutSign(zone)
	isOffset := sign != 0 && len(offset) == len("01:00") && offset[len("01")] == ':'
	if isLoose || !isOffset && string(zone) != "Z" && string(zone) != "z" {
		return false
	}
	_, problem := TimeReader{}.Read(text)
	return problem == Fits
}

// cutClock reads the date and time that text starts with, as if in UTC.
func cutClock(text []byte) (micros int64, rest []byte, ok bool) {
	if len(text) < len(toTheMinute) {
		return 0, nil, false
	}
	days, ok := parseDateWith(text[:10], '-')
	if !ok {
		days, ok = parseDateWith(text[:10], '/')
	}
	hour, minute := twoDigits(text[11:]), twoDigits(text[14:])
	separated := (text[10] == ' ' || text[10] == 'T' || text[10] == 't') && text[13] == ':'
	if !ok || !separated || hour > 23 || minute > 59 {
		return 0, nil, false
	}
	micros = (days*secondsPerDay + int64(hour*3600+minute*60)) * 1e6
	rest = text[len(toTheMinute):]
	if firstByte(rest) != ':' {
		return micros, rest, true
	}
	second := twoDigits(rest[1:])
	if second > 60 {
		return 0, nil, false
	}
	// A table's time has no leap seconds.
	micros += int64(min(second, 59)) * 1e6
	rest = text[len(time.DateTime):]
	if point := firstByte(rest); point != '.' && point != ',' {
		return micros, rest, true
	}
	fraction := rest[1 : 1+countDigits(rest[1:])]
	for i, digit := range fraction[:min(len(fraction), 6)] {
		micros += int64(digit-'0') * powersOfTen[5-i]
	}
	return micros, rest[1+len(fraction):], len(fraction) > 0
}

// parseDate returns days since 1970.
func parseDate(text []byte) (days int64, ok bool) { return parseDateWith(text, '-') }

func parseDateWith(text []byte, separator byte) (days int64, ok bool) {
	if len(text) != len(time.DateOnly) || text[4] != separator || text[7] != separator {
		return 0, false
	}
	century, year, month, day := twoDigits(text), twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	if century > 99 || year > 99 || century+year == 0 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	// Date carries a day that the month lacks over into the next.
	date := time.Date(century*100+year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return date.Unix() / secondsPerDay, day <= 28 || date.Day() == day
}

// zoneName is what may follow an offset, and adds nothing to it. Java writes [Europe/Berlin]. Go writes CEST or +03,
// and then perhaps its monotonic clock.
var zoneName = regexp.MustCompile(`^(\[[\w/:+-]+\]| ([A-Za-z]{3,5}|[+-]\d{2,4})( m=[+-][\d.]+)?)$`)

// parseZone takes Z, UTC, GMT or an offset. A name alone, such as IST, can mean several offsets, and is refused.
func parseZone(text []byte) (offset time.Duration, ok bool) {
	text = bytes.TrimPrefix(text, []byte(" "))
	if bytes.HasPrefix(text, []byte("UTC")) || bytes.HasPrefix(text, []byte("GMT")) {
		text = text[len("UTC"):]
		if len(text) == 0 {
			return 0, true
		}
	}
	offset, rest, ok := cutOffset(text)
	return offset, ok && (len(rest) == 0 || zoneName.Match(rest))
}

// cutOffset reads Z, or such as +02, +0200 or +02:00. Some offsets of the past have seconds too.
func cutOffset(text []byte) (offset time.Duration, rest []byte, ok bool) {
	if letter := firstByte(text); letter == 'Z' || letter == 'z' {
		return 0, text[1:], true
	}
	sign, rest := cutSign(text)
	hours := twoDigits(rest)
	if sign == 0 || hours > 23 {
		return 0, nil, false
	}
	offset = time.Duration(hours) * time.Hour
	rest = rest[2:]
	for _, unit := range [...]time.Duration{time.Minute, time.Second} {
		digits := bytes.TrimPrefix(rest, []byte(":"))
		count := twoDigits(digits)
		if count > 59 {
			break
		}
		offset += time.Duration(count) * unit
		rest = digits[2:]
	}
	if sign == '-' {
		offset = -offset
	}
	return offset, rest, true
}

// twoDigits reads those that text starts with. For anything else it gives 100, which is in no part's range.
func twoDigits(text []byte) int {
	if len(text) < 2 || !isDigit(text[0]) || !isDigit(text[1]) {
		return 100
	}
	return int(text[0]-'0')*10 + int(text[1]-'0')
}
