package sim_test

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"s3-loader/checkpoint"
	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/internal/label"
	"s3-loader/test/fakeaws"
	"s3-loader/verify"
)

const verifyAgrees rule = "verify finds what the ledger knows, and nothing else"

const verifier = "verify"

// verifyMidway runs beside the workers, with whatever batches they have left half stored. No path may seem to lack anything.
func (w *world) verifyMidway() {
	w.cloud.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
		if call.Caller == verifier {
			return nil
		}
		return w.network.intercept(ctx, call)
	})
	report, text := w.verify(false)
	isFalse := func(f verify.Finding) bool {
		return f.Kind != verify.Overlap && strings.HasPrefix(f.Destination, "s3://")
	}
	var isSound bool
	w.ledger.locked(func() { isSound = len(w.ledger.violations) == 0 })
	if isSound && slices.ContainsFunc(report.Findings, isFalse) {
		w.ledger.report(verifyAgrees, "", "beside the workers, it says %s", text)
	}
}

// auditVerify holds the verify command to the ledger.
// It comes last, since it deletes an object to see that missed.
func (w *world) auditVerify(counts map[string]int) {
	if len(w.ledger.violations) > 0 {
		return
	}
	w.cloud.Intercept(nil)
	w.cloud.SetPageSize("GetRecords", 0)
	report, text := w.verify(true)
	counts["verdict "+string(report.Verdict)]++
	for _, unchecked := range report.Unchecked {
		counts["unchecked as "+string(unchecked.Reason)]++
	}
	overlaps := report.Counts[verify.Overlap]
	isUnread := func(u *verify.Unchecked) bool { return u.Reason == verify.NotReadable || u.Reason == verify.LeftStream }
	// The ledger is content if either rule has a record, though the new one may not have caught up.
	isFalse := func(f verify.Finding) bool {
		return f.Kind != verify.Overlap && (!w.ChangesRule || f.Kind != verify.Gap || !strings.Contains(f.Destination, "{"))
	}
	// Only tables leave anything that cannot be checked, such as rows whose snapshots have expired.
	// Under LATEST, a first worker that is killed can leave the shards to begin at different moments.
	isDoubt := func(u *verify.Unchecked) bool {
		return u.Reason != verify.BeforeItBegan || w.Position != checkpoint.Latest
	}
	isUnsure := slices.ContainsFunc(report.Unchecked, isDoubt) && overlaps == 0 && !w.Tables && counts["records"] > 0
	if isUnsure || slices.ContainsFunc(report.Findings, isFalse) || slices.ContainsFunc(report.Unchecked, isUnread) {
		w.ledger.report(verifyAgrees, "", "nothing is lost, and it says %s", text)
	}
	for _, d := range report.Destinations {
		folder, isPath := strings.CutPrefix(d.Address, "s3://"+bucketName+"/")
		if !isPath || w.hasMirrors() {
			continue // the ledger does not know the lines of a change stream
		}
		repeats := w.ledger.repeatsUnder(folder + "/")
		// The labels of a catch-up's bad rows do not show repeats.
		isPartial := func(u *verify.Unchecked) bool { return u.Reason == verify.NotFromStream && u.Destination == d.Address }
		isMissed := repeats > 0 && d.Findings == 0 && !slices.ContainsFunc(report.Unchecked, isPartial)
		// Two readings of a range give the bad path different rows if only one had the tables.
		isInvented := repeats == 0 && d.Findings > 0 && (folder == goodFolder || !w.Tables)
		if isMissed || isInvented {
			w.ledger.report(verifyAgrees, "", "%s repeats %d lines, and it says %s", d.Address, repeats, text)
		}
	}

	objects := slices.DeleteFunc(w.cloud.Objects(bucketName), func(object fakeaws.Object) bool {
		l, _ := label.Read(bytes.NewReader(object.Body))
		return l == nil || l.Lines() == 0 || !strings.HasPrefix(object.Key, "good/")
	})
	if overlaps > 0 || len(objects) == 0 {
		return
	}
	key := objects[counts["records"]%len(objects)].Key
	operator := s3.NewFromConfig(w.cloud.Config("audit"), func(o *s3.Options) { o.UsePathStyle = true })
	must(operator.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: new(bucketName), Key: &key}))
	after, text := w.verify(false)
	counts["deleted objects that verify found"] += min(after.Counts[verify.Gap], 1)
	// The first object of a closed shard may be older than all that shows the path to have begun.
	isEarly := func(u *verify.Unchecked) bool {
		return u.Reason == verify.BeforeItBegan && strings.HasSuffix(u.Destination, "/good")
	}
	if after.Counts[verify.Gap] == 0 && !slices.ContainsFunc(after.Unchecked, isEarly) {
		w.ledger.report(verifyAgrees, "", "without %s, it says %s", key, text)
	}
}

func (w *world) verify(deep bool) (_ *verify.Report, text string) {
	cfg := w.configure(w.version, "operator")
	cfg.Input.RetrievalMode.MaxRecords = 10_000
	parts := wiring.Wiring{Config: cfg, Cloud: w.cloud.Config(verifier), Log: zap.NewNop(), Monitor: telemetry.New(telemetry.Options{Config: cfg, Log: zap.NewNop()})}
	parts.Cloud.Credentials = aws.AnonymousCredentials{}
	options, release, err := parts.Verifying(w.began, deep, func(name string) []string { return []string{name} })
	defer must(release, err)()
	report := must(verify.New(options).Run(context.Background()))
	var printed strings.Builder
	must(0, report.WriteText(&printed))
	return report, printed.String()
}

// repeatsUnder counts the second copies of records in a folder, those of a stream that was read again under a new appName too.
func (l *ledger) repeatsUnder(folder string) (repeats int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := map[lineID]bool{}
	for key, body := range l.objects {
		if !strings.HasPrefix(key, folder) {
			continue
		}
		for _, id := range recordsIn(must(readLines(&l.unzip, bytes.NewReader(body)))) {
			if seen[id] {
				repeats++
			}
			seen[id] = true
		}
	}
	return repeats
}
