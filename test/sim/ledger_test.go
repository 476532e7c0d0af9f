package sim_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/loader"
	"s3-loader/test/fakeaws"
)

// rule is one thing that every run must keep to.
type rule string

const (
	checkpointFollowsStorage rule = "a checkpoint passes only stored records"
	checkpointAdvances       rule = "a checkpoint never moves back"
	nothingLost              rule = "every record is stored"
	nothingExtra             rule = "nothing is stored from before the initial position, or that was not put"
	recordsStayWhole         rule = "a Kinesis record is never split between batches"
	orderKept                rule = "a shard's records keep their order in an object"
	parentsFirst             rule = "a child is read only after its parents are finished"
	noNeedlessDuplicate      rule = "only a crash repeats records, and only those not checkpointed"
	fleetSettles             rule = "the fleet ends evenly balanced"
	stopsCleanly             rule = "a worker runs until it is stopped, and then drains in time"
	noLeak                   rule = "no goroutine outlives its worker"

	linesOnce      rule = "where the role and the store allow, no line is stored twice"
	labelsTrue     rule = "an object's label says which records its lines are of"
	labelsAddUp    rule = "stretches that overlap have each line of their records once"
	stretchesChain rule = "each stretch says where the one before it ended"
	positionsWhole rule = "a table's positions have no hole"

	checkpointFollowsCommit rule = "a checkpoint passes only committed rows"
	rowsOnce                rule = "every record is in exactly one table, exactly once"
	routedByValue           rule = "a record is only in the folder and the table of its values"
	valuesKept              rule = "an inferred table keeps every value, and a price in its one column"
	noFalseRollback         rule = "no rollback is seen where there was none"
	intrudersRefused        rule = "another deployment with the same appName gets no lease"

	mirrorsEqual   rule = "every mirror ends equal to its source table"
	deletesFitMode rule = "a mirror has no equality deletes, and in the mode rewrite no deletes at all"
	rejectedOnce   rule = "a change that no mirror can apply has its bad row, once in the bad table"
)

type violation struct {
	rule   rule
	shard  string // may be empty
	detail string
}

func (v violation) String() string {
	return fmt.Sprintf("broken: %s: %s %s", v.rule, v.shard, v.detail)
}

// ledger knows what was put and what is stored, and judges each write as it lands. It sees only
// what the services see, and the batches that the sinks are given.
type ledger struct {
	settings
	log *zap.Logger

	mu sync.Mutex // guards the fields below
	// Records before earliest must not be loaded, and those from due on must. They differ only for
	// LATEST, which is pinned at some moment between the first start and the first row.
	earliest, due time.Time
	shards        map[string]*shardLedger
	bySequence    map[string]*entry
	objects       map[string][]byte
	commits       commits
	unzip         gzip.Reader
	violations    []violation
	removedRows   int
	// progress counts the steps that bring the end nearer: a checkpoint that moves on, or a table that grows.
	progress int
	// hasTables says which processes load the tables. tablesDue is when one first took a lease.
	hasTables map[string]bool
	tablesDue time.Time
	// tablesBegun says that a lease row shows a record stored in the good table.
	tablesBegun bool
	// isUnaware says which processes know no intents.
	isUnaware map[string]bool
	// rejections has the process behind each copy of a bad row that only a table gives.
	rejections map[lineID][]string
	labelled   []labelled
	commandLedger
	// tallies go into the run's counts.
	tallies map[string]int
}

// shardEnd stands for SHARD_END among counts of records.
const shardEnd = math.MaxInt

type shardLedger struct {
	parents  []string
	closedAt time.Time
	entries  []*entry
	// checkpointed is how many records the highest checkpoint so far has passed.
	checkpointed int
	// writer last moved the row's counter, and did not release it.
	writer          string
	tenures         []tenure
	hadUnawareOwner bool
}

// tenure is a process's unbroken hold on a row, from a checkpoint that had passed so many records.
type tenure struct {
	process string
	from    int
}

