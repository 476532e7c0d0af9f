// Package s3 stores a batch's objects in S3. It needs no permission but PutObject, unless each record is to be stored exactly once.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"s3-loader/batching"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/envelope"
	"s3-loader/internal/fault"
	"s3-loader/internal/format"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
	"s3-loader/sink"
)

const (
	// parallelUploads is how many objects of one batch go up at once.
	parallelUploads = 16
	// maxRounds is the most rounds of uploads for a batch. A crowded one uploads more objects at once, so that it fits a drain.
	maxRounds = 100
)

// backoff is the pause between attempts.
var backoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}

// Options configure a Sink.
type Options struct {
	Layout *layout.Layout
	// Fields has one for each of the layout's slots.
	Fields []format.Field
	// PartitionTime is UploadTime when empty.
	PartitionTime PartitionTime
	// Level is from 1 to 9, and 5 when zero. The layout's extension says whether it is gzip's or zstd's.
	Level int
	// Note goes into each object's header, for whoever loads it again.
	Note envelope.Note
	// Storage says where S3 is, and how objects are stored. Leave its Attempts at zero, since the sink retries.
	Storage  objectstore.Options
	Observer sink.Observer

	// The rest is for a path that takes records from leased shards.
	ExactlyOnce ExactlyOnce
	// Fingerprint is as sink.Path gives it.
	Fingerprint string
	// BadRows says that the lines are bad rows, in gzip.
	BadRows bool
	Log     *zap.Logger
}

// Sink is one S3 path, for records or for bad rows. It is safe for concurrent use.
type Sink struct {
	store  *objectstore.Store
	opts   Options
	stored atomic.Bool
	fence  *io.SectionReader

	// intents has an *intentState for the id of each intent that is being settled.
	intents sync.Map

	deciding *semaphore.Weighted // guards the fields below
	// guarantee is nil until the role and the store have been tested.
	guarantee *Guarantee
	// nextTest is when a store that gave the test no answer is asked again.
	nextTest time.Time
}

// New returns a sink, and calls nothing yet.
func New(cloud aws.Config, opts Options) *Sink {
	opts.PartitionTime = cmp.Or(opts.PartitionTime, UploadTime)
	opts.Level = cmp.Or(opts.Level, 5)
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	s := &Sink{store: objectstore.New(cloud, opts.Storage), opts: opts, deciding: semaphore.NewWeighted(1)}
	s.fence = newFence(s.PartOptions())
	return s
}

// PartOptions have the buffer make the files that Store uploads.
func (s *Sink) PartOptions() batching.PartOptions {
	// The encoder, not the buffer, picks the overflow folder's records, so that the choice depends on the Kinesis record alone.
	options := batching.PartOptions{Note: s.opts.Note.GzipExtra(), NoOverflow: true}
	if s.opts.Layout.Extension() == layout.ZstdExtension {
		options.ZstdLevel = s.opts.Level
	} else {
		options.GzipLevel = s.opts.Level
	}
	return options
}

// routesByContent reports whether folders come from records' fields. A record is then only ever in its own folder.
func (s *Sink) routesByContent() bool {
	return len(s.opts.Fields) > 0 || s.opts.PartitionTime == RecordTime
}

// Stage has nothing to do, since an object can be read as soon as it is uploaded.
func (s *Sink) Stage(context.Context, *batching.Part) error { return nil }

