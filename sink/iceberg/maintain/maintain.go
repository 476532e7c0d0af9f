// Package maintain compacts a table, expires its snapshots and removes its orphaned files.
//
// One replica is meant to do this at a time, but it is safe if several do. Each commit is conditional on the
// state that it was planned from, and a file is deleted only if freshly loaded metadata does not refer to it.
package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/retry"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
)

// Mode says which tables are maintained. On S3 Tables, the loader only keeps the metadata of its own tables from growing too large.
type Mode string

const (
	// Auto does everything to a table that the loader created. In any other, it only compacts
	// its own files and expires its own snapshots.
	Auto Mode = "auto"
	// On does everything to any table.
	On Mode = "true"
	// Off changes nothing.
	Off Mode = "false"
)

const (
	// leastOrphanAge is much longer than any writer of ours takes from writing a file to committing it.
	leastOrphanAge = 24 * time.Hour
	// sweepInterval is long because a sweep lists every file of the table.
	sweepInterval = 24 * time.Hour
)

// commitLoop tries one change a few times beside other writers. After that, the change waits for the next round.
var commitLoop = commit.Loop{
	Backoff: retry.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second, Tries: 10},
	IsFinal: func(err error) bool {
		return errors.Is(err, rewrite.ErrOvertaken) || errors.Is(err, errTooOld) || errors.Is(err, errSnapshotsKept) || errors.Is(err, errRecreated)
	},
}

var errRecreated = errors.New("the table was dropped and created again")

// Options configure a Maintainer. A zero value means the default.
type Options struct {
	Mode           Mode
	Interval       time.Duration
	TargetFileSize int64
	SnapshotMaxAge time.Duration
	MaxSnapshots   int
	// OrphanMinAge is raised to a day.
	OrphanMinAge time.Duration
	// Leader reports whether it is this replica's turn. It must not block.
	Leader func() bool
	Log    *zap.Logger
	// Observe is called after each round that Tend makes as the leader.
	Observe func(Report)
	// Now decides the age of files and snapshots.
	Now func() time.Time
}

// Report counts what one round did. The tags are the names on the status page.
type Report struct {
	FilesCompacted   int `json:"filesCompacted"`
	FilesWritten     int `json:"filesWritten"`
	SnapshotsExpired int `json:"snapshotsExpired"`
	FilesDeleted     int `json:"filesDeleted"`
	Failures         int `json:"failures"`
}

// Maintainer looks after one table. Its methods must not overlap.
type Maintainer struct {
	catalog *catalog.Catalog
	id      table.Identifier
	opts    Options

	// settled has the manifests in which compaction has nothing more to do, so that they are not read again.
	// That holds only while no delete file is newer than the snapshot with the sequence number plannedAsOf.
	settled     map[string]bool
	plannedAsOf int64
	lister      scan.Lister
	// counted remembers, by path, the files that were found to have too few deleted rows for a rewrite.
	counted map[string]deletedRows

	nextSweep, nextAbort time.Time
	// nextLogged is when each finding may be logged again, by its remedy.
	nextLogged map[string]time.Time
}

