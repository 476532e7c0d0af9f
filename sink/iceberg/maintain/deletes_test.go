package maintain_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/test/fakeaws"
)

func forEachDeleter(t *testing.T, test func(t *testing.T, r *rig, remove func(ids ...int64))) {
	for name, deleter := range deleters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, nil)
			test(t, r, func(ids ...int64) { deleter(r, ids...) })
			r.wantIntact()
			r.wantRightTotals()
		})
	}
}

func TestSmallFilesAreMergedWithoutTheirDeletedRows(t *testing.T) {
	forEachDeleter(t, func(t *testing.T, r *rig, remove func(...int64)) {
		r.append(4, "a", "")
		remove(1, 2, 3, 6, 16)
		if got := r.round(maintain.Options{}); got != (maintain.Report{FilesCompacted: 8, FilesWritten: 2}) {
			t.Errorf("report %+v", got)
		}
		if got := r.census(); got["total-delete-files"] != 0 || got["total-records"] != 11 {
			t.Errorf("the table has %v", got)
		}
	})
}

func TestALargeFileIsRewrittenOnceAFifthIsDeleted(t *testing.T) {
	forEachDeleter(t, func(t *testing.T, r *rig, remove func(...int64)) {
		r.appendRows("a", 20)
		r.ahead = 2 * day
		m := r.maintainer(maintain.Options{TargetFileSize: noMerges})
		must(m.Round(t.Context())) // its manifest is now settled

		remove(1, 2, 3)
		remove(3)
		for range 2 {
			if got := must(m.Round(t.Context())); got.FilesCompacted != 0 {
				t.Errorf("with 3 of 20 rows deleted: %+v", got)
			}
			r.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
				if strings.HasSuffix(call.Key, ".parquet") {
					t.Errorf("%s was read again", call.Key)
				}
				return nil
			})
		}
		r.cloud.Intercept(nil)

		remove(20)
		if got := must(m.Round(t.Context())); got.FilesCompacted != 1 || r.census()["total-delete-files"] != 0 {
			t.Errorf("with 4 of 20 rows deleted: %+v, and the table has %v", got, r.census())
		}
	})
}

func TestAFileWithNoRowLeftIsDropped(t *testing.T) {
	forEachDeleter(t, func(t *testing.T, r *rig, remove func(...int64)) {
		r.append(1, "a")
		remove(1, 2)
		if got := r.round(maintain.Options{}); got != (maintain.Report{FilesCompacted: 1}) || r.census()["total-files-size"] != 0 {
			t.Errorf("report %+v, and the table has %v", got, r.census())
		}
	})
}

func TestADeleteFileStaysWhileAnotherEnginesFileNeedsIt(t *testing.T) {
	forEachDeleter(t, func(t *testing.T, r *rig, remove func(...int64)) {
		foreign, rows := r.file(r.load(), catalog.DataFolder(r.load())+"/spark.parquet", "a", "one", "two")
		r.add(rows, foreign)
		r.append(4, "a")
		remove(1, 3)
		if got := r.round(maintain.Options{}); got.FilesCompacted != 4 || r.census()["total-delete-files"] != 1 {
			t.Errorf("report %+v, and the table has %v", got, r.census())
		}
	})
}

func TestADeleteDuringAMergeDiscardsItOnlyIfItHitsTheMergedRows(t *testing.T) {
	for moment, matches := range map[string]func(*fakeaws.Call) bool{"while merging": writesData, "while committing": isCommit} {
		// Rows 1 to 100 are in a file that is too large to be merged with the others.
		for id, compacted := range map[int64]int{1: 4, 102: 0} {
			t.Run(fmt.Sprint("row ", id, " ", moment), func(t *testing.T) {
				forEachDeleter(t, func(t *testing.T, r *rig, remove func(...int64)) {
					r.appendRows("a", 100)
					r.append(4, "a")
					remove(101)
					r.once(matches, func(*fakeaws.Call) error { remove(id); return nil })
					if got := r.round(maintain.Options{}); got.FilesCompacted != compacted {
						t.Errorf("report %+v, want %d files compacted", got, compacted)
					}
				})
			})
		}
	}
}

