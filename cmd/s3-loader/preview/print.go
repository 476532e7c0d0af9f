package preview

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"s3-loader/internal/terminal"
	"s3-loader/sink/iceberg/schema"
)

// How much is shown. Lengths are in characters.
const (
	shownRows      = 3
	shownGroups    = 10
	shownTables    = 10
	maxRowLength   = 400
	maxValueLength = 120
)

// WriteText writes the report for a person. lane is what the sample was read from: "file" or "shard".
func (r *Report) WriteText(out io.Writer, lane string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line(w, "A sample of %s from %s: %d would load everywhere, and %d would be rejected by some destination. Nothing was stored.",
		terminal.Count(r.Records, "record"), terminal.Count(r.Lanes, lane), r.Taken, r.Records-r.Taken)
	if r.objects != nil {
		r.objects.write(w)
	}
	for i, t := range r.tables {
		t.writeTitle(w)
		if i < shownTables {
			t.writeDetails(w)
		}
	}
	if total := r.badRows.Total.Rows; total > 0 {
		fmt.Fprintf(w, "\nBad rows: %d\n", total)
	}
	for _, group := range r.badRows.Sorted() {
		fmt.Fprintln(w)
		group.WriteExample(w)
	}
	if len(r.Warnings) > 0 {
		fmt.Fprintln(w)
	}
	for _, warning := range r.Warnings {
		line(w, "warning: %s", warning)
	}
	return w.Flush()
}

func line(w io.Writer, text string, values ...any) { terminal.Row(w, fmt.Sprintf(text, values...)) }

func (o *objects) write(w io.Writer) {
	fmt.Fprintf(w, "\nObjects: %s in %s\n", terminal.Count(o.lines, "line"), terminal.Count(len(o.folders), "folder"))
	lines := map[string]int{}
	for _, f := range o.folders {
		lines[f.key] = f.lines
	}
	writeLargest(w, "LINES", "KEY", lines)
	writeExamples(w, o.examples)
}

func (t *table) writeTitle(w io.Writer) {
	kind, state := "Table", "exists"
	if t.isMirror {
		kind = "Mirror"
	}
	if t.isOfSampleAlone {
		state = "from the sample alone"
	} else if t.before == nil {
		state = "new"
	}
	fmt.Fprintln(w)
	line(w, "%s %s (%s): %s, %s", kind, t.name, state, terminal.Count(t.rows, "row"), t.partitioning)
}

func (t *table) writeDetails(w io.Writer) {
	fmt.Fprintln(w, "\n  COLUMN\tTYPE\tROWS WITH A VALUE")
	for _, leaf := range t.leaves {
		kind, filled := leaf.Type, fmt.Sprint(t.filled[leaf.Column])
		if leaf.Required {
			kind += ", required"
		}
		if t.before != nil && t.isNew(leaf) {
			kind += " (added)"
		}
		if leaf.Path != leaf.Column {
			filled += " in " + leaf.Column
		}
		terminal.Row(w, "  "+leaf.Path, kind, filled)
	}
	if t.partitions[""] < t.rows {
		writeLargest(w, "ROWS", "PARTITION", t.partitions)
	}
	writeExamples(w, t.examples)
}

func (t *table) isNew(leaf schema.Leaf) bool {
	if t.before == nil {
		return true
	}
	_, existed := t.before.FindFieldByID(leaf.ID)
	return !existed
}

// writeLargest writes the first few counts, and says how many are left out.
func writeLargest(w io.Writer, unit, group string, counts map[string]int) {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	if len(names) > 0 {
		fmt.Fprintf(w, "\n  %s\t%s\n", unit, group)
	}
	for _, name := range names[:min(len(names), shownGroups)] {
		terminal.Row(w, fmt.Sprint("  ", counts[name]), cmp.Or(name, "none"))
	}
	if len(names) > shownGroups {
		line(w, "  and %d more", len(names)-shownGroups)
	}
}

func writeExamples(w io.Writer, examples []string) {
	if len(examples) > 0 {
		fmt.Fprintln(w)
	}
	for _, example := range examples {
		line(w, "  %s", example)
	}
}
