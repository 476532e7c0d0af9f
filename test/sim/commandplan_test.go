package sim_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/sink"
	"s3-loader/test/fakeaws"
)

var commandSeeds = flag.Uint64("commands", 4, "run so many seeds with the operator's commands")

const (
	tablesMended  rule = "after a command's clean run, the tables have every record that it stands for"
	commandsAdd   rule = "no command writes to the archive, and no rewind or replay to the bad path"
	commandsClean rule = "a command that meets no fault succeeds"
)

// drawCommands adds the commands to a rough schedule with tables.
func drawCommands(seed uint64) schedule {
	s := drawSchedule(seed, features{tables: true, operator: seed%4 < 2, routed: seed%3 == 1})
	d := newDice(seed, 3)
	s.Commands = true
	s.clean = false // a worker cannot drain while a load has reserved its records
	s.Refusals = (s.Typed || s.Routed && !s.ChangesRule) && d.chance(0.7)
	if s.Weakness == writeOnlyRole {
		s.Weakness = ignoredConditions // load reads the archive
	}
	acts := []action{rewind, rewind}
	// Rewinds alone are held to more: the bad table then has each bad row just once.
	if seed%5 != 0 {
		acts = append(acts, loadArchive, loadArchive, replayPath, replayTable)
	}
	// Where tables come and go they lack records already, and a loss would make their catch-up ask.
	if !s.Operator {
		acts = append(acts, rollBack, rollBack, drop)
	}

	end := s.events[len(s.events)-1].at
	for range 2 + d.IntN(7) {
		e := event{at: d.between(end/5, end), do: oneOf(d, acts...)}
		for range oneOf(d, 1, 1, 2) {
			e.pick = d.IntN(1 + int(e.at.Seconds()))
			e.name = oneOf(d, "operator", mended)
			e.skew = oneOf(d, 0, 0, 30*time.Second, -30*time.Second)
			e.writes = oneOf(d, 0, 1+d.IntN(40))
			e.lasts = oneOf(d, 0, 0, 0, d.between(time.Second, 2*s.Lease))
			s.events = append(s.events, e)
		}
	}
	slices.SortStableFunc(s.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	return s
}

// mend runs each command once more, with no fault, and holds the tables to what it promises.
func (w *world) mend(events []event) {
	time.Sleep(3 * w.Lease)
	for _, stop := range w.commands.stops {
		stop()
	}
	w.commands.running.Wait()
	time.Sleep(3 * w.Lease) // for the last write to land
	w.stopProducing()
	// Commands crowd the tables, and a load that was killed stalls the workers. Either can make an earlier drain miss its deadline.
	w.network.inject(event{do: outage})

	// The last rewind must reach as far back as any hole.
	to := int(time.Since(w.began).Seconds())
	for _, e := range events {
		switch e.do {
		case rewind:
			to = min(to, e.pick)
		case rollBack, drop, loadArchive:
			to = 0
		}
	}
	from := w.began.Add(time.Duration(to) * time.Second)
	isCheckpointed := func(e *entry, _ lineID) bool {
		return !e.arrival.Before(from) && e.index < w.ledger.shards[e.shard].checkpointed
	}
	isArchived := func(_ *entry, id lineID) bool { return w.ledger.archived[id] }
	none := func(*entry, lineID) bool { return false }

	// A load comes first, since one that was killed stops a rewind. Each command's question is answered as its message says.
	overlaps := w.ledger.hasLoaded && w.runToQuestion(event{do: loadArchive}, isArchived, errOverlap) != nil
	lastRewind := event{do: rewind, pick: to}
	answers := map[error]action{sink.ErrInDoubt: forget}
	// A table that was made again has no reservation, so the stream can give it a part of a range that a load has begun in others.
	wasOvertaken := w.Routed && w.ledger.droppedSinceLoad
	if overlaps && (w.ledger.mayRepeatLines() || wasOvertaken) {
		answers[errReserved] = release
	}
	for {
		question := w.runToQuestion(lastRewind, isCheckpointed, slices.Collect(maps.Keys(answers))...)
		if question == nil {
			break
		}
		w.runCleanly(event{do: answers[question]}, none)
		delete(answers, question)
	}
	switch {
	case overlaps && (w.ChangesRule || w.ledger.mayRepeatLines()):
		// A range that two rules gave a table between them is whole under neither. And no rewind reaches a repeat beyond the checkpoints.
		w.runCleanly(event{do: loadArchive}, isArchived, errOverlap)
	case overlaps:
		// No rewind reaches an object that a slow worker has given the table only a part of.
		for waited := time.Duration(0); waited < 5*time.Minute && !w.ledger.isArchiveCheckpointed(); waited += w.Lease {
			time.Sleep(w.Lease)
		}
		w.runCleanly(event{do: loadArchive}, isArchived)
	}
	w.runCleanly(event{do: replayPath}, none, errMayBeLoaded)
	w.runCleanly(event{do: replayTable}, none, errMayBeLoaded)
	w.ledger.locked(func() { clear(w.ledger.lost) })
}

func (l *ledger) isArchiveCheckpointed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.archived {
		if id.index >= l.shards[id.shard].checkpointed {
			return false
		}
	}
	return true
}

