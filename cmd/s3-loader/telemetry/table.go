package telemetry

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/sink"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/maintain"
)

// Table observes one Iceberg table. It is safe for concurrent use.
type Table struct {
	sink.Observer
	setting, name string

	mu          sync.Mutex // guards the fields below
	stats       func() iceberg.Stats
	maintenance maintenanceStatus
}

type maintenanceStatus struct {
	Rounds int `json:"rounds"`
	maintain.Report
	LastRound *time.Time `json:"lastRound"`
}

// tableStatus is a Table at one moment.
type tableStatus struct {
	Setting string `json:"setting"`
	Table   string `json:"table"`
	iceberg.Stats
	// These are the times of Stats, as /status shows them.
	CommitSeconds     float64           `json:"commitSeconds"`
	LastCommitSeconds float64           `json:"lastCommitSeconds"`
	LastCommit        *time.Time        `json:"lastCommit"`
	LastSchemaChange  *time.Time        `json:"lastSchemaChange"`
	Maintenance       maintenanceStatus `json:"maintenance"`
}

// Table is Destination for an Iceberg table. Its own figures are 0 until Watch is called.
func (m *Monitor) Table(setting, name string) *Table {
	named := destinationStatus{Setting: setting, Address: name, subject: fmt.Sprintf("%s (%s)", setting, name)}
	observer := m.addDestination(named, m.options.Log.With(zap.String("table", name)))
	t := &Table{Observer: observer, setting: setting, name: name, stats: func() iceberg.Stats { return iceberg.Stats{} }}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tables = append(m.tables, t)
	return t
}

// Watch says where the table's totals come from. stats must not block.
func (t *Table) Watch(stats func() iceberg.Stats) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stats = stats
}

// Maintained follows each round of maintenance that this worker makes.
func (t *Table) Maintained(round maintain.Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.maintenance.add(round)
}

func (total *maintenanceStatus) add(round maintain.Report) {
	total.Rounds++
	total.FilesCompacted += round.FilesCompacted
	total.FilesWritten += round.FilesWritten
	total.SnapshotsExpired += round.SnapshotsExpired
	total.FilesDeleted += round.FilesDeleted
	total.Failures += round.Failures
	total.LastRound = new(time.Now().UTC())
}

func (t *Table) status() tableStatus {
	orNull := func(at time.Time) *time.Time {
		if at.IsZero() {
			return nil
		}
		return new(at.UTC())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	stats := t.stats()
	return tableStatus{
		Setting: t.setting, Table: t.name, Stats: stats, Maintenance: t.maintenance,
		CommitSeconds: seconds(stats.CommitTime), LastCommitSeconds: seconds(stats.LastCommitTime),
		LastCommit: orNull(stats.LastCommit), LastSchemaChange: orNull(stats.LastSchemaChange),
	}
}

// tableMetrics are published only by a loader that has a table, since vendors charge for each series.
func tableMetrics(tables []tableStatus) []metric {
	each := func(amount func(tableStatus) int64) (values []value) {
		for _, t := range tables {
			values = append(values, value{t.Table, amount(t)})
		}
		return values
	}
	// A time is left out until there is one, as 0 would look like decades without a commit.
	when := func(at func(tableStatus) *time.Time) (values []value) {
		for _, t := range tables {
			if at(t) != nil {
				values = append(values, value{t.Table, at(t).Unix()})
			}
		}
		return values
	}
	count := func(name, emf, help string, amount func(tableStatus) int64) metric {
		return metric{"s3loader_table_" + name + "_total", "table_" + name, emf, counter, "table", help, each(amount)}
	}
	return []metric{
		count("rows", "TableRows", "Rows committed.", func(t tableStatus) int64 { return t.Rows }),
		count("files", "", "Data files committed.", func(t tableStatus) int64 { return t.Files }),
		count("commits", "TableCommits", "Commits of rows.", func(t tableStatus) int64 { return t.Commits }),
		count("conflicts", "TableConflicts", "Commits that another writer's overtook.", func(t tableStatus) int64 { return t.Conflicts }),
		count("skipped_rows", "TableSkippedRows", "Rows skipped as already loaded.", func(t tableStatus) int64 { return t.SkippedRows }),
		count("overflow_rows", "", "Rows committed without a partition.", func(t tableStatus) int64 { return t.OverflowRows }),
		count("unmapped_rows", "", "Rows committed with values that no typed column took.", func(t tableStatus) int64 { return t.UnmappedRows }),
		{
			"s3loader_table_capped_columns", "table_capped_columns", "", gauge, "table",
			"Fields that the cap on columns kept out in the last batch.", each(func(t tableStatus) int64 { return t.CappedColumns }),
		},
		count("rollbacks", "TableRollbacks", "Rollbacks noticed.", func(t tableStatus) int64 { return t.Rollbacks }),
		{
			"s3loader_table_commit_seconds_total", "table_commit_millis", "TableCommitSeconds", elapsed, "table",
			"Time spent committing, retries included.", each(func(t tableStatus) int64 { return int64(t.CommitTime) }),
		},
		{
			"s3loader_table_last_commit_timestamp_seconds", "", "", gauge, "table",
			"When this worker last committed rows.", when(func(t tableStatus) *time.Time { return t.LastCommit }),
		},
		{
			"s3loader_table_last_schema_change_timestamp_seconds", "", "", gauge, "table",
			"When this worker last made or noticed a change of columns or partitioning.", when(func(t tableStatus) *time.Time { return t.LastSchemaChange }),
		},
		count("maintenance_rounds", "", "Rounds of maintenance.", func(t tableStatus) int64 { return int64(t.Maintenance.Rounds) }),
		count("maintenance_failures", "TableMaintenanceFailures", "Steps of maintenance that failed.",
			func(t tableStatus) int64 { return int64(t.Maintenance.Failures) }),
		count("compacted_files", "", "Files that compaction replaced.", func(t tableStatus) int64 { return int64(t.Maintenance.FilesCompacted) }),
		count("compaction_outputs", "", "Files that compaction wrote.", func(t tableStatus) int64 { return int64(t.Maintenance.FilesWritten) }),
		count("expired_snapshots", "", "Snapshots expired.", func(t tableStatus) int64 { return int64(t.Maintenance.SnapshotsExpired) }),
		count("deleted_files", "", "Files deleted, as expired or orphaned.", func(t tableStatus) int64 { return int64(t.Maintenance.FilesDeleted) }),
	}
}
