package main

import (
	"compress/gzip"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/retry"
)

var (
	//go:embed loader.hocon
	loaderConfig string
	//go:embed bento.yaml
	bentoConfig string
)

const (
	// patience ends a run that never stores everything.
	patience = 20 * time.Minute
	// settling is what an idle loader gets to take its leases.
	settling = 10 * time.Second
)

// trial is one run of a case.
type trial struct {
	benchCase
	corpus
	options            options
	mirrors            mirrorStore
	leases, leaseTable string
}

type result struct {
	inputMB, storedMB   float64
	cpuSeconds, peakMiB float64
	// ownMiB is as in usage, for an idle loader.
	ownMiB float64
	// wallSeconds is the time of a load, of a drain, or of one record's way into the table.
	wallSeconds float64
	// rows is how many the audit found in each destination.
	rows int
	// duckDB is the same work done by DuckDB, in loadGroup.
	duckDB *result
	// peers are the same work done by other engines, in mirrorGroup.
	peers  map[string]result
	failed bool
}

// destination is where a run's records end up.
type destination interface {
	// records counts what is stored so far.
	records(context.Context) (int, error)
	// audit fails unless it holds each line that many times and nothing else. It returns the bytes stored.
	audit(ctx context.Context, lines [][]byte, repeats int) (int64, error)
}

func (t trial) measure(ctx context.Context) (result, error) {
	if t.subject == standardGzip {
		return gzipAlone(t.lines), nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dir, err := os.MkdirTemp("", "s3-loader-bench")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)

	if t.group == mirrorGroup {
		return t.measureMirror(ctx, dir)
	}
	if t.group == filesGroup {
		return t.measureFile(ctx, dir)
	}
	if t.subject == loadCommand {
		return t.measureLoad(ctx, dir)
	}
	measure := t.measureStream
	if t.fromFile {
		measure = t.measureRoutedFile
	}
	r, err := measure(ctx, dir)
	if err == nil && t.group == boundsGroup {
		err = t.checkBounds(r)
	}
	return r, err
}

func (t trial) measureStream(ctx context.Context, dir string) (result, error) {
	source := newStream(t.framing.records(t.lines), t.shards, t.repeats)
	s := t.newSite(dir, source)
	defer s.server.Close()
	destinations, err := t.destinations(s)
	if err != nil {
		return result{}, err
	}

	p, err := t.start(dir, s)
	if err != nil {
		return result{}, err
	}
	var r result
	watchers, watching := errgroup.WithContext(p.whileAlive(ctx))
	watchers.Go(func() error { return t.profile(watching, p) })
	watchers.Go(func() (err error) {
		switch {
		case t.idle > 0:
			r, err = t.watchIdle(watching, p, source)
		case t.stopAfter > 0 || t.stopWhenBuffered:
			err = t.waitToStop(watching, source)
		default:
			err = t.waitUntilStored(watching, source, destinations)
		}
		return err
	})
	err = watchers.Wait()

	signalled := time.Now()
	peakMiB, stopErr := p.stop()
	if t.idle == 0 {
		r.cpuSeconds, r.peakMiB = p.totalCPU().Seconds(), peakMiB
	}
	if t.stopAfter > 0 || t.stopWhenBuffered {
		r.wallSeconds = time.Since(signalled).Seconds()
	} else if began := source.began.Load(); t.input.kind == wideList && began != nil {
		r.wallSeconds = signalled.Sub(*began).Seconds()
	}
	r.inputMB = float64(t.repeats) * megabytes(t.lines)
	if err := errors.Join(err, stopErr); err != nil {
		return r, err
	}
	var size int64
	r.rows, size, err = t.audit(ctx, s, destinations)
	r.storedMB = float64(size) / 1e6
	return r, err
}

func (t trial) destinations(s *site) (all []destination, _ error) {
	var objects, tables destination = s.objects, s.tables
	if t.routing != nil {
		orders, err := parseOrders(t.lines)
		if err != nil {
			return nil, err
		}
		tables = newOrderTables(s.tables, *t.routing, orders)
		if t.routing.folders {
			objects = orderFolders{bucket: s.objects, orders: orders, fullBatches: t.stopWhenBuffered}
		}
	}
	if t.toObjects() {
		all = append(all, objects)
	}
	if t.toTable() {
		all = append(all, tables)
	}
	return all, nil
}

func (t trial) audit(ctx context.Context, s *site, destinations []destination) (rows int, size int64, err error) {
	if t.stopAfter > 0 {
		rows, err = auditDrain(ctx, t.lines, s.objects, s.tables)
		return rows, 0, err
	}
	if t.input.kind == wideList {
		return 1, 0, auditWideList(ctx, t.input.size, s.tables)
	}
	for _, stored := range destinations {
		more, err := stored.audit(ctx, t.lines, t.repeats)
		if err != nil {
			return 0, 0, err
		}
		size += more
	}
	return len(t.lines) * t.repeats, size, nil
}