// runCleanly runs a command to its end. Each record that was owed at its start must then have a row.
// The command may stop at one of the given questions instead.
func (w *world) runCleanly(e event, isOwed func(*entry, lineID) bool, questions ...error) {
	_ = w.runToQuestion(e, isOwed, questions...)
}

// runToQuestion is runCleanly that returns the question, if there was one.
func (w *world) runToQuestion(e event, isOwed func(*entry, lineID) bool, questions ...error) (asked error) {
	l := w.ledger
	var owed, refused []lineID
	l.locked(func() {
		for name, shard := range l.shards {
			for _, record := range shard.entries {
				for part := range record.copies {
					if id := (lineID{name, record.index, part}); isOwed(record, id) {
						owed = append(owed, id)
					} else if e.do == replayTable && l.mendable[id] && l.commits.rows[badTable][id] > 0 {
						refused = append(refused, id)
					}
				}
			}
		}
	})
	e.name = mended
	w.log.Info("EVENT at last " + e.String())
	err := <-w.command(e)
	for _, question := range questions {
		if errors.Is(err, question) {
			asked = question
		}
	}
	l.locked(func() {
		if asked != nil {
			l.tallies[fmt.Sprintf("%s: asked at last", e.do)]++
			return
		}
		if err != nil && !strings.Contains(err.Error(), "no object or folder has that name") {
			l.broken(commandsClean, "", "%s: %v", e.do, err)
		}
		for _, id := range owed {
			if l.commits.copies(id) == 0 && !l.isOnlyInBadPath(id) {
				l.broken(tablesMended, id.shard, "%s has no row after the last %s", id, e.do)
			}
		}
		for _, id := range refused {
			if l.commits.goodCopies(id) == 0 {
				l.broken(tablesMended, id.shard, "%s has only a bad row after the last %s", id, e.do)
			}
		}
	})
	return asked
}

// commandLedger is the part of the ledger that is about the commands.
type commandLedger struct {
	// rewoundTo is the earliest time that a rewind was asked for, or zero.
	rewoundTo time.Time
	// lost has the records whose rows a rollback or a drop has taken, until the last commands have run.
	lost map[lineID]bool
	// archived has the records in the good path, and mendable those of them that have no fault of their own.
	archived, mendable map[lineID]bool
	// inBadPath has the records that are bad for every destination, once the bad path has their rows.
	inBadPath map[lineID]bool
	// hasLoaded says that a load of the archive has begun, and droppedSinceLoad that a table was dropped after that.
	hasLoaded, droppedSinceLoad bool
	// hasReleased says that the operator has given up reserved ranges, of which some lines may have been loaded.
	hasReleased bool
}