// New calls nothing yet.
func New(c *catalog.Catalog, id table.Identifier, opts Options) *Maintainer {
	opts.Mode = cmp.Or(opts.Mode, Auto)
	opts.Interval = cmp.Or(opts.Interval, 10*time.Minute)
	opts.TargetFileSize = cmp.Or(opts.TargetFileSize, 512<<20)
	opts.SnapshotMaxAge = cmp.Or(opts.SnapshotMaxAge, 120*time.Hour)
	opts.MaxSnapshots = cmp.Or(opts.MaxSnapshots, 1000)
	opts.OrphanMinAge = max(cmp.Or(opts.OrphanMinAge, 72*time.Hour), leastOrphanAge)
	opts.Log = cmp.Or(opts.Log, zap.NewNop()).With(zap.String("table", strings.Join(id, ".")))
	if opts.Leader == nil {
		opts.Leader = func() bool { return true }
	}
	if opts.Observe == nil {
		opts.Observe = func(Report) {}
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Maintainer{catalog: c, id: id, opts: opts, counted: map[string]deletedRows{}, nextLogged: map[string]time.Time{}}
}

// Run calls Tend after each interval until ctx ends.
func (m *Maintainer) Run(ctx context.Context) {
	for retry.Sleep(ctx, m.opts.Interval) == nil {
		m.Tend(ctx)
	}
}

// Tend makes a round if it is this replica's turn. A failure is logged and waits for the next round.
func (m *Maintainer) Tend(ctx context.Context) {
	if m.opts.Mode == Off && m.opts.Leader() {
		m.logFindingsOnly(ctx)
	}
	if !m.active() {
		return
	}
	began := time.Now()
	report, err := m.Round(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		m.opts.Log.Warn("table maintenance failed; loading goes on", zap.Error(err))
	}
	if report != (Report{Failures: report.Failures}) {
		m.opts.Log.Info("maintained the table", zap.Int("filesCompacted", report.FilesCompacted), zap.Int("filesWritten", report.FilesWritten),
			zap.Int("snapshotsExpired", report.SnapshotsExpired), zap.Int("filesDeleted", report.FilesDeleted), zap.Duration("took", time.Since(began)))
	}
	m.opts.Observe(report)
}

func (m *Maintainer) active() bool {
	return m.opts.Mode != Off && m.opts.Leader()
}

// step is one part of a round.
type step struct {
	name string
	run  func(context.Context, *table.Table, *Report) error
}

func (m *Maintainer) steps() []step {
	steps := []step{{"expire snapshots", m.expire}, {"drop unused schemas", m.dropSchemas}}
	if m.catalog.MaintainsItself() {
		return append(steps, step{"turn on manifest merging", m.mergeManifests}) // the files are AWS's to look after
	}
	return append(steps, step{"compact", m.compact}, step{"remove orphans", m.sweep})
}

// Round does what is due, and logs what still grows. A step that fails does not hold up the others.
func (m *Maintainer) Round(ctx context.Context) (Report, error) {
	var report Report
	var failures []error
	var latest *table.Table
	for _, step := range m.steps() {
		if !m.active() || ctx.Err() != nil {
			break
		}
		tbl, err := m.catalog.LoadTable(ctx, m.id)
		if errors.Is(err, catalog.ErrNoSuchTable) {
			break
		}
		if err == nil {
			latest = tbl
			err = m.recoverPanic(func() error { return step.run(ctx, tbl, &report) })
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", step.name, err))
		}
	}
	if latest != nil {
		m.logFindings(latest)
	}
	report.Failures = len(failures)
	return report, errors.Join(failures...)
}

// mergeManifests gives a table that the loader created the properties for merging that it lacks.
func (m *Maintainer) mergeManifests(ctx context.Context, tbl *table.Table, _ *Report) error {
	properties := tbl.Properties()
	if !isCreated(tbl) || properties[table.ManifestMergeEnabledKey] != "" {
		return nil
	}
	lacking := catalog.ManifestUpkeep()
	maps.DeleteFunc(lacking, func(key, _ string) bool { return properties[key] != "" })
	return m.commit(ctx, tbl, nil, table.NewSetPropertiesUpdate(lacking))
}

// recoverPanic keeps the loader alive when the Parquet library panics, as it does on a damaged file.
// The panic's value may quote a row, so only its type is reported.
func (m *Maintainer) recoverPanic(step func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			m.opts.Log.Debug("table maintenance panicked", zap.ByteString("stack", debug.Stack()))
			err = fmt.Errorf("panic of type %T", value)
		}
	}()
	return step()
}

// mayDelete leaves all files of S3 Tables to AWS.
func (m *Maintainer) mayDelete(tbl *table.Table) bool {
	return m.scopeIn(tbl) != noSnapshots && !m.catalog.MaintainsItself()
}

// reload refuses a table that has been replaced under the same name.
func (m *Maintainer) reload(ctx context.Context, tbl *table.Table) (*table.Table, error) {
	fresh, err := m.catalog.LoadTable(ctx, m.id)
	if err == nil && fresh.Metadata().TableUUID() != tbl.Metadata().TableUUID() {
		return nil, errRecreated
	}
	return fresh, err
}

// commit makes one try at a change.
func (m *Maintainer) commit(ctx context.Context, tbl *table.Table, requirements []table.Requirement, updates ...table.Update) error {
	target := commit.Target{Catalog: m.catalog, ID: m.id, Log: m.opts.Log}
	return target.Send(ctx, tbl, &commit.Change{Requirements: requirements, Updates: updates, KeepOldMetadata: !m.mayDelete(tbl)})
}
