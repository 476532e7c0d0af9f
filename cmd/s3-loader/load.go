package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/progress"
	"s3-loader/internal/terminal"
	"s3-loader/loader/files"
	"s3-loader/sink/iceberg/catalog"
)

func loadCommand() *cobra.Command {
	var replay bool
	var hashed, overlap string
	cmd := &cobra.Command{
		Use:   "load [--replay] PATH...",
		Short: "Backfill from local or s3:// files, or replay bad rows",
		Long: "Loads files of lines or JSON values, plain or compressed, into the destinations of the settings, which need no input section.\n" +
			"A PATH is a file, a folder, - for standard input, or an s3:// object, folder or prefix that ends in *.\n" +
			"A table gets each record once, also one that it has from the stream, so running it again loads only what is missing.",
		Example: "  s3-loader load --config loader.hocon s3://archive/enriched/\n" +
			"  s3-loader load --config loader.hocon --replay s3://archive/bad/",
		RunE: func(cmd *cobra.Command, paths []string) error {
			cfg, err := loadConfig(cmd, config.LoadWithoutInput)
			if err != nil {
				return err
			}
			job := &loadJob{cmd: cmd, paths: paths, replay: replay, overlap: files.Overlap(strings.ToLower(overlap))}
			if job.hashed, err = parseHashed(hashed); err != nil {
				return err
			}
			if err := job.setUp(cfg); err != nil {
				return err
			}
			return job.run(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&replay, "replay", false, "load the records inside the bad rows at PATH or, with no PATH, in output.bad.table")
	cmd.Flags().StringVar(&hashed, "hashed", "", hashedUsage)
	cmd.Flags().StringVar(&overlap, "overlap", "", "load or skip: what to do with records that may already be loaded")
	return cmd
}

const hashedUsage = "yes or no: whether the fields in records.hash are already hashed, for files that do not say"

func parseHashed(flag string) (files.Hashed, error) {
	hashed := files.Hashed(strings.ToLower(flag))
	if !slices.Contains([]files.Hashed{files.HashedUnknown, files.HashedYes, files.HashedNo}, hashed) {
		return "", fmt.Errorf("--hashed is %q; write yes or no", hashed)
	}
	return hashed, nil
}

// loadJob is one use of the load command.
type loadJob struct {
	wiring.Wiring
	cmd     *cobra.Command
	paths   []string
	replay  bool
	hashed  files.Hashed
	overlap files.Overlap
	display *progress.Display
}

func (j *loadJob) setUp(cfg *config.Config) error {
	switch {
	case !slices.Contains([]files.Overlap{files.OverlapUnknown, files.OverlapLoad, files.OverlapSkip}, j.overlap):
		return fmt.Errorf("--overlap is %q; write load or skip", j.overlap)
	case j.hashed != files.HashedUnknown && j.replay:
		return errors.New("--hashed does not go with --replay, since each bad row says what was hashed in it")
	case len(j.paths) > 0:
	case !j.replay:
		return errors.New("load needs a PATH: a file, a folder, an s3:// prefix, or - for standard input")
	case cfg.Output.Bad.Table == "" && cfg.Output.Bad.Path == "":
		return fmt.Errorf("--replay: %w", errOnlyBadStream)
	case cfg.Output.Bad.Table == "":
		return fmt.Errorf("--replay needs the PATH of the bad rows, such as %s, since there is no output.bad.table", cfg.Output.Bad.Path)
	}
	workload := wiring.Workload(cfg)
	workload.NeverIdle = true
	if _, err := fitMemory(j.cmd.Context(), workload); err != nil {
		return err
	}
	j.display = &progress.Display{Out: j.cmd.ErrOrStderr(), Terminal: isTerminal(os.Stderr)}
	log, err := newLog(cfg.Monitoring.Logging, j.display)
	if err != nil {
		return err
	}
	j.Wiring = newWiring(cfg, log)
	if j.needsAWS(cfg) {
		j.Cloud, err = awsclient.Load(j.cmd.Context(), log)
	}
	return err
}

func (j *loadJob) needsAWS(cfg *config.Config) bool {
	good, bad := cfg.Output.Good, cfg.Output.Bad
	return good.Path != "" || bad.Path != "" || bad.StreamName != "" || readsFromAWS(cfg, j.paths)
}

// readsFromAWS reports whether the tables, the schema or any of the paths is in AWS.
func readsFromAWS(cfg *config.Config, paths []string) bool {
	hasRemoteTable := cfg.Output.HasTable() && catalog.Type(cfg.Iceberg.Catalog.Type) != catalog.Local
	return hasRemoteTable || cfg.Output.Good.HasSchemaARN() || slices.ContainsFunc(paths, files.InS3)
}

func reportUnloaded(out io.Writer, what, subject string, problem error) {
	fmt.Fprintf(out, "%s: %q: %s\n", what, subject, terminal.Printable(problem.Error()))
}

func (j *loadJob) run(ctx context.Context) error {
	source, err := j.Files(j.paths, j.cmd.InOrStdin(), j.replay)
	if err != nil {
		return err
	}
	defer source.Close()
	j.FromFiles = true
	out, err := j.Outputs(nil)
	if err != nil {
		return err
	}
	defer out.Close()
	load, err := j.FileLoading(source, out)
	if err != nil {
		return err
	}
	if source.ReadsArchive {
		fmt.Fprintln(j.display, "note: the files are read from output.good.path, so no objects are written there")
	}
	load.Hashed = j.hashed
	load.Overlap = j.overlap
	load.Report = func(subject string, problem error) { reportUnloaded(j.display, "not loaded", subject, problem) }
	job, began := files.New(load.Options), time.Now()

	j.display.During(ctx, func() (float64, string) { return job.Progress().Describe() }, func() {
		switch {
		case !j.replay:
			err = job.Load(ctx, source)
		case len(j.paths) > 0:
			err = job.Replay(ctx, source)
		default:
			err = job.ReplayTable(ctx, load.BadTable)
		}
	})
	var mirrorLines string
	var unmerged error
	if err == nil && load.Mirrors != nil {
		mirrorLines, unmerged = mergeOnce(ctx, load.Mirrors)
	}
	if err == nil {
		load.MaintainLists(ctx)
	}
	for _, rule := range load.Decoding.Scrubbing.Unmatched() {
		fmt.Fprintf(j.cmd.ErrOrStderr(), "warning: %s matched nothing; if it is misspelt, the field was stored as it came\n", rule)
	}
	return errors.Join(j.conclude(job.Summary(), tableLines(load.Tables())+mirrorLines, time.Since(began), err), unmerged)
}

// tableLines say what each table gained.
func tableLines(tables []*wiring.Table) (text string) {
	for _, t := range tables {
		stats := t.Sink.Stats()
		text += fmt.Sprintf("table:    %s gained %d rows", t.Name, stats.Rows)
		switch {
		case stats.SkippedRows == 0:
		case t.IsRouted:
			text += fmt.Sprintf(", and left out %d that it has already or that wait for --replay", stats.SkippedRows)
		default:
			text += fmt.Sprintf(", and had %d more already", stats.SkippedRows)
		}
		if stats.UnmappedRows > 0 {
			text += fmt.Sprintf("; in %d, values that no column takes went to _unmapped", stats.UnmappedRows)
		}
		text += "\n"
	}
	return text
}

// conclude prints the summary, with the lines of the tables and mirrors, and gives the command's error.
func (j *loadJob) conclude(summary files.Summary, lines string, took time.Duration, err error) error {
	if err != nil && summary.Files+summary.Loaded+summary.Known+summary.RejectedTotal() == 0 {
		return err // there is nothing to sum up
	}
	text := summary.OfLoad()
	if j.replay {
		text = summary.OfReplay()
	}
	fmt.Fprintf(j.cmd.OutOrStdout(), "%s%stime:     %s\n", text, lines, took.Round(100*time.Millisecond))

	allRejected := summary.RejectedTotal() > 0 && summary.Loaded+summary.Known == 0
	if rejected := summary.RejectedTotal(); rejected > 0 && !j.replay && !allRejected {
		fmt.Fprintf(j.cmd.ErrOrStderr(), "warning: %d records became bad rows; s3-loader bad-rows shows why, and load --replay loads them once that is mended\n", rejected)
	}
	again := "running it again loads only what is missing"
	switch {
	case j.Config.Output.Good.Table != "":
	case j.replay:
		again = "running it again asks before it repeats a line"
	default:
		again = "with no output.good.table, running it again writes every record again"
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w; %s", err, again)
	case summary.LeftOut():
		return fmt.Errorf("not everything was loaded; %s", again)
	case j.replay && summary.RejectedTotal() > 0:
		return errors.New("not every bad row was replayed; s3-loader bad-rows shows what to mend before you run it again")
	case allRejected:
		return errors.New("every record was rejected; see the bad rows, mend purpose or the schemas, and run it again")
	}
	return nil
}
