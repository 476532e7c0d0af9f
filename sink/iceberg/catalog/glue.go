package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	iceglue "github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/smithy-go/middleware"
)

func (c *Catalog) connectGlue(context.Context) (*connection, error) {
	cfg := c.opts.AWS
	cfg.Region = cmp.Or(c.opts.Properties[iceglue.Region], cfg.Region)
	if endpoint := cmp.Or(c.opts.URI, c.opts.Properties[iceglue.Endpoint]); endpoint != "" {
		// Without its sources, the SDK cannot prefer AWS_ENDPOINT_URL_GLUE.
		cfg.BaseEndpoint, cfg.ConfigSources = &endpoint, nil
	}
	// An update that is sent again after a lost reply is answered with a conflict, although it was applied.
	cfg.Retryer, cfg.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("OmitLoaderProperties", omitLoaderProperties), middleware.Before)
	})
	properties := maps.Clone(c.opts.Properties)
	properties["warehouse"] = c.opts.Warehouse
	opened, err := iceglue.NewCatalog(iceglue.WithAwsConfig(cfg), iceglue.WithAwsProperties(properties))
	if err != nil {
		return nil, err
	}
	return &connection{opened, opened.Close}, nil
}

// omitLoaderProperties keeps positions out of Glue's parameters. The library copies every table
// property there and removes none, so they would grow with each shard there has ever been.
func omitLoaderProperties(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error,
) {
	if update, ok := in.Parameters.(*glue.UpdateTableInput); ok {
		maps.DeleteFunc(update.TableInput.Parameters, func(key, _ string) bool { return strings.HasPrefix(key, PropertyPrefix) })
	}
	return next.HandleInitialize(ctx, in)
}
