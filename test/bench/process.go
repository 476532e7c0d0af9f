package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"s3-loader/internal/retry"
)

// process is a running loader, ours or Bento.
type process struct {
	cmd *exec.Cmd
	// profiler is the address of its pprof server, or empty.
	profiler string
	exited   chan struct{}
	err      error // set before exited is closed
}

// startProcess passes on none of our own environment, so that no GOGC or real key reaches the loader.
func startProcess(binary, config string, environ []string, profiled bool) (*process, error) {
	p := &process{cmd: exec.Command(binary, "--config", config), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = environ, os.Stderr, os.Stderr
	if profiled {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		p.profiler, _ = free.Addr().String(), free.Close()
		p.cmd.Env = append(p.cmd.Env, "S3_LOADER_MONITORING__PPROF__ENABLED=true",
			fmt.Sprint("S3_LOADER_MONITORING__PPROF__PORT=", free.Addr().(*net.TCPAddr).Port))
	}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", binary, err)
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// whileAlive returns a context that also ends with the process.
func (p *process) whileAlive(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		<-p.exited
		cancel(fmt.Errorf("%s ended early: %s", p.cmd.Path, p.cmd.ProcessState))
	}()
	return ctx
}

// stop asks for a drain, and fails unless the exit is clean. It may be called again.
func (p *process) stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only after an exit
	defer time.AfterFunc(30*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
	if <-p.exited; p.err != nil {
		return fmt.Errorf("stop %s: %w", p.cmd.Path, p.err)
	}
	return nil
}

// totalCPU is known once the process has ended.
func (p *process) totalCPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

type usage struct {
	cpu     time.Duration
	peakMiB float64
	// ownMiB is what is resident now, less the pages of the binary, which the kernel can drop.
	ownMiB float64
}

// usage reads /proc, because a child's rusage starts from its parent's peak.
func (p *process) usage() (usage, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return usage{}, fmt.Errorf("read the process's usage, which needs Linux: %w", err)
	}
	stat, err := proc.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	const mib = 1 << 20
	return usage{time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmHWM) / mib, float64(status.RssAnon) / mib}, err
}

func ownCPU() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // fails only on bad arguments
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func (p *process) saveProfile(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.profiler+"/debug/pprof/profile?seconds=20", nil)
	if err != nil {
		return err
	}
	var profile []byte
	// The port opens a moment after the start.
	err = retry.Backoff{Min: 10 * time.Millisecond, Max: 50 * time.Millisecond}.Do(ctx, func() error {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		profile, err = io.ReadAll(response.Body)
		return err
	}, func(error) {})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err != nil {
		return fmt.Errorf("take a profile: %w", err)
	}
	return os.WriteFile(path, profile, 0o644)
}
