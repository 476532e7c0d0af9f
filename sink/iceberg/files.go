package iceberg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"s3-loader/batching"
	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/filelog"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/rows"
)

// Files is a table that is filled from files. A lane's shard is the hash of its file's content,
// its sequence numbers count the file's records from 1, and it prints as the file's path.
type Files struct {
	*Sink
	list *fileList
}

// NewForFiles is New for a table that is filled from files. Its Store also fails at any fault.Mistake:
// a stream is best left to wait for the remedy, but a backfill can be run again.
func NewForFiles(catalog Catalog, opts Options) Files {
	s := newSinkForFiles(catalog, opts)
	list := &fileList{sink: s, log: filelog.New(catalog, opts.Table, s.opts.Log), kind: filelog.Given}
	if opts.Shape == columns.BadRows {
		// A copy of a file has the same records, but another date.
		s.positions, s.replays = list, byCopies{sink: s, sameArrival: false}
	} else {
		list.kind = filelog.Ticketed
		s.positions, s.replays = &exactFileList{fileList: list}, byPosition{}
	}
	return Files{s, list}
}

func newSinkForFiles(catalog Catalog, opts Options) *Sink {
	settings := opts.schemaSettings()
	settings.FromFiles = true
	s := newSink(catalog, opts, settings)
	s.isFinal = fault.IsMistake
	s.takesClaims = opts.Shape != columns.BadRows
	return s
}

// ListID names the table that lists the files.
func (f Files) ListID() table.Identifier { return f.list.log.ID() }

// PrepareList is Prepare for the table that lists the files.
func (f Files) PrepareList(ctx context.Context) error {
	return f.inTurn(ctx, func() error {
		_, err := f.list.open(ctx)
		return err
	})
}

// Listed says what the list has of some files, for this table. It waits out an outage.
func (f Files) Listed(ctx context.Context, contents []string) (map[string]provenance.Listed, error) {
	listed := map[string]provenance.Listed{}
	err := f.inTurn(ctx, func() error {
		err := f.waitOut(ctx, func() error {
			now, err := f.load(ctx)
			if err != nil {
				return err
			}
			return f.list.read(ctx, contents, now)
		})
		for content, file := range f.list.files {
			// A range that one table lacks is loaded as if it were new, so none counts as begun.
			listed[content] = listedOf(file)
		}
		return err
	})
	return listed, err
}

// fileList keeps positions in the list of loaded files. By itself it lists each batch's whole ranges, which suits a bad table.
type fileList struct {
	sink *Sink
	log  *filelog.Log
	kind filelog.Kind
	// files is what the last read found in readFrom. A listing fails if the list has changed since.
	readFrom *table.Table
	files    map[string]filelog.File
	// listedFor is the data files whose ranges were listed last, and ticket is what their commit adds to the ledger.
	listedFor *stagedFiles
	ticket    ledger.Stretches
}

func (f *fileList) open(ctx context.Context) (list *table.Table, err error) {
	err = f.sink.within(ctx, catalogAllowance, func(ctx context.Context) error {
		list, err = f.log.Open(ctx)
		return err
	})
	return list, err
}

// read fills f.files, and fails if any of them is in doubt.
func (f *fileList) read(ctx context.Context, contents []string, now *state) error {
	list, err := f.open(ctx)
	if err != nil {
		return err
	}
	f.readFrom = list
	f.files, err = f.sink.readList(ctx, f.log, list, contents, now)
	return err
}

// readList says what the table has of some files, and fails if any of them is in doubt.
func (s *Sink) readList(ctx context.Context, log *filelog.Log, list *table.Table, contents []string, now *state) (files map[string]filelog.File, err error) {
	err = s.within(ctx, scanAllowance, func(ctx context.Context) error {
		files, err = log.Read(ctx, list, now.table, now.ledger, contents)
		return err
	})
	for _, file := range files {
		if file.InDoubt {
			return nil, s.doubtAbout(filesOnceGiven, now.ledger)
		}
	}
	return files, err
}

const filesOnceGiven = "the records of a file that it was once given"

func (f *fileList) add(ctx context.Context, now *state, kind filelog.Kind, ranges []filelog.Range) (ticket ledger.Stretches, err error) {
	byTable := map[string][]filelog.Range{now.uuid(): ranges}
	err = f.sink.within(ctx, catalogAllowance, func(ctx context.Context) error {
		ticket, err = f.log.Add(ctx, f.readFrom, kind, byTable, f.sink.opts.Now())
		return err
	})
	return ticket, err
}

func (f *fileList) begin(context.Context, *batching.Part) error { return nil }

func (f *fileList) covered(ctx context.Context, given share, part *batching.Part, now *state) ([]stream.Set, error) {
	if !given.isAll() {
		return f.sink.coveredInList(ctx, given, part, now)
	}
	if err := f.read(ctx, contentsOf(part.Marks), now); err != nil {
		return nil, err
	}
	return f.sink.coveredOfFiles(given, part, now, f.files)
}

// coveredInList is positionStore's covered, by the list of another share than the sink's.
func (s *Sink) coveredInList(ctx context.Context, given share, part *batching.Part, now *state) ([]stream.Set, error) {
	contents := contentsOf(part.Marks)
	for _, mark := range part.Marks {
		contents = append(contents, provenance.RefusedContent(mark.Lane.Shard()))
	}
	files, err := s.readListOf(ctx, given, contents, now)
	if err != nil {
		return nil, err
	}
	return s.coveredOfFiles(given, part, now, files)
}

