package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

// Some stores refuse a wrong Content-MD5 in other words than S3's, and take every real upload.
func TestAStoreThatRefusesTheCheckInItsOwnWordsStillGetsTheRecords(t *testing.T) {
	for code, status := range map[string]int{"InvalidDigest": 400, "InternalError": 500} {
		for _, exactlyOnce := range []string{"auto", "false"} {
			t.Run(code+"/"+exactlyOnce, func(t *testing.T) {
				inFleet(t, func(f *fleet) {
					f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
						if call.Service == fakeaws.S3 && call.S3.Header.Get("Content-Md5") != "" {
							return fakeaws.Fail(status, code)
						}
						return nil
					})
					w := f.start("a", withPath+"output.good.exactlyOnce = "+exactlyOnce)
					f.feed(5)
					time.Sleep(10 * time.Minute)
					f.replace(w)
					f.wantArchivedOnce(f.sent)
				})
			})
		}
	}
}

func TestARoleThatMayWriteOnlyTheUsualKeysStillStarts(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			isUsual := strings.HasSuffix(call.Key, ".gz") || strings.HasSuffix(call.Key, "/_check")
			if call.Action == "PutObject" && !isUsual {
				return fakeaws.Fail(403, "AccessDenied")
			}
			return nil
		})
		f.run(withPath, 5)
		f.wantArchivedOnce(f.sent)
	})
}

func TestARoleThatMayListButNotReadLeavesNoNewKey(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "GetObject" || call.Action == "DeleteObject" {
				return fakeaws.Fail(403, "AccessDenied")
			}
			return nil
		})
		f.run(withPath, 5)
		for _, object := range f.Objects("bucket") {
			if !strings.HasSuffix(object.Key, ".gz") {
				t.Errorf("%s stays in the bucket, although the path is at least once", object.Key)
			}
		}
	})
}

// dieAfterUpload runs a worker that stores a good object, and never checkpoints it.
func (f *fleet) dieAfterUpload(settings string) {
	isGood := func(o fakeaws.Object) bool {
		return strings.HasPrefix(o.Key, "good/") && strings.HasSuffix(o.Key, ".gz")
	}
	f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Caller == "victim" && slices.ContainsFunc(f.Objects("bucket"), isGood) {
			return fakeaws.ErrDropped
		}
		return nil
	})
	victim := f.start("victim", settings)
	time.Sleep(time.Minute)
	_ = victim.stop()
}

func (f *fleet) takeOver(settings string) {
	survivor := f.start("survivor", settings)
	time.Sleep(time.Minute)
	f.stop(survivor)
}

// The first owner rejects the whole record, since its table's bad rows take it past the limit. The second has no table.
func TestARecordThatOnlyTheLastOwnerRejectedReachesTheArchive(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const limit = "decompression.maxBytesPerRecord = 1000\n"
		lines := []string{unfitRecord, unfitRecord, unfitRecord, unfitRecord}
		f.in.PutTo(fakeaws.ShardID(0), gzipOfLines(lines...))
		f.in.PutTo(fakeaws.ShardID(0), []byte(goodRecord))
		f.dieAfterUpload(withBoth + limit)
		f.takeOver(tableRetired + limit)
		f.wantArchivedOnce(append(lines, goodRecord))
	})
}

func TestAValueThatOnlyTheNewOwnersSchemaAllowsReachesTheArchive(t *testing.T) {
	inFleet(t, func(f *fleet) {
		schema := filepath.Join(f.t.TempDir(), "schema.json")
		if err := os.WriteFile(schema, []byte(`{"type":["object","string"],"properties":{"n":{"type":"integer"}}}`), 0o600); err != nil {
			f.t.Fatal(err)
		}
		const settings = jsonRecords + withPath
		lines := []string{`"text"`, `{"n":1}`, `{"n":2}`}
		for _, line := range lines {
			f.in.PutTo(fakeaws.ShardID(0), []byte(line))
		}
		f.dieAfterUpload(settings)
		f.takeOver(settings + plainTable + fmt.Sprintf("output.good.schema = %q\n", schema))
		if got := f.linesUnder("good/"); !slices.Equal(got, lines) {
			f.t.Errorf("the archive has %q", got)
		}
	})
}
