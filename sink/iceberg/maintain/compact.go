package maintain

import (
	"context"
	"errors"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/rewrite"
)

const (
	// maxUncommitted is the oldest that a merged file may be when it is committed. It is far below leastOrphanAge.
	maxUncommitted = 6 * time.Hour
	// maxFailedMerges ends a round during an outage, but lets it continue past a damaged file.
	maxFailedMerges = 5
)

var errTooOld = errors.New("the merged files are too old to commit")

// replacement is one commit that swaps some files for merged ones.
type replacement struct {
	rewrite.Swap
	deadline     time.Time
	removedBytes int64
}

// compact merges small files and drops deleted rows. It commits after about a target file's worth.
func (m *Maintainer) compact(ctx context.Context, tbl *table.Table, report *Report) error {
	// Version 1 has no sequence numbers, and version 3 gives rows an identity that a rewrite must carry over.
	if tbl.CurrentSnapshot() == nil || tbl.Metadata().Version() != 2 {
		return nil
	}
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	merges, err := m.plan(files, tbl)
	if err != nil {
		return err
	}
	var failures []error
	// What is left after an interval waits, so that a backlog does not hold up expiry.
	end := m.opts.Now().Add(max(m.opts.Interval, time.Minute))
	for len(merges) > 0 && m.opts.Now().Before(end) {
		change := &replacement{
			Swap:     rewrite.Swap{Operation: table.OpReplace, Summary: map[string]string{catalog.PropertyPrefix + "compaction": "true"}},
			deadline: m.opts.Now().Add(maxUncommitted),
		}
		for len(merges) > 0 && len(change.Removed) < maxInputs && change.removedBytes < m.opts.TargetFileSize {
			if !m.active() || len(failures) == maxFailedMerges || !m.opts.Now().Before(end) {
				merges = nil
				break
			}
			if err := m.recoverPanic(func() error { return m.merge(ctx, tbl, merges[0], change) }); err != nil {
				failures = append(failures, err)
			}
			merges = merges[1:]
		}
		if len(change.Removed) == 0 {
			break
		}
		err := m.replace(ctx, tbl, change)
		if errors.Is(err, rewrite.ErrOvertaken) {
			m.opts.Log.Info("another writer changed the files that were being compacted; leaving them to the next round")
			break
		}
		if err != nil {
			return errors.Join(append(failures, err)...)
		}
		report.FilesCompacted += len(change.Removed)
		report.FilesWritten += len(change.Added)
	}
	return errors.Join(failures...)
}

// merge writes one file, and adds it to a change.
func (m *Maintainer) merge(ctx context.Context, tbl *table.Table, files merge, change *replacement) error {
	return m.catalog.Turns().Merge(ctx, func(pause func(freeMemory func() error) error) error {
		if len(files) == 1 {
			if isWorthRewriting, err := m.hasManyDeletes(ctx, tbl, files[0].File); !isWorthRewriting {
				return err
			}
		}
		inputs := make([]rewrite.Input, len(files))
		for i, file := range files {
			inputs[i].File = file.File
		}
		output, err := rewrite.Copy(ctx, tbl, inputs, rewrite.CopyOptions{Pause: pause})
		if err != nil {
			return err
		}
		if output != nil {
			change.Added = append(change.Added, output)
		}
		for _, file := range files {
			change.Removed = append(change.Removed, file.File)
			change.removedBytes += file.FileSizeBytes()
		}
		return nil
	})
}

// replace commits r. If that fails, the sweep later deletes r's new files.
func (m *Maintainer) replace(ctx context.Context, tbl *table.Table, r *replacement) error {
	// The timeout covers a process that freezes after send has checked the deadline.
	ctx, cancel := context.WithTimeout(ctx, r.deadline.Sub(m.opts.Now()))
	defer cancel()
	var fresh *table.Table
	reload := func() (isCommitted bool, err error) {
		if fresh, err = m.reload(ctx, tbl); err != nil {
			return false, err
		}
		return r.Landed(fresh)
	}
	send := func() error {
		if m.opts.Now().After(r.deadline) {
			return errTooOld
		}
		if fresh.Metadata().Version() != 2 {
			return rewrite.ErrOvertaken
		}
		change, err := r.Write(ctx, fresh)
		if err != nil {
			return err
		}
		return m.commit(ctx, fresh, change.Requirements, change.Updates...)
	}
	return commitLoop.Run(ctx, reload, send)
}
