package fakeaws_test

import (
	"bytes"
	"context"
	"net/http/httptest"
	"testing"

	"s3-loader/internal/objectstore"
	"s3-loader/test/fakeaws"
)

// Over TLS the SDK sends a body in chunks, with its checksum after them.
func TestUploadsOverTLSAreStoredAsTheyWereSent(t *testing.T) {
	cloud := fakeaws.New()
	cloud.CreateBucket("bucket")
	server := httptest.NewTLSServer(cloud)
	defer server.Close()
	cfg := cloud.Config("test")
	cfg.BaseEndpoint, cfg.HTTPClient = &server.URL, server.Client()
	store := objectstore.New(cfg, objectstore.Options{})
	once := func(_ context.Context, _ string, request func() error) error { return request() }

	for _, size := range []int{100, objectstore.MinPartSize + 100} {
		sent := bytes.Repeat([]byte("0\r\n\r\n"), size/5)
		upload := store.Object("bucket", "key", once).Upload(t.Context(), objectstore.MinPartSize)
		_, _ = upload.Write(sent) // Close reports a failure
		if err := upload.Close(); err != nil {
			t.Fatal(err)
		}
		if stored := cloud.Objects("bucket")[0].Body; !bytes.Equal(stored, sent) {
			t.Errorf("%d bytes were sent, and %d stored", len(sent), len(stored))
		}
	}
}
