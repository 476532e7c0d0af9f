// Package docs_test checks the manual against itself and the source.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

var (
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// GitHub leaves these out of a heading's anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	// mention is how a comment names a page.
	mention = regexp.MustCompile(`\bdocs/[\w/-]+\.md`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// filesEnding leaves out hidden folders, and the files that earlier releases wrote.
func filesEnding(t *testing.T, extensions ...string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "testdata" || entry.Name() == "dist") {
			return fs.SkipDir
		}
		for _, extension := range extensions {
			if filepath.Ext(path) == extension {
				paths = append(paths, path)
			}
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d files: %v", len(paths), err)
	}
	return paths
}

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEachLinkLeadsToAFileAndItsHeading(t *testing.T) {
	for _, page := range filesEnding(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			switch _, err := os.Stat(target); {
			case strings.Contains(file, "://"):
			case err != nil, anchor != "" && !hasAnchor(read(t, target), anchor):
				t.Errorf("%s links to %s", strings.TrimPrefix(page, root+"/"), match[1])
			}
		}
	}
}

func TestEachPageThatTheSourceNamesExists(t *testing.T) {
	for _, file := range filesEnding(t, ".go", ".hocon", ".yaml") {
		for _, page := range mention.FindAllString(read(t, file), -1) {
			if _, err := os.Stat(filepath.Join(root, page)); err != nil {
				t.Errorf("%s names %s", file, page)
			}
		}
	}
}
