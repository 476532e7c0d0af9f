//go:build e2e

package e2e_test

import (
	"slices"
	"strings"
	"testing"
)

var bothTables = []string{goodTable, badTable}

// requireReplaySkips replays the stream, and requires each row once, and so many waves skipped.
func (l *lake) requireReplaySkips(waves int) *process {
	l.t.Helper()
	loader, good, bad := l.replay()
	l.requireRows()
	if good != waves*goodPerWave || bad != waves*badPerWave {
		l.t.Errorf("%d good and %d bad rows were skipped, want %d and %d", good, bad, waves*goodPerWave, waves*badPerWave)
	}
	return loader
}

const rollbackNotice = "rolled back"

func TestRewriteAndExpiryByAnotherEngineKeepThePositions(t *testing.T) {
	t.Parallel()
	onEach(t, []string{local, glue}, func(t *testing.T, catalog string) {
		l := newLake(t, catalog, 1, unpartitioned)
		loader := l.start("worker")
		l.loadWave()
		l.loadWave()
		rewrite := func() {
			for _, table := range bothTables {
				l.change("rewrite", table, nil)
				l.change("expire", table, nil)
				if left := l.describe(table).Snapshots; len(left) != 1 {
					t.Fatalf("%s still has the snapshots %v", table, left)
				}
			}
		}
		rewrite()
		l.loadWave()
		stop(loader)
		// No snapshot or file of ours is left, so the replay has only the properties and the other engine's files to go by.
		rewrite()
		l.sendWave()
		if log := loader.log() + l.requireReplaySkips(3).log(); strings.Contains(log, rollbackNotice) {
			t.Error("a rewrite was taken for a rollback")
		}
	})
}

func TestColumnsAndPartitioningChangedByAnotherEngineAreFollowed(t *testing.T) {
	t.Parallel()
	l := newLake(t, glue, 1, unpartitioned)
	loader := l.start("worker")
	l.loadWave()
	l.change("add_column", goodTable, arguments{"column": "campaign"})
	l.loadWave()

	// The spec changes under a commit whose files were written for the old one.
	_, await := l.holdStep(goodTable + ": commit")
	l.sendWave()
	commit := await()
	before := l.scan(goodTable).Files
	l.change("repartition", goodTable, arguments{"transform": "identity", "column": "app_id"})
	commit.reply <- l.toCatalog.deliver(commit.request, commit.body)
	l.awaitCheckpoints()
	stop(loader)

	l.requireRows()
	l.requireLayout(goodTable, append([]string{"campaign string"}, eventSchema()...), "identity app_id")
	// Each event has an app_id of its own.
	if added := l.scan(goodTable).Files - before; added != goodPerWave {
		t.Errorf("%d files under the new spec, want %d", added, goodPerWave)
	}
	last := l.good[len(l.good)-1:]
	l.requireGood(l.scan(goodTable, condition{"app_id", "EQ", last[0]["app_id"].(string)}).Rows, last)
}

// loadThreeWavesAndUndoTwo rolls both tables back to the end of the first wave.
func (l *lake) loadThreeWavesAndUndoTwo() {
	l.t.Helper()
	l.loadWave()
	first := map[string]int64{goodTable: l.describe(goodTable).Current, badTable: l.describe(badTable).Current}
	l.loadWave()
	l.loadWave()
	for table, snapshot := range first {
		l.change("roll_back", table, arguments{"snapshot": snapshot})
	}
}

func TestRowsLostToARollbackAreLoadedByAReplay(t *testing.T) {
	t.Parallel()
	onEach(t, []string{local, glue}, func(t *testing.T, catalog string) {
		l := newLake(t, catalog, 1, unpartitioned)
		loader := l.start("worker")
		l.loadThreeWavesAndUndoTwo()
		// On one catalog the replay is the first to see it, and on the other a loader has committed since.
		kept := 1
		if catalog == glue {
			l.loadWave()
			kept++
		}
		stop(loader)
		l.requireGood(l.scan(goodTable).Rows, slices.Concat(l.good[:goodPerWave], l.good[3*goodPerWave:]))

		if log := loader.log() + l.requireReplaySkips(kept).log(); !strings.Contains(log, rollbackNotice) {
			t.Error("no log tells of the rollback")
		}
	})
}

func TestMaintenanceCompactsAndExpiresBesideAppendsAndChangesNoRow(t *testing.T) {
	t.Parallel()
	// A partition that is still filling is merged once it has four times the rows of its largest file.
	const waves = 6
	onEach(t, []string{local, glue, rest}, func(t *testing.T, catalog string) {
		l := newLake(t, catalog, 1, `output.good.partitionBy = ["truncate(2, v_etl)"]`)
		loader := l.start("worker", `iceberg.maintenance { interval = "1 second", snapshotMaxAge = "1 second" }`)
		for range waves {
			l.loadWave()
		}
		eventually(t, patience, func() string {
			for _, table := range bothTables {
				compacted, deleted := l.total(loader, "compacted_files", table), l.total(loader, "deleted_files", table)
				if compacted == 0 || deleted < compacted || len(l.describe(table).Snapshots) > 2 {
					return table + " has not been compacted, or its snapshots and files not been removed"
				}
			}
			return ""
		})
		for _, table := range bothTables {
			if failures := l.total(loader, "maintenance_failures", table); failures > 0 {
				t.Errorf("maintenance of %s failed %d times", table, failures)
			}
		}
		stop(loader)

		l.requireRows()
		for _, table := range bothTables {
			if files := l.scan(table).Files; files >= waves {
				t.Errorf("%s has %d files after %d waves", table, files, waves)
			}
		}
		l.requireGood(l.scan(goodTable, condition{"v_etl", "EQ", l.good[0]["v_etl"].(string)}).Rows, l.good)
		l.sendWave()
		l.requireReplaySkips(waves)
	})
}
