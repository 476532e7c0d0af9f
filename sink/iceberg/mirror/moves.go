package mirror

import (
	"cmp"
	"context"
	"maps"
	"slices"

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
	// depth is how many earlier moves its row has made.
	depth int
}

// carryMoves adds, for each move from the given version on, the row that it carries.
func (j *job) carryMoves(ctx context.Context, to *entries, keys *keySet, oldest string) error {
	deliver := func(en entry) error {
		keys.add(en.key)
		keys.needRow(en.key)
		return to.add(en)
	}
	// Most often the mirror still has the old key's row. If not, the whole log may.
	complete, err := j.carry(ctx, carryEntry, oldest, oldest, deliver)
	if err == nil && !complete && j.rebuilds == "" {
		_, err = j.carry(ctx, deepCarryEntry, "", oldest, deliver)
	}
	return err
}

// carry replays the old keys' changes from one version on, and delivers what the moves from another on carry.
// It reports whether that is all of their rows.
func (j *job) carry(ctx context.Context, kind entryKind, replayFrom, deliverFrom string, deliver func(entry) error) (complete bool, err error) {
	pick := selection{fresh: true, merged: true, sentFrom: j.next.Reloaded, versionFrom: replayFrom, parts: sortedParts}
	moves, err := j.findMoves(ctx, pick)
	if err != nil || len(moves) == 0 {
		return true, err
	}
	movesFrom := map[string][]*move{}
	oldKeys := newKeySet(int64(len(moves)))
	for _, m := range moves {
		movesFrom[m.from] = append(movesFrom[m.from], m)
		oldKeys.add([]byte(m.from))
		oldKeys.needRow([]byte(m.from))
	}
	known := &entries{Sorter: j.newSideSorter(ctx)}
	defer known.Close()
	err = j.eachKeyed(ctx, pick, nil, func(key []byte, e *event) error {
		if movesFrom[string(key)] == nil {
			return nil
		}
		e.flags |= pending
		return known.addChange(key, e)
	})
	if err == nil {
		err = j.addLiveRows(ctx, known, oldKeys)
	}

	complete = true
	deepest := slices.MaxFunc(moves, func(a, b *move) int { return a.depth - b.depth }).depth
	// A row that moves again must first have arrived, so each depth takes a pass.
	for depth := 0; depth <= deepest && err == nil; depth++ {
		err = j.carryDepth(ctx, known, movesFrom, depth, func(en entry, isWhole bool) error {
			en.kind = kind
			if movesFrom[string(en.key)] != nil {
				if err := known.add(en); err != nil {
					return err
				}
			}
			if string(en.version) < deliverFrom {
				return nil
			}
			complete = complete && isWhole
			return deliver(en)
		})
	}
	return complete, err
}

// carryDepth gives visit the row that each move of one depth carries, as an entry of its new key.
func (j *job) carryDepth(ctx context.Context, known *entries, movesFrom map[string][]*move, depth int, visit func(en entry, isWhole bool) error) error {
	carried := &entries{Sorter: j.newSideSorter(ctx)}
	defer carried.Close()
	nothing := newRow(j.layout)
	for i := range nothing.cells {
		nothing.cells[i].isLost = true
	}
	f := j.newFolder()
	f.finish = func() error { return nil }
	// A row that came after the move is another row.
	f.trustsLive = func() bool { return string(f.liveVersion) < movesFrom[string(f.key)][0].version }
	f.leaving = func(e *event) error {
		for _, m := range movesFrom[string(f.key)] {
			if m.depth != depth || m.version != string(e.version()) {
				continue
			}
			if err := carried.add(entry{[]byte(m.to), carryEntry, e.version(), cmp.Or(f.current, nothing).appendTo(nil)}); err != nil {
				return err
			}
		}
		return nil
	}
	if err := f.run(ctx, known); err != nil {
		return err
	}
	values := newRow(j.layout)
	return carried.each(ctx, func(en entry) error {
		values.parse(en.data)
		return visit(en, values.firstLost() == noColumn)
	})
}

// findMoves gives the moves whose old key is known, in the order of their versions.
func (j *job) findMoves(ctx context.Context, pick selection) ([]*move, error) {
	found := map[move]bool{}
	// deleted has, for the version of each move that came as an insert, the keys that were deleted at it.
	deleted := map[string][]string{}
	var former string
	err := j.eachKeyed(ctx, pick, nil, func(key []byte, e *event) error {
		switch version := e.version(); {
		case e.is(leaves):
			former = string(key)
		case !e.is(arrives) || len(found) == maxMoves:
		case e.op() == change.Update:
			found[move{version: string(version), to: string(key), from: former}] = true
		default:
			found[move{version: string(version), to: string(key)}] = true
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
	return linkMoves(slices.Collect(maps.Keys(found)), deleted), err
}

// linkMoves gives each move its old key and its depth.
func linkMoves(found []move, deleted map[string][]string) (moves []*move) {
	slices.SortFunc(found, func(a, b move) int { return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(a.to, b.to)) })
	sharing := map[string]int{}
	for _, m := range found {
		sharing[m.version]++
	}
	// depthAt is the depth of a move that takes a key's row away.
	depthAt := map[string]int{}
	for i := range found {
		m := &found[i]
		if keys := deleted[m.version]; m.from == "" && len(keys) == 1 && sharing[m.version] == 1 {
			m.from = keys[0]
		}
		if m.from == "" {
			continue
		}
		m.depth = depthAt[m.from]
		delete(depthAt, m.from)
		depthAt[m.to] = m.depth + 1
		moves = append(moves, m)
	}
	return moves
}
