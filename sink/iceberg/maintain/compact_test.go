package maintain_test

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/test/fakeaws"
)

func TestCompactionMergesEachPartition(t *testing.T) {
	r := newRig(t, nil)
	r.append(5, "a", "x/../y z", "")
	before := r.load().Properties()

	if got, want := r.round(maintain.Options{}), (maintain.Report{FilesCompacted: 15, FilesWritten: 3}); got != want {
		t.Errorf("report %+v, want %+v", got, want)
	}
	r.wantIntact()
	tbl := r.load()
	if !maps.Equal(tbl.Properties(), before) {
		t.Errorf("properties changed from %v to %v", before, tbl.Properties())
	}
	summary := tbl.CurrentSnapshot().Summary
	if summary.Operation != table.OpReplace || summary.Properties["total-records"] != "30" || summary.Properties["total-data-files"] != "3" {
		t.Errorf("summary %v", summary)
	}
	for _, filter := range []iceberg.BooleanExpression{iceberg.EqualTo(iceberg.Reference("kind"), "a"), iceberg.IsNull(iceberg.Reference("kind"))} {
		if tasks := must(tbl.Scan(table.WithRowFilter(filter)).PlanFiles(t.Context())); len(tasks) != 1 || tasks[0].File.Count() != 10 {
			t.Errorf("%v reads %d files, want one of 10 rows", filter, len(tasks))
		}
	}
	r.ahead = 2 * time.Hour
	if again := r.round(maintain.Options{}); again != (maintain.Report{}) {
		t.Errorf("a second round did %+v", again)
	}
}

func TestRowsAreRewrittenOnlyAFewTimes(t *testing.T) {
	r := newRig(t, nil)
	m := r.maintainer(maintain.Options{})
	const commits = 32
	for range commits {
		r.append(1, "a")
		must(m.Round(t.Context()))
	}
	rewritten := 0
	for _, snapshot := range r.load().Metadata().Snapshots() {
		if snapshot.Summary.Operation == table.OpReplace {
			rewritten += must(strconv.Atoi(snapshot.Summary.Properties["added-records"]))
		}
	}
	// Each rewrite at least quadruples a row's file, and 4³ is more than 32.
	if rewritten > 2*len(r.want) || len(r.files()) > 4 {
		t.Errorf("%d rewrites of %d rows left %d files", rewritten, len(r.want), len(r.files()))
	}
	r.wantIntact()
}

func TestMergesStopAtTheTargetSize(t *testing.T) {
	r := newRig(t, nil)
	r.append(9, "a")
	size := r.files()[0].FileSizeBytes()
	if got := r.round(maintain.Options{TargetFileSize: size}); got.FilesCompacted != 0 {
		t.Errorf("files of the target size were merged: %+v", got)
	}
	if got := r.round(maintain.Options{TargetFileSize: size * 29 / 10}); got.FilesCompacted != 9 || got.FilesWritten != 3 {
		t.Errorf("report %+v, want three merges of three", got)
	}
	r.wantIntact()
}

func TestAPartitionThatIsDoneIsMergedAndThenLeftUnread(t *testing.T) {
	r := newRig(t, nil)
	r.append(2, "a")
	m := r.maintainer(maintain.Options{})
	if got := must(m.Round(t.Context())); got.FilesCompacted != 0 {
		t.Errorf("two fresh files were merged: %+v", got)
	}
	r.ahead = 25 * time.Hour
	if got := must(m.Round(t.Context())); got.FilesCompacted != 2 {
		t.Errorf("two old files were not merged: %+v", got)
	}
	must(m.Round(t.Context()))
	r.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if strings.HasSuffix(call.Key, "-m0.avro") {
			t.Errorf("%s was read again", call.Key)
		}
		return nil
	})
	must(m.Round(t.Context()))
}

func TestCompactionFollowsSchemaAndSpecChanges(t *testing.T) {
	r := newRig(t, nil)
	r.append(2, "a")
	r.change(func(tx *table.Transaction) error {
		list := &iceberg.ListType{ElementID: 7, Element: iceberg.PrimitiveTypes.String}
		return tx.UpdateSchema(true, false).RenameColumn([]string{"note"}, "remark").AddColumn([]string{"tags"}, list, "", false, nil).Commit()
	})
	r.append(2, "a")
	r.change(func(tx *table.Transaction) error { return tx.UpdateSpec(true).RemoveField("at_day").Commit() })

	if got := r.round(maintain.Options{}); got.FilesCompacted != 4 {
		t.Errorf("report %+v", got)
	}
	r.wantIntact()
	if file := r.files()[0]; file.SpecID() != 0 || len(file.Partition()) != 2 {
		t.Errorf("the merged file is in spec %d, partition %v", file.SpecID(), file.Partition())
	}
}

