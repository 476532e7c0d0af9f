package kcl

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
)

// address directs each call to a stream that may be in another account or region, where its name alone does not find it.
// Callers write their requests as for a stream in their own account.
type address struct {
	// arn is empty if only the name was given.
	name, arn string
	hasRole   bool
}

// addressed returns a client that applies the options' address to every call.
func addressed(client *kinesis.Client, options Options) *kinesis.Client {
	a := address{name: options.StreamName, hasRole: options.HasRole}
	region := client.Options().Region
	if parsed, err := arn.Parse(options.StreamName); err == nil {
		a.name = strings.TrimPrefix(parsed.Resource, "stream/")
		a.arn = options.StreamName
		region = parsed.Region // the SDK does not go by an ARN's
	}
	if a.arn == "" && !a.hasRole {
		return client
	}
	return kinesis.New(client.Options(), func(o *kinesis.Options) {
		o.Region = region
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Address", a.send), middleware.Before)
		})
	})
}

func (a address) send(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error,
) {
	if a.arn != "" {
		in.Parameters = a.withARN(in.Parameters)
	}
	out, metadata, err := next.HandleInitialize(ctx, in)
	return out, metadata, a.explainDenial(err, middleware.GetOperationName(ctx))
}

// withARN returns a copy of any of the SDK's inputs, with the stream's ARN if the input takes one.
// GetRecords needs it too: the SDK chooses the host of the stream's account by it.
func (a address) withARN(input any) any {
	original := reflect.ValueOf(input).Elem()
	isSet := func(name string) bool {
		field := original.FieldByName(name)
		return field.IsValid() && !field.IsZero()
	}
	// A page's token and a consumer's ARN each stand for the stream, and Kinesis refuses the token beside it.
	if !original.FieldByName("StreamARN").IsValid() || isSet("NextToken") || isSet("ConsumerARN") {
		return input
	}
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	copied.Elem().FieldByName("StreamARN").Set(reflect.ValueOf(&a.arn))
	if isSet("StreamName") {
		copied.Elem().FieldByName("StreamName").Set(reflect.ValueOf(&a.name))
	}
	return copied.Interface()
}

// explainDenial names the policy that must allow the call, which need not be the loader's own.
func (a address) explainDenial(err error, operation string) error {
	if fault.IsMistake(err) || !awsclient.HasCode(err, "AccessDeniedException", "KMSAccessDeniedException") {
		return err
	}
	remedy := "allow it in the policy of the loader's role and, if the stream is in another account, in its resource policy"
	switch {
	case awsclient.HasCode(err, "KMSAccessDeniedException"):
		remedy = "allow kms:Decrypt on the stream's key, in the policy of the role that reads it and in the key's; " +
			"a stream that a resource policy shares needs a customer managed key"
	case a.hasRole:
		remedy = "allow it in the policy of the role in input.roleArn"
	case strings.HasSuffix(operation, "StreamConsumer"), operation == "SubscribeToShard":
		remedy = "allow it in the policy of the loader's role; if the stream is in another account, " +
			"have its owner register and share a consumer, and set input.consumerArn"
	}
	problem := fmt.Sprintf("kinesis:%s on stream %q is denied", operation, a.name)
	return &fault.Mistake{Problem: problem, Remedy: remedy, Cause: err}
}

// Client is for other calls about the stream. It adds the stream's ARN where that is needed.
func (s *Source) Client() *kinesis.Client { return s.client }
