package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

const maxNumberText = 64

// quantity is a number and a unit, which may be empty. The exponent is short so that big.Rat stays small.
var quantity = regexp.MustCompile(`^([-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)[\s\pZ]*(\pL*)[\s\pZ]*`)

// units maps each spelling in lower case, and without a plural s, to its size.
type units map[string]int64

func unitsOf(spellings map[int64]string) units {
	u := units{}
	for size, names := range spellings {
		for name := range strings.FieldsSeq(names) {
			u[name] = size
			if len(name) > 2 {
				u[name+"s"] = size
			}
		}
	}
	return u
}

var (
	durationUnits = unitsOf(map[int64]string{
		int64(time.Nanosecond):  "ns nano nanosecond",
		int64(time.Microsecond): "us µs micro microsecond",
		int64(time.Millisecond): "ms msec milli millisecond",
		int64(time.Second):      "s sec second",
		int64(time.Minute):      "m min minute",
		int64(time.Hour):        "h hr hrs hour",
		int64(24 * time.Hour):   "d day",
	})
	// As in HOCON, MB is decimal, and M and MiB are binary.
	sizeUnits = unitsOf(map[int64]string{
		1:   "b byte",
		1e3: "kb kilobyte", 1 << 10: "k ki kib kibibyte",
		1e6: "mb megabyte", 1 << 20: "m mi mib mebibyte",
		1e9: "gb gigabyte", 1 << 30: "g gi gib gibibyte",
	})
)

// amount adds up terms such as 1h30m. A lone number with no unit is multiplied by bare.
func (u units) amount(text string, bare int64) (total *big.Rat, ok bool) {
	if text == "" || len(text) > maxNumberText {
		return nil, false
	}
	total = new(big.Rat)
	for rest := strings.ToLower(text); rest != ""; {
		term := quantity.FindStringSubmatch(rest)
		if term == nil {
			return nil, false
		}
		unit, known := u[term[2]]
		if term[2] == "" && len(term[0]) == len(text) {
			unit, known = bare, true
		}
		number, valid := new(big.Rat).SetString(strings.ReplaceAll(term[1], "_", ""))
		if !known || !valid {
			return nil, false
		}
		total.Add(total, number.Mul(number, big.NewRat(unit, 1)))
		rest = rest[len(term[0]):]
	}
	return total, true
}

// whole drops a fraction of the smallest unit.
func whole(amount *big.Rat) (int64, error) {
	if amount.Sign() < 0 {
		return 0, errors.New("is negative; remove the minus sign")
	}
	n := new(big.Int).Quo(amount.Num(), amount.Denom())
	if !n.IsInt64() {
		return 0, errors.New("is too large; lower it")
	}
	return n.Int64(), nil
}

func parseDuration(text string) (int64, error) {
	amount, ok := durationUnits.amount(text, int64(time.Millisecond))
	if !ok {
		return 0, errors.New(`is not a duration; write it like "2 minutes", "90s" or "1h30m"`)
	}
	return whole(amount)
}

func parseSize(text string) (int64, error) {
	amount, ok := sizeUnits.amount(text, 1)
	// 25.000 is 25,000 to some readers, so only a number with a unit may have a fraction of three digits.
	if !ok || isBare(text) && (!amount.IsInt() || groupedByDot.MatchString(text)) {
		return 0, errors.New(`is not a size; write it like 67108864, "64 MiB" or "25 MB"`)
	}
	return whole(amount)
}

var groupedByDot = regexp.MustCompile(`^\d{1,3}\.\d{3}$`)

func parseCount(text string) (int64, error) {
	amount, ok := units{}.amount(text, 1)
	if !ok || !amount.IsInt() || groupedByDot.MatchString(text) {
		return 0, errors.New("is not a whole number; write digits only")
	}
	return whole(amount)
}

func parseFactor(text string) (float64, error) {
	if amount, ok := (units{}).amount(text, 1); ok && amount.Sign() > 0 && amount.Cmp(big.NewRat(1000, 1)) <= 0 {
		factor, _ := amount.Float64()
		return factor, nil
	}
	return 0, errors.New("is not a factor; write a number above 0 and up to 1000, such as 0.5 or 2")
}

// isBare reports whether text is a number without a unit.
func isBare(text string) bool {
	_, ok := units{}.amount(text, 1)
	return ok
}

// formatDuration uses the largest unit that fits exactly, in a spelling that Snowplow reads too.
func formatDuration(d time.Duration) string {
	for _, name := range []string{"hour", "minute", "second", "milli"} {
		switch unit := time.Duration(durationUnits[name]); {
		case d == 0:
			return "0 seconds"
		case d == unit:
			return "1 " + name
		case d%unit == 0:
			return fmt.Sprintf("%d %ss", d/unit, name)
		}
	}
	return fmt.Sprintf("%d nanos", d)
}
