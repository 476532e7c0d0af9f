//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// requireOutput runs a command to its end, and wants its exit code and each pattern in all that it prints.
func (s *site) requireOutput(config, arguments string, code int, patterns ...string) {
	s.t.Helper()
	p := launch(s.t, arguments, s.command(binary, append(strings.Fields(arguments), "--config", config)...))
	if got := p.wait(); got != code {
		s.t.Fatalf("%s exited %d, want %d:\n%s", arguments, got, code, p.output())
	}
	for _, pattern := range patterns {
		if text := p.output() + p.log(); !regexp.MustCompile(pattern).MatchString(text) {
			s.t.Errorf("%s printed no %q:\n%s", arguments, pattern, text)
		}
	}
}

func TestStatusSeesThatTheOnlyWorkerHasBeenKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	s.putEvents(100)
	loader := s.start("worker")
	s.awaitOwners(patience, "worker")
	s.awaitCheckpoints()
	s.requireOutput(s.config("observer"), "status", 0, `^OK: 2 shards owned by 1 live worker\n`)

	loader.kill()
	s.requireOutput(s.config("observer"), "status", 1, `^DOWN: no live worker owns 2 of 2 shards\n`, `abandoned +worker`)
}

func TestAHangUpDrainsThoughTheLogHasGone(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	cmd := s.command(binary, "--config", s.config("worker", neverFlush))
	log, logWriter, err := os.Pipe()
	s.ok(err)
	cmd.Stderr = logWriter
	loader := launch(t, "worker", cmd)
	s.ok(logWriter.Close())
	s.awaitOwners(patience, "worker")
	s.putEvents(100)
	time.Sleep(2 * time.Second)

	s.ok(log.Close())
	loader.signal(syscall.SIGHUP)
	if code := loader.wait(); code != 0 {
		t.Fatalf("exit %d after SIGHUP", code)
	}
	s.requireReleased()
	s.drain()
	s.requireEachOnce()
}

func TestUnderNohupAHangUpStopsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	loader := launch(t, "worker", s.command("nohup", binary, "--config", s.config("worker")))
	s.awaitOwners(patience, "worker")
	loader.signal(syscall.SIGHUP)
	s.putEvents(100)
	s.awaitCheckpoints()
	if strings.Contains(loader.log(), "stopping") {
		t.Error("the loader took it for a stop")
	}
	stop(loader)
}

func TestARejectedRecordIsPreviewedLoggedFoundAndMended(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t, 1), t.TempDir()
	schema := filepath.Join(dir, "schema.json")
	s.ok(os.WriteFile(schema, []byte(`{"properties":{"id":{"type":"integer"},"coupon":{"type":"string"}},"required":["coupon"]}`), 0o600))
	s.settings = fmt.Sprintf(`purpose = JSON, output.good { table = lake.orders, schema = %q }
		iceberg.catalog { type = local, warehouse = %q }`, schema, filepath.Join(dir, "warehouse"))
	config := s.config("operator")
	s.put(plain([]string{`{"id":1,"coupon":"spring"}`, `{"id":2,"note":"private"}`})...)

	s.requireOutput(config, "print-config", 0, `"table": "lake.orders"`)
	s.requireOutput(config, "preview", 0, `2 records from 1 shard: 1 would load`, `coupon +string, required +1`, `missing_field, table lake.orders, field coupon`)
	if _, err := os.Stat(filepath.Join(dir, "warehouse")); err == nil {
		t.Error("the preview made the warehouse")
	}
	s.requireOutput(config, "status", 1, "lease table .* does not exist")

	loader := s.start("worker")
	s.awaitOwners(patience, "worker")
	s.awaitCheckpoints()
	stop(loader)
	warning := regexp.MustCompile(`"level":"warn".*"records were rejected".*s3://` + s.name + `.*"cause":"missing_field","records":1`)
	if log := loader.log(); !warning.MatchString(log) || strings.Contains(log, "private") {
		t.Errorf("the log has no warning, or has the record:\n%s", log)
	}

	replay := fmt.Sprintf("load --replay s3://%s/%s/", s.name, badPrefix)
	s.requireOutput(config, "bad-rows", 0, `^1 bad row .*; 1 not loaded`, `missing_field +lake.orders +coupon +1 +1 +0`, strings.TrimPrefix(replay, "load"))
	s.ok(os.WriteFile(schema, []byte(`{"properties":{"id":{"type":"integer"},"coupon":{"type":"string"}}}`), 0o600))
	s.requireOutput(config, replay, 0, "1 replayed", "lake.orders gained 1 rows")
	s.requireOutput(config, "bad-rows", 0, `^1 bad row .*; 0 not loaded`)
}
