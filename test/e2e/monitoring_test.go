//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

var healthAddress = regexp.MustCompile(`"serving health and metrics","address":"([^"]+)"`)

// healthPort waits until the log names the port that the loader was given.
func (p *process) healthPort() string {
	p.t.Helper()
	eventually(p.t, patience, func() string { return unless(healthAddress.MatchString(p.log()), "%s serves no health", p.name) })
	_, port, _ := strings.Cut(healthAddress.FindStringSubmatch(p.log())[1], ":")
	return port
}

func (p *process) get(path string) (code int, body string) {
	p.t.Helper()
	reply, err := http.Get("http://127.0.0.1:" + p.healthPort() + path)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reply.Body.Close()
	return reply.StatusCode, string(must(io.ReadAll(reply.Body)))
}

// awaitState also requires /live to pass all the while, and the probe to agree at the end.
func (p *process) awaitState(bound time.Duration, state, reason string) {
	p.t.Helper()
	eventually(p.t, bound, func() string {
		if code, _ := p.get("/live"); code != http.StatusOK {
			p.t.Fatalf("/live answers %d", code)
		}
		var page struct{ State, Reason string }
		_, body := p.get("/status")
		check(json.Unmarshal([]byte(body), &page))
		probe, _ := p.get("/health")
		return unless(page.State == state && strings.Contains(page.Reason, reason) && (probe == http.StatusOK) == (state == "ACTIVE") &&
			(probe == http.StatusOK || probe == http.StatusServiceUnavailable), "the probe answers %d, and /status %+v", probe, page)
	})
}

// series returns what Prometheus's parser makes of one name on /metrics.
func (p *process) series(name string) (vector model.Vector) {
	p.t.Helper()
	_, body := p.get("/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	if err != nil {
		p.t.Fatalf("parse /metrics: %v", err)
	}
	for _, family := range families {
		for _, sample := range must(expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)) {
			if string(sample.Metric[model.MetricNameLabel]) == name {
				vector = append(vector, sample)
			}
		}
	}
	return vector
}

// metric sums the series of a name that have all the labels, each written as in cause="line_break".
func (p *process) metric(name string, labels ...string) (sum float64) {
	p.t.Helper()
	var found bool
	for _, sample := range p.series(name) {
		if hasAll(sample.Metric.String(), labels...) {
			sum, found = sum+float64(sample.Value), true
		}
	}
	if !found {
		p.t.Fatalf("/metrics has no %s with %v", name, labels)
	}
	return sum
}

func hasAll(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

// inbox is what a statsd or Sentry server has been sent, and the settings that point a loader at it.
type inbox struct {
	settings string
	mu       sync.Mutex
	messages []string
}

func (i *inbox) add(message []byte) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.messages = append(i.messages, string(message))
}

func (i *inbox) text() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return strings.Join(i.messages, "\n")
}

func listenStatsd(t *testing.T) *inbox {
	conn := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	in := &inbox{settings: fmt.Sprintf(`monitoring.metrics.statsd { hostname = localhost, port = %d }`, conn.LocalAddr().(*net.UDPAddr).Port)}
	var reader sync.WaitGroup
	reader.Go(func() {
		for buffer := make([]byte, 64<<10); ; {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			in.add(buffer[:n])
		}
	})
	t.Cleanup(func() {
		conn.Close()
		reader.Wait()
	})
	return in
}

// listenSentry takes each event, and never answers.
func listenSentry(t *testing.T) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		in.add(body)
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	in.settings = fmt.Sprintf(`monitoring.sentry.dsn = "http://key@%s/1"`, server.Listener.Addr())
	return in
}

func sumOf(pattern, text string) (sum int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		sum += must(strconv.Atoi(match[1]))
	}
	return sum
}

