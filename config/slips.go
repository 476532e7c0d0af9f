package config

import (
	"reflect"
	"slices"
	"strings"
)

// dependency says when some settings have an effect.
type dependency struct {
	met bool
	// keys are settings or whole sections.
	keys []string
	// otherwise ends the warning that begins "has no effect".
	otherwise string
}

func (d dependency) covers(key string) bool {
	return slices.ContainsFunc(d.keys, func(own string) bool { return strings.HasPrefix(key+".", own+".") })
}

func keysIn(section string, names ...string) (keys []string) {
	for _, name := range names {
		keys = append(keys, join(section, name))
	}
	return keys
}

// dependenciesOf lists what a setting may need. Where a setting lacks several things, the first is named.
func (l *loader) dependenciesOf(c *Config) []dependency {
	const (
		noS3          = "without output.good.path, output.bad.path or a table in S3"
		maxColumnsKey = "output.good.maxColumns"
		statsd, emf   = "monitoring.metrics.statsd", "monitoring.metrics.emf"
	)
	in, good, bad := c.Input, c.Output.Good, c.Output.Bad
	catalog := c.Iceberg.Catalog.Type
	hasPath := good.Path != "" || bad.Path != ""
	writesS3 := hasPath || c.Output.HasTable() && catalog != Local
	isTyped := good.HasSchema() || c.Iglu.IsSet() || c.Output.Mirror.IsSet()
	isMaintained := c.Iceberg.Maintenance.Enabled != MaintainOff

	polling := keysIn("input.retrievalMode", "maxRecords", "maxRecordsWhenBehind", "idleTimeBetweenReads")
	timestamp := keysIn("input.initialPosition", "timestamp")
	folders := keysIn("output.good", "partitionFormat", "partitionTime")
	access := keysIn("output.good", "kmsKeyId", "acl")
	badStream := keysIn("output.bad",
		"recordLimit", "byteLimit", "maxRecordSize", "maxRetries", "throttledBackoffPolicy", "customEndpoint")
	limits := keysIn("iceberg.maintenance", "targetFileSize", "snapshotMaxAge", "maxSnapshots", "orphanMinAge")
	return []dependency{
		{in.InitialPosition.Type == AtTimestamp, timestamp, "unless input.initialPosition.type is AT_TIMESTAMP"},
		{in.RetrievalMode.Type == Polling, polling, "unless input.retrievalMode.type is Polling"},
		{in.RetrievalMode.Type == FanOut, keysIn("input", "consumerArn"), "unless input.retrievalMode.type is FanOut"},

		{good.Path != "", folders, "without output.good.path; output.good.partitionBy partitions a table"},
		{good.Path != "", keysIn("output.good", "filenamePrefix", "compressionType"), "without output.good.path"},
		{hasPath, keysIn("output.good", "storageClass", "exactlyOnce", "compressionLevel"), "without output.good.path or output.bad.path"},
		{writesS3, access, noS3},
		{hasPath || catalog != S3Tables, access, "on S3 Tables, where the table bucket's own settings apply"},
		// A command with no input reads its files through the endpoint.
		{writesS3 || l.withoutInput, keysIn("output.good", "customEndpoint", "pathStyle"), noS3},
		{bad.Path != "", keysIn("output.bad", "kmsKeyId"), "without output.bad.path; tables use output.good.kmsKeyId"},
		{bad.StreamName != "", badStream, "without output.bad.streamName"},

		{good.Table != "", []string{partitionKey}, "without output.good.table; output.good.partitionFormat gives objects folders"},
		{good.IsRouted(), []string{maxTablesKey, onlyTablesKey}, "without a field such as {.type} in output.good.table"},
		{good.Table != "", []string{schemaKey, maxColumnsKey}, "without output.good.table"},
		{c.Purpose != SelfDescribing, []string{schemaKey}, "with SELF_DESCRIBING, whose table has no typed columns"},
		{isTyped, []string{maxColumnsKey}, "without output.good.schema or --iglu-config, which add columns"},
		{isTyped && good.Table != "" || c.Records.TimeField != "", []string{timeZoneKey}, "without output.good.schema or --iglu-config, " +
			"which give a table its columns of times; objects keep records as they are, and an enriched event's own times are in UTC"},
		{c.Iglu.IsSet(), []string{skipSchemasKey}, "without --iglu-config or iglu.resolver"},
		{!c.Output.HasTable(), []string{"uploadParallelismFactor"}, "with a table, which takes batches one at a time"},
		{c.Output.HasTable(), []string{"iceberg"}, "without output.good.table or output.bad.table"},
		{catalog != Local, []string{propertiesKey}, "with a local catalog"},
		{isMaintained, append(limits, "iceberg.maintenance.interval"), "while iceberg.maintenance.enabled is false"},
		{catalog != S3Tables, limits, "on S3 Tables, which maintains its tables itself"},

		{c.Monitoring.Metrics.Statsd.Hostname != "", []string{statsd}, "without " + statsd + ".hostname"},
		{c.Monitoring.Metrics.EMF.Enabled, []string{emf}, "unless " + emf + ".enabled is true"},
		{c.Monitoring.Sentry.DSN != "", []string{"monitoring.sentry"}, "without monitoring.sentry.dsn"},
		{c.Monitoring.Pprof.Enabled, []string{"monitoring.pprof"}, "unless monitoring.pprof.enabled is true"},
	}
}

// warnOfLikelyMistakes warns of settings that have no effect, and of sizes that are too small. It takes the settings as they
// were written. It ignores one that is set to its default, since the reference files and print-config list them all.
func (l *loader) warnOfLikelyMistakes(written *Config) {
	usual := Defaults()
	usual.Input.RetrievalMode.MaxRecordsWhenBehind = defaultLimitWhenBehind(written.Input.RetrievalMode.MaxRecords)
	usual.Output.Bad.KMSKeyID = written.Output.Good.KMSKeyID
	defaults := settingsOf(&usual)
	dependencies := l.dependenciesOf(written)

	for i, s := range settingsOf(written) {
		if !l.isSet(s.key) || l.values.Get(s.key) == "" && !mayBeEmpty[s.key] {
			continue
		}
		if reflect.DeepEqual(s.field.Interface(), defaults[i].field.Interface()) {
			continue
		}
		unmet := slices.IndexFunc(dependencies, func(d dependency) bool { return !d.met && d.covers(s.key) })
		if unmet >= 0 {
			l.warnAbout(s.key, "has no effect %s", dependencies[unmet].otherwise)
		} else if s.tag.Get("as") == "size" {
			l.warnOfTinySize(s.key, s.field.Int(), defaults[i].field.Int())
		}
	}
}

// warnOfTinySize warns of a size that is over 1024 times smaller than its default, as it probably lacks its unit.
func (l *loader) warnOfTinySize(key string, size, usual int64) {
	if size >= usual/1024 {
		return
	}
	effect := ""
	if key == "batching.maxBytes" {
		effect = ", which makes a commit or an object for nearly every record"
	}
	l.warnAbout(key, `is only %d bytes%s; write a size with its unit, such as "%d MiB"`, size, effect, (usual+1<<20-1)>>20)
}
