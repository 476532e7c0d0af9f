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
	"s3-loader/internal/fault"
	"s3-loader/internal/progress"
	"s3-loader/loader"
)

func rewindCommand() *cobra.Command {
	var to, badRows string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rewind --to TIME [--dry-run]",
		Short: "Give the tables the records that they lack, from the stream",
		Long: "Reads the stream again from TIME up to the workers' checkpoints, and gives the tables the records that they lack,\n" +
			"as after a rollback or a drop. The archive, the bad path and the bad stream get nothing twice.\n" +
			"It takes no lease, is safe beside running workers, and can be stopped and run again.",
		Example: "  s3-loader rewind --config loader.hocon --to 3h --dry-run\n" +
			"  s3-loader rewind --config loader.hocon --to 2026-03-04T09:00:00Z",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf(`rewind does not take %q; give the time after --to, in quotes if it has a space, as in --to "2 hours"`, args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			job := &rewindJob{out: cmd.OutOrStdout(), dryRun: dryRun, badRows: loader.BadRowChoice(strings.ToLower(badRows))}
			if err := job.setUp(cmd, to); err != nil {
				return err
			}
			return job.run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "a `TIME` with a zone, or how long ago, such as 90m or \"2 days\"")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be read for each shard and table, and write nothing")
	cmd.Flags().StringVar(&badRows, "bad-rows", "", "skip or write: whether the bad path and the bad stream get the rows of records that the table rejects")
	return cmd
}

// rewindJob is one use of the rewind command.
type rewindJob struct {
	wiring.Wiring
	to      time.Time
	dryRun  bool
	badRows loader.BadRowChoice
	out     io.Writer
	display *progress.Display
}

func (j *rewindJob) setUp(cmd *cobra.Command, to string) (err error) {
	if to == "" {
		return errors.New(`rewind needs --to: a time such as 2026-03-04T09:00:00Z, or how long ago, such as 90m or "2 days"`)
	}
	if j.to, err = config.ParseMoment(to, time.Now()); err != nil {
		return fmt.Errorf("--to %w", err)
	}
	if !slices.Contains([]loader.BadRowChoice{loader.AskAboutBadRows, loader.SkipBadRows, loader.WriteBadRows}, j.badRows) {
		return fmt.Errorf("--bad-rows is %q; give skip or write", j.badRows)
	}
	cfg, err := loadConfig(cmd, config.Load)
	if err != nil {
		return err
	}
	if err := wiring.CheckRewindable(cfg); err != nil {
		return err
	}
	if _, err := fitMemory(cmd.Context(), wiring.Workload(cfg)); err != nil {
		return err
	}
	j.display = &progress.Display{Out: cmd.ErrOrStderr(), Terminal: isTerminal(os.Stderr)}
	log, err := newLog(cfg.Monitoring.Logging, j.display)
	if err != nil {
		return err
	}
	j.Wiring = newWiring(cfg, log)
	j.Cloud, err = awsclient.Load(cmd.Context(), log)
	return err
}

func (j *rewindJob) run(ctx context.Context) error {
	j.Stopping = ctx.Done()
	stream := j.Stream()
	out, err := j.Outputs(stream)
	if err != nil {
		return err
	}
	defer out.Close()
	rewind, began := loader.NewRewind(j.Rewinding(stream, out, j.to, j.badRows)), time.Now()

	var plan *loader.RewindPlan
	var isPlanned bool
	j.display.During(ctx, rewind.Progress, func() {
		plan, err = rewind.Plan(ctx)
		isPlanned = err == nil
		if isPlanned && !j.dryRun {
			err = rewind.Run(ctx, plan)
		}
	})

	switch {
	case !isPlanned && ctx.Err() != nil:
		return errors.New("stopped before anything was loaded")
	case !isPlanned:
		return err
	case j.dryRun:
		return j.printPlan(plan)
	}
	j.printSummary(plan, rewind.Summary(), out.Tables(), time.Since(began))
	if err != nil && !fault.IsMistake(err) {
		return fmt.Errorf("%w; running it again loads only what is missing", err)
	}
	return err
}
