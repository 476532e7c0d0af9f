package config_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"s3-loader/config"
)

// commentedOut matches an example that a reference file gives in a comment.
var commentedOut = regexp.MustCompile(`(?m)^( *)#(\w)`)

// The files in testdata/format1 are the first release's examples. Users have copied them, so they never change.
func TestTheFirstReleasesExamplesStillLoad(t *testing.T) {
	for _, file := range glob(t, "testdata/format1/*") {
		if filepath.Ext(file) == ".env" {
			if _, warnings, err := config.Load("", strings.Fields(read(t, file))); err != nil || len(warnings) > 0 {
				t.Errorf("%s gave warnings %q and error %v", file, warnings, err)
			}
			continue
		}
		loadFile(t, file)
		if strings.Contains(file, ".reference.") {
			everyKey := commentedOut.ReplaceAllString(read(t, file), "$1$2")
			if _, _, err := config.Parse(file, []byte(everyKey), nil); err != nil {
				t.Errorf("with its commented keys: %v", err)
			}
		}
	}
}
