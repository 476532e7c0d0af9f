package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/retry"
)

const (
	// settling is what an idle loader gets to take its leases, and idleTime is how long it is then watched.
	settling = 10 * time.Second
	idleTime = 30 * time.Second
)

// measureStream has a worker load the whole stream, and then Bento if the case is compared with that.
func (t trial) measureStream(ctx context.Context, dir string) (result, error) {
	r, err := t.atSite(dir, func(s *site) (result, error) {
		r, err := t.loadStream(ctx, s, "")
		if err != nil {
			return r, err
		}
		if t.input.kind == wideList {
			r.wallSeconds = time.Since(*s.source.began.Load()).Seconds() // decoding the record counts too
		}
		return r, t.audit(ctx, s, &r)
	})
	if err != nil || !t.hasBento() || !t.withPeers {
		return r, err
	}
	theirs, err := t.measureBento(ctx, dir)
	r.peers = map[string]result{bento: theirs}
	return r, err
}

func (t trial) atSite(dir string, work func(*site) (result, error)) (result, error) {
	s, err := t.newSite(dir)
	defer s.close()
	if err != nil {
		return result{}, err
	}
	return work(s)
}

// loadStream stops the worker once it has read everything, so that its drain stores the last batch.
func (t trial) loadStream(ctx context.Context, s *site, settings string) (result, error) {
	isDone := when(s.source.buffered)
	switch {
	case t.stopAfter > 0:
		isDone = when(func() bool {
			began := s.source.began.Load()
			return began != nil && time.Since(*began) >= t.shortened(t.stopAfter)
		})
	case t.stall > 0 || t.fanOut:
		// A drain would not outlast the stall, and a subscriber never shows what it has taken in.
		settings += "\nbatching.maxDelay = 5s"
		isDone = t.allArchived(s)
	}
	cmd, err := t.command(s, settings)
	if err != nil {
		return result{}, err
	}
	return t.runUntil(ctx, cmd, isDone)
}

// condition says when a worker has done its work.
type condition func(context.Context) (bool, error)

func when(holds func() bool) condition {
	return func(context.Context) (bool, error) { return holds(), nil }
}

// allArchived looks at the objects only once the stream is drained, so as to leave the cores to the loader.
func (t trial) allArchived(s *site) condition {
	return func(context.Context) (bool, error) {
		if !s.source.drained() {
			return false, nil
		}
		lines, _, err := s.objects.unpack()
		return lines.count() >= t.traffic.count, err
	}
}

func (c condition) await(ctx context.Context) error {
	for {
		if holds, err := c(ctx); holds || err != nil {
			return err
		}
		if retry.Sleep(ctx, 50*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
}

// runUntil measures a worker from its start to the end of its drain. For boundsGroup it times only the drain.
func (t trial) runUntil(ctx context.Context, cmd *exec.Cmd, isDone condition) (result, error) {
	began := time.Now()
	p, err := startWorker(cmd, t.options.profiles != "" && cmd.Path == t.options.loader)
	if err != nil {
		return result{}, err
	}
	watchers, watching := errgroup.WithContext(p.whileAlive(ctx))
	watchers.Go(func() error { return isDone.await(watching) })
	if p.profiler != "" {
		watchers.Go(func() error { return p.saveProfile(watching, filepath.Join(t.options.profiles, t.name+".pprof")) })
	}
	err = watchers.Wait()
	if t.group == boundsGroup {
		began = time.Now()
	}
	peakMiB, stopErr := p.stop()
	return result{cpuSeconds: p.totalCPU().Seconds(), wallSeconds: time.Since(began).Seconds(), peakMiB: peakMiB}, errors.Join(err, stopErr)
}

// measureStart times a first start, which creates the lease table, up to the first record.
func (t trial) measureStart(ctx context.Context, dir string) (result, error) {
	return t.atSite(dir, func(s *site) (result, error) {
		cmd, err := t.command(s, "")
		if err != nil {
			return result{}, err
		}
		began := time.Now()
		var untilAllRead time.Duration
		r, err := t.runUntil(ctx, cmd, when(func() bool {
			if untilAllRead == 0 && s.source.allRead() {
				untilAllRead = time.Since(began)
			}
			return s.source.buffered()
		}))
		if err != nil {
			return r, err
		}
		r.wallSeconds = s.source.began.Load().Sub(began).Seconds()
		r.note = fmt.Sprintf("to the first record, and %.1f until every shard is read", untilAllRead.Seconds())
		return r, t.audit(ctx, s, &r)
	})
}

// measureIdle leaves the start out of the CPU time, but not out of the peak.
func (t trial) measureIdle(ctx context.Context, dir string) (result, error) {
	return t.atSite(dir, func(s *site) (r result, err error) {
		cmd, err := t.command(s, "")
		if err != nil {
			return r, err
		}
		p, err := startWorker(cmd, false)
		if err != nil {
			return r, err
		}
		alive := p.whileAlive(ctx)
		before, earlyErr := p.usageAfter(alive, t.shortened(settling))
		after, lateErr := p.usageAfter(alive, t.shortened(idleTime))
		_, stopErr := p.stop()
		if err := errors.Join(earlyErr, lateErr, stopErr); err != nil {
			return r, err
		}
		r = result{cpuSeconds: (after.cpu - before.cpu).Seconds(), peakMiB: after.peakMiB}
		r.note = fmt.Sprintf("%.2f%% of a core, and %.0f MiB without the binary", 100*r.cpuSeconds/t.shortened(idleTime).Seconds(), after.ownMiB)
		return r, t.audit(ctx, s, &r)
	})
}
