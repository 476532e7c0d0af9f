package iceberg

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/rows"
	"s3-loader/sink/iceberg/scan"
)

// arrivalSlack allows for arrival times that polling and fan-out round differently.
const arrivalSlack = time.Minute

// replayRule tells which of the rows that a table's positions cover it has already.
type replayRule interface {
	// copies returns what duplicates.copies holds.
	copies(ctx context.Context, part *batching.Part, tbl *table.Table, covered []stream.Set) (map[digest]int, error)
	// undo corrects the positions after a rollback, and reports whether the operator has settled it already.
	undo(*ledger.Ledger, *ledger.Rollback) (settled bool)
}

// duplicates are the rows of a batch that a table has already.
type duplicates struct {
	// covered is the part of each mark's range that the table's positions cover.
	covered []stream.Set
	// coveredByOthers has the same for each of the sink's otherShares.
	coveredByOthers [][]stream.Set
	// replayed are records beyond those that it has got from their bad rows.
	replayed replayedRecords
	// copies counts how often the table has each covered row. It is nil if the table has them all.
	copies map[digest]int
}

// rowFilter reports whether to leave a row out. It may count, so it serves one pass, and is asked once about each row.
type rowFilter func(rows.Entry) bool

// has reports whether the table's positions cover a row.
func (d duplicates) has(row rows.Entry) bool {
	for i, covered := range d.coveredByOthers {
		if i < len(row.OtherRules) && row.OtherRules[i] == 1 && covered[row.Mark].Contains(row.Position) {
			return true
		}
	}
	return d.covered[row.Mark].Contains(row.Position) || d.replayed.has(row)
}

// filter picks the duplicates out. It is nil if there are none.
func (d duplicates) filter(marks []batching.Mark) rowFilter {
	switch {
	case d.copies == nil && (hasAny(d.covered) || slices.ContainsFunc(d.coveredByOthers, hasAny) || len(d.replayed) > 0):
		return d.has
	case len(d.copies) == 0:
		return nil
	}
	left := maps.Clone(d.copies)
	return func(row rows.Entry) bool {
		if !d.has(row) {
			return false
		}
		id := digestOfEntry(marks, row)
		left[id]--
		return left[id] >= 0
	}
}

func (d duplicates) equal(other duplicates) bool {
	if d.copies != nil {
		return maps.Equal(d.copies, other.copies)
	}
	sameSets := func(a, b []stream.Set) bool { return slices.EqualFunc(a, b, slices.Equal) }
	return sameSets(d.covered, other.covered) && slices.EqualFunc(d.coveredByOthers, other.coveredByOthers, sameSets) &&
		d.replayed.equal(other.replayed)
}

func hasAny(sets []stream.Set) bool {
	return slices.ContainsFunc(sets, func(set stream.Set) bool { return len(set) > 0 })
}

// findDuplicates brings d.inTable up to date.
func (s *Sink) findDuplicates(ctx context.Context, d *delivery, now *state) error {
	found, err := s.findCovered(ctx, d.part, now)
	if err != nil {
		return err
	}
	if !s.takesClaims {
		if found.replayed, err = s.findReplayed(ctx, d.part.Marks, found.covered, now); err != nil {
			return err
		}
	}
	if err := s.checkSharesKnown(ctx, d.part, found); err != nil {
		return err
	}
	found.copies, err = s.replays.copies(ctx, d.part, now.table, found.covered)
	if err != nil {
		return fmt.Errorf("look for replayed rows in table %s: %w", s.name, err)
	}
	d.inTable = found
	return nil
}

// byPosition is the rule of a good table: it has every row that its positions cover.
type byPosition struct{}

func (byPosition) copies(context.Context, *batching.Part, *table.Table, []stream.Set) (map[digest]int, error) {
	return nil, nil
}

func (byPosition) undo(account *ledger.Ledger, rollback *ledger.Rollback) bool {
	return account.Undo(rollback)
}

// byCopies is the rule of a bad table. A record that its positions cover may have been judged good
// the last time, so they only say which rows to look for in the table.
type byCopies struct {
	sink *Sink
	// sameArrival says that a record which is read again has the arrival time that it had before.
	sameArrival bool
	// needsCause says that the rows are a mirror's, which only their cause tells from others of the same record.
	needsCause bool
}

// undo keeps the positions: too many do no harm here, and too few would.
func (byCopies) undo(*ledger.Ledger, *ledger.Rollback) bool { return false }

