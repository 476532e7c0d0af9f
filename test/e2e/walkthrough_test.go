//go:build e2e

package e2e_test

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"s3-loader/test/fakeaws"
)

var (
	// fencedBlock takes the paragraph before a block, the block's language and its text.
	fencedBlock = regexp.MustCompile("(?s)\n\n((?:[^\n]+\n)+)\n```(\\w+)\n(.*?)```")
	fileToWrite = regexp.MustCompile("(Save this as|Add this to) `([\\w.]+)`")
	putRecord   = regexp.MustCompile(`^aws kinesis put-record --stream-name (\S+) --partition-key (\S+) --data fileb://(\S+)$`)
)

// reader follows a walk-through to the letter, in an empty folder and on a fake cloud.
type reader struct {
	t       *testing.T
	dir     string
	env     []string
	streams map[string]*fakeaws.Stream
	loader  *process
}

func TestEachWalkThroughWorksAsItIsWritten(t *testing.T) {
	t.Parallel()
	pages := must(filepath.Glob(filepath.Join(root, "docs/start-*.md")))
	if len(pages) != 3 {
		t.Fatalf("found %q", pages)
	}
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			r, text := newReader(t), string(must(os.ReadFile(page)))
			blocks := fencedBlock.FindAllStringSubmatch(text, -1)
			if 2*len(blocks) != strings.Count(text, "```") {
				t.Fatalf("only %d blocks were found", len(blocks))
			}
			for _, block := range blocks {
				r.follow(block[1], block[2], block[3])
			}
			stop(r.loader)
		})
	}
}

// newReader has what the pages say that a reader needs.
func newReader(t *testing.T) *reader {
	cloud := fakeaws.New()
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	r := &reader{t: t, dir: t.TempDir(), streams: map[string]*fakeaws.Stream{}}
	r.env = append(environment(t.TempDir()), "AWS_ENDPOINT_URL="+server.URL,
		"S3_LOADER_MONITORING__HEALTH_PROBE__HOST=127.0.0.1", "S3_LOADER_MONITORING__HEALTH_PROBE__PORT=0")
	cloud.CreateBucket("amzn-s3-demo-bucket")
	for _, name := range []string{"snowplow-enriched", "snowplow-bad-rows", "orders", "shop-changes"} {
		r.streams[name] = cloud.CreateStream(name, 1)
	}
	for _, event := range workload(50) {
		r.streams["snowplow-enriched"].Put("key", []byte(event))
	}
	return r
}

func (r *reader) follow(paragraph, language, text string) {
	if language == "console" {
		for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
			lines := strings.Split(strings.TrimSpace(step), "\n")
			r.run(lines[0], lines[1:])
		}
		return
	}
	match := fileToWrite.FindStringSubmatch(paragraph)
	if match == nil {
		r.t.Fatalf("nothing says what to do with:\n%s", text)
	}
	path := filepath.Join(r.dir, match[2])
	if match[1] == "Add this to" {
		text = string(must(os.ReadFile(path))) + text
	}
	check(os.WriteFile(path, []byte(text), 0o600))
}

// run does the shell's job control, and the one call of the AWS CLI, itself.
func (r *reader) run(line string, output []string) {
	cmd := func(script string) *exec.Cmd {
		c := exec.Command("sh", "-c", "exec "+strings.Replace(script, "s3-loader ", binary+" ", 1))
		c.Dir, c.Env = r.dir, r.env
		return c
	}
	if put := putRecord.FindStringSubmatch(line); put != nil {
		r.streams[put[1]].Put(put[2], must(os.ReadFile(filepath.Join(r.dir, put[3]))))
		return
	}
	if line == "kill %%" {
		stop(r.loader)
		return
	}
	if background, found := strings.CutSuffix(line, " &"); found {
		r.loader = launch(r.t, "loader", cmd(background))
		return
	}
	// A slow machine may need longer than the page sleeps, so status is tried again. Every other command must work the first time.
	eventually(r.t, patience, func() string {
		printed, err := cmd(line).CombinedOutput()
		unmet := unless(err == nil && showsInOrder(string(printed), output), "%s gave %v, or not the page's lines:\n%s", line, err, printed)
		if unmet != "" && !strings.Contains(line, " status ") {
			r.t.Fatal(unmet)
		}
		return unmet
	})
}

// showsInOrder takes ... for any text, and any run of spaces for another.
func showsInOrder(printed string, wanted []string) bool {
	lines := strings.Split(printed, "\n")
	for _, want := range wanted {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(want), " ")), `\.\.\.`, ".*")
		fits := regexp.MustCompile("^ *" + strings.ReplaceAll(pattern, " ", " +") + "$")
		at := slices.IndexFunc(lines, fits.MatchString)
		if at < 0 {
			return false
		}
		lines = lines[at+1:]
	}
	return true
}