// entry is one Kinesis record.
type entry struct {
	shard    string
	index    int
	sequence string
	arrival  time.Time
	// exposed says that a loader with no intents held the shard before the record was checkpointed.
	exposed bool
	// copies has, for each user record, the process behind every object that holds it.
	copies [][]string
}

func (e *entry) stored() bool {
	return !slices.ContainsFunc(e.copies, func(by []string) bool { return len(by) == 0 })
}

func newLedger(s settings, log *zap.Logger) *ledger {
	l := &ledger{
		settings: s, log: log, shards: map[string]*shardLedger{}, bySequence: map[string]*entry{}, objects: map[string][]byte{}, commits: newCommits(),
		hasTables: map[string]bool{}, tallies: map[string]int{}, isUnaware: map[string]bool{}, rejections: map[lineID][]string{},
	}
	l.commandLedger = newCommandLedger()
	switch s.Position {
	case checkpoint.AtTimestamp:
		l.earliest = time.Now().Add(s.Timestamp)
		l.due = l.earliest
	case checkpoint.Latest:
		l.earliest = time.Now().AddDate(1, 0, 0)
		l.due = l.earliest
	}
	return l
}

func (l *ledger) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// report is for callers that do not hold the lock.
func (l *ledger) report(r rule, shard, format string, args ...any) {
	l.locked(func() { l.broken(r, shard, format, args...) })
}

func (l *ledger) broken(r rule, shard, format string, args ...any) {
	if slices.ContainsFunc(l.violations, func(v violation) bool { return v.rule == r }) {
		return // the first is the cause
	}
	v := violation{r, shard, fmt.Sprintf(format, args...)}
	l.violations = append(l.violations, v)
	l.log.Error(v.String())
}

func (l *ledger) shard(id string) *shardLedger {
	if l.shards[id] == nil {
		l.shards[id] = &shardLedger{}
	}
	return l.shards[id]
}

func (l *ledger) put(stream *fakeaws.Stream, d dice, id string) (sequence string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	data, parts := drawRecord(d, l.settings, id, len(l.shard(id).entries))
	record := stream.PutTo(id, data)
	l.enter(record, parts)
	return record.Sequence
}

func (l *ledger) enter(record fakeaws.Record, parts int) {
	shard := l.shard(record.Shard)
	e := &entry{shard: record.Shard, index: len(shard.entries), sequence: record.Sequence, arrival: record.Arrival, copies: make([][]string, parts)}
	shard.entries, l.bySequence[record.Sequence] = append(shard.entries, e), e
}