func (t trial) start(dir string, s *site) (*process, error) {
	environ := append(s.environ(dir), "LEASE_TABLE="+t.leaseTable)
	if t.cpus > 0 {
		environ = append(environ, fmt.Sprint("GOMAXPROCS=", t.cpus))
	}
	config, err := t.streamSettings(dir, s)
	if err != nil {
		return nil, err
	}
	binary, name := t.options.loader, "loader.hocon"
	if t.subject == bento {
		binary, name, config = t.options.bento, "bento.yaml", bentoConfig
	}
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return nil, err
	}
	return startLoader(binary, path, environ, t.options.profiles != "" && t.subject != bento)
}

// outputSettings are the same for a stream and for a file.
func (t trial) outputSettings(dir string, s *site) (string, error) {
	settings, err := t.settings(dir)
	settings += t.framing.settings
	if t.toObjects() {
		settings += "output.good.path = \"s3://bench/good\"\n"
	}
	if t.toTable() {
		settings += s.tables.settings()
	}
	if t.routing != nil {
		settings += t.routingSettings()
	}
	return settings, err
}

func (t trial) streamSettings(dir string, s *site) (string, error) {
	settings, err := t.outputSettings(dir, s)
	maxDelay := t.shortened(15 * time.Second)
	switch {
	case t.stopAfter > 0 || t.stopWhenBuffered:
		maxDelay = 10 * time.Minute
	case t.input.kind == wideList:
		maxDelay = time.Second // it counts towards the record's time
	case t.group == recordsGroup || t.group == routingGroup:
		maxDelay = t.shortened(5 * time.Second)
	}
	return fmt.Sprintf("%s%sbatching.maxDelay = %dms\n", loaderConfig, settings, maxDelay.Milliseconds()), err
}

// shortened cuts a wait in step with inputs that are scaled down.
func (t trial) shortened(wait time.Duration) time.Duration {
	return max(2*time.Second, time.Duration(float64(wait)*min(t.options.scale, 1)))
}

func (t trial) profile(ctx context.Context, p *process) error {
	if p.profiler == "" {
		return nil
	}
	return p.saveProfile(ctx, filepath.Join(t.options.profiles, t.name+".pprof"))
}

// waitUntilStored looks at what is stored only once the stream is drained, so as to leave the cores to the loader.
func (t trial) waitUntilStored(ctx context.Context, source *stream, destinations []destination) error {
	sent := len(t.lines) * t.repeats
	for _, stored := range destinations {
		for count := 0; count < sent; {
			if retry.Sleep(ctx, 500*time.Millisecond) != nil {
				return fmt.Errorf("%d records of %d were found stored: %w", count, sent, context.Cause(ctx))
			}
			if source.drained() {
				var err error
				if count, err = stored.records(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// waitToStop counts stopAfter from the first record that the loader reads.
func (t trial) waitToStop(ctx context.Context, source *stream) error {
	due := func() bool {
		began := source.began.Load()
		return began != nil && time.Since(*began) >= t.shortened(t.stopAfter)
	}
	if t.stopWhenBuffered {
		due = source.buffered
	}
	for !due() {
		if retry.Sleep(ctx, 100*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// watchIdle leaves the start out of the CPU time, but not out of the peak.
func (t trial) watchIdle(ctx context.Context, p *process, source *stream) (result, error) {
	var used [2]usage
	for i, wait := range []time.Duration{settling, t.idle} {
		if retry.Sleep(ctx, wait) != nil {
			return result{}, context.Cause(ctx)
		}
		if !source.drained() {
			return result{}, fmt.Errorf("not every shard was being read after %s", settling)
		}
		var err error
		if used[i], err = p.usage(); err != nil {
			return result{}, err
		}
	}
	return result{cpuSeconds: (used[1].cpu - used[0].cpu).Seconds(), peakMiB: used[1].peakMiB, ownMiB: used[1].ownMiB}, nil
}

// gzipAlone is the baseline: the standard library's gzip at level 6, on one thread, from memory to nowhere.
func gzipAlone(lines [][]byte) result {
	runtime.GC() // an earlier case's garbage is not this one's cost
	var size byteCounter
	before := ownCPU()
	packer, _ := gzip.NewWriterLevel(&size, 6) // neither the level nor the counter can fail
	for _, line := range lines {
		_, _ = packer.Write(line)
		_, _ = packer.Write([]byte{'\n'})
	}
	_ = packer.Close()
	return result{inputMB: megabytes(lines), storedMB: float64(size) / 1e6, cpuSeconds: (ownCPU() - before).Seconds()}
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func megabytes(lines [][]byte) float64 {
	size := len(lines)
	for _, line := range lines {
		size += len(line)
	}
	return float64(size) / 1e6
}
