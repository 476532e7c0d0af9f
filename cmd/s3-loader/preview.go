package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"s3-loader/cmd/s3-loader/preview"
	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/terminal"
	"s3-loader/loader/files"
)

const (
	maxPreviewRecords = 100_000
	// previewTimeout ends a wait for a service that is down, which a loader would sit out.
	previewTimeout = 3 * time.Minute
)

// previewJob is one use of the preview command.
type previewJob struct {
	cmd           *cobra.Command
	paths         []string
	records       int
	since, hashed string
}

func previewCommand() *cobra.Command {
	var job previewJob
	cmd := &cobra.Command{
		Use:   "preview [PATH...]",
		Short: "Show what a sample of the stream, or of files, would become",
		Long: "Takes a sample of the stream, or of the files at each PATH, through the loader's own pipeline.\n" +
			"It shows the object keys, tables, columns, partitions, a few rows, and the bad rows by cause.\n" +
			"It takes no lease and stores nothing. With local files it needs no AWS, unless it must look at a table or a schema there.",
		Example: "  s3-loader preview --config loader.hocon\n" +
			"  s3-loader preview --config loader.hocon events.json",
		RunE: func(cmd *cobra.Command, paths []string) error {
			job.cmd, job.paths = cmd, paths
			return job.run()
		},
	}
	cmd.Flags().IntVar(&job.records, "records", 1000, "take at most this `NUMBER` of records")
	cmd.Flags().StringVar(&job.since, "since", "", "begin the stream's sample at this `TIME`, or this long ago (default: recent records, or else the oldest)")
	cmd.Flags().StringVar(&job.hashed, "hashed", "", hashedUsage)
	return cmd
}

func (j *previewJob) run() error {
	load, lane := config.Load, "shard"
	if len(j.paths) > 0 {
		load, lane = config.LoadWithoutInput, "file"
	}
	cfg, err := loadConfig(j.cmd, load)
	if err != nil {
		return err
	}
	var logged strings.Builder
	w := newWiring(cfg, warningsTo(&logged))
	report, err := j.rehearse(w)

	warnings := slices.Compact(slices.Sorted(strings.Lines(logged.String())))
	for i := range warnings {
		warnings[i] = terminal.Printable(strings.TrimSpace(warnings[i]))
	}
	if err == nil && report.Records == 0 {
		err = fmt.Errorf("found no record in any %s", lane)
	}
	if err != nil {
		printWarnings(j.cmd, warnings)
		return err
	}
	report.Warnings = append(report.Warnings, warnings...)
	if err := report.WriteText(j.cmd.OutOrStdout(), lane); err != nil || report.Taken > 0 {
		return err
	}
	return errors.New("every record of the sample was rejected")
}

// warningsTo gives a log that writes its warnings and errors as plain lines.
func warningsTo(out io.Writer) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), zap.WarnLevel))
}

func (j *previewJob) rehearse(w wiring.Wiring) (report *preview.Report, err error) {
	if j.records < 1 || j.records > maxPreviewRecords {
		return nil, fmt.Errorf("--records is %d; give a number from 1 to %d", j.records, maxPreviewRecords)
	}
	ctx, cancel := context.WithTimeout(j.cmd.Context(), previewTimeout)
	defer cancel()
	if j.needsAWS(w.Config) {
		if w.Cloud, err = awsclient.Load(ctx, w.Log); err != nil {
			return nil, err
		}
	}
	options, release, err := w.Previewing()
	if err != nil {
		return nil, err
	}
	defer release()

	sample, err := j.sample(w, options)
	if err == nil {
		report, err = preview.Run(ctx, options, sample)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("there was no answer within %s; s3-loader check tries each service", previewTimeout)
	}
	return report, err
}

func (j *previewJob) needsAWS(cfg *config.Config) bool {
	if len(j.paths) > 0 && cfg.Output.Mirror.IsSet() {
		return slices.ContainsFunc(j.paths, files.InS3) // mirrors are shown as new, so their catalog is not asked
	}
	return len(j.paths) == 0 || readsFromAWS(cfg, j.paths)
}

func (j *previewJob) sample(w wiring.Wiring, options preview.Options) (_ preview.Sample, err error) {
	if len(j.paths) == 0 {
		var since time.Time
		if j.since != "" {
			if since, err = config.ParseMoment(j.since, time.Now()); err != nil {
				return nil, fmt.Errorf("--since %w", err)
			}
		}
		return preview.OfStream(w.Stream().Beside(), since, j.records), nil
	}

	hashed, err := parseHashed(j.hashed)
	if err != nil {
		return nil, err
	}
	if j.since != "" {
		return nil, errors.New("--since is for the stream, and does not go with a PATH")
	}
	return func(ctx context.Context, take preview.Take) error {
		source, err := w.Files(j.paths, j.cmd.InOrStdin(), false)
		if err != nil {
			return err
		}
		defer source.Close()
		return files.New(files.Options{PipelineOptions: options.PipelineOptions, Hashed: hashed}).Sample(ctx, source, j.records, take)
	}, nil
}
