// Package mirror keeps, for each table of a source database, an Iceberg table that equals it.
//
// All replicas append changes to the change log. One merger for each mirror applies them in the order of the source's
// versions, so neither their order of arrival nor a repeat matters. Nothing rests on there being only one merger:
// each commit is conditional on the snapshot that it read, and holds how far the log has been merged.
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"s3-loader/internal/change"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/sink/iceberg/catalog"
)

// maxFileSize caps what compaction makes, since a few deleted rows can have a whole file copied.
const maxFileSize = 64 << 20

// Mirrors are those of one change log. Its methods must not overlap.
type Mirrors struct {
	catalog  *catalog.Catalog
	opts     Options
	opener   logOpener
	bySource map[change.Source]*mirror
	turns    turns
	// tending bounds the mirrors that are being maintained.
	tending *semaphore.Weighted
}

// New calls nothing yet.
func New(c *catalog.Catalog, opts Options) *Mirrors {
	opts.Mode = cmp.Or(opts.Mode, Deletes)
	opts.Interval = cmp.Or(opts.Interval, time.Minute)
	opts.Retention = cmp.Or(opts.Retention, 7*24*time.Hour)
	opts.MaxTables = cmp.Or(opts.MaxTables, 1000)
	opts.MaxColumns = cmp.Or(opts.MaxColumns, 2000)
	opts.SortMemory = cmp.Or(opts.SortMemory, 48<<20)
	opts.Logger = cmp.Or(opts.Logger, zap.NewNop())
	opts.Maintenance.TargetFileSize = min(cmp.Or(opts.Maintenance.TargetFileSize, maxFileSize), maxFileSize)
	opts.Maintenance.Interval = cmp.Or(opts.Maintenance.Interval, 10*time.Minute)
	for _, names := range []*func(string) bool{&opts.IsDropped, &opts.IsHashed} {
		if *names == nil {
			*names = func(string) bool { return false }
		}
	}
	if opts.Leads == nil {
		opts.Leads = func(string) bool { return true }
	}
	if opts.Observe == nil {
		opts.Observe = func(Report) {}
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Mirrors{
		catalog: c, opts: opts, bySource: map[change.Source]*mirror{},
		turns: newTurns(), tending: semaphore.NewWeighted(maxSmall),
	}
}

// openLog gives nil if the log cannot be read, or does not exist yet.
func (m *Mirrors) openLog(ctx context.Context) (*changeLog, error) {
	log, err := m.opener.open(ctx, m.catalog, m.opts.Log)
	if err != nil {
		return nil, fmt.Errorf("read the change log: %w", err)
	}
	return log, nil
}

// mirrorsOf has one for each source table that is not skipped, up to MaxTables. It returns the source tables beyond those too.
func (m *Mirrors) mirrorsOf(log *changeLog) (mirrors []*mirror, beyond []change.Source) {
	for _, source := range log.sources() {
		override := m.opts.overrideFor(source)
		switch {
		case override.Skip:
		case len(mirrors) >= m.opts.MaxTables && log.readers[source.String()] == nil:
			beyond = append(beyond, source)
		default:
			if m.bySource[source] == nil {
				m.bySource[source] = newMirror(m, source, override)
			}
			mirrors = append(mirrors, m.bySource[source])
		}
	}
	return mirrors, beyond
}

var errTooMany = &fault.Mistake{
	Problem: "there are as many mirrors as output.mirror.maxTables allows", Remedy: "raise it, or skip some tables in output.mirror.tables",
}

// Run merges after each interval, and trims the log, until ctx ends. No mirror waits for another's merge to end.
func (m *Mirrors) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var trimming sync.Mutex
	var nextTrim time.Time
	unmirrored := 0
	for retry.Sleep(ctx, m.opts.Interval) == nil {
		log, err := m.openLog(ctx)
		if err != nil && ctx.Err() == nil {
			m.reportUnreadable(err)
		}
		if log == nil {
			continue
		}
		mirrors, beyond := m.mirrorsOf(log)
		if len(beyond) > unmirrored {
			m.opts.Logger.Error("some source tables have no mirror", zap.Int("tables", len(beyond)), zap.Error(errTooMany))
		}
		unmirrored = len(beyond)
		for _, one := range mirrors {
			one.ifFree(&running, func() { one.tend(ctx, log) })
		}
		if m.opts.Leads("") && !m.opts.Now().Before(nextTrim) && trimming.TryLock() {
			nextTrim = m.opts.Now().Add(trimInterval)
			running.Go(func() {
				defer trimming.Unlock()
				if err := m.trim(ctx, log); err != nil && ctx.Err() == nil {
					m.opts.Logger.Warn("cannot trim the change log; trying again in an hour", zap.Error(err))
				}
			})
		}
	}
}

// reportUnreadable shows every mirror as stuck while the log cannot be read.
func (m *Mirrors) reportUnreadable(err error) {
	m.opts.Logger.Warn("cannot merge; trying again", zap.Error(err))
	for _, one := range m.bySource {
		if one.busy.TryLock() {
			if one.isLed {
				one.problem = err
				m.opts.Observe(one.report())
			}
			one.busy.Unlock()
		}
	}
}

// Merge brings each mirror that this replica leads up to date with the log. Its error is that of reading the log.
func (m *Mirrors) Merge(ctx context.Context) ([]Report, error) {
	log, err := m.openLog(ctx)
	if log == nil {
		return nil, err
	}
	mirrors, beyond := m.mirrorsOf(log)
	var led []*mirror
	for _, one := range mirrors {
		if m.opts.Leads(one.source.String()) {
			led = append(led, one)
		}
	}
	reports := make([]Report, len(led))
	var running sync.WaitGroup
	for i, one := range led {
		running.Go(func() { reports[i] = one.look(ctx, log) })
	}
	running.Wait()
	for _, source := range beyond {
		reports = append(reports, Report{Source: source.String(), Led: true, Problem: errTooMany})
	}
	return reports, ctx.Err()
}

// Describe says how each source table's mirror fares. It changes nothing.
func (m *Mirrors) Describe(ctx context.Context) ([]Status, error) {
	log, err := m.openLog(ctx)
	if log == nil {
		return nil, err
	}
	m.mirrorsOf(log)
	sources := log.sources()
	described := make([]Status, len(sources))
	var running errgroup.Group
	running.SetLimit(maxSmall)
	for i, source := range sources {
		described[i] = Status{Source: source.String(), State: "skipped"}
		if one := m.bySource[source]; one != nil {
			running.Go(func() error {
				described[i] = one.describe(ctx, log)
				return ctx.Err()
			})
		} else if !m.opts.overrideFor(source).Skip {
			described[i].State = stuck(errTooMany)
		}
	}
	return described, running.Wait()
}

func stuck(problem error) string { return "stuck: " + problem.Error() }
