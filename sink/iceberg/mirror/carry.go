package mirror

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"

	"s3-loader/internal/change"
)

// departure is a row leaving its key.
type departure struct{ from, version string }

// oldKey is a key that some row moves away from.
type oldKey struct {
	// firstMove is the version at which that first happens.
	firstMove string
	// Keys that one row passes through are in one family. parent leads towards the key that stands for it.
	parent *oldKey
	number uint32
	// loadTime is that of its row of the initial load, and arrivals are the changes that gave it a new row.
	loadTime int64
	arrivals []arrival
}

type arrival struct {
	version string
	time    int64
}

func (k *oldKey) note(e *event) {
	switch {
	case e.op() == change.Load:
		k.loadTime = max(k.loadTime, e.number(timePart))
	case e.is(enters):
		k.arrivals = append(k.arrivals, arrival{string(e.version()), e.number(timePart)})
	}
}

// loadedFrom is the version of the last row that came before the load. An earlier row must take nothing from what the load read.
func (k *oldKey) loadedFrom() (version string) {
	for _, a := range k.arrivals {
		if a.time <= k.loadTime {
			version = max(version, a.version)
		}
	}
	return version
}

func (k *oldKey) family() *oldKey {
	for k.parent != k {
		k.parent = k.parent.parent
		k = k.parent
	}
	return k
}

// carrier works out what some moves carry. It replays the old keys' changes, one family of keys at a time,
// and within a family in the order of their versions. So a row has arrived before it moves on.
type carrier struct {
	*job
	moves   map[departure]*move
	oldKeys map[string]*oldKey
	// deliver takes what a move carries, as an entry of its new key.
	deliver func(en entry, isWhole bool) error
	// nothing is what a move carries if its old key has no row.
	nothing *row

	// appliers are those of the family at hand.
	appliers map[string]*applier
	family   *oldKey
	// waiting are the appliers that hold changes of the step at hand.
	waiting []*applier
	step    []byte
}

// carry replays from one version on. It takes the moves in the order of their versions.
func (j *job) carry(ctx context.Context, moves []*move, replayFrom string, deliver func(en entry, isWhole bool) error) error {
	c := &carrier{job: j, deliver: deliver, nothing: newRow(j.layout), appliers: map[string]*applier{}}
	for i := range c.nothing.cells {
		c.nothing.cells[i].isLost = true
	}
	keys := c.link(moves)
	if len(c.moves) == 0 {
		return nil
	}
	known := &entries{Sorter: j.newSideSorter(ctx), appendStep: c.appendStep}
	defer known.Close()
	err := j.eachKeyed(ctx, j.since(replayFrom), nil, func(key []byte, e *event) error {
		old := c.oldKeys[string(key)]
		if old == nil {
			return nil
		}
		old.note(e)
		e.flags |= pending
		return known.addChange(key, e)
	})
	if err == nil {
		err = j.addLiveRows(ctx, known, keys)
	}
	if err == nil {
		err = known.each(ctx, c.take)
	}
	return cmp.Or(err, c.endStep())
}

// link finds the old keys and their families.
func (c *carrier) link(moves []*move) *keySet {
	c.moves, c.oldKeys = map[departure]*move{}, map[string]*oldKey{}
	keys := newKeySet(int64(len(moves)))
	cameFrom := map[string]*oldKey{}
	for _, m := range moves {
		if m.from == "" {
			continue
		}
		c.moves[departure{m.from, m.version}] = m
		from := c.oldKeys[m.from]
		if from == nil {
			from = &oldKey{firstMove: m.version, number: uint32(len(c.oldKeys))}
			from.parent = from
			c.oldKeys[m.from] = from
			keys.add([]byte(m.from))
			keys.needRow([]byte(m.from))
		}
		if earlier := cameFrom[m.from]; earlier != nil {
			from.family().parent = earlier.family()
		}
		cameFrom[m.to] = from
	}
	return keys
}

// appendStep orders entries by family and version. Live rows come first, and of one version those that remove a row.
func (c *carrier) appendStep(to []byte, en entry) []byte {
	if key := c.oldKeys[string(en.key)]; key != nil {
		to = binary.BigEndian.AppendUint32(append(to, 1), key.family().number)
	}
	if en.kind == liveEntry {
		return append(to, 0)
	}
	to = append(append(to, en.version...), 0)
	var e event
	if e.parse(en.data); e.removes() {
		return append(to, 0)
	}
	return append(to, 1)
}

func (c *carrier) take(en entry) error {
	key := c.oldKeys[string(en.key)]
	if key == nil {
		return nil // a live row that the filter let through
	}
	if !bytes.Equal(en.step, c.step) {
		c.step = append(c.step[:0], en.step...)
		if err := c.endStep(); err != nil {
			return err
		}
	}
	if key.family() != c.family {
		c.family, c.appliers = key.family(), map[string]*applier{}
	}
	a := c.applierOf(en.key)
	c.waiting = append(c.waiting, a)
	return a.take(en)
}

func (c *carrier) endStep() error {
	waiting := c.waiting
	c.waiting = nil
	for _, a := range waiting {
		if err := a.applyTies(); err != nil {
			return err
		}
	}
	return nil
}

func (c *carrier) applierOf(key []byte) *applier {
	if a := c.appliers[string(key)]; a != nil {
		return a
	}
	a := c.newApplier()
	a.loadedFrom = c.oldKeys[string(key)].loadedFrom()
	// A row that came after the move is another row.
	a.trustsLive = func() bool { return string(a.liveVersion) < c.oldKeys[string(a.key)].firstMove }
	a.leaving = func(e *event) error { return c.leave(a, e) }
	c.appliers[string(key)] = a
	return a
}

func (c *carrier) leave(from *applier, e *event) error {
	m := c.moves[departure{string(from.key), string(e.version())}]
	if m == nil {
		return nil
	}
	carried := cmp.Or(from.current, c.nothing)
	en := entry{key: []byte(m.to), kind: carryEntry, version: e.version(), data: carried.appendTo(nil)}
	if next := c.oldKeys[m.to]; next != nil && next.family() == c.family {
		if err := c.applierOf(en.key).take(en); err != nil {
			return err
		}
	}
	return c.deliver(en, carried.firstLost() == noColumn)
}
