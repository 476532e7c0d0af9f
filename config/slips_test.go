package config_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStartingTimeMoreThanADayAheadIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startingIn := func(ahead time.Duration) string {
			at := time.Now().Add(ahead).Format(time.RFC3339)
			return minimal + fmt.Sprintf("input.initialPosition { type = AT_TIMESTAMP, timestamp = %q }", at)
		}
		load(t, startingIn(24*time.Hour))
		wantMistake(t, startingIn(24*time.Hour+time.Second), "input.initialPosition.timestamp", "more than a day ahead")
		wantMistake(t, startingIn(36*365*24*time.Hour), "input.initialPosition.timestamp", "more than a day ahead")
	})
}

func TestASettingThatCanHaveNoEffectDrawsAWarning(t *testing.T) {
	const (
		local  = tables + "iceberg.catalog { type = local, warehouse = lake }\n"
		fanOut = minimal + "input.retrievalMode.type = FanOut\n"
	)
	for _, c := range []struct{ base, setting, needs string }{
		{minimal, `input.consumerArn = "arn:aws:kinesis:eu-west-1:123456789012:stream/a/consumer/b:1"`, "FanOut"},
		{minimal, "monitoring.metrics.statsd.port = 9125", "monitoring.metrics.statsd.hostname"},
		{minimal, "monitoring.metrics.statsd.tags = { a = b }", "monitoring.metrics.statsd.hostname"},
		{minimal, `monitoring.metrics.statsd.prefix = ""`, "monitoring.metrics.statsd.hostname"},
		{minimal, "monitoring.metrics.emf.namespace = ours", "monitoring.metrics.emf.enabled"},
		{minimal, "monitoring.metrics.emf.dimensions = { a = b }", "monitoring.metrics.emf.enabled"},
		{minimal, "monitoring.sentry.environment = prod", "monitoring.sentry.dsn"},
		{minimal, "monitoring.pprof.port = 1", "monitoring.pprof.enabled"},
		{minimal, `iceberg.catalog.warehouse = "s3://lake"`, "output.good.table"},
		{minimal, "iceberg.maintenance.interval = 1h", "output.good.table"},
		{minimal, "output.good.maxColumns = 10", "output.good.table"},
		{minimal, "output.good.partitionBy = []", "output.good.table"},
		{minimal, "output.good.schema = none", "output.good.table"},
		{minimal, "output.bad.kmsKeyId = alias/a", "output.bad.path"},
		{fanOut, "input.retrievalMode.maxRecords = 10", "Polling"},
		{tables, "output.good.maxColumns = 10", "output.good.schema"},
		{tables, "output.good.filenamePrefix = a", "output.good.path"},
		{tables, "output.good.partitionTime = arrival", "output.good.path"},
		{tables, "output.good.compressionLevel = 9", "output.good.path"},
		{tables, "output.good.storageClass = GLACIER", "output.good.path"},
		{tables, "output.bad.recordLimit = 10", "output.bad.streamName"},
		{tables, "uploadParallelismFactor = 8", "one at a time"},
		{tables + "iceberg.maintenance.enabled = false\n", "iceberg.maintenance.maxSnapshots = 10", "iceberg.maintenance.enabled"},
		{tables + s3Tables, "iceberg.maintenance.targetFileSize = 1GiB", "S3 Tables"},
		{tables + s3Tables, "output.good.kmsKeyId = alias/a", "S3 Tables"},
		{local, "output.good.kmsKeyId = alias/a", "output.good.path"},
	} {
		key, _, _ := strings.Cut(c.setting, " ")
		cfg := wantWarning(t, c.base+c.setting, "test.hocon:", key+": has no effect", c.needs)
		wantWarning(t, printed(t, cfg), key+": has no effect")
	}
}

func TestASettingThatHasAnEffectOrItsDefaultDrawsNoWarning(t *testing.T) {
	for _, text := range []string{
		minimal + "monitoring.metrics { statsd { hostname = a, port = 9125 }, emf { enabled = true, namespace = ours } }",
		minimal + "monitoring.metrics { statsd { port = 8125, tags {} }, emf.period = 1 minute }",
		minimal + "input.retrievalMode { type = FanOut, maxRecords = 750 }",
		minimal + "output.good.kmsKeyId = alias/a",
		tables + "output.good.kmsKeyId = alias/a",
		typedTable + "output.good.maxColumns = 10",
		enrichedTable + "iglu.config = a, output.good.maxColumns = 10",
	} {
		load(t, printed(t, load(t, text)))
	}
}

func TestASizeThatLacksItsUnitDrawsAWarning(t *testing.T) {
	wantWarning(t, minimal+"batching.maxBytes = 64", "batching.maxBytes", "only 64 bytes", "an object for nearly every record", `"64 MiB"`)
	wantWarning(t, minimal+"batching.maxBytes = 1 kB", "only 1000 bytes")
	wantWarning(t, minimal+"decompression.maxBytesSinglePayload = 10", "only 10 bytes", `"10 MiB"`)
	load(t, minimal+"batching.maxBytes = 64 KiB")
}

func TestOtherFilesInsideTheArchiveDrawAWarning(t *testing.T) {
	wantWarning(t, minimal+`output.bad.path = "s3a://archive/events/bad/"`, "output.bad.path", "inside output.good.path")
	wantWarning(t, minimal+`output { good.path = "s3://archive", bad.path = "s3://archive/bad" }`, "inside output.good.path")
	wantWarning(t, enrichedTable+`iceberg.catalog.warehouse = "s3://archive/events"`, "iceberg.catalog.warehouse", "inside output.good.path")
	for _, path := range []string{"s3://archive/events/_bad", "s3://archive/events/a/.bad", "s3://archive/events-bad", "s3://other/events/bad"} {
		load(t, minimal+fmt.Sprintf("output.bad.path = %q", path))
	}
}

func TestNoneSaysThatATableOfTextIsMeant(t *testing.T) {
	for _, text := range []string{jsonTable + "output.good.schema = none", enrichedTable + "output.good.schema = NONE"} {
		if got := load(t, printed(t, load(t, text))).Output.Good.Schema; got != "none" {
			t.Errorf("%s gave %q", text, got)
		}
	}
	wantMistake(t, enrichedTable+"output.good.schema = none, iglu.config = a", "--iglu-config", "remove one")
	wantMistake(t, jsonTable+"output.good { schema = none, columnTypes = [{ match = a, type = long }] }", "needs output.good.schema")
	wantMistake(t, jsonTable+"output.good { schema = none, partitionBy = [country] }", `no column "country"`)
}
