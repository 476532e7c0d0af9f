package iceberg

import (
	"bytes"
	"context"
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// scanBatchRows is small because one bad row's payload can be megabytes.
const scanBatchRows = 64

// Row maps column names to nil, string, []byte, bool, int64, float64 or time.Time. A decimal is its text,
// a list is []any, and a struct is a map[string]any without its nulls.
type Row map[string]any

// Rows reads the named columns of a table's current rows, or all columns if none is named. It stops after an error.
func Rows(ctx context.Context, tbl *table.Table, columns ...string) iter.Seq2[Row, error] {
	if len(columns) == 0 {
		columns = []string{"*"}
	}
	return scan(ctx, tbl, ice.AlwaysTrue{}, columns)
}

func scan(ctx context.Context, tbl *table.Table, filter ice.BooleanExpression, columns []string) iter.Seq2[Row, error] {
	return scanFiles(ctx, tbl, filter, filter, columns)
}

// scanFiles picks files by one filter and their rows by another. The library applies a filter of rows
// to the wrong column, or fails, if a file has a struct before it that is not selected.
func scanFiles(ctx context.Context, tbl *table.Table, files, filter ice.BooleanExpression, columns []string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		query := tbl.Scan(table.WithRowFilter(filter), table.WithSelectedFields(columns...),
			table.WithMaxConcurrency(1), table.WithArrowBatchSize(scanBatchRows))
		defer query.Close()
		tasks, err := planFiles(ctx, tbl, files)
		if err != nil {
			yield(nil, err)
			return
		}
		_, batches, err := query.ReadTasks(ctx, tasks)
		if err != nil {
			yield(nil, err)
			return
		}
		for batch, err := range batches {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yieldRows(batch, yield) {
				return
			}
		}
		// A scan that was cut short must not pass for a complete one.
		if err := ctx.Err(); err != nil {
			yield(nil, err)
		}
	}
}

func planFiles(ctx context.Context, tbl *table.Table, filter ice.BooleanExpression) ([]table.FileScanTask, error) {
	plan := tbl.Scan(table.WithRowFilter(filter), table.WithMaxConcurrency(1))
	defer plan.Close()
	tasks, err := plan.PlanFiles(ctx)
	for i := range tasks {
		tasks[i].Residual = nil
	}
	return tasks, err
}

func yieldRows(batch arrow.RecordBatch, yield func(Row, error) bool) bool {
	defer batch.Release()
	for i := range int(batch.NumRows()) {
		r := make(Row, batch.NumCols())
		for c, values := range batch.Columns() {
			r[batch.ColumnName(c)] = valueAt(values, i)
		}
		if !yield(r, nil) {
			return false
		}
	}
	return true
}

func valueAt(values arrow.Array, i int) any {
	if values.IsNull(i) {
		return nil
	}
	switch values := values.(type) {
	case *array.Binary:
		return bytes.Clone(values.Value(i))
	case *array.Boolean:
		return values.Value(i)
	case *array.Int32:
		return int64(values.Value(i))
	case *array.Int64:
		return values.Value(i)
	case *array.Float64:
		return values.Value(i)
	case *array.Timestamp:
		return values.Value(i).ToTime(values.DataType().(*arrow.TimestampType).Unit)
	case *array.Date32:
		return values.Value(i).ToTime()
	case *array.Struct:
		fields := map[string]any{}
		for f, field := range values.DataType().(*arrow.StructType).Fields() {
			if value := valueAt(values.Field(f), i); value != nil {
				fields[field.Name] = value
			}
		}
		return fields
	case array.ListLike:
		elements := []any{}
		for at, end := values.ValueOffsets(i); at < end; at++ {
			elements = append(elements, valueAt(values.ListValues(), int(at)))
		}
		return elements
	case *array.Decimal128:
		return values.Value(i).ToString(values.DataType().(*arrow.Decimal128Type).Scale)
	}
	return strings.Clone(values.ValueStr(i))
}
