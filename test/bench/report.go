package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
)

// report prints the speeds, the bounds, and the changes from the base.
func report(out io.Writer, cases []benchCase, all results) error {
	var speeds, bounds []benchCase
	for _, c := range cases {
		if c.group == boundsGroup {
			bounds = append(bounds, c)
		} else {
			speeds = append(speeds, c)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(speeds) > 0 {
		printSpeeds(table, speeds, all)
	}
	if len(bounds) > 0 {
		printBounds(table, bounds, all)
	}
	if found := allChanges(cases, all); len(found) > 0 {
		printChanges(table, found)
	}
	return table.Flush()
}

// printSpeeds begins with the case that is slowest beside its yardstick.
func printSpeeds(table io.Writer, cases []benchCase, all results) {
	distance := func(c benchCase) float64 {
		if g := all.goalOf(c, large); g.isKnown() {
			return g.median()
		}
		return math.Inf(1)
	}
	slices.SortStableFunc(cases, func(a, b benchCase) int { return cmp.Compare(distance(a), distance(b)) })

	fmt.Fprintln(table, "case\tMB per CPU-s\trange\tsmall\tCPU-s\tseconds\tpeak MiB\tpacks\ttimes\tsmall\tof\taim")
	for _, c := range cases {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.name, all.speedColumns(c.name, thisBuild), all.goalColumns(c))
		for _, peer := range []string{bento, duckDB, pyiceberg, spark} {
			if all[series{c.name, large, peer}] != nil {
				fmt.Fprintf(table, "  %s\t%s\t\t\t\t\n", peer, all.speedColumns(c.name, peer))
			}
		}
	}
	fmt.Fprintln(table)
}

func (all results) speedColumns(name, program string) string {
	runs := series{name, large, program}
	speeds := all.figures(runs, result.speed)
	if len(speeds) == 0 {
		return "FAILED\t\t\t\t\t\t"
	}
	return fmt.Sprintf("%.0f\t%.0f to %.0f\t%s\t%s\t%s\t%s\t%s", speeds.median(), speeds.least(), speeds.most(),
		cell("%.0f", all.figures(series{name, small, program}, result.speed)),
		cell("%.2f", all.figures(runs, result.cpu)), cell("%.1f", all.figures(runs, result.wall)),
		cell("%.0f", all.figures(runs, result.peak)), cell("%.2f", all.figures(runs, result.packs)))
}

// cell is a median, or nothing if the case has no such figure.
func cell(format string, values spread) string {
	if len(values) == 0 || values.median() == 0 || math.IsInf(values.median(), 0) {
		return ""
	}
	return fmt.Sprintf(format, values.median())
}

func (all results) goalColumns(c benchCase) string {
	g := all.goalOf(c, large)
	if !g.isKnown() {
		return "\t\t\t"
	}
	var whenSmall, verdict string
	if little := all.goalOf(c, small); little.isKnown() && c.group != scaleGroup {
		whenSmall = fmt.Sprintf("%.2f", little.median())
	}
	switch {
	case g.aim == 0:
	case g.median() >= g.aim:
		verdict = fmt.Sprintf("%.2f met", g.aim)
	default:
		verdict = fmt.Sprintf("%.2f missed", g.aim)
	}
	return fmt.Sprintf("%.2f\t%s\t%s\t%s", g.median(), whenSmall, g.yardstick, verdict)
}

func printBounds(table io.Writer, cases []benchCase, all results) {
	fmt.Fprintln(table, "case\toutcome\trows\tCPU-s\tpeak MiB\tseconds\t")
	for _, c := range cases {
		for _, r := range all[series{c.name, large, thisBuild}] {
			outcome := "ok"
			if r.failed {
				outcome = "FAILED"
			}
			fmt.Fprintf(table, "%s\t%s\t%d\t%.1f\t%.0f of %.0f\t%s\t%s\n",
				c.name, outcome, r.rows, r.cpuSeconds, r.peakMiB, c.allowedMiB(), cell("%.1f", spread{r.wallSeconds}), r.note)
		}
	}
	fmt.Fprintln(table)
}

// printChanges begins with the worst.
func printChanges(table io.Writer, found []change) {
	slices.SortStableFunc(found, func(a, b change) int { return cmp.Compare(b.median(), a.median()) })
	fmt.Fprintln(table, "case\tsize\tcost\tnow\tbase\ttimes\tnoise\t")
	for _, c := range found {
		var verdict string
		if c.isRegression() {
			verdict = "REGRESSION"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%.2f\t%.2f\t%.2f\t%.2f\t%s\n",
			c.name, c.size, c.cost, c.ours.median(), c.theirs.median(), c.median(), c.allowed, verdict)
	}
}
