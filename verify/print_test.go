package verify_test

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"s3-loader/verify"
)

func TestAPrintedCommandGivesTheShellItsArgumentsAsTheyAre(t *testing.T) {
	for _, key := range []string{
		"plain/key.gz", "type=a b/x.gz", "it's", `$HOME "and" \n ` + "`id`", "*", "~", "=x", "", "two\nlines", "\x1b[2J'", "caf\u00e9", "\u202e7", "\xff\\",
	} {
		report := verify.Report{
			Verdict: verify.Failed, Destinations: []*verify.Destination{{Address: "s3://b", Findings: 1}},
			Findings: []verify.Finding{{Destination: "s3://b", Problem: key, Mend: "run", Commands: [][]string{{"printf", "%s", key}}}},
		}
		var text strings.Builder
		if err := report.WriteText(&text); err != nil {
			t.Fatal(err)
		}
		if strings.ContainsFunc(text.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q is printed as %q", key, text.String())
		}
		_, command, _ := strings.Cut(text.String(), "mend: run\n")
		if got, err := exec.CommandContext(t.Context(), "bash", "-c", command).Output(); string(got) != key || err != nil {
			t.Errorf("%s gives %q (%v), want %q", command, got, err, key)
		}
	}
}
