package config_test

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"s3-loader/config"
)

func TestMinimalConfigGetsTheDefaults(t *testing.T) {
	want := config.Defaults()
	want.Purpose = config.EnrichedEvents
	want.Input.StreamName, want.Input.WorkerIdentifier = "events", "worker-1"
	want.Input.RetrievalMode.MaxRecordsWhenBehind = 10_000
	want.Output.Good.Path, want.Output.Bad.StreamName = "s3://archive/events", "bad"
	if got := load(t, minimal); !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v\nwant %+v", *got, want)
	}
}

func TestEveryKeyOfSnowplowsIsRead(t *testing.T) {
	got := loadEveryKey(t, read(t, "testdata/snowplow-3.2.hocon"))
	want := config.Defaults()
	want.Purpose = config.SelfDescribing
	want.Input = config.Input{
		StreamName: "in", AppName: "app", WorkerIdentifier: "worker-1",
		InitialPosition: config.InitialPosition{Type: config.AtTimestamp, Timestamp: time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC)},
		RetrievalMode:   config.RetrievalMode{Type: config.FanOut, MaxRecords: 1000, MaxRecordsWhenBehind: 1000, IdleTimeBetweenReads: 5 * time.Second},
		LeaseDuration:   time.Minute, MaxLeasesToStealAtOneTimeFactor: 0.5, MaxRetries: 3, APICallAttemptTimeout: 2500 * time.Millisecond,
		CheckpointThrottledBackoffPolicy: config.Backoff{MinBackoff: 200 * time.Millisecond, MaxBackoff: 2 * time.Second},
		CustomEndpoint:                   "http://127.0.0.1:1", DynamoDBCustomEndpoint: "http://127.0.0.1:2",
	}
	want.Output.Good.Path, want.Output.Good.PartitionFormat, want.Output.Good.FilenamePrefix = "s3a://bucket/x/", "{name}/{yyyy}", "pre-"
	want.Output.Bad = config.Bad{
		StreamName: "bad", RecordLimit: 100, ByteLimit: 2_000_000, MaxRecordSize: 500_000, MaxRetries: 4, CustomEndpoint: "http://127.0.0.1:4",
		ThrottledBackoffPolicy: config.Backoff{MinBackoff: 300 * time.Millisecond, MaxBackoff: 3 * time.Second},
	}
	want.Batching = config.Batching{MaxBytes: 25_000_000, MaxDelay: 3 * time.Minute}
	want.CPUParallelismFactor, want.UploadParallelismFactor = 0.75, 3
	want.Decompression.MaxBytesInBatch, want.Decompression.MaxBytesSinglePayload = 1_000_000, 2_000_000
	want.Monitoring.Metrics.Statsd = config.Statsd{
		Hostname: "127.0.0.1", Port: 9125, Period: time.Hour, Prefix: "snowplow.blob.loader.aws", Tags: map[string]string{"myTag": "a"},
	}
	want.Monitoring.Metrics.Prometheus.Tags = map[string]string{"myTag": "b"}
	want.Monitoring.Sentry = config.Sentry{DSN: "https://key@sentry.example.com/1", Environment: "prod", Tags: map[string]string{"myTag": "c"}}
	want.Monitoring.HealthProbe.Port, want.Monitoring.HealthProbe.UnhealthyLatency = 8001, 24*time.Hour
	if !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v\nwant %+v", *got, want)
	}
}

func TestAFileSavedOrTypedAnotherWayGivesTheSameSettings(t *testing.T) {
	hocon, yaml := read(t, "../examples/config/enriched.reference.hocon"), read(t, "../examples/config/enriched.reference.yaml")
	want := printed(t, load(t, hocon))
	utf16 := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	keysAndEnums := regexp.MustCompile(`(?m)^ *\w+|ENRICHED_EVENTS|TRIM_HORIZON|Polling|gzip|minutes|MiB`)
	for name, change := range map[string]func(string) string{
		"as it is":   func(text string) string { return text },
		"CRLF":       strings.NewReplacer("\n", "\r\n").Replace,
		"BOM":        func(text string) string { return "\uFEFF" + text },
		"UTF-16":     utf16,
		"upper case": func(text string) string { return keysAndEnums.ReplaceAllStringFunc(text, strings.ToUpper) },
		"lower case": func(text string) string { return keysAndEnums.ReplaceAllStringFunc(text, strings.ToLower) },
		"snake case": strings.NewReplacer("streamName", "stream_name", "maxBytes", "max-bytes").Replace,
	} {
		for file, text := range map[string]string{"a.conf": hocon, "a.yaml": yaml, "A.YML": yaml, "a.json": want} {
			cfg, warnings, err := config.Load(write(t, file, change(text)), []string{"HOSTNAME=worker-1"})
			if err != nil || len(warnings) > 0 || printed(t, cfg) != want {
				t.Errorf("%s, %s: got %+v, %q, %v", file, name, cfg, warnings, err)
			}
		}
	}
}

