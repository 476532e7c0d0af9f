// Package provenance is what lets a table take a record once, whether it comes from the stream, an object or a bad row.
//
// A table's positions name whole ranges of a shard, and an object may hold only some lines of a range. So a load from the
// archive first reserves its ranges, which no other source may then add to. It notes its progress in the list of files.
// At its end, the ranges that it had every line of join the positions.
package provenance

import (
	"errors"
	"slices"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
)

// FileStream stands for the stream of a lane that is a file. Its shard is the hash of the file's content.
const FileStream = "backfill"

// ErrOvertaken means that a table has changed in a way that a claim did not foresee.
var ErrOvertaken = errors.New("another source has reached the same records")

// Holding is what a table has of one shard.
type Holding struct {
	// Whole is the ranges that it has been given all of. Reserved is those that came, or are to come, from objects.
	Whole, Reserved stream.Set
	// Unsure is ranges that it may or may not have.
	Unsure stream.Set
	// OtherRules has what it was given under each other rule that has filled it.
	OtherRules []Holding
	// Replayed spans the records that it got from bad rows before it was given their ranges.
	Replayed stream.Set
	// Refusing has every record that became a bad row when the stream gave it to the table, and more. The table took all the others.
	Refusing stream.Set
	// Refusals says under which settings.
	Refusals Refusals
	// Reread is ranges that were judged, or are to be, a second time: after a rollback, or after a crash before their commit.
	// For a whole rule, it is those that it had from the stream when a load offered them again.
	Reread stream.Set
	// Contested is ranges that several objects repeat, and for which a load has made its choice while another was unfinished.
	Contested stream.Set
}

// FromStream is the part of Whole that did not come from objects.
func (h Holding) FromStream() stream.Set { return h.Whole.Minus(h.Reserved) }

// Unfinished is what a load has reserved and not finished.
func (h Holding) Unfinished() stream.Set { return h.Reserved.Minus(h.Whole) }

// Extent is how much of a range a table has.
type Extent int

// With Some, there is no telling which of an object's lines are the ones that it lacks.
const (
	None Extent = iota
	Some
	All
)

// Of says how much of a range the table has. It counts no range that a load has left unfinished, since the list of files knows those lines.
func (h Holding) Of(records stream.Interval) Extent {
	if h.Whole.Covers(records) {
		return All
	}
	isPartial := func(other Holding) bool { return other.Whole.Meets(records) && !other.Whole.Covers(records) }
	inStream := len(stream.Set{records}.Within(h.Whole).Minus(h.Reserved)) > 0
	if inStream || h.Unsure.Meets(records) || slices.ContainsFunc(h.OtherRules, isPartial) {
		return Some
	}
	return None
}

// Account is one table at one moment. It is safe for concurrent use.
type Account struct {
	// UUID is empty if the table is absent.
	UUID string
	// Fed is when a stream last moved its positions, or zero.
	Fed time.Time
	// HadFormat1 says that the first release has loaded it, which did not note its refusals.
	HadFormat1 bool
	Holding    func(label.Lane) Holding
}

// NoTable is the account of a table that is absent.
var NoTable = Account{Holding: func(label.Lane) Holding { return Holding{} }}

// Accounts are those of output.good.table.
type Accounts struct {
	// All is the table's or, with a rule, says which ranges all of its tables together have been given.
	All      Account
	ByName   map[string]Account
	IsOfRule bool
}

// Named gives NoTable for a table that is not known.
func (a Accounts) Named(name string) Account {
	if account, known := a.ByName[name]; known {
		return account
	}
	return NoTable
}

// Holdings has All's first, and then each table's.
func (a Accounts) Holdings(lane label.Lane) []Holding {
	holdings := []Holding{a.All.Holding(lane)}
	for _, account := range a.ByName {
		holdings = append(holdings, account.Holding(lane))
	}
	return holdings
}

// Ranges is some records of each of some shards.
type Ranges map[label.Lane]stream.Set

// Claim is what a commit of rows from files notes about a stream. Each table leaves out what it has from the stream itself.
type Claim struct {
	Reserved, Contested Ranges
	// Finished is reserved ranges that are now whole.
	Finished Ranges
	// Released is reserved ranges of which no line was loaded, and none will be.
	Released Ranges
	Replayed Ranges
}

// JoinClaims gives one claim that says all that the given ones do.
func JoinClaims(claims []*Claim) *Claim {
	join := func(rangesOf func(*Claim) Ranges) Ranges {
		all := Ranges{}
		for _, claim := range claims {
			for lane, ranges := range rangesOf(claim) {
				all[lane] = append(all[lane], ranges...)
			}
		}
		for lane, unsorted := range all {
			all[lane] = stream.Set{}.Plus(unsorted...)
		}
		return all
	}
	return &Claim{
		Reserved:  join(func(c *Claim) Ranges { return c.Reserved }),
		Contested: join(func(c *Claim) Ranges { return c.Contested }),
		Finished:  join(func(c *Claim) Ranges { return c.Finished }),
		Released:  join(func(c *Claim) Ranges { return c.Released }),
		Replayed:  join(func(c *Claim) Ranges { return c.Replayed }),
	}
}

// Lane is a lane of a file's records that knows where else a table may have got them.
type Lane interface {
	// Related names the other contents in the list of files that Elsewhere looks at.
	Related() []string
	// Elsewhere gives the records, by their numbers, that a table has from another source. It is asked once for each rule
	// that has filled the table: under is what the table has under that rule, and table what it has of the run's own records.
	// list is that rule's, and knows the related contents.
	Elsewhere(table, under Account, list *List) (Numbers, error)
	// Aliases says what else the list is to note when it notes some of the lane's records.
	Aliases(records Numbers) []Alias
	// Claim is nil if the records' places in a stream are unknown. Lanes may share one.
	Claim() *Claim
}

// Alias is an entry for the list of files.
type Alias struct {
	Content string
	Records Numbers
	// Note takes the place of the file's path, if it is set.
	Note string
	// AlwaysCounts says that the entry holds whatever becomes of a rule's tables.
	AlwaysCounts bool
	// EvenIfRejected says that it is made even if none of the records gave a row.
	EvenIfRejected bool
}
