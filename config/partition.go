package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"s3-loader/internal/columns"
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
	"s3-loader/internal/typo"
)

const (
	partitionKey = "output.good.partitionBy"
	sameWay      = "%q and %q divide one column in the same way; keep one"
)

// partitionWord is a transform, a number, or the name of a column or a property.
const partitionWord = `([^(),"\s][^(),"]*?)`

var (
	// partitionEntry runs to the next comma that is outside parentheses. A leading comma is an entry,
	// so that "," is refused, and not taken for no partitions.
	partitionEntry = regexp.MustCompile(`^,|(?:[^,(]|\([^)]*\)?)+`)
	// partitionText is a column, or a transform of one or two arguments. A variable may put it in quotes, as JSON does.
	partitionText = regexp.MustCompile(`^"? ?` + partitionWord + ` ?(?:\( ?` + partitionWord + ` ?(?:, ?` + partitionWord + ` ?)?\))? ?"?$`)
)

func splitPartitions(text string) []string {
	return partitionEntry.FindAllString(strings.Join(strings.Fields(text), " "), -1)
}

// parsePartitionField also takes Spark's plurals, as in days(x), and Trino's order, as in bucket(x, 5).
// It keeps the letter case of a name, since two properties may differ only in that.
func parsePartitionField(text string) (columns.Partition, error) {
	parts := partitionText.FindStringSubmatch(text)
	if parts == nil {
		return columns.Partition{}, errors.New(`is not a partition field; write it like "day(load_tstamp)", "event_name" or "bucket(5, user_id)"`)
	}
	name, first, second := parts[1], parts[2], parts[3]
	if first == "" {
		return columns.Partition{Transform: columns.Identity, Column: name}, nil
	}
	switch transform := columns.Transform(strings.TrimSuffix(strings.ToLower(name), "s")); {
	case transform.HasWidth():
		if isBare(second) {
			first, second = second, first
		}
		width, err := strconv.ParseInt(first, 10, 32)
		if err != nil || width < 1 || second == "" {
			return columns.Partition{}, fmt.Errorf("needs a number from 1 to 2147483647 and a column in %[1]s; write it like %[1]s(5, user_id)", transform)
		}
		return columns.Partition{Transform: transform, Width: int(width), Column: second}, nil
	case transform != columns.Identity && !transform.IsTime():
		return columns.Partition{}, fmt.Errorf("has the unknown transform %s; write identity, bucket, truncate, year, month, day or hour", quote(name))
	case second != "":
		return columns.Partition{}, fmt.Errorf("gives %[1]s two arguments; write %[1]s(column)", transform)
	default:
		return columns.Partition{Transform: transform, Column: first}, nil
	}
}

// transformsOf is what Iceberg's specification allows for each kind. JSON text is no value to partition by.
var transformsOf = map[typed.Kind][]columns.Transform{
	typed.String:    {columns.Identity, columns.Bucket, columns.Truncate},
	typed.Int:       {columns.Identity, columns.Bucket, columns.Truncate},
	typed.Long:      {columns.Identity, columns.Bucket, columns.Truncate},
	typed.Decimal:   {columns.Identity, columns.Bucket, columns.Truncate},
	typed.Timestamp: {columns.Identity, columns.Bucket, columns.Year, columns.Month, columns.Day, columns.Hour},
	typed.Double:    {columns.Identity},
	typed.Bool:      {columns.Identity},
}

// timeField is records.timeField in its canonical spelling, or empty.
func (c *Config) timeField() string {
	if clock := c.Clock(); clock != nil {
		return clock.Field.String()
	}
	return ""
}

// completePartitions gives a table its default, and spells the event's time as timeField does.
func (c *Config) completePartitions() {
	good := &c.Output.Good
	if good.Table != "" && good.PartitionBy == nil {
		good.PartitionBy = c.Shape().DefaultPartitions(c.timeField())
	}
	for i, p := range good.PartitionBy {
		if field, err := format.NewField(c.Purpose.Format(), p.Column); err == nil && field.String() == c.timeField() {
			good.PartitionBy[i].Column = field.String()
		}
	}
}

func (l *loader) validatePartitions(c *Config) {
	good := c.Output.Good
	timeField := c.timeField()
	own := c.Shape().Own(false)
	rows := string(c.Purpose)
	if c.Shape() == columns.Changes {
		rows = "changes"
	}
	byWay := map[columns.Partition]columns.Partition{}
	for i, field := range good.PartitionBy {
		key := entryKey(partitionKey, i)
		at := columns.Index(own, strings.ToLower(field.Column))
		isTyped := good.HasSchema() && !strings.EqualFold(field.Column, columns.LoadTime)
		isEventTime := field.IsByEventTime(timeField)
		if at >= 0 && !isTyped && !isEventTime {
			field.Column = own[at].Name
			good.PartitionBy[i] = field
		}
		earlier, repeated := byWay[field.Way()]
		byWay[field.Way()] = field
		switch {
		case repeated:
			l.refuse(key, sameWay, earlier, field)
		case isEventTime && field.Transform.IsTime():
		case isTyped:
			// The table's sink checks it at start, against the schema.
		case at < 0:
			var names []string
			for _, column := range own {
				names = append(names, column.Name)
			}
			nearest := typo.Nearest(clip(field.Column), names)
			l.refuse(key, "a table of %s has no column %s; the nearest is %s", rows, quote(field.Column), nearest)
		case own[at].Type.Kind == typed.JSON:
			l.refuse(key, "%s holds JSON, which cannot be a partition; choose another column", field.Column)
		case !slices.Contains(transformsOf[own[at].Type.Kind], field.Transform):
			l.refuse(key, "%q does not suit the column's type; choose from %v", field, transformsOf[own[at].Type.Kind])
		case field.Transform == columns.Identity && own[at].Unique:
			l.warnAbout(key, "%s makes a partition for every value, and so a great many small files; use a transform such as bucket or day", field)
		}
		if isFull(l.mistakes) {
			return
		}
	}
}
