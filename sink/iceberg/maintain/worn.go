package maintain

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/scan"
)

// A file is worn, and is rewritten whatever its size, once one in wornShare of its rows is deleted.
const wornShare = 5

// deletedRows is how many of a file's rows were deleted in the snapshot with the sequence number asOf.
type deletedRows struct{ rows, asOf int64 }

// mayBeWorn reads no file. It takes each row of a delete file to remove one row of each data file that it applies to.
// An equality delete can remove any number, so a file that has a new one may always be worn.
func (m *Maintainer) mayBeWorn(file *scan.File) bool {
	counted := m.counted[file.FilePath()]
	most := counted.rows
	for _, d := range file.Deletes {
		if d.Sequence <= counted.asOf {
			continue
		}
		if d.IsEquality() {
			return true
		}
		most += d.Count()
	}
	return most > 0 && most*wornShare >= file.Count()
}

// isWorn counts a file's deleted rows.
func (m *Maintainer) isWorn(ctx context.Context, tbl *table.Table, file *scan.File) (bool, error) {
	reader, err := scan.Open(ctx, tbl, file)
	if err != nil {
		return false, err
	}
	defer reader.Close()
	deleted, err := reader.Deleted(ctx)
	if err != nil {
		return false, err
	}
	rows := int64(deleted.GetCardinality())
	if rows*wornShare >= file.Count() {
		return true, nil
	}
	m.counted[file.FilePath()] = deletedRows{rows, file.AsOf}
	return false, nil
}
