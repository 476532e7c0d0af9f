package config_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"s3-loader/config"
)

// flatten returns printed settings by dotted key. A map of tags is one setting.
func flatten(t *testing.T, cfg *config.Config) map[string]any {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(printed(t, cfg)))
	decoder.UseNumber()
	var root map[string]any
	if err := decoder.Decode(&root); err != nil {
		t.Fatal(err)
	}
	flat := map[string]any{}
	var walk func(prefix string, section map[string]any)
	walk = func(prefix string, section map[string]any) {
		for name, value := range section {
			if config.IsSetting(prefix + name) {
				flat[prefix+name] = value
			} else {
				walk(prefix+name+".", value.(map[string]any))
			}
		}
	}
	walk("", root)
	return flat
}

func TestTheEnvironmentAloneCanHoldEverySetting(t *testing.T) {
	want := loadEveryKey(t, read(t, "testdata/snowplow-3.2.hocon")+`monitoring.sentry.dsn = null
		output { good.table = a.good, bad.table = a.bad }, iceberg.catalog { type = glue, properties.glue.id = "123456789012" }`)
	var environ []string
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	for key, value := range flatten(t, want) {
		switch value.(type) {
		case map[string]any, []any:
			text, _ := json.Marshal(value)
			value = string(text)
		}
		name := strings.ToUpper(strings.ReplaceAll(wordStart.ReplaceAllString(key, "${1}_${2}"), ".", "__"))
		environ = append(environ, fmt.Sprintf("S3_LOADER_%s=%v", name, value))
	}
	if got, _, err := config.Load("", environ); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestVariablesWinOverTheFileUnlessEmpty(t *testing.T) {
	cfg := load(t, minimal+`snowplow.batching { maxDelay = placeholder, maxBytes = 7MB }, output.good.filenamePrefix = a`,
		"S3_LOADER_BATCHING__MAX_DELAY=30s\n", "S3_LOADER_BATCHING__MAX_BYTES=", "S3_LOADER_OUTPUT__GOOD__FILENAME_PREFIX=")
	if cfg.Batching != (config.Batching{MaxBytes: 7e6, MaxDelay: 30 * time.Second}) || cfg.Output.Good.FilenamePrefix != "" {
		t.Errorf("got %+v and %+v", cfg.Batching, cfg.Output.Good)
	}
}

func TestTagsFromVariablesJoinThoseOfTheFile(t *testing.T) {
	const tags = "S3_LOADER_MONITORING__SENTRY__TAGS"
	got := loadEveryKey(t, minimal+"monitoring.sentry.tags { Team = file, kept = file }",
		tags+"=a=1, b=2", tags+"__B=3", tags+"__TEAM=env", tags+"__COST_CENTER=4", tags+"__MixedCase=5").Monitoring.Sentry.Tags
	want := map[string]string{"Team": "env", "kept": "file", "a": "1", "b": "3", "cost_center": "4", "MixedCase": "5"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestKubernetesServiceLinksAreIgnored(t *testing.T) {
	var environ []string
	for _, service := range []string{"S3_LOADER", "S3_LOADER_ENRICHED", "S3_LOADER_MONITORING_PPROF", "S3_LOADER__A"} {
		for _, link := range []string{
			"_SERVICE_HOST=192.0.2.1", "_SERVICE_PORT=8000", "_SERVICE_PORT_HTTP=8000", "_PORT=tcp://192.0.2.1:8000",
			"_PORT_8000_TCP=tcp://192.0.2.1:8000", "_PORT_8000_TCP_PROTO=tcp", "_PORT_8000_TCP_PORT=8000", "_PORT_8125_UDP_ADDR=192.0.2.1",
		} {
			environ = append(environ, service+link)
		}
	}
	if got, want := load(t, minimal, environ...), load(t, minimal); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestMistakesInVariablesNameTheVariable(t *testing.T) {
	for variable, want := range map[string]string{
		"S3_LOADER_BATCHING__MAX_DELY=1s":        "the nearest is S3_LOADER_BATCHING__MAX_DELAY",
		"S3_LOADER_BATCHING_MAX_DELAY=1s":        "as in S3_LOADER_BATCHING__MAX_DELAY",
		"S3_LOADER_BATCHING__MAX_DELAY=soon":     `"soon" is not a duration`,
		"S3_LOADER_BATCHING=1":                   "such as S3_LOADER_BATCHING__MAX_BYTES",
		"S3_LOADER_BUFFER__TIME_LIMIT=1":         "use batching.maxDelay",
		"S3_LOADER_INPUT__KINESIS__APP_NAME=app": "the nearest is S3_LOADER_INPUT__APP_NAME",
		"S3_LOADER_MONITORING__SENTRY__TAGS=a":   "write names and values",
	} {
		_, _, err := parse(minimal, variable)
		name, _, _ := strings.Cut(variable, "=")
		wantAll(t, fmt.Sprint(err), name+":", want)
	}
}
