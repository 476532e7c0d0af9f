package kcl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

// Describe returns the stream's identity and every shard still in retention.
func (s *Source) Describe(ctx context.Context) (stream.Description, error) {
	began := time.Now()
	out, err := s.describeStream(ctx)
	if err != nil {
		return stream.Description{}, err
	}
	summary := out.StreamDescriptionSummary
	description := stream.Description{
		Identity: stream.Identity{ARN: aws.ToString(summary.StreamARN), Created: aws.ToTime(summary.StreamCreationTimestamp)},
		At:       began, Retention: time.Duration(aws.ToInt32(summary.RetentionPeriodHours)) * time.Hour,
	}
	s.retentionHours.Store(aws.ToInt32(summary.RetentionPeriodHours))
	if at, found := awsmiddleware.GetServerTime(out.ResultMetadata); found {
		description.At = at
	}

	// A page's token stands for the stream, whose name must then be left out.
	for input := (&kinesis.ListShardsInput{StreamName: &s.options.StreamName}); ; {
		page, err := s.client.ListShards(ctx, input)
		if err == nil && page.Shards == nil && page.NextToken == nil {
			err = errIncomplete
		}
		if err != nil {
			return stream.Description{}, awsclient.Explain(err, "kinesis:ListShards", fmt.Sprintf("stream %q", s.options.StreamName))
		}
		for _, shard := range page.Shards {
			description.Shards = append(description.Shards, shardOf(shard))
		}
		if page.NextToken == nil {
			return description, nil
		}
		input = &kinesis.ListShardsInput{NextToken: page.NextToken}
	}
}

func (s *Source) describeStream(ctx context.Context) (*kinesis.DescribeStreamSummaryOutput, error) {
	name := s.options.StreamName
	out, err := s.client.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: &name})
	switch {
	case awsclient.HasCode(err, "ResourceNotFoundException"):
		return nil, &fault.Mistake{
			Problem: fmt.Sprintf("stream %q does not exist in %s", name, s.client.Options().Region),
			Remedy:  "check input.streamName, the region and the account",
		}
	case err == nil && out.StreamDescriptionSummary == nil:
		err = errIncomplete
	}
	if err != nil {
		return nil, awsclient.Explain(err, "kinesis:DescribeStreamSummary", fmt.Sprintf("stream %q", name))
	}
	if status := out.StreamDescriptionSummary.StreamStatus; status == types.StreamStatusCreating || status == types.StreamStatusDeleting {
		return nil, fmt.Errorf("stream %q is %s", name, status)
	}
	return out, nil
}

func shardOf(shard types.Shard) stream.Shard {
	entry := stream.Shard{
		ID:     aws.ToString(shard.ShardId),
		Closed: shard.SequenceNumberRange != nil && shard.SequenceNumberRange.EndingSequenceNumber != nil,
	}
	if keys := shard.HashKeyRange; keys != nil {
		entry.StartingHashKey = aws.ToString(keys.StartingHashKey)
		entry.EndingHashKey = aws.ToString(keys.EndingHashKey)
	}
	for _, parent := range []*string{shard.ParentShardId, shard.AdjacentParentShardId} {
		if aws.ToString(parent) != "" {
			entry.Parents = append(entry.Parents, *parent)
		}
	}
	return entry
}

// Probe returns stream.ErrPositionRejected if the position is not one of this shard's.
func (s *Source) Probe(ctx context.Context, shardID string, position stream.Position) error {
	_, err := s.client.GetShardIterator(ctx, s.iteratorInput(shardID, startingPosition(stream.Start{After: position})))
	return s.explainOpen(err, "kinesis:GetShardIterator", shardID)
}

func (s *Source) iteratorInput(shardID string, position *types.StartingPosition) *kinesis.GetShardIteratorInput {
	return &kinesis.GetShardIteratorInput{
		StreamName: &s.options.StreamName, ShardId: &shardID,
		ShardIteratorType: position.Type, StartingSequenceNumber: position.SequenceNumber, Timestamp: position.Timestamp,
	}
}

