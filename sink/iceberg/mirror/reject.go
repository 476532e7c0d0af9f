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
	valueGuessed = "the row changed its key during the initial load, to one that another row had just had, and it has the value " +
		"that the load gave for that key; if the load read it before the change, that is the other row's, so have the source send the row in full"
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

func (a *applier) rejectTooLate(e *event) error {
	if !a.reports {
		return nil
	}
	return a.reject(e, badrow.CauseTooLate, badrow.WholeRecord, tooLate)
}

func (a *applier) rejectUnfit(e *event, name string) error {
	if !a.reports {
		return nil
	}
	message := noRoom
	if i, hasColumn := a.layout.bySource[name]; hasColumn {
		message = fmt.Sprintf("a column of type %s cannot hold the value in full, so that is in _unmapped; "+
			"columnTypes in output.mirror.tables can give the column another type or, for a partition's source, a new mirror. "+
			"For large integers from DMS, set UseLargeIntegerValue", a.layout.columns[i].t)
	}
	return a.reject(e, badrow.CauseValueUnfit, name, message)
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
func (a *applier) watchOrder(next *event) {
	if !a.reports || len(a.last) == 0 {
		return
	}
	isAfterNext := func(data []byte) bool {
		var e event
		e.parse(data)
		return e.is(fresh) && e.isLaterThan(next.time(timePart), next.time(sentPart))
	}
	switch {
	case isAfterNext(a.last):
		a.suspect.change = append(a.suspect.change[:0], a.last...)
		a.suspect.row = a.appendCurrent(a.suspect.row[:0])
	case len(a.suspect.change) > 0 && !isAfterNext(a.suspect.change):
		a.suspect.change = a.suspect.change[:0]
	}
}

func (a *applier) appendCurrent(to []byte) []byte {
	if a.current == nil {
		return to
	}
	return a.current.appendTo(to)
}

// rejectGuess gives a bad row if a move has taken values from a loaded row that may be the new key's former one.
// Debezium, whose moves are inserts, says when it read a row. DMS says only when it sent it.
func (a *applier) rejectGuess(e *event, from bases) error {
	if !a.reports || !a.isJudged || e.op() != change.Update || from[loadedBase] == nil || from[keptBase] != nil {
		return nil
	}
	for i, c := range a.layout.columns {
		isCarried := from[carriedBase] != nil && !from[carriedBase].cells[i].isLost
		if !a.images.isGiven[i] && !isCarried {
			return a.reject(e, badrow.CauseValueLost, c.source, valueGuessed)
		}
	}
	return nil
}

// rejectDoubts gives a bad row if a key's final row may differ from the source's.
func (a *applier) rejectDoubts() error {
	var e event
	if len(a.suspect.change) > 0 && !bytes.Equal(a.suspect.row, a.appendCurrent(nil)) {
		e.parse(a.suspect.change)
		return a.reject(&e, badrow.CauseSourceReset, badrow.WholeRecord, sourceReset)
	}
	if !a.isJudged || a.current == nil || len(a.loser) == 0 || a.lostColumn() == "" {
		return nil
	}
	e.parse(a.loser)
	return a.reject(&e, badrow.CauseValueLost, a.lostColumn(), valueLost)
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
