package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"s3-loader/internal/enriched"
)

//go:embed duck.py
var duckScript string

// duckJob is the argument of duck.py.
type duckJob struct {
	Action  string `json:"action"`
	Threads int    `json:"threads"`
	Input   string `json:"input"`
	Output  string `json:"output"`
	// Schema is the path of the JSON records' schema. With none, the input is enriched events of these Columns.
	Schema  string       `json:"schema"`
	Columns []duckColumn `json:"columns"`
	// Iglu is the folder of the entities' schemas, if they get columns.
	Iglu string `json:"iglu"`
	// Files are the loader's data files.
	Files []string `json:"files"`
}

type duckColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

var duckTypes = map[*enriched.Kind]string{
	enriched.String: "VARCHAR", enriched.UUID: "VARCHAR", enriched.JSON: "VARCHAR", enriched.Timestamp: "TIMESTAMPTZ",
	enriched.Int: "INTEGER", enriched.Double: "DOUBLE", enriched.Money: "DECIMAL(18,2)", enriched.Bool: "BOOLEAN",
}

// measureBesideDuckDB gives one file to the load command and then to DuckDB. It fails unless both write the same rows.
func (t trial) measureBesideDuckDB(ctx context.Context, dir string) (result, error) {
	job := duckJob{Threads: threads, Input: filepath.Join(dir, "input"), Output: filepath.Join(dir, "duckdb.parquet")}
	for _, column := range enriched.Columns {
		job.Columns = append(job.Columns, duckColumn{column.Name, duckTypes[column.Kind]})
	}
	if t.traffic.schema != nil {
		job.Schema = schemaPath(dir)
	}
	if t.iglu {
		job.Iglu = igluPath(dir)
	}

	ours, err := t.loadLocally(ctx, dir, job.Input)
	if err != nil {
		return result{}, err
	}
	var size int64
	if job.Files, size, err = warehouseIn(dir).dataFiles(ctx); err != nil {
		return result{}, err
	}
	ours.storedMB = float64(size) / 1e6

	job.Action = "write"
	theirs, err := t.runDuckDB(ctx, job)
	if err != nil {
		return result{}, err
	}
	ours.peers = map[string]result{duckDB: theirs}
	if !t.withPeers {
		ours.peers = nil
	}
	job.Action = "compare"
	_, err = t.runDuckDB(ctx, job)
	return ours, err
}

// measureFile gives the load command one file in the case's framing. It fails unless the table has each line once.
func (t trial) measureFile(ctx context.Context, dir string) (result, error) {
	r, err := t.loadLocally(ctx, dir, filepath.Join(dir, "input"))
	if err != nil {
		return r, err
	}
	var stored tally
	err = warehouseIn(dir).eachRow(ctx, []string{"data"}, func(row map[string]any) error {
		stored.add(fmt.Append(nil, row["data"]))
		return nil
	})
	return r, cmp.Or(err, stored.compare(t.traffic.tally(unchanged)))
}

// loadLocally writes the traffic to a file, and loads that into a local catalog.
func (t trial) loadLocally(ctx context.Context, dir, path string) (result, error) {
	if err := os.WriteFile(path, t.framing.file(t.traffic.collect()), 0o600); err != nil {
		return result{}, err
	}
	const settings = "output.good.partitionBy = []\noutput.bad.table = bench.rejected\nmonitoring.logging.level = warn\n"
	cmd, err := t.commandIn(dir, warehouseIn(dir).settings(), settings, []string{"load", path})
	if err != nil {
		return result{}, err
	}
	cmd.Env = loadEnviron(dir)
	return runToEnd(ctx, cmd)
}

// loadEnviron is for a load command that needs no service.
func loadEnviron(home string) []string {
	return []string{"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true", fmt.Sprint("GOMAXPROCS=", threads)}
}

// runDuckDB fails unless the job's rows are as many as the corpus has.
func (t trial) runDuckDB(ctx context.Context, job duckJob) (result, error) {
	argument, _ := json.Marshal(job) // strings and numbers cannot fail
	var output bytes.Buffer
	cmd := exec.Command(filepath.Join(t.options.root, ".tools/duckdb/venv/bin/python"), "-I", "-c", duckScript, string(argument))
	cmd.Env, cmd.Stdout = []string{"HOME=" + filepath.Dir(job.Output)}, &output
	r, err := runToEnd(ctx, cmd)
	if err != nil {
		return r, fmt.Errorf("%s with DuckDB: %w", job.Action, err)
	}
	var reply struct {
		Rows                    int
		CPUSeconds, WallSeconds float64
	}
	if err := json.Unmarshal(output.Bytes(), &reply); err != nil {
		return r, fmt.Errorf("read DuckDB's reply: %w", err)
	}
	if reply.Rows != t.traffic.count {
		return r, fmt.Errorf("%d records were stored, and %d sent", reply.Rows, t.traffic.count)
	}
	file, err := os.Stat(job.Output)
	if err != nil {
		return r, err
	}
	r.cpuSeconds, r.wallSeconds, r.storedMB = reply.CPUSeconds, reply.WallSeconds, float64(file.Size())/1e6
	return r, nil
}
