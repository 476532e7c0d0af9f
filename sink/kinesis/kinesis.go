// Package kinesis sends a batch's bad rows to a Kinesis stream, one row to a record.
package kinesis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	awskinesis "github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/google/uuid"

	"s3-loader/batching"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/badrow"
	"s3-loader/internal/fault"
	"s3-loader/internal/format"
	"s3-loader/internal/retry"
	"s3-loader/sink"
)

const (
	// callTimeout ends a call, the SDK's own retries included, whose connection has hung.
	callTimeout = time.Minute
	// workPerByte makes bad rows fill a batch sooner than a table's rows do, since Kinesis takes them slowly.
	workPerByte = 4
	// keyBytes is the length of a UUID. Partition keys count towards Kinesis's limits.
	keyBytes = 36
	// alwaysFits is a size below which no stream refuses a row.
	alwaysFits = 1_000_000
)

// Client is the part of the SDK's client that the sink uses.
type Client interface {
	PutRecords(context.Context, *awskinesis.PutRecordsInput, ...func(*awskinesis.Options)) (*awskinesis.PutRecordsOutput, error)
	DescribeStreamSummary(context.Context, *awskinesis.DescribeStreamSummaryInput, ...func(*awskinesis.Options)) (
		*awskinesis.DescribeStreamSummaryOutput, error)
}

// Keeper stores a row that is too big for the stream. The S3 sink is one.
type Keeper interface {
	// Keep returns where the row is stored for good. It tells failed of each retry, and fails only when ctx ends.
	Keep(ctx context.Context, row []byte, failed func(error)) (uri string, err error)
}

// InTable is the Keeper for a loader whose bad rows table, of this name, holds every row whole.
// That table must store each batch before the stream does.
type InTable string

// Keep has only to name the table.
func (t InTable) Keep(context.Context, []byte, func(error)) (string, error) {
	return "the Iceberg table " + string(t), nil
}

// Options configure a Sink. All are required.
type Options struct {
	Stream string
	// RecordLimit and ByteLimit bound one PutRecords call. A row beyond ByteLimit goes alone.
	RecordLimit, ByteLimit int
	// A row of MaxRecordSize bytes or more goes to Oversized, and the stream gets a size_violation in its place.
	MaxRecordSize int
	Oversized     Keeper
	Backoff       retry.Backoff
	// Version is the loader's, for size_violation rows.
	Version  string
	Observer sink.Observer
}

// Sink is one stream. It is safe for concurrent use.
type Sink struct {
	client Client
	opts   Options
	rows   badrow.Writer
}

// New returns a sink, and calls nothing yet.
func New(client Client, opts Options) *Sink {
	return &Sink{client: client, opts: opts, rows: badrow.NewWriter(opts.Version, time.Now)}
}

// PartOptions ask for a spool, since Store reads the rows back.
func (s *Sink) PartOptions() batching.PartOptions { return batching.PartOptions{} }

// NewEncoder returns the sink itself, since encoding keeps no state.
func (s *Sink) NewEncoder() sink.Encoder { return s }

// Encode keeps all rows in one object.
func (s *Sink) Encode(doc *format.Doc, _ sink.Schemas) (batching.Item, *badrow.Failure, error) {
	return batching.Item{Group: "rows", Data: doc.Line, Work: workPerByte * int64(len(doc.Line))}, nil, nil
}

// Stage has nothing to do, since a row can be read as soon as it is sent.
func (s *Sink) Stage(context.Context, *batching.Part) error { return nil }

// Store holds one call's worth of rows at a time. Rows keep no order, and a call whose reply is lost repeats its rows.
func (s *Sink) Store(ctx context.Context, part *batching.Part) error {
	out := sender{Sink: s}
	for _, object := range part.Objects {
		err := object.Each(func(_ int, row []byte) error { return out.add(ctx, bytes.Clone(row)) })
		if err != nil {
			return err
		}
	}
	if err := out.flush(ctx); err != nil {
		return err
	}
	if out.receipt.Records > 0 {
		s.opts.Observer.Stored(out.receipt)
	}
	return nil
}

// Check makes one attempt to find the stream, and writes nothing. What retrying cannot mend is a fault.Mistake.
func (s *Sink) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.client.DescribeStreamSummary(ctx, &awskinesis.DescribeStreamSummaryInput{StreamName: &s.opts.Stream})
	if !awsclient.HasCode(err, "AccessDeniedException") {
		return s.explain(err, "kinesis:DescribeStreamSummary")
	}
	// A role may be allowed only to put. A dry run is not the first choice, because emulators ignore the flag and store the row.
	_, err = s.client.PutRecords(ctx, &awskinesis.PutRecordsInput{
		StreamName: &s.opts.Stream,
		DryRun:     new(true),
		Records:    []types.PutRecordsRequestEntry{{Data: []byte("{}"), PartitionKey: new("check")}},
	})
	if awsclient.HasCode(err, "DryRunOperationException") {
		return nil
	}
	return s.explain(err, "kinesis:PutRecords")
}

