package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/timezone"
)

const momentExamples = `write a time such as "2024-01-31T09:30:00Z", or how long ago, such as "90m" or "2 days"`

var (
	// dateAndZone captures a date, a time of day and a zone. The last two may be empty.
	dateAndZone = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?))? ?(.*)$`)
	// namedOffset is as in "+0100 CET", which Go prints. Only the offset is used.
	namedOffset = regexp.MustCompile(`^([+-]\d{4}) [A-Za-z]+$`)
	// unixTime is in seconds or milliseconds, from the year 2001 on.
	unixTime = regexp.MustCompile(`^[1-9]\d{9}(\d{3})?$`)
	// agoWords captures the duration of "2h", "2h ago", "-2h" and "now-2h".
	agoWords = regexp.MustCompile(`(?i)^(?:(?:now ?)?- ?)?(.*?)(?: ago)?$`)
	// capitalM means months to many programs, and minutes to others.
	capitalM = regexp.MustCompile(`^[\d.]+ ?M$`)

	agoUnits = func() units {
		all := unitsOf(map[int64]string{int64(7 * 24 * time.Hour): "w week"})
		maps.Copy(all, durationUnits)
		return all
	}()
)

// ParseMoment reads a command's argument that is a time, or how long before now. The result is in UTC, and never
// after now. An error begins with the quoted text.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	moment, err := parseMoment(strings.Join(strings.Fields(text), " "), now)
	if err != nil {
		return time.Time{}, fmt.Errorf("%q %w", text, err)
	}
	if moment.After(now) {
		return time.Time{}, fmt.Errorf("%q is in the future; it is now %s", text, now.UTC().Format(time.RFC3339))
	}
	return moment.UTC(), nil
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	if parts := dateAndZone.FindStringSubmatch(text); parts != nil {
		return parseDate(parts[1], parts[2], parts[3])
	}
	if unixTime.MatchString(text) {
		number, _ := strconv.ParseInt(text, 10, 64)
		if len(text) == 10 {
			return time.Unix(number, 0), nil
		}
		return time.UnixMilli(number), nil
	}
	ago, err := parseAgo(agoWords.FindStringSubmatch(text)[1])
	return now.Add(-ago), err
}

// parseDate needs a zone, since a guess could be hours out. A day with no time begins at midnight.
func parseDate(day, timeOfDay, zoneName string) (time.Time, error) {
	if timeOfDay == "" {
		timeOfDay = "00:00"
	}
	clock, err := parseTime(day + "T" + timeOfDay + "Z")
	if err != nil {
		return time.Time{}, errors.New("is not a date and time that exists, from 1970 on; " + momentExamples)
	}
	if zoneName == "" {
		return time.Time{}, fmt.Errorf(`has no time zone; add one, as in "%s" for UTC or "%s Europe/Berlin"`,
			clock.Format(time.RFC3339), clock.Format(time.DateTime))
	}
	zone, err := timezone.Parse(namedOffset.ReplaceAllString(zoneName, "$1"))
	if err != nil {
		return time.Time{}, fmt.Errorf("ends in %q, which %w", zoneName, err)
	}
	return timezone.Instant(clock, zone), nil
}

func parseAgo(text string) (time.Duration, error) {
	switch {
	case strings.HasPrefix(text, "+"):
		return 0, errors.New("is in the future; " + momentExamples)
	case isBare(text):
		return 0, errors.New("has no unit; " + momentExamples)
	case capitalM.MatchString(text):
		return 0, errors.New(`could be minutes or months; write "minutes" or "days"`)
	}
	amount, ok := agoUnits.amount(text, 0)
	if !ok || strings.Contains(text, "-") {
		return 0, errors.New("is neither a time nor a duration; " + momentExamples)
	}
	nanoseconds, err := whole(amount)
	return time.Duration(nanoseconds), err
}