// reshard closes the parents in one step with the change that makes their children.
func (l *ledger) reshard(parents []string, change func() (children []string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	children := change()
	for _, id := range children {
		l.shard(id).parents = parents
	}
	for _, id := range parents {
		l.shard(id).closedAt = time.Now()
	}
	l.log.Info("resharded", zap.Strings("parents", parents), zap.Strings("children", children))
}

func (l *ledger) processStarted(p *process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isUnaware[p.id] = p.version == unaware
	l.hasTables[p.id] = len(p.tables()) > 0
	if l.hasTables[p.id] {
		l.forgetDeployThatStoredNothing()
	}
	// Kinesis tells its time in whole seconds.
	if now := time.Now().Truncate(time.Second); l.Position == checkpoint.Latest && now.Before(l.earliest) {
		l.earliest = now
	}
}

// opened judges a call that begins to read a shard.
func (l *ledger) opened(process, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, parentID := range l.shard(id).parents {
		parent := l.shard(parentID)
		skipped := l.Position == checkpoint.Latest && !parent.closedAt.After(l.due)
		if parent.checkpointed != shardEnd && !skipped && !isCommand(process) {
			l.broken(parentsFirst, id, "is opened by %s before %s has SHARD_END", process, parentID)
		}
	}
}

// written judges a change to a lease row.
func (l *ledger) written(w fakeaws.Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Position == checkpoint.Latest && time.Now().Before(l.due) {
		l.due = time.Now()
	}
	l.trace(w)
	l.judgeWriter(w)
	shard := l.shard(w.Key)
	if w.New == nil {
		if l.removedRows++; shard.checkpointed != shardEnd {
			l.broken(checkpointAdvances, w.Key, "has its row removed by %s before SHARD_END", w.Caller)
		}
		return
	}

	if l.isUnaware[w.Caller] && w.Old != nil {
		shard.expose()
	}
	passed := l.passedBy(w)
	if passed < shard.checkpointed {
		l.broken(checkpointAdvances, w.Key, "is moved back to %s by %s", w.New.Text("checkpoint"), w.Caller)
	}
	if passed > shard.checkpointed {
		for _, e := range shard.entries[shard.checkpointed:min(passed, len(shard.entries))] {
			if l.missing(e) {
				l.broken(checkpointFollowsStorage, w.Key, "is checkpointed by %s past record %d", w.Caller, e.index)
			}
			if l.hasTables[w.Caller] && l.uncommitted(e) {
				l.broken(checkpointFollowsCommit, w.Key, "is checkpointed by %s past record %d", w.Caller, e.index)
			}
		}
		shard.checkpointed = passed
		l.progress++
	}

	if w.Old != nil && w.Old.Text("leaseCounter") != w.New.Text("leaseCounter") {
		if shard.writer != w.Caller {
			shard.writer, shard.tenures = w.Caller, append(shard.tenures, tenure{w.Caller, passed})
		} else if w.Old.Text("ownerToken") != w.New.Text("ownerToken") {
			shard.writer = ""
		}
	}
}

// passedBy counts the records that a row's new checkpoint has passed.
func (l *ledger) passedBy(w fakeaws.Write) int {
	switch value := w.New.Text("checkpoint"); value {
	case checkpoint.TrimHorizon, checkpoint.Latest, checkpoint.AtTimestamp:
	case checkpoint.ShardEnd:
		if !l.shard(w.Key).closedAt.IsZero() {
			return shardEnd
		}
		l.broken(checkpointFollowsStorage, w.Key, "is open, and is given SHARD_END by %s", w.Caller)
	default:
		e, sub := l.bySequence[value], w.New.Text("checkpointSubSequenceNumber")
		if e != nil && e.shard == w.Key && sub == strconv.Itoa(len(e.copies)-1) {
			return e.index + 1
		}
		l.broken(recordsStayWhole, w.Key, "is checkpointed by %s at %s.%s, which ends none of its records", w.Caller, value, sub)
	}
	return 0
}

// trace logs every write but a plain renewal.
func (l *ledger) trace(w fakeaws.Write) {
	changed := func(name string) bool { return w.Old.Text(name) != w.New.Text(name) }
	if !changed("checkpoint") && !changed("ownerToken") && !changed("claimToken") {
		return
	}
	at := w.New.Text("checkpoint")
	if e := l.bySequence[at]; e != nil {
		at = strconv.Itoa(e.index)
	}
	l.log.Sugar().Infof("%s wrote %s: owner %q, claimant %q, counter %s, checkpoint %s",
		w.Caller, w.Key, w.New.Text("leaseOwner"), w.New.Text("claimOwner"), w.New.Text("leaseCounter"), cmp.Or(at, "none"))
}

// missing is about the archive, which a run with mirrors lacks.
func (l *ledger) missing(e *entry) bool {
	return !l.hasMirrors() && !e.arrival.Before(l.due) && !e.stored()
}

// batched judges a batch that has been stored.
func (l *ledger) batched(process string, batch *batching.Batch) {
	isCompleting := func(mark batching.Mark) bool { return mark.StoredEarlier > 0 }
	good, bad := batch.Parts[loader.ObjectsPart], batch.Parts[loader.BadPathPart]
	if l.hasMirrors() || slices.ContainsFunc(slices.Concat(good.Marks, bad.Marks), isCompleting) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	parts := map[*entry]int{}
	for _, object := range slices.Concat(good.Objects, bad.Objects) {
		lines, err := readLines(&l.unzip, object.Open())
		if err != nil {
			l.broken(nothingExtra, "", "in a batch of %s: %v", process, err)
		}
		for _, id := range recordsIn(lines) {
			parts[l.shards[id.shard].entries[id.index]]++
		}
	}
	for e, count := range parts {
		if count%len(e.copies) != 0 {
			l.broken(recordsStayWhole, e.shard, "record %d has %d of its %d parts in a batch of %s", e.index, count, len(e.copies), process)
		}
	}
}

// stored judges an object.
func (l *ledger) stored(object fakeaws.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if strings.Contains(object.Key, "/_check") {
		return
	}
	if earlier, found := l.objects[object.Key]; found && !isFence(earlier) {
		if !bytes.Equal(earlier, object.Body) {
			l.broken(nothingLost, "", "%s is overwritten with other records by %s", object.Key, object.Caller)
		}
		return
	}
	if l.objects[object.Key] = object.Body; strings.HasPrefix(object.Key, lakeFolder) || l.hasMirrors() {
		return // a table's file counts once it is committed, and the mirrors' bad rows at the end
	}
	lines, err := readLines(&l.unzip, bytes.NewReader(object.Body))
	if err != nil {
		l.broken(nothingExtra, "", "in %s: %v", object.Key, err)
	}
	if l.noteObject(object, lines) {
		return
	}
	ids := recordsIn(lines)

	l.judgeLabel(object, lines)
	l.judgeFolder(object.Key, ids)

	last := map[string]lineID{}
	for _, id := range ids {
		if before, found := last[id.shard]; found && cmp.Or(cmp.Compare(id.index, before.index), cmp.Compare(id.part, before.part)) <= 0 {
			l.broken(orderKept, id.shard, "has %s after %s in an object of %s", id, before, object.Caller)
		}
		last[id.shard] = id
		l.count(id, object.Caller)
	}
	for shard, id := range last {
		l.log.Sugar().Infof("%s stored %s up to record %d", object.Caller, shard, id.index)
	}
}

// count allows a process one copy of a record for each tenure that it began short of that record.
func (l *ledger) count(id lineID, process string) {
	shard := l.shards[id.shard]
	e := shard.entries[id.index]
	if e.arrival.Before(l.earliest) {
		l.broken(nothingExtra, id.shard, "record %d is stored by %s", id.index, process)
	}
	e.copies[id.part] = append(e.copies[id.part], process)
	l.judgeCopies(id, e.copies[id.part])

	allowed := 0
	for _, t := range shard.tenures {
		if t.process == process && t.from <= id.index {
			allowed++
		}
	}
	for _, by := range e.copies[id.part] {
		if by == process {
			allowed--
		}
	}
	if allowed < 0 {
		l.broken(noNeedlessDuplicate, id.shard, "record %d is stored by %v, though the tenures are %v", id.index, e.copies[id.part], shard.tenures)
	}
}

// audit accounts for every record once the fleet has stopped. Of all the copies of a record, at
// most one may come from a process that has no excuse.
func (l *ledger) audit(excused map[string]bool) (records, duplicates int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, shard := range l.shards {
		for _, e := range shard.entries {
			if l.missing(e) {
				l.broken(nothingLost, id, "record %d is not", e.index)
			}
			for _, by := range e.copies {
				records, duplicates = records+min(len(by), 1), duplicates+max(len(by)-1, 0)
				if len(slices.DeleteFunc(slices.Clone(by), func(process string) bool { return excused[process] })) > 1 {
					l.broken(noNeedlessDuplicate, id, "record %d is stored by %v", e.index, by)
				}
			}
			if e.index >= shard.checkpointed && !e.arrival.Before(l.due) {
				l.broken(stopsCleanly, id, "record %d is not checkpointed at the end", e.index)
			}
		}
	}
	return records, duplicates
}
