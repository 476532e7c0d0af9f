package kcl

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
)

// maxFirstPolls bounds the search through a quiet shard's empty replies. A record that exists needs only one.
const maxFirstPolls = 8

// FirstFrom gives the sequence number of a shard's first record at or after the given one.
// It gives "" if it finds none, or if the shard never had such a number.
func (s *Source) FirstFrom(ctx context.Context, shardID, sequence string) (string, error) {
	from := stream.Start{After: stream.Position{Sequence: sequence}}
	opened, err := s.client.GetShardIterator(ctx, s.iteratorInput(shardID, startingPosition(from)))
	err = s.explainOpen(err, "kinesis:GetShardIterator", shardID)
	if errors.Is(err, stream.ErrPositionRejected) || errors.Is(err, stream.ErrShardMissing) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if opened.ShardIterator == nil {
		return "", errIncomplete
	}

	iterator := opened.ShardIterator
	for range maxFirstPolls {
		out, err := s.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator, Limit: aws.Int32(1)})
		if err != nil {
			return "", awsclient.Explain(err, "kinesis:GetRecords", s.subject(shardID))
		}
		if len(out.Records) > 0 {
			return aws.ToString(out.Records[0].SequenceNumber), nil
		}
		if out.MillisBehindLatest == nil {
			return "", errIncomplete
		}
		iterator = out.NextShardIterator
		if iterator == nil || *out.MillisBehindLatest == 0 {
			break
		}
		if err := retry.Sleep(ctx, minPollInterval); err != nil {
			return "", err
		}
	}
	return "", nil
}
