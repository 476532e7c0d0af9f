// Package awsclient sets up the AWS SDK and explains its errors.
package awsclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"s3-loader/internal/fault"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// Tuning is how one service is called.
type Tuning struct {
	// Endpoint replaces the SDK's choice, AWS_ENDPOINT_URL_* included, unless it is empty.
	Endpoint string
	// Attempts counts the first one too.
	Attempts int
	// AttemptTimeout is 0 for none. It does not cover a subscription, which outlives its call.
	AttemptTimeout time.Duration
	// AttemptFailed, if set, hears of each failed attempt, with the SDK's name for the service.
	// The error must not be logged: it may quote an object's key, and so a record's schema.
	AttemptFailed func(service string, err error)
}

// Kinesis returns a client tuned by t.
func Kinesis(cfg aws.Config, t Tuning) *kinesis.Client {
	return kinesis.NewFromConfig(t.apply(cfg), func(o *kinesis.Options) {
		o.BaseEndpoint = t.endpoint(o.BaseEndpoint)
	})
}

// DynamoDB returns a client tuned by t.
func DynamoDB(cfg aws.Config, t Tuning) *dynamodb.Client {
	return dynamodb.NewFromConfig(t.apply(cfg), func(o *dynamodb.Options) {
		o.BaseEndpoint = t.endpoint(o.BaseEndpoint)
	})
}

// S3 returns a client tuned by t, and then by options.
func S3(cfg aws.Config, t Tuning, options func(*s3.Options)) *s3.Client {
	return s3.NewFromConfig(t.apply(cfg), func(o *s3.Options) {
		o.BaseEndpoint = t.endpoint(o.BaseEndpoint)
	}, options)
}

func (t Tuning) endpoint(chosen *string) *string {
	if t.Endpoint == "" {
		return chosen
	}
	return &t.Endpoint
}

func retryer(attempts int, maxBackoff time.Duration) func() aws.Retryer {
	return func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = attempts
			o.MaxBackoff = maxBackoff
			// The SDK's retry quota would run dry in an outage and hide the service's own error.
			o.RateLimiter = ratelimit.None
		})
	}
}

// WithoutHTTP2 is cfg for large replies. Over HTTP/2, Go copies each through a buffer and another goroutine,
// and acknowledges every few kilobytes.
func WithoutHTTP2(cfg aws.Config) aws.Config {
	if client, isOurs := cfg.HTTPClient.(*awshttp.BuildableClient); isOurs {
		cfg.HTTPClient = client.WithTransportOptions(func(t *http.Transport) {
			t.Protocols = new(http.Protocols)
			t.Protocols.SetHTTP1(true)
			t.TLSClientConfig.NextProtos = nil // the copy of a transport offers what the original did
		})
	}
	return cfg
}

// OneAttempt is cfg for a client of any other service, whose caller does its own retrying.
func OneAttempt(cfg aws.Config) aws.Config {
	cfg = Tuning{}.apply(cfg)
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	return cfg
}

func (t Tuning) apply(cfg aws.Config) aws.Config {
	if cfg.HTTPClient == nil {
		cfg.HTTPClient = awshttp.NewBuildableClient()
	}
	cfg.HTTPClient = plainBodies{cfg.HTTPClient}
	cfg.Retryer = retryer(t.Attempts, time.Second)
	// AWS_MAX_ATTEMPTS would otherwise win over the loader's own settings.
	cfg.RetryMaxAttempts = 0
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
	if t.AttemptFailed != nil && !isExpected(ctx, err) {
		t.AttemptFailed(awsmiddleware.GetServiceID(ctx), err)
	}
	return out, metadata, err
}

type probeKey struct{}

// Probing is for calls that ask what is allowed. AttemptFailed does not hear of the errors that isAnswer picks.
func Probing(ctx context.Context, isAnswer func(error) bool) context.Context {
	return context.WithValue(ctx, probeKey{}, isAnswer)
}

// isExpected reports whether an error is a normal answer: a failed condition, a refused probe,
// or the absence of something that a first start creates.
func isExpected(ctx context.Context, err error) bool {
	if isAnswer, isProbe := ctx.Value(probeKey{}).(func(error) bool); isProbe && isAnswer(err) {
		return true
	}
	operation := middleware.GetOperationName(ctx)
	return HasCode(err, "ConditionalCheckFailedException", "PreconditionFailed", "BadDigest", "DryRunOperationException") ||
		HasCode(err, "ResourceNotFoundException") && (operation == "DescribeTable" || operation == "DescribeStreamConsumer")
}

// plainBodies hides the WriteTo of the SDK's request bodies, which fails once the SDK has closed
// them. After a quick reply net/http can meet that failure, and would cut the connection under the reply.
type plainBodies struct{ next aws.HTTPClient }

func (c plainBodies) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil && request.Body != http.NoBody {
		request = new(*request)
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.next.Do(request)
}

const (
	// roleSession is the longest session that STS allows when one role assumes another.
	roleSession = time.Hour
	// roleRenewal is how long before their end a role's credentials are renewed. It allows for a slow clock.
	roleRenewal = 5 * time.Minute
)

// WithRole returns cfg acting as a role, which it assumes at the first call and whenever that runs out.
// If STS refuses, the call fails with a Mistake that names the setting.
func WithRole(cfg aws.Config, roleARN, setting string) aws.Config {
	client := sts.NewFromConfig(Tuning{Attempts: 3, AttemptTimeout: credentialTimeout}.apply(cfg))
	role := stscreds.NewAssumeRoleProvider(client, roleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = "s3-loader"
		o.Duration = roleSession
	})
	assume := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		credentials, err := role.Retrieve(ctx)
		return credentials, explainRole(err, fmt.Sprintf("role %q (%s)", roleARN, setting))
	})
	cfg.Credentials = aws.NewCredentialsCache(assume, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = roleRenewal })
	return cfg
}

func explainRole(err error, subject string) error {
	_, answered := errors.AsType[smithy.APIError](err)
	if !answered || isOutage(err) {
		return err
	}
	explained := Explain(err, "sts:AssumeRole", subject)
	if fault.IsMistake(explained) && !HasCode(err, "AccessDenied") {
		return explained // the loader's own credentials were refused
	}
	return &fault.Mistake{
		Problem: subject + " cannot be assumed",
		Remedy: "check that it exists, allow sts:AssumeRole on it in the policy of the loader's role, " +
			"and name the loader's role in its trust policy",
		Cause: err,
	}
}
