package telemetry_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/batching"
	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

func fetchOf(age time.Duration, sizes ...int) (fetch stream.Fetch) {
	for _, size := range sizes {
		fetch.Records = append(fetch.Records, stream.Record{Arrival: time.Now().Add(-age), Data: make([]byte, size)})
	}
	return fetch
}

func TestSnowplowsSeriesHaveBothSpellings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		r.Fetched(fetchOf(3*time.Second, 1))
		r.Fetched(fetchOf(-time.Hour, 1)) // a skewed clock
		r.Fetched(stream.Fetch{})
		r.flush(7, time.Now().Add(-9500*time.Millisecond), time.Second)
		r.flush(3, time.Time{}, time.Second)
		for _, name := range []string{"latency_millis_seconds", "latency_seconds"} {
			r.wantSeries(map[string]float64{
				name + "_count": 3, name + "_sum": 3, name + "_max": 3,
				"e2e_" + name + "_count": 1, "e2e_" + name + "_sum": 9.5, "e2e_" + name + "_max": 9.5,
			})
		}
		r.wantSeries(map[string]float64{"count_total": 10, "latency_collector_to_load": 9})

		time.Sleep(119 * time.Second)
		r.wantSeries(map[string]float64{"latency_seconds_max": 3})
		time.Sleep(time.Second)
		r.wantSeries(map[string]float64{"latency_seconds_max": 0, "latency_seconds_sum": 3, "latency_collector_to_load": 9})

		r.set(running(loader.ShardStatus{ID: "a", LastFetch: time.Now(), Unread: time.Now(), Blocked: true}))
		time.Sleep(time.Minute)
		r.wantSeries(map[string]float64{"latency_seconds_max": 60})
	})
}

func TestBadRowsObjectsBytesAndFailuresAreCounted(t *testing.T) {
	r := newRig(t, nil)
	good := r.Destination("output.good.path", "s3://b/good")
	r.Fetched(fetchOf(0, 10, 20))
	r.Fetched(stream.Fetch{Trimmed: true})
	r.Buffered(badRows(badrow.CauseInvalidJSON))
	r.AttemptFailed("DynamoDB", errOutage)
	good.Failed(errOutage)
	good.Stored(sink.Receipt{Objects: 2, Records: 5, Bytes: 50})
	r.flush(5, time.Time{}, 2*time.Second)
	r.wantSeries(map[string]float64{
		"s3loader_records_in_total": 2, "s3loader_bytes_in_total": 30, "s3loader_expired_positions_total": 1,
		"s3loader_bad_rows_total{cause=invalid_json}": 1, "s3loader_bad_rows_total{cause=line_break}": 0,
		"s3loader_retries_total{aws_service=dynamodb}": 1, "s3loader_retries_total{aws_service=s3}": 0,
		"s3loader_flushes_total{reason=delay}": 1, "s3loader_flushes_total{reason=size}": 0, "s3loader_flush_seconds_sum": 2,
		"s3loader_store_failures_total{destination=output.good.path}": 1, "s3loader_objects_total{destination=output.good.path}": 2,
		"s3loader_records_out_total{destination=output.good.path}": 5, "s3loader_bytes_out_total{destination=output.good.path}": 50,
		"s3loader_build_info{version=1.2.3}": 1,
	})
}

func TestFreshnessIsTheOlderOfBufferedAndUnreadRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		for behind, want := range map[time.Duration]float64{10 * time.Second: 60, time.Hour: 3600} {
			status := running(loader.ShardStatus{ID: "a", LastFetch: time.Now(), Unread: time.Now().Add(-behind)})
			status.Backlog = batching.Backlog{Bytes: 123, Oldest: time.Now().Add(-time.Minute)}
			r.set(status)
			r.wantSeries(map[string]float64{"s3loader_freshness_seconds": want, "s3loader_queued_bytes": 123})
		}
	})
}

func TestShardsSeriesGoesWithItsLease(t *testing.T) {
	r := newRig(t, nil)
	held := loader.ShardStatus{ID: "a", LastFetch: time.Now()}
	handingOver, taken := held, held
	handingOver.Draining, taken.Draining, taken.Lapsed = true, true, true
	for i, c := range []struct {
		status loader.Status
		leases float64
	}{{running(held), 1}, {running(handingOver), 1}, {running(handingOver, held), 1}, {running(taken), 0}, {running(), 0}} {
		r.set(c.status)
		series := r.scrape()
		if _, found := series["s3loader_shard_lag_seconds{shard=a}"]; found != (c.leases == 1) || series["s3loader_leases"] != c.leases {
			t.Errorf("step %d: the series is there: %v, with %v leases; want %v leases", i, found, series["s3loader_leases"], c.leases)
		}
	}
}

func TestTagsAreTextOnEverySeriesAndGiveWayToOwnLabels(t *testing.T) {
	const hostile = "a\"} 1\nevil{x=\"\\"
	r := newRig(t, func(cfg *config.Config, _ *telemetry.Options) {
		cfg.Monitoring.Metrics.Prometheus.Tags = map[string]string{"team": hostile, "version": "v", "tag_version": "w"}
	})
	r.scrape() // a scrape must leave no label behind
	for name := range r.scrape() {
		if strings.Count(name, "team="+hostile) != 1 {
			t.Errorf("%s lacks the tag", name)
		}
	}
	r.wantSeries(map[string]float64{
		"count_total{tag_version=w,team=" + hostile + ",version=v}":                               0,
		"s3loader_build_info{tag_tag_version=v,tag_version=w,team=" + hostile + ",version=1.2.3}": 1,
	})
}

func TestManualListsExactlyTheAddedSeriesAndTheirLabels(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, func(cfg *config.Config, opts *telemetry.Options) {
		withTables(cfg, opts)
		cfg.Records.Envelope = config.CloudWatchLogs
		cfg.Records.TimeField = "at"
		withMirrors(cfg, opts)
	})
	r.busyTable()
	r.Merged(busyMirror("shop.orders"))
	r.Buffered(&decode.Output{Skipped: 3})
	r.wantSeries(map[string]float64{"s3loader_control_messages_total": 3})
	r.set(running(loader.ShardStatus{ID: "a", LastFetch: time.Now()}))
	_, body := r.request("GET", "/metrics")
	for _, match := range regexp.MustCompile(`# TYPE (s3loader_\w+)|(?:cause|reason|aws_service)="(\w+)"`).FindAllStringSubmatch(body, -1) {
		if name := match[1] + match[2]; !regexp.MustCompile("`" + name + "[`{]").Match(manual) {
			t.Errorf("the manual lacks %s", name)
		}
	}
	for _, name := range regexp.MustCompile(`s3loader_\w+`).FindAllString(string(manual), -1) {
		if !strings.Contains(body, "# TYPE "+name+" ") {
			t.Errorf("/metrics lacks %s", name)
		}
	}
}

func BenchmarkObserveAFetch(b *testing.B) {
	m := telemetry.New(telemetry.Options{Config: new(config.Defaults())})
	fetch, output := fetchOf(time.Second, make([]int, 750)...), &decode.Output{Outcomes: make([]decode.Outcome, 750)}
	b.ReportAllocs()
	for b.Loop() {
		m.Fetched(fetch)
		m.Buffered(output)
	}
}