// Store uploads each of the part's objects once. For a part with an Intent, it may return a *sink.FencedError.
func (s *Sink) Store(ctx context.Context, part *batching.Part) error {
	intent := newIntent()
	if part.Intent != nil {
		intent = *part.Intent
	}
	var uploads errgroup.Group
	uploads.SetLimit(max(parallelUploads, len(part.Objects)/maxRounds))
	labels := labelsOf(part, intent.ID)
	sizes := make([]int64, len(part.Objects))
	verdicts := make([]sink.Verdict, len(part.Objects))
	for i, object := range part.Objects {
		file := object.OpenWith(labels[i].Field(s.opts.Note.GzipExtra()))
		sizes[i] = file.Size()
		uploads.Go(func() (err error) {
			key := s.keyOf(intent, object.Group)
			if part.Intent == nil {
				verdicts[i] = sink.Stored
				return s.upload(ctx, key, file, s.opts.Observer.Failed)
			}
			failed := s.opts.Observer.Failed
			verdicts[i], _, err = s.putIfFree(ctx, s.objectAt(key, failed), sink.Stored, func() error {
				return s.uploadTo(key, failed, isTaken).Put(ctx, file, ifAbsent)
			})
			return err
		})
	}
	if err := uploads.Wait(); err != nil || len(part.Objects) == 0 {
		return err
	}
	return s.report(part.Objects, sizes, verdicts)
}

// report tells the observer of the objects that landed, and returns any others as an error.
func (s *Sink) report(objects []*batching.Object, sizes []int64, verdicts []sink.Verdict) error {
	var receipt sink.Receipt
	var fenced sink.FencedError
	for i, object := range objects {
		if verdicts[i] != sink.Stored {
			fenced.Objects = append(fenced.Objects, object)
			fenced.MayRepeat = fenced.MayRepeat || verdicts[i] == sink.Unknown
			continue
		}
		s.stored.Store(true)
		receipt.Objects++
		receipt.Records += object.Items
		receipt.Bytes += sizes[i]
		if object.Group == nil {
			receipt.Overflowed += object.Items
		}
	}
	s.opts.Observer.Stored(receipt)
	if len(fenced.Objects) > 0 {
		return &fenced
	}
	return nil
}

// ExampleURI is one that an object of a group could get now.
func (s *Sink) ExampleURI(group any) string {
	return "s3://" + s.opts.Layout.Location().Bucket + "/" + s.keyOf(newIntent(), group)
}

// WithoutPeriod is equal for the groups whose folders differ only in their times.
func WithoutPeriod(group any) any {
	if group == nil {
		return nil
	}
	folder := group.(unique.Handle[layout.Folder]).Value()
	return layout.Folder{Schema: folder.Schema, Values: folder.Values}
}

// HasStored reports whether any batch has given the path an object.
func (s *Sink) HasStored() bool { return s.stored.Load() }

// Keep stores one row as an object of its own under _oversized/, and returns its URI.
// It retries until ctx ends, and tells failed, in place of the observer, of each failure.
func (s *Sink) Keep(ctx context.Context, row []byte, failed func(error)) (string, error) {
	key := s.opts.Layout.OversizedKey(time.Now(), uuid.New())
	return "s3://" + s.opts.Layout.Location().Bucket + "/" + key, s.upload(ctx, key, gzipOf(row, []byte("\n")), failed)
}

// upload keeps its key through every retry, so an attempt whose reply was lost leaves no second object.
func (s *Sink) upload(ctx context.Context, key string, body *io.SectionReader, failed func(error)) error {
	never := func(error) bool { return false }
	return s.uploadTo(key, failed, never).Put(ctx, body)
}

// uploadTo gives an object whose writes are retried after any failure, a denial too, unless isFinal picks it.
func (s *Sink) uploadTo(key string, failed func(error), isFinal func(error) bool) objectstore.Object {
	untilStored := func(ctx context.Context, _ string, request func() error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return backoff.Do(ctx, func() error {
			err := s.explain(s.withoutContents(request(), key))
			if isFinal(err) {
				return retry.Final(err)
			}
			return err
		}, failed)
	}
	return s.store.Object(s.opts.Layout.Location().Bucket, key, untilStored)
}

// kmsAction is the one part of a message that explain reads. A record cannot put it in a key, since colons are escaped there.
var kmsAction = regexp.MustCompile(`kms:[A-Za-z]+`)

