// Package filelog keeps the list of the files that a table was loaded from. A file is known by the hash of its
// content, and its records count from 1.
//
// Files are too many for a position each in the table's properties, so the list is a second Iceberg table.
// A batch's ranges are first listed there under a new number, its ticket. The commit of the batch's rows then adds that
// ticket to the table's ledger. So that one commit decides, and an entry is void if the commit never came or was rolled back.
package filelog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/ledger"
)

// Kind says what an entry means. The list's ticket column holds it, or else a ticket.
type Kind int64

const (
	// Rejected marks a range that gave only bad rows.
	Rejected Kind = -1
	// Given marks a range that counts as loaded at once, whether or not its commit follows.
	Given Kind = 0
	// Ticketed marks a range that counts as loaded once the table has committed its ticket.
	Ticketed Kind = 1
)

// Range is a file's records in (after, last].
type Range struct {
	content     string
	after, last int64
	// path is what people know the file by. In an entry for one of a rule's tables, it is that table's name.
	path string
}

// Ranges gives the whole records in a set of a file's positions.
func Ranges(content, path string, positions stream.Set) (ranges []Range) {
	for _, in := range provenance.NumbersAt(positions) {
		ranges = append(ranges, Range{content, in[0] - 1, in[1], path})
	}
	return ranges
}

func (r Range) positions() stream.Interval { return provenance.Records(r.after, r.last) }

// entry is one row of the list.
type entry struct {
	Range
	// table is the UUID of the table that the records went to.
	table  string
	ticket int64
}

// File is what the list says of one file.
type File struct {
	Loaded, Rejected stream.Set
	// ByRule is what was listed for the table's rule, whether or not it had rows for this table.
	ByRule stream.Set
	// Notes are the paths, or other notes, of the entries that lie in Loaded, and of the rejected ones.
	Notes []string
	// InDoubt says that there is no telling whether the table has some of the other records.
	InDoubt bool
}

// Log is one list. It is safe for concurrent use.
type Log struct {
	catalog Catalog
	target  commit.Target

	turn *semaphore.Weighted // guards the fields below; held while the list is read
	// cached has the entries of the files last asked about, from the list with that UUID, up to that sequence number.
	cached         map[string][]entry
	cachedUUID     uuid.UUID
	cachedSequence int64
}

// New returns the list of the named table, and calls nothing yet.
func New(c Catalog, of table.Identifier, log *zap.Logger) *Log {
	id := slices.Clone(of)
	id[len(id)-1] += NameSuffix
	return &Log{catalog: c, target: commit.Target{Catalog: c, ID: id, Log: log}, turn: semaphore.NewWeighted(1)}
}

// ID names the list's own table.
func (l *Log) ID() table.Identifier { return l.target.ID }

func (l *Log) String() string { return strings.Join(l.ID(), ".") }

// Read says what a table has of some files. The list must have been opened after the table and its ledger were loaded,
// so that it has the entries of all their tickets. It leaves out a file that has no entry.
func (l *Log) Read(ctx context.Context, list, of *table.Table, account *ledger.Ledger, contents []string) (map[string]File, error) {
	held := ticketsIn(account, list)
	id := of.Metadata().TableUUID().String()
	files := map[string]File{}
	err := l.withEntries(ctx, list, contents, func() {
		for _, content := range contents {
			if len(l.cached[content]) == 0 {
				continue
			}
			own, ofRule := entriesOf(l.cached[content], id), entriesOf(l.cached[content], WholeRule)
			file := fileOf(own, held)
			file.ByRule = recordsOf(ofRule)
			// Only a rule's own entries have the notes of its tables' ranges.
			file.Notes = notesIn(file.Loaded, slices.Concat(own, ofRule))
			file.Rejected = file.Rejected.Plus(fileOf(ofRule, tickets{}).Rejected...)
			files[content] = file
		}
	})
	return files, err
}

func entriesOf(entries []entry, tableUUID string) (own []entry) {
	for _, e := range entries {
		if e.table == tableUUID {
			own = append(own, e)
		}
	}
	return own
}

func notesIn(loaded stream.Set, entries []entry) (notes []string) {
	for _, e := range entries {
		if Kind(e.ticket) == Rejected || loaded.Covers(e.positions()) {
			notes = append(notes, e.path)
		}
	}
	return notes
}

