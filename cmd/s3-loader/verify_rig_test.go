package main

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/label"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/test/fakeaws"
	"s3-loader/verify"
)

// verifying is one way to run the command.
type verifying struct {
	settings string
	// since is a day ago if it is zero.
	since time.Time
	deep  bool
}

func (f *fleet) operatorsWiring(settings string) wiring.Wiring {
	w := newWiring(f.operatorsConfig(settings), zap.NewNop())
	w.Cloud = f.Config("verify")
	return w
}

func (f *fleet) verify(v verifying) *verify.Report {
	f.t.Helper()
	if v.since.IsZero() {
		v.since = time.Now().Add(-24 * time.Hour)
	}
	options, release, err := f.operatorsWiring(v.settings).Verifying(v.since, v.deep, func(name string) []string { return []string{"s3-loader", name} })
	if err != nil {
		f.t.Fatal(err)
	}
	defer release()
	report, err := verify.New(options).Run(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	return report
}

func textOfReport(report *verify.Report) string {
	var text strings.Builder
	_ = report.WriteText(&text)
	return text.String()
}

func (f *fleet) wantVerified(v verifying) *verify.Report {
	f.t.Helper()
	report := f.verify(v)
	if report.Verdict != verify.Verified {
		f.t.Errorf("want a pass, got %s", textOfReport(report))
	}
	return report
}

// wantFindings demands some findings, all of one kind.
func (f *fleet) wantFindings(v verifying, kind verify.Kind) *verify.Report {
	f.t.Helper()
	report := f.verify(v)
	if report.Verdict != verify.Failed || len(report.Counts) != 1 || report.Counts[kind] == 0 {
		f.t.Fatalf("want only findings of the kind %s, got %s", kind, textOfReport(report))
	}
	return report
}

func (f *fleet) wantIncomplete(v verifying, reason verify.Reason) {
	f.t.Helper()
	report := f.verify(v)
	hasReason := slices.ContainsFunc(report.Unchecked, func(u *verify.Unchecked) bool { return u.Reason == reason })
	if report.Verdict != verify.Incomplete || !hasReason {
		f.t.Errorf("want no finding, and something unchecked as %s; got %s", reason, textOfReport(report))
	}
}

// wantOnlyReads fails the test if the call is the caller's, and may change anything.
func (f *fleet) wantOnlyReads(caller string, call *fakeaws.Call) {
	isRead := func(verb string) bool { return strings.HasPrefix(call.Action, verb) }
	if call.Caller == caller && !slices.ContainsFunc([]string{"Get", "Head", "List", "Describe", "Scan"}, isRead) {
		f.t.Errorf("%s called %s", caller, call.IAMAction())
	}
}

// labelled is an object with its label.
type labelled struct {
	fakeaws.Object
	*label.Label
}

// labelledUnder gives the objects that have lines, in the order of their records' arrival.
func (f *fleet) labelledUnder(prefix string) (objects []labelled) {
	f.t.Helper()
	for _, object := range f.Objects("bucket") {
		if l, _ := label.Read(bytes.NewReader(object.Body)); l != nil && len(l.Stretches) > 0 && strings.HasPrefix(object.Key, prefix) {
			objects = append(objects, labelled{object, l})
		}
	}
	slices.SortStableFunc(objects, func(a, b labelled) int { return a.Stretches[0].Earliest.Compare(b.Stretches[0].Earliest) })
	return objects
}

func (f *fleet) operatorsS3() *s3.Client {
	return s3.NewFromConfig(f.Config("operator"), func(o *s3.Options) { o.UsePathStyle = true })
}

func (f *fleet) putKey(key string, body []byte) {
	f.t.Helper()
	if _, err := f.operatorsS3().PutObject(f.t.Context(), &s3.PutObjectInput{Bucket: new("bucket"), Key: &key, Body: bytes.NewReader(body)}); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) removeKey(key string) {
	f.t.Helper()
	if _, err := f.operatorsS3().DeleteObject(f.t.Context(), &s3.DeleteObjectInput{Bucket: new("bucket"), Key: &key}); err != nil {
		f.t.Fatal(err)
	}
}

// wantMissed removes an object, and demands a gap in each shard that it had lines of. It then restores the object.
func (f *fleet) wantMissed(v verifying, object labelled) {
	f.t.Helper()
	f.removeKey(object.Key)
	report := f.wantFindings(v, verify.Gap)
	for _, s := range object.Stretches {
		names := func(found verify.Finding) bool {
			return found.Shard == s.Shard && !found.From.Truncate(time.Second).After(s.Latest) && (found.To.IsZero() || !found.To.Before(s.Earliest))
		}
		// Nothing shows that a closed shard's records from before the path's first were meant for it.
		mentions := func(u *verify.Unchecked) bool {
			return u.Reason == verify.BeforeItBegan && strings.Contains(u.Detail, s.Shard)
		}
		if !slices.ContainsFunc(report.Findings, names) && !slices.ContainsFunc(report.Unchecked, mentions) {
			f.t.Errorf("no gap is in %s from %s to %s: %s", s.Shard, s.Earliest, s.Latest, textOfReport(report))
		}
	}
	f.putKey(object.Key, object.Body)
}

// mend runs the commands of a report, each once.
func (f *fleet) mend(v verifying, report *verify.Report) (ran []string) {
	f.t.Helper()
	var done [][]string
	for _, found := range report.Findings {
		for _, command := range found.Commands {
			if slices.ContainsFunc(done, func(other []string) bool { return slices.Equal(command, other) }) {
				continue
			}
			done = append(done, command)
			ran = append(ran, f.runMend(v.settings, command))
		}
	}
	return slices.Compact(ran)
}

func (f *fleet) runMend(settings string, command []string) (name string) {
	f.t.Helper()
	if command[0] == "aws" {
		f.removeKey(strings.TrimPrefix(command[3], "s3://bucket/"))
		return command[2]
	}
	switch command[1] {
	case "load":
		f.load(settings, command[2], "exit 0$")
	case "rewind":
		to, err := config.ParseMoment(command[3], time.Now())
		if err != nil {
			f.t.Fatal(err)
		}
		f.rewind(settings, to, "", "exit 0$")
	case "positions":
		if err := printPositions(f.t.Context(), f.operatorsWiring(settings), io.Discard, ledger.Verdict(command[2][2:])); err != nil {
			f.t.Fatal(err)
		}
	}
	return command[1]
}
