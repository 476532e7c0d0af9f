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
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"s3-loader/internal/retry"
)

const (
	mib = 1 << 20
	// threads is how many CPUs the loader and its peers may each use.
	threads = 2
)

// process is a running program that is measured.
type process struct {
	cmd *exec.Cmd
	// profiler is the address of its pprof server, or empty.
	profiler string
	exited   chan struct{}
	err      error // set before exited is closed
}

// startWorker starts a program that runs until it is stopped.
func startWorker(cmd *exec.Cmd, profiled bool) (*process, error) {
	cmd.Stdout = os.Stderr
	if !profiled {
		return startProcess(cmd)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().(*net.TCPAddr)
	_ = free.Close() // the loader will report a port that is still taken
	cmd.Env = append(cmd.Env, "S3_LOADER_MONITORING__PPROF__ENABLED=true", fmt.Sprint("S3_LOADER_MONITORING__PPROF__PORT=", address.Port))
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	p.profiler = address.String()
	return p, nil
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// runToEnd measures a command that exits by itself. If it fails, the error has what it printed.
func runToEnd(ctx context.Context, cmd *exec.Cmd) (result, error) {
	var output strings.Builder
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	began := time.Now()
	p, err := startProcess(cmd)
	if err != nil {
		return result{}, err
	}
	peakMiB, err := p.wait(ctx)
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, &output)
	}
	return result{cpuSeconds: p.totalCPU().Seconds(), wallSeconds: time.Since(began).Seconds(), peakMiB: peakMiB}, err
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

// stop asks for a drain, and is then like wait. It may be called again.
func (p *process) stop() (peakMiB float64, _ error) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only after an exit
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout+5*time.Second)
	defer cancel()
	return p.wait(ctx)
}

// wait fails unless the exit is clean, and kills the process if ctx ends first.
// The peak is read until the last moment, since /proc forgets it at the exit.
func (p *process) wait(ctx context.Context) (peakMiB float64, _ error) {
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	for {
		if used, err := p.usage(); err == nil {
			peakMiB = max(peakMiB, used.peakMiB)
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-p.exited:
			if p.err != nil {
				return peakMiB, fmt.Errorf("%s ended badly: %w", p.cmd.Path, p.err)
			}
			return peakMiB, nil
		}
	}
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
	return usage{time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmHWM) / mib, float64(status.RssAnon) / mib}, err
}

func (p *process) usageAfter(ctx context.Context, wait time.Duration) (usage, error) {
	if retry.Sleep(ctx, wait) != nil {
		return usage{}, context.Cause(ctx)
	}
	return p.usage()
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
