package maintain_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
)

func idOf(row string) int64 {
	id, _, _ := strings.Cut(row, "|")
	return must(strconv.ParseInt(id, 10, 64))
}

func (r *rig) forget(ids []int64) {
	r.want = slices.DeleteFunc(r.want, func(row string) bool { return slices.Contains(ids, idOf(row)) })
}

// appendRows commits one file.
func (r *rig) appendRows(kind string, count int) {
	file, rows := r.file(r.load(), catalog.NewDataPath(r.load()), kind, slices.Repeat([]string{"note"}, count)...)
	r.add(rows, file)
}

// idsIn reads a file with the Parquet library alone.
func (r *rig) idsIn(tbl *table.Table, file iceberg.DataFile) (ids []int64) {
	reader := must(parquetfile.NewParquetReader(must(must(tbl.FS(r.t.Context())).Open(file.FilePath()))))
	defer reader.Close()
	for group := range reader.NumRowGroups() {
		some := make([]int64, reader.RowGroup(group).NumRows())
		_, _, err := must(reader.RowGroup(group).Column(0)).(*parquetfile.Int64ColumnChunkReader).ReadBatch(int64(len(some)), some, nil, nil)
		check(err)
		ids = append(ids, some...)
	}
	return ids
}

// storeDeletes writes a delete file as another engine would, beside a data file.
func (r *rig) storeDeletes(tbl *table.Table, beside iceberg.DataFile, batch arrow.RecordBatch, args table.DataFileArgs) iceberg.DataFile {
	var content bytes.Buffer
	writer := must(pqarrow.NewFileWriter(batch.Schema(), &content, nil, pqarrow.DefaultWriterProps()))
	check(writer.Write(batch))
	check(writer.Close())
	args.FilePath, args.FileSize = catalog.DataFolder(tbl)+"/"+uuid.NewString()+"-deletes.parquet", int64(content.Len())
	args.Format, args.FormatVersion, args.Metadata = iceberg.ParquetFile, 2, must(writer.FileMetadata())
	args.Spec, args.PartitionValues = tbl.Spec(), beside.Partition()
	check(must(tbl.FS(r.t.Context())).(iceio.WriteFileIO).WriteFile(args.FilePath, content.Bytes()))
	return must(table.DataFileFromMetadata(args))
}

func (r *rig) commitDeletes(ids []int64, deletes []iceberg.DataFile) {
	r.change(func(tx *table.Transaction) error {
		return tx.NewRowDelta(nil).AddDeletes(deletes...).Commit(r.t.Context())
	})
	r.forget(ids)
}

// deleters are the ways in which other engines delete rows without rewriting files.
var deleters = map[string]func(r *rig, ids ...int64){
	"positions for each file":     func(r *rig, ids ...int64) { r.deletePositions(ids, "truncate(16)", true) },
	"positions with whole bounds": func(r *rig, ids ...int64) { r.deletePositions(ids, "full", false) },
	"positions with cut bounds":   func(r *rig, ids ...int64) { r.deletePositions(ids, "truncate(16)", false) },
	"positions without bounds":    func(r *rig, ids ...int64) { r.deletePositions(ids, "none", false) },
	"equality":                    (*rig).deleteByID,
}

// deletePositions writes a delete file for each data file, or else for each partition.
func (r *rig) deletePositions(ids []int64, metrics string, forEachFile bool) {
	tbl, files := r.load(), r.files()
	slices.SortFunc(files, func(a, b iceberg.DataFile) int { return strings.Compare(a.FilePath(), b.FilePath()) })
	rows, beside := map[string][]string{}, map[string]iceberg.DataFile{}
	for _, file := range files {
		scope := fmt.Sprint(file.Partition())
		if forEachFile {
			scope = file.FilePath()
		}
		for position, id := range r.idsIn(tbl, file) {
			if slices.Contains(ids, id) {
				rows[scope] = append(rows[scope], fmt.Sprintf(`{"file_path":%q,"pos":%d}`, file.FilePath(), position))
				beside[scope] = file
			}
		}
	}
	var deletes []iceberg.DataFile
	for _, scope := range slices.Sorted(maps.Keys(rows)) {
		args := table.DataFileArgs{
			Content: iceberg.EntryContentPosDeletes, Properties: iceberg.Properties{table.DefaultWriteMetricsModeKey: metrics},
			Schema: iceberg.NewSchema(0, slices.Concat(iceberg.PositionalDeleteSchema.Fields(), schema.Fields())...),
		}
		if forEachFile {
			args.ReferencedDataFile = &scope
		}
		deletes = append(deletes, r.storeDeletes(tbl, beside[scope], parse(iceberg.PositionalDeleteSchema, strings.Join(rows[scope], ",")), args))
	}
	r.commitDeletes(ids, deletes)
}

