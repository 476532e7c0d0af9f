package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
)

// rowsBetweenChecks is how often a read looks whether its context has ended.
const rowsBetweenChecks = 1024

var errLong = errors.New("a column has more values than its row group has rows")

// Reader reads one Parquet file of a table. It holds the compressed chunks that it needs of one row group,
// and one page of each. It is for one goroutine at a time.
type Reader struct {
	tbl     *table.Table
	file    *File
	cache   *Cache
	parquet *parquetfile.Reader
	// columns are the top-level ones, by field id. leaves gives the number of each leaf column.
	columns map[int]schema.Node
	leaves  map[schema.Node]int
	// starts has the position of each row group's first row, and then the number of rows.
	starts      []int64
	inPartition []int
	deleted     *roaring64.Bitmap
}

// Open reads a file's footer. ctx also bounds the Reader's later requests.
func Open(ctx context.Context, tbl *table.Table, file *File) (*Reader, error) {
	return (*Cache)(nil).Open(ctx, tbl, file)
}

// newReader closes the source if it fails.
func newReader(tbl *table.Table, file *File, source parquet.ReaderAtSeeker) (*Reader, error) {
	r := &Reader{tbl: tbl, file: file, inPartition: identityColumns(tbl, file)}
	err := contain(func() error { return r.readFooter(source) })
	if err == nil {
		return r, nil
	}
	if closer, closes := source.(io.Closer); closes {
		_ = closer.Close() // nothing was written
	}
	return nil, r.named(err)
}

func (r *Reader) readFooter(source parquet.ReaderAtSeeker) (err error) {
	if format := r.file.FileFormat(); format != iceberg.ParquetFile {
		return fmt.Errorf("its format is %s, and the loader reads only Parquet", format)
	}
	if r.parquet, err = parquetfile.NewParquetReader(source); err != nil {
		return err
	}
	footer := r.parquet.MetaData()
	if r.columns, err = fieldsByID(footer.Schema.Root()); err != nil {
		return err
	}
	r.leaves = make(map[schema.Node]int, footer.Schema.NumColumns())
	for i := range footer.Schema.NumColumns() {
		r.leaves[footer.Schema.Column(i).SchemaNode()] = i
	}
	var rows int64
	for _, group := range footer.RowGroups {
		if group.NumRows < 0 || len(group.Columns) != len(r.leaves) {
			return errors.New("its footer is damaged")
		}
		for _, chunk := range group.Columns {
			// The library allocates whatever size the footer states.
			if chunk.MetaData == nil || chunk.MetaData.TotalCompressedSize > footer.GetSourceFileSize() {
				return errors.New("its footer is damaged, or encrypted")
			}
		}
		r.starts = append(r.starts, rows)
		rows += group.NumRows
	}
	r.starts = append(r.starts, rows)
	if rows != r.file.Count() {
		return fmt.Errorf("it has %d rows, and its manifest says %d", rows, r.file.Count())
	}
	return nil
}

// named leaves out the file's folders, since other engines name them after partition values.
func (r *Reader) named(err error) error {
	return fmt.Errorf("read %s: %w", path.Base(r.file.FilePath()), err)
}

// Close frees the file.
func (r *Reader) Close() error { return r.parquet.Close() }

// Groups is the number of row groups.
func (r *Reader) Groups() int { return len(r.starts) - 1 }

// Positions gives the position of a row group's first row, and the one after its last.
func (r *Reader) Positions(group int) (start, end int64) { return r.starts[group], r.starts[group+1] }

// Has reports whether the file has a column for a top-level field.
func (r *Reader) Has(field iceberg.NestedField) bool { return r.columns[field.ID] != nil }