// tickets are those of one list that a table has committed, and those that it may have lost since.
type tickets struct{ committed, doubtful stream.Set }

func ticketsIn(account *ledger.Ledger, list *table.Table) tickets {
	return tickets{account.Loaded(TicketKey(list)), account.Doubtful(TicketKey(list))}
}

// fileOf takes the entries of one file and one table.
func fileOf(entries []entry, held tickets) File {
	var loaded, rejected, inDoubt []stream.Interval
	for _, e := range entries {
		records := e.positions()
		switch {
		case Kind(e.ticket) < Rejected:
		case Kind(e.ticket) == Rejected:
			rejected = append(rejected, records)
		case Kind(e.ticket) == Given || held.committed.Contains(ticketPosition(e.ticket)):
			loaded = append(loaded, records)
		case held.doubtful.Contains(ticketPosition(e.ticket)):
			inDoubt = append(inDoubt, records)
		}
	}
	file := File{Loaded: stream.Set{}.Plus(loaded...), Rejected: stream.Set{}.Plus(rejected...)}
	file.InDoubt = len(stream.Set{}.Plus(inDoubt...).Minus(file.Loaded)) > 0
	return file
}

// withEntries calls read while l.cached has the files' entries.
func (l *Log) withEntries(ctx context.Context, list *table.Table, contents []string, read func()) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	if err := l.refresh(ctx, list, contents); err != nil {
		return fmt.Errorf("read the list of files in table %s: %w", l, err)
	}
	read()
	return nil
}

// refresh reads the whole list for files that it has not been asked about, and otherwise only what is new.
func (l *Log) refresh(ctx context.Context, list *table.Table, contents []string) error {
	meta := list.Metadata()
	unknown := func(content string) bool {
		_, known := l.cached[content]
		return !known
	}
	if l.cachedUUID != meta.TableUUID() || slices.ContainsFunc(contents, unknown) {
		l.cached, l.cachedUUID, l.cachedSequence = make(map[string][]entry, len(contents)), meta.TableUUID(), 0
		for _, content := range contents {
			l.cached[content] = nil
		}
	}
	if l.cachedSequence >= meta.LastSequenceNumber() {
		return nil
	}
	err := eachEntry(ctx, list, l.cachedSequence, func(e entry) {
		if entries, wanted := l.cached[e.content]; wanted {
			e.content, e.table, e.path = strings.Clone(e.content), strings.Clone(e.table), strings.Clone(e.path)
			l.cached[e.content] = append(entries, e)
		}
	})
	l.cachedSequence = meta.LastSequenceNumber()
	if err != nil {
		l.cached = nil
	}
	return err
}

// Add makes one try at listing ranges, which are by their tables' UUIDs, provided that the list is still as it was loaded.
// If they are Ticketed, they share one ticket, and it returns what the commits of their rows must add to the ledgers.
func (l *Log) Add(ctx context.Context, list *table.Table, kind Kind, ranges map[string][]Range, now time.Time) (ledger.Stretches, error) {
	var entries []entry
	for id, ofTable := range ranges {
		for _, r := range ofTable {
			entries = append(entries, entry{r, id, int64(kind)})
		}
	}
	if len(entries) == 0 {
		return nil, nil
	}
	var toCommit ledger.Stretches
	var properties map[string]string
	if kind == Ticketed {
		last, _ := lastTicket(list) // Open has checked it
		for i := range entries {
			entries[i].ticket = last + 1
		}
		toCommit = ledger.Stretches{TicketKey(list): {{After: ticketPosition(last), Last: ticketPosition(last + 1)}}}
		properties = map[string]string{lastTicketProperty: strconv.FormatInt(last+1, 10)}
	}
	if err := l.appendEntries(ctx, list, entries, properties, now); err != nil {
		return nil, fmt.Errorf("list files in table %s: %w", l, err)
	}
	return toCommit, nil
}

// TicketKey is where a table's ledger holds the tickets of a list.
func TicketKey(list *table.Table) ledger.Key {
	return ledger.TicketKey(list.Metadata().TableUUID().String())
}

// ticketPosition is how the ledger holds a ticket. Tickets run in sequence, so they make one
// range there, and one more for each commit that never came.
func ticketPosition(ticket int64) stream.Position {
	return stream.Position{Sequence: strconv.FormatInt(ticket, 10)}
}