// withoutContents takes a key out of an error, since the key may hold values from records.
func (s *Sink) withoutContents(err error, key string) error {
	answer, answered := errors.AsType[smithy.APIError](err)
	if !answered || len(s.opts.Fields) == 0 {
		return objectstore.WithoutKey(err, key)
	}
	// A store may quote any part of a key, in any encoding.
	message := cmp.Or(kmsAction.FindString(answer.ErrorMessage()), "its message is left out, as it may quote a record's field")
	return &smithy.GenericAPIError{Code: answer.ErrorCode(), Message: message}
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

// Well-formed digests that are not those of an empty gzip file.
const (
	wrongMD5   = "AAAAAAAAAAAAAAAAAAAAAA=="
	wrongCRC32 = "AAAAAA=="
)

// Check makes one attempt to write <path>/_check with a wrong digest. S3 compares digests only for a request
// that it would otherwise accept, so BadDigest is a pass that leaves nothing behind. A store that ignores
// digests keeps an empty gzip file. What retrying cannot mend is a fault.Mistake.
func (s *Sink) Check(ctx context.Context) error {
	err := s.checkObject().Put(ctx, gzipOf(), func(input *awss3.PutObjectInput) {
		if strings.HasSuffix(s.opts.Layout.Location().Bucket, "--x-s3") {
			input.ChecksumCRC32 = new(wrongCRC32) // directory buckets refuse Content-MD5
		} else {
			input.ContentMD5 = new(wrongMD5)
		}
	})
	if awsclient.HasCode(err, "BadDigest") {
		return nil
	}
	return s.explain(err)
}

// checkObject is <path>/_check. Its requests are not retried.
func (s *Sink) checkObject() objectstore.Object {
	loc := s.opts.Layout.Location()
	sendOnce := func(_ context.Context, _ string, request func() error) error { return request() }
	return s.store.Object(loc.Bucket, loc.Key(checkName), sendOnce)
}

// explain names the path, and adds the remedy to a failure that is no outage.
func (s *Sink) explain(err error) error {
	loc := s.opts.Layout.Location()
	answer, answered := errors.AsType[smithy.APIError](err)
	mistake := func(problem, remedy string) error {
		return &fault.Mistake{Problem: "cannot write to " + loc.String() + ": " + problem, Remedy: remedy, Cause: err}
	}
	switch {
	case !answered:
	case awsclient.HasCode(err, "NoSuchBucket", "InvalidBucketName"):
		return mistake("there is no such bucket", "create it, or correct the path")
	case awsclient.HasCode(err, "PermanentRedirect", "MovedPermanently", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"):
		return mistake("the bucket is in another region", "use a bucket in the loader's region, or correct AWS_REGION")
	case awsclient.HasCode(err, "AccessControlListNotSupported"):
		return mistake("the bucket takes no ACLs", "remove output.good.acl")
	case awsclient.HasCode(err, "InvalidStorageClass"):
		return mistake("the storage class is refused", "change or remove output.good.storageClass")
	case awsclient.HasCode(err, "KMS.NotFoundException", "KMS.DisabledException", "KMS.KMSInvalidStateException", "KMS.InvalidKeyUsageException"):
		return mistake("the KMS key cannot be used", "set kmsKeyId to an enabled symmetric key in the bucket's region")
	case awsclient.HasCode(err, "KMS.AccessDeniedException"),
		awsclient.HasCode(err, "AccessDenied") && strings.Contains(answer.ErrorMessage(), "kms:"):
		return mistake("the KMS key is denied", "allow kms:GenerateDataKey and kms:Decrypt on it for the loader's role")
	case awsclient.HasCode(err, "AccessDenied") && s.opts.Storage.ACL != "":
		return mistake("access is denied", "allow s3:PutObject and, for output.good.acl, s3:PutObjectAcl in the policy of the loader's role")
	case awsclient.HasCode(err, "InvalidArgument", "InvalidRequest", "NotImplemented", "MethodNotAllowed"):
		return mistake("the request is refused", "check kmsKeyId, storageClass, acl, customEndpoint and pathStyle under output.good")
	}
	return awsclient.Explain(err, "s3:PutObject", loc.String())
}