func (s *Sink) explain(err error, action string) error {
	if awsclient.HasCode(err, "ResourceNotFoundException") {
		return &fault.Mistake{
			Problem: "the bad rows stream " + s.opts.Stream + " was not found",
			Remedy:  "create it, or correct output.bad.streamName or the region",
			Cause:   err,
		}
	}
	return awsclient.Explain(err, action, "stream "+s.opts.Stream)
}

// sender gathers the rows of one call of Store into requests.
type sender struct {
	*Sink
	pending      [][]byte
	pendingBytes int
	receipt      sink.Receipt
}

func (s *sender) add(ctx context.Context, row []byte) error {
	if len(row) >= s.opts.MaxRecordSize {
		standIn, err := s.replaceOversized(ctx, row, s.opts.MaxRecordSize)
		if err != nil {
			return err
		}
		row = standIn
	}
	if len(s.pending) == s.opts.RecordLimit || s.pendingBytes+len(row)+keyBytes > s.opts.ByteLimit {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	s.pending = append(s.pending, row)
	s.pendingBytes += len(row) + keyBytes
	return nil
}

// replaceOversized stores a row elsewhere, and only then returns the size_violation that points to it.
func (s *sender) replaceOversized(ctx context.Context, row []byte, limit int) ([]byte, error) {
	uri, err := s.opts.Oversized.Keep(ctx, row, s.opts.Observer.Failed)
	if err != nil {
		return nil, err
	}
	return s.rows.Oversized(row, limit, uri), nil
}

func (s *sender) flush(ctx context.Context) error {
	rows := s.pending
	if len(rows) == 0 {
		return nil
	}
	s.pending, s.pendingBytes = nil, 0
	return s.send(ctx, rows)
}

// send returns nil once the stream has every row, or a stand-in for one that it will never take.
func (s *sender) send(ctx context.Context, rows [][]byte) error {
	err := s.opts.Backoff.Do(ctx, func() (err error) {
		rows, err = s.put(ctx, rows)
		if isRefusal(err) && (len(rows) > 1 || len(rows[0]) >= alwaysFits) {
			return nil
		}
		// A refusal's message can quote the request, and so a record.
		if answer, ok := errors.AsType[smithy.APIError](err); ok && isRefusal(err) {
			err = &smithy.GenericAPIError{Code: answer.ErrorCode()}
		}
		return s.explain(err, "kinesis:PutRecords")
	}, s.opts.Observer.Failed)

	// Rows that are left were refused. Kinesis refuses a whole request, so halving finds the row at fault.
	switch {
	case err != nil || len(rows) == 0:
		return err
	case len(rows) > 1:
		if err := s.send(ctx, rows[:len(rows)/2]); err != nil {
			return err
		}
		return s.send(ctx, rows[len(rows)/2:])
	}
	standIn, err := s.replaceOversized(ctx, rows[0], alwaysFits)
	if err != nil {
		return err
	}
	return s.send(ctx, [][]byte{standIn})
}

// isRefusal reports whether Kinesis objects to the request itself, as it does when a limit was set too high.
func isRefusal(err error) bool {
	reply, replied := errors.AsType[*smithyhttp.ResponseError](err)
	return awsclient.HasCode(err, "ValidationException", "InvalidArgumentException") ||
		replied && reply.HTTPStatusCode() == http.StatusRequestEntityTooLarge
}

// put makes one call, and returns the rows that it did not store.
func (s *sender) put(ctx context.Context, rows [][]byte) (left [][]byte, err error) {
	entries := make([]types.PutRecordsRequestEntry, len(rows))
	for i, row := range rows {
		// A new key for each attempt moves a throttled row to another shard.
		entries[i] = types.PutRecordsRequestEntry{Data: row, PartitionKey: new(uuid.NewString())}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := s.client.PutRecords(ctx, &awskinesis.PutRecordsInput{StreamName: &s.opts.Stream, Records: entries})
	if err != nil {
		return rows, err
	}
	if len(reply.Records) != len(rows) {
		return rows, fmt.Errorf("the reply covers %d of %d rows", len(reply.Records), len(rows))
	}
	var code string
	for i, result := range reply.Records {
		if result.ErrorCode != nil {
			left = append(left, rows[i])
			code = *result.ErrorCode
			continue
		}
		s.receipt.Records++
		s.receipt.Bytes += int64(len(rows[i]))
	}
	switch len(left) {
	case 0:
		return nil, nil
	case len(rows):
		return left, fmt.Errorf("all %d rows failed: %s", len(rows), code)
	}
	return left, fmt.Errorf("%d of %d rows failed: %s; %w", len(left), len(rows), code, sink.ErrPartial)
}
