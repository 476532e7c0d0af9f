package sim_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/internal/change"
)

const (
	sourceSchema = "shop"
	// Only so many keys of a table are in use at a time, so that a key is often used again.
	keysInUse = 14
	// The oldest key falls out of use after so many changes. No later change then hides a wrong row.
	changesPerKey = 10
	// firstRows make files large enough to keep a deleted row, and not be copied without it.
	firstRows = 30
)

// sourceRow has a value for each column.
type sourceRow map[string]any

// sourceTable is the model that a mirror must end up equal to.
type sourceTable struct {
	name string
	// key is empty for a table that only grows.
	key []string
	// rows are by a number that stands for their key.
	rows map[int]sourceRow
}

// keyOf gives the key's columns for a number.
func (t *sourceTable) keyOf(number int) sourceRow {
	if len(t.key) == 2 {
		return sourceRow{"id": number / 3, "line": fmt.Sprint("l", number%3)}
	}
	return sourceRow{"id": number}
}

// sourceChange is one thing that the database has done, before a producer words it.
type sourceChange struct {
	table *sourceTable
	op    change.Op
	// position and at rise with each change.
	position int
	at       time.Time
	// row is the new row or, for a delete, the key. oldKey is set if an update changes the key.
	row, oldKey sourceRow
	// keepsNote says that an update has left the large column alone, so that the producer does not send it.
	keepsNote bool
}

// database is a source that has rows before the stream begins. It is for one goroutine at a time.
type database struct {
	dice
	orders, lines, visits *sourceTable
	position              int
	// loadAt is the position at which the initial load reads the tables. The changes before it are streamed too.
	loadAt    int
	loaded    bool
	truncates bool
	// nullKeys counts the changes that no mirror can apply.
	nullKeys int
}

func newDatabase(d dice, truncates bool) *database {
	db := &database{dice: d, loadAt: 1 + d.IntN(30), truncates: truncates}
	table := func(name string, key ...string) *sourceTable {
		return &sourceTable{name: name, key: append([]string{}, key...), rows: map[int]sourceRow{}}
	}
	db.orders, db.lines, db.visits = table("orders", "id"), table("lines", "id", "line"), table("visits")
	for _, t := range []*sourceTable{db.orders, db.lines} {
		for number := range firstRows {
			t.rows[2*number] = db.newRow(t, 2*number)
		}
	}
	return db
}

func (db *database) tables() []*sourceTable { return []*sourceTable{db.orders, db.lines, db.visits} }

func (db *database) newRow(t *sourceTable, number int) sourceRow {
	row := t.keyOf(number)
	row["qty"] = db.IntN(1000)
	row["note"] = fmt.Sprintf("note %x", db.Uint64())
	return row
}

// step changes the database once.
func (db *database) step() []sourceChange {
	db.position++
	if db.position == db.loadAt {
		return db.load()
	}
	var c sourceChange
	if db.position%40 == 0 {
		c = db.nullKey()
	} else {
		c = db.changeOf(oneOf(db.dice, db.orders, db.orders, db.orders, db.lines, db.lines, db.visits))
	}
	c.position, c.at = db.position, time.Now().Truncate(time.Millisecond).Add(time.Duration(db.position%1000)*time.Microsecond)
	return []sourceChange{c}
}

// load gives nothing the second time.
func (db *database) load() (changes []sourceChange) {
	if db.loaded {
		return nil
	}
	db.loaded = true
	for _, t := range []*sourceTable{db.orders, db.lines} {
		for _, number := range slices.Sorted(maps.Keys(t.rows)) {
			changes = append(changes, sourceChange{table: t, op: change.Load, position: db.position, at: time.Now(), row: t.rows[number]})
		}
	}
	return changes
}

func (db *database) changeOf(t *sourceTable) sourceChange {
	oldest := db.position / changesPerKey
	number, other := oldest+db.IntN(keysInUse), oldest+db.IntN(keysInUse)
	if len(t.key) == 0 {
		number = len(t.rows)
	}
	old := t.rows[number]
	switch {
	case t == db.orders && db.truncates && db.chance(0.01):
		clear(t.rows)
		return sourceChange{table: t, op: change.Truncate}
	case old == nil:
		t.rows[number] = db.newRow(t, number)
		return sourceChange{table: t, op: change.Insert, row: t.rows[number]}
	case db.chance(0.25):
		delete(t.rows, number)
		return sourceChange{table: t, op: change.Delete, row: t.keyOf(number)}
	case t.rows[other] == nil && db.chance(0.5):
		return db.update(t, number, other)
	}
	return db.update(t, number, number)
}

// nullKey is of a table that is never truncated, so that nothing voids it.
func (db *database) nullKey() sourceChange {
	db.nullKeys++
	row := db.newRow(db.lines, 0)
	row["id"] = nil
	return sourceChange{table: db.lines, op: change.Insert, row: row}
}

func (db *database) update(t *sourceTable, from, to int) sourceChange {
	c := sourceChange{table: t, op: change.Update, row: db.newRow(t, to), keepsNote: db.chance(0.6)}
	if c.keepsNote {
		c.row["note"] = t.rows[from]["note"]
	}
	if from != to {
		c.oldKey = t.keyOf(from)
	}
	delete(t.rows, from)
	t.rows[to] = c.row
	return c
}
