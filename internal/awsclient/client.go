// Package awsclient sets up the AWS SDK and explains its errors.
package awsclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"go.uber.org/zap"
)

// idleConnections covers a poll and a renewal for each of some hundred shards. The SDK keeps 10,
// and would pay for a TLS handshake on most calls.
const idleConnections = 256

// Load resolves the region and credentials through the SDK's usual chain, instance metadata
// included. Lacking either is a Mistake.
func Load(ctx context.Context, log *zap.Logger) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithLogger(sdkLogger(log.Named("aws"))),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConns, t.MaxIdleConnsPerHost = 3*idleConnections, idleConnections
			// An HTTP/2 stream buffers 4 MiB by default, which every waiting shard would fill.
			t.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, SendPingTimeout: 30 * time.Second}
		})),
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err == nil && cfg.Region == "" {
		var found *imds.GetRegionOutput
		if found, err = imds.NewFromConfig(cfg).GetRegion(ctx, nil); err != nil {
			return cfg, &Mistake{"no AWS region was found", "set AWS_REGION", err}
		}
		// Load again, since a web identity's STS client has already copied the empty region.
		cfg, err = config.LoadDefaultConfig(ctx, append(options, config.WithRegion(found.Region))...)
	}
	if err != nil {
		return cfg, &Mistake{"the AWS settings cannot be loaded", "check AWS_PROFILE and the other AWS_* variables", err}
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return cfg, &Mistake{
			"no AWS credentials were found",
			"give the task or pod a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err,
		}
	}
	return cfg, nil
}

func sdkLogger(log *zap.Logger) logging.Logger {
	return logging.LoggerFunc(func(class logging.Classification, format string, args ...any) {
		level := zap.DebugLevel
		if class == logging.Warn {
			level = zap.WarnLevel
		}
		log.Log(level, fmt.Sprintf(format, args...))
	})
}

// Tuning is how one service is called.
type Tuning struct {
	// Endpoint replaces the SDK's choice, AWS_ENDPOINT_URL_* included, unless it is empty.
	Endpoint string
	// Attempts counts the first one too.
	Attempts int
	// AttemptTimeout is 0 for none. It does not cover a subscription, which outlives its call.
	AttemptTimeout time.Duration
	// AttemptFailed, if set, hears of each failed attempt, with the SDK's name for the service.
	AttemptFailed func(service string, err error)
}

// Kinesis returns a client tuned by t.
func Kinesis(cfg aws.Config, t Tuning) *kinesis.Client {
	return kinesis.NewFromConfig(t.apply(cfg), func(o *kinesis.Options) { o.BaseEndpoint = t.endpoint(o.BaseEndpoint) })
}

// DynamoDB returns a client tuned by t.
func DynamoDB(cfg aws.Config, t Tuning) *dynamodb.Client {
	return dynamodb.NewFromConfig(t.apply(cfg), func(o *dynamodb.Options) { o.BaseEndpoint = t.endpoint(o.BaseEndpoint) })
}

// S3 returns a client tuned by t, and then by options.
func S3(cfg aws.Config, t Tuning, options func(*s3.Options)) *s3.Client {
	return s3.NewFromConfig(t.apply(cfg), func(o *s3.Options) { o.BaseEndpoint = t.endpoint(o.BaseEndpoint) }, options)
}

func (t Tuning) endpoint(chosen *string) *string {
	if t.Endpoint == "" {
		return chosen
	}
	return &t.Endpoint
}

func (t Tuning) apply(cfg aws.Config) aws.Config {
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.MaxBackoff = t.Attempts, time.Second
			// The SDK's retry quota would run dry in an outage and hide the service's own error.
			o.RateLimiter = ratelimit.None
		})
	}
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), func(stack *middleware.Stack) error {
		// The last finalize step lies inside the SDK's retry loop.
		return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("WatchAttempt", t.watchAttempt), middleware.After)
	})
	return cfg
}

func (t Tuning) watchAttempt(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
	middleware.FinalizeOutput, middleware.Metadata, error,
) {
	attempt := ctx
	if t.AttemptTimeout > 0 && middleware.GetOperationName(ctx) != "SubscribeToShard" {
		var cancel context.CancelFunc
		attempt, cancel = context.WithTimeout(ctx, t.AttemptTimeout)
		defer cancel()
	}
	out, metadata, err := next.HandleFinalize(attempt, in)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return out, metadata, err
	}
	if attempt.Err() != nil && ctx.Err() == nil {
		// The SDK retries a timeout, but not an ended context.
		err = fmt.Errorf("no answer within %s: %w", t.AttemptTimeout, os.ErrDeadlineExceeded)
	}
	// A failed condition and a refused probe are answers that we ask for.
	if t.AttemptFailed != nil && !HasCode(err, "ConditionalCheckFailedException", "BadDigest") {
		t.AttemptFailed(awsmiddleware.GetServiceID(ctx), err)
	}
	return out, metadata, err
}
