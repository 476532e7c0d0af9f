package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"

	"s3-loader/internal/container"
)

// The loader's defaults.
const (
	shutdownTimeout = 25 * time.Second
	maxBytes        = 64 << 20
)

// allowedMiB is the sum that the loader compares with its container's limit at start.
func (c benchCase) allowedMiB() float64 {
	return float64(container.Workload{MaxBytes: maxBytes, Tables: c.toTable()}.Need()) / mib
}

func (c benchCase) checkMemory(r result) error {
	if r.peakMiB > c.allowedMiB() {
		return fmt.Errorf("the peak of %.0f MiB is over the start-up sum", r.peakMiB)
	}
	return nil
}

// checkBounds fails if a run of boundsGroup took too much memory or time.
func (c benchCase) checkBounds(r result) error {
	if err := c.checkMemory(r); err != nil {
		return err
	}
	if r.wallSeconds > shutdownTimeout.Seconds() {
		return fmt.Errorf("%.1f seconds is over shutdownTimeout", r.wallSeconds)
	}
	return nil
}

// auditDrain fails unless the table and the objects hold the same smallRows, each once and as it was sent.
// The loader need not have read the whole stream when it was stopped.
func auditDrain(ctx context.Context, lines [][]byte, objects *archive, table warehouse) (rows int, _ error) {
	var inTable tally
	seen := make([]bool, len(lines))
	err := table.eachRow(ctx, []string{"id", "kind", "value"}, func(row map[string]any) error {
		id, _ := row["id"].(int64)
		line := smallRow(row["id"], row["kind"], row["value"])
		if id < 0 || int(id) >= len(lines) || seen[id] || !bytes.Equal(line, lines[id]) {
			return fmt.Errorf("the row %s is repeated, or was not sent", line)
		}
		seen[id] = true
		inTable.add(line)
		return nil
	})
	if err != nil {
		return 0, err
	}
	inObjects, _, err := objects.unpack()
	switch {
	case err != nil:
		return 0, err
	case inTable.count() == 0:
		return 0, errors.New("nothing was stored")
	}
	return inTable.count(), inObjects.compare(inTable)
}

// auditWideList fails unless the table has one row, with the whole list in its column or in _unmapped.
func auditWideList(ctx context.Context, elements int, s *site) error {
	var unmapped []any
	err := s.tables.eachRow(ctx, []string{"id", "_unmapped"}, func(row map[string]any) error {
		unmapped = append(unmapped, row["_unmapped"])
		return nil
	})
	if err != nil {
		return err
	}
	if len(unmapped) != 1 {
		return fmt.Errorf("%d records were stored, and 1 sent", len(unmapped))
	}
	var found int
	if text, ok := unmapped[0].(string); ok {
		var rest struct{ Items []struct{} }
		err = json.Unmarshal([]byte(text), &rest)
		found = len(rest.Items)
	} else {
		found, err = listLength(ctx, s)
	}
	if err == nil && found != elements {
		return fmt.Errorf("%d elements were stored, and %d sent", found, elements)
	}
	return err
}

// listLength takes the length of the one row's list from the file's footer. Reading all its cells would take gigabytes.
func listLength(ctx context.Context, s *site) (int, error) {
	paths, _, err := s.tables.dataFiles(ctx)
	if err != nil {
		return 0, err
	}
	var data []byte
	for _, object := range s.cloud.Objects(tableBucket) {
		if strings.HasSuffix(paths[0], object.Key) {
			data = object.Body
		}
	}
	parquet, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return 0, err
	}
	defer parquet.Close()
	group := parquet.MetaData().RowGroup(0)
	for i := range group.NumColumns() {
		column, err := group.ColumnChunk(i)
		if err != nil {
			return 0, err
		}
		if strings.HasPrefix(column.PathInSchema().String(), "items.") {
			return int(column.NumValues()), nil
		}
	}
	return 0, nil
}
