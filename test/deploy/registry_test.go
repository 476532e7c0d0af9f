//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// A registry's ARN needs all of the policy, and check makes each call that loading does.
func TestTheSchemaRegistryPolicyGrantsWhatIsCalledAndNoMore(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	called := map[need]bool{}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in struct{ RegistryID struct{ RegistryARN string } }
		check(json.NewDecoder(r.Body).Decode(&in))
		n := need{action: strings.Replace(r.Header.Get("X-Amz-Target"), "AWSGlue.", "glue:", 1), resource: in.RegistryID.RegistryARN}
		if n.resource == "" {
			n.resource = "*"
			w.WriteHeader(http.StatusBadRequest)
		}
		mu.Lock()
		defer mu.Unlock()
		called[n] = true
		fmt.Fprint(w, `{"__type":"EntityNotFoundException"}`)
	}))
	defer registry.Close()
	s := newSite(t)
	s.cloud.CreateTable(appName, "leaseKey")
	run(t, s.command([]string{
		"S3_LOADER_PURPOSE=JSON", "S3_LOADER_INPUT__STREAM_NAME=" + streamName, "S3_LOADER_INPUT__APP_NAME=" + appName,
		"S3_LOADER_OUTPUT__GOOD__TABLE=shop.orders", "S3_LOADER_OUTPUT__BAD__TABLE=shop.rejects",
		"S3_LOADER_ICEBERG__CATALOG__TYPE=local", "S3_LOADER_ICEBERG__CATALOG__WAREHOUSE=" + t.TempDir(),
		"S3_LOADER_OUTPUT__GOOD__SCHEMA=arn:aws:glue:us-east-1:123456789012:registry/shop", "AWS_ENDPOINT_URL_GLUE=" + registry.URL,
	}, binary, "check"))

	granted := map[need]bool{}
	for _, grant := range grantsIn(t, "schema-registry") {
		granted[grant] = true
	}
	mu.Lock()
	defer mu.Unlock()
	if !maps.Equal(called, granted) {
		t.Errorf("the loader calls %v, and the policy grants %v", called, granted)
	}
}
