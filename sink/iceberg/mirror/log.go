package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/change"
	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/scan"
)

// The log has a property with each of these prefixes for each mirror, and for each source table that it has trimmed.
const (
	readerPrefix  = catalog.PropertyPrefix + "mirror."
	trimmedPrefix = catalog.PropertyPrefix + "trimmed."
)

// reader is a mirror that the log must wait for.
type reader struct {
	Source string `json:"source"`
	Table  string `json:"table"`
	// Hashing is what records.hash has done to Key in the changes since Reloaded. That outlasts a drop of the mirror.
	Key      []string  `json:"key"`
	Hashing  string    `json:"hashing"`
	Reloaded time.Time `json:"reloaded,omitzero"`
}

func (r reader) property() string { return readerPrefix + hashOf(r.Source, r.Table) }

// trimmed is the most that any change had which has left the log. It is zero while the log has all of a source table's.
type trimmed struct {
	// Sequence is that of the log's files.
	Sequence int64     `json:"sequence"`
	Sent     time.Time `json:"sent"`
	// Version leaves out the changes that a reload had voided.
	Version string `json:"version"`
}

func trimmedProperty(source string) string { return trimmedPrefix + hashOf(source) }

func trimmedIn(log *table.Table, source string) (trimmed, error) {
	return trimmedNote(log, trimmedProperty(source))
}

func trimmedNote(log *table.Table, property string) (t trimmed, err error) {
	if text := log.Properties()[property]; text != "" && json.Unmarshal([]byte(text), &t) != nil {
		return t, &fault.Mistake{Problem: "the change log's property " + property + " is damaged", Remedy: "put its value back"}
	}
	return t, nil
}

// changeLog is the log at one moment. It never changes, so all mergers share it.
type changeLog struct {
	table  *table.Table
	fields [partCount]ice.NestedField
	// lineage is the current snapshot and its ancestors, the newest first.
	lineage []table.Snapshot
	// files are by source table. A file that holds several is listed for each.
	files     map[string][]*scan.File
	sourcesOf map[string][]string // by path
	readers   map[string][]string // the names of mirrors, by source table
}

// logOpener keeps what it has read of the log, for the next time. It is for one goroutine at a time.
type logOpener struct {
	lister    scan.Lister
	sourcesOf map[string][]string
}

// open gives nil if the log does not exist yet.
func (o *logOpener) open(ctx context.Context, c *catalog.Catalog, id table.Identifier) (*changeLog, error) {
	tbl, err := c.LoadTable(ctx, id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	log := &changeLog{
		table: tbl, lineage: lineageOf(tbl), readers: readersIn(tbl), files: map[string][]*scan.File{}, sourcesOf: map[string][]string{},
	}
	for p, name := range partColumns {
		var found bool
		if log.fields[p], found = tbl.Schema().FindFieldByName(name); !found {
			return nil, &fault.Mistake{
				Problem: fmt.Sprintf("the change log %s has no column %s", strings.Join(id, "."), name),
				Remedy:  "undo the change to its columns, or name a new table in output.good.table",
			}
		}
	}
	files, err := o.lister.List(ctx, tbl)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		sources, known := o.sourcesOf[file.FilePath()]
		if !known {
			if sources, err = log.sourcesIn(ctx, file); err != nil {
				return nil, err
			}
		}
		log.sourcesOf[file.FilePath()] = sources
		for _, source := range sources {
			log.files[source] = append(log.files[source], file)
		}
	}
	o.sourcesOf = log.sourcesOf
	return log, nil
}

func lineageOf(tbl *table.Table) []table.Snapshot {
	current := tbl.CurrentSnapshot()
	if current == nil {
		return nil
	}
	return ancestorsOf(tbl, current.SnapshotID)
}

// ancestorsOf begins with the snapshot itself.
func ancestorsOf(tbl *table.Table, id int64) []table.Snapshot {
	snapshots := tbl.Metadata().Snapshots()
	byID := make(map[int64]*table.Snapshot, len(snapshots))
	for i := range snapshots {
		byID[snapshots[i].SnapshotID] = &snapshots[i]
	}
	return table.AncestorsOf(id, func(id int64) *table.Snapshot { return byID[id] })
}

func summaryOf(snapshot table.Snapshot) table.Summary {
	if snapshot.Summary == nil {
		return table.Summary{}
	}
	return *snapshot.Summary
}

// noteOn gives what the log has noted of a mirror.
func (l *changeLog) noteOn(source, table string) (r reader, found bool) {
	text := l.table.Properties()[reader{Source: source, Table: table}.property()]
	err := json.Unmarshal([]byte(text), &r)
	return r, err == nil
}

func readersIn(log *table.Table) map[string][]string {
	readers := map[string][]string{}
	for name, value := range log.Properties() {
		var r reader
		if strings.HasPrefix(name, readerPrefix) && json.Unmarshal([]byte(value), &r) == nil {
			readers[r.Source] = append(readers[r.Source], r.Table)
		}
	}
	return readers
}

// sourcesIn reads a file only if it holds several source tables, as one of a batch with too many partitions does.
func (l *changeLog) sourcesIn(ctx context.Context, file *scan.File) ([]string, error) {
	if lower, upper, known := file.Bounds(l.fields[sourcePart]); known && string(lower) == string(upper) {
		return []string{string(lower)}, nil
	}
	sources := map[string]bool{}
	err := eachRow(ctx, l.table, file, l.fields[sourcePart:sourcePart+1], nil, func(_ int64, row []typed.Value) error {
		if !sources[string(row[0])] {
			sources[string(row[0])] = true
		}
		return nil
	})
	return slices.Collect(maps.Keys(sources)), err
}

// sources lists the source tables that have changes in the log, or a mirror. Those with a mirror come first.
func (l *changeLog) sources() (sources []change.Source) {
	names := slices.Sorted(maps.Keys(l.readers))
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		if l.readers[name] == nil {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if source, ok := change.ParseSource(name); ok {
			sources = append(sources, source)
		}
	}
	return sources
}

func (l *changeLog) id() string { return l.table.Metadata().TableUUID().String() }

// head is the current snapshot, or else zero.
func (l *changeLog) head() table.Snapshot {
	if len(l.lineage) == 0 {
		return table.Snapshot{}
	}
	return l.lineage[0]
}

// bounded is a file, or a row group.
type bounded func(ice.NestedField) (lower, upper typed.Value, known bool)

// eachRow visits a file's rows, in the row groups that admits lets through. admits may be nil.
func eachRow(
	ctx context.Context, tbl *table.Table, file *scan.File, fields []ice.NestedField,
	admits func(bounded) bool, visit func(position int64, row []typed.Value) error,
) error {
	return eachGroup(ctx, tbl, file, admits, func(r *scan.Reader, group int) error { return r.Each(ctx, group, fields, visit) })
}

func eachGroup(ctx context.Context, tbl *table.Table, file *scan.File, admits func(bounded) bool, visit func(*scan.Reader, int) error) error {
	if admits != nil && !admits(file.Bounds) {
		return nil
	}
	r, err := scan.Open(ctx, tbl, file)
	if err != nil {
		return err
	}
	defer r.Close()
	for group := range r.Groups() {
		bounds := func(field ice.NestedField) (lower, upper typed.Value, known bool) { return r.Bounds(group, field) }
		if admits != nil && !admits(bounds) {
			continue
		}
		if err := visit(r, group); err != nil {
			return err
		}
	}
	return nil
}
