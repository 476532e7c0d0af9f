package telemetry

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
)

func (m *Monitor) register() {
	m.flushSeconds = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "s3loader_flush_seconds", Help: "Time to store a batch in every destination.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300},
	})
	m.registry = prometheus.NewRegistry()
	m.registry.MustRegister(collector{m}, m.flushSeconds,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

// gather adds the user's tags last, when every series' own labels are known.
func (m *Monitor) gather() ([]*dto.MetricFamily, error) {
	tags := m.options.Config.Monitoring.Metrics.Prometheus.Tags
	families, err := m.registry.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			own := series.Label
			isOwn := func(name string) bool {
				return slices.ContainsFunc(own, func(label *dto.LabelPair) bool { return label.GetName() == name })
			}
			// The library shares a series' labels between scrapes.
			series.Label = slices.Clone(own)
			for name, text := range tags {
				series.Label = append(series.Label, &dto.LabelPair{Name: new(tagName(name, tags, isOwn)), Value: &text})
			}
			slices.SortFunc(series.Label, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
		}
	}
	return families, err
}

// collector builds its series at each scrape, so that a shard's series disappears with its lease.
type collector struct{ *Monitor }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c.snapshot()
	for _, m := range c.metrics(s) {
		valueType := prometheus.GaugeValue
		if m.kind.counts() {
			valueType = prometheus.CounterValue
		}
		for _, v := range m.values {
			var labels prometheus.Labels
			if m.label != "" {
				labels = prometheus.Labels{m.label: v.label}
			}
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(m.prometheus, m.help, nil, labels), valueType, m.inBaseUnit(v.amount))
		}
	}

	latency, endToEnd := c.latency.read(s.at), c.endToEnd.read(s.at)
	latency.recentMax = max(latency.recentMax, s.blockedLag)
	// Snowplow's 3.2 has the first spelling, and its docs have the second.
	for _, name := range []string{"latency_millis_seconds", "latency_seconds"} {
		collectTimer(out, name, "From a record reaching Kinesis to its being read.", latency)
		collectTimer(out, "e2e_"+name, "From a batch's earliest collector_tstamp to its being stored.", endToEnd)
	}
	if endToEnd.count > 0 {
		collectGauge(out, "latency_collector_to_load", "The last batch's end-to-end latency, in whole seconds.", endToEnd.last.Truncate(time.Second))
	}
}

// collectTimer writes a timer as Micrometer does.
func collectTimer(out chan<- prometheus.Metric, name, help string, reading timerReading) {
	out <- prometheus.MustNewConstSummary(prometheus.NewDesc(name, help, nil, nil), reading.count, reading.seconds, nil)
	collectGauge(out, name+"_max", help, reading.recentMax)
}

func collectGauge(out chan<- prometheus.Metric, name, help string, d time.Duration) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, d.Seconds())
}
