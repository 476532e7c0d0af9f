package rewrite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/scan"
)

const (
	// longestBound keeps long values out of the footer, which is held until the file ends.
	longestBound = 256
	// narrowLeaves is the size of a table whose unused columns cost less than reading footers twice.
	narrowLeaves = 150
)

// Input is a data file to copy.
type Input struct {
	*scan.File
	// AlsoDeleted has the positions of rows to leave out, beside those of the file's deletes. It may be nil.
	AlsoDeleted *roaring64.Bitmap
}

// CopyOptions may be zero.
type CopyOptions struct {
	// Pause is called before each row group of an input. It may call shed, which frees nearly all of the copy's memory.
	Pause func(shed func() error) error
}

// Copy writes the live rows of some files of one partition into one file, in order and in the table's current schema.
// It returns nil if no row is left. It holds one row group of its input and one of its output.
func Copy(ctx context.Context, tbl *table.Table, inputs []Input, options CopyOptions) (iceberg.DataFile, error) {
	if len(inputs) == 0 {
		return nil, nil //nolint:nilnil // no row is left
	}
	if slices.ContainsFunc(inputs, func(in Input) bool { return in.PartitionKey != inputs[0].PartitionKey }) {
		return nil, errors.New("the files to copy are in different partitions")
	}
	fields, err := usedColumns(ctx, tbl, inputs)
	if err != nil {
		return nil, err
	}
	writer, err := createBeside(ctx, tbl, inputs[0].File, datafile.Options{Fields: fields, LongestBound: longestBound})
	if err != nil {
		return nil, err
	}
	defer writer.Abort()
	c := copier{tbl: tbl, fields: fields, writer: writer, feeds: writer.OwnFeeds(), pause: options.Pause}
	for _, in := range inputs {
		if err := c.copy(ctx, in); err != nil {
			return nil, err
		}
	}
	if c.liveRows == 0 {
		return nil, nil //nolint:nilnil // no row is left
	}
	return finish(writer, c.liveRows)
}

// createBeside begins a file in the spec and partition of another.
func createBeside(ctx context.Context, tbl *table.Table, other *scan.File, options datafile.Options) (*datafile.Writer, error) {
	spec := tbl.Metadata().PartitionSpecByID(int(other.SpecID()))
	if !commit.Writable(spec, tbl.Schema()) {
		return nil, commit.ErrUnwritable
	}
	options.Spec, options.Partition = *spec, other.Partition()
	return datafile.Create(ctx, tbl, options)
}

// finish stores a file, if it has the rows that it should.
func finish(writer *datafile.Writer, rows int64) (iceberg.DataFile, error) {
	described, err := writer.Finish()
	if err != nil {
		return nil, err
	}
	if described.Count() != rows {
		return nil, fmt.Errorf("wrote %d of %d rows", described.Count(), rows)
	}
	return described, writer.Close()
}

// usedColumns leaves out the optional columns that no input has. A table can have hundreds of
// entity columns, of which a partition uses few, and each would take memory and time.
func usedColumns(ctx context.Context, tbl *table.Table, inputs []Input) ([]iceberg.NestedField, error) {
	fields, unused := tbl.Schema().Fields(), map[int]bool{}
	if len(catalog.Leaves(fields)) <= narrowLeaves {
		return fields, nil
	}
	for _, field := range fields {
		if !field.Required {
			unused[field.ID] = true
		}
	}
	for i := 0; i < len(inputs) && len(unused) > 0; i++ {
		reader, err := scan.Open(ctx, tbl, inputs[i].File)
		if err != nil {
			return nil, err
		}
		for _, field := range fields {
			if reader.Has(field) {
				delete(unused, field.ID)
			}
		}
		if err := reader.Close(); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(fields, func(field iceberg.NestedField) bool { return unused[field.ID] }), nil
}

type copier struct {
	tbl    *table.Table
	fields []iceberg.NestedField
	writer *datafile.Writer
	feeds  []*datafile.Feed
	pause  func(shed func() error) error
	cache  scan.Cache
	// liveRows is worked out from the manifests and the deletes, as a check on what is written.
	liveRows int64
}

func (c *copier) copy(ctx context.Context, in Input) error {
	reader, err := c.cache.Open(ctx, c.tbl, in.File)
	if err != nil {
		return err
	}
	defer reader.Close()
	deleted, err := reader.Deleted(ctx)
	if err != nil {
		return err
	}
	if in.AlsoDeleted != nil && !in.AlsoDeleted.IsEmpty() {
		if in.AlsoDeleted.Maximum() >= uint64(in.Count()) {
			return errPositions
		}
		deleted = roaring64.Or(deleted, in.AlsoDeleted)
	}
	live := in.Count() - int64(deleted.GetCardinality())
	c.liveRows += live
	for group := 0; group < reader.Groups() && live != 0; group++ {
		// Between the input's row groups, the output's is all that a copy holds.
		if c.pause != nil {
			if err := c.pause(c.writer.EndGroup); err != nil {
				return err
			}
		}
		err := reader.Each(ctx, group, c.fields, func(position int64, row []typed.Value) error {
			if in.AlsoDeleted != nil && in.AlsoDeleted.Contains(uint64(position)) {
				return nil
			}
			for i, value := range row {
				c.writer.Set(c.feeds[i], value)
			}
			return c.writer.EndRow()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
