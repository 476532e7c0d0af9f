package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

func (r result) speed() float64   { return r.inputMB / r.cpuSeconds }
func (r result) packs() float64   { return r.inputMB / r.storedMB }
func (r result) peak() float64    { return r.peakMiB }
func (r result) own() float64     { return r.ownMiB }
func (r result) cpu() float64     { return r.cpuSeconds }
func (r result) wall() float64    { return r.wallSeconds }
func (r result) cores() float64   { return r.cpuSeconds / r.wallSeconds }
func (r result) written() float64 { return r.storedMB * 1e6 / mib }

// report prints a table of medians for each group that ran.
func report(out io.Writer, cases []benchCase, results map[string][]result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	printers := map[group]func(io.Writer, []benchCase, map[string][]result){
		streamGroup: printStreams, loadGroup: printLoads, recordsGroup: printFramings, filesGroup: printFramings,
		routingGroup: printRouting, mirrorGroup: printMirrors, boundsGroup: printBounds,
	}
	for _, g := range groups {
		members := slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return c.group != g })
		if len(members) > 0 {
			printers[g](table, members, results)
			fmt.Fprint(table, "\n\n")
		}
	}
	return table.Flush()
}

// printStreams compares each speed with the baseline's, Bento's and that of enriched objects.
func printStreams(table io.Writer, cases []benchCase, results map[string][]result) {
	yardsticks := slices.DeleteFunc([]string{"gzip", "bento", "enriched"}, func(name string) bool { return results[name] == nil })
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
}

// printLoads compares each load with DuckDB's, and the CPU of Iglu columns with that of JSON text.
func printLoads(table io.Writer, cases []benchCase, results map[string][]result) {
	fmt.Fprint(table, "case\tCPU-s\trange\tcores busy\tpeak MiB\tMiB written\tCPU times DuckDB\tsize times DuckDB\tCPU times load-enriched")
	figures := func(name string, runs []result) (cpu, written float64) {
		cpus := sorted(runs, result.cpu)
		cpu, written = median(cpus), median(sorted(runs, result.written))
		fmt.Fprintf(table, "\n%s\t%.2f\t%.2f to %.2f\t%.2f\t%.0f\t%.1f", name, cpu, cpus[0], cpus[len(cpus)-1],
			median(sorted(runs, result.cores)), median(sorted(runs, result.peak)), written)
		return cpu, written
	}
	for _, c := range cases {
		var peers []result
		for _, r := range results[c.name] {
			peers = append(peers, *r.duckDB)
		}
		cpu, written := figures(c.name, results[c.name])
		fmt.Fprintf(table, "\t%.2f\t%.2f\t", cpu/median(sorted(peers, result.cpu)), written/median(sorted(peers, result.written)))
		if asText := results["load-enriched"]; c.iglu && asText != nil {
			fmt.Fprintf(table, "%.2f", cpu/median(sorted(asText, result.cpu)))
		}
		figures("  DuckDB", peers)
		fmt.Fprint(table, "\t\t\t")
	}
}

// printFramings compares each speed with the first case's. Megabytes are those of the records' lines, however they were sent.
func printFramings(table io.Writer, cases []benchCase, results map[string][]result) {
	fmt.Fprint(table, "case\tMB per CPU-s\trange\tpeak MiB\ttimes ", cases[0].name)
	first := median(sorted(results[cases[0].name], result.speed))
	for _, c := range cases {
		speeds := sorted(results[c.name], result.speed)
		fmt.Fprintf(table, "\n%s\t%.0f\t%.0f to %.0f\t%.0f\t%.2f", c.name, median(speeds), speeds[0], speeds[len(speeds)-1],
			median(sorted(results[c.name], result.peak)), median(speeds)/first)
	}
}

// printRouting compares each speed with its baseline's.
func printRouting(table io.Writer, cases []benchCase, results map[string][]result) {
	fmt.Fprint(table, "case\tMB per CPU-s\trange\tpeak MiB\tshare\tof\tat least")
	for _, c := range cases {
		speeds := sorted(results[c.name], result.speed)
		fmt.Fprintf(table, "\n%s\t%.0f\t%.0f to %.0f\t%.0f\t", c.name, median(speeds), speeds[0], speeds[len(speeds)-1],
			median(sorted(results[c.name], result.peak)))
		if c.baseline == "" {
			fmt.Fprint(table, "\t\t")
			continue
		}
		fmt.Fprintf(table, "%.2f\t%s\t", c.share(results), c.baseline)
		if c.atLeast > 0 {
			fmt.Fprintf(table, "%.2f", c.atLeast)
		}
	}
}

// printMirrors compares each case's CPU with its peers', and its speed with its baseline's.
func printMirrors(table io.Writer, cases []benchCase, results map[string][]result) {
	fmt.Fprint(table, "case\tCPU-s\trange\tseconds\tpeak MiB\trows\t")
	figures := func(name string, runs []result) {
		cpus := sorted(runs, result.cpu)
		fmt.Fprintf(table, "\n%s\t%.2f\t%.2f to %.2f\t%.1f\t%.0f", name, median(cpus), cpus[0], cpus[len(cpus)-1],
			median(sorted(runs, result.wall)), median(sorted(runs, result.peak)))
	}
	for _, c := range cases {
		runs := results[c.name]
		figures(c.name, runs)
		fmt.Fprintf(table, " of %.0f\t%d\t", c.allowedMiB(), runs[0].rows)
		if c.baseline != "" {
			fmt.Fprintf(table, "%.2f of the speed of %s", c.share(results), c.baseline)
		}
		for _, engine := range []string{pyiceberg, spark} {
			if peers := peerRuns(runs, engine); peers != nil {
				figures("  "+engine, peers)
				fmt.Fprintf(table, "\t\tthe loader takes %.3f of this CPU", cpuShare(runs, engine))
			}
		}
	}
}

func printBounds(table io.Writer, cases []benchCase, results map[string][]result) {
	fmt.Fprint(table, "case\toutcome\trows\tCPU-s\tpeak MiB\tseconds")
	for _, c := range cases {
		r, outcome := results[c.name][0], "ok"
		if r.failed {
			outcome = "FAILED"
		}
		fmt.Fprintf(table, "\n%s\t%s\t%d\t%.1f\t%.0f of %.0f\t", c.name, outcome, r.rows, r.cpuSeconds, r.peakMiB, c.allowedMiB())
		if r.wallSeconds > 0 {
			fmt.Fprintf(table, "%.1f of %.0f", r.wallSeconds, shutdownTimeout.Seconds())
		}
	}
}

func sorted(runs []result, figure func(result) float64) (values []float64) {
	for _, r := range runs {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
