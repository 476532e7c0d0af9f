package kcl

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"go.uber.org/zap"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
)

// consumer is the stream's fan-out registration, which the whole fleet shares and nobody removes.
// The library could register it, but its retries cannot be cancelled.
type consumer struct {
	client  *kinesis.Client
	options Options
	turn    chan struct{} // one shard looks the consumer up for all
	known   atomic.Pointer[string]
}

func newConsumer(client *kinesis.Client, options Options) *consumer {
	return &consumer{client: client, options: options, turn: make(chan struct{}, 1)}
}

// forget makes the next reader look again, for when the consumer or its stream was deleted.
func (c *consumer) forget() { c.known.Store(nil) }

// arn registers the consumer if need be, and waits until it is active.
func (c *consumer) arn(ctx context.Context) (string, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if arn := c.known.Load(); arn != nil {
		return *arn, nil
	}

	summary, err := describeStream(ctx, c.client, c.options.StreamName)
	if err != nil {
		return "", err
	}
	streamARN, name := summary.StreamDescriptionSummary.StreamARN, &c.options.FanOutConsumer
	subject := fmt.Sprintf("consumer %q of stream %q", *name, c.options.StreamName)
	for {
		out, err := c.client.DescribeStreamConsumer(ctx, &kinesis.DescribeStreamConsumerInput{StreamARN: streamARN, ConsumerName: name})
		if err == nil && out.ConsumerDescription == nil {
			err = errIncomplete
		}
		switch {
		case awsclient.HasCode(err, "ResourceNotFoundException"):
			_, err = c.client.RegisterStreamConsumer(ctx, &kinesis.RegisterStreamConsumerInput{StreamARN: streamARN, ConsumerName: name})
			// In use means that another worker was first.
			if err != nil && !awsclient.HasCode(err, "ResourceInUseException") {
				return "", awsclient.Explain(err, "kinesis:RegisterStreamConsumer", subject)
			}
			c.options.Log.Info("registering the fan-out consumer", zap.String("consumer", *name))
		case err != nil:
			return "", awsclient.Explain(err, "kinesis:DescribeStreamConsumer", subject)
		case out.ConsumerDescription.ConsumerStatus == types.ConsumerStatusActive:
			c.known.Store(out.ConsumerDescription.ConsumerARN)
			return aws.ToString(out.ConsumerDescription.ConsumerARN), nil
		}
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return "", err
		}
	}
}

// Prepare registers the fan-out consumer, so that a missing permission shows before any lease is taken.
func (s *Source) Prepare(ctx context.Context) error {
	if s.options.FanOutConsumer == "" {
		return nil
	}
	_, err := s.consumer.arn(ctx)
	return err
}
