package maintain

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/scan"
)

// A file is rewritten, whatever its size, once one in every rowsPerDelete of its rows is deleted.
const rowsPerDelete = 5

// deletedRows is how many of a file's rows were deleted in the snapshot with the sequence number asOf.
type deletedRows struct{ rows, asOf int64 }

// mayHaveManyDeletes is an upper estimate that reads no file. It assumes that each row of a delete file removes one row
// of each data file that it applies to. An equality delete can remove any number, so a new one always gives true.
func (m *Maintainer) mayHaveManyDeletes(file *scan.File) bool {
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
	return most > 0 && most*rowsPerDelete >= file.Count()
}

// hasManyDeletes counts a file's deleted rows, and reports whether they justify a rewrite.
func (m *Maintainer) hasManyDeletes(ctx context.Context, tbl *table.Table, file *scan.File) (bool, error) {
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
	if rows*rowsPerDelete >= file.Count() {
		return true, nil
	}
	m.counted[file.FilePath()] = deletedRows{rows, file.AsOf}
	return false, nil
}
