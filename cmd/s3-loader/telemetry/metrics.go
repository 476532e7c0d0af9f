package telemetry

import (
	"maps"
	"slices"
	"time"
)

type kind int

const (
	counter kind = iota
	gauge
	// duration is a gauge in nanoseconds, which each format turns into its own unit.
	duration
	// elapsed is a counter in nanoseconds.
	elapsed
)

func (k kind) counts() bool { return k == counter || k == elapsed }
func (k kind) isTime() bool { return k == duration || k == elapsed }

// metric is one figure with its name in each format. An empty name leaves it out of that format.
type metric struct {
	prometheus, statsd, emf string
	kind                    kind
	// label is empty for a metric with one value.
	label  string
	help   string
	values []value
}

type value struct {
	label  string
	amount int64
}

// inBaseUnit turns a duration into seconds.
func (m metric) inBaseUnit(amount int64) float64 {
	if m.kind.isTime() {
		return time.Duration(amount).Seconds()
	}
	return float64(amount)
}

// metrics lists every counter and gauge. Timers differ too much between the formats to be among them.
func (m *Monitor) metrics(s snapshot) []metric {
	var unhealthy int
	if s.unhealthy {
		unhealthy = 1
	}
	good := m.goodRecords.Load()
	var lags, records, bytes, objects, failures []value
	for _, shard := range s.Shards {
		// A shard that was lost and taken again may be listed twice, and a series may not.
		if len(lags) == 0 || lags[len(lags)-1].label != shard.ID {
			lags = append(lags, value{shard.ID, int64(age(shard.Unread, s.at))})
		}
	}
	for _, d := range sumBySetting(s.destinations) {
		records = append(records, value{d.Setting, d.Records})
		bytes = append(bytes, value{d.Setting, d.Bytes})
		objects = append(objects, value{d.Setting, d.Objects})
		failures = append(failures, value{d.Setting, d.Failures})
		// goodRecords includes the records that the table rejects. With no path, nothing stores those, so use the table's count.
		if d.Setting == "output.good.table" && m.options.Config.Output.Good.Path == "" {
			good = d.Records
		}
	}
	metrics := []metric{
		{"count_total", "count", "Records", counter, "", "Good records stored.", only(good)},
		{"s3loader_freshness_seconds", "freshness_millis", "FreshnessSeconds", duration, "", "Age of the oldest record not yet stored.", only(s.freshness)},
		{"s3loader_max_lag_seconds", "max_lag_millis", "MaxLagSeconds", duration, "", "The worst shard's lag.", only(s.maxLag)},
		{"s3loader_shard_lag_seconds", "", "", duration, "shard", "Age of the shard's oldest record not yet buffered.", lags},
		{"s3loader_unhealthy", "unhealthy", "Unhealthy", gauge, "", "1 while a fault holds; /status says which.", only(unhealthy)},
		{"s3loader_leases", "leases", "Leases", gauge, "", "Leases held.", only(len(lags))},
		{"s3loader_queued_bytes", "queued_bytes", "QueuedBytes", gauge, "", "Bytes buffered or being stored.", only(s.Backlog.Bytes)},
		{"s3loader_records_in_total", "records_in", "RecordsIn", counter, "", "Kinesis records read.", only(m.recordsIn.Load())},
		{"s3loader_bytes_in_total", "bytes_in", "BytesIn", counter, "", "Bytes of Kinesis records read.", only(m.bytesIn.Load())},
		{"s3loader_bad_rows_total", "bad_rows", "BadRows", counter, "cause", "Bad rows made.", m.badRows.values()},
		{"s3loader_records_out_total", "records_out", "", counter, "destination", "Records or bad rows stored.", records},
		{"s3loader_bytes_out_total", "bytes_out", "BytesOut", counter, "destination", "Bytes stored, after compression.", bytes},
		{"s3loader_objects_total", "objects", "Objects", counter, "destination", "Objects stored.", objects},
		{"s3loader_store_failures_total", "store_failures", "StoreFailures", counter, "destination", "Failed attempts to store.", failures},
		{"s3loader_flushes_total", "flushes", "", counter, "reason", "Batches stored.", m.flushes.values()},
		{"s3loader_retries_total", "retries", "Retries", counter, "aws_service", "Failed attempts at AWS calls.", m.retries.values()},
		{
			"s3loader_expired_positions_total", "expired_positions", "ExpiredPositions", counter, "",
			"Times that a shard's position had left the stream's retention.", only(m.expiredPositions.Load()),
		},
		{"s3loader_build_info", "", "", gauge, "version", "Always 1.", []value{{m.options.Version, 1}}},
	}
	if m.options.Config.Records.Envelope.Service() != "" {
		metrics = append(metrics, metric{
			"s3loader_control_messages_total", "control_messages", "ControlMessages", counter, "",
			"Control messages skipped.", only(m.controlMessages.Load()),
		})
	}
	if m.options.Config.Records.TimeField != "" {
		metrics = append(metrics, metric{
			"s3loader_untimed_records_total", "untimed_records", "UntimedRecords", counter, "",
			"Records with no usable time in records.timeField.", only(m.untimed.total()),
		})
	}
	if m.options.Config.Output.HasTable() {
		metrics = append(metrics, tableMetrics(s.tables)...)
	}
	if m.options.Config.Output.Mirror.IsSet() {
		metrics = append(metrics, mirrorMetrics(s.mirrors)...)
	}
	if cfg := m.options.Config; cfg.Iglu.IsSet() || cfg.Output.Good.HasSchemaARN() {
		metrics = append(metrics, metric{
			"s3loader_schema_lookup_failures_total", "schema_lookup_failures", "SchemaLookupFailures", counter, "",
			"Failed attempts to ask a schema registry.", only(s.lookupFailures),
		})
	}
	return metrics
}

// sumBySetting makes one destination of the tables that share a setting.
func sumBySetting(destinations []destinationStatus) (sums []destinationStatus) {
	for _, d := range destinations {
		i := slices.IndexFunc(sums, func(sum destinationStatus) bool { return sum.Setting == d.Setting })
		if i < 0 {
			sums = append(sums, d)
			continue
		}
		sums[i].add(d.amounts)
		sums[i].Failures += d.Failures
	}
	return sums
}

func only[T ~int | ~int64](amount T) []value { return []value{{amount: int64(amount)}} }

func (c counters) values() (values []value) {
	for _, label := range slices.Sorted(maps.Keys(c)) {
		values = append(values, value{label, c[label].Load()})
	}
	return values
}

// baseline is each counter's total at the end of the last period.
type baseline map[[2]string]int64

// advance turns the counters' totals into increases, in place.
func (b baseline) advance(metrics []metric) []metric {
	for _, m := range metrics {
		if !m.kind.counts() {
			continue
		}
		for i, v := range m.values {
			series := [2]string{m.prometheus, v.label}
			m.values[i].amount = v.amount - b[series]
			b[series] = v.amount
		}
	}
	return metrics
}

// overall is one figure for all labels: the longest of durations, and otherwise the sum.
func (m metric) overall() (total int64) {
	for _, v := range m.values {
		if m.kind == duration {
			total = max(total, v.amount)
		} else {
			total += v.amount
		}
	}
	return total
}

// tagName returns the name for a user's tag. If the series has its own label of that name, the tag gets a prefix.
func tagName(name string, tags map[string]string, isOwn func(string) bool) string {
	if !isOwn(name) {
		return name
	}
	for taken := true; taken; _, taken = tags[name] {
		name = "tag_" + name
	}
	return name
}