// Each visits a row group's rows that are not deleted, and stops at visit's first error. It reads only the given top-level
// fields. Their values have the type datafile.TypeOf(field.Type), and last until visit returns. A field that the file
// lacks is nil. A value that such a type cannot hold is an error.
func (r *Reader) Each(ctx context.Context, group int, fields []iceberg.NestedField, visit func(position int64, row []typed.Value) error) error {
	deleted, err := r.Deleted(ctx)
	if err != nil {
		return err
	}
	if deleted.IsEmpty() {
		return r.eachStored(ctx, group, fields, visit)
	}
	ahead := deleted.Iterator()
	ahead.AdvanceIfNeeded(uint64(r.starts[group]))
	nextDeleted := func() int64 {
		if ahead.HasNext() {
			return int64(ahead.Next())
		}
		return -1
	}
	next := nextDeleted()
	return r.eachStored(ctx, group, fields, func(position int64, row []typed.Value) error {
		if position == next {
			next = nextDeleted()
			return nil
		}
		return visit(position, row)
	})
}

// eachStored visits deleted rows too.
func (r *Reader) eachStored(ctx context.Context, group int, fields []iceberg.NestedField, visit func(int64, []typed.Value) error) error {
	start, end := r.Positions(group)
	if start == end {
		return nil
	}
	b := &binder{leaves: r.leaves}
	var columns []*node
	if err := contain(func() (err error) {
		if columns, err = r.bind(b, group, fields); err != nil {
			return err
		}
		return r.fetch(group, b.cursors)
	}); err != nil {
		return r.named(err)
	}
	row := make([]typed.Value, len(fields))
	for position := start; position < end; position++ {
		if (position-start)%rowsBetweenChecks == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		for _, column := range columns {
			row[column.index] = column.read()
		}
		if b.failure != nil {
			return r.named(b.failure)
		}
		if err := visit(position, row); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(columns, func(column *node) bool { return column.leaves[0].ready() }) || b.failure != nil {
		return r.named(cmp.Or(b.failure, errLong))
	}
	return nil
}

// bind leaves out the fields that are null throughout the row group.
func (r *Reader) bind(b *binder, group int, fields []iceberg.NestedField) (columns []*node, err error) {
	for i, field := range fields {
		stored := r.columns[field.ID]
		// Files that came from Hive leave out their partition's columns.
		if stored == nil && slices.Contains(r.inPartition, field.ID) {
			return nil, fmt.Errorf("the value of column %s is in its partition and not in the file", field.Name)
		}
		if stored == nil || r.hasOnlyNulls(group, stored) {
			continue
		}
		column := b.bind(field.Type, stored, 0, 0)
		column.index = i
		columns = append(columns, column)
	}
	return columns, b.failure
}

// identityColumns has the ids of the fields whose value is part of a file's partition.
func identityColumns(tbl *table.Table, file *File) (ids []int) {
	spec, partition := tbl.Metadata().PartitionSpecByID(int(file.SpecID())), file.Partition()
	if spec == nil {
		return nil
	}
	for _, part := range spec.Fields() {
		if _, isIdentity := part.Transform.(iceberg.IdentityTransform); isIdentity && partition[part.FieldID] != nil {
			ids = append(ids, part.SourceID())
		}
	}
	return ids
}

func (r *Reader) hasOnlyNulls(group int, stored schema.Node) bool {
	if stored.Type() != schema.Primitive || stored.RepetitionType() != parquet.Repetitions.Optional {
		return false
	}
	described := r.parquet.MetaData().RowGroups[group]
	statistics := described.Columns[r.leaves[stored]].MetaData.Statistics
	return statistics != nil && statistics.GetNullCount() == described.NumRows
}

// fetch reads the cursors' chunks in the order of the file, so that one request serves small ones that lie side by side.
func (r *Reader) fetch(group int, cursors []*cursor) (err error) {
	slices.SortFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.column, b.column) })
	chunks := r.parquet.RowGroup(group)
	for _, c := range cursors {
		if c.chunk, err = chunks.Column(c.column); err != nil {
			return err
		}
	}
	return nil
}
