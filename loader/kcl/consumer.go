package kcl

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"go.uber.org/zap"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
)

// consumerARN finds the stream's fan-out consumer, which the whole fleet shares and nobody removes. It registers the
// consumer if need be, and waits until it is active. The library could do that, but its retries cannot be cancelled.
func (s *Source) consumerARN(ctx context.Context) (string, error) {
	if err := s.consumerLock.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer s.consumerLock.Release(1)
	if arn := s.consumer.Load(); arn != nil {
		return *arn, nil
	}

	summary, err := s.describeStream(ctx)
	if err != nil {
		return "", err
	}
	streamARN := aws.ToString(summary.StreamDescriptionSummary.StreamARN)
	name := s.options.FanOutConsumer
	for {
		found, err := FindConsumer(ctx, s.client, streamARN, name, s.options.ConsumerARN)
		switch {
		case err != nil:
			return "", err
		case found == nil:
			input := &kinesis.RegisterStreamConsumerInput{StreamARN: &streamARN, ConsumerName: &name}
			_, err = s.client.RegisterStreamConsumer(ctx, input)
			// In use means that another worker was first.
			if err != nil && !awsclient.HasCode(err, "ResourceInUseException") {
				return "", awsclient.Explain(err, "kinesis:RegisterStreamConsumer", consumerSubject(streamARN, name))
			}
			s.options.Log.Info("registering the fan-out consumer", zap.String("consumer", name))
		case found.ConsumerStatus == types.ConsumerStatusActive:
			s.consumer.Store(found.ConsumerARN)
			return aws.ToString(found.ConsumerARN), nil
		}
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return "", err
		}
	}
}

// FindConsumer looks a stream's consumer up by its ARN or, if that is empty, by its name.
// It returns nil if the name has yet to be registered. An ARN must exist.
func FindConsumer(ctx context.Context, client *kinesis.Client, streamARN, name, consumerARN string) (
	*types.ConsumerDescription, error,
) {
	input := &kinesis.DescribeStreamConsumerInput{StreamARN: &streamARN, ConsumerName: &name}
	subject := consumerSubject(streamARN, name)
	if consumerARN != "" {
		input = &kinesis.DescribeStreamConsumerInput{ConsumerARN: &consumerARN}
		subject = fmt.Sprintf("consumer %q", consumerARN)
		// A subscription names only the consumer, so it would give another stream's records.
		if !strings.HasPrefix(consumerARN, streamARN+"/consumer/") {
			return nil, &fault.Mistake{
				Problem: fmt.Sprintf("%s is not a consumer of %q", subject, streamARN),
				Remedy:  "check input.consumerArn and input.streamName",
			}
		}
	}
	out, err := client.DescribeStreamConsumer(ctx, input)
	missing := awsclient.HasCode(err, "ResourceNotFoundException")
	switch {
	case missing && consumerARN != "":
		return nil, &fault.Mistake{
			Problem: subject + " does not exist",
			Remedy:  "check input.consumerArn, which changes whenever the consumer is registered again",
		}
	case missing:
		return nil, nil
	case err == nil && out.ConsumerDescription == nil:
		err = errIncomplete
	}
	if err != nil {
		return nil, awsclient.Explain(err, "kinesis:DescribeStreamConsumer", subject)
	}
	return out.ConsumerDescription, nil
}

func consumerSubject(streamARN, name string) string {
	return fmt.Sprintf("consumer %q of stream %q", name, path.Base(streamARN))
}

// Prepare registers the fan-out consumer, so that a missing permission shows before any lease is taken.
func (s *Source) Prepare(ctx context.Context) error {
	if s.options.FanOutConsumer == "" {
		return nil
	}
	_, err := s.consumerARN(ctx)
	return err
}
