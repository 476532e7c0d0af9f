package main

import (
	"compress/gzip"
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/retry"
	"s3-loader/test/workload"
)

var (
	//go:embed loader.hocon
	loaderConfig []byte
	//go:embed bento.yaml
	bentoConfig []byte
)

const (
	// patience ends a run that never stores everything.
	patience = 10 * time.Minute
	// settling is what an idle loader gets to take its leases.
	settling = 10 * time.Second
)

// trial is one run of a case.
type trial struct {
	benchCase
	options            options
	lines              [][]byte
	leases, leaseTable string
}

type result struct {
	inputMB, storedMB   float64
	cpuSeconds, peakMiB float64
	// ownMiB is as in usage, for an idle loader.
	ownMiB float64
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

	source, objects := newStream(t.lines, t.shards, t.repeats), newBucket(t.stall)
	cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") != "" {
			source.ServeHTTP(w, r)
		} else {
			objects.ServeHTTP(w, r)
		}
	}))
	defer cloud.Close()
	var stored destination = objects
	if t.subject == loaderToTable {
		stored = warehouse(dir)
	}

	p, err := t.start(dir, cloud.URL)
	if err != nil {
		return result{}, err
	}
	defer func() { _ = p.stop() }() // for a run that has already failed
	var r result
	watchers, watching := errgroup.WithContext(p.whileAlive(ctx))
	watchers.Go(func() error { return t.profile(watching, p) })
	watchers.Go(func() (err error) {
		if t.idle > 0 {
			r, err = t.watchIdle(watching, p, source)
		} else {
			r, err = t.watchLoad(watching, p, source, stored)
		}
		return err
	})
	if err := watchers.Wait(); err != nil {
		return r, err
	}
	if err := p.stop(); err != nil {
		return r, err
	}
	if t.idle == 0 {
		r.cpuSeconds = p.totalCPU().Seconds()
	}
	size, err := stored.audit(ctx, t.lines, t.repeats)
	r.inputMB, r.storedMB = float64(t.repeats)*megabytes(t.lines), float64(size)/1e6
	return r, err
}

func (t trial) start(dir, cloudURL string) (*process, error) {
	environ := []string{
		"AWS_ENDPOINT_URL=" + cloudURL, "AWS_ENDPOINT_URL_DYNAMODB=" + t.leases, "AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true", "HOME=" + dir, "LEASE_TABLE=" + t.leaseTable,
	}
	binary, name, config := t.options.loader, "loader.hocon", t.settings(dir)
	if t.subject == bento {
		binary, name, config = t.options.bento, "bento.yaml", bentoConfig
	}
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return nil, err
	}
	return startProcess(binary, path, environ, t.options.profiles != "" && t.subject != bento)
}

func (t trial) settings(dir string) []byte {
	purpose, output := "ENRICHED_EVENTS", `output.good.path = "s3://bench/good"`
	if t.corpus == workload.SelfDescribing {
		purpose = "SELF_DESCRIBING"
	}
	if t.subject == loaderToTable {
		output = fmt.Sprintf("output.good.table = %q, iceberg.catalog { type = local, warehouse = %q }", tableName, dir)
	}
	return fmt.Appendf(slices.Clip(loaderConfig), "purpose = %s\n%s\n", purpose, output)
}

func (t trial) profile(ctx context.Context, p *process) error {
	if p.profiler == "" {
		return nil
	}
	return p.saveProfile(ctx, filepath.Join(t.options.profiles, t.name+".pprof"))
}

// watchLoad looks at what is stored only once the stream is drained, so as to leave the cores to the loader.
func (t trial) watchLoad(ctx context.Context, p *process, source *stream, stored destination) (result, error) {
	for count := 0; count < source.total; {
		if retry.Sleep(ctx, 500*time.Millisecond) != nil {
			return result{}, fmt.Errorf("%d records of %d were found stored: %w", count, source.total, context.Cause(ctx))
		}
		if source.drained() {
			var err error
			if count, err = stored.records(ctx); err != nil {
				return result{}, err
			}
		}
	}
	used, err := p.usage()
	return result{peakMiB: used.peakMiB}, err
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
