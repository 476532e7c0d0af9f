package mirror

import "bytes"

// This file finds the values that a partial image leaves out, and notes those that are lost.

// bases are the rows that may have what a partial image leaves out, the best first. Any may be nil.
type bases [baseCount]*row

const (
	keptBase = iota
	carriedBase
	loadedBase
	liveBase
	baseCount
)

func (a *applier) basesOf(e *event) (b bases) {
	if !e.is(arrives) {
		return bases{a.current}
	}
	if a.isLoaded {
		b[keptBase] = a.current // nothing has freed the new key, so the load read the row after its move
	}
	if a.hasCarry && bytes.Equal(a.carryVersion, e.version()) {
		b[carriedBase] = a.carry
	}
	if a.hasLoaded && a.horizon == "" && string(e.version()) >= a.loadedFrom {
		b[loadedBase] = a.loaded // if the load lacks the row at the old key, it also read it after the move
	}
	// If the move was merged before, the live row has what it brought, though the old key's row may be gone by now.
	mayBeMerged := !e.is(fresh) || a.history.stamps == nil
	if mayBeMerged && a.hasLiveValues && bytes.Compare(a.liveVersion, e.version()) >= 0 {
		b[liveBase] = a.live
	}
	return b
}

// takeCarry lets a second carry of one move fill in what the first has lost.
func (a *applier) takeCarry(en entry) {
	if !a.hasCarry || !bytes.Equal(a.carryVersion, en.version) {
		a.hasCarry = true
		a.carry.parse(en.data)
		a.carryVersion = append(a.carryVersion[:0], en.version...)
		return
	}
	second := newRow(a.layout)
	second.parse(en.data)
	for i := range a.carry.cells {
		if a.carry.cells[i].isLost {
			a.carry.take(a.layout, i, second)
		}
	}
}

// noteLoaded keeps the key's row of the initial load, if some move may need it.
func (a *applier) noteLoaded(isLoaded bool) {
	a.isLoaded = isLoaded
	if isLoaded && a.next.LastMove != "" {
		a.hasLoaded = true
		a.loaded.parse(a.current.appendTo(nil))
	}
	if isLoaded && a.loadedFrom != "" {
		a.current, a.isLoaded = nil, false
	}
}

func (a *applier) noteLosses(e *event, data []byte, from bases) {
	if from == (bases{}) {
		a.lostName = a.images.unchangedWithNoColumn(e)
	}
	if a.lostColumn() != "" {
		a.loser = append(a.loser[:0], data...)
	}
}

// lostColumn names a column whose value the current row lacks, or is empty.
func (a *applier) lostColumn() string {
	if i := a.current.firstLost(); i != noColumn {
		return a.layout.columns[i].source
	}
	return a.lostName
}
