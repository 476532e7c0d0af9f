package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	keyToken      = "token"
	keyCredential = "credential"
	keyTokenURI   = "oauth2-server-uri"
)

// errStaleToken means that a new token may be accepted, as after a restart of the server.
var errStaleToken = errors.New("the OAuth token was refused")

// tokens gives a REST catalog's bearer token: none, a fixed one, or one from OAuth's client credentials flow.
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

// forget drops the token, and reports whether another can be had.
func (t *tokens) forget() bool {
	t.issued.Store(nil)
	return t.flow != nil
}

// RoundTrip carries the requests for tokens.
func (t *tokens) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.client.Do(request)
}
