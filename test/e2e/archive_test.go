//go:build e2e

package e2e_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os/exec"
	"path"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The folders of the site's bucket.
const (
	goodPrefix = "good"
	badPrefix  = "bad"
)

type object struct {
	key   string
	size  int
	lines []string
}

var objectName = regexp.MustCompile(`\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.gz$`)

// keys lists a folder, without the probe that start-up may leave.
func (s *site) keys(prefix string) []string {
	s.t.Helper()
	var keys []string
	for pages := s3.NewListObjectsV2Paginator(s.s3, &s3.ListObjectsV2Input{Bucket: &s.name, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(s.t.Context())
		s.ok(err)
		for _, listed := range page.Contents {
			if path.Base(*listed.Key) != "_check" {
				keys = append(keys, *listed.Key)
			}
		}
	}
	return keys
}

func (s *site) getObject(key string) (_ *s3.GetObjectOutput, body []byte) {
	s.t.Helper()
	out, err := s.s3.GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: &s.name, Key: &key})
	s.ok(err)
	body, err = io.ReadAll(out.Body)
	out.Body.Close()
	s.ok(err)
	return out, body
}

// objects reads a folder with the system's gunzip, and checks the form of each object. It leaves out the fences.
func (s *site) objects(prefix string) []object {
	s.t.Helper()
	var objects []object
	for _, key := range s.keys(prefix) {
		out, body := s.getObject(key)
		gunzip := exec.Command("gunzip")
		gunzip.Stdin = bytes.NewReader(body)
		text, err := gunzip.Output()
		switch {
		case err != nil:
			s.t.Fatalf("gunzip %s: %v", key, err)
		case !objectName.MatchString(key):
			s.t.Errorf("%s is not named by its time and a UUID", key)
		case out.ContentEncoding != nil:
			s.t.Errorf("%s has Content-Encoding %s", key, *out.ContentEncoding)
		case isFence(body) && len(text) == 0:
			continue
		case !bytes.HasSuffix(text, []byte("\n")):
			s.t.Errorf("%s does not end in a newline", key)
		case firstMemberSize(body) != len(text):
			s.t.Errorf("%s has several gzip members", key)
		}
		objects = append(objects, object{key, len(body), splitLines(string(text))})
	}
	return objects
}

func firstMemberSize(body []byte) int {
	reader := must(gzip.NewReader(bytes.NewReader(body)))
	reader.Multistream(false)
	return int(must(io.Copy(io.Discard, reader)))
}

// requireAll fails unless the archive and the other outputs together hold every expected line,
// byte for byte, and nothing else, with each shard in order within an object. It counts the duplicates.
func (s *site) requireAll(others ...[]string) (duplicates int) {
	s.t.Helper()
	objects := s.objects(goodPrefix)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		latest := map[string]int{}
		for _, line := range object.lines {
			from, known := s.expected[line]
			if known && from.rank <= latest[from.shard] {
				s.t.Fatalf("%s has %s out of order at %s", object.key, from.shard, brief(line))
			}
			latest[from.shard] = from.rank
		}
		others = append(others, object.lines)
	}

	seen := map[string]bool{}
	for _, lines := range others {
		for _, line := range lines {
			if _, known := s.expected[line]; !known {
				s.t.Fatalf("a line that was not expected: %s", brief(line))
			}
			if seen[line] {
				duplicates++
			}
			seen[line] = true
		}
	}
	lost := map[string]int{}
	for line, from := range s.expected {
		if !seen[line] {
			lost[from.shard]++
		}
	}
	if len(lost) > 0 || len(seen) == 0 {
		s.t.Fatalf("%d of %d records arrived; lost by shard: %v", len(seen), len(s.expected), lost)
	}
	s.t.Logf("all %d records arrived, with %d duplicates; %d objects", len(seen), duplicates, len(objects))
	return duplicates
}

// requireEachOnce is requireAll with no duplicate.
func (s *site) requireEachOnce() {
	s.t.Helper()
	if duplicates := s.requireAll(); duplicates > 0 {
		s.t.Errorf("%d duplicates, want none", duplicates)
	}
}

func brief(line string) string { return strings.ToValidUTF8(line[:min(len(line), 60)], "?") }
