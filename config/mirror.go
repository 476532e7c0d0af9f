package config

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/columns"
	"s3-loader/internal/stream"
)

const (
	mirrorKey       = "output.mirror"
	mirrorTableKey  = "output.mirror.table"
	mirrorTablesKey = "output.mirror.tables"
)

var mirrorTokens = strings.NewReplacer("{database}", "app", "{schema}", "shop", "{table}", "orders")

// Mirror asks for a table of each source table's current rows. Good.Table is then the change log.
type Mirror struct {
	// Table is the mirrors' name, with tokens such as {table}. Empty means no mirrors.
	Table    string        `koanf:"table"`
	Interval time.Duration `koanf:"interval" min:"1s"`
	Mode     string        `koanf:"mode" oneof:"deletes rewrite"`
	// Retention is how long the change log keeps a change that every mirror has.
	Retention time.Duration `koanf:"retention" min:"24h"`
	MaxTables int           `koanf:"maxTables" min:"1" max:"10000"`
	// Tables are in order, and the first that matches a source table counts.
	Tables []MirrorTable `koanf:"tables" like:"[{ match = \"shop.orders\", key = [id] }]"`
}

// MirrorTable has the settings of the source tables whose names match a pattern.
type MirrorTable struct {
	Match string `koanf:"match" required:"true"`
	// Key is nil for the source's own key, and empty for none.
	Key           []string            `koanf:"key" as:"keyColumn" like:"[order_id, line]"`
	PartialImages bool                `koanf:"partialImages"`
	PartitionBy   []columns.Partition `koanf:"partitionBy" as:"partition" like:"[\"day(created_at)\", region]"`
	ColumnTypes   []ColumnType        `koanf:"columnTypes" like:"[{ match = \"*_id\", type = long }]"`
	Skip          bool                `koanf:"skip"`
	// ReloadedAt voids the changes that were sent before it. It is zero if it is not set.
	ReloadedAt time.Time `koanf:"reloadedAt"`
}

// IsSet reports whether there are mirrors.
func (m Mirror) IsSet() bool { return m.Table != "" }

func (l *loader) validateMirror(c *Config) {
	if l.refused[mirrorTableKey] {
		return
	}
	if !c.Output.Mirror.IsSet() {
		l.refuseWithoutMirror(&c.Output.Mirror)
		return
	}
	l.validateChangeLog(c)
	l.validateMirrorNames(c)
	for i, entry := range c.Output.Mirror.Tables {
		l.validateMirrorTable(entryKey(mirrorTablesKey, i), entry)
		for k, column := range entry.Key {
			if slices.Contains(c.Records.Drop, column) {
				l.refuse(entryKey(entryKey(mirrorTablesKey, i)+".key", k), "%s is in records.drop, so no change would have its key; hash it instead", quote(column))
			}
		}
	}
}

// refuseWithoutMirror allows a setting that spells out its default, as print-config does.
func (l *loader) refuseWithoutMirror(written *Mirror) {
	defaults := settingsOf(new(Defaults().Output.Mirror))
	for i, s := range settingsOf(written) {
		if !reflect.DeepEqual(s.field.Interface(), defaults[i].field.Interface()) {
			l.refuse(join(mirrorKey, s.key), `needs %s, such as "mirror.{schema}_{table}"; set that, or remove the key`, mirrorTableKey)
		}
	}
}

// validateChangeLog checks that output.good.table is a change log, which the mirrors can be merged from.
func (l *loader) validateChangeLog(c *Config) {
	good := c.Output.Good
	switch {
	case l.refused[envelopeKey], l.refused[goodTableKey]:
	case !c.Records.Envelope.IsChanges():
		l.refuse(mirrorTableKey, "%s needs a stream of changes, but %s is %s; set that to dms, debezium or dynamodb",
			quote(c.Output.Mirror.Table), envelopeKey, c.Records.Envelope)
	case good.Table == "":
		l.refuse(goodTableKey, `missing; mirrors are merged from a change log, so name one here, such as "lake.changes"`)
	case good.IsRouted():
		l.refuse(goodTableKey, "%s has a field, but mirrors are merged from one change log; write a plain name", quote(good.Table))
	case good.Schema != "":
		l.refuse(schemaKey, "%s would replace the change log's own columns; remove the key, and give types in %s",
			quote(good.Schema), mirrorTablesKey)
	}
}

func (l *loader) validateMirrorNames(c *Config) {
	template := c.Output.Mirror.Table
	example := mirrorTokens.Replace(template)
	switch {
	case strings.ContainsAny(example, "{}"):
		l.refuse(mirrorTableKey, "%s has an unknown token; use {database}, {schema} and {table}", quote(template))
	case !icebergName.MatchString(example):
		l.refuse(mirrorTableKey, "%s %s", quote(template), notATableName)
	case strings.EqualFold(template, c.Output.Good.Table):
		l.refuse(mirrorTableKey, "%s is also %s, the change log; name another table", quote(template), goodTableKey)
	case strings.EqualFold(template, c.Output.Bad.Table):
		l.refuse(mirrorTableKey, "%s is also %s; name another table", quote(template), badTableKey)
	default:
		// A token breaks none of a catalog's rules, so the template can be judged as it is written.
		l.validateTableName(mirrorTableKey, template, c.Iceberg.Catalog.Type, quote)
	}
}

func (l *loader) validateMirrorTable(key string, entry MirrorTable) {
	if entry.Match != "" && !strings.ContainsAny(entry.Match, ".*") {
		l.refuse(key+".match", "%s matches no table, as it lacks the schema; write schema.table, or %s", quote(entry.Match), quote("*."+entry.Match))
	}
	for i, column := range entry.Key {
		isSame := func(earlier string) bool { return strings.EqualFold(earlier, column) }
		if column != "" && slices.ContainsFunc(entry.Key[:i], isSame) {
			l.refuse(entryKey(key+".key", i), "%s is in the key twice; keep one", quote(column))
		}
	}
	for i, field := range entry.PartitionBy {
		isSame := func(earlier columns.Partition) bool { return earlier.Way() == field.Way() }
		if at := slices.IndexFunc(entry.PartitionBy[:i], isSame); at >= 0 {
			l.refuse(entryKey(key+".partitionBy", i), sameWay, entry.PartitionBy[at], field)
		}
	}
	l.validateColumnTypes(key+".columnTypes", entry.ColumnTypes)
	if now := time.Now().UTC(); entry.ReloadedAt.After(now.Add(stream.MaxStartAhead)) {
		l.refuse(key+".reloadedAt", "%q is more than a day ahead, so every change until then would be void; correct it, as it is now %s",
			entry.ReloadedAt.Format(time.RFC3339), now.Format(time.RFC3339))
	}
}
