package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
)

// errAgain says that the merge must be planned again, since the mirror has changed.
var errAgain = errors.New("another writer changed the mirror during the merge")

// A file is copied without its deleted rows once those are one in rewriteShare.
const rewriteShare = 5

// job is one merge.
type job struct {
	*plan
	began time.Time
	// staged is the mirror as updates will leave it. Those go into the same commit as the rows.
	staged  *table.Table
	updates []table.Update
	layout  *layout
	// horizon is the version above which the log has every change that was merged.
	horizon string

	images     *imageReader
	output     *output
	rejections rejections
	// deleted has the rows to remove, by the index of their file.
	deleted map[int]*roaring64.Bitmap
	total   Counts
	// firstEntered is when the first pending change was made that gives its key a new row. It is zero if there is none.
	firstEntered time.Time
	// toldOfSurvivor keeps checkSurvivor to one bad row.
	toldOfSurvivor bool
}

// errNewColumn ends a job that has not inferred columns, and needs to.
var errNewColumn = errors.New("a row has a value for which the mirror has no column")

// merge carries out a plan that is complete. Most merges bring no new column, so they do not look for one until they meet it.
func (p plan) merge(ctx context.Context) (Counts, error) {
	p.infers = p.rebuilds != "" || len(p.files) == 0
	counts, err := p.run(ctx)
	if errors.Is(err, errNewColumn) {
		p.infers = true
		return p.run(ctx)
	}
	return counts, err
}

// run changes only its own copy of the plan.
func (p plan) run(ctx context.Context) (Counts, error) {
	j := &job{plan: &p, began: p.opts.Now(), horizon: p.highestGone(), deleted: map[int]*roaring64.Bitmap{}}
	j.rejections = rejections{ctx: ctx, store: p.opts.Reject}
	rewrites, err := j.prepareTable(ctx)
	if err != nil {
		return Counts{}, err
	}
	j.images = j.newImageReader()
	j.output = j.newOutput(ctx)
	defer j.output.close()
	if rewrites {
		return Counts{}, j.commitRetyped(ctx)
	}
	if j.rebuilds != "" {
		j.next.Checksum, j.next.LastMove = 0, ""
		j.next.HasUnfit = j.next.HasUnfit && !j.judgesAll && !j.isReloaded()
	}

	for _, rejection := range j.refused {
		if err := j.rejections.add(rejection); err != nil {
			return Counts{}, err
		}
	}
	if err := j.apply(ctx); err != nil {
		return Counts{}, err
	}
	swap := new(rewrite.Swap)
	if swap.Added, err = j.output.finish(ctx); err != nil {
		return Counts{}, err
	}
	// What follows takes little memory, but may wait long for its turn to copy files.
	j.turn.end()
	if err := j.removeRows(ctx, swap); err != nil {
		return Counts{}, err
	}
	if err := j.rejections.flush(); err != nil {
		return Counts{}, err
	}
	j.total.BadRows = j.rejections.count
	j.next.Totals.add(j.total)
	if err := j.commit(ctx, swap); err != nil {
		return Counts{}, err
	}
	j.logMerge()
	return j.total, nil
}

// prepareTable creates the mirror, or stages the changes to its schema. It reports whether those need every row written again.
func (j *job) prepareTable(ctx context.Context) (rewrites bool, err error) {
	d, err := j.draftSchema(ctx)
	if err != nil {
		return false, err
	}
	mendsRows := d.changesType && j.before.HasUnfit
	if isWorthIt := d.retypes || mendsRows || d.restores != ""; isWorthIt && j.rebuilds == "" && j.mayRebuild() {
		// The log has each value as the source spelt it, which the old column may not.
		j.rebuilds, j.infers, j.judgesAll = "a column has changed", true, true
		if d, err = j.draftSchema(ctx); err != nil {
			return false, err
		}
	}
	rewrites = j.rebuilds == "" && (d.retypes || mendsRows)
	if err := j.turn.fit(ctx, j.bytesToRead(rewrites)); err != nil {
		return false, err
	}
	j.warnOfOldRows(d)
	if d.retypes {
		j.next.Retypes++
	}
	fields := d.fields
	if j.table == nil {
		if j.table, err = j.create(ctx, fields); err != nil {
			return false, err
		}
		fields = j.table.Schema().Fields()
	}
	if err := j.register(ctx); err != nil {
		return false, err
	}
	j.updates = updatesFor(j.table, fields, j.next.Key)
	if j.staged, err = stage(j.table, j.updates, j.catalog); err != nil {
		return false, err
	}
	j.layout = newLayout(j.staged.Schema(), j.next.Key, j.override.ColumnTypes)
	j.warnOfGuesses()
	return rewrites, nil
}

// bytesToRead leaves out the keys that are looked up, since those take little memory.
func (j *job) bytesToRead(rewrites bool) (bytes int64) {
	files := j.history.files()
	switch {
	case rewrites:
		files = j.files
	case j.rebuilds == "":
		bytes, _ = j.history.backlog()
		return bytes
	}
	for _, file := range files {
		bytes += file.FileSizeBytes()
	}
	return bytes
}

// commitRetyped leaves the pending changes for the next merge, and so returns errAgain if all goes well.
func (j *job) commitRetyped(ctx context.Context) (err error) {
	if err := j.retype(ctx); err != nil {
		return err
	}
	swap := &rewrite.Swap{Removed: j.files}
	if swap.Added, err = j.output.finish(ctx); err != nil {
		return err
	}
	retyped := j.before
	retyped.Retypes, retyped.Checksum = j.next.Retypes, j.next.Checksum
	j.next = retyped
	if err := j.commit(ctx, swap); err != nil {
		return err
	}
	j.log.Info("wrote the mirror's rows again, as a column's type has changed")
	return errAgain
}

// removeRows gives each file that loses rows a new delete file, or else a copy without them.
func (j *job) removeRows(ctx context.Context, swap *rewrite.Swap) error {
	if j.rebuilds != "" {
		swap.Removed = j.files
		return nil
	}
	for i, file := range j.files {
		mustShedDeletes := j.opts.Mode == Rewrite && len(file.Deletes) > 0
		if j.deleted[i] == nil && !mustShedDeletes {
			continue
		}
		if err := j.removeFrom(ctx, swap, file, j.deleted[i]); err != nil {
			return fmt.Errorf("delete rows: %w", err)
		}
		delete(j.deleted, i)
	}
	return nil
}

func (j *job) removeFrom(ctx context.Context, swap *rewrite.Swap, file *scan.File, positions *roaring64.Bitmap) error {
	if j.opts.Mode == Deletes {
		r, err := scan.Open(ctx, j.staged, file)
		if err != nil {
			return err
		}
		defer r.Close()
		earlier, err := r.Deleted(ctx)
		if err != nil {
			return err
		}
		if all := roaring64.Or(earlier, positions); int64(all.GetCardinality())*rewriteShare < file.Count() {
			deletes, err := rewrite.WriteDeletes(ctx, j.staged, file, all)
			swap.Added, swap.Amended = append(swap.Added, deletes), append(swap.Amended, file)
			return err
		}
	}
	swap.Removed = append(swap.Removed, file)
	// A copy holds a row group of its input and one of its output, so it takes its turn as compaction does.
	return j.catalog.Turns().Merge(ctx, func(pause func(shed func() error) error) error {
		copied, err := rewrite.Copy(ctx, j.staged, []rewrite.Input{{File: file, AlsoDeleted: positions}}, rewrite.CopyOptions{Pause: pause})
		if copied != nil {
			swap.Added = append(swap.Added, copied)
		}
		return err
	})
}
