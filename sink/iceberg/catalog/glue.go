package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"

	iceglue "github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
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
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("AdjustTable", adjustTable), middleware.Before)
	})
	properties := maps.Clone(c.opts.Properties)
	properties["warehouse"] = c.opts.Warehouse
	opened, err := iceglue.NewCatalog(iceglue.WithAwsConfig(cfg), iceglue.WithAwsProperties(properties))
	if err != nil {
		return nil, err
	}
	return &connection{glueBackend{opened}, opened.Close}, nil
}

// glueBackend lets adjustTable compare a commit's update with the table that the same commit has read.
type glueBackend struct{ *iceglue.Catalog }

// currentTableKey holds, in a commit's context, a *types.Table that GetTable fills.
type currentTableKey struct{}

func (b glueBackend) CommitTable(ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	return b.Catalog.CommitTable(context.WithValue(ctx, currentTableKey{}, &types.Table{}), id, requirements, updates)
}

// adjustTable corrects the table that the library is about to send to Glue.
func adjustTable(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error,
) {
	current, committing := ctx.Value(currentTableKey{}).(*types.Table)
	switch request := in.Parameters.(type) {
	case *glue.CreateTableInput:
		fitToGlue(request.TableInput)
	case *glue.UpdateTableInput:
		if committing {
			keepGlueEdits(request.TableInput, current)
		}
		fitToGlue(request.TableInput)
	}
	out, metadata, err := next.HandleInitialize(ctx, in)
	reply, isTable := out.Result.(*glue.GetTableOutput)
	if err == nil && committing && isTable && reply.Table != nil {
		*current = *reply.Table
	}
	return out, metadata, err
}
