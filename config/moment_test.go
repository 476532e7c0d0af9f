package config_test

import (
	"strings"
	"testing"
	"time"

	"s3-loader/config"
)

var momentNow = time.Date(2024, 1, 31, 12, 0, 0, 0, time.UTC)

func TestAMomentIsATimeOrThatLongAgo(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2024-01-31T09:30:00Z": {
			"2024-01-31T09:30:00Z", "2024-01-31t09:30z", " 2024-01-31  9:30 utc ", "2024-01-31 09:30:00.000 GMT",
			"2024-01-31T10:30:00+01:00", "2024-01-31 10:30:00+01", "2024-01-31 04:30 -0500", "2024-01-31 10:30:00 +0100 CET",
			"2024-01-31 10:30 Europe/Berlin", "1706693400", "1706693400000",
			"150m", "2h30m", "2.5 Hours", "2 hours 30 mins ago", "-150m", "now-150m", "now - 2.5h", "150\u00a0minutes",
		},
		"2024-01-24T12:00:00Z": {"7d", "1w", "1 week ago"},
		"2024-01-30T00:00:00Z": {"2024-01-30Z", "2024-01-30 UTC"},
	} {
		for _, text := range spellings {
			got, err := config.ParseMoment(text, momentNow)
			if err != nil || got.Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestAnUnclearMomentIsRefusedWithItsCause(t *testing.T) {
	for cause, spellings := range map[string][]string{
		`no time zone; add one, as in "2024-01-31T09:30:00Z"`: {"2024-01-31T09:30:00", "2024-01-31 09:30"},
		"no time zone":                  {"2024-01-31"},
		"is an abbreviation":            {"2024-01-31 09:30 EST"},
		"is not a time zone":            {"2024-01-31 09:30 PM"},
		"not a date and time that":      {"2024-02-30T00:00:00Z", "2024-01-30 25:00Z", "1960-01-01Z"},
		"is in the future":              {"2024-01-31T12:00:01Z", "+2h"},
		"has no unit":                   {"24", "-24", "20240131"},
		"minutes or months":             {"1M"},
		"is too large":                  {"99999999 days"},
		"neither a time nor a duration": {"", "yesterday", "09:30", "01/02/2024", "2 months", "2h-30m", "--dry-run"},
	} {
		for _, text := range spellings {
			got, err := config.ParseMoment(text, momentNow)
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, cause)
			}
		}
	}
}
