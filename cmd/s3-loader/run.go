package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/checkpoint"
	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/container"
	"s3-loader/loader"
)

func run(cmd *cobra.Command, _ []string) error {
	cfg, warnings, err := config.Load(configPath(cmd), environ(cmd))
	if err != nil {
		// A misspelt top-level key may be the cause.
		printWarnings(cmd, warnings)
		return err
	}
	// A hang-up closes the log's pipe too, and the next line must not end the drain.
	signal.Ignore(syscall.SIGPIPE)
	log, err := newLog(cfg.Monitoring.Logging, os.Stderr)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	log.Info("starting", zap.String("version", version), zap.String("stream", cfg.Input.StreamName),
		zap.String("appName", cfg.Input.AppName), zap.String("worker", cfg.Input.WorkerIdentifier),
		zap.String("initialPosition", string(cfg.Input.InitialPosition.Type)), unlessEmpty("path", cfg.Output.Good.Path),
		unlessEmpty("table", cfg.Output.Good.Table))

	w := newWiring(cfg, log)
	if err := w.Monitor.Run(cmd.Context(), func(ctx context.Context) error { return serve(ctx, w) }); err != nil {
		log.Error(err.Error())
		return errReported
	}
	log.Info("stopped", zap.NamedError("cause", context.Cause(cmd.Context())))
	return nil
}

// serve loads until ctx ends. The health port is already up, and an error reaches Sentry and the log.
func serve(ctx context.Context, w wiring.Wiring) error {
	limit, err := fitMemory(ctx, wiring.Workload(w.Config))
	if err != nil {
		return err
	}
	w.Log.Info("sized the process", zap.Int("cpus", runtime.GOMAXPROCS(0)), zap.Int64("memoryLimitMiB", limit>>20),
		zap.Int64("memoryNeededMiB", wiring.Workload(w.Config).Need()>>20))

	w.Cloud, err = awsclient.Load(ctx, w.Log)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // told to stop before anything was read
	}
	if err != nil {
		return err
	}
	return loadStream(ctx, w)
}

func loadStream(ctx context.Context, w wiring.Wiring) error {
	w.Stopping = ctx.Done()
	stream := w.Stream()
	out, err := w.Outputs(stream)
	if err != nil {
		return err
	}
	defer out.Close()
	leases := checkpoint.NewCoordinator(w.LeaseTable(), stream, w.Leasing(out))
	l := loader.New(w.Loading(stream, leases, out))
	w.Monitor.Watch(l.Status)
	return l.Run(ctx)
}

// fitMemory refuses settings that the container's memory cannot hold, and tunes the collector to its limit.
func fitMemory(ctx context.Context, workload container.Workload) (limit int64, err error) {
	limit = container.MemoryLimit(os.DirFS("/"))
	if err := workload.Fit(limit); err != nil {
		return 0, err
	}
	workload.TuneCollector(context.WithoutCancel(ctx), limit) // the drain needs it too
	return limit, nil
}

// newWiring sends the libraries' messages to log too. It leaves Cloud to the commands that need it.
func newWiring(cfg *config.Config, log *zap.Logger) wiring.Wiring {
	captureLibraryLogs(log)
	monitor := telemetry.New(telemetry.Options{Config: cfg, Version: version, Stdout: os.Stdout, Log: log})
	return wiring.Wiring{Config: cfg, Log: log, Monitor: monitor, Version: version}
}