func newCommandLedger() commandLedger {
	return commandLedger{lost: map[lineID]bool{}, archived: map[lineID]bool{}, mendable: map[lineID]bool{}, inBadPath: map[lineID]bool{}}
}

func (l *ledger) allowFrom(from time.Time) {
	l.locked(func() {
		if l.rewoundTo.IsZero() || from.Before(l.rewoundTo) {
			l.rewoundTo = from
		}
	})
}

// mayRepeatLines reports whether a new appName has archived records again, or any owner so far has stored objects at least once.
func (l *ledger) mayRepeatLines() bool {
	if l.repeatsUnder(goodFolder+"/") > 0 {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, shard := range l.shards {
		if shard.hadUnawareOwner {
			return true
		}
	}
	return !l.isExactlyOnce()
}

// isRewound reports whether a table may have a record although it is from before the initial position.
func (l *ledger) isRewound(id lineID) bool {
	return !l.rewoundTo.IsZero() && !l.shards[id.shard].entries[id.index].arrival.Before(l.rewoundTo)
}

// mayLeave reports whether a commit may take a record's row away.
func (l *ledger) mayLeave(process string, id lineID) bool {
	if !isCommand(process) || !strings.HasSuffix(process, "-roll") {
		return false
	}
	l.lost[id] = true
	l.tallies["rows lost"]++
	return true
}

func (l *ledger) dropped(table string) {
	l.droppedSinceLoad = l.hasLoaded
	for id := range l.commits.rows[table] {
		l.lost[id] = true
		l.tallies["rows lost"]++
	}
	delete(l.commits.rows, table)
}

// isOnlyInBadPath reports whether the bad table may lack a record's row. A load gives a table the archive's
// whole ranges, which then count as read although the archive lacks their bad records.
func (l *ledger) isOnlyInBadPath(id lineID) bool { return l.hasLoaded && l.inBadPath[id] }

// withoutExcused leaves out the bad rows that a record may have beside another row.
func (l *ledger) withoutExcused(id lineID, tables []string) []string {
	good := slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return table == badTable })
	badRows := len(tables) - len(good)
	if l.hasLoaded && l.archived[id] {
		badRows = min(badRows, 1) // a load gives a line that the table rejects a bad row of its own
	}
	if l.hasReleased && l.archived[id] && len(good) == 2 && good[0] == good[1] {
		good = good[:1]
	}
	if l.isRefused(id) && len(good) > 0 {
		badRows = max(badRows-1, 0) // a mended command has loaded it
	}
	return append(good, slices.Repeat([]string{badTable}, badRows)...)
}

// noteObject follows what the archive has. It reports whether the object is a command's, which has no lease to be judged by.
func (l *ledger) noteObject(object fakeaws.Object, lines []storedLine) (byCommand bool) {
	isGood := strings.HasPrefix(object.Key, goodFolder+"/")
	if isCommand(object.Caller) {
		if isGood || !strings.HasSuffix(object.Caller, "-load") {
			l.broken(commandsAdd, "", "%s stores %s", object.Caller, object.Key)
		}
		return true
	}
	for _, line := range lines {
		if isGood {
			l.archived[line.lineID] = true
			l.mendable[line.lineID] = l.isRefused(line.lineID) && !line.unfit
		} else if !line.tableOnly {
			l.inBadPath[line.lineID] = true
		}
	}
	return false
}

func runCommands(t *testing.T, s schedule) outcome {
	var with sabotage
	if s.Refusals {
		with.settings = refuseSome
	}
	return simulate(t, s, with, func(w *world) {
		w.play(s.events)
		w.mend(s.events)
	})
}

func TestCommands(t *testing.T) {
	eachSeed(t, *commandSeeds, func(t *testing.T, seed uint64) map[string]int {
		s := drawCommands(seed)
		o := runCommands(t, s)
		if len(o.violations) > 0 {
			t.Errorf("replay with: go test ./test/sim -run 'TestCommands$' -count 20 -failfast -seed %d\n%s\n%s", seed, s, o.explain())
		}
		return o.counts
	})
}
