// Package workload gives benchmarks the made-up records of events.py. It needs Python.
package workload

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strconv"
)

//go:embed events.py
var generator []byte

// Kind is what the records are.
type Kind string

// The kinds.
const (
	Enriched       Kind = "enriched"
	SelfDescribing Kind = "bad"
)

// Generate returns the same records every time, with no newlines.
func Generate(ctx context.Context, kind Kind, count int) ([][]byte, error) {
	python := exec.CommandContext(ctx, "python3", "-", string(kind), strconv.Itoa(count))
	python.Stdin, python.Stderr = bytes.NewReader(generator), os.Stderr
	text, err := python.Output()
	if err != nil {
		return nil, fmt.Errorf("generate %s records: %w", kind, err)
	}
	return bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n")), nil
}
