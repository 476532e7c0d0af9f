package ledger

// AddedIn gives the records that a snapshot's commit added to the positions, or nil if its summary does not say.
func AddedIn(summary map[string]string) Stretches { return unpack(summary[addedEntry]) }