// readListOf is readList for the list of any share. It creates none.
func (s *Sink) readListOf(ctx context.Context, given share, contents []string, now *state) (map[string]filelog.File, error) {
	owner := s.opts.Table
	if !given.isAll() {
		owner = strings.Split(given.parsed.OwnName(), ".")
	}
	log := filelog.New(s.catalog, owner, s.opts.Log)
	var list *table.Table
	err := s.within(ctx, catalogAllowance, func(ctx context.Context) (err error) {
		list, err = log.Find(ctx)
		return err
	})
	if list == nil {
		return nil, err
	}
	return s.readList(ctx, log, list, contents, now)
}

// contentsOf names the marks' files, and the contents that are related to them, once each.
func contentsOf(marks []batching.Mark) (contents []string) {
	for _, mark := range marks {
		contents = append(contents, mark.Lane.Shard())
		if lane, knows := mark.Lane.(provenance.Lane); knows {
			contents = append(contents, lane.Related()...)
		}
	}
	slices.Sort(contents)
	return slices.Compact(contents)
}

func (f *fileList) advance(ctx context.Context, d *delivery, now *state) (ledger.Stretches, error) {
	return f.listOnce(ctx, d, now, fileRanges(d.part.Marks, d.uncovered()))
}

// listOnce lists a delivery's ranges, unless an earlier try with the same data files has done so.
func (f *fileList) listOnce(ctx context.Context, d *delivery, now *state, ranges []filelog.Range) (ledger.Stretches, error) {
	if f.listedFor != d.staged {
		ticket, err := f.add(ctx, now, f.kind, ranges)
		if err != nil {
			return nil, err
		}
		f.listedFor, f.ticket = d.staged, ticket
	}
	return f.ticket, nil
}

// passOver lists nothing: a file's range is listed as loaded only with a commit.
func (f *fileList) passOver(*delivery) {}

func (f *fileList) mustCommit() bool { return false }

func (f *fileList) committed() {}

func fileRanges(marks []batching.Mark, parts []stream.Set) (ranges []filelog.Range) {
	for i, mark := range marks {
		ranges = append(ranges, filelog.Ranges(mark.Lane.Shard(), fmt.Sprint(mark.Lane), parts[i])...)
	}
	return ranges
}

// exactFileList is the fileList of a good table. A range that gave only bad rows does not count as loaded, so that a run with
// mended settings loads it. A replay may load those records too. So the range is listed as rejected, and
// from then on both list just those of its records that gave rows.
type exactFileList struct {
	*fileList
	// withRows has the records that give rows, for each mark of the batch being stored that had rejects.
	withRows map[int]stream.Set
}

func (f *exactFileList) begin(ctx context.Context, part *batching.Part) (err error) {
	f.withRows, err = recordsWithRows(ctx, f.sink.opts.Shape, part)
	if err != nil {
		return err
	}
	for _, records := range f.withRows {
		if len(records) == 0 {
			return f.listRejected(ctx, part)
		}
	}
	return nil
}

// recordsWithRows has an entry for each mark that had rejects.
func recordsWithRows(ctx context.Context, shape columns.Shape, part *batching.Part) (map[int]stream.Set, error) {
	withRows := map[int]stream.Set{}
	for i, mark := range part.Marks {
		if mark.BadRows > 0 {
			withRows[i] = nil
		}
	}
	if len(withRows) == 0 {
		return nil, nil
	}
	type run struct{ after, last int64 }
	runs := make([][]run, len(part.Marks))
	err := rows.Each(ctx, shape, part, func(row rows.Entry) {
		record, ofMark := provenance.RecordAt(row.Position), runs[row.Mark]
		if len(ofMark) > 0 && ofMark[len(ofMark)-1].last == record-1 {
			ofMark[len(ofMark)-1].last = record
		} else {
			runs[row.Mark] = append(ofMark, run{record - 1, record})
		}
	})
	for mark := range withRows {
		var records []stream.Interval
		for _, r := range runs[mark] {
			records = append(records, provenance.Records(r.after, r.last))
		}
		withRows[mark] = stream.Set{}.Plus(records...)
	}
	return withRows, err
}

// listRejected lists the ranges that give no rows, as far as the list does not have them yet.
func (f *exactFileList) listRejected(ctx context.Context, part *batching.Part) error {
	marks := part.Marks
	var now *state
	var unlisted []filelog.Range
	reload := func() (listed bool, err error) {
		if now, err = f.sink.load(ctx); err != nil {
			return false, err
		}
		covered, err := f.covered(ctx, allRecords, part, now)
		if err != nil {
			return false, err
		}
		parts := make([]stream.Set, len(marks))
		for i, withRows := range f.withRows {
			if len(withRows) == 0 {
				parts[i] = rangeOf(marks[i]).Minus(covered[i]).Minus(f.files[marks[i].Lane.Shard()].Rejected)
			}
		}
		unlisted = rejectedRanges(marks, parts)
		return len(unlisted) == 0, nil
	}
	return f.sink.commitLoop(fault.IsMistake).Run(ctx, reload, func() error {
		_, err := f.add(ctx, now, filelog.Rejected, unlisted)
		return err
	})
}

func (f *exactFileList) advance(ctx context.Context, d *delivery, now *state) (ledger.Stretches, error) {
	parts := d.uncovered()
	for i, withRows := range f.withRows {
		if len(withRows) == 0 {
			parts[i] = nil
			continue
		}
		stillRejected := f.files[d.part.Marks[i].Lane.Shard()].Rejected.Minus(withRows)
		parts[i] = parts[i].Minus(stillRejected)
	}
	marks := d.part.Marks
	return f.listOnce(ctx, d, now, withAliases(loadedRanges(marks, parts, f.withRows), marks, parts))
}
