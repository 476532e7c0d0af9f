package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/internal/awsclient"
)

func run(cmd *cobra.Command, _ []string) error {
	cfg, warnings, err := config.Load(configPath(cmd), os.Environ())
	if err != nil {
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

	if err := serve(cmd.Context(), cfg, log); err != nil {
		log.Error(err.Error())
		return errReported
	}
	log.Info("stopped")
	return nil
}

func serve(ctx context.Context, cfg *config.Config, log *zap.Logger) error {
	cloud, err := awsclient.Load(ctx, log)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // told to stop before anything was read
	}
	if err != nil {
		return err
	}
	pipeline, err := wiring{cfg: cfg, cloud: cloud, log: log}.loader()
	if err != nil {
		return err
	}
	return pipeline.Run(ctx)
}
