//go:build e2e

package deploy_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// wantMainJob runs a binary with one of the archive's example configs.
func wantMainJob(t *testing.T, program string) {
	t.Helper()
	if got := run(t, exec.Command(program, "--version")); got != version+"\n" {
		t.Errorf("the version is %q, want the tag's %s", got, version)
	}
	s := newSite(t)
	s.send()
	s.sendBad(0)
	loader := start(t, s.command(prompt, program, "--config", filepath.Join(filepath.Dir(binary), "examples/config/enriched.minimal.hocon")))
	s.awaitStored()
	loader.stop()
	s.wantEachStoredOnce()
	if rows := len(s.badStream.Records()); rows != 1 {
		t.Errorf("%d bad rows, want 1", rows)
	}
}

func TestTheUnpackedArchiveLoads(t *testing.T) {
	t.Parallel()
	verified, err := shell(dist, "sha256sum --check --strict SHA256SUMS; ls")
	ok(t, err)
	if want := release + ".tar.gz: OK\n"; !strings.HasPrefix(verified, want) || strings.Count(verified, "\n") != 3 {
		t.Errorf("want the archive to verify, and only the sums beside it:\n%s", verified)
	}
	wantMainJob(t, binary)
}

func TestTheBinaryInstalledFromACloneLoads(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := shell(dir, `git clone -q "$1" clone; make -C clone install PREFIX="$PWD/my prefix"; rm -rf clone`, origin)
	ok(t, err)
	wantMainJob(t, filepath.Join(dir, "my prefix/bin/s3-loader"))
}

func TestArchivesAreReproducible(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Another folder, time, zone and umask, with no git history and some litter.
	_, err := shell(dir, `
		umask 077
		git clone -q "$1" .
		rm -rf .git
		touch docs/.DS_Store
		TZ=Asia/Tokyo make dist VERSION="$2" TARGETS="$3"`, origin, version, host)
	ok(t, err)
	if first, second := read(dist, "SHA256SUMS"), read(dir, "dist/SHA256SUMS"); first != second {
		t.Errorf("two builds differ:\n%s%s", first, second)
	}
}
