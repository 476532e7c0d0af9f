package rewrite

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/scan"
)

var errPositions = errors.New("the positions to delete are not those of the file's rows")

// WriteDeletes writes a position delete file for one data file, in that file's spec and partition.
// A Swap drops the file's earlier ones, so positions must include all that scan.Reader.Deleted gives.
func WriteDeletes(ctx context.Context, tbl *table.Table, file *scan.File, positions *roaring64.Bitmap) (iceberg.DataFile, error) {
	if positions.IsEmpty() || positions.Maximum() >= uint64(file.Count()) {
		return nil, errPositions
	}
	writer, err := createBeside(ctx, tbl, file, datafile.Options{Fields: iceberg.PositionalDeleteSchema.Fields(), DeletesFrom: file.FilePath()})
	if err != nil {
		return nil, err
	}
	defer writer.Abort()
	feeds, name := writer.OwnFeeds(), typed.Value(file.FilePath())
	var position typed.Value
	for rest := positions.Iterator(); rest.HasNext(); {
		position = typed.AppendInt(position[:0], int64(rest.Next()))
		writer.Set(feeds[0], name)
		writer.Set(feeds[1], position)
		if err := writer.EndRow(); err != nil {
			return nil, err
		}
	}
	return finish(writer, int64(positions.GetCardinality()))
}
