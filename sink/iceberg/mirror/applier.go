package mirror

import (
	"bytes"
	"context"

	"s3-loader/internal/change"
)

// applier applies one key's changes after another's, each in the order of their versions. It is for one goroutine.
//
// For each key it is given the row that the mirror has, the pending changes, and every merged change from the oldest
// pending one on. So a late insert meets its later delete, and a late row its later updates, and the mirror needs no tombstones.
type applier struct {
	*job
	// finish takes a key once all its entries are in.
	finish func() error
	// leaving hears of each change that removes a key's row, before it is applied. It may be nil.
	leaving func(e *event) error
	// reports is false in a pass whose results are not committed.
	reports bool
	// trustsLive says whether the live row may be the base of the changes. It may be nil.
	trustsLive func() bool
	// loadedFrom is the version from which the key may have held its row of the initial load. It is empty if that is so from the start.
	loadedFrom string

	keyState
	// The rest keeps its room from one key to the next.
	key []byte
	// places are those of the key's live rows, and liveSums is their part of the checksum. live is the newest, if its values were read.
	places      []place
	liveSums    uint64
	liveVersion []byte
	live        *row
	// carry is what the move at carryVersion brings, and loaded is the key's row of the initial load.
	carry, loaded *row
	carryVersion  []byte
	// The first tieCount of ties are the changes at sameVersion that wait to be applied.
	ties        [][]byte
	tieCount    int
	sameVersion []byte
	// spare and other take turns as the current row.
	spare, other *row
	// last is the change that was applied last, and version is its version. loser is the last that left a value lost.
	last, version, loser []byte
	suspect              suspect
	event                event
}

// keyState is what starts afresh for each key.
type keyState struct {
	hasLiveValues, hasCarry, hasLoaded bool
	// isLoaded says that current is a row of the initial load, with at most some partial images applied.
	isLoaded bool
	// lostName is a column that current has lost, and that the mirror does not have yet.
	lostName string
	// started says that a pending change has come. The merged ones before it are in the live row already.
	started bool
	// isJudged says that some change so far can give a bad row.
	isJudged bool
	// current is the row after the changes so far, or nil if there is none.
	current *row
	counts  Counts
}

func (j *job) newApplier() *applier {
	l := j.layout
	return &applier{job: j, live: newRow(l), carry: newRow(l), loaded: newRow(l), spare: newRow(l), other: newRow(l)}
}

func (a *applier) run(ctx context.Context, all *entries) error {
	if err := all.each(ctx, a.take); err != nil {
		return err
	}
	return a.endKey()
}

func (a *applier) take(en entry) error {
	if !bytes.Equal(en.key, a.key) {
		if err := a.endKey(); err != nil {
			return err
		}
		a.key = append(a.key[:0], en.key...)
	}
	if en.kind == liveEntry {
		a.takeLive(en)
		return nil
	}
	if !bytes.Equal(en.version, a.sameVersion) {
		if err := a.applyTies(); err != nil {
			return err
		}
		a.sameVersion = append(a.sameVersion[:0], en.version...)
	}
	if en.kind != changeEntry {
		a.takeCarry(en)
		return nil
	}
	if a.tieCount == len(a.ties) {
		a.ties = append(a.ties, nil)
	}
	a.ties[a.tieCount] = append(a.ties[a.tieCount][:0], en.data...)
	a.tieCount++
	return nil
}

// takeLive keeps the newest row, if another writer has given the key several.
func (a *applier) takeLive(en entry) {
	at, values := en.live()
	a.places = append(a.places, at)
	a.liveSums += checksumOf(en.version)
	if len(a.places) > 1 && bytes.Compare(en.version, a.liveVersion) <= 0 {
		return
	}
	a.liveVersion = append(a.liveVersion[:0], en.version...)
	a.hasLiveValues = len(values) > 0
	if a.hasLiveValues {
		a.live.parse(values)
	}
}

func (a *applier) isLive() bool { return len(a.places) > 0 }

func (a *applier) endKey() error {
	err := a.applyTies()
	if err == nil && a.started {
		err = a.finish()
	}
	a.keyState = keyState{}
	a.places, a.liveSums, a.liveVersion = a.places[:0], 0, a.liveVersion[:0]
	a.last, a.loser, a.suspect.change = a.last[:0], a.loser[:0], a.suspect.change[:0]
	return err
}

// applyTies applies the changes that share the version at hand. Most often that is one.
func (a *applier) applyTies() error {
	ties := a.ties[:a.tieCount]
	a.tieCount = 0
	if len(ties) > 1 {
		ties = a.orderTies(ties)
	}
	starts := a.hasCarry && bytes.Equal(a.carryVersion, a.sameVersion)
	for _, data := range ties {
		starts = starts || flags(data[0])&pending != 0
	}
	if len(ties) == 0 || !starts && !a.started {
		return nil
	}
	for _, data := range ties {
		a.event.parse(data)
		if err := a.apply(&a.event, data); err != nil {
			return err
		}
	}
	return nil
}

// apply takes an event together with the bytes that it was parsed from.
func (a *applier) apply(e *event, data []byte) error {
	if isHeld, err := a.holdBack(e); isHeld {
		return err
	}
	if !a.started {
		a.started = true
		a.hasLiveValues = a.hasLiveValues && (a.trustsLive == nil || a.trustsLive())
		if a.hasLiveValues {
			a.current = a.live
			a.noteLoaded(bytes.HasPrefix(a.liveVersion, []byte(change.LoadPrefix)))
		}
	}
	a.watchOrder(e)
	a.note(e, data)
	if e.removes() && !a.layout.isKeyless() {
		var err error
		if a.leaving != nil {
			err = a.leaving(e)
		}
		a.current, a.isLoaded = nil, false
		return err
	}

	next, bases := a.spare, a.basesOf(e)
	unfit, fits := a.images.read(next, e, bases)
	if a.images.lackedColumn && !a.infers {
		return errNewColumn
	}
	a.current, a.spare, a.other = next, a.other, next
	if a.images.isPartial(e) {
		a.noteLosses(e, data, bases)
		if err := a.rejectGuess(e, bases); err != nil {
			return err
		}
	} else {
		a.lostName = ""
		a.noteLoaded(e.op() == change.Load)
	}
	if !fits && e.is(judged) {
		return a.rejectUnfit(e, unfit)
	}
	return nil
}

// holdBack is true for a change that the mirror has already, and for one that the log can no longer put in its place.
func (a *applier) holdBack(e *event) (isHeld bool, err error) {
	order := bytes.Compare(e.version(), a.liveVersion)
	switch {
	case a.layout.isKeyless():
		return a.isLive(), nil
	case a.isLive() && order > 0:
		return false, nil // nothing that was merged is newer than the live row
	case string(e.version()) > a.horizon:
		isLoadOfLoaded := e.op() == change.Load && bytes.HasPrefix(a.liveVersion, []byte(change.LoadPrefix))
		return isLoadOfLoaded && (order < 0 || e.is(fresh)), nil
	case !e.is(judged), order == 0, e.removes() && !a.isLive():
		return true, nil
	}
	return true, a.rejectTooLate(e)
}

func (a *applier) note(e *event, data []byte) {
	a.last = append(a.last[:0], data...)
	a.version = append(a.version[:0], e.version()...)
	a.isJudged = a.isJudged || e.is(judged)
	if !e.is(fresh) {
		return
	}
	switch op := e.op(); {
	case e.is(leaves):
	case op == change.Update:
		a.counts.Updates++
	case op == change.Delete:
		a.counts.Deletes++
	default:
		a.counts.Inserts++
	}
}
