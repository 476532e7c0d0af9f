//go:build e2e

// Package deploy_test checks the release packages, what the image would hold, and the deployment
// examples. Run install.sh first, as `make e2e` does.
package deploy_test

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	version = "1.2.3"
	host    = runtime.GOOS + "/" + runtime.GOARCH
	release = "s3-loader_" + version + "_" + runtime.GOOS + "_" + runtime.GOARCH
)

// Set by TestMain.
var (
	root   string // the checkout
	origin string // the URL of a repository that holds the checkout's files, tagged with version
	dist   string // what make dist left in a clone of origin
	binary string // unpacked from dist
)

func TestMain(m *testing.M) {
	// The tests mostly wait for leases, so more of them fit than there are cores.
	check(flag.Set("test.parallel", "6"))
	root = must(filepath.Abs("../.."))
	dir := must(os.MkdirTemp("", "s3-loader-deploy"))
	defer os.RemoveAll(dir)

	// Publishing the work tree, and not HEAD, tests changes that are not yet committed.
	origin = "file://" + filepath.Join(dir, "origin.git")
	must(shell(dir, `
		git init -q --bare origin.git
		(
			export GIT_DIR="$PWD/origin.git" GIT_WORK_TREE="$1"
			git add -A
			git -c user.name=test -c user.email=test@example.com commit -qm release
			git tag "v$2"
		)
		git clone -q "$3" clone
		make -C clone dist TARGETS="$4"
		tar -xzf clone/dist/*.tar.gz`, root, version, origin, host))
	dist, binary = filepath.Join(dir, "clone", "dist"), filepath.Join(dir, release, "s3-loader")
	m.Run()
}

// shell runs a script, free of the user's git settings and of any make that started the tests.
func shell(dir, script string, args ...string) (string, error) {
	cmd := exec.Command("sh", append([]string{"-euc", "unset MAKEFLAGS VERSION DESTDIR\n" + script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	return output(cmd)
}

// output returns stdout. Its error quotes both streams.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout), err
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := output(cmd)
	ok(t, err)
	return stdout
}

// tool runs a program of install.sh's, in the checkout.
func tool(t *testing.T, path string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(filepath.Join(root, ".tools/deploy", path), args...)
	if _, err := os.Stat(cmd.Path); err != nil {
		t.Fatalf("%v; has test/deploy/install.sh been run?", err)
	}
	cmd.Dir, cmd.Env = root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

func read(path ...string) string { return string(must(os.ReadFile(filepath.Join(path...)))) }

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// patience bounds a wait whose length is not under test. It is long, for busy machines.
const patience = 90 * time.Second

func eventually(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must and check are for steps that fail only if the machine or a file of the checkout is broken.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