// deleteByID writes a file of equality deletes for each partition that has one of the rows.
func (r *rig) deleteByID(ids ...int64) {
	tbl := r.load()
	var keys []string
	for _, id := range ids {
		keys = append(keys, fmt.Sprintf(`{"id":%d}`, id))
	}
	deletes := map[string]iceberg.DataFile{}
	for _, file := range r.files() {
		partition := fmt.Sprint(file.Partition())
		if deletes[partition] == nil && slices.ContainsFunc(r.idsIn(tbl, file), func(id int64) bool { return slices.Contains(ids, id) }) {
			deletes[partition] = r.storeDeletes(tbl, file, parse(iceberg.NewSchema(0, schema.Field(0)), strings.Join(keys, ",")),
				table.DataFileArgs{Content: iceberg.EntryContentEqDeletes, EqualityFieldIDs: []int{1}, Schema: schema})
		}
	}
	r.commitDeletes(ids, slices.Collect(maps.Values(deletes)))
}

// prepareUpdate does what a mirror does: it writes a file of new rows, and new delete files for the files that have the old ones.
func (r *rig) prepareUpdate(tbl *table.Table, ids []int64) (swap *rewrite.Swap, added []string) {
	ctx := r.t.Context()
	file, added := r.file(tbl, catalog.NewDataPath(tbl), "a", slices.Repeat([]string{"updated"}, len(ids))...)
	swap = &rewrite.Swap{Operation: table.OpOverwrite, Added: []iceberg.DataFile{file}, Summary: map[string]string{position: "moved"}}
	for _, file := range must(new(scan.Lister).List(ctx, tbl)) {
		reader, found := must(scan.Open(ctx, tbl, file)), roaring64.New()
		for group := range reader.Groups() {
			check(reader.Each(ctx, group, schema.Fields()[:1], func(position int64, row []typed.Value) error {
				if slices.Contains(ids, row[0].Int()) {
					found.Add(uint64(position))
				}
				return nil
			}))
		}
		if !found.IsEmpty() {
			found.Or(must(reader.Deleted(ctx)))
			swap.Added, swap.Amended = append(swap.Added, must(rewrite.WriteDeletes(ctx, tbl, file, found))), append(swap.Amended, file)
		}
		check(reader.Close())
	}
	return swap, added
}

func (r *rig) update(ids ...int64) {
	tbl := r.load()
	swap, added := r.prepareUpdate(tbl, ids)
	change := must(swap.Write(r.t.Context(), tbl))
	change.SetProperties(map[string]string{position: strconv.Itoa(r.nextID)})
	check(commit.Target{Catalog: r.catalog, ID: r.id}.Send(r.t.Context(), tbl, change))
	r.forget(ids)
	r.want = append(r.want, added...)
}

// census counts what the current snapshot has, by the names of its summary.
func (r *rig) census() map[string]int64 {
	tbl, counts := r.load(), map[string]int64{}
	files := must(tbl.FS(r.t.Context()))
	for _, manifest := range must(tbl.CurrentSnapshot().Manifests(files)) {
		counts["manifests"]++
		for entry, err := range manifest.Entries(files, true) {
			file := must(entry, err).DataFile()
			names := map[iceberg.ManifestEntryContent][2]string{
				iceberg.EntryContentData:       {"total-data-files", "total-records"},
				iceberg.EntryContentPosDeletes: {"total-delete-files", "total-position-deletes"},
				iceberg.EntryContentEqDeletes:  {"total-delete-files", "total-equality-deletes"},
			}[file.ContentType()]
			counts[names[0]]++
			counts[names[1]] += file.Count()
			counts["total-files-size"] += file.FileSizeBytes()
		}
	}
	return counts
}

func (r *rig) wantRightTotals() {
	r.t.Helper()
	counts, summary := r.census(), r.load().CurrentSnapshot().Summary.Properties
	for _, name := range []string{"data-files", "records", "delete-files", "position-deletes", "equality-deletes", "files-size"} {
		if got, want := summary["total-"+name], strconv.FormatInt(counts["total-"+name], 10); got != want {
			r.t.Fatalf("the summary's total-%s is %q, want %s", name, got, want)
		}
	}
}
