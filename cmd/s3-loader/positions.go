package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/ledger"
)

// positionsTimeout ends the command in an outage, which the sink would wait out.
const positionsTimeout = 5 * time.Minute

func positionsCommand() *cobra.Command {
	var keep, forget, release bool
	cmd := &cobra.Command{
		Use:   "positions [--keep | --forget | --release]",
		Short: "Show which records each table has, or settle a doubt about them",
		Long: "Shows the ranges of each shard that each table has been given, and those that it may have lost since.\n" +
			"Loading stops before a record in doubt, until one of the flags has settled it. It is safe beside running loaders.",
		Example: "  s3-loader positions --config loader.hocon",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			verdict := ledger.Open
			switch {
			case keep && forget, release && (keep || forget):
				return errors.New("give only one of --keep, --forget and --release")
			case keep:
				verdict = ledger.Keep
			case forget:
				verdict = ledger.Forget
			}
			cfg, err := loadConfig(cmd, config.LoadWithoutInput)
			if err != nil {
				return err
			}
			w := newWiring(cfg, zap.NewNop())
			if cfg.Output.HasTable() && catalog.Type(cfg.Iceberg.Catalog.Type) != catalog.Local {
				if w.Cloud, err = awsclient.Load(cmd.Context(), w.Log); err != nil {
					return err
				}
			}
			if release {
				return releaseReservations(cmd.Context(), w, cmd.OutOrStdout())
			}
			return printPositions(cmd.Context(), w, cmd.OutOrStdout(), verdict)
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "the table has the records in doubt, or they were deleted on purpose: skip them")
	cmd.Flags().BoolVar(&forget, "forget", false, "the table lacks the records in doubt: load them")
	cmd.Flags().BoolVar(&release, "release", false, "cancel an unfinished load's claim, so that workers load those records; some may repeat")
	return cmd
}

// withOutputs opens the destinations for some work, and ends it after positionsTimeout.
func withOutputs(ctx context.Context, w wiring.Wiring, work func(context.Context, *wiring.Outputs) error) error {
	if !w.Config.Output.HasTable() {
		return errors.New("only tables have positions, and the settings name none; s3-loader status shows the checkpoints")
	}
	out, err := w.Outputs(nil)
	if err != nil {
		return err
	}
	defer out.Close()
	ctx, cancel := context.WithTimeout(ctx, positionsTimeout)
	defer cancel()
	return work(ctx, out)
}

// releaseReservations lets the stream fill the ranges that a load has left unfinished.
func releaseReservations(ctx context.Context, w wiring.Wiring, to io.Writer) error {
	return withOutputs(ctx, w, func(ctx context.Context, out *wiring.Outputs) error {
		released, err := out.Release(ctx)
		fmt.Fprintf(to, "reservations released: %d\n", released)
		return err
	})
}

// printPositions prints each table's positions. Unless the verdict is Open, it first settles the table's doubts.
func printPositions(ctx context.Context, w wiring.Wiring, to io.Writer, verdict ledger.Verdict) error {
	return withOutputs(ctx, w, func(ctx context.Context, out *wiring.Outputs) error {
		if err := out.FindTables(ctx); err != nil {
			return err
		}
		for _, t := range out.Tables() {
			fmt.Fprintf(to, "table %s (%s)\n", t.Name, t.Setting)
			if verdict != ledger.Open {
				settled, err := t.Sink.Settle(ctx, verdict)
				if err != nil {
					return err
				}
				fmt.Fprintf(to, "doubts settled with --%s: %d\n", verdict, settled)
			}
			account, err := t.Sink.Positions(ctx)
			if err != nil {
				return err
			}
			if err := printAccount(to, account); err != nil {
				return err
			}
		}
		return nil
	})
}

func printAccount(to io.Writer, account *ledger.Ledger) error {
	if account == nil || len(account.Keys())+len(account.Causes()) == 0 {
		_, err := fmt.Fprint(to, "no positions\n\n")
		return err
	}
	columns := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "SOURCE\tCREATED\tSHARD\tSTATE\tAFTER\tLAST")
	printRanges := func(key ledger.Key, state string, ranges stream.Set) {
		for _, in := range ranges {
			fmt.Fprintf(columns, "%s\t%s\t%s\t%s\n", describeKey(account, key), state, in.After, in.Last)
		}
	}
	for _, key := range slices.DeleteFunc(account.Keys(), account.IsReservation) {
		printRanges(key, "loaded", account.Loaded(key))
		printRanges(key, "in doubt", account.Doubtful(key))
	}
	reservations := account.Reservations()
	for _, key := range slices.Sorted(maps.Keys(reservations)) {
		printRanges(key, "reserved", reservations[key])
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	if len(reservations) > 0 {
		fmt.Fprintln(to, "A load from the archive has not finished the reserved ranges. Let it finish, or run it again on the whole archive.")
	}
	for _, cause := range account.Causes() {
		fmt.Fprintf(to, "Records are in doubt, because %s.\n", cause)
		fmt.Fprintln(to, "Give --keep to skip those records, or --forget to load them.")
	}
	_, err := fmt.Fprintln(to)
	return err
}

// describeKey fills the columns SOURCE, CREATED and SHARD.
func describeKey(account *ledger.Ledger, key ledger.Key) string {
	if key.IsTickets() {
		return "commits of files\t-\t-"
	}
	source := account.Source(key)
	if source.ARN == "" {
		source.ARN = "a stream not yet identified"
	}
	return fmt.Sprintf("%s\t%s\t%s", source.ARN, source.Created.Format(time.RFC3339), key.Shard())
}
