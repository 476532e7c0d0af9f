// Package wiring turns settings into parts. It makes no call.
package wiring

import (
	"context"
	"math"
	"runtime"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/container"
	"s3-loader/internal/retry"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/sink/iceberg/catalog"
)

// Wiring is what all parts share.
type Wiring struct {
	Config  *config.Config
	Cloud   aws.Config
	Log     *zap.Logger
	Monitor *telemetry.Monitor
	// Version is the loader's, for bad rows.
	Version string
	// Stopping is closed when a drain begins. It is nil for a command that has none.
	Stopping <-chan struct{}
	// FromFiles says that the records come from files, as FileLoading needs.
	FromFiles bool
	// Now is the clock that stamps rows and ages snapshots. Nil means time.Now.
	Now func() time.Time

	// rehearsal is set for a command that must store nothing.
	rehearsal catalog.Rehearsal
}

// Workload is the settings that memory follows.
func Workload(cfg *config.Config) container.Workload {
	return container.Workload{MaxBytes: cfg.Batching.MaxBytes, Tables: cfg.Output.HasTable()}
}

// perCPU scales by the CPUs that the container may use, which the Go runtime reads from its cgroup.
func perCPU(factor float64) int { return max(1, int(math.Ceil(float64(runtime.GOMAXPROCS(0))*factor))) }

func (w Wiring) workers() int {
	return Workload(w.Config).Workers(perCPU(w.Config.CPUParallelismFactor))
}

func (w Wiring) uploads() int {
	return Workload(w.Config).Uploads(perCPU(w.Config.UploadParallelismFactor))
}

func backoff(b config.Backoff) retry.Backoff {
	return retry.Backoff{Min: b.MinBackoff, Max: b.MaxBackoff}
}

func (w Wiring) tuning(endpoint string, attempts int) awsclient.Tuning {
	return awsclient.Tuning{Endpoint: endpoint, Attempts: attempts, AttemptFailed: w.Monitor.AttemptFailed}
}

// pipeline checks only the plan's destinations, as the role may lack the others.
// Tables are checked last, so that a start that the others refuse creates none.
// leads says whether this process maintains the tables. Nil means that it does.
func (w Wiring) pipeline(out *Outputs, plan loader.Plan, leads func() bool) loader.PipelineOptions {
	var checks []loader.Check
	for _, check := range out.schemas.checks {
		checks = append(checks, loader.Check{Try: check.Run})
	}
	for _, d := range out.plain {
		// The check of a path is a write.
		if plan.Has(d.sink) && w.rehearsal == catalog.NoRehearsal {
			checks = append(checks, out.checkOf(d))
		}
	}
	for _, t := range out.tablesIn(plan) {
		checks = append(checks, loader.Check{Try: t.Sink.Prepare, Then: w.maintainer(out, t, leads).Run})
	}
	if out.routed != nil {
		maintain := func(ctx context.Context) { w.maintainRouted(ctx, out, leads) }
		checks = append(checks, loader.Check{Try: out.routed.Prepare, Then: maintain})
	}
	cfg := w.Config
	scrubbing := cfg.Scrubbing()
	if scrubbing != nil && !w.FromFiles {
		checks = append(checks, w.unmatchedPaths(scrubbing))
	}
	return loader.PipelineOptions{
		Plan: plan, Checks: checks, Uploads: w.uploads(), ShutdownTimeout: cfg.ShutdownTimeout, Log: w.Log,
		Batching: batching.Options{MaxBytes: cfg.Batching.MaxBytes, MaxDelay: cfg.Batching.MaxDelay, Parallelism: w.workers()},
		Decoding: decode.Options{
			Purpose: cfg.Format(), Service: cfg.Records.Envelope.Service(), Registries: out.schemas.lookups,
			NamesFields:           cfg.NamesFields(),
			Clock:                 cfg.Clock(),
			Judge:                 w.judge(out.schemas),
			Scrubbing:             scrubbing,
			MaxBytesInBatch:       int64(cfg.Decompression.MaxBytesInBatch),
			MaxBytesSinglePayload: int64(cfg.Decompression.MaxBytesSinglePayload),
			MaxBytesPerRecord:     int64(cfg.Decompression.MaxBytesPerRecord),
			Parallelism:           w.workers(), Version: w.Version, Now: w.Now,
		},
	}
}
