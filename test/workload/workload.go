// Package workload gives tests and benchmarks made-up records. Those of events.py and orders.py need Python.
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

var (
	//go:embed events.py
	eventsScript []byte
	//go:embed orders.py
	ordersScript []byte
)

// Kind is what the records are.
type Kind string

// The kinds.
const (
	Enriched       Kind = "enriched"
	SelfDescribing Kind = "bad"
	Orders         Kind = "orders"
)

// Generate returns the same records every time, with no newlines.
func Generate(ctx context.Context, kind Kind, count int) ([][]byte, error) {
	return GenerateSeeded(ctx, kind, count, 1)
}

// GenerateSeeded is Generate with other records for each seed.
func GenerateSeeded(ctx context.Context, kind Kind, count, seed int) ([][]byte, error) {
	script, args := eventsScript, []string{string(kind)}
	if kind == Orders {
		script, args = ordersScript, nil
	}
	text, err := python(ctx, script, append(args, strconv.Itoa(count), "--seed", strconv.Itoa(seed))...)
	if err != nil {
		return nil, fmt.Errorf("generate %s records: %w", kind, err)
	}
	return bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n")), nil
}

// OrdersSchema returns the JSON Schema that all Orders fit.
func OrdersSchema(ctx context.Context) ([]byte, error) {
	schema, err := python(ctx, ordersScript, "--schema")
	if err != nil {
		return nil, fmt.Errorf("generate the schema of orders: %w", err)
	}
	return schema, nil
}

func python(ctx context.Context, script []byte, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "python3", append([]string{"-X", "utf8", "-"}, args...)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(script), os.Stderr
	return cmd.Output()
}
