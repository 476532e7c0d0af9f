package main

import (
	"context"
	"os"
	"runtime"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/container"
	"s3-loader/internal/telemetry"
)

func run(cmd *cobra.Command, _ []string) error {
	cfg, warnings, err := config.Load(configPath(cmd), os.Environ())
	if err != nil {
		// A misspelt top-level key may be the cause.
		printWarnings(cmd, warnings)
		return err
	}
	log, err := newLog(cfg.Monitoring.Logging)
	if err != nil {
		return err
	}
	defer zap.RedirectStdLog(log)()
	for _, warning := range warnings {
		log.Warn(warning)
	}
	log.Info("starting", zap.String("version", version), zap.String("stream", cfg.Input.StreamName),
		zap.String("appName", cfg.Input.AppName), zap.String("worker", cfg.Input.WorkerIdentifier),
		zap.String("initialPosition", string(cfg.Input.InitialPosition.Type)), zap.String("path", cfg.Output.Good.Path))

	monitor := newMonitor(cfg, log)
	if err := monitor.Run(cmd.Context(), func(ctx context.Context) error { return serve(ctx, cfg, log, monitor) }); err != nil {
		log.Error(err.Error())
		return errReported
	}
	log.Info("stopped")
	return nil
}

// serve loads until ctx ends. The health port is already up, and an error reaches Sentry and the log.
func serve(ctx context.Context, cfg *config.Config, log *zap.Logger, monitor *telemetry.Monitor) error {
	limit := container.MemoryLimit(os.DirFS("/"))
	if err := container.Fit(cfg.Batching.MaxBytes, limit); err != nil {
		return err
	}
	container.TuneCollector(limit)
	log.Info("sized the process", zap.Int("cpus", runtime.GOMAXPROCS(0)), zap.Int64("memoryLimitMiB", limit>>20),
		zap.Int64("memoryNeededMiB", container.Need(cfg.Batching.MaxBytes)>>20))

	cloud, err := awsclient.Load(ctx, log)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // told to stop before anything was read
	}
	if err != nil {
		return err
	}
	pipeline, err := wiring{cfg: cfg, cloud: cloud, log: log, monitor: monitor}.loader()
	if err != nil {
		return err
	}
	monitor.Watch(pipeline.Status)
	return pipeline.Run(ctx)
}
