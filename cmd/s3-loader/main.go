// Command s3-loader loads a Kinesis stream into S3.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version = "0.0.0-dev"

// errReported stands for a failure that the user has already been told about.
var errReported = errors.New("failed")

func main() {
	// Further signals are ignored: some supervisors send two, and the drain has its own deadline.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if errors.Is(err, errIncomplete) {
		os.Exit(exitIncomplete)
	}
	if err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "s3-loader:", err)
		}
		os.Exit(1)
	}
}

// stopSignals leaves out a SIGHUP that is ignored, as it is under nohup.
func stopSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGTERM, os.Interrupt}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "s3-loader",
		Short: "Load a Kinesis stream into S3",
		Long: "Loads a Kinesis stream into compressed objects in S3, Iceberg tables or both, until SIGTERM, SIGINT or SIGHUP.\n\n" +
			"Settings come from --config and from variables such as S3_LOADER_BATCHING__MAX_DELAY=30s.\n" +
			"The region and credentials come from the AWS SDK's usual chain.",
		Example:       "  s3-loader --config loader.hocon",
		RunE:          runOrShowVersion,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.Flags().BoolP("version", "v", false, "print the version")
	root.PersistentFlags().StringP("config", "c", "", "the settings `FILE`: YAML if it ends in .yaml or .yml, otherwise HOCON or JSON")
	root.PersistentFlags().String("iglu-config", "", "an Iglu resolver `FILE`, which gives a table of enriched events a column for each entity")
	root.AddCommand(loadCommand(), printConfigCommand(), checkCommand(), statusCommand(), positionsCommand(), healthCommand(), migrateConfigCommand())
	root.AddCommand(rewindCommand(), verifyCommand(), previewCommand(), badRowsCommand())
	return root
}

// runOrShowVersion does without cobra's version template. Any template makes the linker keep every
// method of every type, which adds a third to the binary.
func runOrShowVersion(cmd *cobra.Command, args []string) error {
	if show, _ := cmd.Flags().GetBool("version"); show {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), version)
		return err
	}
	return run(cmd, args)
}

func configPath(cmd *cobra.Command) string { return cmd.Flag("config").Value.String() }
