package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/sink"
)

func (r *rig) run(work func()) {
	r.t.Helper()
	if err := r.Run(r.t.Context(), func(context.Context) error { work(); return nil }); err != nil {
		r.t.Fatal(err)
	}
}

// get asks the server that the log says is serving what.
func (r *rig) get(what, path string) (int, string) {
	r.t.Helper()
	address := r.logs.FilterMessage("serving " + what).All()[0].ContextMap()["address"].(string)
	reply, err := http.Get("http://" + address + path)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(body)
}

// statsdRig's until returns the datagrams up to the first that starts with a prefix.
func statsdRig(t *testing.T, change func(*config.Statsd), more ...func(*config.Config, *telemetry.Options)) (r *rig, until func(prefix string) []string) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	r = newRig(t, func(cfg *config.Config, options *telemetry.Options) {
		for _, change := range more {
			change(cfg, options)
		}
		statsd := &cfg.Monitoring.Metrics.Statsd
		statsd.Hostname, statsd.Port = "127.0.0.1", conn.LocalAddr().(*net.UDPAddr).Port
		change(statsd)
	})
	return r, func(prefix string) (datagrams []string) {
		t.Helper()
		_ = conn.SetReadDeadline(time.Now().Add(30 * time.Second))
		for buffer := make([]byte, 2048); len(datagrams) == 0 || !strings.HasPrefix(datagrams[len(datagrams)-1], prefix); {
			n, err := conn.Read(buffer)
			if err != nil {
				t.Fatalf("no %s among %q: %v", prefix, datagrams, err)
			}
			datagrams = append(datagrams, string(buffer[:n]))
		}
		return datagrams
	}
}

func TestStatsdGetsSnowplowsLinesAtShutdown(t *testing.T) {
	r, until := statsdRig(t, func(*config.Statsd) {})
	r.run(func() {
		r.Fetched(fetchOf(time.Hour, 10))
		r.Fetched(stream.Fetch{})
		r.Buffered(badRows(badrow.CauseLineBreak))
		r.Destination("output.good.path", "").Stored(sink.Receipt{Objects: 2})
		r.flush(7, time.Now().Add(-2*time.Hour), 1500*time.Millisecond)
	})
	got := strings.Join(until("snowplow.s3loader.flush_millis"), "\n")
	for _, want := range []string{
		`count:7\|c\|#`, `latency_millis:36\d{5}\|g\|#`, `e2e_latency_millis:72\d{5}\|g\|#`, `latency_collector_to_load:72\d\d\|g\|#`,
		`bad_rows:1\|c\|#cause:line_break`, `objects:2\|c\|#destination:output.good.path`, `flush_millis:1500\|g\|#`, `unhealthy:0\|g\|#`,
	} {
		if !regexp.MustCompile(`(?m)^snowplow\.s3loader\.` + want + `$`).MatchString(got) {
			t.Errorf("no %s in:\n%s", want, got)
		}
	}
	if logged := r.logs.FilterMessage("metrics").All(); len(logged) != 1 || logged[0].ContextMap()["count"] != int64(7) {
		t.Errorf("logged %v, want one line with a count of 7", logged)
	}
}

func TestStatsdSendsIncreasesAndNoStaleTimer(t *testing.T) {
	r, until := statsdRig(t, func(s *config.Statsd) { s.Prefix, s.Period = "", 50*time.Millisecond })
	r.flush(7, time.Now(), time.Second)
	r.run(func() {
		if first := until("flush_millis:"); first[0] != "count:7|c|#" {
			t.Errorf("the first period is %q", first)
		}
		second := append(until("count:"), until("count:")...)
		if second[0] != "count:0|c|#" || strings.Contains(strings.Join(second, " "), "latency") {
			t.Errorf("the second period is %q, want a count of 0 and no latency", second)
		}
	})
}

func TestStatsdPrefixAndTagsStayText(t *testing.T) {
	r, until := statsdRig(t, func(s *config.Statsd) {
		s.Prefix, s.Tags = "a:1|c.", map[string]string{"k:|,": "arn:x,y|@0.1\nz", "cause": "mine"}
	})
	r.run(func() { r.Buffered(badRows(badrow.CauseLineBreak)) })
	got := until("a_1_c.bad_rows")
	for _, want := range []string{
		"a_1_c.count:0|c|#cause:mine,k___:arn:x_y_@0.1_z", "a_1_c.bad_rows:1|c|#tag_cause:mine,k___:arn:x_y_@0.1_z,cause:line_break",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}

func TestEmbeddedMetricsAreOneLineThatDeclaresItsMembers(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	const hostile = `a"}\ ${x}`
	for wantDimensions, dimensions := range map[string]map[string]string{`[[]]`: nil, `[["Stream"]]`: {"Stream": hostile}} {
		r := newRig(t, func(cfg *config.Config, _ *telemetry.Options) {
			cfg.Monitoring.Metrics.EMF.Enabled, cfg.Monitoring.Metrics.EMF.Dimensions = true, dimensions
		})
		r.run(func() {
			r.set(running(loader.ShardStatus{ID: "a", LastFetch: time.Now(), Unread: time.Now().Add(-time.Hour)}))
			r.Buffered(badRows(badrow.CauseLineBreak, badrow.CauseInvalidJSON))
			r.flush(7, time.Time{}, time.Second)
		})
		var members map[string]any
		var line struct {
			AWS struct {
				Timestamp         int64
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions json.RawMessage
					Metrics    []struct{ Name, Unit string }
				}
			} `json:"_aws"`
		}
		text := r.stdout.String()
		if err := errors.Join(json.Unmarshal([]byte(text), &members), json.Unmarshal([]byte(text), &line)); err != nil || strings.Count(text, "\n") != 1 {
			t.Fatalf("want one line of JSON, got %q: %v", text, err)
		}
		directive := line.AWS.CloudWatchMetrics[0]
		if directive.Namespace != "s3-loader" || string(directive.Dimensions) != wantDimensions || time.Since(time.UnixMilli(line.AWS.Timestamp)).Abs() > time.Hour ||
			len(directive.Metrics)+len(dimensions)+1 != len(members) || dimensions != nil && members["Stream"] != hostile {
			t.Errorf("got %s", text)
		}
		for _, m := range directive.Metrics {
			if _, isNumber := members[m.Name].(float64); !isNumber || !strings.Contains(string(manual), "`"+m.Name+"`") {
				t.Errorf("%s has no value, or the manual lacks it", m.Name)
			}
		}
		for name, want := range map[string][2]float64{
			"Records": {7, 7}, "BadRows": {2, 2}, "Leases": {1, 1}, "Unhealthy": {0, 0}, "MaxLagSeconds": {3600, 3700}, "FreshnessSeconds": {3600, 3700},
		} {
			if got, found := members[name].(float64); !found || got < want[0] || got > want[1] {
				t.Errorf("%s = %v, want %v", name, members[name], want)
			}
		}
	}
}

