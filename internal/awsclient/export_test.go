package awsclient

import (
	"context"
	"net"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"
)

// LoadDialling is Load with no proxy, and with dial for every request.
func LoadDialling(ctx context.Context, log *zap.Logger, dial func(context.Context, string, string) (net.Conn, error)) (aws.Config, error) {
	return load(ctx, log, newHTTPClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy = nil
		t.DialContext = dial
		t.DisableKeepAlives = true
	}))
}
