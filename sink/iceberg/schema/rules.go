// Package schema decides what a table's columns and partitions are: for a new table, for one that exists, and when
// records bring a new schema. It reads a table's metadata and proposes changes, but commits nothing.
package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/columns"
	"s3-loader/internal/typed"
)

const defaultMaxColumns = 2000

// Settings say what a table is to hold.
type Settings struct {
	Table table.Identifier
	Shape columns.Shape
	// HasSchemas says that JSON records, or the entities of enriched events, go to typed columns.
	HasSchemas bool
	// Infers says that JSON records give the table its typed columns themselves, apart from the ColumnTypes. It needs HasSchemas.
	Infers      bool
	ColumnTypes []typed.Override
	// TimeField is the path of the event's time in a record, or empty. TimeUnit is what a number counts there.
	TimeField string
	TimeUnit  typed.EpochUnit
	// RegistrySettings spells the settings that name a registry in which others add versions, if any do.
	// A table that last took rows under the same settings then starts in spite of a conflict.
	RegistrySettings string
	// TextIsMeant lets a loader with no schemas load a table that has typed columns.
	TextIsMeant bool
	// TimeZone is the zone of times that have none, in typed columns. Nil makes such a time a bad row.
	TimeZone *time.Location
	// MaxColumns is the most leaf fields that schemas can grow the table to. Zero means 2,000.
	MaxColumns int
	// PartitionBy applies when the table is created. Nil means the shape's default, and empty means none.
	PartitionBy []columns.Partition
	// FromFiles says that the rows come from files. An operator is then at hand, and nothing is lost by stopping.
	FromFiles bool
}

// Rules are what follows from one table's settings. They never change.
type Rules struct {
	Settings
	// Own are the loader's own columns.
	Own []columns.Column
	// Inference is nil without Infers.
	Inference *typed.Inference

	name string
	// registry is a hash of RegistrySettings, or empty.
	registry string
}

// New calls nothing.
func New(settings Settings) *Rules {
	settings.MaxColumns = cmp.Or(settings.MaxColumns, defaultMaxColumns)
	r := &Rules{
		Settings: settings, Own: settings.Shape.WithEventTime(settings.HasSchemas, settings.TimeField),
		Inference: settings.newInference(), name: strings.Join(settings.Table, "."),
	}
	if r.HasTypedRecords() && settings.RegistrySettings != "" {
		sum := sha256.Sum256([]byte(settings.RegistrySettings))
		r.registry = hex.EncodeToString(sum[:8])
	}
	return r
}

// HasTypedRecords reports whether the members of JSON records are the table's columns.
func (r *Rules) HasTypedRecords() bool { return r.Shape == columns.JSON && r.HasSchemas }

// describeRows says what the table holds, for messages.
func (r *Rules) describeRows() string {
	if r.HasTypedRecords() {
		return "JSON records"
	}
	return map[columns.Shape]string{
		columns.Enriched: "enriched events", columns.SelfDescribing: "self-describing JSON",
		columns.BadRows: "bad rows", columns.JSON: "JSON text", columns.Text: "lines of text", columns.Changes: "a change log",
	}[r.Shape]
}

// ListFew joins the first few items, and counts the rest.
func ListFew(items []string, separator string) string {
	const few = 5
	if len(items) <= few {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:few], separator), len(items)-few)
}
