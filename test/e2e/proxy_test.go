//go:build e2e

package e2e_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// interceptor reports whether it has dealt with a request. If not, the proxy passes it on.
type interceptor func(w http.ResponseWriter, r *http.Request, body []byte) (handled bool)

// proxy stands between the loader and a service.
type proxy struct {
	interceptor atomic.Pointer[interceptor]
}

// newProxy puts a proxy in front of an endpoint, such as &s.endpoints.s3, for processes started later.
func newProxy(t *testing.T, endpoint *string) *proxy {
	p := &proxy{}
	p.intercept(nil)
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(*endpoint)))
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if intercept := *p.interceptor.Load(); err != nil || intercept != nil && intercept(w, r, body) {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Del("Expect")
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	*endpoint = server.URL
	return p
}

// intercept replaces the interceptor. Nil passes everything on.
func (p *proxy) intercept(i interceptor) { p.interceptor.Store(&i) }

// failS3 answers 503 until the next call of intercept, and counts the requests it refuses.
func (p *proxy) failS3() *atomic.Int64 {
	var refused atomic.Int64
	p.intercept(func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, "<Error><Code>ServiceUnavailable</Code><Message>injected fault</Message></Error>")
		return true
	})
	return &refused
}

// action names a Kinesis or DynamoDB request, such as "GetRecords".
func action(r *http.Request) string {
	_, name, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return name
}
