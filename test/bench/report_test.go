package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func chosen(t *testing.T, list string) []benchCase {
	t.Helper()
	cases, err := choose(list)
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

// taking gives runs of 900 MB that took so many CPU seconds.
func taking(cpuSeconds ...float64) (runs []result) {
	for _, cpu := range cpuSeconds {
		runs = append(runs, result{inputMB: 900, storedMB: 100, cpuSeconds: cpu, wallSeconds: 7, peakMiB: 200})
	}
	return runs
}

func reported(t *testing.T, cases []benchCase, all results) string {
	t.Helper()
	var out strings.Builder
	if err := report(&out, cases, all); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestTheReportBeginsWithTheCaseThatIsFarthestBehind(t *testing.T) {
	got := reported(t, chosen(t, "Zstd, table,wide-list"), results{
		{"enriched", large, thisBuild}:  taking(9, 3, 4.5),
		{"enriched", small, thisBuild}:  taking(6),
		{"enriched", large, bento}:      taking(22.5),
		{"enriched", small, bento}:      taking(18),
		{"zstd", large, thisBuild}:      taking(3),
		{"table", large, thisBuild}:     taking(9),
		{"wide-list", large, thisBuild}: {{rows: 1, cpuSeconds: 30, wallSeconds: 31, peakMiB: 90, failed: true}},
	})
	const want = "case MB per CPU-s range small CPU-s seconds peak MiB packs times small of aim " +
		"table 100 100 to 100 9.00 7.0 200 9.00 0.50 enriched 0.90 missed " +
		"zstd 300 300 to 300 3.00 7.0 200 9.00 1.50 enriched 1.70 missed " +
		"enriched 200 100 to 300 150 4.50 7.0 200 9.00 5.00 3.00 Bento 4.00 met " +
		"Bento 40 40 to 40 50 22.50 7.0 200 9.00 " +
		"case outcome rows CPU-s peak MiB seconds wide-list FAILED 1 30.0 90 of 480 31.0"
	if got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}

func TestAnAimThatMustBeMetFailsOnlyIfEvenTheBestRunMissesIt(t *testing.T) {
	missed := missedAims(chosen(t, "folders,load-inferred,mirror-scattered,10x-data,zstd"), results{
		{"plain", large, thisBuild}:            taking(7),
		{"folders", large, thisBuild}:          taking(9.9, 11, 12),
		{"load-typed", large, thisBuild}:       taking(7.9),
		{"load-inferred", large, thisBuild}:    taking(10),
		{"mirror-scattered", large, thisBuild}: taking(4),
		{"mirror-scattered", large, pyiceberg}: taking(20),
		{"10x-data", small, thisBuild}:         taking(4),
		{"10x-data", large, thisBuild}:         taking(5),
		{"enriched", large, thisBuild}:         taking(4),
		{"zstd", large, thisBuild}:             taking(4),
	})
	const want = "10x-data has 0.80 of the speed of a tenth of it, and needs 0.83\n" +
		"load-inferred has 0.79 of the speed of load-typed, and needs 0.80\n" +
		"mirror-scattered has 5.00 of the speed of pyiceberg, and needs 10.00"
	if got := errors.Join(missed...); fmt.Sprint(got) != want {
		t.Errorf("got\n%v, want\n%s", got, want)
	}
}

func TestARegressionIsAChangeBeyondTheNoiseOfTheRuns(t *testing.T) {
	larger := taking(10, 10, 10)
	for i := range larger {
		larger[i].peakMiB = 240
	}
	for name, c := range map[string]struct {
		now, base []result
		want      string
	}{
		"the same":               {taking(9.9, 10, 10.1), taking(9.9, 10, 10.1), "<nil>"},
		"faster":                 {taking(5, 5, 5), taking(9.9, 10, 10.1), "<nil>"},
		"slower":                 {taking(11.5, 11.5, 11.5), taking(9.5, 10, 10.5), "takes 1.15 of the base's CPU, and noise explains up to 1.10"},
		"slower, but noisy":      {taking(10.5, 11.5, 12.5), taking(9.5, 10, 10.5), "<nil>"},
		"steady only by chance":  {taking(10.3, 10.3, 10.3), taking(10, 10, 10), "<nil>"},
		"as fast, but is larger": {larger, taking(10, 10, 10), "takes 1.20 of the base's memory"},
	} {
		cases := chosen(t, "plain")
		all := results{{"plain", large, thisBuild}: c.now, {"plain", large, baseBuild}: c.base}
		got := errors.Join(regressions(cases, all)...)
		if !strings.Contains(fmt.Sprint(got), c.want) || strings.Contains(reported(t, cases, all), "REGRESSION") != (got != nil) {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestEachYardstickIsACaseOrAPeer(t *testing.T) {
	known := map[string]bool{"": true, bento: true, duckDB: true, pyiceberg: true}
	for _, c := range allCases {
		known[c.name] = true
	}
	for _, c := range allCases {
		if !known[c.yardstick] {
			t.Errorf("%s is compared with %q", c.name, c.yardstick)
		}
	}
}

func TestACaseThatCannotRunIsRefused(t *testing.T) {
	if _, err := choose("tables"); err == nil || !strings.Contains(err.Error(), "choose from all, stream, ") {
		t.Errorf("got %v", err)
	}
}
