package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg/scan"
)

// reloadRemedy mends any mirror.
const reloadRemedy = "reload the table: in DMS, reload it in the task; otherwise set reloadedAt in output.mirror.tables " +
	"to the present time, and then take a new snapshot or export"

// plan is what one merge is to do. Making it changes nothing.
type plan struct {
	*mirror
	history *history
	// table is nil until the mirror is created.
	table *table.Table
	files []*scan.File
	// before is the mirror's state, and next is the state that the merge will commit.
	before, next state
	found        finding
	gone         trimmed
	// isAhead says that another merger has merged a later snapshot of the log than the one at hand.
	isAhead bool

	// rebuilds says why all rows are replaced by what the log has above the floors. It is empty for an ordinary merge.
	rebuilds string
	// infers says that the rows are read once more beforehand, to find columns that no change declares.
	infers bool
	// declared has the types that the changes give, in the order in which they name the columns.
	declared declarations
	// tooLate are the truncates and reloads that the log can no longer honour.
	tooLate []Rejection
}

// newPlan reads only metadata.
func (m *mirror) newPlan(ctx context.Context, log *changeLog) (p *plan, err error) {
	p = &plan{mirror: m, found: broken}
	if p.table, err = m.find(ctx, log); err != nil {
		return nil, err
	}
	if p.table != nil {
		p.before, p.found = stateOf(p.table)
	}
	if p.gone, err = trimmedIn(log.table, m.source.String()); err != nil {
		return nil, err
	}
	cursor := log.stillMerged(p.before.Cursor, p.before.LogSnapshot)
	if p.before.Log != log.id() && p.before.Log != "" {
		// The log was replaced. Whatever the old one had is gone, merged or not.
		cursor = 0
		p.gone = trimmed{Sequence: math.MaxInt64, Sent: later(p.gone.Sent, p.before.Merged), Version: "~"}
	}
	if m.quiet.holdsIn(log) && m.quiet.log == p.before.Log && m.quiet.cursor == p.before.Cursor {
		cursor = m.quiet.through
	}
	p.history = log.historyOf(m.source.String(), cursor)
	p.isAhead = p.before.Log == log.id() && p.before.Cursor > log.table.Metadata().LastSequenceNumber()
	p.next = p.before
	p.next.Mode = m.opts.Mode
	p.next.Log, p.next.Cursor, p.next.LogSnapshot = log.id(), log.head().SequenceNumber, log.head().SnapshotID
	return p, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// hasWork is false if neither the log, the mirror nor the settings have changed.
func (p *plan) hasWork() bool {
	return p.found != intact || p.history.hasNewFiles() || p.gone.Sequence > p.before.Cursor || p.next.Mode != p.before.Mode ||
		p.override.ReloadedAt.After(p.before.Reloaded) || !sameKey(p.keyOf(p.before), p.before.Key)
}

// complete reads what concerns the whole table, and decides whether to rebuild it. It fails if the mirror is stuck.
func (p *plan) complete(ctx context.Context) (err error) {
	if p.table != nil {
		if p.files, err = new(scan.Lister).List(ctx, p.table); err != nil {
			return err
		}
	}
	if err := p.checkRows(ctx); err != nil {
		return err
	}
	p.raiseReload(p.override.ReloadedAt)
	if err := p.readDefinitions(ctx, selection{fresh: true}); err != nil {
		return err
	}
	p.rebuilds = p.whyRebuild()
	// A reload that is found on the way voids what was read before it, so the reading is repeated.
	for p.rebuilds != "" {
		reloaded := p.next.Reloaded
		if err := p.readDefinitions(ctx, selection{fresh: true, merged: true}); err != nil {
			return err
		}
		if reloaded.Equal(p.next.Reloaded) {
			break
		}
	}
	p.next.Key = p.keyOf(p.next)
	p.next.Hashing = p.hashingOf(p.next.Key)
	return p.whyStuck()
}

// checkRows settles what the mirror's metadata left open.
func (p *plan) checkRows(ctx context.Context) (err error) {
	if p.found != edited && p.found != unproven {
		return nil
	}
	p.next.Checksum, err = checksumRows(ctx, p.table, p.files)
	if p.found == unproven && p.next.Checksum != p.before.Checksum {
		p.found = broken
	}
	return err
}

func (p *plan) whyRebuild() string {
	switch {
	case p.before.Log == "":
		return "it is new, or was dropped"
	case p.found == broken:
		return "its rows are not those of any merge that it still knows"
	case p.before.Log != p.next.Log:
		return "the change log was replaced"
	case p.gone.Sequence > p.before.Cursor:
		return "it was rolled back"
	case p.next.Reloaded.After(p.before.Reloaded):
		return "its source is being loaded again"
	case p.next.Truncated != p.before.Truncated:
		return "its source was truncated"
	case !sameKey(p.keyOf(p.next), p.before.Key):
		return "its key has changed"
	}
	return ""
}

func (p *plan) whyStuck() error {
	isReloaded := p.next.Reloaded.After(p.before.Reloaded)
	switch {
	case p.rebuilds != "" && !p.next.cover(p.gone):
		return &fault.Mistake{
			Problem: fmt.Sprintf("the mirror must be rebuilt, as %s, but the change log lacks changes that were sent up to %s",
				p.rebuilds, p.gone.Sent.Format(time.RFC3339)),
			Remedy: reloadRemedy,
		}
	case p.next.Key == nil:
		return &fault.Mistake{
			Problem: "the mirror waits, as no change has said what the table's key is",
			Remedy: "set key in output.mirror.tables; or for DMS set IncludeControlDetails and reload the table, " +
				"and for Debezium send each change's key as its partition key",
		}
	case p.before.Log != "" && p.next.Hashing != p.before.Hashing && sameKey(p.next.Key, p.before.Key) && !isReloaded:
		return &fault.Mistake{
			Problem: "records.hash or records.hashKey has changed for the table's key, so changes would not find their rows",
			Remedy:  "undo that, or " + reloadRemedy,
		}
	}
	return nil
}

// keyOf is nil if the key is not known yet, and empty if there is none.
func (p *plan) keyOf(s state) []string {
	if p.override.Key != nil {
		return p.override.Key
	}
	return s.SourceKey
}

func sameKey(a, b []string) bool {
	return (a == nil) == (b == nil) && slices.Equal(normalKey(a), normalKey(b))
}

func normalKey(key []string) (normal []string) {
	for _, name := range key {
		normal = append(normal, strings.ToLower(name))
	}
	slices.Sort(normal)
	return normal
}

func (p *plan) hashingOf(key []string) string {
	hashed := slices.DeleteFunc(slices.Clone(key), func(name string) bool { return !p.opts.IsHashed(name) })
	if len(hashed) == 0 {
		return ""
	}
	return hashOf(append(normalKey(hashed), p.opts.HashKey)...)
}

// pending picks the changes that the merge applies, and those that a truncate has voided.
func (p *plan) pending(parts ...part) selection {
	return selection{fresh: true, merged: p.rebuilds != "", sentFrom: p.next.Reloaded, parts: parts}
}

// readDefinitions takes in the keys, types, truncates and reloads.
func (p *plan) readDefinitions(ctx context.Context, pick selection) error {
	pick.sentFrom = p.next.Reloaded
	pick.parts = []part{keyPart, typesPart}
	var lastKey, lastTypes []byte
	var key []string
	hasFloors := false
	err := p.history.each(ctx, pick, func(e *event) error {
		hasFloors = hasFloors || !e.op().HasRow() && e.op() != change.Define
		if types := e.parts[typesPart]; types != nil && !bytes.Equal(types, lastTypes) {
			lastTypes = append(lastTypes[:0], types...)
			p.declared.add(types, p.opts.MaxColumns)
		}
		named := e.parts[keyPart]
		if named == nil || e.number(sentPart) <= p.next.KeySent.UnixMicro() {
			return nil
		}
		if !bytes.Equal(named, lastKey) {
			lastKey, key = append(lastKey[:0], named...), nil
			_ = json.Unmarshal(named, &key) // what is no list of names says nothing
		}
		if key != nil {
			p.next.SourceKey, p.next.KeySent = key, e.time(sentPart)
		}
		return nil
	})
	if err != nil || !hasFloors {
		return err
	}
	return p.readFloors(ctx, pick)
}

func (p *plan) readFloors(ctx context.Context, pick selection) error {
	pick.parts = originParts
	p.tooLate = nil
	return p.history.each(ctx, pick, func(e *event) error {
		raised := p.next.floors
		switch sent := e.time(sentPart); {
		case e.op() == change.Reload && sent.After(raised.Reloaded):
			raised = floors{Reloaded: sent}
		case e.op() == change.Truncate && !sent.Before(raised.Reloaded) && string(e.version()) > raised.Truncated:
			raised.Truncated, raised.TruncateTime, raised.TruncateSent = string(e.version()), e.time(timePart), sent
		default:
			return nil
		}
		switch {
		case raised.cover(p.gone):
			p.next.floors = raised
		case e.is(fresh):
			p.tooLate = append(p.tooLate, e.rejection(p.source, badrow.CauseTooLate, badrow.WholeRecord, tooLate))
		}
		return nil
	})
}

func (p *plan) raiseReload(to time.Time) {
	if to.After(p.next.Reloaded) {
		p.next.floors = floors{Reloaded: to}
	}
}

// highestGone is the highest version that has left the log and is not void.
func (p *plan) highestGone() string {
	if p.gone.Sent.Before(p.next.Reloaded) {
		return ""
	}
	return p.gone.Version
}

// quiet remembers that the log had nothing for a mirror up to some snapshot. That is not worth a commit,
// but without it an idle mirror's cursor would fall behind the snapshots that the log keeps.
type quiet struct {
	log                      string
	cursor, through, logHead int64
}

func quietAt(log *changeLog, cursor int64) quiet {
	return quiet{log: log.id(), cursor: cursor, through: log.head().SequenceNumber, logHead: log.head().SnapshotID}
}

func (q quiet) holdsIn(log *changeLog) bool {
	return q.log == log.id() && log.stillMerged(q.through, q.logHead) == q.through
}
