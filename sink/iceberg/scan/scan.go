// Package scan reads a table's current rows, a few at a time. A Query reads some columns of the whole table.
// A Lister and a Reader go file by file, and tell the position of each row.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
)

// Query says what to read.
type Query struct {
	Columns []string
	// Files picks the data files to open, and Rows picks among their rows. They are apart because the library
	// applies a filter of rows to the wrong column, or fails, if a file has a struct before it that is not selected.
	Files, Rows iceberg.BooleanExpression
	// BatchRows is how many rows are held at a time.
	BatchRows int
	// FilesAtOnce, if set, reads so many files side by side. Their rows then come in no order.
	FilesAtOnce int
}

// Each visits the rows one at a time, and stops at visit's first error.
func (q Query) Each(ctx context.Context, tbl *table.Table, visit func(Row) error) error {
	atOnce := max(q.FilesAtOnce, 1)
	plan := tbl.Scan(table.WithRowFilter(q.Files), table.WithMaxConcurrency(atOnce))
	defer plan.Close()
	tasks, err := plan.PlanFiles(ctx)
	if err != nil {
		return err
	}
	for i := range tasks {
		tasks[i].Residual = nil
	}
	// Each reader has a scan of its own. In one scan, the library would buffer any number of rows to keep the files in order.
	var visiting sync.Mutex
	readers, reading := errgroup.WithContext(ctx)
	for some := range slices.Chunk(tasks, len(tasks)/atOnce+1) {
		readers.Go(func() error {
			return q.read(reading, tbl, some, func(batch arrow.RecordBatch) error {
				visiting.Lock()
				defer visiting.Unlock()
				return q.eachIn(batch, visit)
			})
		})
	}
	// A scan that was cut short must not pass for a complete one.
	return cmp.Or(readers.Wait(), ctx.Err())
}

// read goes through some files, one after another.
func (q Query) read(ctx context.Context, tbl *table.Table, tasks []table.FileScanTask, visit func(arrow.RecordBatch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read := tbl.Scan(table.WithRowFilter(q.Rows), table.WithSelectedFields(q.Columns...),
		table.WithMaxConcurrency(1), table.WithArrowBatchSize(q.BatchRows))
	defer read.Close()
	_, batches, err := read.ReadTasks(ctx, tasks)
	if err != nil {
		return err
	}
	for batch, err := range batches {
		if err == nil {
			err = visit(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q Query) eachIn(batch arrow.RecordBatch, visit func(Row) error) error {
	defer batch.Release()
	columns := make([]arrow.Array, len(q.Columns))
	for i, name := range q.Columns {
		found := batch.Schema().FieldIndices(name)
		if len(found) != 1 {
			return fmt.Errorf("the scan gave %d columns named %s", len(found), name)
		}
		columns[i] = batch.Column(found[0])
	}
	for i := range int(batch.NumRows()) {
		if err := visit(Row{columns, i}); err != nil {
			return err
		}
	}
	return nil
}

// Row gives values by their place in Query.Columns. A null, or a value of another type, reads as zero.
// Text and bytes last only until visit returns.
type Row struct {
	columns []arrow.Array
	index   int
}

func (r Row) Text(column int) string  { return valueOf[string](r, column) }
func (r Row) Bytes(column int) []byte { return valueOf[[]byte](r, column) }
func (r Row) Int(column int) int64    { return valueOf[int64](r, column) }

func (r Row) Time(column int) time.Time {
	values, isTime := r.columns[column].(*array.Timestamp)
	if !isTime || values.IsNull(r.index) {
		return time.Time{}
	}
	return values.Value(r.index).ToTime(values.DataType().(*arrow.TimestampType).Unit)
}

func valueOf[T any](r Row, column int) (value T) {
	values, fits := r.columns[column].(interface{ Value(int) T })
	if fits && !r.columns[column].IsNull(r.index) {
		value = values.Value(r.index)
	}
	return value
}