// explainOpen classifies the failure of a call that opens a shard at a position.
func (s *Source) explainOpen(err error, action, shardID string) error {
	switch {
	case awsclient.HasCode(err, "ResourceNotFoundException"):
		err = fmt.Errorf("%w: %w", stream.ErrShardMissing, err)
	case awsclient.HasCode(err, "InvalidArgumentException") && strings.Contains(strings.ToLower(fault.Brief(err)), "sequence"):
		err = fmt.Errorf("%w: %w", stream.ErrPositionRejected, err)
	}
	return awsclient.Explain(err, action, s.subject(shardID))
}

func (s *Source) subject(shardID string) string {
	return fmt.Sprintf("%s of stream %q", shardID, s.options.StreamName)
}

// FirstFrom gives the sequence number of a shard's first record at or after the given one.
// It gives "" if it finds none, or if the shard never had such a number.
func (s *Source) FirstFrom(ctx context.Context, shardID, sequence string) (string, error) {
	position := startingPosition(stream.Start{After: stream.Position{Sequence: sequence}})
	first, _, err := s.findFirst(ctx, shardID, position, 8, minPollInterval)
	switch {
	case errors.Is(err, stream.ErrPositionRejected), errors.Is(err, stream.ErrShardMissing):
		return "", nil
	case first == nil:
		return "", err
	}
	return aws.ToString(first.SequenceNumber), nil
}

// HasExpired reports whether the record at a position has surely left the stream. A failure gives false.
func (s *Source) HasExpired(ctx context.Context, shardID string, position stream.Position) bool {
	if position.IsZero() {
		return false
	}
	first, unsearched, err := s.findFirst(ctx, shardID, startingPosition(stream.Start{After: position}), 4, 0)
	if first == nil {
		return err == nil && unsearched == 0
	}
	return stream.CompareSequences(aws.ToString(first.SequenceNumber), position.Sequence) > 0
}

// Lag is how long the first record after from has waited, or 0 if there is none.
func (s *Source) Lag(ctx context.Context, shardID string, from stream.Start, now time.Time) (time.Duration, error) {
	position := startingPosition(from)
	if position.SequenceNumber != nil {
		position.Type = types.ShardIteratorTypeAfterSequenceNumber
	}
	// Someone is waiting for the answer, so the search is short.
	first, unsearched, err := s.findFirst(ctx, shardID, position, 4, 0)
	if first == nil {
		return unsearched, err
	}
	return max(now.Sub(aws.ToTime(first.ApproximateArrivalTimestamp)), 0), nil
}

// findFirst gives the first record from a position on. A quiet shard gives empty replies, so it makes
// a limited number of polls. Without a record, it gives how far behind the search stopped.
func (s *Source) findFirst(ctx context.Context, shardID string, from *types.StartingPosition, polls int, pause time.Duration) (
	first *types.Record, unsearched time.Duration, err error,
) {
	opened, err := s.client.GetShardIterator(ctx, s.iteratorInput(shardID, from))
	if err != nil {
		return nil, 0, s.explainOpen(err, "kinesis:GetShardIterator", shardID)
	}
	iterator := opened.ShardIterator
	if iterator == nil {
		return nil, 0, errIncomplete
	}
	for range polls {
		out, err := s.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator, Limit: aws.Int32(1)})
		switch {
		case err != nil:
			return nil, 0, awsclient.Explain(err, "kinesis:GetRecords", s.subject(shardID))
		case len(out.Records) > 0:
			return &out.Records[0], 0, nil
		case out.MillisBehindLatest == nil:
			return nil, 0, errIncomplete
		case out.NextShardIterator == nil, *out.MillisBehindLatest == 0:
			return nil, 0, nil
		}
		iterator = out.NextShardIterator
		unsearched = behind(out.MillisBehindLatest)
		if err := retry.Sleep(ctx, pause); err != nil {
			return nil, 0, err
		}
	}
	return nil, unsearched, nil
}
