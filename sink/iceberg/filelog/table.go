package filelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/scan"
)

const (
	// NameSuffix ends the name of every list.
	NameSuffix = "_backfill"
	// lastTicketProperty also tells the list from another table of its name.
	lastTicketProperty = "s3-loader.last-ticket"
	// A scan reads scanFiles at once, since a list has a small file for each batch. It holds scanBatchRows of each.
	scanFiles     = 8
	scanBatchRows = 4096
)

// The list's columns, in order. A scan reads those before listedField.
const (
	contentField = iota
	firstField
	lastField
	tableField
	ticketField
	entryField
	pathField
	listedField
)

var fields = []ice.NestedField{
	{ID: 1, Name: "content_sha256", Type: ice.PrimitiveTypes.String, Required: true},
	{ID: 2, Name: "first_record", Type: ice.PrimitiveTypes.Int64, Required: true},
	{ID: 3, Name: "last_record", Type: ice.PrimitiveTypes.Int64, Required: true},
	{ID: 4, Name: "table_uuid", Type: ice.PrimitiveTypes.String, Required: true},
	{ID: 5, Name: "ticket", Type: ice.PrimitiveTypes.Int64, Required: true},
	{ID: 6, Name: "entry", Type: ice.PrimitiveTypes.Int64, Required: true},
	{ID: 7, Name: "path", Type: ice.PrimitiveTypes.String, Required: true},
	{ID: 8, Name: "listed_tstamp", Type: ice.PrimitiveTypes.TimestampTz, Required: true},
}

// Catalog is the part of catalog.Catalog that the list uses.
type Catalog interface {
	table.CatalogIO
	// CreateTable returns the existing table if another replica has just created it.
	CreateTable(context.Context, table.Identifier, *ice.Schema, ice.PartitionSpec, ice.Properties) (*table.Table, error)
}

// Open loads the list, and creates it if it is absent.
func (l *Log) Open(ctx context.Context) (*table.Table, error) {
	tbl, err := l.Find(ctx)
	if tbl != nil || err != nil {
		return tbl, err
	}
	tbl, err = l.catalog.CreateTable(ctx, l.ID(), ice.NewSchema(0, fields...), *ice.UnpartitionedSpec, ice.Properties{
		lastTicketProperty: "0", table.ParquetCompressionKey: "zstd",
		table.DefaultWriteMetricsModeKey: "none", table.MetricsModeColumnConfPrefix + "." + fields[entryField].Name: "full",
	})
	if err != nil {
		return nil, err
	}
	return l.checked(tbl)
}

// Find loads the list. It gives nil if that is absent.
func (l *Log) Find(ctx context.Context) (*table.Table, error) {
	tbl, err := l.catalog.LoadTable(ctx, l.ID())
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return l.checked(tbl)
}

func (l *Log) checked(tbl *table.Table) (*table.Table, error) {
	alike := func(a, b ice.NestedField) bool { return a.Name == b.Name && a.Type.Equals(b.Type) && a.Required }
	if _, err := lastTicket(tbl); err != nil || !slices.EqualFunc(tbl.Schema().Fields(), fields, alike) || !tbl.Spec().IsUnpartitioned() {
		return nil, &fault.Mistake{
			Problem: fmt.Sprintf("table %s is not the list of loaded files that the loader keeps under that name", l),
			Remedy:  "rename it or, if it was that list, undo the changes to its columns, partitioning and properties",
		}
	}
	return tbl, nil
}

func lastTicket(tbl *table.Table) (int64, error) {
	return strconv.ParseInt(tbl.Properties()[lastTicketProperty], 10, 64)
}

// eachEntry reads the entries that were added after a sequence number. Their strings last only until visit returns.
func eachEntry(ctx context.Context, tbl *table.Table, after int64, visit func(entry)) error {
	var columns []string
	for _, field := range fields[:listedField] {
		columns = append(columns, field.Name)
	}
	isNew := ice.GreaterThan(ice.Reference(columns[entryField]), after)
	query := scan.Query{Columns: columns, Files: isNew, Rows: isNew, BatchRows: scanBatchRows, FilesAtOnce: scanFiles}
	return query.Each(ctx, tbl, func(row scan.Row) error {
		records := Range{content: row.Text(contentField), after: row.Int(firstField) - 1, last: row.Int(lastField), path: row.Text(pathField)}
		visit(entry{records, row.Text(tableField), row.Int(ticketField)})
		return nil
	})
}

// appendEntries commits entries that share a ticket, provided that the list is still as it was loaded. So no two
// commits hand out the same ticket.
func (l *Log) appendEntries(ctx context.Context, list *table.Table, entries []entry, properties map[string]string, now time.Time) error {
	file, err := writeEntries(ctx, list, entries, now)
	if err != nil {
		return err
	}
	ticket := strconv.FormatInt(entries[0].ticket, 10)
	change, err := commit.Append(ctx, list, []ice.DataFile{file}, ice.Properties{catalog.PropertyPrefix + "ticket": ticket})
	if err != nil {
		return err
	}
	change.SetProperties(properties)
	return l.target.Send(ctx, list, change)
}

func writeEntries(ctx context.Context, tbl *table.Table, entries []entry, now time.Time) (ice.DataFile, error) {
	columns := tbl.Schema().Fields()
	writer, err := datafile.Create(ctx, tbl, datafile.Options{Fields: columns, Spec: tbl.Spec(), Unbounded: []int{columns[pathField].ID}})
	if err != nil {
		return nil, err
	}
	defer writer.Abort()
	feeds := writer.OwnFeeds()
	text := func(field int, value string) { writer.Set(feeds[field], typed.Value(value)) }
	number := func(field int, value int64) { writer.Set(feeds[field], typed.AppendInt(nil, value)) }
	for _, l := range entries {
		text(contentField, l.content)
		number(firstField, l.after+1)
		number(lastField, l.last)
		text(tableField, l.table)
		number(ticketField, l.ticket)
		number(entryField, tbl.Metadata().LastSequenceNumber()+1)
		text(pathField, strings.ToValidUTF8(l.path, "\uFFFD"))
		number(listedField, now.UnixMicro())
		if err := writer.EndRow(); err != nil {
			return nil, err
		}
	}
	file, err := writer.Finish()
	if err != nil {
		return nil, err
	}
	return file, writer.Close()
}
