//go:build e2e

package e2e_test

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

// leasePeriod is every worker's leaseDuration.
const leasePeriod = 3 * time.Second

// neverFlush is a setting that leaves only a hand-over, a shard's end or a stop to flush.
const neverFlush = `batching.maxDelay = "10 minutes"`

// config writes a worker's file. Each setting is a line of HOCON that overrides what comes before.
func (s *site) config(worker string, settings ...string) string {
	text := fmt.Sprintf(`
purpose = ENRICHED_EVENTS
input {
  streamName = %[1]q
  appName = %[7]q
  workerIdentifier = %[2]q
  leaseDuration = %[3]q
  debounceCheckpoints = "200 millis"
  retrievalMode { type = Polling, idleTimeBetweenReads = "300 millis" }
}
output.good.path = "s3://%[1]s/%[4]s"
output.bad.path = "s3://%[1]s/%[5]s"
batching.maxDelay = "500 millis"
monitoring.healthProbe { host = "127.0.0.1", port = 0 }
%[6]s
`, s.name, worker, leasePeriod, goodPrefix, badPrefix, s.settings+"\n"+strings.Join(settings, "\n"), s.app)
	path := filepath.Join(s.t.TempDir(), "config.hocon")
	s.ok(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// command can reach only the site's endpoints.
func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(environment(s.t.TempDir()),
		"AWS_ENDPOINT_URL="+s.endpoints.s3, // also catches any service that is not named below
		"AWS_ENDPOINT_URL_KINESIS="+s.endpoints.kinesis,
		"AWS_ENDPOINT_URL_DYNAMODB="+s.endpoints.dynamo,
	)
	return cmd
}

// environment inherits no AWS setting, file or proxy.
func environment(home string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home,
		"AWS_REGION=" + fakeaws.Region, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}
}

// start runs a loader.
func (s *site) start(worker string, settings ...string) *process {
	return s.startProgram(binary, worker, settings...)
}

func (s *site) startProgram(program, worker string, settings ...string) *process {
	return launch(s.t, worker, s.command(program, "--config", s.config(worker, settings...)))
}

// process is killed when its test ends. A failed test shows the end of its log.
type process struct {
	t      *testing.T
	name   string
	cmd    *exec.Cmd
	dir    string
	exited chan struct{}
}

// endWithTests, where the system can, ends a process after a panic or a timeout, which skip the clean-up.
var endWithTests = func(*syscall.SysProcAttr) {}

func launch(t *testing.T, name string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, name: name, cmd: cmd, dir: t.TempDir(), exited: make(chan struct{})}
	stdout, stderr := must(os.Create(filepath.Join(p.dir, "stdout"))), must(os.Create(filepath.Join(p.dir, "stderr")))
	defer stdout.Close()
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = stdout, cmp.Or[io.Writer](cmd.Stderr, stderr), cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	endWithTests(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", name, err)
	}
	go func() {
		_ = cmd.Wait() // wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			lines := splitLines(p.log())
			t.Logf("the log of %s ends:\n%s", name, strings.Join(lines[max(0, len(lines)-60):], "\n"))
		}
	})
	return p
}

func (p *process) log() string    { return string(must(os.ReadFile(filepath.Join(p.dir, "stderr")))) }
func (p *process) output() string { return string(must(os.ReadFile(filepath.Join(p.dir, "stdout")))) }

// signal fails the test if the process has already exited.
func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signal %s: %v", p.name, err)
	}
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s has not exited after %s", p.name, patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// stop sends SIGTERM to all the processes at once, and requires exit 0 of each.
func stop(processes ...*process) {
	processes[0].t.Helper()
	for _, p := range processes {
		p.signal(syscall.SIGTERM)
	}
	for _, p := range processes {
		if code := p.wait(); code != 0 {
			p.t.Fatalf("%s exited %d after SIGTERM", p.name, code)
		}
	}
}

// drain runs a new loader until all that was sent is checkpointed, and stops it.
func (s *site) drain(settings ...string) {
	s.t.Helper()
	loader := s.start("last", settings...)
	s.awaitOwners(patience, "last")
	s.awaitCheckpoints()
	stop(loader)
}

// splitLines drops a last line that has no newline.
func splitLines(text string) []string {
	lines := strings.Split(text, "\n")
	return lines[:len(lines)-1]
}
