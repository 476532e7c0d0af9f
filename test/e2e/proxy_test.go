//go:build e2e

package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// interceptor reports whether it has dealt with a request. If not, the proxy passes it on.
type interceptor func(w http.ResponseWriter, r *http.Request, body []byte) (handled bool)

// proxy stands between the loader and a service.
type proxy struct {
	interceptor atomic.Pointer[interceptor]
	forward     *httputil.ReverseProxy
}

// newProxy puts a proxy in front of an endpoint, such as &s.endpoints.s3, for processes started later.
func newProxy(t *testing.T, endpoint *string) *proxy {
	p := &proxy{forward: httputil.NewSingleHostReverseProxy(must(url.Parse(*endpoint)))}
	p.intercept(nil)
	p.forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if intercept := *p.interceptor.Load(); err != nil || intercept != nil && intercept(w, r, body) {
			return
		}
		p.pass(r.Context(), w, r, body)
	}))
	t.Cleanup(server.Close)
	*endpoint = server.URL
	return p
}

func (p *proxy) pass(ctx context.Context, w http.ResponseWriter, r *http.Request, body []byte) {
	r = r.Clone(ctx)
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.Header.Del("Expect")
	p.forward.ServeHTTP(w, r)
}

// deliver passes a request on even if its sender has gone, and keeps the reply from the sender.
func (p *proxy) deliver(r *http.Request, body []byte) *httptest.ResponseRecorder {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reply := httptest.NewRecorder()
	p.pass(ctx, reply, r, body)
	return reply
}

// relay gives the sender a reply that deliver kept.
func relay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes()) // the sender may have gone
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

// action names a Kinesis, DynamoDB or Glue request, such as "GetRecords".
func action(r *http.Request) string {
	_, name, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	return name
}

// held is a request that has not reached its server.
type held struct {
	request *http.Request
	body    []byte
	// reply takes what the sender is to be told. Closing it drops the connection.
	reply chan *httptest.ResponseRecorder
}

// hold keeps back the first request that matches. The function waits for it.
func (p *proxy) hold(t *testing.T, matches func(*http.Request, []byte) bool) (await func() held) {
	var taken atomic.Bool
	arrived := make(chan held, 1)
	p.intercept(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		if !matches(r, body) || taken.Swap(true) {
			return false
		}
		h := held{r, body, make(chan *httptest.ResponseRecorder, 1)}
		arrived <- h
		select {
		case reply, open := <-h.reply:
			if open {
				relay(w, reply)
				return true
			}
		case <-t.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})
	return func() (h held) {
		t.Helper()
		select {
		case h = <-arrived:
		case <-time.After(patience):
			t.Fatalf("the request has not come after %s", patience)
		}
		return h
	}
}
