package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func gzipped(text string) []byte {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(text))
	_ = packer.Close()
	return packed.Bytes()
}

func TestTheAuditPassesOnlyAnExactArchive(t *testing.T) {
	sound := gzipped("a\nb\n")
	for name, c := range map[string]struct {
		second []byte
		want   string
	}{
		"exact":                  {gzipped("b\na\n"), ""},
		"one lost":               {gzipped("a\n"), "3 records were stored, and 4 sent"},
		"one twice":              {gzipped("a\nb\nb\n"), "5 records were stored, and 4 sent"},
		"one in another's stead": {gzipped("a\na\n"), "not those that were sent"},
		"one changed":            {gzipped("a\nB\n"), "not those that were sent"},
		"cut short":              {sound[:len(sound)-1], "read the object /bench/second"},
	} {
		b := newBucket(0)
		for key, body := range map[string][]byte{"first": sound, "second": c.second, "_check": nil} {
			b.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/bench/"+key, bytes.NewReader(body)))
		}
		_, err := b.audit(t.Context(), [][]byte{[]byte("a"), []byte("b")}, 2)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestTheReportGivesMediansAndRatios(t *testing.T) {
	cases, err := choose("Enriched, idle", false)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = report(&out, cases, map[string][]result{
		"gzip": {{inputMB: 100, storedMB: 10, cpuSeconds: 2}},
		"enriched": {
			{inputMB: 900, storedMB: 100, cpuSeconds: 9, peakMiB: 210},
			{inputMB: 900, storedMB: 100, cpuSeconds: 3, peakMiB: 190},
			{inputMB: 900, storedMB: 100, cpuSeconds: 4.5, peakMiB: 200},
		},
		"idle": {{cpuSeconds: 0.06, peakMiB: 50, ownMiB: 20}, {cpuSeconds: 0.12, peakMiB: 60, ownMiB: 22}},
	})
	const want = "case MB per CPU-s range packs peak MiB times gzip times enriched " +
		"gzip 50 50 to 50 10.00 1.00 0.25 enriched 200 100 to 300 9.00 200 4.00 1.00 idle 0.30% of a core 55 21 without the binary"
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || got != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestTheReportComparesLoadsWithDuckDBAndShowsAMissedBound(t *testing.T) {
	cases, err := choose("load-enriched,load-iglu,wide-list", false)
	if err != nil {
		t.Fatal(err)
	}
	duckDB := &result{cpuSeconds: 4, wallSeconds: 2, peakMiB: 500, storedMB: 10 * mib / 1e6}
	var out strings.Builder
	err = report(&out, cases, map[string][]result{
		"load-enriched": {{cpuSeconds: 3, wallSeconds: 2, peakMiB: 200, storedMB: 12 * mib / 1e6, duckDB: duckDB}},
		"load-iglu":     {{cpuSeconds: 6, wallSeconds: 5, peakMiB: 300, storedMB: 5 * mib / 1e6, duckDB: duckDB}},
		"wide-list":     {{rows: 1, cpuSeconds: 30, wallSeconds: 31, peakMiB: 90, failed: true}},
	})
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"load-enriched 3.00 3.00 to 3.00 1.50 200 12.0 0.75 1.20 DuckDB 4.00 4.00 to 4.00 2.00 500 10.0",
		"load-iglu 6.00 6.00 to 6.00 1.20 300 5.0 1.50 0.50 2.00 DuckDB",
		"wide-list FAILED 1 30.0 90 of ", " 31.0 of 25",
	} {
		if err != nil || !strings.Contains(got, want) || strings.Contains(got, "gzip") {
			t.Errorf("got %v, and no %q in\n%s", err, want, &out)
		}
	}
}

func TestAMirrorMayTakeATenthOfTheCPUOfPyiceberg(t *testing.T) {
	cases, err := choose("mirror-scattered", false)
	if err != nil {
		t.Fatal(err)
	}
	for cpuSeconds, want := range map[float64]string{2: "[]", 3: "takes 0.15 of pyiceberg's CPU"} {
		runs := []result{{cpuSeconds: cpuSeconds, peers: map[string]result{pyiceberg: {cpuSeconds: 20}, spark: {cpuSeconds: 1}}}}
		if got := fmt.Sprint(checkSpeeds(cases, map[string][]result{"mirror-scattered": runs})); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestARunPastABoundFails(t *testing.T) {
	c := benchCase{group: boundsGroup}
	for want, r := range map[string]result{
		"<nil>":           {peakMiB: c.allowedMiB(), wallSeconds: 25},
		"start-up sum":    {peakMiB: c.allowedMiB() + 1},
		"shutdownTimeout": {wallSeconds: 25.1},
	} {
		if got := fmt.Sprint(c.checkBounds(r)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACaseThatCannotRunIsRefused(t *testing.T) {
	for _, name := range []string{"tables", "bento"} {
		if _, err := choose(name, false); err == nil || !strings.Contains(err.Error(), "choose from all, stream, load, records, files, routing, mirror, bounds, gzip, enriched") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
