package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/config/migrate"
)

// environ is the process's environment, and after it the variables that flags stand for.
func environ(cmd *cobra.Command) []string {
	variables := os.Environ()
	if path := cmd.Flag("iglu-config").Value.String(); path != "" {
		variables = append(variables, "S3_LOADER_IGLU__CONFIG="+path)
	}
	return variables
}

// loadConfig serves the commands that have no log, and so print warnings plainly.
func loadConfig(cmd *cobra.Command, load func(path string, environ []string) (*config.Config, []string, error)) (*config.Config, error) {
	cfg, warnings, err := load(configPath(cmd), environ(cmd))
	printWarnings(cmd, warnings)
	return cfg, err
}

// checkStartable refuses what only the parts can judge, as a start does. It calls nothing.
func checkStartable(cfg *config.Config) error {
	w := newWiring(cfg, zap.NewNop())
	if err := w.Monitor.CheckDimensions(); err != nil {
		return err
	}
	out, err := w.Outputs(nil)
	if err != nil {
		return err
	}
	out.Close()
	return nil
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}

func printConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "print-config",
		Short:   "Validate the settings, and print them as JSON with secrets masked",
		Example: "  s3-loader print-config --config loader.hocon",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd, config.Load)
			if err != nil {
				return err
			}
			if err := checkStartable(cfg); err != nil {
				return err
			}
			text, err := cfg.MaskedJSON()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
}

func migrateConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "migrate-config",
		Short:   "Convert a config of Snowplow's S3 Loader 2.x",
		Long:    "Prints a config of Snowplow's S3 Loader 2.x in the form that this loader reads. Notes on what changed go to stderr.",
		Example: "  s3-loader migrate-config --config old.hocon > new.hocon",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if configPath(cmd) == "" {
				return errors.New("migrate-config needs the 2.x file; give --config FILE")
			}
			converted, notes, err := migrate.File(configPath(cmd), os.Environ())
			if err != nil {
				return err
			}
			for _, note := range notes {
				fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), converted)
			return err
		},
	}
}
