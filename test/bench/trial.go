package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"s3-loader/test/workload"
)

//go:embed loader.hocon
var loaderConfig string

// patience ends a run that never stores everything.
const patience = 20 * time.Minute

// bench is what all runs share.
type bench struct {
	options options
	corpora map[input]corpus
	mirrors mirrorStore
	// leases is dynalite's address.
	leases *url.URL
	// trials counts those so far.
	trials int
}

// trial is one run of a case.
type trial struct {
	*bench
	benchCase
	traffic traffic
	size    size
	// binary is the build that is measured. withPeers is false for the base.
	binary     string
	withPeers  bool
	leaseTable string
}

func (b *bench) measure(ctx context.Context, c benchCase, turn series) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	t, err := b.newTrial(ctx, c, turn)
	if err != nil {
		return result{}, err
	}
	dir, err := os.MkdirTemp("", "s3-loader-bench")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	debug.FreeOSMemory() // or collecting an earlier case's garbage would disturb this one

	job := c.job
	switch {
	case job != nil:
	case c.shards > 0:
		job = trial.measureStream
	default:
		job = trial.measureRoutedFile
	}
	r, err := job(t, ctx, dir)
	if r.inputMB == 0 && c.group != mirrorGroup {
		r.inputMB = t.traffic.megabytes()
	}
	if err == nil && c.group == boundsGroup {
		err = c.checkBounds(r)
	}
	return r, err
}

func (b *bench) newTrial(ctx context.Context, c benchCase, turn series) (t trial, err error) {
	b.trials++
	t = trial{bench: b, benchCase: c, size: turn.size, binary: b.options.loader, withPeers: true, leaseTable: fmt.Sprint("leases-", b.trials)}
	if turn.program == baseBuild {
		t.binary = b.options.base
		t.withPeers = false
	}
	t.input.size = b.options.scaled(c.input.size)
	if c.input.types > 0 {
		t.input.types = t.size.of(c.input.types)
	}
	if c.growsShards {
		t.shards = t.size.of(c.shards)
	}
	if _, made := b.corpora[t.input]; !made {
		if b.corpora[t.input], err = generate(ctx, t.input, b.options.seed); err != nil {
			return t, err
		}
	}
	t.traffic = traffic{corpus: b.corpora[t.input], count: t.size.of(len(b.corpora[t.input].lines))}
	if c.records > 0 {
		t.traffic.count = max(t.sized(c.records), t.shards)
	}
	if t.hasBento() {
		// Bento would never store a shard's last records, short of a whole batch.
		whole := bentoBatch * t.shards
		t.traffic.count = (t.traffic.count + whole - 1) / whole * whole
	}
	return t, nil
}

// sized scales an amount of the large size to this run.
func (t trial) sized(amount int) int { return t.size.of(t.options.scaled(amount)) }

// destination is where a run's records end up.
type destination interface {
	// audit fails unless it holds each line once and nothing else. It returns the bytes stored.
	audit(ctx context.Context, sent traffic) (int64, error)
}

func (t trial) destinations(s *site) (all []destination) {
	var objects, tables destination = s.objects, s.tables
	if t.scrubs {
		s.objects.stored = scrubbed
	}
	if t.routing != nil {
		tables = orderTables{warehouse: s.tables, isRouted: t.routing.tables}
		if t.routing.folders {
			objects = orderFolders{archive: s.objects, fullBatches: t.group == boundsGroup && t.shards > 0}
		}
	}
	if t.toObjects() {
		all = append(all, objects)
	}
	if t.toTable() {
		all = append(all, tables)
	}
	return all
}

// audit fills in what a run has stored.
func (t trial) audit(ctx context.Context, s *site, r *result) (err error) {
	switch {
	case t.stopAfter > 0:
		r.rows, err = auditDrain(ctx, t.traffic.lines, s.objects, s.tables)
		return err
	case t.input.kind == wideList:
		r.rows = 1
		return auditWideList(ctx, t.input.size, s)
	}
	r.rows = t.traffic.count
	for _, stored := range t.destinations(s) {
		size, err := stored.audit(ctx, t.traffic)
		if err != nil {
			return err
		}
		r.storedMB += float64(size) / 1e6
	}
	return nil
}

// command is the loader with the case's settings, and then some more.
func (t trial) command(s *site, more string, args ...string) (*exec.Cmd, error) {
	settings := []string{loaderConfig, fmt.Sprintf("input.appName = %s\noutput.bad.path = %q", t.leaseTable, badPath)}
	if t.toObjects() {
		settings = append(settings, fmt.Sprintf("output.good.path = %q", goodPath))
	}
	if t.toTable() {
		settings = append(settings, s.tables.settings())
	}
	if t.scrubs {
		settings = append(settings, scrubSettings)
	}
	if t.fanOut {
		settings = append(settings, "input.retrievalMode.type = FanOut")
	}
	cmd, err := t.commandIn(s.dir, strings.Join(settings, "\n"), t.routingSettings()+more, args)
	if err != nil {
		return nil, err
	}
	cmd.Env = append(s.environ(), fmt.Sprint("GOMAXPROCS=", cmp.Or(t.cpus, threads)))
	return cmd, nil
}

// commandIn puts the settings of the case and its records between first and last. The command's name, if any, leads args.
func (t trial) commandIn(dir, first, last string, args []string) (*exec.Cmd, error) {
	own, err := t.traffic.settings(dir)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "loader.hocon")
	flags := []string{"--config", config}
	if t.iglu {
		resolver, err := workload.WriteIglu(igluPath(dir))
		if err != nil {
			return nil, err
		}
		flags = append(flags, "--iglu-config", resolver)
	}
	cmd := exec.Command(t.binary, slices.Insert(args, min(len(args), 1), flags...)...)
	return cmd, os.WriteFile(config, []byte(strings.Join([]string{first, own, t.settings, last}, "\n")), 0o600)
}

func igluPath(dir string) string { return filepath.Join(dir, "iglu") }

// shortened cuts a wait in step with inputs that are scaled down.
func (t trial) shortened(wait time.Duration) time.Duration {
	return max(2*time.Second, time.Duration(float64(wait)*min(t.options.scale, 1)))
}
