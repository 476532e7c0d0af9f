package awsclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
	"go.uber.org/zap"

	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
)

const (
	// idleConnections covers a poll and a renewal for each of some hundred shards. The SDK keeps 10,
	// and would pay for a TLS handshake on most calls.
	idleConnections = 256
	// credentialTimeout ends a request for credentials. The SDK's cache detaches that request from
	// every context and makes all callers share it, so one hung connection would stall the loader for good.
	credentialTimeout = 5 * time.Second
	// startTimeout is how long a source of credentials may fail at start, as an agent does on a new node.
	startTimeout = 30 * time.Second
)

// Load resolves the region and credentials through the SDK's usual chain, instance metadata
// included. It waits out a short outage of their source. Lacking either is a Mistake.
func Load(ctx context.Context, log *zap.Logger) (aws.Config, error) {
	return load(ctx, log, newHTTPClient())
}

func newHTTPClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTimeout(credentialTimeout).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns = 3 * idleConnections
		t.MaxIdleConnsPerHost = idleConnections
		// An HTTP/2 stream buffers 4 MiB by default, which every waiting shard would fill.
		t.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, SendPingTimeout: 30 * time.Second}
	})
}

func load(ctx context.Context, log *zap.Logger, client *awshttp.BuildableClient) (aws.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	options := []func(*config.LoadOptions) error{
		config.WithLogger(sdkLogger(log.Named("aws"))), config.WithHTTPClient(client), config.WithRetryer(retryer(3, 200*time.Millisecond)),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
	}
	cfg, err := loadConfig(ctx, options...)
	if err == nil && cfg.Region == "" {
		var found *imds.GetRegionOutput
		if err := waitOut(ctx, log, isBusy, func() (err error) {
			found, err = imds.NewFromConfig(cfg).GetRegion(ctx, nil)
			return err
		}); err != nil {
			return cfg, &fault.Mistake{Problem: "no AWS region was found", Remedy: "set AWS_REGION", Cause: err}
		}
		// Load again, since a web identity's STS client has already copied the empty region.
		cfg, err = loadConfig(ctx, append(options, config.WithRegion(found.Region))...)
	}
	if err != nil {
		return cfg, &fault.Mistake{Problem: "the AWS settings cannot be loaded", Remedy: "check AWS_PROFILE and the other AWS_* variables", Cause: err}
	}
	// The sources of credentials have their clients by now. Uploads and subscriptions need longer.
	cfg.HTTPClient = cfg.HTTPClient.(*awshttp.BuildableClient).WithTimeout(0)
	return cfg, awaitCredentials(ctx, log, cfg.Credentials)
}

func awaitCredentials(ctx context.Context, log *zap.Logger, provider aws.CredentialsProvider) error {
	// Instance metadata is the chain's last resort, so its silence means that nothing was set up.
	source, _ := provider.(aws.CredentialProviderSource)
	configured := source != nil && !slices.Equal(source.ProviderSources(), []aws.CredentialSource{aws.CredentialSourceIMDS})
	isTransient := isBusy
	if configured {
		isTransient = isOutage
	}
	err := waitOut(ctx, log, isTransient, func() error {
		_, err := provider.Retrieve(ctx)
		return err
	})
	switch {
	case err == nil:
		return nil
	case isTransient(err):
		return fmt.Errorf("the source of AWS credentials is still failing (%s); check that STS, the container's credential endpoint "+
			"or instance metadata can be reached", fault.Brief(err))
	case configured:
		return &fault.Mistake{Problem: "the AWS credentials cannot be obtained", Remedy: "check the role and its trust policy, the token file, or AWS_PROFILE", Cause: err}
	}
	return &fault.Mistake{
		Problem: "no AWS credentials were found",
		Remedy:  "give the task or pod a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
		Cause:   err,
	}
}

// waitOut repeats try for as long as its failure is transient and ctx lasts.
func waitOut(ctx context.Context, log *zap.Logger, isTransient func(error) bool, try func() error) error {
	backoff := retry.Backoff{Min: 250 * time.Millisecond, Max: 3 * time.Second}
	var outcome error
	// Do's own error would add ctx's, which isOutage would take for the source's.
	_ = backoff.Do(ctx, func() error {
		err := try()
		// An attempt that ctx cut short says less than the one before.
		if err == nil || outcome == nil || ctx.Err() == nil {
			outcome = err
		}
		if err != nil && !isTransient(err) {
			return retry.Final(err)
		}
		return err
	}, func(err error) {
		log.Warn("cannot get the AWS region or credentials yet; trying again", zap.String("error", fault.Brief(err)))
	})
	return outcome
}

// isBusy reports whether a server answered that it cannot serve just now.
func isBusy(err error) bool {
	var reply interface{ HTTPStatusCode() int }
	return errors.As(err, &reply) && (reply.HTTPStatusCode() >= http.StatusInternalServerError || reply.HTTPStatusCode() == http.StatusTooManyRequests)
}

func isOutage(err error) bool {
	return isBusy(err) || errors.Is(err, context.DeadlineExceeded) || HasCode(err, "IDPCommunicationError") ||
		awsretry.IsErrorRetryables(awsretry.DefaultRetryables).IsErrorRetryable(err).Bool()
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

// Endpoint is the URL that the environment or the profile gives for a service, or "" for AWS's own.
// The service is named as in the SDK, such as "SSO OIDC". As there, a variable wins over the profile,
// and in each a service's own URL wins over the general one.
func Endpoint(cfg aws.Config, service string) string {
	type source interface {
		GetServiceBaseEndpoint(ctx context.Context, service string) (url string, found bool, err error)
	}
	// These calls only look at what has been loaded.
	ctx := context.Background()
	if ignored, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, cfg.ConfigSources); ignored {
		return ""
	}
	for _, candidate := range cfg.ConfigSources {
		if s, ok := candidate.(source); ok {
			if url, found, _ := s.GetServiceBaseEndpoint(ctx, service); found {
				return url
			}
		}
		if environment, ok := candidate.(config.EnvConfig); ok && environment.BaseEndpoint != "" {
			break
		}
	}
	return aws.ToString(cfg.BaseEndpoint)
}

// loadConfig has the clients inside credential providers, such as STS's, honour Endpoint. The SDK makes them
// before it reads the general endpoint, and a resolver is the only setting that reaches them all.
//
//nolint:staticcheck // the resolver is deprecated for options that those clients never see
func loadConfig(ctx context.Context, options ...func(*config.LoadOptions) error) (aws.Config, error) {
	// The resolver is first called when credentials are fetched, and by then loaded is filled.
	var loaded aws.Config
	var err error
	resolver := aws.EndpointResolverWithOptionsFunc(func(service, region string, _ ...any) (aws.Endpoint, error) {
		url := Endpoint(loaded, service)
		if url == "" {
			return aws.Endpoint{}, &aws.EndpointNotFoundError{}
		}
		return aws.Endpoint{URL: url, SigningRegion: region, Source: aws.EndpointSourceCustom}, nil
	})
	loaded, err = config.LoadDefaultConfig(ctx, append(options, config.WithEndpointResolverWithOptions(resolver))...)
	// Clients that are made from here on find their endpoints themselves.
	loaded.EndpointResolverWithOptions = nil
	return loaded, err
}
