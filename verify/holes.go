package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/loader"
)

const (
	// maxHoles bounds how many of a destination's holes the stream is asked about.
	maxHoles = 10_000
	// maxSearchBytes is how much of a hole is read, unless the run is deep. A shard gives that in four seconds.
	maxSearchBytes = 8 << 20
)

var errTooLong = errors.New("the hole is too long to search")

// hole is a range of a shard that no label or position of a destination covers.
// It is a gap only if one of its records is in the window, and gives the destination a line or a row.
type hole struct {
	shard string
	stream.Interval
	// hadLast says that a label or a lease row shows that the destination once stored the range's last record.
	hadLast bool
	// hadBegun says that the destination has an earlier record, of this shard or an ancestor, so it should have these too.
	hadBegun bool
	// The records arrived between from and to. Either is zero if it is unknown.
	from, to time.Time
}

// isBeforeFirstRead reports whether the hole is only what came before the record at which the shard was first read.
func (h hole) isBeforeFirstRead() bool { return h.After.IsZero() && isBeforeRecord(h.Last) }

func (h hole) finding(problem string) Finding {
	return Finding{Kind: Gap, Shard: h.shard, Records: h.Interval, From: h.from, To: h.to, Problem: problem}
}

// eachHole works on the holes of one shard in turn, since a shard allows few reads.
func (j *Job) eachHole(setting string, holes []hole, work func(hole)) {
	byShard := map[string][]hole{}
	for _, h := range holes {
		byShard[h.shard] = append(byShard[h.shard], h)
	}
	j.eachShard("asking the stream about "+setting, slices.Sorted(maps.Keys(byShard)), func(shard string) {
		for _, h := range byShard[shard] {
			work(h)
		}
	})
}

// inquiry describes the destination whose holes the stream is asked about.
type inquiry struct {
	out *Destination
	// gives reports whether a document gives the destination anything.
	gives func(document) bool
	// owedFrom is the time from which the destination should have every record.
	owedFrom time.Time
}

// answer is what the stream says of a hole.
type answer int

const (
	// hasNone says that the stream has no record of the hole, in the window, that gives the destination anything.
	hasNone answer = iota
	hasSome
	// hasEarlier says that it has some, but only from before the destination is known to have begun.
	hasEarlier
	// unanswered says that the stream was not read to the hole's end. The error says why.
	unanswered
)

// ask looks in the stream for a hole's first record that gives the destination anything. If there is one, it dates the hole.
func (j *Job) ask(ctx context.Context, h *hole, q inquiry) (answer, error) {
	// The destination must have the records from mustFrom on, and perhaps those from mayFrom on.
	// The search goes back to mayFrom only if it finds nothing from mustFrom, and what it finds then gives ifEarlier.
	mustFrom, mayFrom, ifEarlier := j.Since, j.Since, hasSome
	if h.After.IsZero() {
		mustFrom = later(mustFrom, j.shards.firstRead)
	}
	if !h.hadLast {
		mayFrom, ifEarlier = mustFrom, hasEarlier
	}
	if !h.hadLast && !h.hadBegun {
		mustFrom = later(later(mustFrom, q.owedFrom), j.shards.allRead())
	}
	result := hasSome
	first, err := j.search(ctx, *h, mustFrom, q.gives)
	if first.IsZero() && err == nil && mayFrom.Before(mustFrom) {
		result = ifEarlier
		first, err = j.search(ctx, *h, mayFrom, q.gives)
	}
	switch {
	case err != nil:
		return unanswered, err
	case first.IsZero():
		return hasNone, nil
	}
	h.from = first
	if last := j.arrivalOf(ctx, h.shard, h.Last); !last.IsZero() {
		h.to = last
	}
	return result, nil
}

// search gives the arrival of the hole's first record that gives the destination anything, or zero.
func (j *Job) search(ctx context.Context, h hole, notBefore time.Time, gives func(document) bool) (first time.Time, err error) {
	if notBefore.After(j.shards.stream.At) {
		return first, nil // Kinesis refuses a start in the future
	}
	searched := 0
	r := reading{shard: h.shard, records: h.Interval, notBefore: notBefore}
	r.take = func(ctx context.Context, records []stream.Record) error {
		// If any record of the hole is in the window, so is its last, which is known to give the destination something.
		if h.hadLast {
			first = records[0].Arrival
			return errEnough
		}
		if searched > maxSearchBytes && !j.Deep {
			return errTooLong
		}
		for _, record := range records {
			searched += len(record.Data) + len(record.Sequence)
		}
		return j.decode(ctx, r, records, func(d document) error {
			if !gives(d) {
				return nil
			}
			first = d.arrival
			return errEnough
		})
	}
	err = j.read(ctx, r)
	return first, err
}

// givesPart picks the documents that have an item for a part.
// It leaves out the bad path's rows that a table caused, since the worker may not have had that table.
func givesPart(part int) func(document) bool {
	return func(d document) bool {
		hasItem := slices.ContainsFunc(d.Items, func(item batching.Item) bool { return item.Part == part })
		return hasItem && (part != loader.BadPathPart || !d.TableCaused)
	}
}

// streamHolds reports whether the stream has all of a hole that lies in the window.
func (j *Job) streamHolds(h hole) bool { return j.streamHoldsWindow() || !h.from.Before(j.horizon) }

func (j *Job) noteUnanswered(out *Destination, h hole, err error) {
	if errors.Is(err, errTooLong) {
		j.report.unchecked(out, NeedsDeep, fmt.Sprintf("no lease row says whether the last records of %s gave it anything, "+
			"since the shard has closed or another loader has read it; --deep reads them all", h.shard))
		return
	}
	j.report.unchecked(out, NotReadable, fmt.Sprintf("it has no account of some records of %s, and the stream cannot be asked about them: %s",
		h.shard, fault.Brief(err)))
}

func (j *Job) noteEarlier(out *Destination, h hole, advice string) {
	j.report.unchecked(out, BeforeItBegan, fmt.Sprintf("it lacks records of %s from %s, which are older than its own first; "+
		"either it was added after them, or its first ones were removed; %s", h.shard, timeText(h.from), advice))
}

func (j *Job) noteLeftStream(out *Destination, h hole) {
	j.report.unchecked(out, LeftStream, fmt.Sprintf("it has no account of some records of %s that have left the stream, "+
		"and nothing shows whether they belong to the window; give a --since within the stream's retention", h.shard))
}
