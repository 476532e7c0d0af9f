package preview

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"s3-loader/batching"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/internal/format"
	"s3-loader/internal/scrub"
	"s3-loader/sink"
)

func (r *Report) warn(text string, values ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(text, values...))
}

// namedField is a field that a setting names.
type namedField struct {
	format.Field
	setting string
	found   atomic.Bool
}

type namedFields []*namedField

func fieldsIn(cfg *config.Config) (fields namedFields) {
	add := func(setting string, named ...format.Field) {
		for _, field := range named {
			fields = append(fields, &namedField{Field: field, setting: setting})
		}
	}
	good := cfg.Output.Good
	if good.Path != "" {
		_, inFolders, _ := good.Layout(cfg.Purpose) // the settings have been validated
		add("output.good.partitionFormat", inFolders...)
	}
	if good.IsRouted() {
		add("output.good.table", cfg.Rule().Fields()...)
	}
	if clock := cfg.Clock(); clock != nil {
		add("records.timeField", clock.Field)
	}
	return fields
}

// watch notes which of the fields a destination's documents have.
func (f namedFields) watch(d sink.Destination) sink.Destination { return watchedDestination{d, f} }

type watchedDestination struct {
	sink.Destination
	fields namedFields
}

func (d watchedDestination) NewEncoder() sink.Encoder {
	return watchedEncoder{d.Destination.NewEncoder(), d.fields}
}

type watchedEncoder struct {
	sink.Encoder
	fields namedFields
}

func (e watchedEncoder) Encode(doc *format.Doc, schemas sink.Schemas) (batching.Item, *badrow.Failure, error) {
	for _, field := range e.fields {
		if field.In(doc).Text != nil {
			field.found.Store(true)
		}
	}
	return e.Encoder.Encode(doc, schemas)
}

func (r *Report) warnOfFields(fields namedFields, scrubbing *scrub.Rules) {
	for _, rule := range scrubbing.Unmatched() {
		r.warn("%s matches nothing in the sample; if it is misspelt, the field is stored as it comes", rule)
	}
	for _, field := range fields {
		if !field.found.Load() {
			r.warn("%q in %s matches nothing in the sample; check its spelling", field.String(), field.setting)
		}
	}
	if r.untimed > 0 {
		r.warn("%d of the records have no usable time; in one, %s", r.untimed, format.WhyNoTime(r.whyUntimed))
	}
	for _, t := range r.tables {
		if unmapped := t.filled[columns.Unmapped]; unmapped > 0 {
			r.warn("in table %s, %d of the rows have values that no column takes, such as %s; those go to %s",
				t.name, unmapped, t.unmapped, columns.Unmapped)
		}
	}
	if r.config.Output.Good.Schema == config.InferSchema {
		r.warnOfEmptyColumns()
	}
}

// warnOfEmptyColumns is for tables that infer their columns. Only a setting can give them one that no record has.
func (r *Report) warnOfEmptyColumns() {
	own := r.config.Shape().WithEventTime(true, r.config.Records.TimeField)
	filled := map[string]int{}
	for _, t := range r.tables {
		for _, leaf := range t.leaves {
			if t.rows > 0 && t.isNew(leaf) && columns.Index(own, leaf.Column) < 0 {
				filled[leaf.Column] += t.filled[leaf.Column]
			}
		}
	}
	for _, column := range slices.Sorted(maps.Keys(filled)) {
		if filled[column] == 0 {
			r.warn("no row has a value for %s; check its spelling and its type in output.good.columnTypes and partitionBy", column)
		}
	}
}

// A group is a folder, a partition or a table.
const (
	// maxGroups is the most that any sample may have without a warning.
	maxGroups = 100
	// From minGroupsToJudge on, groups must average minRecordsInGroup. Fewer records suggest that the field is an id.
	minGroupsToJudge  = 10
	minRecordsInGroup = 2
)

func isCrowded(groups, records int) bool {
	return groups > maxGroups || groups >= minGroupsToJudge && records < minRecordsInGroup*groups
}

func (r *Report) warnOfCrowds() {
	const cost = "each batch writes a file for each, so choose a field with fewer values"
	if o := r.objects; o != nil && isCrowded(len(o.timeless), o.lines) {
		r.warn("output.good.partitionFormat gives %d folders for %d lines, which is too many; %s", len(o.folders), o.lines, cost)
	}
	var tables, rows int
	for _, t := range r.tables {
		if isCrowded(len(t.timeless), t.rows) {
			r.warn("table %s gets %d partitions for %d rows, which is too many; %s", t.name, len(t.partitions), t.rows, cost)
		}
		if !t.isMirror {
			tables, rows = tables+1, rows+t.rows
		}
	}
	if good := r.config.Output.Good; good.IsRouted() && isCrowded(tables, rows) {
		r.warn("output.good.table gives %d tables for %d rows, which is too many; output.good.maxTables allows %d, "+
			"and the records of any further value become bad rows", tables, rows, good.MaxTables)
	}
}
