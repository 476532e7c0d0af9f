//go:build e2e

package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Only the audits are under test here. A few events say nothing of speed.
func TestTheUsualCasesLoadExactly(t *testing.T) {
	o := options{root: "../..", loader: filepath.Join(t.TempDir(), "s3-loader"), runs: 1, events: 200}
	if output, err := exec.Command("go", "build", "-o", o.loader, "s3-loader/cmd/s3-loader").CombinedOutput(); err != nil {
		t.Fatalf("build the loader: %v\n%s", err, output)
	}
	var out strings.Builder
	if err := run(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}
	for name := range strings.SplitSeq(usualCases, ",") {
		if !regexp.MustCompile(`(?m)^` + name + ` +\d+ +\d+ to \d+ +[1-9]`).MatchString(out.String()) {
			t.Errorf("%s has no figures in\n%s", name, &out)
		}
	}
}
