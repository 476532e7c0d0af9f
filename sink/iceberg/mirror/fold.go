package mirror

import (
	"bytes"
	"context"

	"s3-loader/internal/change"
)

// folder applies one key's changes after another's, each in the order of their versions. It is for one goroutine.
//
// For each key it is given the row that the mirror has, the pending changes, and every merged change from the oldest
// pending one on. So a late insert meets its later delete, and a late row its later updates, and the mirror needs no tombstones.
type folder struct {
	*job
	// finish takes a key once all its entries are in.
	finish func() error
	// leaving hears of each change that removes a key's row, before it is applied. It may be nil.
	leaving func(e *event) error
	// reports is false in a pass whose results are not committed.
	reports bool
	// trustsLive says whether the live row may be the base of the changes. It may be nil.
	trustsLive func() bool

	keyState
	// These keep their room from one key to the next.
	key, liveVersion, version, carryVersion, sameVersion []byte
	places                                               []place
	liveSums                                             uint64
	ties                                                 [][]byte
	tieCount                                             int
	live, carry, loaded, spare, other                    *row
	// last is the change that was applied last, and loser is the last that left a value lost.
	last, loser []byte
	suspect     suspect
	event       event
}

// keyState is what starts afresh for each key.
type keyState struct {
	hasLiveValues, hasCarry, hasLoaded bool
	// isLoaded says that current is a row of the initial load, with at most some partial images applied.
	isLoaded bool
	// loadTime is that of loaded, or zero if that is the live row.
	loadTime int64
	// lostName is a column that current has lost, and that the mirror does not have yet.
	lostName string
	// started says that a pending change has come. The merged ones before it are in the live row already.
	started  bool
	isJudged bool
	// current is the row after the changes so far, or nil if there is none.
	current *row
	counts  Counts
}

func (j *job) newFolder() *folder {
	l := j.layout
	return &folder{job: j, live: newRow(l), carry: newRow(l), loaded: newRow(l), spare: newRow(l), other: newRow(l)}
}

func (f *folder) run(ctx context.Context, all *entries) error {
	if err := all.each(ctx, f.take); err != nil {
		return err
	}
	return f.endKey()
}

func (f *folder) take(en entry) error {
	if !bytes.Equal(en.key, f.key) {
		if err := f.endKey(); err != nil {
			return err
		}
		f.key = append(f.key[:0], en.key...)
	}
	if en.kind == liveEntry {
		f.takeLive(en)
		return nil
	}
	if !bytes.Equal(en.version, f.sameVersion) {
		if err := f.applyTies(); err != nil {
			return err
		}
		f.sameVersion = append(f.sameVersion[:0], en.version...)
	}
	if en.kind != changeEntry {
		f.takeCarry(en)
		return nil
	}
	if f.tieCount == len(f.ties) {
		f.ties = append(f.ties, nil)
	}
	f.ties[f.tieCount] = append(f.ties[f.tieCount][:0], en.data...)
	f.tieCount++
	return nil
}

// takeLive keeps the newest row, if another writer has given the key several.
func (f *folder) takeLive(en entry) {
	at, values := en.live()
	f.places = append(f.places, at)
	f.liveSums += checksumOf(en.version)
	if len(f.places) > 1 && bytes.Compare(en.version, f.liveVersion) <= 0 {
		return
	}
	f.liveVersion = append(f.liveVersion[:0], en.version...)
	f.hasLiveValues = len(values) > 0
	if f.hasLiveValues {
		f.live.parse(values)
	}
}

// takeCarry lets a second carry of one move fill in what the first has lost.
func (f *folder) takeCarry(en entry) {
	if !f.hasCarry || !bytes.Equal(f.carryVersion, en.version) {
		f.hasCarry = true
		f.carry.parse(en.data)
		f.carryVersion = append(f.carryVersion[:0], en.version...)
		return
	}
	second := newRow(f.layout)
	second.parse(en.data)
	for i := range f.carry.cells {
		if f.carry.cells[i].isLost {
			f.carry.take(f.layout, i, second)
		}
	}
}

func (f *folder) isLive() bool { return len(f.places) > 0 }

func (f *folder) endKey() error {
	err := f.applyTies()
	if err == nil && f.started {
		err = f.finish()
	}
	f.keyState = keyState{}
	f.places, f.liveSums, f.liveVersion = f.places[:0], 0, f.liveVersion[:0]
	f.last, f.loser, f.suspect.change = f.last[:0], f.loser[:0], f.suspect.change[:0]
	return err
}

// applyTies applies the changes that share the version at hand. Most often that is one.
func (f *folder) applyTies() error {
	ties := f.ties[:f.tieCount]
	f.tieCount = 0
	if len(ties) > 1 {
		ties = f.orderTies(ties)
	}
	starts := f.hasCarry && bytes.Equal(f.carryVersion, f.sameVersion)
	for _, data := range ties {
		starts = starts || flags(data[0])&pending != 0
	}
	if len(ties) == 0 || !starts && !f.started {
		return nil
	}
	for _, data := range ties {
		f.event.parse(data)
		if err := f.apply(&f.event, data); err != nil {
			return err
		}
	}
	return nil
}

