//go:build e2e

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// Only the audits are under test here. A few events say nothing of speed.
func TestTheUsualCasesLoadExactly(t *testing.T) {
	o := options{root: "../..", loader: filepath.Join(t.TempDir(), "s3-loader"), runs: 1, seed: 2, scale: 0.002, largeOnly: true, delay: time.Millisecond}
	o.cases = usualCases + ",files,commands,mirror,fan-out,iglu,records-pretty,records-scrubbed,records-kpl,records-cloudwatch"
	if output, err := exec.Command("go", "build", "-o", o.loader, "s3-loader/cmd/s3-loader").CombinedOutput(); err != nil {
		t.Fatalf("build the loader: %v\n%s", err, output)
	}
	var out strings.Builder
	if err := run(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}
	cases, err := choose(o.cases)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		figures := `\d+ +\d+ to \d+ +\d`
		if c.group == boundsGroup {
			figures = `ok +[1-9]`
		}
		if !regexp.MustCompile(`(?m)^` + c.name + ` +` + figures).MatchString(out.String()) {
			t.Errorf("%s has no figures in\n%s", c.name, &out)
		}
	}
}

func TestTheComparisonWithDuckDBPassesOnlyTheSameRows(t *testing.T) {
	dir := t.TempDir()
	peer := trial{bench: &bench{options: options{root: "../.."}}, traffic: traffic{count: 2}}
	write := func(name, kind, rows string) duckJob {
		path := filepath.Join(dir, name)
		job := duckJob{Action: "write", Threads: 1, Input: path + ".ndjson", Schema: path + ".json", Output: path + ".parquet"}
		schema := `{"properties":{"n":{"type":"array","items":{"type":"` + kind + `"}}}}`
		err := errors.Join(os.WriteFile(job.Input, []byte(rows), 0o600), os.WriteFile(job.Schema, []byte(schema), 0o600))
		if err == nil {
			_, err = peer.runDuckDB(t.Context(), job)
		}
		if err != nil {
			t.Fatal(err)
		}
		return job
	}
	job := write("peer", "integer", "{\"n\":[1,2]}\n{}\n")
	job.Action = "compare"
	for name, c := range map[string]struct {
		kind, rows string
		passes     bool
	}{
		"reordered":    {"integer", "{}\n{\"n\":[1,2]}\n", true},
		"changed":      {"integer", "{\"n\":[1,3]}\n{}\n", false},
		"another type": {"number", "{\"n\":[1,2]}\n{}\n", false},
	} {
		job.Files = []string{write(name, c.kind, c.rows).Output}
		if _, err := peer.runDuckDB(t.Context(), job); (err == nil) != c.passes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
