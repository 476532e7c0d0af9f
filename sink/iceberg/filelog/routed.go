package filelog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/ledger"
)

// The tables of one routing rule share a list, which also says what those tables are.

// tablePrefix begins the property of each table in a rule's list.
const tablePrefix = catalog.PropertyPrefix + "table."

// These stand in for a table's UUID.
const (
	// WholeRule marks an entry that is about all the tables of a rule.
	WholeRule = ""
	// StillOwed marks an entry for a table that may lack the range, and that the load could not give it to.
	StillOwed = "owed"
)

// Member is one of a rule's tables.
type Member struct {
	// Values are those of the rule's fields in the table's records.
	Values []string  `json:"values"`
	Listed time.Time `json:"listed"`
}

// Members gives a rule's tables by name.
func Members(list *table.Table) map[string]Member {
	members := map[string]Member{}
	for property, text := range list.Properties() {
		var member Member
		if name, isTable := strings.CutPrefix(property, tablePrefix); isTable && json.Unmarshal([]byte(text), &member) == nil {
			members[name] = member
		}
	}
	return members
}

// AddMembers makes one try at listing tables, provided that the list is still as it was loaded.
// Each gets an entry too, since only a commit with a snapshot is fenced against other writers.
func (l *Log) AddMembers(ctx context.Context, list *table.Table, members map[string]Member, now time.Time) error {
	var entries []entry
	properties := map[string]string{}
	for name, member := range members {
		entries = append(entries, entry{Range: Range{path: name}, table: WholeRule, ticket: int64(Given)})
		text, _ := json.Marshal(member) // strings and present-day times always marshal
		properties[tablePrefix+name] = string(text)
	}
	if err := l.appendEntries(ctx, list, entries, properties, now); err != nil {
		return fmt.Errorf("list tables in table %s: %w", l, err)
	}
	return nil
}

// SetProperties makes one try at changing the list's properties, whatever else has changed since it was loaded.
func (l *Log) SetProperties(ctx context.Context, list *table.Table, set map[string]string, remove []string) error {
	var change commit.Change
	change.SetProperties(set, remove...)
	if len(change.Updates) == 0 {
		return nil
	}
	return l.target.Send(ctx, list, &change)
}

// ForTable makes ranges those of one of a rule's tables.
func ForTable(name string, ranges []Range) []Range {
	for i := range ranges {
		ranges[i].path = name
	}
	return ranges
}

// RuleFile is what the list says of one file, for all of a rule's tables together.
type RuleFile struct {
	// Loaded is the ranges whose rows are in every table that was to get some.
	File
	// Listed is the ranges that have had a ticket. ListedFor has, by a table's name, those that had rows for it.
	Listed    stream.Set
	ListedFor map[string]stream.Set
}

// Account is a table's UUID and ledger. It is zero for a table that is absent.
type Account struct {
	UUID   string
	Ledger *ledger.Ledger
}

// ReadRule is Read for some of a rule's tables, by their names. What other tables lack does not count.
func (l *Log) ReadRule(ctx context.Context, list *table.Table, accounts map[string]Account, contents []string) (map[string]RuleFile, error) {
	ticketsOf := map[string]tickets{}
	for name, account := range accounts {
		if account.Ledger != nil {
			ticketsOf[name] = ticketsIn(account.Ledger, list)
		}
	}
	files := map[string]RuleFile{}
	err := l.withEntries(ctx, list, contents, func() {
		for _, content := range contents {
			if entries := l.cached[content]; len(entries) > 0 {
				files[content] = ruleFileOf(entries, accounts, ticketsOf)
			}
		}
	})
	return files, err
}

func ruleFileOf(entries []entry, accounts map[string]Account, ticketsOf map[string]tickets) RuleFile {
	var listed, rejected []entry
	byName := map[string][]entry{}
	for _, e := range entries {
		switch {
		case e.table != WholeRule:
			byName[e.path] = append(byName[e.path], e)
		case Kind(e.ticket) == Rejected:
			rejected = append(rejected, e)
		default:
			listed = append(listed, e)
		}
	}
	file := RuleFile{Listed: recordsOf(listed), ListedFor: map[string]stream.Set{}}
	file.Rejected = recordsOf(rejected)

	// A ticket is unfinished while one of its tables lacks its range.
	unfinished := map[int64]bool{}
	for name, own := range byName {
		file.ListedFor[name] = recordsOf(own)
		account, counts := accounts[name]
		if !counts {
			continue
		}
		inTable := fileOf(entriesOf(own, account.UUID), ticketsOf[name])
		file.InDoubt = file.InDoubt || inTable.InDoubt
		for _, e := range own {
			if len(stream.Set{e.positions()}.Minus(inTable.Loaded)) > 0 {
				unfinished[e.ticket] = true
			}
		}
	}
	file.Loaded = recordsOf(slices.DeleteFunc(listed, func(e entry) bool { return unfinished[e.ticket] }))
	file.Notes = notesIn(file.Loaded, entries)
	return file
}

// ListedWithout gives the ranges of some files that have had a ticket, and no rows for the named table.
func (l *Log) ListedWithout(ctx context.Context, list *table.Table, name string, contents []string) (map[string]stream.Set, error) {
	without := make(map[string]stream.Set, len(contents))
	err := l.withEntries(ctx, list, contents, func() {
		for _, content := range contents {
			var listed, own []entry
			for _, e := range l.cached[content] {
				switch {
				case e.table == WholeRule && Kind(e.ticket) != Rejected:
					listed = append(listed, e)
				case e.table != WholeRule && e.path == name:
					own = append(own, e)
				}
			}
			without[content] = recordsOf(listed).Minus(recordsOf(own))
		}
	})
	return without, err
}

func recordsOf(entries []entry) stream.Set {
	ranges := make([]stream.Interval, len(entries))
	for i, e := range entries {
		ranges[i] = e.positions()
	}
	return stream.Set{}.Plus(ranges...)
}
