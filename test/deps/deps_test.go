// Package deps_test checks what the shipped binary is built from.
package deps_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// openFolders keeps go test from reusing a result once the source has changed. It cannot see what go list reads.
func openFolders(t *testing.T) {
	t.Helper()
	const root = "../.."
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	openFolders(t)
	var stderr strings.Builder
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestBinaryHoldsNoFake(t *testing.T) {
	linked := goList(t, "-deps", "s3-loader/cmd/s3-loader")
	if !slices.Contains(linked, "s3-loader/loader") {
		t.Fatalf("the list lacks the loader itself: %v", linked)
	}
	for _, pkg := range linked {
		if strings.Contains(pkg, "fakeaws") || strings.Contains(pkg, "gofakes3") {
			t.Errorf("the binary links %s", pkg)
		}
	}
}

// The library loses records unless it runs behind the guards in loader/kcl.
func TestOnlyLoaderKCLImportsTheKCL(t *testing.T) {
	var importers []string
	for _, line := range goList(t, "-f", "{{.ImportPath}} {{.Imports}}", "../../...") {
		if pkg, imports, _ := strings.Cut(line, " "); strings.Contains(imports, "vmware-go-kcl") {
			importers = append(importers, pkg)
		}
	}
	if !slices.Equal(importers, []string{"s3-loader/loader/kcl"}) {
		t.Errorf("the library is imported by %v, want only s3-loader/loader/kcl", importers)
	}
}

// The table libraries take minutes to compile, which the tests of the rest should not have to wait for.
func TestPipelineAndTelemetryDoNotNeedTheTableLibraries(t *testing.T) {
	args := []string{"-f", "{{.ImportPath}} {{.Deps}}", "../../sink", "../../sink/s3", "../../sink/kinesis"}
	for _, folder := range []string{"batching", "checkpoint", "config", "internal", "loader"} {
		args = append(args, "../../"+folder+"/...")
	}
	for _, line := range goList(t, args...) {
		if pkg, deps, _ := strings.Cut(line, " "); strings.Contains(deps, "github.com/apache/") {
			t.Errorf("%s needs iceberg-go or Arrow", pkg)
		}
	}
}