func (b byCopies) copies(ctx context.Context, part *batching.Part, tbl *table.Table, covered []stream.Set) (map[digest]int, error) {
	s, counts := b.sink, map[digest]int{}
	if !hasAny(covered) {
		return counts, nil
	}
	wanted, shards := map[digest]bool{}, map[string]bool{}
	var first, last time.Time
	err := rows.Each(ctx, s.opts.Shape, part, func(row rows.Entry) {
		if !covered[row.Mark].Contains(row.Position) {
			return
		}
		if len(wanted) == 0 || row.Arrival.Before(first) {
			first = row.Arrival
		}
		if len(wanted) == 0 || row.Arrival.After(last) {
			last = row.Arrival
		}
		wanted[digestOfEntry(part.Marks, row)] = true
		shards[part.Marks[row.Mark].Lane.Shard()] = true
	})
	if err != nil || len(wanted) == 0 {
		return counts, err
	}

	shard, arrival := s.layout.FieldName(columns.Shard), ice.Reference(s.layout.FieldName(columns.Arrival))
	nearby := ice.IsIn(ice.Reference(shard), slices.Collect(maps.Keys(shards))...)
	if b.sameArrival {
		nearby = ice.NewAnd(nearby,
			ice.GreaterThanEqual(arrival, ice.Timestamp(first.Add(-arrivalSlack).UnixMicro())),
			ice.LessThanEqual(arrival, ice.Timestamp(last.Add(arrivalSlack).UnixMicro())),
		)
	}
	read := []string{columns.Payload}
	hasCause := b.needsCause || s.layout.FieldName(columns.FailureType) != ""
	if hasCause {
		read = append(read, columns.FailureType)
	}
	query, err := s.badRowQuery(nearby, read...)
	if err != nil {
		return nil, err
	}
	return counts, s.within(ctx, scanAllowance, func(ctx context.Context) error {
		return query.Each(ctx, tbl, func(row scan.Row) error {
			name, from := originInRow(row)
			var cause badrow.Cause
			if hasCause {
				cause = badrow.Cause(row.Text(wantedColumn + 1))
			}
			if id := digestOf(name, from.Shard, from.Position, cause, row.Bytes(wantedColumn)); wanted[id] {
				counts[id]++
			}
			return nil
		})
	})
}

// digest identifies a bad row. One compressed record can give several that are equal.
type digest [sha256.Size]byte

// digestOf heeds only a mirror's cause. A record that is read again and fails for another reason has its bad row already.
func digestOf(streamName, shard string, position stream.Position, cause badrow.Cause, payload []byte) digest {
	if !cause.FromMirror() {
		cause = ""
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %s %q %x", streamName, shard, position, cause, sha256.Sum256(payload)))
}

func digestOfEntry(marks []batching.Mark, row rows.Entry) digest {
	lane := marks[row.Mark].Lane
	return digestOf(lane.Stream().Name(), lane.Shard(), row.Position, badrow.Cause(row.Cause), row.Payload)
}

// EachBadRow reads a bad table's rows as Snowplow's JSON, each with its record's shard and position. The table
// keeps only the name of the stream. The rows of one record are neighbours, apart from a mirror's. It stops at visit's first error.
func (s *Sink) EachBadRow(ctx context.Context, visit func(streamName string, from stream.Origin, row []byte) error) error {
	return s.EachBadRowSince(ctx, time.Time{}, visit)
}

// EachBadRowSince is EachBadRow for the rows that were loaded at a time or later. The zero time gives all.
func (s *Sink) EachBadRowSince(ctx context.Context, since time.Time, visit func(streamName string, from stream.Origin, row []byte) error) error {
	var tbl *table.Table
	var query scan.Query
	err := s.inTurn(ctx, func() error {
		err := s.waitOut(ctx, func() (err error) {
			tbl, err = s.open(ctx)
			return err
		})
		if err != nil {
			return err
		}
		var filter ice.BooleanExpression = ice.AlwaysTrue{}
		if !since.IsZero() {
			filter = ice.GreaterThanEqual(ice.Reference(s.layout.FieldName(columns.LoadTime)), ice.Timestamp(since.UnixMicro()))
		}
		query, err = s.badRowQuery(filter, columns.BadRow)
		return err
	})
	if err != nil {
		return err
	}
	var stopped error
	err = query.Each(ctx, tbl, func(row scan.Row) error {
		name, from := originInRow(row)
		stopped = visit(name, from, []byte(row.Text(wantedColumn)))
		return stopped
	})
	if err != nil && stopped == nil {
		return fmt.Errorf("read table %s: %w", s.name, err)
	}
	return err
}

// wantedColumn is the place of the first column that badRowQuery was asked for.
const wantedColumn = 4

// badRowQuery reads columns of a bad table, after those that originInRow needs.
func (s *Sink) badRowQuery(filter ice.BooleanExpression, wanted ...string) (scan.Query, error) {
	// One bad row's payload can be megabytes.
	query := scan.Query{Files: filter, Rows: filter, BatchRows: 64}
	for _, column := range append([]string{columns.Stream, columns.Shard, columns.Sequence, columns.SubSequence}, wanted...) {
		name := s.layout.FieldName(column)
		if name == "" {
			return query, fmt.Errorf("read table %s: its column %s was dropped", s.name, column)
		}
		query.Columns = append(query.Columns, name)
	}
	return query, nil
}

func originInRow(row scan.Row) (streamName string, from stream.Origin) {
	position := stream.Position{Sequence: strings.Clone(row.Text(2)), Sub: row.Int(3)}
	return strings.Clone(row.Text(0)), stream.Origin{Shard: strings.Clone(row.Text(1)), Position: position}
}
