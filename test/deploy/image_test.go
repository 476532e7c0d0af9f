//go:build e2e

package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// stage is the arguments of a Dockerfile stage's instructions, by keyword. Of two, it has the later.
type stage map[string]string

// readDockerfile returns the stages by name, and the last, which is the default, also as "".
func readDockerfile() map[string]stage {
	stages, current := map[string]stage{}, stage{}
	for line := range strings.Lines(strings.ReplaceAll(read(root, "docker/Dockerfile"), "\\\n", "")) {
		keyword, arguments, _ := strings.Cut(strings.TrimSpace(line), " ")
		if keyword == "FROM" {
			_, name, _ := strings.Cut(arguments, " AS ")
			current = stage{}
			stages[name], stages[""] = current, current
		}
		if keyword != "#" && keyword != "" {
			current[keyword] = arguments
		}
	}
	return stages
}

// execForm refuses the shell form, which needs a shell and would keep signals from the loader.
func execForm(t *testing.T, arguments string) (command []string) {
	t.Helper()
	if err := json.Unmarshal([]byte(arguments), &command); err != nil {
		t.Fatalf("%q is not a JSON list: %v", arguments, err)
	}
	return command
}

// copied returns the paths of a stage's COPY --from.
func (s stage) copied() (source, destination string) {
	fields := strings.Fields(s["COPY"])
	return fields[1], fields[2]
}

func TestTheDockerfileBuildsTheReleaseBinary(t *testing.T) {
	t.Parallel()
	stages, dir := readDockerfile(), t.TempDir()
	build := stages["build"]
	goVersion := regexp.MustCompile(`(?m)^go (\S+)$`).FindStringSubmatch(read(root, "go.mod"))[1]
	if !strings.Contains(build["FROM"], " golang:"+goVersion+" ") {
		t.Errorf("it builds FROM %s, and go.mod asks for Go %s", build["FROM"], goVersion)
	}
	_, err := shell(dir, `
		git clone -q "$1" .
		rm -rf $(cat .dockerignore)
		VERSION="$2" TARGETOS="$3" TARGETARCH="$4" sh -c "$5"`, origin, version, runtime.GOOS, runtime.GOARCH, build["RUN"])
	ok(t, err)
	if source, _ := stages[""].copied(); read(dir, strings.TrimPrefix(source, build["WORKDIR"])) != read(binary) {
		t.Error("the image's binary differs from the archive's")
	}
}

func TestTheDebugImageDiffersOnlyInItsBase(t *testing.T) {
	stages := readDockerfile()
	for keyword, want := range stages[""] {
		if got := stages["debug"][keyword]; (got == want) == (keyword == "FROM") {
			t.Errorf("debug has %s %s, and the release %s", keyword, got, want)
		}
	}
}

// isolated is the loader as process 1 of new pid and mount namespaces. It shares the network, to reach the site.
type isolated struct {
	*process
	pid int
}

func startContainer(s *site, rootfs, user string, environment, command []string) isolated {
	t := s.t
	t.Helper()
	if _, err := output(exec.Command("unshare", "--pid", "--mount", "--fork", "true")); err != nil || os.Geteuid() != 0 {
		t.Fatalf("this test needs root on Linux, and leave to make pid and mount namespaces; it runs as uid %d: %v", os.Geteuid(), err)
	}
	const enter = `mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec chroot "$@"`
	c := isolated{process: start(t, s.command(environment, "unshare", slices.Concat(
		[]string{"--pid", "--mount", "--fork", "sh", "-c", enter, rootfs, "--userspec=" + user, "--groups=", rootfs}, command)...))}
	eventually(t, "unshare to fork", func() bool {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", c.cmd.Process.Pid))
		c.pid, _ = strconv.Atoi(strings.TrimSpace(string(children)))
		return c.pid != 0
	})
	child := must(os.FindProcess(c.pid))
	t.Cleanup(func() { _ = child.Kill() }) // it may have exited
	return c
}

func TestTheImageLoadsAnswersItsHealthCheckAndDrains(t *testing.T) {
	t.Parallel()
	s, image, rootfs := newSite(t), readDockerfile()[""], t.TempDir()
	_, destination := image.copied()
	_, err := shell(rootfs, `umask 022; chmod 755 .; install -D "$1" ".$2"; install -m 644 "$3" loader.hocon`,
		binary, destination, filepath.Join(root, "examples/config/enriched.minimal.hocon"))
	ok(t, err)
	_, healthCheck, _ := strings.Cut(image["HEALTHCHECK"], " CMD ")
	uid, gid, _ := strings.Cut(image["USER"], ":")
	// The arguments are those of Snowplow's image.
	command := append(execForm(t, image["ENTRYPOINT"]), "--config", "/loader.hocon")
	health := func(c isolated) error {
		_, err := output(s.command(nil, "nsenter", slices.Concat([]string{
			"--target", strconv.Itoa(c.pid), "--pid", "--mount", "--root", "--setuid", uid, "--setgid", gid,
		}, execForm(t, healthCheck))...))
		return err
	}

	s.send()
	first := startContainer(s, rootfs, image["USER"], prompt, command)
	s.awaitStored()
	proc := fmt.Sprint("/proc/", first.pid)
	for _, want := range []string{`Name:\ts3-loader`, `Uid:(\t65532){4}`, `Gid:(\t65532){4}`, `NSpid:.*\t1`, `CapEff:\t0+`} {
		if status := read(proc, "status"); !regexp.MustCompile(`(?m)^` + want + `$`).MatchString(status) {
			t.Errorf("the process lacks %s:\n%s", want, status)
		}
	}
	if err := os.WriteFile(proc+"/root/probe", nil, 0o600); !errors.Is(err, syscall.EROFS) {
		t.Errorf("writing to its root gave %v, want a read-only file system", err)
	}
	ok(t, health(first))
	s.beginOutage()
	if err := health(first); err != nil {
		t.Errorf("the health check fails during an outage: %v", err)
	}
	s.s3Down.Store(false)
	s.awaitStored()
	ok(t, syscall.Kill(first.pid, syscall.SIGTERM))
	first.wantCleanExit()

	// With a long delay, only the drain can store these.
	before := len(s.sent)
	s.send()
	second := startContainer(s, rootfs, image["USER"], []string{"S3_LOADER_BATCHING__MAX_DELAY=1h"}, command)
	eventually(t, "the events to be read", func() bool {
		status, metrics := s.get("/metrics")
		_, count, _ := strings.Cut(metrics, "\ns3loader_records_in_total ")
		var records int
		_, _ = fmt.Sscan(count, &records) // 0 until it is there
		return status == http.StatusOK && records >= len(s.sent)-before
	})
	if stored := len(s.stored()); stored != before {
		t.Fatalf("%d events are stored before SIGTERM, want %d", stored, before)
	}
	ok(t, syscall.Kill(second.pid, syscall.SIGTERM))
	second.wantCleanExit()
	s.wantEachStoredOnce()
	if _, err := output(s.command(nil, binary, execForm(t, healthCheck)[1:]...)); err == nil {
		t.Error("the health check passes with no loader")
	}
}
