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
	Source string `json:"source"`
	// Since is zero if rows of any age count.
	Since time.Time `json:"since,omitzero"`
	Counts
	Groups []*Group `json:"groups"`
	// Replay is the command that loads the rows' records.
	Replay []string `json:"replay"`
}

// WriteText writes the totals, a line for each group, their examples, and what to do.
func (r *Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	terminal.Row(table, r.headline())
	if r.Rows == 0 {
		return table.Flush()
	}

	// The last column is only for those who have such rows.
	columns := 8 + int(min(r.NotMirrored, 1))
	fmt.Fprintln(table)
	terminal.Row(table, []any{
		"CAUSE", "SCHEMA OR TABLE", "FIELD", "ROWS", "STILL FAILING", "LOADABLE NOW", "MAY BE LOADED", "LOADED", "NOT MIRRORED",
	}[:columns]...)
	for _, g := range r.Groups {
		terminal.Row(table, []any{
			g.Cause, cmp.Or(g.Schema, g.Table, "-"), cmp.Or(g.Field, "-"), g.Rows, g.StillFailing, g.Loadable, g.MayBeLoaded, g.Loaded, g.NotMirrored,
		}[:columns]...)
	}
	for _, g := range r.Groups {
		fmt.Fprintln(table)
		g.WriteExample(table)
	}
	r.writeAdvice(table)
	return table.Flush()
}

func (r *Report) headline() string {
	text := terminal.Count(r.Rows, "bad row") + " in " + r.Source
	if !r.Since.IsZero() {
		text += " since " + r.Since.Format(time.RFC3339)
	}
	if r.Rows > 0 {
		text += fmt.Sprintf("; %d not loaded", r.StillFailing+r.Loadable)
	}
	if r.MayBeLoaded > 0 {
		text += fmt.Sprintf(", %d in doubt", r.MayBeLoaded)
	}
	if r.NotMirrored > 0 {
		text += fmt.Sprintf(", %d not mirrored as they were sent", r.NotMirrored)
	}
	return text
}

func (r *Report) writeAdvice(out io.Writer) {
	if r.Loaded == r.Rows {
		return
	}
	fmt.Fprintln(out)
	if r.StillFailing > 0 {
		fmt.Fprintln(out, "For the rows that still fail, mend the schema or the settings, and run this again to see the effect.")
	}
	if r.NotMirrored > 0 {
		fmt.Fprintln(out, "For a mirror's rows, follow the reason. They stay listed once mended. A replay helps only missing_key, after its key is mended.")
	}
	fmt.Fprintf(out, "This loads every bad row that can be loaded, older ones too:\n\n    %s\n", terminal.ShellLine(r.Replay))
}
