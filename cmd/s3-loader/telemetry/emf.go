package telemetry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// reportEMF writes CloudWatch's embedded metric format: one JSON object to a line.
func (m *Monitor) reportEMF(_ context.Context, since baseline) error {
	type definition struct{ Name, Unit string }
	settings := m.options.Config.Monitoring.Metrics.EMF
	s := m.snapshot()
	line := map[string]any{}
	// No dimensions is an empty list; CloudWatch refuses a null.
	dimensions := slices.AppendSeq([]string{}, maps.Keys(settings.Dimensions))
	slices.Sort(dimensions)
	for name, text := range settings.Dimensions {
		line[name] = text
	}
	var definitions []definition
	for _, metric := range since.advance(m.metrics(s)) {
		if metric.emf != "" {
			definitions = append(definitions, definition{metric.emf, metric.emfUnit()})
			line[metric.emf] = metric.inBaseUnit(metric.overall())
		}
	}
	line["_aws"] = map[string]any{
		"Timestamp":         s.at.UnixMilli(),
		"CloudWatchMetrics": []any{map[string]any{"Namespace": settings.Namespace, "Dimensions": [][]string{dimensions}, "Metrics": definitions}},
	}
	if err := json.NewEncoder(m.options.Stdout).Encode(line); err != nil {
		return fmt.Errorf("write embedded metrics: %w", err)
	}
	return nil
}

func (m metric) emfUnit() string {
	switch {
	case m.kind.isTime():
		return "Seconds"
	case strings.Contains(m.emf, "Bytes"):
		return "Bytes"
	}
	return "Count"
}

// CheckDimensions refuses an EMF dimension that is named like a metric, since both are members of one object.
func (m *Monitor) CheckDimensions() error {
	settings := m.options.Config.Monitoring.Metrics.EMF
	for _, metric := range m.metrics(snapshot{}) {
		if _, clash := settings.Dimensions[metric.emf]; clash && settings.Enabled {
			return fmt.Errorf("monitoring.metrics.emf.dimensions: %q is also a metric's name; rename the dimension", metric.emf)
		}
	}
	return nil
}