func TestByDefaultNothingIsOnStdoutAndNoProfilerListens(t *testing.T) {
	r := newRig(t, nil)
	r.run(func() {})
	if servers := r.logs.FilterMessageSnippet("serving").Len(); servers != 1 || r.stdout.Len() > 0 {
		t.Errorf("%d servers, and %q on stdout", servers, r.stdout.String())
	}
}

func TestProfilerHasItsOwnListener(t *testing.T) {
	r := newRig(t, func(cfg *config.Config, _ *telemetry.Options) { cfg.Monitoring.Pprof.Enabled = true })
	r.run(func() {
		const path = "/debug/pprof/goroutine?debug=1"
		if _, body := r.get("pprof", path); !strings.HasPrefix(body, "goroutine profile") {
			t.Errorf("the profiler answers %q", body)
		}
		if _, body := r.get("health and metrics", path); body != "" {
			t.Errorf("the health port answers %q", body)
		}
	})
}

func TestMistakesStopTheRunBeforeAnyWork(t *testing.T) {
	taken := httptest.NewServer(http.NotFoundHandler())
	defer taken.Close()
	port := taken.Listener.Addr().(*net.TCPAddr).Port
	for want, change := range map[string]func(*config.Monitoring){
		strconv.Itoa(port) + " is in use; stop what holds it, or set monitoring.healthProbe.port": func(m *config.Monitoring) { m.HealthProbe.Port = port },
		"set monitoring.pprof.port": func(m *config.Monitoring) { m.Pprof.Enabled, m.Pprof.Port = true, port },
		`"Leases" is also a metric's name`: func(m *config.Monitoring) {
			m.Metrics.EMF.Enabled, m.Metrics.EMF.Dimensions = true, map[string]string{"Leases": "x"}
		},
	} {
		r := newRig(t, func(cfg *config.Config, _ *telemetry.Options) { change(&cfg.Monitoring) })
		if err := r.Run(t.Context(), func(context.Context) error { return errOutage }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHealthPortStaysUpUntilTheDrainEnds(t *testing.T) {
	r := newRig(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	err := r.Run(ctx, func(context.Context) error {
		stop()
		r.set(loader.Status{Phase: loader.Draining})
		if code, body := r.get("health and metrics", "/live"); code != http.StatusOK || !strings.HasPrefix(body, "DRAINING") {
			t.Errorf("/live answers %d %q", code, body)
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestSentryHearsOfTheFatalErrorOnly(t *testing.T) {
	events := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		events <- string(body)
	}))
	defer server.Close()
	for _, failure := range []error{nil, errOutage} {
		r := newRig(t, func(cfg *config.Config, _ *telemetry.Options) {
			cfg.Monitoring.Sentry = config.Sentry{
				DSN: "http://key@" + server.Listener.Addr().String() + "/1", Environment: "staging", Tags: map[string]string{"team": "data"},
			}
		})
		if err := r.Run(t.Context(), func(context.Context) error { return failure }); !errors.Is(err, failure) {
			t.Errorf("Run returned %v, want %v", err, failure)
		}
	}
	if len(events) != 1 {
		t.Fatalf("%d events, want 1", len(events))
	}
	event := <-events
	for _, want := range []string{`"value":"an outage"`, `"release":"1.2.3"`, `"environment":"staging"`, `"team":"data"`, `"level":"fatal"`} {
		if !strings.Contains(event, want) {
			t.Errorf("no %s in %s", want, event)
		}
	}
}

func TestStuckReportCannotHoldUpTheExit(t *testing.T) {
	unread, full := io.Pipe()
	defer unread.Close()
	r := newRig(t, func(cfg *config.Config, options *telemetry.Options) {
		cfg.Monitoring.Metrics.EMF.Enabled, cfg.ShutdownTimeout, options.Stdout = true, 100*time.Millisecond, full
	})
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if err := r.Run(ctx, func(context.Context) error { return nil }); err != nil || r.logs.FilterMessageSnippet("no time is left").Len() != 1 {
		t.Errorf("got %v and %v, want no error and one warning", err, r.logs.All())
	}
}
