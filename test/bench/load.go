package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"s3-loader/internal/enriched"
	"s3-loader/test/workload"
)

//go:embed duck.py
var duckScript string

// loadThreads is how many CPUs the load command and DuckDB may each use.
const loadThreads = 2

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

// measureLoad gives one file to the load command and then to DuckDB. It fails unless both write the same rows.
func (t trial) measureLoad(ctx context.Context, dir string) (result, error) {
	job := duckJob{Threads: loadThreads, Input: filepath.Join(dir, "input"), Output: filepath.Join(dir, "duckdb.parquet")}
	if err := os.WriteFile(job.Input, text(t.lines), 0o600); err != nil {
		return result{}, err
	}
	for _, column := range enriched.Columns {
		job.Columns = append(job.Columns, duckColumn{column.Name, duckTypes[column.Kind]})
	}
	if t.schema != nil {
		job.Schema = schemaPath(dir)
	}
	if t.iglu {
		job.Iglu = filepath.Join(dir, "iglu")
	}

	ours, err := t.runLoad(ctx, dir, job)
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
	ours.duckDB = &theirs
	job.Action = "compare"
	_, err = t.runDuckDB(ctx, job)
	return ours, err
}

// measureFile gives the load command one file in the case's framing. It fails unless the table has each line once.
func (t trial) measureFile(ctx context.Context, dir string) (result, error) {
	job := duckJob{Input: filepath.Join(dir, "input")}
	if err := os.WriteFile(job.Input, t.framing.file(t.lines), 0o600); err != nil {
		return result{}, err
	}
	r, err := t.runLoad(ctx, dir, job)
	if err != nil {
		return r, err
	}
	var sent, stored tally
	for _, line := range t.lines {
		sent.add(line)
	}
	err = warehouseIn(dir).eachRow(ctx, []string{"data"}, func(row map[string]any) error {
		stored.add(fmt.Append(nil, row["data"]))
		return nil
	})
	return r, cmp.Or(err, stored.compare(sent, 1))
}

// measureRoutedFile gives the load command one file, and the destinations that the case would have on a stream.
func (t trial) measureRoutedFile(ctx context.Context, dir string) (result, error) {
	s := t.newSite(dir, nil)
	defer s.server.Close()
	destinations, err := t.destinations(s)
	if err != nil {
		return result{}, err
	}
	settings, err := t.outputSettings(dir, s)
	settings += "output.bad.path = \"s3://bench/bad\"\nmonitoring.logging.level = warn\n"
	config, input := filepath.Join(dir, "load.hocon"), filepath.Join(dir, "input")
	records := bytes.Repeat(text(t.lines), t.repeats)
	if err := errors.Join(err, os.WriteFile(config, []byte(settings), 0o600), os.WriteFile(input, records, 0o600)); err != nil {
		return result{}, err
	}
	cmd := exec.Command(t.options.loader, "load", "--config", config, input)
	cmd.Env = append(s.environ(dir), fmt.Sprint("GOMAXPROCS=", loadThreads))
	r, err := runToEnd(ctx, cmd)
	if err != nil {
		return r, err
	}
	r.inputMB = float64(t.repeats) * megabytes(t.lines)
	r.wallSeconds = 0 // a whole load is no drain, so shutdownTimeout does not bound it
	r.rows, _, err = t.audit(ctx, s, destinations)
	return r, err
}

func (t trial) runLoad(ctx context.Context, dir string, job duckJob) (result, error) {
	settings, err := t.settings(dir)
	if err != nil {
		return result{}, err
	}
	settings += t.framing.settings + warehouseIn(dir).settings()
	settings += "output.good.partitionBy = []\noutput.bad.table = bench.rejected\nmonitoring.logging.level = warn\n"
	config := filepath.Join(dir, "load.hocon")
	if err := os.WriteFile(config, []byte(settings), 0o600); err != nil {
		return result{}, err
	}
	cmd := exec.Command(t.options.loader, "load", "--config", config, job.Input)
	if job.Iglu != "" {
		resolver, err := workload.WriteIglu(job.Iglu)
		if err != nil {
			return result{}, err
		}
		cmd.Args = append(cmd.Args, "--iglu-config", resolver)
	}
	cmd.Env = loadEnviron(dir)
	r, err := runToEnd(ctx, cmd)
	r.inputMB = megabytes(t.lines)
	return r, err
}

// loadEnviron is for a load command that needs no service.
func loadEnviron(home string) []string {
	return []string{"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true", fmt.Sprint("GOMAXPROCS=", loadThreads)}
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
	if reply.Rows != len(t.lines) {
		return r, fmt.Errorf("%d records were stored, and %d sent", reply.Rows, len(t.lines))
	}
	file, err := os.Stat(job.Output)
	if err != nil {
		return r, err
	}
	r.cpuSeconds, r.wallSeconds, r.storedMB = reply.CPUSeconds, reply.WallSeconds, float64(file.Size())/1e6
	return r, nil
}

// runToEnd measures a command that exits by itself.
func runToEnd(ctx context.Context, cmd *exec.Cmd) (result, error) {
	began := time.Now()
	p, err := startProcess(cmd)
	if err != nil {
		return result{}, err
	}
	peakMiB, err := p.wait(ctx)
	return result{cpuSeconds: p.totalCPU().Seconds(), wallSeconds: time.Since(began).Seconds(), peakMiB: peakMiB}, err
}
