package main

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"s3-loader/internal/retry"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/test/fakeaws"
)

const (
	objectBucket = "bench"
	tableBucket  = "lake"
	goodPath     = "s3://" + objectBucket + "/good"
	badPath      = "s3://" + objectBucket + "/bad"
)

// site is the services of one run, on loopback.
type site struct {
	// dir holds the run's files.
	dir    string
	source *stream
	// cloud is S3 and Glue.
	cloud   *fakeaws.Cloud
	objects *archive
	tables  warehouse
	// Each service has a server, and so connections, of its own.
	kinesis, dynamoDB, s3, glue *httptest.Server
}

// newSite serves the trial's traffic as a stream, unless that comes from files. The caller must close it.
func (t trial) newSite(dir string) (*site, error) {
	s := &site{dir: dir, cloud: fakeaws.New(), source: newStream(records{}, 1)}
	if t.shards > 0 {
		s.source = newStream(t.framing.records(t.traffic), t.shards)
	}
	s.cloud.CreateBucket(objectBucket)
	s.cloud.CreateBucket(tableBucket)
	s.objects = newArchive(s.cloud)
	s.tables = warehouse{catalog.Options{Type: catalog.Glue, Warehouse: "s3://" + tableBucket, AWS: s.cloud.Config("audit")}, eventsTable}

	// Of these services, only Kinesis offers HTTP/2.
	s.kinesis = t.serve(s.source, true)
	s.dynamoDB = t.serve(proxyTo(t.leases), false)
	s.s3 = t.serve(stalled(t.stall, s.cloud), false)
	s.glue = t.serve(s.cloud, false)
	if t.bare {
		return s, nil
	}
	// All test servers have the same certificate.
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.s3.Certificate().Raw})
	return s, os.WriteFile(s.certificatePath(), certificate, 0o600)
}

func (s *site) certificatePath() string { return filepath.Join(s.dir, "certificate.pem") }

func (s *site) close() {
	for _, server := range []*httptest.Server{s.kinesis, s.dynamoDB, s.s3, s.glue} {
		server.Close()
	}
}

// serve puts a service behind TLS and the delay, unless the case is bare.
func (t trial) serve(service http.Handler, offersHTTP2 bool) *httptest.Server {
	if t.bare {
		return httptest.NewServer(service)
	}
	delay := max(t.options.delay, t.delay)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if retry.Sleep(r.Context(), delay) == nil {
			service.ServeHTTP(w, r)
		}
	}))
	if offersHTTP2 {
		server.EnableHTTP2 = true
		server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	}
	server.Config.ErrorLog = silentLog
	server.StartTLS()
	return server
}

// silentLog is for the calls that a stopping process leaves unfinished.
var silentLog = log.New(io.Discard, "", 0)

// toDynalite keeps a connection for each shard's calls.
var toDynalite = &http.Transport{MaxIdleConnsPerHost: 1024, IdleConnTimeout: time.Second}

func proxyTo(address *url.URL) http.Handler {
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }, Transport: toDynalite, ErrorLog: silentLog}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise the server closes the request's body when the reply begins, and the proxy may then cut the reply.
		_ = http.NewResponseController(w).EnableFullDuplex() // net/http's own writers support it
		proxy.ServeHTTP(w, r)
	})
}

// stalled answers nothing for a while, from the first upload of records on.
func stalled(stall time.Duration, s3 http.Handler) http.Handler {
	end := sync.OnceValue(func() time.Time { return time.Now().Add(stall) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ".gz") || retry.Sleep(r.Context(), time.Until(end())) == nil {
			s3.ServeHTTP(w, r)
		}
	})
}

// environ lets a process reach the site, and nothing else.
func (s *site) environ() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.s3.URL, "AWS_ENDPOINT_URL_KINESIS=" + s.kinesis.URL,
		"AWS_ENDPOINT_URL_DYNAMODB=" + s.dynamoDB.URL, "AWS_ENDPOINT_URL_GLUE=" + s.glue.URL,
		"AWS_REGION=" + fakeaws.Region, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
		"SSL_CERT_FILE=" + s.certificatePath(), "HOME=" + s.dir,
	}
}
