package scan_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
	"s3-loader/test/fakeaws"
)

var types = iceberg.PrimitiveTypes

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rig is a table in Glue, whose files another engine writes.
type rig struct {
	t       testing.TB
	cloud   *fakeaws.Cloud
	catalog *catalog.Catalog
	tbl     *table.Table
	// writing has the options of the next files.
	writing []parquet.WriterProperty
}

func newRig(t testing.TB, fields ...iceberg.NestedField) *rig {
	r := &rig{t: t, cloud: fakeaws.New()}
	r.cloud.CreateBucket("lake")
	r.catalog = must(catalog.New(catalog.Options{Type: catalog.Glue, Warehouse: "s3://lake/wh", AWS: r.cloud.Config("test"), Storage: catalog.Storage{PathStyle: true}}))
	r.tbl = must(r.catalog.CreateTable(t.Context(), table.Identifier{"db", "t"}, iceberg.NewSchema(0, fields...), *iceberg.UnpartitionedSpec, nil))
	return r
}

func (r *rig) reload() { r.tbl = must(r.catalog.LoadTable(r.t.Context(), r.tbl.Identifier())) }

func (r *rig) change(edit func(*table.Transaction) error) {
	tx := r.tbl.NewTransaction()
	check(edit(tx))
	must(tx.Commit(r.t.Context()))
	r.reload()
}

func (r *rig) field(name string) iceberg.NestedField {
	field, found := r.tbl.Schema().FindFieldByName(name)
	if !found {
		r.t.Fatalf("there is no field %s", name)
	}
	return field
}

func (r *rig) put(name string, content []byte) {
	check(must(r.tbl.FS(r.t.Context())).(iceio.WriteFileIO).WriteFile(name, content))
}

// store writes JSON rows with the Parquet library.
func (r *rig) store(rows string, args table.DataFileArgs) (iceberg.DataFile, []byte) {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, must(table.SchemaToArrowSchema(r.tbl.Schema(), nil, true, false)), strings.NewReader("["+rows+"]"))
	check(err)
	var content bytes.Buffer
	writer := must(pqarrow.NewFileWriter(batch.Schema(), &content, parquet.NewWriterProperties(r.writing...), pqarrow.DefaultWriterProps()))
	check(writer.Write(batch))
	check(writer.Close())
	args.Schema, args.Spec, args.Format, args.FormatVersion = r.tbl.Schema(), r.tbl.Spec(), iceberg.ParquetFile, 2
	args.Metadata, args.FilePath, args.FileSize = must(writer.FileMetadata()), catalog.NewDataPath(r.tbl), int64(content.Len())
	args.Properties = iceberg.Properties{table.DefaultWriteMetricsModeKey: "truncate(16)"}
	r.put(args.FilePath, content.Bytes())
	return must(table.DataFileFromMetadata(args)), content.Bytes()
}

func (r *rig) add(files ...iceberg.DataFile) {
	swap := rewrite.Swap{Operation: table.OpAppend, Added: files}
	check(commit.Target{Catalog: r.catalog, ID: r.tbl.Identifier()}.Send(r.t.Context(), r.tbl, must(swap.Write(r.t.Context(), r.tbl))))
	r.reload()
}

func (r *rig) append(rows string) []byte {
	file, content := r.store(rows, table.DataFileArgs{})
	r.add(file)
	return content
}

func (r *rig) list() []*scan.File { return must(new(scan.Lister).List(r.t.Context(), r.tbl)) }

// read gives copies of a file's live rows, by position.
func (r *rig) read(file *scan.File, fields ...iceberg.NestedField) (map[int64][]typed.Value, error) {
	reader, err := scan.Open(r.t.Context(), r.tbl, file)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	rows := map[int64][]typed.Value{}
	for group := 0; group < reader.Groups() && err == nil; group++ {
		err = reader.Each(r.t.Context(), group, fields, func(position int64, row []typed.Value) error {
			for _, value := range row {
				rows[position] = append(rows[position], bytes.Clone(value))
			}
			return nil
		})
	}
	return rows, err
}

func number(n int64) typed.Value  { return typed.AppendInt(nil, n) }
func decimal(n int64) typed.Value { return typed.AppendInt(number(n), n>>63) }
