package mirror

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/maintain"
)

// Mode is how a mirror gets rid of a row.
type Mode string

const (
	// Deletes lists the row in a position delete file.
	Deletes Mode = "deletes"
	// Rewrite copies the row's file without it, for readers that take no delete files.
	Rewrite Mode = "rewrite"
)

// Options configure the mirrors. A zero value means the default, and only Log, Names and Reject have none.
type Options struct {
	// Log is the change log.
	Log   table.Identifier
	Names *Names
	Mode  Mode
	// Interval is the time between merges.
	Interval time.Duration
	// Retention is how long a change stays in the log, at the least.
	Retention time.Duration
	// Overrides are tried in order, and the first that matches counts.
	Overrides             []Override
	MaxTables, MaxColumns int
	// TimeZone is the zone of an instant that is written without one.
	TimeZone *time.Location
	// IsDropped and IsHashed report whether records.drop or records.hash names a whole column.
	IsDropped, IsHashed func(column string) bool
	// HashKey is the fingerprint of records.hashKey.
	HashKey string

	// Leads reports whether it is this replica's turn to merge a source table. For "" it is the turn to trim the log.
	Leads func(source string) bool
	// Reject stores bad rows before their merge commits. It may be given the same ones again. Calls overlap.
	Reject func(context.Context, []Rejection) error
	// Maintenance runs between a mirror's merges. Its Leader and Observe are not used.
	Maintenance maintain.Options
	// Observe hears of each mirror that this replica leads, before and after each merge. Calls overlap.
	Observe func(Report)
	Logger  *zap.Logger
	Now     func() time.Time
	// SortMemory is the bytes of changes that a merge sorts in memory.
	SortMemory int
}

// Override is the settings for some source tables.
type Override struct {
	// Match is a pattern with *, in any letter case, for schema.table or database.schema.table.
	Match string
	// Key takes the place of the source's, unless it is nil. If it is empty, every change is appended.
	Key []string
	// PartialImages says that a column which an update leaves out has not changed.
	PartialImages bool
	// PartitionBy applies when the mirror is created.
	PartitionBy []columns.Partition
	ColumnTypes []typed.Override
	Skip        bool
	// ReloadedAt voids the changes that were sent before it.
	ReloadedAt time.Time
}

// patternEscapes leaves * as a pattern's only special character. A slash would end what it matches.
var (
	patternEscapes = strings.NewReplacer(`\`, `\\`, "[", `\[`, "?", `\?`, "/", "\x00")
	nameEscapes    = strings.NewReplacer("/", "\x00")
)

func (o Override) matches(source change.Source) bool {
	pattern := patternEscapes.Replace(strings.ToLower(o.Match))
	name := source.Schema + "." + source.Table
	for _, name := range []string{name, source.Database + "." + name} {
		if matched, _ := path.Match(pattern, nameEscapes.Replace(strings.ToLower(name))); matched {
			return true
		}
	}
	return false
}

func (o *Options) overrideFor(source change.Source) Override {
	for _, override := range o.Overrides {
		if override.matches(source) {
			return override
		}
	}
	return Override{}
}

// Rejection is a change that a mirror does not show as it was sent.
type Rejection struct {
	// Origin has only the stream's name in place of its ARN.
	Origin stream.Origin
	// Failure has the change's line as its payload.
	Failure badrow.Failure
}

// Counts are of changes. A row of an initial load is an insert, and a change that came twice counts once.
type Counts struct {
	Inserts int64 `json:"inserts"`
	Updates int64 `json:"updates"`
	Deletes int64 `json:"deletes"`
	BadRows int64 `json:"badRows"`
}

func (c *Counts) add(other Counts) {
	c.Inserts += other.Inserts
	c.Updates += other.Updates
	c.Deletes += other.Deletes
	c.BadRows += other.BadRows
}

// Report is how one mirror fares.
type Report struct {
	// Table is empty until the mirror has a name.
	Source, Table string
	// Led is false in the last report, once another replica has taken over.
	Led bool
	// Counts and Maintenance are what was done since the last report.
	Counts
	Maintenance maintain.Report
	// Pending is when the oldest change that is not yet merged reached the log. It is zero if there is none.
	Pending time.Time
	// Problem is why the mirror is stuck, or nil.
	Problem error
}

// Status is a mirror as the catalog has it. The tags are the names in the status command's JSON.
type Status struct {
	Source string `json:"source"`
	Table  string `json:"table"`
	// State is merging, skipped, or "stuck: " and why.
	State string `json:"state"`
	// Lag is how long the oldest change that is not yet merged has been in the log.
	Lag        time.Duration `json:"-"`
	LagSeconds float64       `json:"lagSeconds"`
	LastMerge  *time.Time    `json:"lastMerge"`
	// Counts are the totals since the mirror was made.
	Counts
}
