package awsclient

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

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
