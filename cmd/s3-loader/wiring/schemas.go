package wiring

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"s3-loader/config"
	"s3-loader/config/source"
	"s3-loader/internal/columns"
	"s3-loader/internal/provenance"
	"s3-loader/internal/registry"
	"s3-loader/internal/typed"
	"s3-loader/loader/decode"
	"s3-loader/sink/iceberg"
)

// schemas type the good table. The decoder and the table share them, and so their cache. Any field may be nil.
type schemas struct {
	records typed.Records
	// columnTypes are for a table that infers its columns.
	columnTypes []typed.Override
	lookups     decode.Registries
	checks      []registry.Check
	// fileText is that of a schema file.
	fileText []byte
}

// schemas reads the files that the settings name, and calls no registry.
func (w Wiring) schemas() (s schemas, err error) {
	switch {
	case w.Config.Iglu.IsSet():
		return w.iglu()
	case w.Config.Output.Good.HasSchema():
		if s, err = w.recordSchema(); err != nil {
			err = fmt.Errorf("output.good.schema: %w", err)
		}
	}
	return s, err
}

func (w Wiring) iglu() (schemas, error) {
	resolver, err := readResolver(w.Config.Iglu)
	if err != nil {
		return schemas{}, fmt.Errorf("read the Iglu resolver: %w", err)
	}
	iglu := registry.NewIglu(resolver, w.Config.Iglu.SkipSchemas, w.Monitor.Registry())
	return schemas{lookups: decode.Registries{Entity: iglu.EntitySince}, checks: iglu.Checks()}, nil
}

func readResolver(settings config.Iglu) (registry.Resolver, error) {
	name, values, err := settings.ReadResolver(os.LookupEnv)
	if err != nil {
		return registry.Resolver{}, err
	}
	return registry.NewResolver(name, values, nil)
}

func readSchemaFile(path string, overrides []typed.Override) (schemas, error) {
	text, err := source.ReadFile(path)
	if err != nil {
		return schemas{}, err
	}
	file, err := registry.NewFile(text, overrides)
	if err != nil {
		return schemas{}, fmt.Errorf("%s: %w", path, err)
	}
	return schemas{records: file, lookups: decode.Registries{Record: file.Record}, fileText: text}, nil
}

// judge covers all that decides whether a record is rejected, apart from what a registry answers.
func (w Wiring) judge(s schemas) provenance.Judge {
	cfg := w.Config
	good, records, limits := cfg.Output.Good, cfg.Records, cfg.Decompression
	takesGlueHeaders := s.lookups.Latest != nil
	schema := good.Schema
	if s.fileText != nil {
		schema = string(s.fileText)
	}
	asksRegistry := takesGlueHeaders || s.lookups.Entity != nil
	if asksRegistry {
		schema += cfg.Input.AppName // another app reads the same records later, and may get other answers
	}
	return provenance.Judge{
		Reading: fingerprint(
			cfg.Purpose, records.Envelope, cfg.Scrubbing().MarkText(), limits.MaxBytesSinglePayload, limits.MaxBytesPerRecord, takesGlueHeaders,
		),
		Table:        fingerprint(schema, good.ColumnTypes, good.Table, good.OnlyTables, good.MaxTables, records.TimeZone, cfg.Iglu.SkipSchemas),
		AsksRegistry: asksRegistry,
	}
}

func parseColumnTypes(entries []config.ColumnType) (overrides []typed.Override, _ error) {
	for _, entry := range entries {
		override, err := typed.ParseOverride(entry.Match, entry.Type)
		if err != nil {
			return nil, err
		}
		overrides = append(overrides, override)
	}
	return overrides, nil
}

func (w Wiring) recordSchema() (schemas, error) {
	good := w.Config.Output.Good
	overrides, err := parseColumnTypes(good.ColumnTypes)
	if err != nil {
		return schemas{}, err
	}
	if good.Schema == config.InferSchema {
		return schemas{columnTypes: overrides}, nil
	}
	if !good.HasSchemaARN() {
		file, err := readSchemaFile(good.Schema, overrides)
		if isBareWord := !strings.ContainsAny(good.Schema, "./"); isBareWord && errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("%w; to take the columns from the records, write %s", err, config.InferSchema)
		}
		return file, err
	}
	glue, err := registry.NewGlue(w.Cloud, good.Schema, overrides, w.Monitor.Registry())
	if err != nil {
		return schemas{}, err
	}
	return schemas{records: glue, lookups: decode.Registries{Record: glue.Record, Latest: glue.Latest}, checks: glue.Checks()}, nil
}

func (w Wiring) goodTable(from schemas) iceberg.Options {
	good := w.Config.Output.Good
	options := iceberg.Options{
		Shape: w.Config.Shape(), MaxColumns: good.MaxColumns, TimeZone: w.Config.Records.Zone(),
		TypedEntities: from.lookups.Entity != nil, Records: from.records, TextIsMeant: good.Schema == config.NoSchema,
		Infers: good.Schema == config.InferSchema, ColumnTypes: from.columnTypes, Clock: w.Config.Clock(),
		// An empty list is an unpartitioned table, where nil would be the sink's default.
		PartitionBy: append([]columns.Partition{}, good.PartitionBy...),
	}
	if good.HasSchemaARN() && good.Path != "" {
		// Whoever registers a version must not be able to stop the archive at its next restart.
		options.RegistrySettings = fmt.Sprint(good.Schema, good.ColumnTypes)
	}
	return options
}
