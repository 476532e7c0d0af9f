package main

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/cmd/s3-loader/inspect"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/terminal"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Try each resource and permission that the settings need",
		Long: "Tries each resource and permission that the settings need, and prints a line for each, with the remedy for a failure.\n" +
			"It takes no lease, creates no table and registers no consumer, so it is safe beside running loaders.",
		Example: "  s3-loader check --config loader.hocon",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, warnings, err := config.Load(configPath(cmd), environ(cmd))
			if err == nil {
				err = checkStartable(cfg)
			}
			if err != nil {
				printWarnings(cmd, warnings)
				return err
			}
			list := &inspect.Checklist{Out: cmd.OutOrStdout()}
			for _, warning := range warnings {
				list.Warn(warning)
			}
			// Someone is waiting for the answer, and a wrong endpoint fails every attempt.
			cfg.Input.MaxRetries, cfg.Output.Bad.MaxRetries = 3, 3
			w := newWiring(cfg, zap.NewNop())
			w.Cloud, err = awsclient.Load(cmd.Context(), w.Log)
			if err != nil {
				list.Note("AWS region and credentials", err)
				list.Skip("the stream, the lease table and the destinations", "they need a region and credentials")
			} else {
				list.Note("AWS region "+w.Cloud.Region+" and credentials", nil)
				deployment, release, err := w.Deployment()
				if err != nil {
					return err
				}
				defer release()
				deployment.Check(cmd.Context(), list)
			}
			if !list.Finish() {
				return errReported
			}
			return nil
		},
	}
}

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether the stream is being loaded, and show each shard and destination",
		Long: "Says whether the stream is being loaded. It then shows each shard's owner, checkpoint and lag, and each destination.\n" +
			"It watches the leases for up to input.leaseDuration, to see whether their owners are alive. It changes nothing.\n\n" +
			"It exits 1 unless its verdict is OK.",
		Example: "  s3-loader status --config loader.hocon",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd, config.Load)
			if err != nil {
				return err
			}
			w := newWiring(cfg, zap.NewNop())
			w.Cloud, err = awsclient.Load(cmd.Context(), w.Log)
			if err != nil {
				return err
			}
			deployment, release, err := w.Deployment()
			if err != nil {
				return err
			}
			defer release()
			report, err := deployment.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				err = terminal.WriteJSON(cmd.OutOrStdout(), report)
			} else {
				err = report.WriteText(cmd.OutOrStdout())
			}
			if err == nil && report.Verdict != inspect.OK {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of a table")
	return cmd
}
