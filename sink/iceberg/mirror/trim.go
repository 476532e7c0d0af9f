package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/change"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
)

// trimInterval is long because files pass their retention a day's partition at a time.
const trimInterval = time.Hour

// allowance is how far one source table's changes may be trimmed.
type allowance struct {
	// through is the sequence number that all its mirrors have merged.
	through int64
	// reloaded is the time before which its changes are void in all its mirrors.
	reloaded time.Time
}

// Trim removes the log's files that are past the retention, and that every mirror has merged.
func (m *Mirrors) Trim(ctx context.Context) error {
	log, err := m.openLog(ctx)
	if log == nil {
		return err
	}
	return m.trim(ctx, log)
}

func (m *Mirrors) trim(ctx context.Context, log *changeLog) error {
	cutoff := m.opts.Now().Add(-m.opts.Retention)
	allowed := map[string]allowance{}
	for _, source := range log.sources() {
		if log.mayTrim(source.String(), cutoff) {
			allowed[source.String()] = m.allowanceOf(ctx, log, source)
		}
	}
	swap := &rewrite.Swap{Operation: table.OpDelete, Summary: map[string]string{catalog.PropertyPrefix + "trim": "true"}}
	leaving := &changeLog{table: log.table, fields: log.fields, files: map[string][]*scan.File{}}
	for source := range allowed {
		for _, file := range log.files[source] {
			sources := log.sourcesOf[file.FilePath()]
			isAwaited := slices.ContainsFunc(sources, func(source string) bool { return allowed[source].through < file.Sequence })
			if isAwaited || !log.isOlder(file, cutoff) {
				continue
			}
			leaving.files[source] = append(leaving.files[source], file)
			if source == sources[0] {
				swap.Removed = append(swap.Removed, file)
			}
		}
	}
	if len(swap.Removed) == 0 {
		return nil
	}
	gone := map[string]trimmed{}
	for source := range leaving.files {
		var err error
		if gone[source], err = leaving.highest(ctx, source, allowed[source].reloaded); err != nil {
			return err
		}
	}
	if err := m.commitTrim(ctx, log, swap, gone, allowed); err != nil {
		return err
	}
	m.opts.Logger.Info("trimmed the change log", zap.Int("files", len(swap.Removed)), zap.Int("sourceTables", len(gone)))
	return nil
}

func (l *changeLog) isOlder(file *scan.File, cutoff time.Time) bool {
	_, last, known := file.Bounds(l.fields[loadTimePart])
	return known && last.Int() < cutoff.UnixMicro()
}

// mayTrim is false during an initial load, whose rows must find every change that has overtaken them.
func (l *changeLog) mayTrim(source string, cutoff time.Time) (hasOld bool) {
	for _, file := range l.files[source] {
		if l.isOlder(file, cutoff) {
			hasOld = true
		} else if lowest, _, known := file.Bounds(l.fields[versionPart]); known && string(lowest) < change.ChangePrefix {
			return false
		}
	}
	return hasOld
}

// allowanceOf allows nothing for a source table whose mirror is absent or cannot be read, unless the settings skip it.
func (m *Mirrors) allowanceOf(ctx context.Context, log *changeLog, source change.Source) allowance {
	var states []state
	for _, name := range log.readers[source.String()] {
		tbl, err := m.load(ctx, name)
		if err != nil {
			m.opts.Logger.Warn("the change log keeps the changes of a mirror that cannot be read", zap.String("table", name), zap.Error(err))
			return allowance{}
		}
		if tbl == nil || tbl.Properties()[sourceProperty] != source.String() {
			continue
		}
		s, found := stateOf(tbl)
		if s.Log != log.id() || found == broken || found == unproven {
			return allowance{} // it may need the whole log
		}
		if s.Cursor < log.head().SequenceNumber && m.opts.Now().Sub(s.Merged) > m.opts.Retention && log.historyOf(source.String(), s.Cursor).hasNewFiles() {
			m.opts.Logger.Warn("the change log keeps changes for a mirror that is no longer merged; drop the mirror if it is not needed", zap.String("table", name))
		}
		s.Cursor = log.stillMerged(s.Cursor, s.LogSnapshot)
		states = append(states, s)
	}
	if len(states) == 0 && !m.opts.overrideFor(source).Skip {
		return allowance{}
	}
	allowed := allowance{through: math.MaxInt64}
	for i, s := range states {
		allowed.through = min(allowed.through, s.Cursor)
		if i == 0 || s.Reloaded.Before(allowed.reloaded) {
			allowed.reloaded = s.Reloaded
		}
	}
	return allowed
}

// highest reads all of a source table's changes.
func (l *changeLog) highest(ctx context.Context, source string, reloaded time.Time) (t trimmed, err error) {
	for _, file := range l.files[source] {
		t.Sequence = max(t.Sequence, file.Sequence)
	}
	all := &history{log: l, source: source, cursor: math.MaxInt64}
	err = all.each(ctx, selection{merged: true}, func(e *event) error {
		sent := e.time(sentPart)
		t.Sent = later(t.Sent, sent)
		if !sent.Before(reloaded) && string(e.version()) > t.Version {
			t.Version = string(e.version())
		}
		return nil
	})
	return t, err
}

// commitTrim removes the files, and notes in the same commit what the log no longer has.
func (m *Mirrors) commitTrim(ctx context.Context, log *changeLog, swap *rewrite.Swap, gone map[string]trimmed, allowed map[string]allowance) error {
	var now *table.Table
	reload := func() (landed bool, err error) {
		if now, err = m.catalog.LoadTable(ctx, m.opts.Log); err != nil {
			return false, err
		}
		return swap.Landed(now)
	}
	return commitLoop.Run(ctx, reload, func() error {
		next, err := swap.Write(ctx, now)
		if err != nil {
			return fmt.Errorf("trim the change log: %w", err)
		}
		notes := map[string]string{}
		for source, t := range gone {
			earlier, err := trimmedIn(now, source)
			if err != nil {
				return err
			}
			if !earlier.Sent.Before(allowed[source].reloaded) {
				t.Version = max(t.Version, earlier.Version)
			}
			t.Sequence, t.Sent = max(t.Sequence, earlier.Sequence), later(t.Sent, earlier.Sent)
			note, _ := json.Marshal(t) // it has only plain values
			notes[trimmedProperty(source)] = string(note)
		}
		next.SetProperties(notes)
		return commit.Target{Catalog: m.catalog, ID: m.opts.Log, Log: m.opts.Logger}.Send(ctx, log.table, next)
	})
}
