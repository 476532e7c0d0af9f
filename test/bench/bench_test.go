package main

import (
	"bytes"
	"compress/gzip"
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
		"gzip":     {{inputMB: 100, storedMB: 10, cpuSeconds: 2}},
		"enriched": {{900, 100, 9, 210, 0}, {900, 100, 3, 190, 0}, {900, 100, 4.5, 200, 0}},
		"idle":     {{cpuSeconds: 0.06, peakMiB: 50, ownMiB: 20}, {cpuSeconds: 0.12, peakMiB: 60, ownMiB: 22}},
	})
	const want = "case MB per CPU-s range packs peak MiB times gzip times enriched " +
		"gzip 50 50 to 50 10.00 1.00 0.25 enriched 200 100 to 300 9.00 200 4.00 1.00 idle 0.30% of a core 55 21 without the binary"
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || got != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestACaseThatCannotRunIsRefused(t *testing.T) {
	for _, name := range []string{"tables", "bento"} {
		if _, err := choose(name, false); err == nil || !strings.Contains(err.Error(), "choose from all, gzip, enriched") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
