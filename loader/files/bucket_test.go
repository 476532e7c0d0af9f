package files_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/loader/files"
	"s3-loader/test/fakeaws"
)

// bucket is s3://b, whose objects each hold two records that are named by its key.
type bucket struct {
	client *s3.Client
	cloud  *fakeaws.Cloud
	// cutAfter, unless 0, is how many bytes of each download arrive.
	cutAfter int64
}

func (r *rig) bucket(keys ...string) *bucket {
	cloud := fakeaws.New()
	cloud.CreateBucket("bbb")
	b := &bucket{cloud: cloud, client: awsclient.S3(cloud.Config("loader"), awsclient.Tuning{Attempts: 1}, func(o *s3.Options) { o.UsePathStyle = true })}
	for _, key := range keys {
		b.put(key, packed(text(records(key, 2))))
	}
	cfg := cloud.Config("loader")
	cfg.HTTPClient = b
	r.source.S3 = objectstore.New(cfg, objectstore.Options{Settings: objectstore.Settings{PathStyle: true}})
	return b
}

func (b *bucket) put(key string, content []byte) {
	must(b.client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: new("bbb"), Key: &key, Body: bytes.NewReader(content)}))
}

// Do carries the loader's requests. It makes the pages of a listing short.
func (b *bucket) Do(request *http.Request) (*http.Response, error) {
	listing := request.URL.Query().Has("list-type")
	if listing {
		request.URL.RawQuery += "&max-keys=2"
	}
	reply, err := b.cloud.Config("loader").HTTPClient.Do(request)
	if err == nil && b.cutAfter > 0 && !listing && reply.StatusCode < http.StatusMultipleChoices {
		reply.Body = io.NopCloser(io.MultiReader(io.LimitReader(reply.Body, b.cutAfter), iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	return reply, err
}

func recordsOf(keys string) (lines []string) {
	for key := range strings.FieldsSeq(keys) {
		lines = append(lines, records(key, 2)...)
	}
	return lines
}

func TestAnS3PathIsAnObjectAFolderOrAPrefix(t *testing.T) {
	const all = "in/2024-01.gz in/2024-02.gz in/2025/a+b%20.gz in/_check in/_oversized/x.gz in-2/x.gz bad/x.gz bad/older/x.gz lake/t/x.json"
	for path, want := range map[string]string{
		"s3://bbb/in":             "in/2024-01.gz in/2024-02.gz in/2025/a+b%20.gz",
		"S3A://bbb/in/":           "in/2024-01.gz in/2024-02.gz in/2025/a+b%20.gz",
		"s3://bbb/in/2024-*":      "in/2024-01.gz in/2024-02.gz",
		"s3://bbb/in/2024-02.gz":  "in/2024-02.gz",
		"s3://bbb/in/_oversized/": "in/_oversized/x.gz",
		"s3://bbb/in/_oversized":  "in/_oversized/x.gz",
		"s3://bbb/in/_over*":      "in/_oversized/x.gz",
		"s3://bbb":                "in/2024-01.gz in/2024-02.gz in/2025/a+b%20.gz in-2/x.gz bad/older/x.gz",
	} {
		t.Run(path, func(t *testing.T) {
			r := newRig(t)
			r.bucket(strings.Fields(all)...)
			r.source.Bad, r.source.Warehouse = layout.Location{Bucket: "bbb", Prefix: "bad"}, "s3://bbb/lake/"
			r.load(path)
			r.table.want(t, recordsOf(want))
		})
	}
	r := newRig(t)
	r.bucket(strings.Fields(all)...)
	for path, message := range map[string]string{"s3://bbb/in/2024": "end it with *", "s3://other/in/": "NoSuchBucket", "s3:///in": "no bucket name"} {
		_, err := r.try(t.Context(), path)
		wantError(t, err, message)
	}
}

func TestTheFirstSkippedFoldersAreNamed(t *testing.T) {
	r := newRig(t)
	b := r.bucket("in/a", "in/_SUCCESS", "in/_acme/x", "in/_acme/_y/z", "in/v/_b/x", "in/.git/x", "in/_temporary/x")
	const named = `"s3://bbb/in/_acme/", "s3://bbb/in/v/_b/"`
	if got := r.load("s3://bbb/in"); !strings.Contains(got.OfLoad(), "skipped:  "+named+"; ") || !got.LeftOut() {
		t.Errorf("got %s", got.OfLoad())
	}
	_, err := r.try(t.Context(), "s3://bbb/in/v")
	wantError(t, err, `"s3://bbb/in/v/_b/"`)

	for _, letter := range "abcdefghijkl" {
		b.put("in/w/_"+string(letter)+"/x", []byte("{}"))
	}
	if got := r.load("s3://bbb/in").OfLoad(); strings.Count(got, "s3://") != 10 || !strings.Contains(got, `_h/" and more; `) {
		t.Errorf("got %s", got)
	}
}

func TestAnArchivesObjectsAreLoadedWhateverTheirFolders(t *testing.T) {
	const name = "2026-01-31-235959-0b0e7a52-6c1f-4d0e-9a55-3f1d2c4b5a69.gz"
	wanted := []string{"in/_acme.click/" + name, "in/.acme.click/2026/" + name, "in/_" + name}
	all := append([]string{"in/_oversized/" + name, "in/_acme.click/._" + name, "in/_acme.click/_SUCCESS"}, wanted...)
	for _, inS3 := range []bool{true, false} {
		r := newRig(t)
		path := "s3://bbb/in"
		if r.bucket(all...); !inS3 {
			path = r.folder
			for _, key := range all {
				r.write(key, text(records(key, 2)))
			}
		}
		if summary := r.load(path); summary.LeftOut() || summary.SkippedFiles != 3 {
			t.Errorf("from %s: %s", path, summary.OfLoad())
		}
		r.table.want(t, records(wanted[0], 2), records(wanted[1], 2), records(wanted[2], 2))
	}
}

func TestPathsThatOverlapTheOutputAreNoticed(t *testing.T) {
	options := files.SourceOptions{Good: layout.Location{Bucket: "bbb", Prefix: "out/good"}, Bad: layout.Location{Bucket: "bbb", Prefix: "out/bad"}}
	for paths, want := range map[string]string{
		"s3://bbb/out/good": "archive", "s3://bbb/out/good/2024/": "archive", "s3://bbb/out/good/x.gz": "archive",
		"s3://bbb/out/g*": "archive", "s3://bbb/out": "archive", "s3://bbb": "archive",
		"s3://bbb/out/good2": "apart", "s3://bbb/out/go": "apart", "s3://ccc/out/good": "apart", "out/good": "apart",
		"s3://bbb/out/good local": "two runs", "s3://bbb/out/bad": "--replay", "s3://bbb/out/bad/x.gz": "--replay", "s3://bbb/out/bad/2024*": "--replay",
	} {
		options.Paths = strings.Fields(paths)
		got := "apart"
		if source, err := files.NewSource(options); err != nil {
			got = err.Error()
		} else if source.ReadsArchive {
			got = "archive"
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", paths, got, want)
		}
	}
}

func TestAnOutageOfS3AndCutDownloadsAreWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		b := r.bucket("in/a", "in/b", "in/c")
		b.cutAfter = 20
		var calls atomic.Int64
		b.cloud.Intercept(func(ctx context.Context, _ *fakeaws.Call) error {
			switch calls.Add(1) % 5 {
			case 1:
				return fakeaws.Fail(http.StatusServiceUnavailable, "SlowDown")
			case 2:
				<-ctx.Done()
			case 3:
				return fakeaws.ErrDropped
			}
			return nil
		})
		r.load("s3://bbb/in")
		r.wantReports(map[string]string{})
		r.table.want(t, recordsOf("in/a in/b in/c"))
	})
}

func TestAnObjectThatIsRefusedOrReplacedFailsAlone(t *testing.T) {
	r := newRig(t)
	b := r.bucket("in/denied", "in/frozen", "in/replaced", "in/sound")
	var reads atomic.Int64
	b.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		switch {
		case call.Action != "GetObject":
		case call.Key == "in/denied":
			return fakeaws.Fail(http.StatusForbidden, "AccessDenied")
		case call.Key == "in/frozen":
			return fakeaws.Fail(http.StatusForbidden, "InvalidObjectState")
		case call.Key == "in/replaced" && reads.Add(1) == 2:
			b.put(call.Key, text(records("other", 2)))
		}
		return nil
	})
	r.load("s3://bbb/in/")
	r.wantReports(map[string]string{
		"s3://bbb/in/denied": "s3:GetObject on s3://bbb is denied", "s3://bbb/in/frozen": "restore it", "s3://bbb/in/replaced": "changed while",
	})
	r.table.want(t, recordsOf("in/sound"))
}
