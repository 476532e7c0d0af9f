package maintain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

// These bound the memory of a merge, which holds one row group of its input and one of its output.
const (
	batchRows  = 256
	batchBytes = 1 << 20
	// A row group ends at either size: as it is stored, or as Arrow holds it.
	rowGroupStored = 8 << 20
	rowGroupPlain  = 64 << 20
	// pageBytes is held for each column, once for its open page and once for its dictionary.
	pageBytes = 128 << 10
	// maxStatistic keeps long values out of the footer, which is held until the file ends.
	maxStatistic = 256
)

// narrowLeaves is the size of a table whose unused columns cost less than reading footers twice.
const narrowLeaves = 150

// counted hides a file's Close from writers that would call it after a failure too.
type counted struct {
	to    io.Writer
	bytes int64
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	c.bytes += int64(n)
	return n, err
}

// rewrite copies a merge's rows into one file in the table's current schema.
func rewrite(ctx context.Context, tbl *table.Table, job merge, pause func(shed func() error) error) (iceberg.DataFile, error) {
	files, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	schema, err := usedColumns(files, tbl.Schema(), job.inputs)
	if err != nil {
		return nil, err
	}
	columns, err := table.SchemaToArrowSchema(schema, nil, true, false)
	if err != nil {
		return nil, err
	}
	name := catalog.NewDataPath(tbl)
	created, err := catalog.Create(ctx, tbl, name)
	if err != nil {
		return nil, err
	}
	defer created.Abort()
	out := &counted{to: created}
	writer, err := pqarrow.NewFileWriter(columns, out, parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithStoreDecimalAsInteger(true), parquet.WithMaxStatsSize(maxStatistic),
		parquet.WithDataPageSize(pageBytes), parquet.WithDictionaryPageSizeLimit(pageBytes), parquet.WithBatchSize(batchRows),
	), pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	rows := &rowWriter{writer: writer, pause: pause}
	var want int64
	for _, in := range job.inputs {
		want += in.rows
		if err := copyRows(ctx, files, in.path, schema, rows); err != nil {
			return nil, fmt.Errorf("copy %s: %w", path.Base(in.path), err)
		}
		if rows.count != want {
			return nil, fmt.Errorf("%s has %d rows, and its manifest says %d", path.Base(in.path), rows.count-want+in.rows, in.rows)
		}
	}
	footer, err := finish(writer, out)
	if err != nil {
		return nil, err
	}
	if footer.NumRows != want {
		return nil, fmt.Errorf("wrote %d of %d rows", footer.NumRows, want)
	}
	described, err := table.DataFileFromMetadata(table.DataFileArgs{
		Schema: tbl.Schema(), Spec: *job.spec, PartitionValues: job.partition, FormatVersion: 2, Format: iceberg.ParquetFile,
		Metadata: footer, FilePath: name, FileSize: out.bytes, Content: iceberg.EntryContentData, Properties: metricsModes(tbl, footer),
	})
	if err != nil {
		return nil, err
	}
	return described, created.Close()
}

// usedColumns leaves out the optional columns that no input has. A table can have hundreds of
// entity columns, of which a partition uses few, and each would take memory and time.
func usedColumns(files iceio.IO, schema *iceberg.Schema, inputs []input) (*iceberg.Schema, error) {
	fields, unused := schema.Fields(), map[int]bool{}
	if len(catalog.Leaves(fields)) <= narrowLeaves {
		return schema, nil
	}
	for _, field := range fields {
		if !field.Required {
			unused[field.ID] = true
		}
	}
	for i := 0; i < len(inputs) && len(unused) > 0; i++ {
		opened, err := files.Open(inputs[i].path)
		if err != nil {
			return nil, err
		}
		source, err := file.NewParquetReader(opened)
		if err = cmp.Or(err, opened.Close()); err != nil {
			return nil, fmt.Errorf("read the footer of %s: %w", path.Base(inputs[i].path), err)
		}
		root := source.MetaData().Schema.Root()
		for column := range root.NumFields() {
			delete(unused, int(root.Field(column).FieldID()))
		}
	}
	return iceberg.NewSchema(schema.ID, slices.DeleteFunc(fields, func(f iceberg.NestedField) bool { return unused[f.ID] })...), nil
}

func copyRows(ctx context.Context, files iceio.IO, name string, schema *iceberg.Schema, to *rowWriter) error {
	opened, err := files.Open(name)
	if err != nil {
		return err
	}
	defer opened.Close()
	source, err := file.NewParquetReader(opened)
	if err != nil {
		return err
	}
	reader, err := pqarrow.NewFileReader(source, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	columns, err := reader.Schema()
	if err != nil {
		return err
	}
	written, err := table.ArrowSchemaToIceberg(columns, false, nil)
	if err != nil {
		return err
	}
	for group := range source.NumRowGroups() {
		// Between the input's row groups, the output's is all that a merge holds.
		if err := to.pause(to.endGroup); err != nil {
			return err
		}
		size := source.MetaData().RowGroup(group)
		reader.Props.BatchSize = min(max(batchBytes*size.NumRows()/max(size.TotalByteSize(), 1), 1), batchRows)
		batches, err := reader.GetRecordReader(ctx, nil, []int{group})
		if err != nil {
			return err
		}
		for err == nil && batches.Next() {
			var batch arrow.RecordBatch
			if batch, err = table.ToRequestedSchema(ctx, schema, written, batches.RecordBatch(), table.SchemaOptions{IncludeFieldIDs: true}); err == nil {
				err = cmp.Or(to.write(batch), ctx.Err())
				batch.Release()
			}
		}
		err = cmp.Or(err, batches.Err())
		batches.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// rowWriter ends row groups by size.
type rowWriter struct {
	writer *pqarrow.FileWriter
	pause  func(shed func() error) error
	count  int64
	// plain is the size of the open row group in Arrow.
	plain int64
}

func (w *rowWriter) write(batch arrow.RecordBatch) error {
	if w.plain >= rowGroupPlain || w.writer.RowGroupTotalBytesWritten() >= rowGroupStored {
		if err := w.endGroup(); err != nil {
			return err
		}
	}
	w.count += batch.NumRows()
	for _, column := range batch.Columns() {
		w.plain += int64(column.Data().SizeInBytes())
	}
	return w.writer.WriteBuffered(batch)
}

func (w *rowWriter) endGroup() error {
	if w.plain == 0 {
		return nil
	}
	w.plain = 0
	return w.writer.NewBufferedRowGroupChecked()
}
