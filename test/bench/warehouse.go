package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/enriched"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/test/tablerows"
)

// warehouse is a catalog, and one table in it.
type warehouse struct {
	catalog catalog.Options
	table   string
}

const eventsTable = "bench.events"

// warehouseIn gives a local catalog.
func warehouseIn(dir string) warehouse {
	return warehouse{catalog.Options{Type: catalog.Local, Warehouse: filepath.Join(dir, "warehouse")}, eventsTable}
}

func (w warehouse) settings() string {
	return fmt.Sprintf("output.good.table = %q\niceberg.catalog { type = %s, warehouse = %q }\n", w.table, w.catalog.Type, w.catalog.Warehouse)
}

// dataFiles returns the paths of the current snapshot's files, and their total size.
func (w warehouse) dataFiles(ctx context.Context) (paths []string, size int64, err error) {
	err = w.with(ctx, func(events *table.Table) error {
		tasks, err := events.Scan().PlanFiles(ctx)
		for _, task := range tasks {
			paths = append(paths, strings.TrimPrefix(task.File.FilePath(), "file://"))
			size += task.File.FileSizeBytes()
		}
		return err
	})
	return paths, size, err
}

// eachRow reads the named columns, or all if there are none.
func (w warehouse) eachRow(ctx context.Context, columns []string, visit func(map[string]any) error) error {
	return w.with(ctx, func(events *table.Table) error {
		for row, err := range tablerows.Read(ctx, events, columns...) {
			if err == nil {
				err = visit(row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// auditedColumns are one or two of each kind. The cases beside DuckDB compare all.
var auditedColumns = []string{"event_id", "collector_tstamp", "app_id", "page_url", "geo_latitude", "br_viewwidth", "br_cookies"}

// audit compares some columns of every row with the enriched events that were sent.
func (w warehouse) audit(ctx context.Context, traffic traffic) (size int64, _ error) {
	var columns []int
	for i := range enriched.Columns {
		if slices.Contains(auditedColumns, enriched.Columns[i].Name) {
			columns = append(columns, i)
		}
	}
	var sent, stored tally
	var text []byte
	for _, line := range traffic.all() {
		fields := strings.Split(string(line), "\t")
		text = text[:0]
		for _, i := range columns {
			value, err := parseField(enriched.Columns[i].Kind, fields[i])
			if err != nil {
				return 0, fmt.Errorf("read the generator's %s: %w", enriched.Columns[i].Name, err)
			}
			text = appendValue(text, value)
		}
		sent.add(text)
	}
	err := w.eachRow(ctx, auditedColumns, func(row map[string]any) error {
		text = text[:0]
		for _, i := range columns {
			text = appendValue(text, row[enriched.Columns[i].Name])
		}
		stored.add(text)
		return nil
	})
	if err != nil {
		return 0, err
	}
	if _, size, err = w.dataFiles(ctx); err != nil {
		return 0, err
	}
	return size, stored.compare(sent)
}

func (w warehouse) with(ctx context.Context, use func(*table.Table) error) error {
	tables, err := catalog.New(w.catalog)
	if err != nil {
		return err
	}
	defer tables.Close()
	events, err := tables.LoadTable(ctx, strings.Split(w.table, "."))
	if err == nil {
		err = use(events)
	}
	if err != nil {
		return fmt.Errorf("read the table %s: %w", w.table, err)
	}
	return nil
}

func summary(events *table.Table, name string) (n int64) {
	if snapshot := events.CurrentSnapshot(); snapshot != nil {
		n, _ = strconv.ParseInt(snapshot.Summary.Properties[name], 10, 64)
	}
	return n
}

// parseField gives what a table should hold, by the standard library's parsers and not the loader's.
func parseField(kind *enriched.Kind, field string) (any, error) {
	switch {
	case field == "":
		return nil, nil
	case kind == enriched.Timestamp:
		return time.Parse(time.DateTime, field)
	case kind == enriched.Int:
		return strconv.ParseInt(field, 10, 32)
	case kind == enriched.Double:
		return strconv.ParseFloat(field, 64)
	case kind == enriched.Bool:
		return strconv.ParseBool(field)
	}
	return field, nil
}

func appendValue(text []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		text = append(text, 0)
	case string:
		text = append(text, value...)
	case time.Time:
		text = strconv.AppendInt(text, value.UnixNano(), 10)
	default:
		text = fmt.Append(text, value)
	}
	return append(text, '\t')
}
