package iceberg

import (
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/columns"
	"s3-loader/internal/format"
	"s3-loader/internal/provenance"
	"s3-loader/internal/typed"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/schema"
)

// Options configure a Sink.
type Options struct {
	Table table.Identifier
	Shape columns.Shape
	// TypedEntities gives the entities of enriched events columns of their own.
	TypedEntities bool
	// Records types the JSON shape. Without it, a record is kept as text.
	Records typed.Records
	// Infers takes the JSON shape's columns from its records, in place of Records. ColumnTypes override their types.
	Infers      bool
	ColumnTypes []typed.Override
	// Clock is the one that gives documents their Time, or nil. A new table is partitioned by that day, unless PartitionBy is set.
	Clock *format.Clock
	// RegistrySettings spells the settings behind Records, if those name a registry in which others add versions.
	// A table that last took rows under the same settings then starts in spite of a conflict.
	RegistrySettings string
	// TextIsMeant lets a sink with neither TypedEntities nor Records load a table that has typed columns.
	TextIsMeant bool
	// TimeZone is the zone of times that have none, in typed columns. Nil makes such a time a bad row.
	TimeZone *time.Location
	// MaxColumns is the most leaf fields that schemas can grow the table to. Zero means 2,000.
	MaxColumns int
	// PartitionBy applies when the table is created. Nil means the shape's default, and empty means none.
	PartitionBy []columns.Partition
	// Workers is how many cores the writing of a batch's files may keep busy. Zero means one.
	Workers int
	// Judge stands for the settings that reject records.
	Judge provenance.Judge
	// App is input.appName. Positions belong to the stream, but format 1 looks for them under this name.
	App string
	// Stream may be nil for a table that is filled from files.
	Stream Stream
	// Stopping is closed once the loader has begun to drain. It may be nil.
	Stopping <-chan struct{}
	// StopsAtMistakes has Store return a fault.Mistake, where it would wait for someone to mend that.
	StopsAtMistakes bool
	// Observer does not hear of commits that lost a race.
	Observer sink.Observer
	// Log may be nil.
	Log *zap.Logger
	// Now gives load_tstamp and the age of files. Nil means time.Now.
	Now func() time.Time
}

func (o Options) schemaSettings() schema.Settings {
	settings := schema.Settings{
		Table: o.Table, Shape: o.Shape, HasSchemas: o.TypedEntities || o.Records != nil || o.Infers, RegistrySettings: o.RegistrySettings,
		Infers: o.Infers, ColumnTypes: o.ColumnTypes,
		TextIsMeant: o.TextIsMeant, TimeZone: o.TimeZone, MaxColumns: o.MaxColumns, PartitionBy: o.PartitionBy,
	}
	if o.Clock != nil {
		settings.TimeField, settings.TimeUnit = o.Clock.Field.String(), o.Clock.Reader.Unit
	}
	return settings
}
