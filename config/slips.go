package config

import (
	"reflect"
	"slices"
	"strings"

	"s3-loader/internal/layout"
)

// dependency says when some settings have an effect.
type dependency struct {
	// keys are settings or whole sections, below section.
	section string
	keys    string
	met     bool
	// otherwise reads on from "has no effect".
	otherwise string
}

// dependenciesOf lists what a setting may need. Where a setting lacks several things, the first is named.
func (l *loader) dependenciesOf(c *Config) []dependency {
	good, bad, monitoring := c.Output.Good, c.Output.Bad, c.Monitoring
	hasPath, hasTable := good.Path != "" || bad.Path != "", c.Output.HasTable()
	catalog := c.Iceberg.Catalog.Type
	// load also reads its files through the endpoint.
	callsS3 := hasPath || hasTable && catalog != Local || l.withoutInput
	isTyped := good.HasSchema() || c.Iglu.IsSet()
	const noS3 = "without output.good.path, output.bad.path or a table in S3"
	return []dependency{
		{"input.initialPosition", "timestamp", c.Input.InitialPosition.Type == AtTimestamp, "unless input.initialPosition.type is AT_TIMESTAMP"},
		{"input", "consumerArn", c.Input.RetrievalMode.Type == FanOut, "unless input.retrievalMode.type is FanOut"},
		{"input.retrievalMode", "maxRecords maxRecordsWhenBehind idleTimeBetweenReads", c.Input.RetrievalMode.Type == Polling, "unless input.retrievalMode.type is Polling"},
		{"", "uploadParallelismFactor", !hasTable, "with a table, as batches are then stored one at a time"},

		{"output.good", "partitionFormat partitionTime", good.Path != "", "without output.good.path; output.good.partitionBy partitions a table"},
		{"output.good", "filenamePrefix compressionLevel", good.Path != "", "without output.good.path"},
		{"output.good", "storageClass", hasPath, "without output.good.path or output.bad.path"},
		{"output.good", "kmsKeyId acl", hasPath || hasTable && catalog != Local, noS3},
		{"output.good", "kmsKeyId acl", hasPath || catalog != S3Tables, "on S3 Tables, where the table bucket's own settings apply"},
		{"output.good", "customEndpoint pathStyle", callsS3, noS3},
		{"output.good", "partitionBy", good.Table != "", "without output.good.table; output.good.partitionFormat puts objects in folders"},
		{"output.good", "schema maxColumns", good.Table != "", "without output.good.table"},
		{"output.good", "schema", c.Purpose != SelfDescribing, "with the purpose SELF_DESCRIBING, whose table has no typed columns"},
		{"output.good", "maxColumns", isTyped, "without output.good.schema or --iglu-config, which add columns"},

		{"output.bad", "kmsKeyId", bad.Path != "", "without output.bad.path; a table's files use output.good.kmsKeyId"},
		{"output.bad", "recordLimit byteLimit maxRecordSize maxRetries throttledBackoffPolicy customEndpoint", bad.StreamName != "", "without output.bad.streamName"},

		{"", "iceberg", hasTable, "without output.good.table or output.bad.table"},
		{"iceberg.catalog", "properties", catalog != Local, "with a local catalog"},
		{"iceberg.maintenance", "interval " + upkeepLimits, c.Iceberg.Maintenance.Enabled != MaintainOff, "while iceberg.maintenance.enabled is false"},
		{"iceberg.maintenance", upkeepLimits, catalog != S3Tables, "on S3 Tables, which maintains its tables itself"},
		{"iglu", "skipSchemas", c.Iglu.IsSet(), "without --iglu-config or iglu.resolver"},

		{"monitoring.metrics", "statsd", monitoring.Metrics.Statsd.Hostname != "", "without monitoring.metrics.statsd.hostname"},
		{"monitoring.metrics", "emf", monitoring.Metrics.EMF.Enabled, "unless monitoring.metrics.emf.enabled is true"},
		{"monitoring", "sentry", monitoring.Sentry.DSN != "", "without monitoring.sentry.dsn"},
		{"monitoring", "pprof", monitoring.Pprof.Enabled, "unless monitoring.pprof.enabled is true"},
	}
}

const upkeepLimits = "targetFileSize snapshotMaxAge maxSnapshots orphanMinAge"

func (d dependency) covers(key string) bool {
	return slices.ContainsFunc(strings.Fields(d.keys), func(name string) bool {
		return strings.HasPrefix(key+".", join(d.section, name)+".")
	})
}

// warnOfSlips looks at the settings as they were written. One that spells out its default is no slip,
// since the reference files and print-config spell out all of them.
func (l *loader) warnOfSlips(written *Config) {
	usual := Defaults()
	usual.Input.RetrievalMode.MaxRecordsWhenBehind = usualLimitWhenBehind(written.Input.RetrievalMode.MaxRecords)
	usual.Output.Bad.KMSKeyID = written.Output.Good.KMSKeyID
	defaults, dependencies := settingsOf(&usual), l.dependenciesOf(written)

	for i, s := range settingsOf(written) {
		if !l.isSet(s.key) || l.values.Get(s.key) == "" && !mayBeEmpty[s.key] {
			continue
		}
		if reflect.DeepEqual(s.field.Interface(), defaults[i].field.Interface()) {
			continue
		}
		unmet := slices.IndexFunc(dependencies, func(d dependency) bool { return !d.met && d.covers(s.key) })
		if unmet >= 0 {
			l.caution(s.key, "has no effect %s", dependencies[unmet].otherwise)
		} else if s.tag.Get("as") == "size" {
			l.warnOfTinySize(s.key, s.field.Int(), defaults[i].field.Int())
		}
	}
	l.warnIfInArchive("output.bad.path", written.Output.Bad.Path, written.Output.Good.Path)
	if written.Output.HasTable() {
		l.warnIfInArchive(warehouseKey, written.Iceberg.Catalog.Warehouse, written.Output.Good.Path)
	}
}

// warnOfTinySize takes a size that is a whole unit below its default for one that lacks its unit.
func (l *loader) warnOfTinySize(key string, size, usual int64) {
	if size >= usual/1024 {
		return
	}
	effect := ""
	if key == "batching.maxBytes" {
		effect = ", which makes a commit or an object for nearly every record"
	}
	l.caution(key, `is only %d bytes%s; write a size with its unit, such as "%d MiB"`, size, effect, (usual+1<<20-1)>>20)
}

// warnIfInArchive leaves alone a folder whose name starts with _ or a dot, since Athena, Spark and Hive skip those.
func (l *loader) warnIfInArchive(key, path, archivePath string) {
	inner, innerErr := layout.ParseLocation(path)
	archive, archiveErr := layout.ParseLocation(archivePath)
	if innerErr != nil || archiveErr != nil {
		return
	}
	below, isInside := strings.CutPrefix(inner.String()+"/", archive.String()+"/")
	if isInside && !strings.Contains("/"+below, "/_") && !strings.Contains("/"+below, "/.") {
		l.caution(key, "%s is inside output.good.path, whose readers would take its files for good records; "+
			"name a folder beside it, or one that starts with _", quote(path))
	}
}
