package scan

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"s3-loader/internal/typed"
)

var errIncomplete = errors.New("a position delete lacks its path or its position")

// Deleted returns the positions of the rows that delete files remove. It reads those once. Callers do not change the result.
func (r *Reader) Deleted(ctx context.Context) (*roaring64.Bitmap, error) {
	if r.deleted != nil {
		return r.deleted, nil
	}
	deleted := roaring64.New()
	var equalities []DeleteFile
	for _, d := range r.file.Deletes {
		if d.IsEquality() {
			equalities = append(equalities, d)
		} else if err := r.addPositions(ctx, d, deleted); err != nil {
			return nil, err
		}
	}
	if err := r.addEqualRows(ctx, equalities, deleted); err != nil {
		return nil, err
	}
	r.deleted = deleted
	return deleted, nil
}

// addPositions adds those that a position delete file has for the Reader's file.
func (r *Reader) addPositions(ctx context.Context, d DeleteFile, deleted *roaring64.Bitmap) error {
	deletes, err := r.cache.openDeletes(ctx, r.tbl, d)
	if err != nil {
		return err
	}
	defer deletes.Close()
	name, rows := r.file.FilePath(), r.file.Count()
	for group := range deletes.Groups() {
		lower, upper, known := deletes.Bounds(group, pathField)
		if known && (name < string(lower) || name > string(upper)) {
			continue
		}
		err := deletes.eachStored(ctx, group, []iceberg.NestedField{pathField, positionField}, func(_ int64, row []typed.Value) error {
			if row[0] == nil || row[1] == nil {
				return deletes.named(errIncomplete)
			}
			if position := row[1].Int(); string(row[0]) == name && position >= 0 && position < rows {
				deleted.Add(uint64(position))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
