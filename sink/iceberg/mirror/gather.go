package mirror

import (
	"bytes"
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"s3-loader/internal/change"
	"s3-loader/internal/typed"
)

// apply writes the rows that the pending changes lead to, and notes the rows that those replace.
func (j *job) apply(ctx context.Context) error {
	all := &entries{Sorter: j.newSorter(ctx, j.turn.sortMemory())}
	defer all.Close()
	keys := newKeySet(j.mostPending())
	oldest, err := j.addPending(ctx, all, keys)
	if err != nil || oldest == "" {
		return err
	}
	// A row that came during the initial load can show that a merged move has carried the wrong values.
	if j.next.LastMove != "" && j.rebuilds == "" && !j.firstEntered.IsZero() && j.history.mayHaveLoadSince(j.firstEntered) {
		oldest = change.LoadPrefix
	}
	if j.next.LastMove >= oldest {
		if oldest, err = j.carryMoves(ctx, all, keys, oldest); err != nil {
			return err
		}
	}
	if err := j.lookBack(ctx, all, keys, oldest); err != nil {
		return err
	}
	if err := j.addLiveRows(ctx, all, keys); err != nil {
		return err
	}
	a := j.newApplier()
	a.reports = true
	a.finish = func() error { return a.writeKey(ctx) }
	return a.run(ctx, all)
}

// mostPending counts the rows of the files that have pending changes.
func (j *job) mostPending() (rows int64) {
	for _, file := range j.history.files() {
		if freshOnes, _ := j.history.mayHold(file); freshOnes || j.rebuilds != "" {
			rows += file.Count()
		}
	}
	return rows
}

// eachKeyed visits the changes to rows that are not void, each with its key. An update that changes the key comes twice:
// first with the old key, and flagged leaves. unusable hears of the other changes to rows, and may be nil.
func (j *job) eachKeyed(
	ctx context.Context, pick selection, unusable func(e *event, lacking string) error, visit func(key []byte, e *event) error,
) error {
	var key, former []byte
	return j.history.each(ctx, pick, func(e *event) error {
		if !e.op().HasRow() || len(e.version()) == 0 {
			return nil
		}
		if j.judgesAll {
			e.flags |= judged
		}
		lacking, ok := "", !j.next.truncates(e)
		if ok {
			key, former, lacking, ok = j.images.appendKeys(key[:0], former[:0], e)
		}
		if !ok && unusable != nil {
			return unusable(e, lacking)
		}
		if !ok {
			return nil
		}
		asRead := e.flags
		if len(former) > 0 {
			e.flags |= leaves
			if err := visit(former, e); err != nil {
				return err
			}
			e.flags = asRead
		}
		if len(former) > 0 || e.op() == change.Insert {
			e.flags |= enters
		}
		if e.is(enters) && j.images.isPartial(e) {
			e.flags |= arrives
		}
		return visit(key, e)
	})
}

// addPending returns the lowest version that it has added, or "" if there is none.
func (j *job) addPending(ctx context.Context, to *entries, keys *keySet) (oldest string, err error) {
	err = j.eachKeyed(ctx, j.pending(sortedParts...), j.rejectUnusable, func(key []byte, e *event) error {
		e.flags |= pending
		if oldest == "" || string(e.version()) < oldest {
			oldest = string(e.version())
		}
		if e.is(enters) && (j.firstEntered.IsZero() || e.time(timePart).Before(j.firstEntered)) {
			j.firstEntered = e.time(timePart)
		}
		if e.is(arrives) {
			j.next.LastMove = max(j.next.LastMove, string(e.version()))
		}
		if err := j.checkSurvivor(e); err != nil {
			return err
		}
		keys.add(key)
		return j.addChange(to, keys, key, e)
	})
	return oldest, err
}

func (j *job) addChange(to *entries, keys *keySet, key []byte, e *event) error {
	if j.images.isPartial(e) {
		keys.needRow(key)
	}
	return to.addChange(key, e)
}

// lookBack adds the merged changes that may follow a pending one. The rows of an initial load follow none.
func (j *job) lookBack(ctx context.Context, to *entries, keys *keySet, oldest string) error {
	if j.rebuilds != "" || j.layout.isKeyless() {
		return nil
	}
	pick := selection{merged: true, sentFrom: j.next.Reloaded, versionFrom: max(oldest, change.ChangePrefix), parts: sortedParts}
	return j.eachKeyed(ctx, pick, nil, func(key []byte, e *event) error {
		if !keys.all.mayHave(key) {
			return nil
		}
		return j.addChange(to, keys, key, e)
	})
}

// writeKey puts the key's final row in the place of those that the mirror has.
func (a *applier) writeKey(ctx context.Context) error {
	last := &a.event
	if bytes.Compare(a.version, a.liveVersion) < 0 {
		// The log has lost the live row's own change, as in a rollback.
		if last.parse(a.last); a.isJudged {
			return a.rejectTooLate(last)
		}
		return nil
	}
	if err := a.rejectDoubts(); err != nil {
		return err
	}
	a.total.add(a.counts)
	a.next.Checksum -= a.liveSums
	for _, at := range a.places {
		if a.deleted[at.file] == nil {
			a.deleted[at.file] = roaring64.New()
		}
		a.deleted[at.file].Add(uint64(at.position))
	}
	if a.current == nil {
		return nil
	}
	a.next.Checksum += checksumOf(a.version)
	if !a.layout.isKeyless() {
		return a.output.add(ctx, a.current, a.version)
	}
	last.parse(a.last)
	return a.output.add(ctx, a.current, a.version, typed.Value(changeID(last)), last.parts[opPart])
}