func TestALongValueIsNotHiddenByBounds(t *testing.T) {
	r := newRig(t, nil)
	long := strings.Repeat("z", 5000)
	for _, note := range []string{"a", "b", long, "c"} {
		tbl := r.load()
		file, rows := r.file(tbl, catalog.NewDataPath(tbl), "a", note)
		r.add(rows, file)
	}
	r.round(maintain.Options{})
	file := r.files()[0]
	if upper, bounded := file.UpperBoundValues()[5]; file.Count() != 4 || bounded && string(upper) < long {
		t.Errorf("a file of %d rows has the upper bound %q", file.Count(), upper)
	}
	if rows := r.rows(table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("note"), "b"))); len(rows) != 1 {
		t.Errorf("a filter finds %d rows, want 1", len(rows))
	}
	if _, bounded := file.UpperBoundValues()[1]; !bounded {
		t.Error("the other columns lost their bounds")
	}
}

func TestCompactionBesideOtherWriters(t *testing.T) {
	deleteFirstRow := func(r *rig) {
		r.change(func(tx *table.Transaction) error {
			return tx.Delete(r.t.Context(), iceberg.EqualTo(iceberg.Reference("id"), int64(1)), nil)
		})
		r.want = r.want[1:]
	}
	deleteByEquality := func(r *rig) {
		r.change(func(tx *table.Transaction) error {
			keys := parse(iceberg.NewSchema(0, schema.Fields()[:3]...), `{"id":1,"kind":"a","at":"2024-01-02T03:04:05.678901Z"}`)
			deletes := must(tx.WriteEqualityDeletes(r.t.Context(), []int{1, 2, 3}, func(yield func(arrow.RecordBatch, error) bool) { yield(keys, nil) }))
			return tx.NewRowDelta(nil).AddDeletes(deletes...).Commit(r.t.Context())
		})
		r.want = r.want[1:]
	}
	mergeOnRead := iceberg.Properties{table.WriteDeleteModeKey: table.WriteModeMergeOnRead}
	for name, test := range map[string]struct {
		properties iceberg.Properties
		act        func(*rig)
		compacted  int
	}{
		"an append":                    {nil, func(r *rig) { r.append(1, "a") }, 4},
		"an append that merges":        {iceberg.Properties{table.ManifestMinMergeCountKey: "5"}, func(r *rig) { r.append(1, "a") }, 4},
		"a position delete":            {mergeOnRead, deleteFirstRow, 0},
		"an equality delete":           {nil, deleteByEquality, 0},
		"a delete that rewrites":       {nil, deleteFirstRow, 0},
		"another replica's compaction": {nil, func(r *rig) { r.round(maintain.Options{}) }, 0},
		"a rollback": {nil, func(r *rig) {
			r.change(func(tx *table.Transaction) error {
				return tx.RollbackToSnapshot(*r.load().CurrentSnapshot().ParentSnapshotID)
			})
			r.want = r.want[:6]
		}, 0},
	} {
		for moment, matches := range map[string]func(*fakeaws.Call) bool{"while merging": writesData, "while committing": isCommit} {
			t.Run(name+" "+moment, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, test.properties)
				r.append(4, "a")
				r.once(matches, func(*fakeaws.Call) error { test.act(r); return nil })
				if got := r.round(maintain.Options{}); got.FilesCompacted != test.compacted {
					t.Errorf("report %+v, want %d files compacted", got, test.compacted)
				}
				r.wantIntact()
			})
		}
	}
	t.Run("files before and after a delete file are merged", func(t *testing.T) {
		r := newRig(t, mergeOnRead)
		r.append(4, "a")
		deleteFirstRow(r)
		r.append(5, "a")
		if got := r.round(maintain.Options{}); got.FilesCompacted != 9 {
			t.Errorf("report %+v", got)
		}
		r.wantIntact()
	})
}

