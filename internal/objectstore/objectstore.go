// Package objectstore uploads, downloads, lists and removes objects in S3. No request waits for ever.
package objectstore

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"s3-loader/internal/awsclient"
)

// A request gets baseTimeout, plus the time that its bytes take at MinBytesPerSecond. A slower link must finish too,
// so a request that is repeated after a timeout gets twice as long, up to maxTimeoutFactor times the first.
const (
	baseTimeout      = 30 * time.Second
	maxTimeoutFactor = 32
)

// Settings say where S3 is, and how new objects are stored. What is empty is left to the SDK or the bucket.
type Settings struct {
	Endpoint                    string
	PathStyle                   bool
	KMSKeyID, ACL, StorageClass string
	// Encryption is aws:kms if it is empty and there is a KMSKeyID.
	Encryption types.ServerSideEncryption
}

// Options configure a Store.
type Options struct {
	Settings
	// Attempts and AttemptFailed are as in awsclient.Tuning. With no Attempts, the SDK makes one.
	Attempts      int
	AttemptFailed func(service string, err error)
	// MinBytesPerSecond is 1 MiB if it is zero.
	MinBytesPerSecond int64
}

// Store is one S3 endpoint. It is safe for concurrent use.
type Store struct {
	client *s3.Client
	opts   Options
}

// New calls nothing yet.
func New(cfg aws.Config, opts Options) *Store {
	opts.MinBytesPerSecond = cmp.Or(opts.MinBytesPerSecond, 1<<20)
	if opts.Encryption == "" && opts.KMSKeyID != "" {
		opts.Encryption = types.ServerSideEncryptionAwsKms
	}
	tuning := awsclient.Tuning{Endpoint: opts.Endpoint, Attempts: max(opts.Attempts, 1), AttemptFailed: opts.AttemptFailed}
	return &Store{opts: opts, client: awsclient.S3(cfg, tuning, func(o *s3.Options) {
		o.UsePathStyle = opts.PathStyle
		o.DisableLogOutputChecksumValidationSkipped = true
	})}
}

// Sender runs one request, which needs the given IAM action. It may repeat the request after a failure.
// It words the error, since only the caller knows which settings would mend it.
type Sender func(ctx context.Context, action string, request func() error) error

// Object is a key, or the prefix of some.
type Object struct {
	store       *Store
	bucket, key string
	send        Sender
}

// Object names an object whose requests all go through send.
func (s *Store) Object(bucket, key string, send Sender) Object { return Object{s, bucket, key, send} }

func (o Object) timeoutFor(size int64) time.Duration {
	return baseTimeout + time.Duration(size/o.store.opts.MinBytesPerSecond)*time.Second
}

// call sends a request that carries size bytes.
func (o Object) call(ctx context.Context, action string, size int64, request func(context.Context) error) error {
	timeout := o.timeoutFor(size)
	return o.send(ctx, action, func() error {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := request(attempt)
		if errors.Is(attempt.Err(), context.DeadlineExceeded) {
			timeout = min(2*timeout, maxTimeoutFactor*o.timeoutFor(size))
		}
		return err
	})
}

// Info describes one version of an object. Modified is zero if the store does not say.
type Info struct {
	Key, ETag string
	Size      int64
	Modified  time.Time
}

// Stat describes the object as it is now.
func (o Object) Stat(ctx context.Context) (info Info, err error) {
	err = o.call(ctx, "s3:GetObject", 0, func(ctx context.Context) error {
		head, err := o.store.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &o.bucket, Key: &o.key})
		if err == nil {
			info = Info{o.key, aws.ToString(head.ETag), aws.ToInt64(head.ContentLength), aws.ToTime(head.LastModified)}
		}
		return err
	})
	return info, err
}

// StatByReading is Stat by a GET of the first byte, whose error has the store's code. It fails for an object with no bytes.
func (o Object) StatByReading(ctx context.Context) (info Info, err error) {
	err = o.call(ctx, "s3:GetObject", 0, func(ctx context.Context) error {
		reply, err := o.store.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &o.bucket, Key: &o.key, Range: new("bytes=0-0")})
		if err != nil {
			return err
		}
		info = Info{o.key, aws.ToString(reply.ETag), aws.ToInt64(reply.ContentLength), aws.ToTime(reply.LastModified)}
		if _, size, isPart := strings.Cut(aws.ToString(reply.ContentRange), "/"); isPart {
			info.Size, _ = strconv.ParseInt(size, 10, 64) // it is 0 if the store does not say
		}
		return reply.Body.Close()
	})
	return info, err
}

// List yields the objects under the prefix, and stops after an error. A delimiter of "/" leaves out those in its folders.
func (o Object) List(ctx context.Context, delimiter string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		pages := s3.NewListObjectsV2Paginator(o.store.client, &s3.ListObjectsV2Input{Bucket: &o.bucket, Prefix: &o.key, Delimiter: optional(delimiter)})
		for pages.HasMorePages() {
			var page *s3.ListObjectsV2Output
			err := o.call(ctx, "s3:ListBucket", 0, func(ctx context.Context) (err error) {
				page, err = pages.NextPage(ctx)
				return err
			})
			if err != nil {
				yield(Info{}, err)
				return
			}
			for _, item := range page.Contents {
				if !yield(Info{aws.ToString(item.Key), aws.ToString(item.ETag), aws.ToInt64(item.Size), aws.ToTime(item.LastModified)}, nil) {
					return
				}
			}
		}
	}
}

// Remove succeeds if the object is absent.
func (o Object) Remove(ctx context.Context) error {
	return o.call(ctx, "s3:DeleteObject", 0, func(ctx context.Context) error {
		_, err := o.store.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &o.bucket, Key: &o.key})
		return err
	})
}

// WithoutKey rebuilds an error that may quote an object's key, since a key can hold part of a record.
func WithoutKey(err error, key string) error {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return &smithy.GenericAPIError{Code: answer.ErrorCode(), Message: strings.ReplaceAll(answer.ErrorMessage(), key, "...")}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		// A failed request for credentials keeps its address.
		if address, unreadable := url.PathUnescape(request.URL); unreadable != nil || strings.Contains(address, key) {
			return request.Err
		}
	}
	return err
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
