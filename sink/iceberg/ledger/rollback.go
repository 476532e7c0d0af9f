package ledger

import "time"

// The causes of a doubt.
const (
	causeUnknownRollback = "the table was rolled back, and its snapshots no longer say which records it lost"
	causeRowsGone        = "the rows and the snapshot of the loader's last commit are gone, " +
		"which a rollback and a DELETE would both explain"
	causeNoHead = "the table's property " + headProperty + " is missing or damaged"
)

// Rollback is a table that no longer has the loader's last commit.
type Rollback struct {
	// Abandoned is that commit, which is zero if even that is unknown.
	Abandoned Commit
	// kept is what the table is known to have still.
	kept Stretches
	// cause says why it is unknown whether the table has the other records. It is empty if they are known to be lost.
	cause string
}

// Audit returns nil if the loader's last commit is still part of the table. That is enough to trust the whole ledger,
// because each commit first corrects it. If expiry has removed the snapshots that would tell, the data decides:
// hasRows is asked whether the table holds a row with that commit's load_tstamp.
func (l *Ledger) Audit(history History, hasRows func(stamp time.Time) (bool, error)) (*Rollback, error) {
	lineage := history.Lineage()
	if l.head == nil && len(l.positions) == 0 || l.head != nil && lineage[l.head.Snapshot] {
		return nil, nil
	}
	l.unpackSince(history.lastOfOurs(lineage).Sequence)
	rollback := &Rollback{}
	if l.head != nil {
		rollback.Abandoned = *l.head
	}
	// Best of all, a snapshot that is left says what the table has.
	if positions := history.lastPositions(lineage); positions != nil {
		rollback.kept = positions
		return rollback, nil
	}

	rollback.kept = history.addedIn(lineage)
	if l.head == nil {
		rollback.cause = causeNoHead
		return rollback, nil
	}
	// Next best, the abandoned snapshots say what it has lost.
	if lost := history.addedSince(lineage, l.head.Snapshot); lost != nil {
		rollback.kept.Add(l.positionsByKey().minus(lost))
		return rollback, nil
	}
	if !history.beginsAfter(lineage, l.head.Sequence) {
		rollback.cause = causeUnknownRollback
		return rollback, nil
	}
	// There may have been no rollback, only an expiry of old snapshots.
	survived, err := hasRows(l.head.Stamp)
	if err != nil || survived {
		return nil, err
	}
	rollback.cause = causeRowsGone
	return rollback, nil
}

// Undo leaves in the positions only what the table is known to have. What it may have becomes a doubt.
// It reports whether the operator has answered that doubt already.
func (l *Ledger) Undo(rollback *Rollback) (answered bool) {
	rest := l.positionsByKey().minus(rollback.kept)
	before := l.positions
	l.positions = map[Key]position{}
	for key, loaded := range rollback.kept {
		updated := before[key].Updated
		if updated.IsZero() {
			updated = rollback.Abandoned.Stamp
		}
		l.positions[key] = position{Updated: updated, Loaded: loaded}
	}
	for key, lost := range rest {
		switch {
		case key.IsTickets() || l.IsReservation(key):
		case rollback.cause == "":
			l.noteLost(key, lost)
		default:
			l.NoteReread(key, lost)
		}
	}
	if rollback.cause == "" || len(rest) == 0 {
		return false
	}

	doubt := Doubt{Cause: rollback.cause, Ranges: rest}
	// What the operator once kept is in doubt again, with all the rest.
	for id, earlier := range l.doubts {
		if l.verdict(id) == Keep && !earlier.isAboutGaps() {
			doubt.Ranges.Add(earlier.Ranges.minus(rollback.kept))
			delete(l.doubts, id)
		}
	}
	for _, p := range before {
		if p.Updated.After(doubt.Stamp) {
			doubt.Stamp = p.Updated
		}
	}
	l.doubts[doubt.id()] = doubt
	return l.verdict(doubt.id()) != Open
}

// minus is what s holds and other does not.
func (s Stretches) minus(other Stretches) Stretches {
	rest := Stretches{}
	for key, set := range s {
		if left := set.Minus(other[key]); len(left) > 0 {
			rest[key] = left
		}
	}
	return rest
}
