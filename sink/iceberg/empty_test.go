package iceberg_test

import (
	"testing"

	"s3-loader/sink/iceberg"
)

func (l *lake) partitionedByText(transform string) *replica {
	return l.replica(iceberg.JSON, stopped, newVersions(properties("s", "string")).option,
		partitionBy(iceberg.PartitionField{Transform: transform, Width: 2, Column: "s"}))
}

func TestTruncateKeepsNullAndEmptyTextApart(t *testing.T) {
	l := newLake(t)
	l.partitionedByText("truncate").store(batchOf(recordsOf(0, "a", 1, `{}`, `{"s":""}`, `{"s":""}`)))
	rows := map[any]int64{}
	for _, task := range l.files(events) {
		rows[task.File.Partition()[1000]] += task.File.Count()
	}
	if rows[nil] != 1 || rows[""] != 2 {
		t.Errorf("the partitions have %#v", rows)
	}
}
