package telemetry_test

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/sink"
	"s3-loader/sink/iceberg/mirror"
)

func withMirrors(cfg *config.Config, _ *telemetry.Options) {
	cfg.Output.Mirror.Table, cfg.Monitoring.Metrics.EMF.Enabled = "mirror.{table}", true
}

func busyMirror(source string) mirror.Report {
	return mirror.Report{
		Source: source, Table: "mirror.orders", Led: true, Counts: mirror.Counts{Inserts: 1, Updates: 2, Deletes: 3},
		Pending: time.Now().Add(-time.Minute), Problem: errors.New("it has no key"),
	}
}

func TestAMirrorsLagRisesBetweenReportsAndGoesWithItsLead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag, stuck = "s3loader_mirror_lag_seconds{source=a.b}", "s3loader_mirror_stuck{source=a.b}"
		r := newRig(t, withMirrors)
		r.set(running())
		r.Merged(busyMirror("a.b"))
		r.Merged(busyMirror("a.b"))
		time.Sleep(time.Hour)
		counts := map[string]float64{
			"s3loader_mirror_inserts_total{source=a.b}": 2, "s3loader_mirror_updates_total{source=a.b}": 4, "s3loader_mirror_deletes_total{source=a.b}": 6,
		}
		r.wantSeries(counts)
		r.wantSeries(map[string]float64{lag: 3660, stuck: 1, "s3loader_unhealthy": 0})
		var page struct{ Mirrors []map[string]any }
		_, body := r.request("GET", "/status")
		if err := json.Unmarshal([]byte(body), &page); err != nil || page.Mirrors[0]["stuck"] != "it has no key" || page.Mirrors[0]["lagSeconds"] != 3660.0 {
			t.Errorf("%v: %s", err, body)
		}

		r.Merged(mirror.Report{Source: "a.b", Led: true})
		r.wantSeries(map[string]float64{lag: 0, stuck: 0})

		wantNoGauges := func(when string) {
			r.wantSeries(counts)
			for name := range r.scrape() {
				if name == lag || name == stuck {
					t.Errorf("%s, the worker still has %s", when, name)
				}
			}
		}
		r.Merged(mirror.Report{Source: "a.b"})
		wantNoGauges("after its last report")

		r.Merged(mirror.Report{Source: "a.b", Led: true})
		r.WatchLeads(func(string) bool { return false })
		wantNoGauges("after losing the lease")
	})
}

func TestEMFHasTheWorstMirrorsLagAndTheSumOfTheRest(t *testing.T) {
	r := newRig(t, withMirrors)
	r.run(func() {
		r.Merged(busyMirror("a.b"))
		r.Merged(busyMirror("a.c"))
	})
	var line struct{ MirrorLagSeconds, MirrorsStuck, MirrorDeletes float64 }
	if err := json.Unmarshal([]byte(r.stdout.String()), &line); err != nil || line.MirrorLagSeconds < 60 || line.MirrorLagSeconds >= 120 ||
		line.MirrorsStuck != 2 || line.MirrorDeletes != 6 {
		t.Errorf("%v: %s", err, r.stdout.String())
	}
}

func TestStatsdSeesAMirrorsGaugesReturnToZeroAndItsNameAsText(t *testing.T) {
	r, until := statsdRig(t, func(s *config.Statsd) { s.Prefix = "" }, withMirrors)
	r.run(func() { r.Merged(mirror.Report{Source: "a.b|c,d", Led: true}) })
	if got := until("mirror_stuck"); !slices.Contains(got, "mirror_lag_millis:0|g|#source:a.b_c_d") {
		t.Errorf("got %q", got)
	}
}

func TestAMergersBadRowsAreCountedAndItsFailuresLeaveTheWorkerHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withMirrors)
		r.set(running())
		r.Destination("output.bad.path", "s3://b/bad")
		observer := r.ForMirrors("output.bad.path")
		observer.Stored(sink.Receipt{Records: 2})
		r.Rejected(badrow.CauseTooLate)
		for range 5 {
			observer.Failed(errors.New("denied"))
			time.Sleep(time.Minute)
		}
		r.wantSeries(map[string]float64{
			"s3loader_records_out_total{destination=output.bad.path}": 2, "s3loader_store_failures_total{destination=output.bad.path}": 5,
			"s3loader_bad_rows_total{cause=too_late}": 1, "s3loader_unhealthy": 0,
		})
	})
}

func TestTheExampleAlertsWatchSeriesThatMirrorsHave(t *testing.T) {
	rules, err := os.ReadFile("../../../examples/eks/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, withMirrors)
	r.Merged(busyMirror("a.b"))
	_, body := r.request("GET", "/metrics")
	watched := regexp.MustCompile(`s3loader_mirror_\w+`).FindAllString(string(rules), -1)
	if len(watched) == 0 || slices.ContainsFunc(watched, func(name string) bool { return !strings.Contains(body, name+`{source="a.b"}`) }) {
		t.Errorf("the rules watch %q, and /metrics has:\n%s", watched, body)
	}
}
