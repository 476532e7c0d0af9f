package typed

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Override gives the fields whose names match a pattern another type than their schema's.
type Override struct {
	// match is the pattern as it was written.
	match   string
	pattern *regexp.Regexp
	// byPath patterns have a dot, and match the names from the top of the record down.
	byPath bool
	to     Type
}

var (
	decimalType = regexp.MustCompile(`^decimal\((\d{1,2})(?:,(\d{1,2}))?\)$`)
	wildcards   = strings.NewReplacer(`\*`, `[^.]*`, `\?`, `[^.]`)
	kindNames   = map[string]Kind{
		"string": String, "json": JSON, "boolean": Bool, "int": Int, "long": Long, "bigint": Long,
		"double": Double, "date": Date, "timestamp": Timestamp, "timestamptz": Timestamp,
	}
	epochNames = map[string]EpochUnit{
		"epochseconds": EpochSeconds, "epochmillis": EpochMillis, "epochmicros": EpochMicros, "epochnanos": EpochNanos,
	}
	// wordSeparators may stand in a type's name, as in epoch_millis.
	wordSeparators = strings.NewReplacer(" ", "", "_", "")
)

// ParseOverride takes a pattern in which * is any run of characters within a name, and ? is any one.
func ParseOverride(match, columnType string) (Override, error) {
	if match == "" {
		return Override{}, errors.New(`the pattern is empty; try "*_id"`)
	}
	pattern, err := regexp.Compile(`(?i)^` + wildcards.Replace(regexp.QuoteMeta(match)) + `$`)
	if err != nil {
		return Override{}, fmt.Errorf("read the pattern %q: %w", match, err)
	}
	o := Override{match: match, pattern: pattern, byPath: strings.Contains(match, "."), to: Type{Kind: Decimal, overridden: true}}
	spelling := wordSeparators.Replace(strings.ToLower(columnType))
	if kind, known := kindNames[spelling]; known {
		o.to.Kind = kind
		return o, nil
	}
	if unit, known := epochNames[spelling]; known {
		o.to.Kind = Timestamp
		o.to.epoch = unit
		return o, nil
	}
	parts := decimalType.FindStringSubmatch(spelling)
	if parts == nil {
		return Override{}, fmt.Errorf("%q is not a column type; try string, json, boolean, int, long, double, decimal(18,2), "+
			"date, timestamp, %s", columnType, EpochTypes)
	}
	o.to.Precision, _ = strconv.Atoi(parts[1])
	o.to.Scale, _ = strconv.Atoi(parts[2]) // 0 if left out
	if o.to.Precision < 1 || o.to.Precision > maxPrecision || o.to.Scale > o.to.Precision {
		return Override{}, fmt.Errorf("%q needs a precision from 1 to %d, and a scale no larger than that", columnType, maxPrecision)
	}
	return o, nil
}

// String is different for any two overrides that differ.
func (o Override) String() string { return fmt.Sprintf("%q: %s %d", o.match, &o.to, o.to.epoch) }

// fieldNames are a field's names in the table and in the schema.
type fieldNames struct {
	column, member string
	// hashed and former are the other names that its column can have.
	hashed, former string
	// siblings are all the properties of its object.
	siblings map[string]property
}

// hasTwin reports whether name is that of another property, which differs from this one only in letter case.
func (n fieldNames) hasTwin(name string) bool {
	_, isDeclared := n.siblings[name]
	return isDeclared && name != n.member && foldCase(name) == foldCase(n.member)
}

func (o Override) matches(path []fieldNames) bool {
	if !o.byPath {
		path = path[len(path)-1:]
	}
	written := strings.Split(o.match, ".")
	var columns, members, formers []string
	for i, names := range path {
		// If an object has both t and T, a pattern that is spelled exactly like one matches only that one.
		if len(written) == len(path) && names.hasTwin(written[i]) {
			return false
		}
		// Most columns do not have their hashed name, so it counts only where it is written out.
		column := names.column
		if slices.Contains(written, names.hashed) {
			column = names.hashed
		}
		columns = append(columns, column)
		members = append(members, names.member)
		formers = append(formers, names.former)
	}
	return slices.ContainsFunc([][]string{columns, members, formers}, func(steps []string) bool {
		return o.pattern.MatchString(strings.Join(steps, "."))
	})
}

// overrideFor gives the first match's type. Only json replaces a whole object or array.
func (m *mapper) overrideFor(path []fieldNames, types typeSet) *Type {
	for i, o := range m.overrides {
		if o.matches(path) {
			if o.to.Kind != JSON && (types == objectType || types == arrayType) {
				return nil
			}
			m.used[i] = true
			declaresNumbers := types&numericTypes != 0 && types|nullType != anyType
			if declaresNumbers && o.to.Kind == Timestamp && o.to.epoch == 0 {
				m.unitless[i] = true
			}
			return &o.to
		}
	}
	return nil
}
