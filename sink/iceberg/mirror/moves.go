package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"s3-loader/internal/change"
)

// A move is a change of key whose image leaves values out. Those are in the old key's row, which the move must carry along.
// DMS sends one update with both keys. Debezium sends a delete and an insert, which share only their version.

// maxMoves bounds the memory of one merge's moves. Any beyond it carry nothing, and so give bad rows.
const maxMoves = 250_000

// move is known by its version and its new key.
type move struct {
	version, to string
	// from is empty until the delete is found, and stays so if there are several.
	from string
	// made is when the source made it, in microseconds.
	made int64
}

// carryMoves adds, for each move from the oldest version on, the row that it carries.
// It returns the oldest version that is pending then.
func (j *job) carryMoves(ctx context.Context, to *entries, keys *keySet, oldest string) (string, error) {
	kind, complete := carryEntry, true
	deliver := func(en entry, isWhole bool) error {
		if string(en.version) < oldest {
			return nil
		}
		en.kind, complete = kind, complete && isWhole
		keys.add(en.key)
		keys.needRow(en.key)
		return to.add(en)
	}
	moves, err := j.findMoves(ctx, oldest)
	if err != nil || len(moves) == 0 {
		return oldest, err
	}
	earliest := slices.MinFunc(moves, func(a, b *move) int { return cmp.Compare(a.made, b.made) }).made
	duringLoad := j.rebuilds == "" && j.history.mayHaveLoadSince(time.UnixMicro(earliest).Add(-loadOverlap))
	if !duringLoad {
		// Most often the mirror still has the old key's row. If not, the whole log may.
		err := j.carry(ctx, moves, oldest, deliver)
		if err != nil || complete || j.rebuilds != "" {
			return oldest, err
		}
	}
	if moves, err = j.findMoves(ctx, ""); err != nil {
		return "", err
	}
	if duringLoad {
		oldest = change.LoadPrefix
		if err := j.addLoadsOf(ctx, to, keys, moves); err != nil {
			return "", err
		}
	}
	kind = deepCarryEntry
	return oldest, j.carry(ctx, moves, "", deliver)
}

// since picks all changes from a version on.
func (j *job) since(version string) selection {
	return selection{fresh: true, merged: true, sentFrom: j.next.Reloaded, versionFrom: version, parts: sortedParts}
}

// addLoadsOf has the new keys start again from the initial load, which may have read a row only after its move.
func (j *job) addLoadsOf(ctx context.Context, to *entries, keys *keySet, moves []*move) error {
	newKeys := map[string]bool{}
	for _, m := range moves {
		newKeys[m.to] = true
	}
	return j.eachKeyed(ctx, j.since(""), nil, func(key []byte, e *event) error {
		if e.is(fresh) || e.op() != change.Load || !newKeys[string(key)] {
			return nil
		}
		e.flags |= pending
		keys.add(key)
		return to.addChange(key, e)
	})
}

// findMoves gives the moves from a version on, in the order of their versions.
func (j *job) findMoves(ctx context.Context, from string) ([]*move, error) {
	pick := j.since(from)
	// found has when each move was made.
	found := map[move]int64{}
	// deleted has, for the version of each move that came as an insert, the keys that were deleted at it.
	deleted := map[string][]string{}
	var former string
	err := j.eachKeyed(ctx, pick, nil, func(key []byte, e *event) error {
		switch version := e.version(); {
		case e.is(leaves):
			former = string(key)
		case !e.is(arrives) || len(found) == maxMoves:
		case e.op() == change.Update:
			found[move{version: string(version), to: string(key), from: former}] = e.number(timePart)
		default:
			found[move{version: string(version), to: string(key)}] = e.number(timePart)
			deleted[string(version)] = nil
		}
		return nil
	})
	if err == nil && len(deleted) > 0 {
		err = j.eachKeyed(ctx, pick, nil, func(key []byte, e *event) error {
			keys, isWanted := deleted[string(e.version())]
			if isWanted && e.op() == change.Delete && len(keys) < 2 && !slices.Contains(keys, string(key)) {
				deleted[string(e.version())] = append(keys, string(key))
			}
			return nil
		})
	}
	var moves []*move
	for m, made := range found {
		m.made = made
		moves = append(moves, &m)
	}
	pairMoves(moves, deleted)
	return moves, err
}

// pairMoves sorts the moves, and gives those that came as an insert their old key.
func pairMoves(moves []*move, deleted map[string][]string) {
	slices.SortFunc(moves, func(a, b *move) int { return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(a.to, b.to)) })
	sharing := map[string]int{}
	for _, m := range moves {
		sharing[m.version]++
	}
	for _, m := range moves {
		if keys := deleted[m.version]; m.from == "" && len(keys) == 1 && sharing[m.version] == 1 {
			m.from = keys[0]
		}
	}
}
