package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/apache/iceberg-go/table"
)

//go:embed peers.py
var peersScript string

const (
	// changeCount is how many changes a case merges, and recentRows is how many of the newest rows count as recent.
	changeCount = 100_000
	recentRows  = 200_000

	mirrorTable    = "bench.accounts"
	mirrorSettings = `
purpose = JSON
records.envelope = debezium
output.bad.table = bench.rejected
output.mirror {
  table = "bench.{table}"
  tables = [{ match = "shop.accounts", key = [id], columnTypes = [
    { match = id, type = %s }, { match = balance, type = long }, { match = updated_at, type = timestamp }, { match = "*", type = string }
  ] }]
}
monitoring.logging.level = warn
`
)

// mirroring is the work of a case of mirrorGroup.
type mirroring int

const (
	// randomLoad is an initial load whose keys come in no order.
	randomLoad mirroring = iota
	// The others are changes to a mirror whose keys rise.
	scatteredChanges
	recentChanges
)

// mirrorStore keeps each mirror as its initial load left it, so that all cases and rounds can start from there.
type mirrorStore struct {
	dir   string
	saved map[savedMirror]tally
}

// savedMirror tells the builds apart, since each must merge into its own files.
type savedMirror struct {
	accounts
	binary string
}

func (t trial) measureMirror(ctx context.Context, dir string) (result, error) {
	source := accounts{rows: t.traffic.count, randomKeys: t.mirroring == randomLoad, seed: t.options.seed}
	if t.mirroring == randomLoad {
		r, rows, err := t.loadSnapshot(ctx, dir, source)
		return r, cmp.Or(err, auditMirror(ctx, dir, rows))
	}

	// A table's metadata holds absolute paths, so a saved mirror works only in the folder in which it was made.
	home := filepath.Join(t.mirrors.dir, "current")
	defer os.RemoveAll(home)
	rows, err := t.restoreMirror(ctx, home, source)
	if err != nil {
		return result{}, err
	}
	job := peerJob{Folder: dir, Changes: filepath.Join(dir, "changes"), Threads: threads}
	newest := source.rows
	if t.mirroring == recentChanges {
		newest = min(newest, t.sized(recentRows))
	}
	size, err := source.writeChanges(job.Changes, t.sized(changeCount), newest, &rows)
	if err != nil {
		return result{}, err
	}
	if job.Before, err = mirrorMetadata(ctx, home); err != nil {
		return result{}, err
	}
	r, err := t.loadChanges(ctx, home, source, job.Changes)
	if err != nil {
		return r, err
	}
	r.inputMB = float64(size) / 1e6
	if err := auditMirror(ctx, home, rows); err != nil || !t.withPeers || t.yardstick != pyiceberg {
		return r, err
	}
	if job.After, err = mirrorMetadata(ctx, home); err != nil {
		return r, err
	}
	r.peers, err = t.runPeers(ctx, job)
	return r, err
}

// restoreMirror puts the source's mirror in home, and returns its rows. Only the first call for a source runs the loader.
func (t trial) restoreMirror(ctx context.Context, home string, source accounts) (tally, error) {
	key := savedMirror{source, t.binary}
	saved := filepath.Join(t.mirrors.dir, fmt.Sprint(maphash.Comparable(seed, key)))
	if rows, ok := t.mirrors.saved[key]; ok {
		return rows, os.CopyFS(home, os.DirFS(saved))
	}
	if err := os.Mkdir(home, 0o700); err != nil {
		return tally{}, err
	}
	r, rows, err := t.loadSnapshot(ctx, home, source)
	if err != nil {
		return rows, fmt.Errorf("make the mirror: %w", err)
	}
	log.Printf("made a mirror of %d rows in %.1f CPU-s, peak %.0f MiB", source.rows, r.cpuSeconds, r.peakMiB)
	t.mirrors.saved[key] = rows
	return rows, os.CopyFS(saved, os.DirFS(home))
}

func (t trial) loadSnapshot(ctx context.Context, home string, source accounts) (result, tally, error) {
	path := filepath.Join(home, "snapshot.zst")
	defer os.Remove(path)
	rows, size, err := source.writeSnapshot(path)
	if err != nil {
		return result{}, rows, err
	}
	r, err := t.loadChanges(ctx, home, source, path)
	r.inputMB = float64(size) / 1e6
	return r, rows, err
}

// loadChanges runs the load command, which writes the log and then merges. It fails if that takes too much memory.
func (t trial) loadChanges(ctx context.Context, home string, source accounts, path string) (result, error) {
	keyType := "long"
	if source.randomKeys {
		keyType = "string"
	}
	config := filepath.Join(home, "load.hocon")
	if err := os.WriteFile(config, fmt.Appendf([]byte(warehouseIn(home).settings()), mirrorSettings, keyType), 0o600); err != nil {
		return result{}, err
	}
	cmd := exec.Command(t.binary, "load", "--config", config, path)
	cmd.Env = loadEnviron(home)
	r, err := runToEnd(ctx, cmd)
	r.rows = source.rows
	return r, cmp.Or(err, t.checkMemory(r))
}

func mirrorIn(home string) warehouse { return warehouse{warehouseIn(home).catalog, mirrorTable} }

func mirrorMetadata(ctx context.Context, home string) (location string, err error) {
	err = mirrorIn(home).with(ctx, func(mirror *table.Table) error {
		location = mirror.MetadataLocation()
		return nil
	})
	return location, err
}

// auditMirror fails unless the mirror holds exactly the source's rows.
func auditMirror(ctx context.Context, home string, rows tally) error {
	var stored tally
	var text []byte
	err := mirrorIn(home).eachRow(ctx, accountColumns, func(row map[string]any) error {
		text = text[:0]
		for _, column := range accountColumns {
			text = appendValue(text, row[column])
		}
		stored.add(text)
		return nil
	})
	return cmp.Or(err, stored.compare(rows))
}

// peerJob is the argument of peers.py.
type peerJob struct {
	Engine  string `json:"engine"`
	Threads int    `json:"threads"`
	// Folder is for the peer's own table.
	Folder string `json:"folder"`
	// Before and After are the mirror's metadata files, either side of the file of Changes.
	Before  string `json:"before"`
	Changes string `json:"changes"`
	After   string `json:"after"`
}

// runPeers fails unless each engine ends with the rows of the mirror.
func (t trial) runPeers(ctx context.Context, job peerJob) (map[string]result, error) {
	pythons := map[string]string{pyiceberg: filepath.Join(t.options.root, ".tools/python/venv/bin/python"), spark: t.options.spark}
	results := map[string]result{}
	for engine, python := range pythons {
		if python == "" {
			continue
		}
		job.Engine = engine
		argument, _ := json.Marshal(job) // strings and numbers cannot fail
		var output bytes.Buffer
		cmd := exec.Command(python, "-I", "-c", peersScript, string(argument))
		cmd.Env, cmd.Stdout = []string{"HOME=" + job.Folder, "PATH=" + os.Getenv("PATH"), "SPARK_LOCAL_IP=127.0.0.1"}, &output
		_, err := runToEnd(ctx, cmd)
		var reply struct{ CPUSeconds, WallSeconds, PeakMiB float64 }
		if err := cmp.Or(err, json.Unmarshal(output.Bytes(), &reply)); err != nil {
			return nil, fmt.Errorf("merge with %s: %w", engine, err)
		}
		results[engine] = result{cpuSeconds: reply.CPUSeconds, wallSeconds: reply.WallSeconds, peakMiB: reply.PeakMiB}
	}
	return results, nil
}
