package telemetry

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
)

// reportStatsd logs a period's figures, as Snowplow's loader does, and sends them if it has a host.
func (m *Monitor) reportStatsd(ctx context.Context, since baseline) error {
	metrics := m.statsdPeriod(since)
	var fields []zap.Field
	for _, metric := range metrics {
		fields = append(fields, zap.Int64(metric.statsd, metric.inStatsdUnit(metric.overall())))
	}
	m.options.Log.Info("metrics", fields...)

	settings := m.options.Config.Monitoring.Metrics.Statsd
	if settings.Hostname == "" {
		return nil
	}
	var datagrams []string
	for _, metric := range metrics {
		for _, v := range metric.values {
			// Most causes and reasons never occur, and vendors charge for each series. A gauge must be seen to return to 0.
			if metric.label == "" || v.amount != 0 || metric.label == sourceLabel && !metric.kind.counts() {
				datagrams = append(datagrams, datagram(settings.Prefix, settings.Tags, metric, v))
			}
		}
	}
	if err := sendUDP(ctx, settings.Hostname, settings.Port, datagrams); err != nil {
		return fmt.Errorf("send to statsd: %w", err)
	}
	return nil
}

// statsdPeriod ends a period. A timer that had no reading in it is left out.
func (m *Monitor) statsdPeriod(since baseline) []metric {
	s := m.snapshot()
	metrics := slices.DeleteFunc(since.advance(m.metrics(s)), func(each metric) bool { return each.statsd == "" })
	latency, read := m.latency.takePeak()
	if read || s.blocked {
		metrics = append(metrics, metric{statsd: "latency_millis", kind: duration, values: only(max(latency, s.blockedLag))})
	}
	if peak, observed := m.endToEnd.takePeak(); observed {
		metrics = append(metrics, metric{statsd: "e2e_latency_millis", kind: duration, values: only(peak)},
			metric{statsd: "latency_collector_to_load", kind: gauge, values: only(peak / time.Second)})
	}
	if peak, observed := m.flushTime.takePeak(); observed {
		metrics = append(metrics, metric{statsd: "flush_millis", kind: duration, values: only(peak)})
	}
	return metrics
}

func (m metric) inStatsdUnit(amount int64) int64 {
	if m.kind.isTime() {
		return time.Duration(amount).Milliseconds()
	}
	return amount
}

// Statsd has no escapes, so its separators are replaced by underscores.
var (
	notInPrefix   = regexp.MustCompile(`[|,:#@[:cntrl:]]`)
	notInTagName  = regexp.MustCompile(`[|,:[:cntrl:]]`)
	notInTagValue = regexp.MustCompile(`[|,[:cntrl:]]`)
)

func datagram(prefix string, tags map[string]string, m metric, v value) string {
	prefix = notInPrefix.ReplaceAllString(strings.TrimSuffix(prefix, "."), "_")
	if prefix != "" {
		prefix += "."
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		renamed := tagName(name, tags, func(name string) bool { return name == m.label })
		pairs = append(pairs, notInTagName.ReplaceAllString(renamed, "_")+":"+notInTagValue.ReplaceAllString(tags[name], "_"))
	}
	if m.label != "" {
		pairs = append(pairs, m.label+":"+notInTagValue.ReplaceAllString(v.label, "_"))
	}
	statsdType := "g"
	if m.kind.counts() {
		statsdType = "c"
	}
	return fmt.Sprintf("%s%s:%d|%s|#%s", prefix, m.statsd, m.inStatsdUnit(v.amount), statsdType, strings.Join(pairs, ","))
}

// sendUDP resolves the host each time, since agents move.
func sendUDP(ctx context.Context, host string, port int, datagrams []string) error {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return err
	}
	// UDP cannot fall back to a second address, and an agent on localhost often has only IPv4. The JVM prefers it too.
	address := addresses[max(0, slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Unmap().Is4() }))]
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(address.Unmap(), uint16(port))))
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, text := range datagrams {
		if _, err := conn.Write([]byte(text)); err != nil {
			return err
		}
	}
	return nil
}