func TestStatsdPrometheusAndCloudWatchAccountForEveryRecord(t *testing.T) {
	t.Parallel()
	s, statsd := newSite(t, 2), listenStatsd(t)
	events := s.events(300)
	s.put(append(plain(events), payload{data: []byte("a\nb")})...)
	loader := s.start("worker", statsd.settings, `monitoring.metrics {
		statsd { period = "300 millis", tags.env = "a|b" }
		prometheus.tags { env = "a\"b", reason = mine }
		emf { enabled = true, period = "300 millis", dimensions.Stream = events }
	}`)
	s.awaitCheckpoints()

	objects, stored := s.objects(goodPrefix), 0
	for _, object := range objects {
		stored += object.size
	}
	const good = `destination="output.good.path"`
	for _, want := range []struct {
		name, label string
		value       int
	}{
		{"count_total", `env="a\"b"`, 300}, {"s3loader_records_in_total", "", 301}, {"s3loader_leases", "", 2},
		{"s3loader_bytes_in_total", "", len(strings.Join(events, "")) + 3}, {"s3loader_bad_rows_total", `cause="line_break"`, 1},
		{"s3loader_objects_total", good, len(objects)}, {"s3loader_bytes_out_total", good, stored}, {"s3loader_queued_bytes", "", 0},
		{"s3loader_retries_total", "", 0},
	} {
		if got := loader.metric(want.name, want.label); got != float64(want.value) {
			t.Errorf("%s = %v, want %d", want.name, got, want.value)
		}
	}
	for _, name := range []string{
		"latency_millis_seconds_count", "latency_seconds_sum", "e2e_latency_millis_seconds_count", "e2e_latency_seconds_max",
		"latency_collector_to_load", "s3loader_flushes_total", "s3loader_flush_seconds_count",
	} {
		if loader.metric(name) <= 0 {
			t.Errorf("%s is not above 0", name)
		}
	}
	stop(loader)

	eventually(t, patience, func() string {
		sent := statsd.text()
		return unless(sumOf(`(?m)^snowplow\.s3loader\.count:(\d+)\|c\|#env:a_b$`, sent) == 300 &&
			hasAll(sent, ".latency_millis:", ".e2e_latency_millis:", ".latency_collector_to_load:", ".bad_rows:1|c|#env:a_b,cause:line_break"),
			"statsd got:\n%s", sent)
	})
	var records, badRows int
	for _, text := range splitLines(loader.output()) {
		var line struct{ Records, BadRows int }
		s.ok(json.Unmarshal([]byte(text), &line))
		records, badRows = records+line.Records, badRows+line.BadRows
	}
	if records != 300 || badRows != 1 {
		t.Errorf("the embedded metrics add up to %d records and %d bad rows", records, badRows)
	}
}

func TestLastFlushIsCountedAndHealthIsServedWhileDraining(t *testing.T) {
	t.Parallel()
	s, statsd := newSite(t, 1), listenStatsd(t)
	toS3 := newProxy(t, &s.endpoints.s3)
	s.putEvents(40)
	loader := s.start("worker", neverFlush, statsd.settings, `monitoring.metrics.statsd.period = "1 hour"`)
	eventually(t, patience, func() string { return unless(loader.metric("s3loader_queued_bytes") > 0, "nothing is buffered") })

	toS3.failS3()
	loader.signal(syscall.SIGTERM)
	loader.awaitState(patience, "DRAINING", "")
	toS3.intercept(nil)
	if code := loader.wait(); code != 0 {
		t.Fatalf("exit %d", code)
	}
	eventually(t, patience, func() string {
		return unless(hasAll(statsd.text(), ".count:40|c|#\n", ".flushes:1|c|#reason:shutdown", ".unhealthy:0|g|#"), "statsd got:\n%s", statsd.text())
	})
	s.requireEachOnce()
}

