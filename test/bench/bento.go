package main

import (
	"compress/gzip"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed bento.yaml
var bentoConfig []byte

const (
	// bentoBatch is the count of its input's batching.
	bentoBatch = 250
	// bentoShardMB is how much of a shard it may hold before a checkpoint. That is 1,000 enriched events.
	bentoShardMB = 2.75
)

func (t trial) hasBento() bool { return t.yardstick == bento && t.options.bento != "" }

// measureBento gives Bento the same stream, on the same network.
func (t trial) measureBento(ctx context.Context, dir string) (result, error) {
	return t.atSite(dir, func(s *site) (result, error) {
		config := filepath.Join(dir, "bento.yaml")
		if err := os.WriteFile(config, bentoConfig, 0o600); err != nil {
			return result{}, err
		}
		recordMB := t.traffic.megabytes() / float64(t.traffic.count)
		cmd := exec.Command(t.options.bento, "--config", config)
		cmd.Env = append(s.environ(), fmt.Sprint("GOMAXPROCS=", threads),
			"LEASE_TABLE=bento-"+t.leaseTable, fmt.Sprintf("CHECKPOINT_LIMIT=%.0f", bentoShardMB/recordMB))
		r, err := t.runUntil(ctx, cmd, t.allArchived(s))
		if err != nil {
			return r, fmt.Errorf("run Bento: %w", err)
		}
		return r, t.audit(ctx, s, &r)
	})
}

// measureGzip is a peer that needs no installing: the standard library's gzip at level 6, on one thread, from memory to nowhere.
func (t trial) measureGzip(context.Context, string) (result, error) {
	file := text(t.traffic.collect())
	var size byteCounter
	before := ownCPU()
	packer, _ := gzip.NewWriterLevel(&size, 6) // neither the level nor the counter can fail
	_, _ = packer.Write(file)
	_ = packer.Close()
	return result{storedMB: float64(size) / 1e6, cpuSeconds: (ownCPU() - before).Seconds()}, nil
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
