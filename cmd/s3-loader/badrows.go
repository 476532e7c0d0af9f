package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"s3-loader/cmd/s3-loader/badrows"
	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/progress"
	"s3-loader/internal/terminal"
	"s3-loader/loader/files"
)

func badRowsCommand() *cobra.Command {
	var since string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "bad-rows [--since 24h] [--json] [PATH...]",
		Short: "Count the rejected records by cause, and say which are still not loaded",
		Long: "Reads output.bad.table, or else output.bad.path, or the bad rows at each PATH.\n" +
			"It counts them by cause, schema and field, shows one of each kind, and says which a replay would load with these settings.\n" +
			"It changes nothing, so use it to try a mended schema.",
		Example: "  s3-loader bad-rows --config loader.hocon\n" +
			"  s3-loader bad-rows --config loader.hocon --since \"7 days\" --json",
		RunE: func(cmd *cobra.Command, paths []string) error {
			start, err := config.ParseMoment(since, time.Now())
			if err != nil {
				return fmt.Errorf("--since %w", err)
			}
			if len(paths) > 0 && !cmd.Flags().Changed("since") {
				start = time.Time{}
			}
			return showBadRows(cmd, paths, start, asJSON)
		},
	}
	cmd.Flags().StringVar(&since, "since", "24h", "count the rows that were stored since this `TIME`, or since this long ago; with a PATH, the default is all")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON in place of text")
	return cmd
}

// errOnlyBadStream is for a command that has no bad rows to read.
var errOnlyBadStream = errors.New("there is nothing that it can read, since bad rows go only to output.bad.streamName; " +
	"set output.bad.path or output.bad.table to keep later ones, or give the PATH of an archive of that stream")

func showBadRows(cmd *cobra.Command, paths []string, since time.Time, asJSON bool) error {
	cfg, err := loadConfig(cmd, config.LoadWithoutInput)
	if err != nil {
		return err
	}
	bad := cfg.Output.Bad
	switch {
	case len(paths) > 0, bad.Table != "":
	case bad.Path != "":
		paths = []string{badFolder(cfg)}
	default:
		return fmt.Errorf("bad-rows: %w", errOnlyBadStream)
	}

	display := &progress.Display{Out: cmd.ErrOrStderr(), Terminal: isTerminal(os.Stderr)}
	log, err := newLog(config.Logging{Level: "warn", Format: cfg.Monitoring.Logging.Format}, display)
	if err != nil {
		return err
	}
	w := newWiring(cfg, log)
	if readsFromAWS(cfg, paths) {
		if w.Cloud, err = awsclient.Load(cmd.Context(), log); err != nil {
			return err
		}
	}
	var groups badrows.Groups
	unread, err := reviewBadRows(cmd, w, paths, since, display, groups.Add)
	if err != nil {
		return err
	}

	report := &badrows.Report{
		Source: strings.Join(paths, ", "), Since: since.UTC(), Counts: groups.Total, Groups: groups.Sorted(),
		Replay: slices.Concat(withSameSettings(cmd, "load"), []string{"--replay"}, paths),
	}
	if len(paths) == 0 {
		report.Source = "table " + bad.Table
	}
	if asJSON {
		err = terminal.WriteJSON(cmd.OutOrStdout(), report)
	} else {
		err = report.WriteText(cmd.OutOrStdout())
	}
	if err == nil && unread > 0 {
		return fmt.Errorf("%s could not be read", terminal.Count(unread, "file"))
	}
	return err
}

func badFolder(cfg *config.Config) string { return strings.TrimSuffix(cfg.Output.Bad.Path, "/") + "/" }

// reviewBadRows rehearses a replay of the paths or, with none, of the bad table. It counts the files that it cannot read.
func reviewBadRows(cmd *cobra.Command, w wiring.Wiring, paths []string, since time.Time, display *progress.Display, review func(files.Reviewed),
) (unread int64, _ error) {
	source, err := w.Files(paths, cmd.InOrStdin(), true)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	source.Since = since
	source.MayBeAbsent = slices.Equal(paths, []string{badFolder(w.Config)})
	load, release, err := w.Reviewing(source, since)
	if err != nil {
		return 0, err
	}
	defer release()
	if err := load.TryChecksNow(cmd.Context()); err != nil {
		return 0, err
	}
	load.Review = review
	load.Report = func(subject string, problem error) { reportUnloaded(display, "not read", subject, problem) }
	job, ctx := files.New(load.Options), cmd.Context()
	display.During(ctx, func() (float64, string) { return job.Progress().Describe() }, func() {
		if len(paths) > 0 {
			err = job.Replay(ctx, source)
		} else {
			err = job.ReplayTable(ctx, load.BadTable)
		}
	})
	return job.Summary().FailedFiles, cmp.Or(err, context.Cause(ctx))
}