func TestS3OutageTurnsTheProbe503AndBackButNeverLiveness(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	toS3 := newProxy(t, &s.endpoints.s3)
	loader := s.start("worker")
	loader.awaitState(patience, "ACTIVE", "loading")
	requireHealth := func(want int, flags ...string) {
		t.Helper()
		p := launch(t, "health", s.command(binary, append([]string{"health", "--port", loader.healthPort()}, flags...)...))
		if code := p.wait(); code != want {
			t.Errorf("health %v exited %d, want %d", flags, code, want)
		}
	}

	toS3.failS3()
	s.putEvents(100)
	// unhealthyLatency is at its default of two minutes.
	loader.awaitState(time.Minute, "DEGRADED", "output.good.path has been failing")
	requireHealth(1)
	requireHealth(1, "--ready")
	requireHealth(0, "--live")
	for name, least := range map[string]float64{"s3loader_unhealthy": 1, "s3loader_freshness_seconds": 5, "s3loader_store_failures_total": 3} {
		if got := loader.metric(name); got < least {
			t.Errorf("%s = %v, want at least %v", name, got, least)
		}
	}
	if retries := loader.metric("s3loader_retries_total", `aws_service="s3"`); retries < 3 {
		t.Errorf("%v retries of S3", retries)
	}

	toS3.intercept(nil)
	s.awaitCheckpoints()
	loader.awaitState(patience, "ACTIVE", "loading")
	requireHealth(0)
	requireHealth(0, "--ready")
	stop(loader)
	s.requireEachOnce()
}

func TestSpareWorkerIsHealthyUntilTheLeaseTableFails(t *testing.T) {
	t.Parallel()
	const soon = `monitoring.healthProbe.unhealthyLatency = "2 seconds"`
	s := newSite(t, 1)
	owner := s.start("owner")
	s.awaitOwners(patience, "owner")
	toTable := newProxy(t, &s.endpoints.dynamo)
	spare := s.start("spare", soon)
	spare.awaitState(patience, "ACTIVE", "spare")
	time.Sleep(3 * time.Second)
	spare.awaitState(0, "ACTIVE", "spare")

	toTable.intercept(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		<-r.Context().Done()
		return true
	})
	spare.awaitState(patience, "DEGRADED", "looking for leases")
	toTable.intercept(nil)
	spare.awaitState(patience, "ACTIVE", "spare")
	stop(spare, owner)
}

func TestSilentShardIsUnhealthyAndItsSeriesLeavesWithItsLease(t *testing.T) {
	t.Parallel()
	const silent = "shardId-000000000001"
	s := newSite(t, 2)
	direct := s.endpoints
	toKinesis := newProxy(t, &s.endpoints.kinesis)
	toKinesis.intercept(func(w http.ResponseWriter, _ *http.Request, body []byte) bool {
		refuse := strings.Contains(string(body), silent)
		if refuse {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return refuse
	})
	s.putEvents(100)
	first := s.start("first", `monitoring.healthProbe.unhealthyLatency = "3 seconds"`)
	first.awaitState(patience, "DEGRADED", silent+" has not answered")
	if lag, freshness := first.metric("s3loader_shard_lag_seconds", silent), first.metric("s3loader_freshness_seconds"); lag < 3 || freshness < lag {
		t.Errorf("the lag is %v s, and the freshness %v s", lag, freshness)
	}
	eventually(t, patience, func() string { return unless(first.metric("count_total") > 0, "the other shard has delivered nothing") })
	toKinesis.intercept(nil)
	first.awaitState(patience, "ACTIVE", "loading")

	s.endpoints = direct
	second := s.start("second")
	s.awaitOwners(patience, "first", "second")
	eventually(t, patience, func() string {
		lags := first.series("s3loader_shard_lag_seconds")
		return unless(len(lags) == 1, "the first worker still reports %v", lags)
	})
	s.awaitCheckpoints()
	stop(first, second)
	s.requireEachOnce()
}

func TestHealthPortInUseGivesOneLineAndExitOne(t *testing.T) {
	t.Parallel()
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	loader := newSite(t, 1).start("worker", fmt.Sprint("monitoring.healthProbe.port = ", taken.Addr().(*net.TCPAddr).Port))
	requireRefusal(loader, taken.Addr().String(), "in use", "monitoring.healthProbe.port")
}
