package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"s3-loader/internal/stream"
)

// Gap is a range of a shard that was checkpointed without the table.
type Gap struct {
	Shard string
	From  stream.Start
	// Until is the gap's last position. For a shard that has ended it is beyond every record.
	Until stream.Position
	// Records that arrived before NotBefore are no part of it. If Before is set, it ends at the first that arrived then or later.
	NotBefore, Before time.Time
	// WidenTo may be set for a gap that begins at a time. If the gap has any record, it is read from this earlier time,
	// so that the table begins where a stretch of the archive's labels begins. An empty gap needs no widening:
	// the table then begins at a checkpoint, and a stretch begins there too.
	WidenTo time.Time
	// Forgotten says that the table has lost positions of the shard, and so may have these records too.
	Forgotten bool

	tableJoined time.Time
}

// TableJoined is Lease.TableJoined, for the lease whose catch-up found the gap. It is zero in a rewind.
func (g Gap) TableJoined() time.Time { return g.tableJoined }

// IsOpenEnded reports whether the gap ends with its shard, or at Before, and not at a position.
func (g Gap) IsOpenEnded() bool { return g.Until == stream.PastAllRecords }

// tableBehind reports whether the table may lack records from before the checkpoint of a row that has just been taken.
func (o *Options) tableBehind(row Row, scanned map[string]Row) bool {
	table := o.table()
	if table == nil {
		return false
	}
	own := row.Destinations[table.Name]
	if !row.unstarted() {
		return own.Through != row.checkpointText()
	}
	return slices.ContainsFunc(row.Parents, func(id string) bool {
		parent, exists := scanned[id]
		return exists && parent.progressUnder(table.Name, own).Through != ShardEnd
	})
}

// TableBehind reports whether the table may lack records from before the lease's start. Gaps finds them.
func (l *Lease) TableBehind() bool { return l.tableBehind.Load() }

// TableJoined is when the table joined the fleet. The table stores that too, since new lease rows would not know.
// It is zero if the table had begun when the lease was taken. So a table that loses its positions does not get the time back.
func (l *Lease) TableJoined() time.Time {
	table := l.options.table()
	if table == nil {
		return time.Time{}
	}
	if own := l.atTake[table.Name]; own.Since != 0 && !own.Begun {
		return time.UnixMilli(own.Since)
	}
	return time.Time{}
}

// TableCaughtUp says that the table has been given the lease's gaps. The row records that with its next write.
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
	gaps := view.gaps(lease.shard, lease.atTake[view.table], lease.start.After)
	for i := range gaps {
		gaps[i].tableJoined = lease.TableJoined()
	}
	return gaps, nil
}

// tableView is the stream, its rows and the table's positions, as they were after one moment.
type tableView struct {
	lineage
	at       time.Time
	table    string
	coverage stream.Coverage
	// tableCreated is when the lease table was made.
	tableCreated time.Time
	// ancestorLoaded says for each shard whether the table has records of one that it descends from.
	ancestorLoaded map[string]bool
}

// tableViewAfter returns a view that is newer than moment. Leases that were taken together share one.
func (c *Coordinator) tableViewAfter(ctx context.Context, moment time.Time) (*tableView, error) {
	if err := c.viewLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.viewLock.Release(1)
	if c.view != nil && c.view.at.After(moment) {
		return c.view, nil
	}

	table := c.options.table()
	view := &tableView{at: time.Now(), table: table.Name, ancestorLoaded: map[string]bool{}}
	description, err := c.stream.Describe(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := c.table.Scan(ctx)
	if err != nil {
		return nil, err
	}
	if view.tableCreated, err = c.table.Describe(ctx); err != nil {
		return nil, err
	}
	if view.coverage, err = table.Coverage(ctx, description.Identity); err != nil {
		return nil, err
	}
	view.lineage = c.lineage(description, rows)
	for _, shard := range description.Shards {
		view.findAncestorLoaded(shard.ID)
	}
	c.view = view
	return view, nil
}

func (v *tableView) findAncestorLoaded(id string) bool {
	answer, known := v.ancestorLoaded[id]
	if known {
		return answer
	}
	for _, parent := range v.shards[id].Parents {
		_, isLoaded := v.coverage.Begins(parent)
		answer = answer || isLoaded || v.findAncestorLoaded(parent)
	}
	v.ancestorLoaded[id] = answer
	return answer
}

// gaps finds what the table lacks of a shard up to until, and of its ancestors. row is what the shard's row says.
func (v *tableView) gaps(id string, row Progress, until stream.Position) (gaps []Gap) {
	if row.Through == ShardEnd {
		return nil
	}
	if through, err := stream.ParsePosition(row.Through); err == nil && !through.IsZero() {
		loaded := v.coverage.Shards[id]
		hasEarlier := len(loaded) > 0 && loaded[0].After.Compare(through) < 0
		// If the table still has its first positions, this shard lacks one only because it gave no row.
		hasForgotten := row.Fed && !hasEarlier && v.coverage.Joined.IsZero()
		return holes(Gap{Shard: id, Forgotten: hasForgotten}, through, until, loaded)
	}

	for _, parent := range v.shards[id].Parents {
		// Both children of a split would find the same gaps, so only the first looks.
		if _, listed := v.shards[parent]; listed && slices.Min(v.children[parent]) == id {
			gaps = append(gaps, v.gaps(parent, v.rows[parent].progressUnder(v.table, row), stream.PastAllRecords)...)
		}
	}
	if until.IsZero() {
		return gaps
	}
	joined := stream.Earliest(time.UnixMilli(row.Since), v.coverage.Joined)
	return append(gaps, v.gapsSinceJoining(id, joined, until)...)
}

// gapsSinceJoining is for a shard whose row has no Through for the table. The table should have what has arrived
// since it joined, and whatever follows a record that it has, in this shard or an ancestor.
func (v *tableView) gapsSinceJoining(id string, joined time.Time, until stream.Position) (gaps []Gap) {
	template := Gap{Shard: id, NotBefore: v.coverage.Upgraded}
	if template.NotBefore.After(joined) {
		template.NotBefore = joined
	}

	head := template
	head.From = stream.Start{Time: joined}
	head.Until = until
	if v.ancestorLoaded[id] {
		head.From.Time = template.NotBefore
	} else {
		head.WidenTo = v.stretchStart(id, joined)
	}
	if begins, isLoaded := v.coverage.Begins(id); isLoaded && begins.Compare(until) < 0 {
		head.Until = begins
		gaps = holes(template, begins, until, v.coverage.Shards[id])
	}
	return append(gaps, head)
}

// stretchStart is the start of the minute in which the table joined, or the moment at which reading began if that is later.
// It is zero unless the result is before joined.
func (v *tableView) stretchStart(id string, joined time.Time) time.Time {
	start := joined.Truncate(time.Minute)
	if began := readingBegan(cmp.Or(v.rows[id].InitialPosition, v.initialPosition), v.tableCreated); began.After(start) {
		start = began
	}
	if !start.Before(joined) {
		return time.Time{}
	}
	return start
}

// holes returns a copy of template for each range between after and until that the table has not been given.
func holes(template Gap, after, until stream.Position, given stream.Set) (gaps []Gap) {
	whole := stream.Set{}.Plus(stream.Interval{After: after, Last: until})
	for _, hole := range whole.Minus(given) {
		template.From = stream.Start{After: hole.After}
		template.Until = hole.Last
		gaps = append(gaps, template)
	}
	return gaps
}