func TestSpellingsOfValues(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1 hour 30 mins": 90 * time.Minute, "1.5 Minutes": 90 * time.Second,
		"5000": 5 * time.Second, `"5000"`: 5 * time.Second, "1500 millis": 1500 * time.Millisecond, "2 days": 48 * time.Hour,
		"5000 µs": 5 * time.Millisecond, "\"2\u00a0sec \"": 2 * time.Second,
	} {
		if got := load(t, minimal+"batching.maxDelay = "+text).Batching.MaxDelay; got != want {
			t.Errorf("%s is %v, want %v", text, got, want)
		}
	}
	for text, want := range map[string]int64{
		"64MiB": 64 << 20, "64 MB": 64e6, "64mb": 64e6, "64M": 64 << 20, "1.5 GiB": 3 << 29, "512 kibibytes": 512 << 10,
		"25000000": 25e6, "25_000_000": 25e6, "2.5e7": 25e6, "25000000.0": 25e6, "010000000": 10e6,
	} {
		if got := load(t, minimal+"batching.maxBytes = "+text).Batching.MaxBytes; got != want {
			t.Errorf("%s is %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{
		"2024-01-31T10:00:00Z", "2024-01-31t10:00:00.000z", "2024-01-31 12:00:00+02:00", "2024-01-31 05:00:00 -0500", "2024-01-31 10:00 UTC",
	} {
		cfg := load(t, minimal+fmt.Sprintf("input.initialPosition { type = AtTimestamp, timestamp = %q }", text))
		if got := cfg.Input.InitialPosition.Timestamp; got != time.Date(2024, 1, 31, 10, 0, 0, 0, time.UTC) {
			t.Errorf("%s is %v", text, got)
		}
	}
	cfg := load(t, minimal+`output.good { pathStyle = Yes, storageClass = standard-ia, acl = BucketOwnerFullControl, filenamePrefix = 1.10 }
		monitoring { healthProbe { host = "[::]", port = 0 }, logging.level = WARNING }`)
	good, probe := cfg.Output.Good, cfg.Monitoring.HealthProbe
	got := fmt.Sprintln(good.PathStyle, good.StorageClass, good.ACL, good.FilenamePrefix, probe.Host, probe.Port, cfg.Monitoring.Logging.Level)
	if want := "true STANDARD_IA bucket-owner-full-control 1.10 :: 0 warn\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDefaultsThatDependOnOtherSettings(t *testing.T) {
	for text, want := range map[string]string{
		"purpose = JSON":            "",
		"purpose = SELF_DESCRIBING": "{vendor}.{schema}",
		"purpose = SELF_DESCRIBING, output.good.partitionFormat = null": "{vendor}.{schema}",
		`purpose = SELF_DESCRIBING, output.good.partitionFormat = ""`:   "",
	} {
		if got := load(t, minimal+text).Output.Good.PartitionFormat; got != want {
			t.Errorf("%s: the format is %q, want %q", text, got, want)
		}
	}
	inherited := minimal + `output.good.kmsKeyId = alias/good, input.customEndpoint = "http://127.0.0.1:1"`
	if bad := load(t, inherited).Output.Bad; bad.KMSKeyID != "alias/good" || bad.CustomEndpoint != "" {
		t.Errorf("output.bad is %+v, want the good key and no endpoint", bad)
	}
	if got := load(t, inherited+`, output.bad { path = "s3://bad", kmsKeyId = alias/bad }`).Output.Bad.KMSKeyID; got != "alias/bad" {
		t.Errorf("the bad rows' key is %q", got)
	}
}

func TestHostNameResolvesWhereTheVariableIsNotExported(t *testing.T) {
	want, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"", "input.workerIdentifier = ${HOSTNAME}"} {
		cfg, _, err := config.Parse("test.hocon", []byte(minimal+text), nil)
		if err != nil || cfg.Input.WorkerIdentifier != want {
			t.Errorf("%q: got %+v, %v; want the worker %s", text, cfg, err, want)
		}
	}
}

func TestTheSnowplowWrapperWinsOverOuterKeys(t *testing.T) {
	cfg := load(t, minimal+`batching { maxBytes = 1, maxDelay = 1s }, monitoring.sentry.environment = outer
		snowplow { input.streamName = inner, batching.maxBytes = 2MB, monitoring.sentry = null }`)
	if cfg.Input.StreamName != "inner" || cfg.Batching != (config.Batching{MaxBytes: 2e6, MaxDelay: time.Second}) || cfg.Monitoring.Sentry.Environment != "" {
		t.Errorf("got %+v", cfg)
	}
	wantMistake(t, "snowplow {\n"+minimal+"batching.maxByte = 1 }", "test.hocon:6:1", "batching.maxBytes")
}

