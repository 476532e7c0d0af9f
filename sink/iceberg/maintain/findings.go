package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/sink/iceberg/catalog"
)

// Finding is something about a table that the loader leaves to its operator, such as a part that keeps growing.
type Finding struct {
	Problem, Remedy string
	// Warning is false for something that is harmless if it is intended, or if another engine takes care of it.
	Warning bool
	// urgent findings are logged every hour, and others once a day.
	urgent bool
}

func (f Finding) String() string { return f.Problem + "; " + f.Remedy }

// Check returns the findings that a round would log, and changes nothing.
func (m *Maintainer) Check(ctx context.Context) ([]Finding, error) {
	tbl, err := m.catalog.LoadTable(ctx, m.id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return m.ignoredSettings(), nil
	}
	if err != nil {
		return nil, err
	}
	return m.findings(tbl), nil
}

// logFindingsOnly replaces a round when maintenance is off. It ignores an outage, which the table's writer reports.
func (m *Maintainer) logFindingsOnly(ctx context.Context) {
	if tbl, err := m.catalog.LoadTable(ctx, m.id); err == nil {
		m.logFindings(tbl)
	}
}

func (m *Maintainer) logFindings(tbl *table.Table) {
	now := m.opts.Now()
	for _, finding := range m.findings(tbl) {
		if now.Before(m.nextLogged[finding.Remedy]) {
			continue
		}
		level := zap.InfoLevel
		if finding.Warning {
			level = zap.WarnLevel
		}
		pause := 24 * time.Hour
		if finding.urgent {
			pause = time.Hour
		}
		m.nextLogged[finding.Remedy] = now.Add(pause)
		m.opts.Log.Log(level, finding.Problem, zap.String("remedy", finding.Remedy))
	}
}

func (m *Maintainer) findings(tbl *table.Table) []Finding {
	if m.catalog.MaintainsItself() {
		return slices.Concat(m.ignoredSettings(), missedByS3Tables(tbl), m.excess(tbl))
	}
	return slices.Concat(m.leftToOthers(tbl), m.excess(tbl))
}

func (m *Maintainer) ignoredSettings() []Finding {
	ignored := m.catalog.IgnoredSettings()
	if len(ignored) == 0 {
		return nil
	}
	return []Finding{{
		Problem: "the table's files are stored without " + strings.Join(ignored, " and ") + ", which S3 Tables refuses",
		Remedy:  "set encryption and access on the table bucket",
	}}
}

// leftToOthers lists what keeps growing unless another engine cleans it up.
func (m *Maintainer) leftToOthers(tbl *table.Table) (findings []Finding) {
	r := m.retentionOf(tbl)
	if r.scope == noSnapshots {
		setting := "the table's gc.enabled"
		if m.opts.Mode == Off {
			setting = "iceberg.maintenance.enabled"
		}
		findings = append(findings, Finding{
			Problem: "each commit adds a snapshot and the loader expires none, as " + setting + " is false",
			Remedy:  "expire them with another engine",
		})
	}
	if r.scope == ownSnapshots {
		findings = append(findings, m.leftInAdopted(tbl.Metadata(), r))
	}
	if !tbl.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		findings = append(findings, Finding{
			Problem: "each commit leaves a copy of the table's metadata behind",
			Remedy:  "set the table property " + table.MetadataDeleteAfterCommitEnabledKey + " to true",
			Warning: true,
		})
	}
	return findings
}

// leftInAdopted is for a table that the loader did not create. It warns once another writer's snapshot is past
// the maximum age, since no engine then seems to be expiring any.
func (m *Maintainer) leftInAdopted(metadata table.Metadata, r retention) Finding {
	maxAgeMs := r.maxAgeMs(metadata)
	foreign := oldestForeign(metadata)
	if foreign != nil && m.opts.Now().UnixMilli()-foreign.TimestampMs > maxAgeMs {
		return Finding{
			Problem: fmt.Sprintf("the loader did not create the table, so it expires neither another writer's snapshot of %s "+
				"nor any after it, and each commit adds one", time.UnixMilli(foreign.TimestampMs).UTC().Format(time.RFC3339)),
			Remedy:  "expire snapshots with another engine, or set iceberg.maintenance.enabled to true",
			Warning: true,
		}
	}
	hours := float64(maxAgeMs) / float64(time.Hour.Milliseconds())
	return Finding{
		Problem: fmt.Sprintf("the loader did not create the table, so it expires only its own snapshots, after %.4g hours, "+
			"and leaves another writer's snapshot, those after it, and all orphaned files", hours),
		Remedy: "remove those with another engine, or set iceberg.maintenance.enabled to true",
	}
}

// missedByS3Tables lists what the maintenance of S3 Tables does not cover.
func missedByS3Tables(tbl *table.Table) (findings []Finding) {
	properties := tbl.Properties()
	ownRetention := properties[table.MaxSnapshotAgeMsKey] != "" || properties[table.MinSnapshotsToKeepKey] != ""
	for name := range tbl.Metadata().Refs() {
		ownRetention = ownRetention || name != table.MainBranch
	}
	if ownRetention {
		findings = append(findings, Finding{
			Problem: "S3 Tables expires no snapshot of a table that has a tag, a branch or a history.expire property",
			Remedy:  "remove them, and set retention in the table's S3 Tables maintenance configuration",
			Warning: true,
		})
	}
	if !isCreated(tbl) && !properties.GetBool(table.ManifestMergeEnabledKey, false) {
		findings = append(findings, Finding{
			Problem: "each commit adds a manifest and the loader merges none",
			Remedy:  "set the table property " + table.ManifestMergeEnabledKey + " to true",
			Warning: true,
		})
	}
	return findings
}

// excess warns if the snapshots that expiry leaves are too large or too many.
func (m *Maintainer) excess(tbl *table.Table) []Finding {
	expiring := map[int64]bool{}
	for _, snapshot := range m.overdue(tbl) {
		expiring[snapshot.SnapshotID] = true
	}
	staying := slices.DeleteFunc(slices.Clone(tbl.Metadata().Snapshots()), func(snapshot table.Snapshot) bool {
		return expiring[snapshot.SnapshotID]
	})
	finding := Finding{Remedy: m.remedyForExcess(tbl), Warning: true}
	switch {
	case len(overBudget(tbl.Metadata(), staying, maxSnapshotBytes)) > 0:
		finding.urgent = true
		finding.Problem = fmt.Sprintf("the table's %d snapshots take over 8 MB of its metadata, so commits get slower "+
			"and need more memory, and the catalog may come to refuse them", len(staying))
	case len(staying) > m.opts.MaxSnapshots && !m.catalog.MaintainsItself():
		finding.Problem = fmt.Sprintf("the table keeps %d snapshots, more than iceberg.maintenance.maxSnapshots, "+
			"and each makes commits slower", len(staying))
	default:
		return nil
	}
	return []Finding{finding}
}

func (m *Maintainer) remedyForExcess(tbl *table.Table) string {
	switch scope := m.scopeIn(tbl); {
	case scope == allSnapshots:
		return "remove the tags and branches that hold them, or lower the retention that the table and its branches ask for"
	case m.catalog.MaintainsItself():
		return "lower maxSnapshotAgeHours in the table's S3 Tables maintenance configuration, or raise batching.maxDelay"
	case scope == ownSnapshots:
		return "lower iceberg.maintenance.snapshotMaxAge, expire snapshots with another engine, " +
			"or set iceberg.maintenance.enabled to true"
	}
	return "expire snapshots with another engine, or set iceberg.maintenance.enabled to true on a table that has gc.enabled"
}
