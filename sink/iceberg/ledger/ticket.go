package ledger

import (
	"strconv"
	"strings"

	"s3-loader/internal/stream"
)

// Files are too many for a position each. They are listed in a companion table, under the ticket
// of the commit that is to load them, and the account holds the tickets that were committed. Those
// run in sequence, so they make one interval, and one more for each commit that never came.
const ticketPrefix = "backfill."

// TicketKey names the tickets of one companion table, by its UUID.
func TicketKey(companion string) Key { return Key(ticketPrefix + companion) }

// Ticket is the set of that ticket alone.
func Ticket(number int64) stream.Set {
	return stream.Set{{After: ticketPosition(number - 1), Last: ticketPosition(number)}}
}

// HasTicket reports whether a set of tickets holds this one.
func HasTicket(tickets stream.Set, number int64) bool {
	return tickets.Contains(ticketPosition(number))
}

func ticketPosition(number int64) stream.Position {
	return stream.Position{Sequence: strconv.FormatInt(number, 10)}
}

// IsTickets tells a key of tickets from a shard's. Tickets are never forgotten, since files have no retention period.
func (k Key) IsTickets() bool { return strings.HasPrefix(string(k), ticketPrefix) }
