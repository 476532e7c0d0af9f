package columns

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Transform turns a column's value into a partition's. It is spelt as Iceberg spells it.
type Transform string

// The transforms.
const (
	Identity Transform = "identity"
	Bucket   Transform = "bucket"
	Truncate Transform = "truncate"
	Year     Transform = "year"
	Month    Transform = "month"
	Day      Transform = "day"
	Hour     Transform = "hour"
)

// IsTime reports whether the transform gives a period of time.
func (t Transform) IsTime() bool { return slices.Contains([]Transform{Year, Month, Day, Hour}, t) }

// HasWidth reports whether the transform takes a number.
func (t Transform) HasWidth() bool { return t == Bucket || t == Truncate }

// Partition is one field of a table's partition spec.
type Partition struct {
	Transform Transform
	// Width is the number of buckets, or the width to truncate to. It is 0 for other transforms.
	Width  int
	Column string
}

// Way is equal for two fields that divide one column alike, whatever their width or unit of time. A spec has only one of those.
func (p Partition) Way() Partition {
	if p.Transform.IsTime() {
		return Partition{Transform: Day, Column: p.Column}
	}
	return Partition{Transform: p.Transform, Column: p.Column}
}

// String gives the field as users write it.
func (p Partition) String() string {
	switch {
	case p.Transform == Identity:
		return p.Column
	case p.Transform.HasWidth():
		return fmt.Sprintf("%s(%d, %s)", p.Transform, p.Width, p.Column)
	}
	return fmt.Sprintf("%s(%s)", p.Transform, p.Column)
}

// MarshalText is String.
func (p Partition) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// IsByEventTime takes the path of records.timeField, which may be empty.
func (p Partition) IsByEventTime(timeField string) bool {
	return timeField != "" && (p.Column == timeField && p.Transform.IsTime() || strings.EqualFold(p.Column, EventTime))
}

// DefaultPartitions are for a table whose settings name none. timeField may be empty.
func (s Shape) DefaultPartitions(timeField string) []Partition {
	byDay := Partition{Transform: Day, Column: cmp.Or(timeField, LoadTime)}
	switch s {
	case Enriched:
		return []Partition{byDay, {Transform: Identity, Column: "event_name"}}
	case Changes:
		return []Partition{{Transform: Identity, Column: SourceTable}, {Transform: Day, Column: LoadTime}}
	case SelfDescribing:
		return []Partition{byDay, {Transform: Identity, Column: "schema_name"}}
	}
	return []Partition{byDay}
}
