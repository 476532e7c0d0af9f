//go:build e2e

// Package e2e_test runs the built binary against kinesalite, dynalite, moto and the Java KCL.
// Run install.sh first, as `make e2e` does.
package e2e_test

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Set by TestMain.
var (
	root      string // the checkout
	binary    string
	emulators endpoints
)

// endpoints are the URLs of the three services.
type endpoints struct{ kinesis, dynamo, s3 string }

func TestMain(m *testing.M) {
	// The tests mostly wait for leases, so more of them fit than there are cores.
	check(flag.Set("test.parallel", "4"))
	if err := runWithServers(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithServers(m *testing.M) error {
	root = must(filepath.Abs("../.."))
	dir := must(os.MkdirTemp("", "s3-loader-e2e"))
	defer os.RemoveAll(dir)

	binary = filepath.Join(dir, "s3-loader")
	build := exec.Command("go", "build", "-o", binary, "./cmd/s3-loader")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the loader: %w\n%s", err, output)
	}

	for url, command := range map[*string][]string{
		&emulators.kinesis: {"node", tool("node/serve.js"), "kinesalite"},
		&emulators.dynamo:  {"node", tool("node/serve.js"), "dynalite"},
		&emulators.s3:      {tool("moto/venv/bin/python"), tool("moto/serve.py")},
	} {
		port, stop, err := startServer(command)
		if err != nil {
			return fmt.Errorf("start %s: %w; has test/e2e/install.sh been run?", strings.Join(command, " "), err)
		}
		defer stop()
		*url = "http://127.0.0.1:" + port
	}
	m.Run()
	return nil
}

func tool(path string) string { return filepath.Join(root, ".tools", path) }

// startServer runs a command that prints its port, and serves until its standard input closes.
func startServer(command []string) (port string, stop func(), err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true"), os.Stderr
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		stdin.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	if port, err = bufio.NewReader(stdout).ReadString('\n'); err != nil {
		stop()
		return "", nil, err
	}
	return strings.TrimSpace(port), stop, nil
}

// patience bounds a wait whose length is not under test. It is long, for busy machines.
const patience = 90 * time.Second

// eventually calls unmet until it returns "", and fails the test with its last answer after the bound.
func eventually(t *testing.T, bound time.Duration, unmet func() string) {
	t.Helper()
	for deadline := time.Now().Add(bound); ; time.Sleep(100 * time.Millisecond) {
		late := time.Now().After(deadline)
		reason := unmet()
		if reason == "" {
			return
		}
		if late {
			t.Fatalf("after %s: %s", bound, reason)
		}
	}
}

// unless words a condition for eventually.
func unless(met bool, format string, args ...any) string {
	if met {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// must and check are for steps that fail only if the machine is broken.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
