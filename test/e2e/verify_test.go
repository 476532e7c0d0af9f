//go:build e2e

package e2e_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// verify runs the command, and demands an exit status and how its output begins.
func (s *site) verify(status int, opening string, args ...string) (output string) {
	s.t.Helper()
	p := launch(s.t, "verify", s.command(binary, append([]string{"verify", "--config", s.config("operator")}, args...)...))
	if got := p.wait(); got != status || !strings.HasPrefix(p.output(), opening) {
		s.t.Fatalf("verify %q exited %d, want %d and %q:\n%s%s", args, got, status, opening, p.output(), p.log())
	}
	return p.output() + p.log()
}

// requireVerifyAgrees wants a pass, and then a gap while one object is deleted.
func (s *site) requireVerifyAgrees() {
	s.t.Helper()
	s.verify(0, "VERIFIED", "--deep")
	for _, object := range s.objects(goodPrefix) {
		if len(object.lines) == 0 {
			continue
		}
		_, body := s.getObject(object.key)
		_, err := s.s3.DeleteObject(s.t.Context(), &s3.DeleteObjectInput{Bucket: &s.name, Key: &object.key})
		s.ok(err)
		if output := s.verify(1, "FAILED"); !hasAll(output, "GAP in s3://"+s.name, "shardId-", "mend: restore") {
			s.t.Errorf("got %s", output)
		}
		s.putCopy(object.key, body)
		return
	}
	s.t.Fatal("no object has a line")
}

func (s *site) putCopy(key string, body []byte) {
	s.t.Helper()
	_, err := s.s3.PutObject(s.t.Context(), &s3.PutObjectInput{Bucket: &s.name, Key: &key, Body: bytes.NewReader(body)})
	s.ok(err)
}

func TestVerifyGivesEachVerdictItsOwnExitStatus(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	if help := s.verify(0, "Checks", "--help"); !strings.Contains(help, "s3-loader verify --config loader.hocon --since") {
		t.Errorf("the help has no example: %s", help)
	}
	if output := s.verify(1, "", "--since", "24"); !hasAll(output, "--since", "has no unit") {
		t.Errorf("got %s", output)
	}
	s.verify(3, "INCOMPLETE")
	s.putEvents(200)
	s.drain()
	s.requireVerifyAgrees()

	_, body := s.getObject(s.keys(goodPrefix)[0])
	copied := strings.TrimSuffix(goodPrefix, "/") + "/a copy.gz"
	s.putCopy(copied, body)
	var report struct {
		Verdict  string
		Findings []struct{ Commands [][]string }
	}
	s.ok(json.Unmarshal([]byte(s.verify(1, "{", "--json", "--since", "10 minutes ago")), &report))
	if report.Verdict != "failed" || len(report.Findings[0].Commands) != 1 {
		t.Errorf("got %+v", report)
	}
}
