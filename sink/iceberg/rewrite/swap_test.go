package rewrite_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
	"s3-loader/test/tablerows"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rig is a table that is partitioned by a column with the name of one in a delete file.
type rig struct {
	t       *testing.T
	catalog *catalog.Catalog
	id      table.Identifier
}

func newRig(t *testing.T, properties iceberg.Properties) *rig {
	r := &rig{t, must(catalog.New(catalog.Options{Type: catalog.Local, Warehouse: t.TempDir()})), table.Identifier{"db", "t"}}
	t.Cleanup(func() { r.catalog.Close() })
	schema := iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}, iceberg.NestedField{ID: 2, Name: "pos", Type: iceberg.PrimitiveTypes.String})
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "pos", Transform: iceberg.IdentityTransform{}})
	must(r.catalog.CreateTable(t.Context(), r.id, schema, spec, properties))
	return r
}

func (r *rig) load() *table.Table { return must(r.catalog.LoadTable(r.t.Context(), r.id)) }

func (r *rig) commit(swap *rewrite.Swap) error {
	tbl := r.load()
	change, err := swap.Write(r.t.Context(), tbl)
	if err != nil {
		return err
	}
	return commit.Target{Catalog: r.catalog, ID: r.id}.Send(r.t.Context(), tbl, change)
}

func (r *rig) append(partition string, ids ...int64) {
	tbl := r.load()
	w := must(datafile.Create(r.t.Context(), tbl, datafile.Options{Fields: tbl.Schema().Fields(), Spec: tbl.Spec(), Partition: map[int]any{1000: partition}}))
	feeds := w.OwnFeeds()
	for _, id := range ids {
		w.Set(feeds[0], typed.AppendInt(nil, id))
		w.Set(feeds[1], typed.Value(partition))
		check(w.EndRow())
	}
	file := must(w.Finish())
	check(w.Close())
	check(r.commit(&rewrite.Swap{Operation: table.OpAppend, Added: []iceberg.DataFile{file}}))
}

func (r *rig) fileOf(partition string) *scan.File {
	files := must(new(scan.Lister).List(r.t.Context(), r.load()))
	return files[slices.IndexFunc(files, func(file *scan.File) bool { return file.Partition()[1000] == partition })]
}

// amending prepares a delete file with all of a file's deleted positions.
func (r *rig) amending(partition string, positions ...uint64) *rewrite.Swap {
	file := r.fileOf(partition)
	deletes := must(rewrite.WriteDeletes(r.t.Context(), r.load(), file, roaring64.BitmapOf(positions...)))
	return &rewrite.Swap{Operation: table.OpDelete, Added: []iceberg.DataFile{deletes}, Amended: []*scan.File{file}}
}

// copying prepares a copy of a file without some more of its rows.
func (r *rig) copying(partition string, positions ...uint64) *rewrite.Swap {
	file := r.fileOf(partition)
	copied := must(rewrite.Copy(r.t.Context(), r.load(), []rewrite.Input{{File: file, AlsoDeleted: roaring64.BitmapOf(positions...)}}, rewrite.CopyOptions{}))
	return &rewrite.Swap{Operation: table.OpOverwrite, Added: []iceberg.DataFile{copied}, Removed: []*scan.File{file}}
}

// want reads the table with the Iceberg library.
func (r *rig) want(deleteFiles string, ids ...int64) {
	r.t.Helper()
	var got []int64
	for row, err := range tablerows.Read(r.t.Context(), r.load(), "id") {
		got = append(got, must(row, err)["id"].(int64))
	}
	slices.Sort(got)
	if total := r.load().CurrentSnapshot().Summary.Properties["total-delete-files"]; !slices.Equal(got, ids) || total != deleteFiles {
		r.t.Errorf("the table has the rows %v and %s delete files, want %v and %s", got, total, ids, deleteFiles)
	}
}

