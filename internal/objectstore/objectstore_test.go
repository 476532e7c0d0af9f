package objectstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
	"s3-loader/test/fakeaws"
)

// rig is a bucket whose requests and replies a test may change.
type rig struct {
	*fakeaws.Cloud
	store  *objectstore.Store
	before func(*http.Request)
	after  func(*http.Response)
}

func newRig(settings objectstore.Settings) *rig {
	r := &rig{Cloud: fakeaws.New(), before: func(*http.Request) {}, after: func(*http.Response) {}}
	r.CreateBucket("bucket")
	cfg := r.Config("loader")
	cfg.HTTPClient = r
	settings.PathStyle = true
	r.store = objectstore.New(cfg, objectstore.Options{Settings: settings})
	return r
}

func (r *rig) Do(request *http.Request) (*http.Response, error) {
	r.before(request)
	reply, err := r.Config("loader").HTTPClient.Do(request)
	if err == nil {
		r.after(reply)
	}
	return reply, err
}

func (r *rig) object(key string, tries int) objectstore.Object {
	return r.store.Object("bucket", key, func(ctx context.Context, _ string, request func() error) error {
		return retry.Backoff{Tries: tries}.Do(ctx, request, nil)
	})
}

func (r *rig) put(t *testing.T, key string, content []byte) objectstore.Info {
	t.Helper()
	err := r.object(key, 1).Put(t.Context(), section(content))
	info, statErr := r.object(key, 1).Stat(t.Context())
	if err := errors.Join(err, statErr); err != nil {
		t.Fatal(err)
	}
	return info
}

func section(content []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func TestObjectsOfAnySizeGetTheSettingsAndComeBackThroughCutConnections(t *testing.T) {
	for _, size := range []int{0, 1, 1<<20 + 1, objectstore.MinPartSize + 1} {
		r, content := newRig(objectstore.Settings{KMSKeyID: "key", ACL: "private", StorageClass: "STANDARD_IA"}), noise(size)
		object := r.object("a b+c/d", 1)
		upload := object.Upload(t.Context(), objectstore.MinPartSize)
		_, _ = upload.Write(content) // Close reports it
		if err := upload.Close(); err != nil {
			t.Fatal(err)
		}
		header := r.Objects("bucket")[0].Header
		for name, want := range map[string]string{
			"Server-Side-Encryption": "aws:kms", "Server-Side-Encryption-Aws-Kms-Key-Id": "key", "Acl": "private", "Storage-Class": "STANDARD_IA",
		} {
			if got := header.Get("X-Amz-" + name); got != want {
				t.Errorf("%d bytes: %s is %q, want %q", size, name, got, want)
			}
		}

		r.after = func(reply *http.Response) {
			if reply.ContentLength > 700_000 {
				reply.Body = io.NopCloser(io.MultiReader(io.LimitReader(reply.Body, 700_000), iotest.ErrReader(io.ErrUnexpectedEOF)))
			}
		}
		// The cut may be met by a read that has no bytes to give, which takes a second try.
		object = r.object("a b+c/d", 2)
		version, statErr := object.Stat(t.Context())
		opened, info, err := object.Open(t.Context())
		if err := errors.Join(statErr, err); err != nil || info.Size != int64(size) {
			t.Fatalf("%d bytes: opened as %d, with %v", size, info.Size, err)
		}
		for name, reader := range map[string]io.Reader{"Open": opened, "Download": object.Download(t.Context(), version)} {
			if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%d bytes: %s gave %d, with %v", size, name, len(got), err)
			}
		}
	}
}

func TestADownloadNeverPassesOffOtherBytesAsTheObject(t *testing.T) {
	endEarly := func(reply *http.Response) { reply.Body = io.NopCloser(io.LimitReader(reply.Body, 4)) }
	for want, spoil := range map[string]func(*rig){
		objectstore.ErrChanged.Error(): func(r *rig) {
			r.put(t, "key", []byte("9876543210"))
			r.before = func(request *http.Request) { request.Header.Del("If-Match") }
		},
		"not the range": func(r *rig) {
			r.before = func(request *http.Request) { request.Header.Del("Range") }
			r.after = endEarly
		},
		io.ErrUnexpectedEOF.Error(): func(r *rig) {
			r.after = func(reply *http.Response) {
				reply.Body = http.NoBody
				reply.Header.Del("X-Amz-Checksum-Crc32") // the SDK would notice first
			}
		},
	} {
		r := newRig(objectstore.Settings{})
		content := "0123456789"
		version := r.put(t, "key", []byte(content))
		spoil(r)
		got, err := io.ReadAll(r.object("key", 2).Download(t.Context(), version))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(content, string(got)) {
			t.Errorf("got %q and %v, want the error %q", got, err, want)
		}
	}
}

func TestReadingTheFirstBytesOfObjectsNeedsOneConnection(t *testing.T) {
	r := newRig(objectstore.Settings{})
	version := r.put(t, "key", noise(100_000))
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(r.Cloud)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	cfg := r.Config("loader")
	cfg.HTTPClient, cfg.BaseEndpoint = server.Client(), &server.URL
	r.store = objectstore.New(cfg, objectstore.Options{Settings: objectstore.Settings{PathStyle: true}})

	for range 5 {
		body := r.object("key", 1).DownloadStart(t.Context(), version, 16<<10)
		_, err := io.ReadFull(body, make([]byte, 10))
		if err := errors.Join(err, body.Close()); err != nil {
			t.Fatal(err)
		}
	}
	if got := connections.Load(); got != 1 {
		t.Errorf("it made %d connections", got)
	}
}

func TestAPutThatTimesOutGetsTwiceAsLongUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(objectstore.Settings{})
		var waited []int
		r.before = func(request *http.Request) {
			deadline, _ := request.Context().Deadline()
			waited = append(waited, int(time.Until(deadline).Seconds()))
		}
		r.Intercept(func(ctx context.Context, _ *fakeaws.Call) error {
			<-ctx.Done()
			return ctx.Err()
		})
		err := r.object("key", 7).Put(t.Context(), section(make([]byte, 2<<20)))
		if want := []int{32, 64, 128, 256, 512, 1024, 1024}; err == nil || !slices.Equal(waited, want) {
			t.Errorf("got %v after %v seconds, want %v", err, waited, want)
		}
	})
}

func TestWithoutKeyKeepsOnlyOtherAddresses(t *testing.T) {
	for address, kept := range map[string]bool{
		"http://127.0.0.1/bucket/user%3Dal%20ice/x": false, "http://127.0.0.1/bucket?prefix=user%3Dal%20ice%2Fx": false,
		"http://127.0.0.1/credentials": true,
	} {
		err := objectstore.WithoutKey(&url.Error{Op: "Get", URL: address, Err: io.ErrClosedPipe}, "user=al ice/x")
		if strings.Contains(err.Error(), address) != kept || !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
