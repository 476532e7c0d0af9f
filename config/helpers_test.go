package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"s3-loader/config"
)

// minimal has four lines, so a test's own text starts on line 5.
const minimal = `purpose = ENRICHED_EVENTS
input.streamName = events
output.good.path = "s3://archive/events"
output.bad.streamName = bad
`

func parse(text string, environ ...string) (*config.Config, []string, error) {
	return config.Parse("test.hocon", []byte(text), append([]string{"HOSTNAME=worker-1"}, environ...))
}

// load fails the test on a warning too.
func load(t *testing.T, text string, environ ...string) *config.Config {
	t.Helper()
	cfg, warnings, err := parse(text, environ...)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%s %q\ngave warnings %q and error %v", text, environ, warnings, err)
	}
	return cfg
}

// loadEveryKey is load for a config that sets keys which the others leave with no effect.
func loadEveryKey(t *testing.T, text string, environ ...string) *config.Config {
	t.Helper()
	cfg, warnings, err := parse(text, environ...)
	warnings = slices.DeleteFunc(warnings, func(warning string) bool { return strings.Contains(warning, "has no effect") })
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%s %q\ngave warnings %q and error %v", text, environ, warnings, err)
	}
	return cfg
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

// wantMistake expects exactly one.
func wantMistake(t *testing.T, text string, parts ...string) {
	t.Helper()
	_, _, err := parse(text)
	if err == nil || strings.Contains(err.Error(), "\n") {
		t.Errorf("%s\ngave %v, want one mistake", text, err)
		return
	}
	wantAll(t, err.Error(), parts...)
}

// wantWarning expects exactly one.
func wantWarning(t *testing.T, text string, parts ...string) *config.Config {
	t.Helper()
	cfg, warnings, err := parse(text)
	if err != nil || len(warnings) != 1 {
		t.Fatalf("%s\ngave warnings %q and error %v, want one warning", text, warnings, err)
	}
	wantAll(t, warnings[0], parts...)
	return cfg
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func printed(t *testing.T, cfg *config.Config) string {
	t.Helper()
	data, err := cfg.MaskedJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
