package mirror

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/change"
	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg/maintain"
)

const (
	// maxPlans is how often a merge starts again at once, when other writers get in its way.
	maxPlans = 4
	// A stuck mirror rests restFactor times as long as its last try took, up to maxRest.
	restFactor = 10
	maxRest    = 30 * time.Minute
)

// mirror is the merger of one source table.
type mirror struct {
	*Mirrors
	source   change.Source
	override Override

	busy sync.Mutex // held by the one goroutine that works on the mirror; guards the rest
	// name is empty until the catalog has been asked.
	name       string
	log        *zap.Logger
	maintainer *maintain.Maintainer
	nextTend   time.Time
	// nextTry keeps a mirror that only an operator can mend from reading its backlog again and again.
	nextTry time.Time
	isLed   bool
	quiet   quiet
	// cursor is the mirror's, as it was last seen.
	cursor  int64
	pending time.Time
	problem error
	warned  struct{ keyless, inferred bool }
}

func newMirror(all *Mirrors, source change.Source, override Override) *mirror {
	return &mirror{Mirrors: all, source: source, override: override, log: all.opts.Logger.With(zap.Stringer("source", source))}
}

func (m *mirror) setName(name string) {
	if name == m.name {
		return
	}
	m.name = name
	m.log = m.opts.Logger.With(zap.Stringer("source", m.source), zap.String("table", name))
	options := m.opts.Maintenance
	options.Leader = func() bool { return m.opts.Leads(m.source.String()) }
	options.Observe = func(done maintain.Report) {
		report := m.report()
		report.Maintenance = done
		m.opts.Observe(report)
	}
	m.maintainer = maintain.New(m.catalog, strings.Split(name, "."), options)
}

func (m *mirror) report() Report {
	return Report{Source: m.source.String(), Table: m.name, Led: m.isLed, Pending: m.pending, Problem: m.problem}
}

// ifFree starts some work, unless the last has not ended.
func (m *mirror) ifFree(running *sync.WaitGroup, work func()) {
	if m.busy.TryLock() {
		running.Go(func() {
			defer m.busy.Unlock()
			work()
		})
	}
}

// tend merges and maintains the mirror, as far as that is due and this replica's turn.
func (m *mirror) tend(ctx context.Context, log *changeLog) {
	if !m.opts.Leads(m.source.String()) {
		if m.isLed {
			m.isLed = false
			m.opts.Observe(m.report())
		}
		return
	}
	if m.isLed && m.opts.Now().Before(m.nextTry) {
		return
	}
	isDue := !m.opts.Now().Before(m.nextTend)
	if m.isLed && m.problem == nil && !isDue && m.staysQuiet(log) {
		return // most mirrors are idle most of the time, and need no call to the catalog
	}
	m.look(ctx, log)
	if !isDue {
		return
	}
	// A mirror that is stuck may not be ours at all. One that finds no room goes on merging, and asks again.
	if m.problem == nil && m.tending.TryAcquire(1) {
		defer m.tending.Release(1)
		m.nextTend = m.opts.Now().Add(m.opts.Maintenance.Interval)
		m.maintainer.Tend(ctx)
	}
}

// staysQuiet reports whether the log still has nothing for the mirror.
func (m *mirror) staysQuiet(log *changeLog) bool {
	if !m.quiet.holdsIn(log) || log.historyOf(m.source.String(), m.quiet.through).hasNewFiles() {
		return false
	}
	m.quiet = quietAt(log, m.quiet.cursor)
	return true
}

// look merges whatever the log has for the mirror.
func (m *mirror) look(ctx context.Context, log *changeLog) Report {
	if m.isLed {
		// The lag must show while the merge waits for its turn, or for the catalog.
		m.noteBacklog(log.historyOf(m.source.String(), m.cursor))
	}
	m.isLed = true
	counts, err := m.mergeInTurn(ctx, log)
	if err == nil {
		m.pending, m.cursor = time.Time{}, log.head().SequenceNumber
	}
	if err != nil && ctx.Err() == nil && (m.problem == nil || m.problem.Error() != err.Error()) {
		m.log.Error("cannot merge; the change log and the other mirrors go on", zap.Error(err))
	}
	m.problem = err
	report := m.report()
	report.Counts = counts
	if ctx.Err() == nil || err == nil {
		m.opts.Observe(report)
	}
	return report
}

func (m *mirror) noteBacklog(h *history) {
	_, m.pending = h.backlog()
	m.opts.Observe(m.report())
}

func (m *mirror) mergeInTurn(ctx context.Context, log *changeLog) (counts Counts, err error) {
	for range maxPlans {
		if counts, err = m.tryMerge(ctx, log); !errors.Is(err, errAgain) {
			break
		}
	}
	return counts, err
}

func (m *mirror) tryMerge(ctx context.Context, log *changeLog) (_ Counts, err error) {
	defer func() {
		// A table that another engine has changed must not stop the loader. The panic's value may quote a row.
		if value := recover(); value != nil {
			m.log.Debug("the merge panicked", zap.ByteString("stack", debug.Stack()))
			err = fmt.Errorf("panic of type %T", value)
		}
	}()
	t, err := m.takeTurn(ctx)
	if err != nil {
		return Counts{}, err
	}
	defer t.end()
	p, err := m.newPlan(ctx, log)
	if err != nil {
		return Counts{}, err
	}
	p.turn, m.cursor = t, p.history.cursor
	m.noteBacklog(p.history)
	if p.isAhead {
		return Counts{}, nil
	}
	if !p.hasWork() {
		m.quiet = quietAt(log, p.before.Cursor)
		return Counts{}, nil
	}
	bytes, _ := p.history.backlog()
	if err := t.fit(ctx, bytes); err != nil {
		return Counts{}, err
	}
	began := m.opts.Now()
	var counts Counts
	if err = p.complete(ctx); err == nil {
		counts, err = p.merge(ctx)
	}
	switch {
	case err == nil:
		m.quiet = quietAt(log, p.next.Cursor)
	case fault.IsMistake(err):
		m.nextTry = m.opts.Now().Add(min(restFactor*m.opts.Now().Sub(began), maxRest))
	}
	return counts, err
}

func (m *mirror) describe(ctx context.Context, log *changeLog) Status {
	status := Status{Source: m.source.String(), State: "merging"}
	p, err := m.newPlan(ctx, log)
	if err == nil && p.hasWork() && !p.isAhead {
		if err = p.complete(ctx); err == nil {
			_, err = p.draftSchema(ctx)
		}
	}
	if err != nil {
		status.State = stuck(err)
	}
	status.Table = m.name
	if p == nil {
		return status
	}
	status.Counts = p.before.Totals
	if !p.before.Merged.IsZero() {
		status.LastMerge = &p.before.Merged
	}
	if _, since := p.history.backlog(); !since.IsZero() {
		status.Lag = max(m.opts.Now().Sub(since), 0)
		status.LagSeconds = status.Lag.Seconds()
	}
	return status
}
