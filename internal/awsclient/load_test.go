package awsclient_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/test/fakeidentity"
)

var region = []string{"AWS_REGION=us-east-1"}

// dials counts the connections that dialLoopback has let through.
var dials atomic.Int64

// dialLoopback refuses any other address, and any name, before it is looked up.
func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if target, err := netip.ParseAddrPort(address); err != nil || !target.Addr().IsLoopback() {
		return nil, fmt.Errorf("the test refuses to dial %s", address)
	}
	dials.Add(1)
	return new(net.Dialer).DialContext(ctx, network, address)
}

// load runs under the given AWS variables alone, and counts the times that it waited.
func load(ctx context.Context, t *testing.T, variables ...[]string) (cfg aws.Config, waits int, err error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	base := []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + none, "AWS_SHARED_CREDENTIALS_FILE=" + none}
	for _, variable := range append(base, slices.Concat(variables...)...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	core, logs := observer.New(zap.WarnLevel)
	cfg, err = awsclient.LoadDialling(ctx, zap.New(core), dialLoopback)
	return cfg, logs.FilterMessageSnippet("trying again").Len(), err
}

type source struct {
	variables   []string
	region, key string
}

func sources(s *fakeidentity.Server) map[string]source {
	return map[string]source{
		"instance":                {s.Metadata(), fakeidentity.Region, fakeidentity.InstanceKey},
		"instance, with a region": {append(s.Metadata(), region...), "us-east-1", fakeidentity.InstanceKey},
		"web identity":            {append(s.WebIdentity(), region...), "us-east-1", fakeidentity.WebIdentityKey},
		"web identity, on EC2":    {append(s.WebIdentity(), s.Metadata()...), fakeidentity.Region, fakeidentity.WebIdentityKey},
		"container":               {append(s.Container(), region...), "us-east-1", fakeidentity.ContainerKey},
	}
}

// failing answers the next n requests with a status.
func failing(n int64, status int) fakeidentity.Fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/token") || seen.Add(1) > n {
			return false
		}
		w.WriteHeader(status)
		return true
	}
}

func TestRegionAndCredentialsComeFromEachSourceEvenAfterAnOutage(t *testing.T) {
	server := fakeidentity.Start(t)
	for name, s := range sources(server) {
		for _, failures := range []int64{0, 3} { // 3 use up the SDK's own attempts
			server.Inject(failing(failures, http.StatusServiceUnavailable))
			cfg, waits, err := load(t.Context(), t, s.variables)
			if err != nil {
				t.Fatalf("%s, after %d failures: %v", name, failures, err)
			}
			credentials, err := cfg.Credentials.Retrieve(t.Context())
			if err != nil || credentials.AccessKeyID != s.key || cfg.Region != s.region || waits != int(failures/3) {
				t.Errorf("%s, after %d failures: got %s in %s with %d waits (%v), want %+v", name, failures, credentials.AccessKeyID, cfg.Region, waits, err, s)
			}
		}
	}
}

func TestDroppedConnectionIsWaitedOutOnlyForAConfiguredSource(t *testing.T) {
	server := fakeidentity.Start(t)
	server.Inject(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	if _, _, err := load(ctx, t, region, server.Container()); err == nil || fault.IsMistake(err) || !strings.Contains(err.Error(), "still failing") {
		t.Errorf("the container's endpoint gave %v", err)
	}
	if _, waits, err := load(t.Context(), t, region, server.Metadata()); waits > 0 || !fault.IsMistake(err) {
		t.Errorf("instance metadata gave %v after %d waits", err, waits)
	}
}

func TestMistakesAreOneLineAtOnce(t *testing.T) {
	server, noRole := fakeidentity.Start(t), fakeidentity.Start(t)
	noRole.Inject(failing(100, http.StatusNotFound))
	for _, c := range []struct {
		variables []string
		want      string
	}{
		{nil, "set AWS_REGION"},
		{region, "no AWS credentials were found"},
		{slices.Concat(region, noRole.Metadata()), "no AWS credentials were found"},
		{slices.Concat(region, []string{"AWS_PROFILE=absent"}), "check AWS_PROFILE"},
		{slices.Concat(region, server.WebIdentity(), []string{"AWS_ROLE_ARN=arn:aws:iam::123456789012:role/other"}), "AccessDenied: wrong role"},
		{slices.Concat(region, server.WebIdentity(), []string{"AWS_WEB_IDENTITY_TOKEN_FILE=" + filepath.Join(t.TempDir(), "absent")}), "token file"},
		{slices.Concat(region, server.Container(), []string{"AWS_CONTAINER_AUTHORIZATION_TOKEN=wrong"}), "cannot be obtained"},
	} {
		_, waits, err := load(t.Context(), t, c.variables)
		if waits > 0 || !fault.IsMistake(err) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%v: got %q after %d waits, want %q at once", c.variables, err, waits, c.want)
		}
	}
}

// trusting loads settings whose CA bundle is the server's certificate.
func trusting(t *testing.T, server *httptest.Server) aws.Config {
	t.Helper()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, _, err := load(t.Context(), t, region, []string{"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_CA_BUNDLE=" + bundle})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// protocolOf calls the server, and gives the version of HTTP that it answers in.
func protocolOf(t *testing.T, cfg aws.Config, server *httptest.Server) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	reply, err := cfg.HTTPClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	return reply.Proto
}

func TestServicesKeepTheCABundleButNotTheCredentialsTimeout(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	cfg := trusting(t, server)
	protocolOf(t, cfg, server)
	if timeout := cfg.HTTPClient.(*awshttp.BuildableClient).GetTimeout(); timeout != 0 {
		t.Errorf("an upload would be cut off after %s", timeout)
	}
}

func TestOnlyAClientWithoutHTTP2DeclinesIt(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	cfg := trusting(t, server)
	for want, cfg := range map[string]aws.Config{"HTTP/2.0": cfg, "HTTP/1.1": awsclient.WithoutHTTP2(cfg)} {
		if got := protocolOf(t, cfg, server); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
