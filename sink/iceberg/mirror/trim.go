package mirror

import (
	"context"
	"encoding/json"
	"errors"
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

const (
	// trimInterval is long because files pass their retention a day's partition at a time.
	trimInterval = time.Hour
	// trimKey is in the summary of each snapshot that trims the log.
	trimKey = catalog.PropertyPrefix + "trim"
)

// allowance is how far one source table's changes may be trimmed.
type allowance struct {
	// through is the sequence number that all its mirrors have merged.
	through int64
	// reloaded is the time before which its changes are void in all its mirrors.
	reloaded time.Time
	// cutoff is when the retention begins. It counts back from the oldest change that is not merged, which may yet need the others.
	cutoff time.Time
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
	allowed := map[string]allowance{}
	for _, source := range log.sources() {
		if !log.mayTrim(source.String(), m.opts.Now().Add(-m.opts.Retention)) {
			continue
		}
		if a := m.allowanceOf(ctx, log, source); log.mayTrim(source.String(), a.cutoff) {
			allowed[source.String()] = a
		}
	}
	// A source table whose files cannot be read keeps them, and holds up no other.
	var failures []error
	gone := map[string]trimmed{}
	for source, a := range allowed {
		t, err := log.highest(ctx, source, log.leaving(source, allowed), a.reloaded)
		if err != nil {
			failures = append(failures, fmt.Errorf("read the changes of %s: %w", source, err))
			delete(allowed, source)
		} else if t.Sequence > 0 {
			gone[source] = t
		}
	}
	swap := &rewrite.Swap{Operation: table.OpDelete, Summary: map[string]string{trimKey: "true"}}
	for source := range allowed {
		for _, file := range log.leaving(source, allowed) {
			if source == log.sourcesOf[file.FilePath()][0] {
				swap.Removed = append(swap.Removed, file)
			}
		}
	}
	if len(swap.Removed) == 0 {
		return errors.Join(failures...)
	}
	if err := m.commitTrim(ctx, log, swap, gone, allowed); err != nil {
		return err
	}
	m.opts.Logger.Info("trimmed the change log", zap.Int("files", len(swap.Removed)), zap.Int("sourceTables", len(gone)))
	return errors.Join(failures...)
}

// leaving gives those of a source table's files that every source table in them allows to go.
func (l *changeLog) leaving(source string, allowed map[string]allowance) []*scan.File {
	return slices.DeleteFunc(slices.Clone(l.files[source]), func(file *scan.File) bool {
		return slices.ContainsFunc(l.sourcesOf[file.FilePath()], func(source string) bool {
			return allowed[source].through < file.Sequence || !l.isOlder(file, allowed[source].cutoff)
		})
	})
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
		} else if l.mayHaveLoad(file) {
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
	allowed := allowance{through: math.MaxInt64, cutoff: m.opts.Now().Add(-m.opts.Retention)}
	for i, s := range states {
		if _, since := log.historyOf(source.String(), s.Cursor).backlog(); !since.IsZero() && since.Add(-m.opts.Retention).Before(allowed.cutoff) {
			allowed.cutoff = since.Add(-m.opts.Retention)
		}
		allowed.through = min(allowed.through, s.Cursor)
		if i == 0 || s.Reloaded.Before(allowed.reloaded) {
			allowed.reloaded = s.Reloaded
		}
	}
	return allowed
}

// highest reads a source table's changes in some files. It fails too if the note of what has left the log is damaged.
func (l *changeLog) highest(ctx context.Context, source string, files []*scan.File, reloaded time.Time) (t trimmed, err error) {
	if _, err := trimmedIn(l.table, source); err != nil {
		return t, err
	}
	for _, file := range files {
		t.Sequence = max(t.Sequence, file.Sequence)
	}
	those := &changeLog{table: l.table, fields: l.fields, files: map[string][]*scan.File{source: files}}
	all := &history{log: those, source: source, cursor: math.MaxInt64}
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
