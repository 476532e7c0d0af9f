package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"s3-loader/internal/fault"
)

const (
	// maxErrorBody is how much of an error reply is read, and maxQuoted how much of a refusal is quoted.
	maxErrorBody = 64 << 10
	maxQuoted    = 400
	// statusTokenExpired is the REST specification's own status.
	statusTokenExpired = 419
)

var (
	errThrottled = errors.New("the catalog is throttling requests")
	// errStaleToken means that a new token may be accepted, as after a restart of the server.
	errStaleToken = errors.New("the OAuth token was refused")
	// throttleWords tell Glue's throttling, which has status 400, from a request that is wrong.
	throttleWords = regexp.MustCompile(`(?i)throttl|rate exceeded|too ?many ?requests|slow ?down`)
)

func (c *Catalog) connectREST(ctx context.Context) (*connection, error) {
	properties := maps.Clone(c.opts.Properties)
	// The library would fetch tokens itself, and hand these to each table.
	delete(properties, keyToken)
	delete(properties, keyCredential)
	// Rollbacks are noticed, and files known to be unused, only with every snapshot in view.
	properties["snapshot-loading-mode"] = string(rest.SnapshotModeAll)
	transport := &restTransport{client: c.opts.AWS.HTTPClient, tokens: newTokens(c.opts), secrets: secretsIn(c.opts.Properties)}
	options := []rest.Option{
		rest.WithCustomTransport(transport), rest.WithAdditionalProps(properties), rest.WithAwsConfig(c.opts.AWS),
		rest.WithWarehouseLocation(c.opts.Warehouse),
	}
	if c.opts.usesSigV4() {
		options = append(options, rest.WithSigV4RegionSvc(cmp.Or(properties[keySigningRegion], c.opts.AWS.Region), properties[keySigningName]))
	}
	opened, err := rest.NewCatalog(ctx, string(c.opts.Type), c.opts.URI, options...)
	if err != nil {
		return nil, fmt.Errorf("read the catalog's configuration: %w", err)
	}
	return &connection{opened, opened.Close}, nil
}

func secretsIn(properties map[string]string) (secrets []string) {
	for key, value := range properties {
		if key == keyCredential {
			_, value = splitCredential(value)
		}
		if key == keyToken || key == keyCredential || strings.HasPrefix(key, "header.") {
			secrets = append(secrets, strings.TrimSpace(value))
		}
	}
	return secrets
}

// refusal is a reply that denies access, redirects, or says that there is no such catalog.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return fmt.Sprintf("HTTP %d %s", r.status, r.text) }

// restTransport adds the token, and classifies replies by their status, which the library drops
// when a proxy answers in HTML. It never sends a request twice.
type restTransport struct {
	client  aws.HTTPClient
	tokens  *tokens
	secrets []string
}

func (t *restTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("snapshots") == string(rest.SnapshotModeRefs) {
		return nil, mistake("the catalog hides older snapshots", "remove snapshot-loading-mode from its overrides")
	}
	token, err := t.tokens.get(request.Context())
	if err != nil {
		return nil, err
	}
	if token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := t.client.Do(request)
	if err != nil || reply.StatusCode < http.StatusMultipleChoices {
		return reply, err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxErrorBody))
	if err = errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	// Servers quote the request's headers, as AWS does when it rejects a signature.
	for _, secret := range append([]string{token, request.Header.Get("X-Amz-Security-Token")}, t.secrets...) {
		// A very short value is a flag, and replacing it would garble the reply.
		if len(secret) > len("false") {
			body = bytes.ReplaceAll(body, []byte(secret), []byte("REDACTED"))
		}
	}
	if err := t.classify(request, reply, string(body)); err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	reply.ContentLength = int64(len(body))
	return reply, nil
}

// classify returns nil for the replies that are left to the library.
func (t *restTransport) classify(request *http.Request, reply *http.Response, body string) error {
	status := reply.StatusCode
	refused := &refusal{status, strings.Join(strings.Fields(body[:min(len(body), maxQuoted)]), " ")}
	switch {
	case status == http.StatusTooManyRequests,
		(status == http.StatusBadRequest || status == http.StatusServiceUnavailable) && throttleWords.MatchString(reply.Header.Get("X-Amzn-Errortype")+body):
		return fmt.Errorf("%w (HTTP %d)", errThrottled, status)
	case status == http.StatusUnauthorized, status == statusTokenExpired:
		if t.tokens.flow != nil {
			t.tokens.issued.Store(nil)
			return fmt.Errorf("%w: %w", errStaleToken, refused)
		}
		return refused
	// The library would follow a redirect to any host, token and all.
	case status == http.StatusForbidden, status < http.StatusBadRequest:
		return refused
	case status == http.StatusNotFound && strings.HasSuffix(request.URL.Path, "/v1/config"):
		return &fault.Mistake{Problem: "there is no such catalog", Remedy: "check iceberg.catalog.uri and iceberg.catalog.warehouse", Cause: refused}
	}
	return nil
}

// tokens gives a REST catalog's bearer token: none, a fixed one, or one from OAuth's client credentials flow.
// The library's own flow ignores the caller's context, keeps a token that was refused, and quotes the server's reply.
type tokens struct {
	fixed  string
	flow   *clientcredentials.Config
	client aws.HTTPClient
	issued atomic.Pointer[oauth2.Token]
}

func newTokens(opts Options) *tokens {
	// A secret that comes from a file often ends in a line break.
	t := &tokens{fixed: strings.TrimSpace(opts.Properties[keyToken]), client: opts.AWS.HTTPClient}
	if opts.Properties[keyCredential] == "" {
		return t
	}
	t.flow = &clientcredentials.Config{
		TokenURL:       cmp.Or(opts.Properties[keyTokenURI], opts.URI+"/v1/oauth/tokens"),
		Scopes:         []string{cmp.Or(opts.Properties["scope"], "catalog")},
		AuthStyle:      oauth2.AuthStyleInParams,
		EndpointParams: url.Values{},
	}
	t.flow.ClientID, t.flow.ClientSecret = splitCredential(opts.Properties[keyCredential])
	for _, key := range []string{"audience", "resource"} {
		if value := opts.Properties[key]; value != "" {
			t.flow.EndpointParams.Set(key, value)
		}
	}
	return t
}

func splitCredential(credential string) (id, secret string) {
	id, secret, found := strings.Cut(strings.TrimSpace(credential), ":")
	if !found {
		return "", id
	}
	return id, secret
}

func (t *tokens) get(ctx context.Context) (string, error) {
	if t.flow == nil {
		return t.fixed, nil
	}
	if token := t.issued.Load(); token.Valid() {
		return token.AccessToken, nil
	}
	token, err := t.flow.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: t}))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the reply may quote the secret.
		problem := strings.TrimSpace(fmt.Sprintf("the OAuth server answered HTTP %d %s", answer.Response.StatusCode, answer.ErrorCode))
		switch status := answer.Response.StatusCode; {
		case status == http.StatusTooManyRequests:
			return "", fmt.Errorf("%w: %s", errThrottled, problem)
		case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout:
			return "", errors.New(problem)
		}
		return "", mistake(problem, "check credential, scope and oauth2-server-uri in iceberg.catalog.properties")
	}
	if err != nil {
		return "", fmt.Errorf("get an OAuth token: %w", err)
	}
	t.issued.Store(token)
	return token.AccessToken, nil
}

// RoundTrip carries the requests for tokens.
func (t *tokens) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.client.Do(request)
}
