package files

import "context"

// With no table, nothing lists the records that have been replayed. So the path notes each group of bad rows that gives it any,
// and a later replay asks before it loads from such a group.

// ReplayNotes is the good path. Its calls wait out an outage.
type ReplayNotes interface {
	// NoteReplay reports whether it is the first time for the group. WasReplayed only looks.
	NoteReplay(ctx context.Context, group string) (isFirst bool, _ error)
	WasReplayed(ctx context.Context, group string) (bool, error)
}

// group is a minute of a shard, or a file that was loaded. For a row that does not name its record, it is the file that the row is in.
func (row *badRow) group() string {
	if row.Origin == nil && row.storedIn != "" {
		return row.storedIn
	}
	return row.content
}

// isNewToObjects counts a row that an earlier replay may have written to the objects. It is always true if there is a table.
func (p *replay) isNewToObjects(row *badRow) (isNew bool, err error) {
	if p.opts.Table != nil || p.opts.ReplayNotes == nil {
		return true, nil
	}
	isNew, known := p.newGroups[row.group()]
	if !known {
		if isNew, err = p.isNewGroup(row.group()); err != nil {
			return false, err
		}
		if p.newGroups == nil {
			p.newGroups = map[string]bool{}
		}
		p.newGroups[row.group()] = isNew
	}
	switch {
	case isNew, p.opts.Overlap == OverlapLoad:
		return true, nil
	case p.opts.Overlap == OverlapSkip:
		p.skipLoaded(row)
	default:
		p.refuse(row, causeMayBeLoaded, "an earlier replay has loaded this row or others near it, and with no good table nothing tells which; "+overlapRemedy)
	}
	return false, nil
}

func (p *replay) isNewGroup(group string) (bool, error) {
	if !p.reviews() {
		return p.opts.ReplayNotes.NoteReplay(p.reading, group)
	}
	wasReplayed, err := p.opts.ReplayNotes.WasReplayed(p.reading, group)
	return !wasReplayed, err
}
