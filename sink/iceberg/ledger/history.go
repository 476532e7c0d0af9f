package ledger

// Snapshot is what the ledger needs to know of a table's snapshot.
type Snapshot struct {
	// Parent is nil for the first snapshot. Some engines also clear it when the parent expires.
	Parent   *int64
	Sequence int64
	Summary  map[string]string
}

// History is a table's snapshots that have not expired, by id.
type History struct {
	Current   *int64
	Snapshots map[int64]Snapshot
}

// Lineage is the current snapshot and its ancestors, as far as they are known. The last may have expired.
func (h History) Lineage() map[int64]bool {
	lineage := map[int64]bool{}
	for id := h.Current; id != nil && !lineage[*id]; id = h.Snapshots[*id].Parent {
		lineage[*id] = true
	}
	return lineage
}

// beginsAfter reports whether the known lineage is all younger than a sequence number.
func (h History) beginsAfter(lineage map[int64]bool, sequence int64) bool {
	for id := range lineage {
		if snapshot, known := h.Snapshots[id]; known && snapshot.Sequence <= sequence {
			return false
		}
	}
	return len(lineage) > 0
}

// lastPositions returns the positions after the last commit by a loader in the lineage, or nil if they are unknown.
func (h History) lastPositions(lineage map[int64]bool) Stretches {
	return unpack(h.lastOfOurs(lineage).Summary[positionsEntry])
}

// lastOfOurs is the lineage's last commit by a loader, or the zero value.
func (h History) lastOfOurs(lineage map[int64]bool) (last Snapshot) {
	for id := range lineage {
		if snapshot := h.Snapshots[id]; snapshot.isOurs() && snapshot.Sequence > last.Sequence {
			last = snapshot
		}
	}
	return last
}

// addedIn gathers what the lineage's snapshots are known to have added.
func (h History) addedIn(lineage map[int64]bool) Stretches {
	all := Stretches{}
	for id := range lineage {
		all.Add(unpack(h.Snapshots[id].Summary[addedEntry]))
	}
	return all
}

// addedSince gathers what our snapshots added on the way from the lineage to head. It is nil if any step is unknown.
func (h History) addedSince(lineage map[int64]bool, head int64) Stretches {
	all := Stretches{}
	id := head
	for range len(h.Snapshots) {
		snapshot, known := h.Snapshots[id]
		if !known || snapshot.Parent == nil {
			return nil
		}
		if snapshot.isOurs() || id == head {
			added := unpack(snapshot.Summary[addedEntry])
			if added == nil {
				return nil
			}
			all.Add(added)
		}
		id = *snapshot.Parent
		if lineage[id] {
			return all
		}
	}
	return nil
}