func TestAMergeIsDiscardedIfItsDeletesAreRolledBack(t *testing.T) {
	r := newRig(t, nil)
	r.append(4, "a")
	all, before := slices.Clone(r.want), r.load().CurrentSnapshot().SnapshotID
	r.deleteByID(1)
	r.once(writesData, func(*fakeaws.Call) error {
		r.setRef(table.MainBranch, before, table.BranchRef, 0)
		r.want = all
		return nil
	})
	r.round(maintain.Options{})
	r.wantIntact()
}

// pick gives the ids of a few rows that the table has.
func (r *rig) pick(random *rand.Rand, count int) (ids []int64) {
	for _, i := range random.Perm(len(r.want))[:min(count, len(r.want))] {
		ids = append(ids, idOf(r.want[i]))
	}
	return ids
}

func TestDeletesAndCompactionsThatRaceNeverChangeTheRows(t *testing.T) {
	names := slices.Sorted(maps.Keys(deleters))
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, iceberg.Properties{table.ManifestMinMergeCountKey: "4", table.ParquetRowGroupLimitKey: "3"})
			random := rand.New(rand.NewPCG(seed, 2))
			rival := maintain.New(open(r.cloud, "rival"), r.id, maintain.Options{MaxSnapshots: 8})
			act := func() {
				switch choice := random.IntN(10); {
				case choice < 4 || len(r.want) < 5:
					r.appendRows([]string{"a", "a", ""}[random.IntN(3)], 1+random.IntN(6))
				case choice < 8:
					deleters[names[random.IntN(len(names))]](r, r.pick(random, 1+random.IntN(3))...)
				case choice < 9:
					r.update(r.pick(random, 2)...)
				default:
					must(rival.Round(t.Context()))
				}
			}
			r.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
				if call.Caller != "maintainer" || !writesData(call) && !isCommit(call) {
					return nil
				}
				if random.IntN(3) == 0 {
					act()
				} else if isCommit(call) && random.IntN(8) == 0 {
					_ = call.Apply() // it may have lost a race
					return fakeaws.ErrDropped
				}
				return nil
			})
			m, compacted := r.maintainer(maintain.Options{}), 0
			for range 12 {
				act()
				act()
				compacted += must(m.Round(t.Context())).FilesCompacted
				r.wantIntact()
				r.wantRightTotals()
			}
			if compacted == 0 {
				t.Error("nothing was compacted")
			}
		})
	}
}

func TestFilesAndManifestsStayLevelUnderSteadyUpdates(t *testing.T) {
	t.Parallel()
	r := newRig(t, iceberg.Properties{table.ManifestMinMergeCountKey: "5", table.MetadataPreviousVersionsMaxKey: "2"})
	for range 3 {
		r.appendRows("a", 100)
	}
	random, m := rand.New(rand.NewPCG(1, 3)), r.maintainer(maintain.Options{MaxSnapshots: 3})
	limits := map[string]int64{"total-data-files": 24, "total-delete-files": 16, "manifests": 10, "total-records": 400}
	for commits := 1; commits <= 100; commits++ {
		r.update(r.pick(random, 5)...)
		for name, count := range r.census() {
			if limit, limited := limits[name]; limited && count > limit {
				t.Fatalf("after %d updates %s is %d", commits, name, count)
			}
		}
		if commits%5 == 0 {
			must(m.Round(t.Context()))
		}
	}
	r.wantIntact()
	r.wantRightTotals()
	r.ahead = 4 * day
	must(m.Round(t.Context()))
	if unused := without(r.stored(), r.used()); len(unused) > 0 {
		t.Errorf("files are left over: %v", unused)
	}
}

func TestTheDeleteFilesOfAFailedCommitAreOrphans(t *testing.T) {
	r := newRig(t, nil)
	r.appendRows("a", 20)
	r.update(1)
	kept := r.stored()
	swap, _ := r.prepareUpdate(r.load(), []int64{2})
	r.nextID--
	must(swap.Write(t.Context(), r.load()))

	r.ahead = 73 * time.Hour
	r.round(maintain.Options{})
	if !maps.Equal(r.stored(), kept) {
		t.Errorf("deleted %v; left %v", without(kept, r.stored()), without(r.stored(), kept))
	}
	r.wantIntact()
}
