// Package change is a row's change in a database, in one form for every producer.
// Envelopes write it as a line of JSON, the change log has a column for each of its parts, and mirrors apply it.
package change

import (
	"net/url"
	"strings"
	"time"
)

// Op is what happened.
type Op string

// These change one row.
const (
	// Load is a row of an initial load.
	Load   Op = "load"
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
)

// These concern the whole table.
const (
	// Truncate voids every change up to its Version.
	Truncate Op = "truncate"
	// Reload voids every change that was sent before it. An initial load follows.
	Reload Op = "reload"
	// Define only gives the table's Key and Types.
	Define Op = "define"
)

// HasRow reports whether the operation changes one row.
func (op Op) HasRow() bool { return op == Load || op == Insert || op == Update || op == Delete }

// A version begins with one of these. So a row of an initial load ranks below every change, as it must:
// a transaction that was open during the load can have an earlier position than the load itself.
const (
	LoadPrefix   = "0"
	ChangePrefix = "1"
)

// Source names a table of the source. Database is empty where the producer names none.
type Source struct{ Database, Schema, Table string }

var nameEscapes = strings.NewReplacer("%", "%25", ".", "%2E")

// String is such as shop.orders, or app.shop.orders. No two sources share it.
func (s Source) String() string {
	name := nameEscapes.Replace(s.Schema) + "." + nameEscapes.Replace(s.Table)
	if s.Database == "" {
		return name
	}
	return nameEscapes.Replace(s.Database) + "." + name
}

// ParseSource undoes String.
func ParseSource(text string) (source Source, ok bool) {
	parts := strings.Split(text, ".")
	if len(parts) == 2 {
		parts = []string{"", parts[0], parts[1]}
	}
	if len(parts) != 3 {
		return Source{}, false
	}
	for i := range parts {
		parts[i], _ = url.PathUnescape(parts[i]) // a bad escape gives another String
	}
	source = Source{parts[0], parts[1], parts[2]}
	return source, source.String() == text
}

// Change is one line of the change log. The byte slices hold JSON, and are nil for a part that is absent.
type Change struct {
	Source Source
	Op     Op
	// Version is ASCII text that sorts as the source ordered one key's changes. Reload and Define have none.
	Version string
	// ID tells a change from every other of its table, and is the same when it is sent again. It may be empty.
	ID string
	// Time is when the source made the change, and Sent is when the producer sent it. Neither is zero.
	Time, Sent time.Time

	// Key lists the names of the key's columns. It is [] for a table with no key, and nil if the producer does not say.
	Key []byte
	// Types is an object that gives columns a type, as ParseType reads it. Other columns have theirs inferred.
	Types []byte
	// Row is an object with the row after the change. For a Delete, it has only what can be trusted to find the row.
	Row []byte
	// Before is an object with as much of the old row as the producer sent.
	Before []byte
	// Unchanged lists the columns that Row leaves out because the producer sent a placeholder for them.
	Unchanged []byte
}
