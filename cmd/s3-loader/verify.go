package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/progress"
	"s3-loader/internal/terminal"
	"s3-loader/verify"
)

// exitIncomplete is not 2, which is the status of a Go program that crashes.
const exitIncomplete = 3

// errIncomplete stands for a verification that found nothing wrong, but could not check everything.
var errIncomplete = errors.New("not everything could be checked")

func verifyCommand() *cobra.Command {
	var since string
	var deep, asJSON bool
	cmd := &cobra.Command{
		Use:   "verify [--since 24h] [--deep] [--json]",
		Short: "Check that the objects and tables hold each record once",
		Long: "Checks that the objects and the good tables hold each record once, up to the checkpoints.\n" +
			"It names each gap and overlap by shard and time, with what mends it. It changes nothing, and is safe beside running loaders.\n\n" +
			"It exits 0 if all is well, 1 if it finds anything wrong, and 3 if it finds nothing wrong but could not check everything.",
		Example: "  s3-loader verify --config loader.hocon\n" +
			"  s3-loader verify --config loader.hocon --since 2024-01-31T09:00:00Z --deep",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			start, err := config.ParseMoment(since, time.Now())
			if err != nil {
				return fmt.Errorf("--since %w", err)
			}
			report, err := runVerify(cmd, start, deep)
			if err != nil {
				return err
			}
			return printReport(cmd.OutOrStdout(), report, asJSON)
		},
	}
	cmd.Flags().StringVar(&since, "since", "24h", "check the records that arrived since this `TIME`, or since this long ago")
	cmd.Flags().BoolVar(&deep, "deep", false, "read the data too, and compare it with the stream")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of text")
	return cmd
}

func runVerify(cmd *cobra.Command, since time.Time, deep bool) (*verify.Report, error) {
	cfg, err := loadConfig(cmd, config.Load)
	if err != nil {
		return nil, err
	}
	w := newWiring(cfg, zap.NewNop())
	if w.Cloud, err = awsclient.Load(cmd.Context(), w.Log); err != nil {
		return nil, err
	}
	options, release, err := w.Verifying(since, deep, func(name string) []string { return withSameSettings(cmd, name) })
	if err != nil {
		return nil, err
	}
	defer release()
	job := verify.New(options)

	var report *verify.Report
	display := &progress.Display{Out: cmd.ErrOrStderr(), Terminal: isTerminal(os.Stderr)}
	display.During(cmd.Context(), job.Progress, func() { report, err = job.Run(cmd.Context()) })
	if errors.Is(err, context.Canceled) {
		err = errors.New("stopped before there was a verdict")
	}
	return report, err
}

// withSameSettings begins another command with the flags that gave this one its settings.
func withSameSettings(cmd *cobra.Command, name string) []string {
	words := []string{"s3-loader", name}
	for _, flag := range []string{"config", "iglu-config"} {
		if value := cmd.Flag(flag).Value.String(); value != "" {
			words = append(words, "--"+flag, value)
		}
	}
	return words
}

// printReport writes the report, and returns the error that gives its verdict's exit status.
func printReport(out io.Writer, report *verify.Report, asJSON bool) (err error) {
	if asJSON {
		err = terminal.WriteJSON(out, report)
	} else {
		err = report.WriteText(out)
	}
	switch {
	case err != nil:
		return err
	case report.Verdict == verify.Failed:
		return errReported
	case report.Verdict == verify.Incomplete:
		return errIncomplete
	}
	return nil
}
