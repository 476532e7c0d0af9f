package main

import (
	"fmt"
	"os"

	"s3-loader/config/source"
	"s3-loader/internal/registry"
	"s3-loader/internal/typed"
)

// schemas type the good table. The decoder and the sink share them, and so their cache. Any field may be nil.
type schemas struct {
	entities typed.Entities
	records  typed.Records
	checks   []registry.Check
}

// schemas reads the files that the settings name, and calls no registry.
func (w wiring) schemas() (s schemas, err error) {
	switch {
	case w.cfg.Iglu.IsSet():
		return w.iglu()
	case w.cfg.Output.Good.HasSchema():
		if s, err = w.recordSchema(); err != nil {
			err = fmt.Errorf("output.good.schema: %w", err)
		}
	}
	return s, err
}

func (w wiring) iglu() (_ schemas, err error) {
	settings := w.cfg.Iglu
	name, text := "iglu.resolver", []byte(settings.Resolver)
	if settings.Config != "" {
		name = settings.Config
		if text, err = source.ReadFile(name); err != nil {
			return schemas{}, fmt.Errorf("read the Iglu resolver: %w", err)
		}
	}
	resolver, err := registry.ParseResolver(name, text, func(name string, _ bool) (string, bool) { return os.LookupEnv(name) }, nil)
	if err != nil {
		return schemas{}, fmt.Errorf("read the Iglu resolver: %w", err)
	}
	iglu := registry.NewIglu(resolver, settings.SkipSchemas, w.monitor.Registry())
	return schemas{entities: iglu, checks: iglu.Checks()}, nil
}

func (w wiring) recordSchema() (schemas, error) {
	good := w.cfg.Output.Good
	var overrides []typed.Override
	for _, entry := range good.ColumnTypes {
		override, err := typed.ParseOverride(entry.Match, entry.Type)
		if err != nil {
			return schemas{}, err
		}
		overrides = append(overrides, override)
	}
	if !good.HasSchemaARN() {
		file, err := registry.ReadFile(good.Schema, overrides)
		return schemas{records: file}, err
	}
	glue, err := registry.NewGlue(w.cloud, good.Schema, overrides, w.monitor.Registry())
	if err != nil {
		return schemas{}, err
	}
	return schemas{records: glue, checks: glue.Checks()}, nil
}
