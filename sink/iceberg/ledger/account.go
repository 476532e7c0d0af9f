package ledger

// AccountsFor reports whether the positions, or the doubts, stand for the rows that a snapshot added.
// They do not for another writer's, nor for those whose positions have been forgotten.
func (l *Ledger) AccountsFor(snapshot Snapshot) bool {
	added := unpack(snapshot.Summary[addedEntry])
	for key, set := range added {
		if !key.IsTickets() && !l.IsReservation(key) && len(set.Minus(l.Loaded(key)).Minus(l.Doubtful(key))) > 0 {
			return false
		}
	}
	return added != nil
}
