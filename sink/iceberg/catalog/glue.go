package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	iceglue "github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go/middleware"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/columns"
)

func (c *Catalog) connectGlue() (*connection, error) {
	cfg := c.opts.AWS
	cfg.Region = cmp.Or(c.opts.Properties[iceglue.Region], cfg.Region)
	if endpoint := cmp.Or(c.opts.URI, c.opts.Properties[iceglue.Endpoint]); endpoint != "" {
		// Drop the SDK's sources of settings, or it would prefer AWS_ENDPOINT_URL_GLUE to this endpoint.
		cfg.ConfigSources = nil
		cfg.BaseEndpoint = &endpoint
	}
	// An update that is sent again after a lost reply is answered with a conflict, although it was applied.
	cfg = awsclient.OneAttempt(cfg)
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("AdjustTable", adjustTable), middleware.Before)
	})
	properties := maps.Clone(c.opts.Properties)
	properties["warehouse"] = c.opts.Warehouse
	opened, err := iceglue.NewCatalog(iceglue.WithAwsConfig(cfg), iceglue.WithAwsProperties(properties))
	if err != nil {
		return nil, err
	}
	return &connection{opened, opened.Close}, nil
}

// adjustTable corrects the table that the library is about to send to Glue.
func adjustTable(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error,
) {
	call := ctx.Value(callStateKey{}).(*callState)
	switch request := in.Parameters.(type) {
	case *glue.CreateTableInput:
		fitToGlue(request.TableInput)
	case *glue.UpdateTableInput:
		// The library updates only the table that the same commit has read.
		keepGlueEdits(request.TableInput, call.glueTable)
		fitToGlue(request.TableInput)
	}
	out, metadata, err := next.HandleInitialize(ctx, in)
	if reply, isTable := out.Result.(*glue.GetTableOutput); isTable {
		call.glueTable = reply.Table
	}
	return out, metadata, err
}

// A Glue table is a pointer to Iceberg's metadata file, with a copy of the columns and properties for
// Glue's own use. The metadata file keeps whatever is cut from that copy.
const (
	// maxGlueBytes bounds the copy. AWS does not publish its limit on a request, which users put at 400 KB.
	maxGlueBytes = 300_000

	// Glue's limits on texts, in UTF-16 code units.
	maxGlueName        = 255
	maxGlueType        = 131_072
	maxGlueComment     = 255
	maxGlueDescription = 2048

	// The parameters that Iceberg gives a column.
	fieldIDParameter      = "iceberg.field.id"
	fieldCurrentParameter = "iceberg.field.current"
)

// growingProperties begin the names of the properties that grow with a table's shards or columns.
// The library would copy them all to Glue, and never remove one.
var growingProperties = []string{PropertyPrefix, "write.metadata.metrics.", "schema.name-mapping."}

// keepGlueEdits carries over what was set in Glue itself, since the library builds the table from Iceberg's metadata alone.
func keepGlueEdits(input *types.TableInput, current *types.Table) {
	input.Description = cmp.Or(input.Description, current.Description)
	input.Owner = current.Owner
	input.Retention = current.Retention
	if current.StorageDescriptor == nil {
		return
	}
	storage := *current.StorageDescriptor
	storage.Location = input.StorageDescriptor.Location
	storage.Columns = input.StorageDescriptor.Columns
	input.StorageDescriptor = &storage

	// The library finds a column's comment by its field id, which the columns of a wide table lack.
	// It also prefers any comment in Iceberg, even the one that the loader gives each typed column.
	comments := map[string]*string{}
	edited := map[string]*string{}
	for _, column := range current.StorageDescriptor.Columns {
		if column.Parameters[fieldIDParameter] == "" {
			comments[aws.ToString(column.Name)] = column.Comment
		}
		if aws.ToString(column.Comment) != "" && !isLoadersComment(column.Comment) {
			edited[aws.ToString(column.Name)] = column.Comment
		}
	}
	for i, column := range storage.Columns {
		name := aws.ToString(column.Name)
		if isLoadersComment(column.Comment) {
			column.Comment = cmp.Or(edited[name], column.Comment)
		}
		storage.Columns[i].Comment = cmp.Or(column.Comment, comments[name])
	}
}

func isLoadersComment(comment *string) bool { return columns.IsOnlySource(aws.ToString(comment)) }

// fitToGlue cuts what would make Glue refuse the table, and with it every commit.
func fitToGlue(input *types.TableInput) {
	maps.DeleteFunc(input.Parameters, func(key, _ string) bool {
		grows := slices.ContainsFunc(growingProperties, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		return grows || !fitsOnLine(key, maxGlueName)
	})
	if input.Description != nil {
		input.Description = new(glueText(*input.Description, maxGlueDescription, "\t\r\n"))
	}
	columns := slices.DeleteFunc(input.StorageDescriptor.Columns, func(column types.Column) bool {
		return !fitsOnLine(aws.ToString(column.Name), maxGlueName) || !fitsOnLine(aws.ToString(column.Type), maxGlueType)
	})
	for i, column := range columns {
		if column.Comment != nil {
			columns[i].Comment = new(glueText(*column.Comment, maxGlueComment, "\t"))
		}
	}
	input.StorageDescriptor.Columns = fitColumns(columns, maxGlueBytes-jsonSize(input.Parameters))
}

// fitColumns shrinks the list of columns to room bytes. It first drops the columns of earlier schemas,
// then each column's parameters and the loader's own comments, and only then columns from the end.
func fitColumns(columns []types.Column, room int) []types.Column {
	if countThatFit(columns, room) == len(columns) {
		return columns
	}
	columns = slices.DeleteFunc(columns, func(column types.Column) bool {
		return column.Parameters[fieldCurrentParameter] == "false"
	})
	if countThatFit(columns, room) == len(columns) {
		return columns
	}
	for i := range columns {
		columns[i].Parameters = nil
		if isLoadersComment(columns[i].Comment) {
			columns[i].Comment = nil
		}
	}
	return columns[:countThatFit(columns, room)]
}

func countThatFit(columns []types.Column, room int) int {
	// sentColumn is a column as the SDK encodes it.
	type sentColumn struct {
		Name, Type *string
		Comment    *string           `json:",omitempty"`
		Parameters map[string]string `json:",omitempty"`
	}
	for i, column := range columns {
		room -= jsonSize(sentColumn{column.Name, column.Type, column.Comment, column.Parameters}) + len(",")
		if room < 0 {
			return i
		}
	}
	return len(columns)
}

func jsonSize(value any) int {
	text, _ := json.Marshal(value) // it holds only strings
	return len(text)
}

func fitsOnLine(text string, limit int) bool { return glueText(text, limit, "\t") == text }

// glueText cuts text to a length, and puts a space for each control character but the allowed ones.
func glueText(text string, limit int, allowed string) string {
	return strings.Map(func(r rune) rune {
		limit -= utf16.RuneLen(r)
		switch {
		case limit < 0:
			return -1
		case r < ' ' && !strings.ContainsRune(allowed, r), r == 0xFFFE, r == 0xFFFF:
			return ' '
		}
		return r
	}, text)
}
