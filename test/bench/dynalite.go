package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
)

// startDynalite serves the lease tables. It suits Bento's layout as well as ours.
func startDynalite(ctx context.Context, root string) (address *url.URL, stop func(), _ error) {
	// Bento would wait half a minute after finding its new table not yet active.
	server := exec.CommandContext(ctx, "node", filepath.Join(root, ".tools/node/serve.js"), "dynalite", `{"createTableMs":0}`)
	server.Stderr = os.Stderr
	// Neither pipe can fail before Start. The server ends when its input does.
	input, _ := server.StdinPipe()
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		return nil, nil, fmt.Errorf("start dynalite: %w", err)
	}
	stop = func() { _, _ = input.Close(), server.Wait() }
	var port int
	if _, err := fmt.Fscan(output, &port); err != nil {
		stop()
		return nil, nil, fmt.Errorf("read dynalite's port: %w", err)
	}
	return &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)}, stop, nil
}
