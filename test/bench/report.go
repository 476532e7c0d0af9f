package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

func (r result) speed() float64 { return r.inputMB / r.cpuSeconds }
func (r result) packs() float64 { return r.inputMB / r.storedMB }
func (r result) peak() float64  { return r.peakMiB }
func (r result) own() float64   { return r.ownMiB }
func (r result) cpu() float64   { return r.cpuSeconds }

// report prints medians. A speed is compared with the baseline's, Bento's and that of enriched objects.
func report(out io.Writer, cases []benchCase, results map[string][]result) error {
	yardsticks := slices.DeleteFunc([]string{"gzip", "bento", "enriched"}, func(name string) bool { return results[name] == nil })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "case\tMB per CPU-s\trange\tpacks\tpeak MiB")
	for _, name := range yardsticks {
		fmt.Fprint(table, "\ttimes ", name)
	}
	for _, c := range cases {
		runs := results[c.name]
		if c.idle > 0 {
			share := median(sorted(runs, result.cpu)) / c.idle.Seconds()
			fmt.Fprintf(table, "\n%s\t%.2f%% of a core\t\t\t%.0f\t%.0f without the binary", c.name, 100*share,
				median(sorted(runs, result.peak)), median(sorted(runs, result.own)))
			continue
		}
		speeds, peak := sorted(runs, result.speed), ""
		if c.subject != standardGzip {
			peak = fmt.Sprintf("%.0f", median(sorted(runs, result.peak)))
		}
		fmt.Fprintf(table, "\n%s\t%.0f\t%.0f to %.0f\t%.2f\t%s", c.name, median(speeds), speeds[0], speeds[len(speeds)-1],
			median(sorted(runs, result.packs)), peak)
		for _, name := range yardsticks {
			fmt.Fprintf(table, "\t%.2f", median(speeds)/median(sorted(results[name], result.speed)))
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}

func sorted(runs []result, figure func(result) float64) (values []float64) {
	for _, r := range runs {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
