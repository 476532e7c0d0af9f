package catalog_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"s3-loader/sink/iceberg/catalog"
)

func TestS3TablesRequestsAreSignedForTheirService(t *testing.T) {
	for warehouse, want := range map[string]struct{ host, scope string }{
		bucketARN:                           {"s3tables.eu-west-1.amazonaws.com", "/eu-west-1/s3tables/aws4_request"},
		"123456789012:s3tablescatalog/lake": {"glue.us-east-1.amazonaws.com", "/us-east-1/glue/aws4_request"},
	} {
		w := newWorld()
		w.prefix = url.QueryEscape(warehouse)
		opts := w.options(catalog.S3Tables, nil)
		opts.Warehouse, opts.AWS.BaseEndpoint = warehouse, nil
		create(t, opts, nil)
		for _, request := range w.requests {
			if request.URL.Scheme != "https" || request.URL.Host != want.host || !strings.Contains(request.Header.Get("Authorization"), want.scope) {
				t.Errorf("%s was signed %q", request.URL, request.Header.Get("Authorization"))
			}
		}
		if got := w.requests[0].URL.Query().Get("warehouse"); got != warehouse {
			t.Errorf("asked for the warehouse %q", got)
		}
		if got := w.last().URL.EscapedPath(); got != "/iceberg/v1/"+w.prefix+"/namespaces/db/tables/events" {
			t.Errorf("the table's path is %s", got)
		}
	}
}

func TestANamespaceIsLookedUpBeforeItsTableIsCreated(t *testing.T) {
	w := newWorld()
	w.intercept = func(_ http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/tables") && !w.namespace {
			t.Error("the table came before its namespace")
		}
		return false
	}
	create(t, w.options(catalog.REST, nil), nil)

	w.metadata = nil
	w.intercept = func(out http.ResponseWriter, request *http.Request) bool {
		return !strings.Contains(request.URL.Path, "/tables") && strings.Contains(request.URL.Path, "/namespaces") && refuse(out, http.StatusForbidden, "Forbidden", "")
	}
	if _, err := open(t, w.options(catalog.REST, nil)).CreateTable(t.Context(), id, schema, spec, nil); err != nil {
		t.Errorf("a role with no right to namespaces: %v", err)
	}
}

func TestATokenGoesOnlyToTheCatalog(t *testing.T) {
	w := newWorld()
	must(appendFile(t.Context(), create(t, w.options(catalog.REST, map[string]string{"token": "hunter2\n", "header.Realm": "prod"}), nil), "a"))
	for _, request := range w.requests {
		toCatalog := strings.HasPrefix(request.URL.Path, "/iceberg/")
		if (request.Header.Get("Authorization") == "Bearer hunter2") != toCatalog || (request.Header.Get("Realm") == "prod") != toCatalog {
			t.Errorf("%s has the headers %v", request.URL, request.Header)
		}
	}
}

func TestOAuthTokensAreRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		issued, valid, tokenStatus := 0, "", http.StatusOK
		w.intercept = func(out http.ResponseWriter, request *http.Request) bool {
			if request.URL.Path != "/oauth" {
				return request.Header.Get("Authorization") != "Bearer "+valid && refuse(out, http.StatusUnauthorized, "NotAuthorizedException", "")
			}
			if request.FormValue("client_id") != "loader" || request.FormValue("client_secret") != "hunter2:x" || request.FormValue("scope") != "all" {
				t.Errorf("the token request is %v", request.Form)
			}
			out.Header().Set("Content-Type", "application/json")
			if out.WriteHeader(tokenStatus); tokenStatus != http.StatusOK {
				fmt.Fprint(out, `{"error":"invalid_client","error_description":"hunter2:x is wrong"}`)
				return true
			}
			issued++
			valid = fmt.Sprint("token-", issued)
			fmt.Fprintf(out, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, valid)
			return true
		}
		tbl := create(t, w.options(catalog.REST, map[string]string{"credential": "loader:hunter2:x", "scope": "all", "oauth2-server-uri": "http://127.0.0.1/oauth"}), nil)
		for want, event := range []func(){func() {}, func() { time.Sleep(time.Hour) }, func() { valid = "revoked" }} {
			event()
			if err := tbl.Refresh(t.Context()); err != nil || issued != want+1 {
				t.Errorf("%d tokens were issued, want %d: %v", issued, want+1, err)
			}
		}
		valid, tokenStatus = "revoked", http.StatusServiceUnavailable
		wantOutage(t, tbl.Refresh(t.Context()))
		tokenStatus = http.StatusUnauthorized
		err := tbl.Refresh(t.Context())
		if wantMistake(t, err, "invalid_client"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v quotes the secret", err)
		}
	})
}

