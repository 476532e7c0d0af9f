package commit

import (
	"maps"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Tally counts files. Files and Rows are those of data files, and Bytes those of delete files too.
type Tally struct {
	Files, Rows, Bytes int64

	positionFiles, positions  int64
	equalityFiles, equalities int64
}

// TallyOf adds up some files.
func TallyOf(files ...iceberg.DataFile) (t Tally) {
	for _, file := range files {
		t.Add(file)
	}
	return t
}

// Add counts one more file.
func (t *Tally) Add(file iceberg.DataFile) {
	t.Bytes += file.FileSizeBytes()
	switch file.ContentType() {
	case iceberg.EntryContentData:
		t.Files++
		t.Rows += file.Count()
	case iceberg.EntryContentPosDeletes:
		t.positionFiles++
		t.positions += file.Count()
	case iceberg.EntryContentEqDeletes:
		t.equalityFiles++
		t.equalities += file.Count()
	}
}

func (t Tally) deleteFiles() int64 { return t.positionFiles + t.equalityFiles }

func (s Snapshot) summary(parent *table.Snapshot) *table.Summary {
	added, removed := s.Added, s.Removed
	properties := addedCounts(added)
	for key, count := range map[string]int64{
		"deleted-data-files": removed.Files, "deleted-records": removed.Rows, "removed-files-size": removed.Bytes,

		"added-delete-files": added.deleteFiles(), "removed-delete-files": removed.deleteFiles(),
		"added-position-delete-files": added.positionFiles, "removed-position-delete-files": removed.positionFiles,
		"added-position-deletes": added.positions, "removed-position-deletes": removed.positions,
		"added-equality-delete-files": added.equalityFiles, "removed-equality-delete-files": removed.equalityFiles,
		"added-equality-deletes": added.equalities, "removed-equality-deletes": removed.equalities,
	} {
		if count > 0 {
			properties[key] = strconv.FormatInt(count, 10)
		}
	}
	for key, change := range map[string]int64{
		"total-data-files":       added.Files - removed.Files,
		"total-records":          added.Rows - removed.Rows,
		"total-files-size":       added.Bytes - removed.Bytes,
		"total-delete-files":     added.deleteFiles() - removed.deleteFiles(),
		"total-position-deletes": added.positions - removed.positions,
		"total-equality-deletes": added.equalities - removed.equalities,
	} {
		before := "0"
		if parent != nil {
			before = orZero(parent.Summary).Properties[key]
		}
		// Engines answer count(*) from these, so an unknown total stays unknown.
		total, err := strconv.ParseInt(before, 10, 64)
		if err == nil && total+change >= 0 {
			properties[key] = strconv.FormatInt(total+change, 10)
		}
	}
	maps.Copy(properties, s.Properties)
	return &table.Summary{Operation: s.Operation, Properties: properties}
}

func addedCounts(added Tally) map[string]string {
	return map[string]string{
		"added-data-files": strconv.FormatInt(added.Files, 10),
		"added-records":    strconv.FormatInt(added.Rows, 10),
		"added-files-size": strconv.FormatInt(added.Bytes, 10),
	}
}
