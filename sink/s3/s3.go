// Package s3 stores a batch's objects in S3. It needs no permission but PutObject.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/internal/layout"
	"s3-loader/internal/retry"
	"s3-loader/sink"
)

// parallelUploads is how many objects of one batch go up at once.
const parallelUploads = 16

// An attempt gets baseTimeout, and a second for each minBytesPerSecond. A link that is slower
// still must finish too, so each timeout doubles the allowance, up to maxPatience times.
const (
	baseTimeout       = 30 * time.Second
	minBytesPerSecond = 1 << 20
	maxPatience       = 32
)

// Client is the part of the SDK's client that the sink uses.
type Client interface {
	PutObject(context.Context, *awss3.PutObjectInput, ...func(*awss3.Options)) (*awss3.PutObjectOutput, error)
}

// Content says which objects of a batch a sink stores.
type Content int

// The two kinds of object.
const (
	GoodRecords Content = iota
	BadRows
)

// Options configure a Sink.
type Options struct {
	Content Content
	Layout  *layout.Layout
	// KMSKeyID, StorageClass and ACL are left to the bucket when empty.
	KMSKeyID, StorageClass, ACL string
	// Backoff is the pause between attempts. The zero value runs from 200 ms to 10 s.
	Backoff  retry.Backoff
	Observer sink.Observer
	// Now names the objects. Nil means time.Now.
	Now func() time.Time
}

// Sink is one S3 path. It is safe for concurrent use.
type Sink struct {
	client Client
	opts   Options
	stored atomic.Bool
}

// New returns a sink, and calls nothing yet.
func New(client Client, opts Options) *Sink {
	opts.Backoff = cmp.Or(opts.Backoff, retry.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second})
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Sink{client: client, opts: opts}
}

// Store fulfils sink.Sink.
func (s *Sink) Store(ctx context.Context, batch *batching.Batch) error {
	var uploads errgroup.Group
	uploads.SetLimit(parallelUploads)
	var receipt sink.Receipt
	for _, object := range batch.Objects {
		if object.Group.TablesOnly || object.Group.Bad != (s.opts.Content == BadRows) {
			continue
		}
		receipt.Objects++
		receipt.Records += object.Lines
		receipt.Bytes += object.Size()
		uploads.Go(func() error {
			key := s.opts.Layout.Key(object.Group, s.opts.Now(), uuid.New())
			return s.upload(ctx, key, object.Open(), s.opts.Observer.Failed)
		})
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	if receipt.Objects > 0 {
		s.stored.Store(true)
		s.opts.Observer.Stored(receipt)
	}
	return nil
}

// HasStored reports whether any batch has given the path an object.
func (s *Sink) HasStored() bool { return s.stored.Load() }

// Keep stores one row as an object of its own under _oversized/, and returns its URI.
// It retries until ctx ends, and tells failed, in place of the observer, of each failure.
func (s *Sink) Keep(ctx context.Context, row []byte, failed func(error)) (string, error) {
	key := s.opts.Layout.OversizedKey(s.opts.Now(), uuid.New())
	return "s3://" + s.opts.Layout.Location().Bucket + "/" + key, s.upload(ctx, key, gzipOf(row, []byte("\n")), failed)
}

// upload keeps its key through every retry, so an attempt whose reply was lost leaves no second object.
func (s *Sink) upload(ctx context.Context, key string, body *io.SectionReader, failed func(error)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	allowance := baseTimeout + time.Duration(body.Size()/minBytesPerSecond)*time.Second
	timeout := allowance
	return s.opts.Backoff.Do(ctx, func() error {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, err := s.client.PutObject(attempt, s.request(key, body))
		if errors.Is(attempt.Err(), context.DeadlineExceeded) {
			timeout = min(2*timeout, maxPatience*allowance)
		}
		return s.explain(withoutKey(err, key))
	}, failed)
}

// request leaves the checksum to the SDK, which adds CRC32 unless AWS_REQUEST_CHECKSUM_CALCULATION says otherwise.
func (s *Sink) request(key string, body *io.SectionReader) *awss3.PutObjectInput {
	input := &awss3.PutObjectInput{
		Bucket: new(s.opts.Layout.Location().Bucket),
		Key:    &key,
		// The transport may still be reading for an abandoned attempt, so each gets its own offset.
		Body:          io.NewSectionReader(body, 0, body.Size()),
		ContentLength: new(body.Size()),
		StorageClass:  types.StorageClass(s.opts.StorageClass),
		ACL:           types.ObjectCannedACL(s.opts.ACL),
	}
	if s.opts.KMSKeyID != "" {
		input.ServerSideEncryption, input.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &s.opts.KMSKeyID
	}
	return input
}

func gzipOf(parts ...[]byte) *io.SectionReader {
	// Writes to memory cannot fail.
	var file bytes.Buffer
	writer := gzip.NewWriter(&file)
	for _, part := range parts {
		_, _ = writer.Write(part)
	}
	_ = writer.Close()
	return io.NewSectionReader(bytes.NewReader(file.Bytes()), 0, int64(file.Len()))
}
