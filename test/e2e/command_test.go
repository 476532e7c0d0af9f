//go:build e2e

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// requireRefusal wants exit 1 after exactly one error, as the log's last line, that holds all the words.
func requireRefusal(p *process, words ...string) {
	p.t.Helper()
	if code := p.wait(); code != 1 {
		p.t.Fatalf("exit %d, want 1", code)
	}
	var problems []string
	for _, line := range splitLines(p.log()) {
		var entry struct{ Level string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			p.t.Fatalf("a log line is not JSON: %s", line)
		}
		if !strings.EqualFold(entry.Level, "info") {
			problems = append(problems, line)
		}
	}
	if len(problems) != 1 || !strings.HasSuffix(p.log(), problems[0]+"\n") {
		p.t.Fatalf("%d warnings and errors, want one, at the end", len(problems))
	}
	p.t.Log(problems[0])
	for _, word := range words {
		if !strings.Contains(problems[0], word) {
			p.t.Errorf("the line does not mention %s", word)
		}
	}
}

func TestMistakesAtStartGiveOneLineAndExitOne(t *testing.T) {
	t.Parallel()
	t.Run("stream", func(t *testing.T) {
		s := newSite(t, 1)
		requireRefusal(s.start("worker", "input.streamName = no-such-stream"), "no-such-stream", "input.streamName")
	})
	t.Run("bucket", func(t *testing.T) {
		s := newSite(t, 1)
		requireRefusal(s.start("worker", `output.good.path = "s3://no-such-bucket/good"`), "s3://no-such-bucket/good", "no such bucket")
	})
	t.Run("credentials", func(t *testing.T) {
		s := newSite(t, 1)
		cmd := s.command(binary, "--config", s.config("worker"))
		cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.Contains(variable, "_ACCESS_KEY") })
		requireRefusal(launch(t, "worker", cmd), "credentials", "AWS_ACCESS_KEY_ID")
	})
	t.Run("another stream's table", func(t *testing.T) {
		s, other := newSite(t, 1), newSite(t, 1)
		other.putEvents(10)
		other.drain()
		before := other.leases()
		requireRefusal(s.start("worker", fmt.Sprintf("input.appName = %q", other.name)), other.name, "input.appName")
		if after := other.leases(); !maps.Equal(after, before) {
			t.Errorf("the table went from %v to %v", before, after)
		}
	})
}

func TestStatusShowsOwnerCheckpointAndLag(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	type shardStatus struct {
		Shard, Owner, Checkpoint string
		LagSeconds               *float64
	}
	status := func(wantCode int, flags ...string) string {
		p := launch(t, "status", s.command(binary, append([]string{"status", "--config", s.config("observer")}, flags...)...))
		if code := p.wait(); code != wantCode {
			t.Fatalf("status exited %d", code)
		}
		return p.output()
	}
	requireStatus := func(code int, owner string, leastLag time.Duration, mostLag func() time.Duration) {
		t.Helper()
		var report struct{ Shards []shardStatus }
		s.ok(json.Unmarshal([]byte(status(code, "--json")), &report))
		table, checkpoints := regexp.MustCompile(`(?m)^shardId-.*`).FindAllString(status(code), -1), s.checkpoints()
		if len(report.Shards) != 2 || len(table) != 2 {
			t.Fatalf("want two shards in %+v and in %q", report, table)
		}
		for i, got := range report.Shards {
			if got.Owner != owner || got.Checkpoint != checkpoints[got.Shard] || got.LagSeconds == nil {
				t.Fatalf("got %+v, want owner %q, checkpoint %s and a lag", got, owner, checkpoints[got.Shard])
			}
			if lag := *got.LagSeconds; lag < leastLag.Seconds() || lag > mostLag().Seconds() {
				t.Errorf("%s lags by %v s, want %s to %s", got.Shard, lag, leastLag, mostLag())
			}
			if line := table[i]; !strings.Contains(line, got.Shard) || !strings.Contains(line, owner) || !strings.Contains(line, got.Checkpoint) {
				t.Errorf("the table has %q for %+v", line, got)
			}
		}
	}

	s.putEvents(100)
	loader := s.start("reader-1")
	s.awaitCheckpoints()
	requireStatus(0, "reader-1", 0, func() time.Duration { return 0 })

	stop(loader)
	began := time.Now()
	s.putEvents(100)
	time.Sleep(4 * time.Second)
	before := s.leases()
	// The service's clock is read to the second, and the lag is rounded.
	requireStatus(1, "", 2*time.Second, func() time.Duration { return time.Since(began) + 2*time.Second })
	if after := s.leases(); !maps.Equal(after, before) {
		t.Errorf("status changed the table from %v to %v", before, after)
	}
}

// The linker keeps every method of every type for a template's sake, and an idle loader pays for them in memory.
func TestTheBinaryRunsNoTemplate(t *testing.T) {
	program := must(os.ReadFile(binary))
	if !bytes.Contains(program, []byte("main.rootCommand")) {
		t.Fatal("the binary does not name its functions")
	}
	if bytes.Contains(program, []byte("text/template.(*state).evalField")) {
		t.Error("text/template is linked; go build -ldflags=-dumpdep shows what needs it")
	}
}
