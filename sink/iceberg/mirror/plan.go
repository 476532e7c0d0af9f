package mirror

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/apache/iceberg-go/table"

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
	// judgesAll says that merged changes are read in another way than before, so they too can give bad rows.
	judgesAll bool
	// declared has the types that the changes give, in the order in which they name the columns.
	declared declarations
	// refused are the truncates and reloads that cannot be honoured.
	refused []Rejection
	turn    *turn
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
	if p.isAhead, err = m.isAhead(ctx, p.before, log); err != nil {
		return nil, err
	}
	p.next = p.before
	p.history = log.historyOf(m.source.String(), p.findCursor(log))
	p.next.Mode = m.opts.Mode
	p.next.Reading = hashOf(fmt.Sprint(m.override.PartialImages, m.override.ColumnTypes, m.opts.TimeZone))
	p.next.Log, p.next.Cursor, p.next.LogSnapshot = log.id(), log.head().SequenceNumber, log.head().SnapshotID
	return p, nil
}

// findCursor gives the sequence number up to which the log at hand is merged. It notes any damage to the log.
func (p *plan) findCursor(log *changeLog) int64 {
	if p.isAhead {
		return p.before.Cursor
	}
	cursor := log.stillMerged(p.before.Cursor, p.before.LogSnapshot)
	if cursor != p.before.Cursor || log.wasEdited() {
		p.next.LogWasEdited = true
	}
	switch {
	case p.before.Log != log.id() && p.before.Log != "":
		// The log was replaced. Whatever the old one had is gone, merged or not.
		const aboveAll = "~"
		p.gone = trimmed{Sequence: math.MaxInt64, Sent: later(p.gone.Sent, p.before.Merged), Version: aboveAll}
		return 0
	case p.quiet.holdsIn(log) && p.quiet.log == p.before.Log && p.quiet.cursor == p.before.Cursor:
		return p.quiet.through
	}
	return cursor
}

// isAhead tells a mirror that is ahead of the snapshot at hand from one whose log has been restored to an earlier state.
func (m *mirror) isAhead(ctx context.Context, s state, log *changeLog) (bool, error) {
	if s.Log != log.id() || s.Cursor <= log.table.Metadata().LastSequenceNumber() {
		return false, nil
	}
	now, err := m.catalog.LoadTable(ctx, m.opts.Log)
	return err == nil && s.Cursor <= now.Metadata().LastSequenceNumber(), err
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// hasWork is false if neither the log, the mirror nor the settings have changed.
func (p *plan) hasWork() bool {
	settingsChanged := p.next.Mode != p.before.Mode || p.next.Reading != p.before.Reading ||
		!sameKey(p.keyOf(p.before), p.before.Key) || p.hasNewReloadedAt()
	if _, isNoted := p.history.log.noteOn(p.source.String(), p.name); !isNoted {
		return true
	}
	return settingsChanged || p.found != intact || p.history.hasNewFiles() || p.gone.Sequence > p.before.Cursor
}

// isReloaded reports whether the merge starts the table afresh.
func (p *plan) isReloaded() bool { return !p.next.Reloaded.Equal(p.before.Reloaded) }

// mayRebuild reports whether the log is sure to give the rows that the mirror has.
func (p *plan) mayRebuild() bool {
	return p.next.cover(p.gone) && p.found == intact && !p.next.LogWasEdited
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
	if err := p.takeReloadedAt(); err != nil {
		return err
	}
	if err := p.readDefinitions(ctx, selection{fresh: true}); err != nil {
		return err
	}
	p.rebuilds = p.whyRebuild()
	// A reload that is found on the way voids what was read before it, so the reading is repeated.
	for p.rebuilds != "" {
		reloaded := p.next.Reloaded
		p.declared = declarations{}
		if err := p.readDefinitions(ctx, selection{fresh: true, merged: true}); err != nil {
			return err
		}
		if reloaded.Equal(p.next.Reloaded) {
			break
		}
	}
	if p.isReloaded() {
		p.next.LogWasEdited = p.history.log.wasEdited()
	}
	p.judgesAll = p.rebuilds != "" && p.next.Reading != p.before.Reading
	p.next.Key = p.keyOf(p.next)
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
	case p.isReloaded():
		return "its source is being loaded again"
	case p.next.Truncated != p.before.Truncated:
		return "its source was truncated"
	case !sameKey(p.keyOf(p.next), p.before.Key):
		return "its key has changed"
	case p.next.Reading != p.before.Reading && p.mayRebuild():
		return "its settings have changed"
	}
	return ""
}

func (p *plan) whyStuck() error {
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
	case p.hashingChanged():
		return &fault.Mistake{
			Problem: "records.hash or records.hashKey has changed for the table's key, so changes would not find their rows",
			Remedy:  "undo that, or " + reloadRemedy,
		}
	}
	return nil
}

// pending picks the changes that the merge applies, and those that a truncate has voided.
func (p *plan) pending(parts ...part) selection {
	return selection{fresh: true, merged: p.rebuilds != "", sentFrom: p.next.Reloaded, parts: parts}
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