func TestDeleteFilesReplaceEachOtherAndGoWithTheirDataFile(t *testing.T) {
	r := newRig(t, iceberg.Properties{table.ParquetRowGroupLimitKey: "2", table.DefaultWriteMetricsModeKey: "none"})
	check(r.commit(&rewrite.Swap{Operation: table.OpAppend}))
	r.want("0")
	r.append("a", 0, 1, 2, 3, 4)
	// The delete file must follow its data file, and not the table.
	tx := r.load().NewTransaction()
	check(tx.UpdateSpec(true).RemoveField("pos").Commit())
	must(tx.Commit(t.Context()))

	check(r.commit(r.amending("a", 1)))
	r.want("1", 0, 2, 3, 4)
	second := r.amending("a", 1, 2)
	check(r.commit(second))
	r.want("1", 0, 3, 4)
	deletes, data := second.Added[0], r.fileOf("a")
	pathID := iceberg.PositionalDeleteSchema.Field(0).ID
	if string(deletes.LowerBoundValues()[pathID]) != data.FilePath() || string(deletes.UpperBoundValues()[pathID]) != data.FilePath() ||
		data.Deletes[0].PartitionKey != data.PartitionKey {
		t.Errorf("the delete file is in partition %s and has the lower bound %q", data.Deletes[0].PartitionKey, deletes.LowerBoundValues()[pathID])
	}
	reader := must(scan.Open(t.Context(), r.load(), data))
	defer reader.Close()
	if reader.Groups() != 3 {
		t.Errorf("five rows are in %d row groups", reader.Groups())
	}

	check(r.commit(r.copying("a", 2, 4)))
	r.want("0", 0, 3)
	nothing := must(rewrite.Copy(t.Context(), r.load(), []rewrite.Input{{File: r.fileOf("a"), AlsoDeleted: roaring64.BitmapOf(0, 1)}}, rewrite.CopyOptions{}))
	if nothing != nil {
		t.Errorf("a copy of no rows is %v", nothing)
	}
}

func TestASwapIsRefusedOnlyIfItsOwnFileHasChanged(t *testing.T) {
	prepare := map[string]func(*rig, string, ...uint64) *rewrite.Swap{"a delete file": (*rig).amending, "a copy": (*rig).copying}
	for name, prepareOurs := range prepare {
		for rivalName, prepareRival := range prepare {
			for partition, want := range map[string][]int64{"a": {0, 2, 10, 11, 12}, "b": {1, 2, 10, 12}} {
				t.Run(name+" after "+rivalName+" in "+partition, func(t *testing.T) {
					r := newRig(t, iceberg.Properties{table.ManifestMinMergeCountKey: "2"})
					r.append("a", 0, 1, 2)
					r.append("b", 10, 11, 12)
					ours, rival := prepareOurs(r, "a", 0), prepareRival(r, partition, 1)
					must(ours.Write(t.Context(), r.load())) // a try that loses the race
					check(r.commit(rival))
					if err := r.commit(ours); errors.Is(err, rewrite.ErrOvertaken) != (partition == "a") {
						t.Errorf("error %v", err)
					}
					deleteFiles := len(r.fileOf("a").Deletes) + len(r.fileOf("b").Deletes)
					r.want([]string{"0", "1", "2"}[deleteFiles], want...)
				})
			}
		}
	}
}

func TestADeleteFileThatAnotherWriterLeftDanglingGoes(t *testing.T) {
	r := newRig(t, nil)
	r.append("a", 0, 1)
	check(r.commit(r.amending("a", 0)))
	// This commit drops the data manifests and keeps the others.
	tbl := r.load()
	manifests := slices.DeleteFunc(must(tbl.CurrentSnapshot().Manifests(must(tbl.FS(t.Context())))), func(manifest iceberg.ManifestFile) bool {
		return manifest.ManifestContent() == iceberg.ManifestContentData
	})
	change := must(commit.Snapshot{ID: 1, Operation: table.OpDelete, Manifests: manifests, Removed: commit.TallyOf(r.fileOf("a"))}.Write(t.Context(), tbl))
	check(commit.Target{Catalog: r.catalog, ID: r.id}.Send(t.Context(), tbl, change))
	r.want("1")
	r.append("b", 2)
	r.want("0", 2)
}

func TestMisuseThatWouldChangeRowsIsRefused(t *testing.T) {
	r := newRig(t, nil)
	r.append("a", 0, 1)
	r.append("b", 2)
	landed := r.amending("a", 0)
	check(r.commit(landed))
	unnamed, unreplaced := r.amending("a", 0, 1), r.amending("a", 0, 1)
	unnamed.Amended, unreplaced.Added = nil, nil
	for name, swap := range map[string]*rewrite.Swap{"landed": landed, "with no amended file": unnamed, "with no delete file": unreplaced} {
		if r.commit(swap) == nil {
			t.Errorf("a swap %s was committed", name)
		}
	}
	for name, inputs := range map[string][]rewrite.Input{
		"two partitions":          {{File: r.fileOf("a")}, {File: r.fileOf("b")}},
		"a position past the end": {{File: r.fileOf("b"), AlsoDeleted: roaring64.BitmapOf(1)}},
	} {
		if _, err := rewrite.Copy(t.Context(), r.load(), inputs, rewrite.CopyOptions{}); err == nil {
			t.Errorf("a copy with %s was written", name)
		}
	}
	r.want("1", 1, 2)
}
