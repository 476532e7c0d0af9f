package badrows

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"s3-loader/internal/terminal"
)

// Report is what the bad-rows command has found.
type Report struct {
	// Source is the bad table or the paths.
	Source string    `json:"source"`
	Since  time.Time `json:"since"`
	Counts
	// KnowsReplays is false if there is no good table. Nothing then notes a replay, and so no row counts as loaded.
	KnowsReplays bool     `json:"knowsReplays"`
	Groups       []*Group `json:"groups"`
	// Replay is the command that loads the rows' records.
	Replay []string `json:"replay"`
}

// WriteText writes the totals, a line for each group, their examples, and what to do.
func (r *Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	found := fmt.Sprintf("%s in %s since %s", terminal.Count(r.Rows, "bad row"), r.Source, r.Since.UTC().Format(time.RFC3339))
	if r.Rows == 0 {
		terminal.Row(table, found)
		return table.Flush()
	}
	terminal.Row(table, fmt.Sprintf("%s; %d not loaded", found, r.StillFailing+r.Loadable))

	fmt.Fprintln(table, "\nCAUSE\tSCHEMA OR TABLE\tFIELD\tROWS\tSTILL FAILING\tLOADABLE NOW\tMAY BE LOADED\tLOADED")
	for _, g := range r.Groups {
		terminal.Row(table, g.Cause, cmp.Or(g.Schema, g.Table, "-"), cmp.Or(g.Field, "-"), g.Rows, g.StillFailing, g.Loadable, g.MayBeLoaded, g.Loaded)
	}
	for _, g := range r.Groups {
		fmt.Fprintln(table)
		g.WriteExample(table)
	}
	r.writeAdvice(table)
	return table.Flush()
}

func (r *Report) writeAdvice(out io.Writer) {
	if r.Loaded == r.Rows {
		return
	}
	fmt.Fprintln(out)
	if r.StillFailing > 0 {
		fmt.Fprintln(out, "For the rows that still fail, mend the schema or the settings, and run this again to see the effect.")
	}
	if !r.KnowsReplays {
		fmt.Fprintln(out, "With no output.good.table, nothing notes a replay. If these rows have been replayed before, a second replay doubles them.")
	}
	fmt.Fprintf(out, "This loads every bad row that can be loaded, older ones too:\n\n    %s\n", terminal.ShellLine(r.Replay))
}
