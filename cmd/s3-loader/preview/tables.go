package preview

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"s3-loader/internal/columns"
	"s3-loader/internal/terminal"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/scan"
	"s3-loader/sink/iceberg/schema"
)

// table is what a table would be, and what it would gain.
type table struct {
	name     string
	isMirror bool
	// isOfSampleAlone says that the real table, if there is one, was not looked at.
	isOfSampleAlone bool
	// before is nil for a table that does not exist yet.
	before       *ice.Schema
	leaves       []schema.Leaf
	partitioning string

	rows int
	// partitions and filled count rows: by partition, and by each top-level column in which they have a value.
	partitions, filled map[string]int
	// timeless has the partitions without their days and hours. Those grow with a sample's span, and not with a batch's.
	timeless map[string]bool
	// unmapped is the first value of that column.
	unmapped string
	// examples are the first rows, as JSON without nulls.
	examples []string
}

// readTable reads the files that a rehearsal has given a table.
func readTable(ctx context.Context, rehearsal *catalog.Catalog, name string) (*table, error) {
	id, err := rehearsal.Identifier(name)
	if err != nil {
		return nil, err
	}
	tbl, err := rehearsal.LoadTable(ctx, id)
	if err != nil {
		return nil, err
	}
	t := &table{
		name: name, leaves: schema.Leaves(tbl.Schema()), partitioning: schema.DescribeSpec(tbl.Spec(), tbl.Schema()),
		partitions: map[string]int{}, filled: map[string]int{}, timeless: map[string]bool{},
	}
	if before, err := rehearsal.LoadReal(ctx, id); err == nil {
		t.before = before.Schema()
	} else if !errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, err
	}
	files, err := rehearsedFiles(ctx, rehearsal, tbl)
	for _, file := range files {
		if err == nil {
			err = t.read(ctx, tbl, file)
		}
	}
	return t, err
}

func rehearsedFiles(ctx context.Context, rehearsal *catalog.Catalog, tbl *icetable.Table) ([]*scan.File, error) {
	storage, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	manifests, err := commit.LiveManifests(storage, tbl)
	if err != nil {
		return nil, err
	}
	manifests = slices.DeleteFunc(manifests, func(m ice.ManifestFile) bool { return !rehearsal.Rehearsed(m.FilePath()) })
	files, err := new(scan.Lister).ListIn(storage, tbl, manifests)
	return slices.DeleteFunc(files, func(file *scan.File) bool { return !rehearsal.Rehearsed(file.FilePath()) }), err
}

func (t *table) read(ctx context.Context, tbl *icetable.Table, file *scan.File) error {
	reader, err := scan.Open(ctx, tbl, file)
	if err != nil {
		return err
	}
	defer reader.Close()
	fields := slices.DeleteFunc(tbl.Schema().Fields(), func(f ice.NestedField) bool { return datafile.TypeOf(f.Type).Kind == typed.Unsupported })
	partition, timeless := partitionOf(tbl, file)
	t.timeless[timeless] = true
	for group := 0; group < reader.Groups() && err == nil; group++ {
		err = reader.Each(ctx, group, fields, func(_ int64, row []typed.Value) error {
			t.add(fields, row)
			t.partitions[partition]++
			return nil
		})
	}
	return err
}

func (t *table) add(fields []ice.NestedField, row []typed.Value) {
	t.rows++
	var members []string
	for i, value := range row {
		if value == nil {
			continue
		}
		t.filled[fields[i].Name]++
		if fields[i].Name == columns.Unmapped && t.unmapped == "" {
			t.unmapped = terminal.Shorten(string(value), maxValueLength)
		}
		if t.rows <= shownRows {
			text := typed.AppendJSON(nil, datafile.TypeOf(fields[i].Type), value)
			members = append(members, strconv.Quote(fields[i].Name)+":"+terminal.Shorten(string(text), maxValueLength))
		}
	}
	if t.rows <= shownRows {
		t.examples = append(t.examples, "{"+strings.Join(members, ",")+"}")
	}
}

// partitionOf is like day=2026-03-04/type=click, and timeless is then type=click. Both are empty for a file with no partition.
func partitionOf(tbl *icetable.Table, file *scan.File) (whole, timeless string) {
	spec := tbl.Metadata().PartitionSpecByID(int(file.SpecID()))
	types := spec.PartitionType(tbl.Schema()).FieldList
	for i, field := range spec.Fields() {
		part := "/" + field.Name + "=" + field.Transform.ToHumanStrType(types[i].Type, file.Partition()[field.FieldID])
		whole += part
		if _, isTime := field.Transform.(ice.TimeTransform); !isTime {
			timeless += part
		}
	}
	return strings.TrimPrefix(whole, "/"), strings.TrimPrefix(timeless, "/")
}
