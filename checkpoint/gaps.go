package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/stream"
)

// Gap is a stretch of a shard that was checkpointed without the table.
type Gap struct {
	Shard string
	From  stream.Start
	// Until is the gap's last position. For a shard that has ended it is beyond every record.
	Until stream.Position
}

// pastAllRecords has more digits than Kinesis allows a sequence number.
var pastAllRecords = stream.Position{Sequence: strings.Repeat("9", 130)}

// tableBehind reports whether a row that has just been taken fails to vouch for the table.
func (o *Options) tableBehind(row Row, scanned map[string]Row) bool {
	table := o.table()
	if table == nil {
		return false
	}
	if !row.unstarted() {
		return row.Destinations[table.Name].Through != row.reached()
	}
	return slices.ContainsFunc(row.Parents, func(id string) bool {
		parent, exists := scanned[id]
		return exists && parent.Destinations[table.Name].Through != ShardEnd
	})
}

// TableBehind reports whether the table may lack records from before the lease's start. Gaps finds them.
func (l *Lease) TableBehind() bool { return l.tableBehind.Load() }

// TableCaughtUp says that the table has been given the lease's gaps. The row vouches for it from its next write on.
func (l *Lease) TableCaughtUp() { l.tableBehind.Store(false) }

// Gaps lists what the table lacks from before a lease's start: of its shard, and of that shard's ancestors.
func (c *Coordinator) Gaps(ctx context.Context, lease *Lease) ([]Gap, error) {
	view, err := c.tableViewAfter(ctx, lease.takenAt)
	if err != nil {
		return nil, err
	}
	if !(Row{Stream: lease.stream}).belongsTo(view.stream.Identity) {
		return nil, errors.New("the stream has been made again")
	}
	own := lease.atTake[view.table]
	return view.gaps(lease.shard, own.Through, lease.start.After, time.UnixMilli(own.Since)), nil
}

// tableView is the stream, its rows and the table's positions, as they were after one moment.
type tableView struct {
	lineage
	at    time.Time
	table string
	given map[string]stream.Set
	// reached remembers the answers of hasAncestor.
	reached map[string]bool
}

// tableViewAfter lets the leases that were taken together share one look.
func (c *Coordinator) tableViewAfter(ctx context.Context, moment time.Time) (*tableView, error) {
	select {
	case c.viewTurn <- struct{}{}:
		defer func() { <-c.viewTurn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.view != nil && c.view.at.After(moment) {
		return c.view, nil
	}

	table := c.options.table()
	view := &tableView{at: time.Now(), table: table.Name, reached: map[string]bool{}}
	description, err := c.stream.Describe(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := c.table.Scan(ctx)
	if err != nil {
		return nil, err
	}
	if view.given, err = table.Given(ctx, description.Identity); err != nil {
		return nil, err
	}
	view.lineage = newLineage(description, rows)
	for _, shard := range description.Shards {
		view.hasAncestor(shard.ID) // after this the view is only read
	}
	c.view = view
	return view, nil
}

// hasAncestor reports whether the table has records of any shard that this one descends from.
func (v *tableView) hasAncestor(id string) bool {
	answer, known := v.reached[id]
	if known {
		return answer
	}
	for _, parent := range v.shards[id].Parents {
		answer = answer || len(v.given[parent]) > 0 || v.hasAncestor(parent)
	}
	v.reached[id] = answer
	return answer
}

// gaps finds what the table lacks of a shard up to until. through is what the shard's row vouches for.
//
// If that is nothing, the table should have the shard from its own first position on, all of it if it has
// an ancestor, and in any case what has arrived since the table joined.
func (v *tableView) gaps(id, through string, until stream.Position, since time.Time) (gaps []Gap) {
	if through == ShardEnd {
		return nil
	}
	if vouched, err := stream.ParsePosition(through); err == nil && !vouched.IsZero() {
		return v.holes(id, vouched, until)
	}

	for _, parent := range v.shards[id].Parents {
		// A parent that was split is left to its first child.
		if _, listed := v.shards[parent]; listed && slices.Min(v.children[parent]) == id {
			gaps = append(gaps, v.gaps(parent, v.rows[parent].Destinations[v.table].Through, pastAllRecords, since)...)
		}
	}
	if until.IsZero() {
		return gaps
	}
	head := Gap{Shard: id, From: stream.Start{Time: since}, Until: until}
	if v.reached[id] {
		head.From = stream.Start{}
	}
	if given := v.given[id]; len(given) > 0 && given[0].After.Compare(until) < 0 {
		head.Until = given[0].After
		gaps = append(gaps, v.holes(id, given[0].Last, until)...)
	}
	return append(gaps, head)
}

// holes is the stretches of a shard between two positions that the table has not been given.
func (v *tableView) holes(id string, after, until stream.Position) (gaps []Gap) {
	whole := stream.Set{}.Plus(stream.Interval{After: after, Last: until})
	for _, hole := range whole.Minus(v.given[id]) {
		gaps = append(gaps, Gap{Shard: id, From: stream.Start{After: hole.After}, Until: hole.Last})
	}
	return gaps
}