func TestTheCopyUnderInputKinesisIsReadAsSnowplowReadsIt(t *testing.T) {
	complete := load(t, minimal+`input { customEndpoint = "http://127.0.0.1:1", kinesis {
		streamName = copy, appName = app, workerIdentifier = w, initialPosition.type = LATEST, retrievalMode.type = FanOut
		leaseDuration = 1m, maxLeasesToStealAtOneTimeFactor = 1, debounceCheckpoints = 0, maxRetries = 1, apiCallAttemptTimeout = 1s
		checkpointThrottledBackoffPolicy { minBackoff = 1s, maxBackoff = 1s } } }`).Input
	if complete.StreamName != "copy" || complete.InitialPosition.Type != config.Latest || complete.CustomEndpoint != "" {
		t.Errorf("a complete copy gave %+v", complete)
	}
	partial := wantWarning(t, minimal+"input.kinesis.appName = other", "input.kinesis: ignored", "streamName")
	if partial.Input.AppName != "snowplow-s3-loader" {
		t.Errorf("a partial copy moved the lease table to %s", partial.Input.AppName)
	}
	if alone := load(t, minimal+"input { streamName = null, kinesis.streamName = copy }"); alone.Input.StreamName != "copy" {
		t.Errorf("a copy that alone names the stream gave %+v", alone.Input)
	}
}

func TestTagsKeepTheirNamesExceptAsPrometheusLabels(t *testing.T) {
	m := loadEveryKey(t, minimal+`monitoring.metrics.statsd.tags { "app.kubernetes.io/name" = a, k8s.Pod = 1.10, 2fa = true, gone = null }
		monitoring.metrics.prometheus.tags = ${monitoring.metrics.statsd.tags}`).Monitoring.Metrics
	if want := map[string]string{"app.kubernetes.io/name": "a", "k8s.Pod": "1.10", "2fa": "true"}; !maps.Equal(m.Statsd.Tags, want) {
		t.Errorf("statsd tags = %v, want %v", m.Statsd.Tags, want)
	}
	if want := map[string]string{"app_kubernetes_io_name": "a", "k8s_Pod": "1.10", "m_2fa": "true"}; !maps.Equal(m.Prometheus.Tags, want) {
		t.Errorf("labels = %v, want %v", m.Prometheus.Tags, want)
	}
}

func TestPrintedSettingsLoadAgain(t *testing.T) {
	want := loadEveryKey(t, read(t, "testdata/snowplow-3.2.hocon")+`
		monitoring.sentry.dsn = null, batching.maxDelay = 1500001 ns, monitoring.metrics.statsd { prefix = "", tags."a.b" = "<\"é\">" }`)
	if got := loadEveryKey(t, printed(t, want)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	text := printed(t, load(t, minimal+`monitoring.sentry.dsn = "https://SECRET:SECRET@sentry.example.com/1"
		input.customEndpoint = "https://user:SECRET@example.com"`))
	wantAll(t, text, "https://xxxxx@sentry.example.com/1", "https://user:xxxxx@example.com")
	wantWarning(t, text, "monitoring.sentry.dsn", "masked")

	_, _, err := parse(minimal+`monitoring.sentry { dsn = SECRET, dns = SECRET }, input.customEndpoint = "user:SECRET@example.com"
		output.good.path = "s3a://key:SE/SECRET@bucket"`, "S3_LOADER_MONITORING__SENTRY__DNS=SECRET")
	if text += fmt.Sprint(err); strings.Contains(text, "SECRET") || !strings.Contains(text, "5 mistakes") {
		t.Errorf("got %s", text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("batching.maxDelay = 1h30m", "S3_LOADER_MONITORING__SENTRY__TAGS=a=b")
	f.Add(`snowplow.monitoring.metrics.prometheus.tags { "a.b" = 1 }`, "S3_LOADER_BATCHING__MAX_BYTES=1.5 MB")
	f.Add(`input.kinesis.streamName = x, input.streamName = null`, "S3_LOADER_MONITORING__METRICS__EMF__DIMENSIONS__A=b")
	noIncludes := strings.NewReplacer("include", "in_clude")
	f.Fuzz(func(t *testing.T, text, variable string) {
		cfg, _, err := parse(minimal+noIncludes.Replace(text), noIncludes.Replace(variable))
		if err != nil {
			return
		}
		first := printed(t, cfg)
		if again, _, err := parse(first); err != nil || printed(t, again) != first {
			t.Fatalf("%s was loaded again as %+v, %v", first, again, err)
		}
	})
}
