package mirror

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/fault"
)

const (
	// Bad rows are stored when there are so many, or their payloads take so many bytes.
	maxRejections, maxRejectedBytes = 1000, 4 << 20
	// rejectTimeout lets other mirrors have their turn while the destinations of bad rows are down.
	rejectTimeout = 2 * time.Minute
)

// The messages of bad rows.
const (
	tooLate    = "it was not applied, as the changes after it have left the change log; if the mirror lacks it, " + reloadRemedy
	missingKey = "it was not applied, as this column of the key is absent, null or of another type; " +
		"check key and columnTypes in output.mirror.tables, records.drop, and in DMS IncludeNullAndEmpty and UseLargeIntegerValue"
	valueLost = "the row has null here, as the producer left the value out as unchanged and no earlier row is known; " +
		"the row is mended if its earlier changes still come. To have every value sent, give the table REPLICA IDENTITY FULL, or the like"
	sourceReset = "it lost to a change that was made and sent before it, as happens when a failover resets the source's positions, " +
		"or in a second initial load; if the row stays wrong, " + reloadRemedy
	survivor = "it has outlived a truncate that was made and sent after it, as happens when a failover resets the source's positions; " +
		reloadRemedy
	noRoom = "it has no column, as the mirror has output.good.maxColumns of them; the value is in _unmapped"
)

// rejections gathers a merge's bad rows, and stores them a batch at a time.
type rejections struct {
	ctx   context.Context // they come from callbacks that pass none
	store func(context.Context, []Rejection) error
	batch []Rejection
	bytes int
	count int64
}

func (r *rejections) add(rejection Rejection) error {
	r.batch = append(r.batch, rejection)
	r.bytes += len(rejection.Failure.Payload)
	r.count++
	if len(r.batch) < maxRejections && r.bytes < maxRejectedBytes {
		return nil
	}
	return r.flush()
}

func (r *rejections) flush() error {
	if len(r.batch) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, rejectTimeout)
	defer cancel()
	if err := r.store(ctx, r.batch); err != nil {
		return fmt.Errorf("store bad rows: %w", err)
	}
	r.batch, r.bytes = nil, 0
	return nil
}

func (j *job) reject(e *event, cause badrow.Cause, column, message string) error {
	j.next.HasUnfit = j.next.HasUnfit || cause == badrow.CauseMissingKey || cause == badrow.CauseValueUnfit
	return j.rejections.add(e.rejection(j.source, cause, column, message))
}

func (f *folder) rejectTooLate(e *event) error {
	if !f.reports {
		return nil
	}
	return f.reject(e, badrow.CauseTooLate, badrow.WholeRecord, tooLate)
}

func (f *folder) rejectUnfit(e *event, name string) error {
	if !f.reports {
		return nil
	}
	message := noRoom
	if i, hasColumn := f.layout.bySource[name]; hasColumn {
		message = fmt.Sprintf("a column of type %s cannot hold the value in full, so that is in _unmapped; "+
			"columnTypes in output.mirror.tables can give the column another type or, for a partition's source, a new mirror. "+
			"For large integers from DMS, set UseLargeIntegerValue", f.layout.columns[i].t)
	}
	return f.reject(e, badrow.CauseValueUnfit, name, message)
}

// suspect is a fresh change whose version is below that of one which is older by both clocks.
type suspect struct {
	// change is empty if there is none. row is the row as it left it.
	change, row []byte
}

// loadOverlap is how long after a change a row of the same initial load may be sent, and still be older.
const loadOverlap = time.Hour

// isLaterThan compares a change with another's times, at the source and at the producer.
func (e *event) isLaterThan(made, sent time.Time) bool {
	if e.op() == change.Load {
		made = made.Add(loadOverlap)
	}
	return e.time(timePart).After(made) && e.time(sentPart).After(sent)
}

// watchOrder is called before a change is applied.
func (f *folder) watchOrder(next *event) {
	if !f.reports || len(f.last) == 0 {
		return
	}
	isAfterNext := func(data []byte) bool {
		var e event
		e.parse(data)
		return e.is(fresh) && e.isLaterThan(next.time(timePart), next.time(sentPart))
	}
	switch {
	case isAfterNext(f.last):
		f.suspect.change = append(f.suspect.change[:0], f.last...)
		f.suspect.row = f.appendCurrent(f.suspect.row[:0])
	case len(f.suspect.change) > 0 && !isAfterNext(f.suspect.change):
		f.suspect.change = f.suspect.change[:0]
	}
}

func (f *folder) appendCurrent(to []byte) []byte {
	if f.current == nil {
		return to
	}
	return f.current.appendTo(to)
}

// rejectDoubts gives a bad row if a key's final row may differ from the source's.
func (f *folder) rejectDoubts() error {
	var e event
	if len(f.suspect.change) > 0 && !bytes.Equal(f.suspect.row, f.appendCurrent(nil)) {
		e.parse(f.suspect.change)
		return f.reject(&e, badrow.CauseSourceReset, badrow.WholeRecord, sourceReset)
	}
	if !f.isJudged || f.current == nil || len(f.loser) == 0 || f.lostColumn() == "" {
		return nil
	}
	e.parse(f.loser)
	return f.reject(&e, badrow.CauseValueLost, f.lostColumn(), valueLost)
}

// rejectUnusable takes a change that a truncate has voided, or else one that lacks a column of its key.
func (j *job) rejectUnusable(e *event, lacking string) error {
	switch {
	case j.next.truncates(e):
		if e.is(fresh) && e.isLaterThan(j.next.TruncateTime, j.next.TruncateSent) {
			return j.reject(e, badrow.CauseSourceReset, badrow.WholeRecord, sourceReset)
		}
	case !e.is(fresh) && !sameKey(j.next.Key, j.before.Key):
		return &fault.Mistake{
			Problem: "the table's key has changed, but earlier changes have no usable value for its column " + lacking,
			Remedy:  "correct key in output.mirror.tables, or " + reloadRemedy,
		}
	case e.is(judged):
		return j.reject(e, badrow.CauseMissingKey, lacking, missingKey)
	}
	return nil
}

// checkSurvivor gives one bad row if a new truncate spares changes that came before it.
func (j *job) checkSurvivor(e *event) error {
	isNew := j.next.Truncated != j.before.Truncated && !j.toldOfSurvivor
	if !isNew || !j.next.TruncateTime.After(e.time(timePart)) || !j.next.TruncateSent.After(e.time(sentPart)) {
		return nil
	}
	j.toldOfSurvivor = true
	return j.reject(e, badrow.CauseSourceReset, badrow.WholeRecord, survivor)
}