// apply takes an event together with the bytes that it was parsed from.
func (f *folder) apply(e *event, data []byte) error {
	if isHeld, err := f.holdBack(e); isHeld {
		return err
	}
	if !f.started {
		f.started = true
		f.hasLiveValues = f.hasLiveValues && (f.trustsLive == nil || f.trustsLive())
		if f.hasLiveValues {
			f.current = f.live
			f.noteLoaded(bytes.HasPrefix(f.liveVersion, []byte(change.LoadPrefix)))
		}
	}
	f.watchOrder(e)
	f.note(e, data)
	if e.removes() && !f.layout.isKeyless() {
		var err error
		if f.leaving != nil {
			err = f.leaving(e)
		}
		f.current, f.isLoaded = nil, false
		return err
	}

	next, bases := f.spare, f.basesOf(e)
	unfit, fits := f.images.read(next, e, bases)
	if f.images.lackedColumn && !f.infers {
		return errNewColumn
	}
	f.current, f.spare, f.other = next, f.other, next
	if f.images.isPartial(e) {
		f.noteLosses(e, data, bases)
	} else {
		f.lostName = ""
		f.noteLoaded(e.op() == change.Load)
		if f.isLoaded {
			f.loadTime = e.number(timePart)
		}
	}
	if !fits && e.is(judged) {
		return f.rejectUnfit(e, unfit)
	}
	return nil
}

// noteLoaded keeps the key's row of the initial load, if some move may need it.
func (f *folder) noteLoaded(isLoaded bool) {
	f.isLoaded = isLoaded
	if isLoaded && f.next.LastMove != "" {
		f.hasLoaded = true
		f.loaded.parse(f.current.appendTo(nil))
	}
}

func (f *folder) noteLosses(e *event, data []byte, from bases) {
	if from == (bases{}) {
		f.lostName = f.images.unchangedWithNoColumn(e)
	}
	if f.lostColumn() != "" {
		f.loser = append(f.loser[:0], data...)
	}
}

// lostColumn names a column whose value the current row lacks, or is empty.
func (f *folder) lostColumn() string {
	if i := f.current.firstLost(); i != noColumn {
		return f.layout.columns[i].source
	}
	return f.lostName
}

// holdBack is true for a change that the mirror has already, and for one that the log can no longer put in its place.
func (f *folder) holdBack(e *event) (isHeld bool, err error) {
	order := bytes.Compare(e.version(), f.liveVersion)
	switch {
	case f.layout.isKeyless():
		return f.isLive(), nil
	case f.isLive() && order > 0:
		return false, nil // nothing that was merged is newer than the live row
	case string(e.version()) > f.horizon:
		isLoadOfLoaded := e.op() == change.Load && bytes.HasPrefix(f.liveVersion, []byte(change.LoadPrefix))
		return isLoadOfLoaded && (order < 0 || e.is(fresh)), nil
	case !e.is(judged), order == 0, e.removes() && !f.isLive():
		return true, nil
	}
	return true, f.rejectTooLate(e)
}

// bases are the rows that may have what a partial image leaves out, the best first. Any may be nil.
type bases [4]*row

func (f *folder) basesOf(e *event) (b bases) {
	if !e.is(arrives) {
		return bases{f.current}
	}
	// A row that the load has at the new key, and that nothing has removed, was read after the move.
	// What the load has at the old key is then another row.
	// Debezium, whose moves are inserts, also says when it read the row. DMS says only when it sent it.
	switch {
	case f.isLoaded:
		b[0] = f.current
	case f.hasLoaded && e.op() == change.Insert && f.loadTime > e.number(timePart):
		b[0] = f.loaded
	}
	if f.hasCarry && bytes.Equal(f.carryVersion, e.version()) {
		b[1] = f.carry
	}
	if f.hasLoaded && f.horizon == "" {
		b[2] = f.loaded // if the load lacks the old key, it was also read after the move
	}
	// If the move was merged before, the live row has what it brought, though the old key's row may be gone by now.
	mayBeMerged := !e.is(fresh) || f.history.stamps == nil
	if mayBeMerged && f.hasLiveValues && bytes.Compare(f.liveVersion, e.version()) >= 0 {
		b[3] = f.live
	}
	return b
}

func (f *folder) note(e *event, data []byte) {
	f.last = append(f.last[:0], data...)
	f.version = append(f.version[:0], e.version()...)
	f.isJudged = f.isJudged || e.is(judged)
	if !e.is(fresh) {
		return
	}
	switch op := e.op(); {
	case e.is(leaves):
	case op == change.Update:
		f.counts.Updates++
	case op == change.Delete:
		f.counts.Deletes++
	default:
		f.counts.Inserts++
	}
}