func TestRepliesAtStartAreClassifiedAndQuoteNoSecret(t *testing.T) {
	for status, words := range map[int]string{
		301: "redirects", 400: "iceberg.catalog", 401: "check", 403: "check", 404: "no such catalog", 429: "", 500: "", 503: "",
	} {
		for _, kind := range []catalog.Type{catalog.REST, catalog.S3Tables} {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				opts := w.options(kind, nil)
				opts.AWS.Credentials = credentials.NewStaticCredentialsProvider("test", "test", "hunter2")
				if kind == catalog.REST {
					opts.Properties = map[string]string{"token": "hunter2"}
				}
				w.intercept = func(out http.ResponseWriter, request *http.Request) bool {
					out.Header().Set("Location", "http://127.0.0.1/elsewhere")
					return refuse(out, status, "Refused", request.Header.Get("X-Amz-Security-Token")+request.Header.Get("Authorization"))
				}
				c := open(t, opts)
				_, err := c.LoadTable(t.Context(), id)
				if words == "" {
					wantOutage(t, err)
				} else {
					wantMistake(t, err, words)
				}
				if strings.Contains(err.Error(), "hunter2") || w.last().URL.Path == "/elsewhere" {
					t.Errorf("%v, after %s", err, w.last().URL)
				}
				w.intercept = nil
				must(c.CreateTable(t.Context(), id, schema, spec, nil))
			})
		}
	}
}

func TestThrottlingIsWaitedOutButACommitIsSentOnce(t *testing.T) {
	for status, message := range map[int]string{400: "Rate exceeded", 429: "", 503: "SlowDown"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			tbl := create(t, w.options(catalog.REST, nil), nil)
			loads, commits := 0, 0
			w.intercept = func(out http.ResponseWriter, request *http.Request) bool {
				if isCommit(request) {
					commits++
				} else if loads++; loads > 3 {
					return false
				}
				return refuse(out, status, "Refused", message)
			}
			began := time.Now()
			if err := tbl.Refresh(t.Context()); err != nil || time.Since(began) < 700*time.Millisecond {
				t.Errorf("after %s: %v", time.Since(began), err)
			}
			_, err := appendFile(t.Context(), tbl, "a")
			if wantOutage(t, err); commits != 1 {
				t.Errorf("the commit was sent %d times", commits)
			}
		})
	}
}

func TestVendedCredentialsAreRenewedDuringAnUpload(t *testing.T) {
	for name, wrap := range map[string]func(map[string]string) map[string]any{
		"config": func(keys map[string]string) map[string]any { return map[string]any{"config": keys} },
		"storage-credentials": func(keys map[string]string) map[string]any {
			return map[string]any{"storage-credentials": []any{map[string]any{"prefix": "s3://lake/", "config": keys}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				w.sent = func() map[string]any {
					return wrap(map[string]string{
						"s3.access-key-id": time.Now().Format("vended1504"), "s3.secret-access-key": "secret", "s3.session-token": "session",
						"s3.session-token-expires-at-ms": fmt.Sprint(time.Now().Add(time.Hour).UnixMilli()),
					})
				}
				tbl := create(t, w.options(catalog.REST, nil), nil)
				file := must(catalog.Create(t.Context(), tbl, catalog.NewDataPath(tbl)))
				first := time.Now().Format("=vended1504/")
				time.Sleep(50 * time.Minute)
				must(file.Write(make([]byte, 5<<20+1)))
				if got := w.last().Header.Get("Authorization"); !strings.Contains(got, first) {
					t.Errorf("the first part was signed %q", got)
				}
				time.Sleep(6 * time.Minute)
				err := file.Close()
				if got := w.last().Header.Get("Authorization"); err != nil || !strings.Contains(got, time.Now().Format("=vended1504/")) {
					t.Errorf("the end was signed %q: %v", got, err)
				}
			})
		})
	}
}

func TestATablesPropertiesCannotRedirectItsFiles(t *testing.T) {
	for _, kind := range []catalog.Type{catalog.Glue, catalog.REST} {
		w := newWorld()
		must(appendFile(t.Context(), create(t, w.options(kind, nil), iceberg.Properties{"s3.endpoint": "http://127.0.0.1:9"}), "a"))
		for _, request := range w.requests {
			if request.URL.Host != "127.0.0.1" {
				t.Errorf("%s sent a request to %s", kind, request.URL)
			}
		}
	}
}