func TestCompactionIsCommittedOnceWhenTheReplyIsLost(t *testing.T) {
	r := newRig(t, iceberg.Properties{table.CommitNumRetriesKey: "4"})
	r.append(4, "a")
	r.once(isCommit, loseReply)
	if got := r.round(maintain.Options{}); got.FilesCompacted != 4 || len(r.load().Metadata().Snapshots()) != 5 {
		t.Errorf("report %+v and %d snapshots", got, len(r.load().Metadata().Snapshots()))
	}
	r.wantIntact()
}

func TestAStalledCompactionIsNotCommitted(t *testing.T) {
	r := newRig(t, nil)
	r.append(4, "a")
	r.once(writesData, func(*fakeaws.Call) error { r.ahead = 7 * time.Hour; return nil })
	if got, err := r.maintainer(maintain.Options{}).Round(t.Context()); err == nil || got != (maintain.Report{Failures: 1}) || len(r.files()) != 4 {
		t.Errorf("report %+v, error %v", got, err)
	}
}

func TestADamagedFileHoldsUpOnlyItsOwnMerge(t *testing.T) {
	for name, damage := range map[string]func(r *rig, content []byte) []byte{
		"cut short": func(_ *rig, content []byte) []byte { return content[:len(content)/2] },
		"garbled": func(_ *rig, content []byte) []byte {
			return slices.Concat(bytes.Repeat([]byte{0xff}, 200), content[200:])
		},
		"fewer rows": func(r *rig, _ []byte) []byte {
			r.file(r.load(), "s3://lake/short", "secret-kind", "one")
			return r.cloud.Objects("lake")[0].Body
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			r.append(4, "secret-kind", "z")
			files := r.files()
			victim := files[slices.IndexFunc(files, func(f iceberg.DataFile) bool { return f.Partition()[1000] != "z" })].FilePath()
			objects := r.cloud.Objects("lake")
			content := objects[slices.IndexFunc(objects, func(o fakeaws.Object) bool { return strings.HasSuffix(victim, o.Key) })].Body
			check(must(r.load().FS(t.Context())).(iceio.WriteFileIO).WriteFile(victim, damage(r, content)))

			got, err := r.maintainer(maintain.Options{}).Round(t.Context())
			if got != (maintain.Report{FilesCompacted: 4, FilesWritten: 1, Failures: 1}) || strings.Contains(err.Error(), "secret") {
				t.Errorf("report %+v, error %v", got, err)
			}
		})
	}
}

func TestAMergeThatWasRolledBackAndExpiredIsNotCommittedAgain(t *testing.T) {
	r := newRig(t, nil)
	r.append(4, "a")
	before := r.load().CurrentSnapshot().SnapshotID
	r.once(isCommit, func(call *fakeaws.Call) error {
		check(call.Apply())
		r.setRef(table.MainBranch, before, table.BranchRef, 0)
		later := func() time.Time { return time.Now().Add(6 * day) }
		must(maintain.New(r.catalog, r.id, maintain.Options{TargetFileSize: noMerges, Now: later}).Round(t.Context()))
		return fakeaws.ErrDropped
	})
	r.round(maintain.Options{})
	r.wantIntact()
}

func TestAMergedColumnHasBothBoundsOrNeither(t *testing.T) {
	for _, length := range []int{300, 5000} {
		for _, notes := range [][]string{{strings.Repeat("a", length), "b"}, {"a", strings.Repeat("b", length)}, {"", strings.Repeat("b", length)}} {
			r := newRig(t, nil)
			for range 4 {
				file, rows := r.file(r.load(), catalog.NewDataPath(r.load()), "a", notes...)
				r.add(rows, file)
			}
			if report := r.round(maintain.Options{}); report.FilesWritten != 1 {
				t.Fatalf("report %+v", report)
			}
			merged := must(parquetfile.NewParquetReader(must(must(r.load().FS(t.Context())).Open(r.files()[0].FilePath()))))
			for i, chunk := range merged.MetaData().RowGroups[0].Columns {
				if stats := chunk.MetaData.Statistics; stats.IsSetMinValue() != stats.IsSetMaxValue() || stats.IsSetMin() != stats.IsSetMax() {
					t.Errorf("with notes of %d and %d bytes, column %d has one bound", len(notes[0]), len(notes[1]), i)
				}
			}
			check(merged.Close())
			for _, note := range notes {
				if rows := r.rows(table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("note"), note))); len(rows) != 4 {
					t.Errorf("a filter finds %d of 4 notes of %d bytes", len(rows), len(note))
				}
			}
		}
	}
}
