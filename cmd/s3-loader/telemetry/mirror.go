package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"s3-loader/sink/iceberg/mirror"
)

// mirrors has what this worker has merged, by source table. None of it affects health.
type mirrors struct {
	mu       sync.Mutex // guards the fields below
	bySource map[string]mirrorStatus
	leads    func(source string) bool
}

// mirrorStatus is one mirror. Its counts are this worker's totals, and remain after another worker has become the leader.
type mirrorStatus struct {
	Source string `json:"source"`
	// Table is empty until the mirror has a name.
	Table string `json:"table"`
	Led   bool   `json:"led"`
	// LagSeconds is null unless Led.
	LagSeconds *float64 `json:"lagSeconds"`
	// Stuck is why the mirror cannot go on, or empty.
	Stuck       string            `json:"stuck"`
	Inserts     int64             `json:"inserts"`
	Updates     int64             `json:"updates"`
	Deletes     int64             `json:"deletes"`
	BadRows     int64             `json:"badRows"`
	Maintenance maintenanceStatus `json:"maintenance"`

	pending time.Time
	lag     time.Duration
}

// WatchLeads sets the function that says whether this worker now leads a mirror.
// The merger's reports are not enough, since one that hangs cannot report that it has been replaced.
func (m *Monitor) WatchLeads(leads func(source string) bool) {
	m.mirrors.mu.Lock()
	defer m.mirrors.mu.Unlock()
	m.mirrors.leads = leads
}

// Merged is mirror.Options.Observe.
func (m *Monitor) Merged(report mirror.Report) {
	m.mirrors.mu.Lock()
	defer m.mirrors.mu.Unlock()
	status := m.mirrors.bySource[report.Source]
	status.Source = report.Source
	status.Table = cmp.Or(report.Table, status.Table)
	status.Led = report.Led
	status.pending = report.Pending
	status.Stuck = ""
	if report.Problem != nil {
		status.Stuck = report.Problem.Error()
	}
	status.Inserts += report.Inserts
	status.Updates += report.Updates
	status.Deletes += report.Deletes
	status.BadRows += report.BadRows
	if report.Maintenance != (maintenanceStatus{}).Report {
		status.Maintenance.add(report.Maintenance)
	}
	m.mirrors.bySource[report.Source] = status
}

// status works each lag out afresh, so that it rises while a merge hangs.
func (m *mirrors) status(now time.Time) (all []mirrorStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, source := range slices.Sorted(maps.Keys(m.bySource)) {
		status := m.bySource[source]
		status.Led = status.Led && m.leads(source)
		if status.Led {
			status.lag = age(status.pending, now)
			status.LagSeconds = new(seconds(status.lag))
		} else {
			status.Stuck = ""
		}
		all = append(all, status)
	}
	return all
}

// sourceLabel names a mirror by its source table, which it has even while it has no table of its own.
const sourceLabel = "source"

func mirrorMetrics(mirrors []mirrorStatus) []metric {
	var lags, stuck []value
	for _, m := range mirrors {
		if !m.Led {
			continue
		}
		isStuck := value{label: m.Source}
		if m.Stuck != "" {
			isStuck.amount = 1
		}
		stuck = append(stuck, isStuck)
		lags = append(lags, value{m.Source, int64(m.lag)})
	}
	count := func(name, emf, help string, amount func(mirrorStatus) int64) metric {
		var values []value
		for _, m := range mirrors {
			values = append(values, value{m.Source, amount(m)})
		}
		return metric{"s3loader_mirror_" + name + "_total", "mirror_" + name, emf, counter, sourceLabel, help, values}
	}
	return []metric{
		{
			"s3loader_mirror_lag_seconds", "mirror_lag_millis", "MirrorLagSeconds", duration, sourceLabel,
			"Time that the oldest change not yet merged has been in the log.", lags,
		},
		{"s3loader_mirror_stuck", "mirror_stuck", "MirrorsStuck", gauge, sourceLabel, "1 while the mirror cannot go on; /status says why.", stuck},
		count("inserts", "MirrorInserts", "Rows inserted.", func(m mirrorStatus) int64 { return m.Inserts }),
		count("updates", "MirrorUpdates", "Rows updated.", func(m mirrorStatus) int64 { return m.Updates }),
		count("deletes", "MirrorDeletes", "Rows deleted.", func(m mirrorStatus) int64 { return m.Deletes }),
		count("maintenance_failures", "MirrorMaintenanceFailures", "Steps of maintenance that failed.",
			func(m mirrorStatus) int64 { return int64(m.Maintenance.Failures) }),
	}
}
