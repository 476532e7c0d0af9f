package iceberg

import (
	"context"
	"slices"

	"s3-loader/batching"
	"s3-loader/internal/stream"
)

// A good table does not claim a stretch of a file that gave only bad rows, so that a run with mended
// settings loads it. A replay may load those records too. So the stretch is listed as rejected, and
// from then on both claim just those of its records that gave rows.

// Rejected is like Loaded, for the stretches that once gave only bad rows. Loaded is exact within them.
func (f Files) Rejected(ctx context.Context, contents []string) (map[string][][2]int64, error) {
	return f.stretches(ctx, contents, func(content string, _ stream.Set, now *state) stream.Set {
		return f.sink.files.rejected(content, now)
	})
}

// rejected needs the file's claims to have been read.
func (f *fileLedger) rejected(content string, now *state) stream.Set {
	var records []stream.Interval
	target := now.table.Metadata().TableUUID().String()
	for _, c := range f.claims[content] {
		if c.table == target && c.ticket == rejectedTicket {
			records = append(records, recordsIn(c.after, c.last)...)
		}
	}
	return stream.Set{}.Plus(records...)
}

// withRows gives the records of each mark that have a row for a good table. It is nil if there is no bad row to leave out.
func (s *Sink) withRows(ctx context.Context, batch *batching.Batch) ([]stream.Set, error) {
	if s.opts.Shape == BadRows || !slices.ContainsFunc(batch.Objects, func(o *batching.Object) bool { return o.Group.Bad }) {
		return nil, nil
	}
	runs := make([][][2]int64, len(batch.Marks))
	err := s.eachEntry(ctx, batch, func(entry batching.Entry) error {
		record, mine := recordAt(entry.Position), runs[entry.Mark]
		if len(mine) > 0 && mine[len(mine)-1][1] == record-1 {
			mine[len(mine)-1][1] = record
		} else {
			runs[entry.Mark] = append(mine, [2]int64{record - 1, record})
		}
		return nil
	})
	sets := make([]stream.Set, len(runs))
	for mark := range runs {
		for _, run := range runs[mark] {
			sets[mark] = append(sets[mark], recordsIn(run[0], run[1])...)
		}
		sets[mark] = stream.Set{}.Plus(sets[mark]...)
	}
	return sets, err
}

// listRejected lists the batch's stretches that give no row, unless they are listed already.
func (s *Sink) listRejected(ctx context.Context, batch *batching.Batch) error {
	if !slices.ContainsFunc(s.files.withRows, func(rows stream.Set) bool { return len(rows) == 0 }) {
		return nil
	}
	now, err := s.load(ctx)
	if err != nil {
		return err
	}
	loadedOf, err := s.positions(ctx, batch, now)
	if err != nil {
		return err
	}
	parts := make([]stream.Set, len(batch.Marks))
	for i, mark := range batch.Marks {
		if len(s.files.withRows[i]) == 0 {
			parts[i] = stretchOf(mark).Minus(loadedOf(mark)).Minus(s.files.rejected(mark.Lane.Shard(), now))
		}
	}
	_, err = s.claim(ctx, now.table, listingsOf(batch, parts), func(int64) int64 { return rejectedTicket })
	return err
}

// claimable gives the stretches of each mark that a delivery adds to the table.
func (f *fileLedger) claimable(d *delivery, now *state) []stream.Set {
	parts := make([]stream.Set, len(d.batch.Marks))
	for i, mark := range d.batch.Marks {
		parts[i] = stretchOf(mark).Minus(d.written.held.loaded[i])
		switch {
		case f.withRows == nil:
		case len(f.withRows[i]) == 0:
			parts[i] = nil
		default:
			parts[i] = parts[i].Minus(f.rejected(mark.Lane.Shard(), now).Minus(f.withRows[i]))
		}
	}
	return parts
}
