package verify

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/terminal"
)

// maxPrinted is how many findings the text shows of each destination, and how many commands of each finding.
const maxPrinted = 10

// WriteText writes the verdict on the first line, and then its grounds.
func (r *Report) WriteText(out io.Writer) error {
	var text strings.Builder
	line := func(format string, values ...any) {
		text.WriteString(terminal.Printable(fmt.Sprintf(format, values...)) + "\n")
	}
	line("%s", r.headline())
	if len(r.Destinations) > 0 {
		line("")
	}
	for _, d := range r.Destinations {
		line("%s %s: %s", d.Setting, d.Address, r.describe(d))
	}
	for _, d := range r.Destinations {
		shown := 0
		var before Finding
		for _, f := range r.Findings {
			if f.Destination != d.Address || shown == maxPrinted {
				continue
			}
			line("")
			f.write(line, before)
			before = f
			shown++
		}
		if shown < d.Findings {
			line("")
			line("... and %d more in %s; --json lists up to %d", d.Findings-shown, d.Address, maxListed)
		}
	}
	if len(r.Unchecked) > 0 {
		line("")
		line("Could not be checked:")
	}
	for _, u := range r.Unchecked {
		line("  %s", u)
	}
	if len(r.Limits) > 0 {
		line("")
		line("Outside this check:")
	}
	for _, limit := range r.Limits {
		line("  %s", limit)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (r *Report) headline() string {
	window := "since " + timeText(r.Since)
	switch r.Verdict {
	case Failed:
		var counts []string
		for _, kind := range []Kind{Gap, Overlap, Doubt, Damage, Difference} {
			if n := int64(r.Counts[kind]); n > 0 && kind == Damage {
				counts = append(counts, terminal.Count(n, "damaged file"))
			} else if n > 0 {
				counts = append(counts, terminal.Count(n, string(kind)))
			}
		}
		return fmt.Sprintf("FAILED: %s %s", strings.Join(counts, ", "), window)
	case Incomplete:
		return fmt.Sprintf("INCOMPLETE: not everything %s could be checked; no gap or overlap was found in the rest", window)
	}
	return fmt.Sprintf("VERIFIED: no gap and no overlap %s, up to the checkpoints", window)
}

func (r *Report) describe(d *Destination) string {
	var parts []string
	if isPath := strings.HasPrefix(d.Address, "s3://"); isPath {
		parts = append(parts, terminal.Count(d.Lines, "line")+" of "+terminal.Count(int64(d.Shards), "shard"), terminal.Count(d.Files, "object")+" read")
	} else {
		if d.Shards > 0 {
			parts = append(parts, "positions of "+terminal.Count(int64(d.Shards), "shard"))
		}
		if r.Deep || d.Shards == 0 {
			parts = append(parts, terminal.Count(d.Files, "data file")+" read")
		}
	}
	if r.Deep {
		parts = append(parts, fmt.Sprintf("%d compared with the stream", d.Compared))
	}
	return strings.Join(parts, ", ")
}

func (f Finding) write(line func(string, ...any), before Finding) {
	line("%s in %s%s", strings.ToUpper(string(f.Kind)), f.Destination, f.place())
	line("  %s", f.Problem)
	for _, file := range f.Files {
		line("    %s", terminal.ShellWord(file))
	}
	if f.Mend == before.Mend && slices.EqualFunc(f.Commands, before.Commands, slices.Equal) {
		line("  mend: as above")
		return
	}
	line("  mend: %s", f.Mend)
	for _, command := range f.Commands[:min(len(f.Commands), maxPrinted)] {
		line("    %s", terminal.ShellLine(command))
	}
	if more := len(f.Commands) - maxPrinted; more > 0 {
		line("    # and %d more, which --json lists", more)
	}
}

func (f Finding) place() (text string) {
	if f.Shard != "" {
		text = ", " + f.Shard
	}
	switch from, to := timeText(f.From), timeText(f.To); {
	case f.From.IsZero() && f.To.IsZero():
		return text
	case from == to:
		return text + ", at " + from
	case f.To.IsZero():
		return text + ", from " + from
	case f.From.IsZero():
		return text + ", up to " + to
	default:
		return text + ", " + from + " to " + to
	}
}

func (u *Unchecked) String() string {
	text := u.Detail
	if u.Destination != "" {
		text = u.Destination + ": " + text
	}
	if u.Count > 1 {
		text += fmt.Sprintf(" (and %d more like it)", u.Count-1)
	}
	return text
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }
