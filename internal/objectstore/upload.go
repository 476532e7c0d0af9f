package objectstore

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"s3-loader/internal/awsclient"
)

const (
	// MinPartSize is the least that S3 accepts.
	MinPartSize = 5 << 20
	// abortTimeout is short because a stop may be waiting.
	abortTimeout = 3 * time.Second
	// maxAborts bounds the memory and time of one call to AbortUploads.
	maxAborts = 10_000
)

// Put stores the object with one request, which edits may change. The checksum is left to the SDK,
// which adds CRC32 unless AWS_REQUEST_CHECKSUM_CALCULATION says otherwise.
func (o Object) Put(ctx context.Context, body *io.SectionReader, edits ...func(*s3.PutObjectInput)) error {
	opts := &o.store.opts
	return o.call(ctx, "s3:PutObject", body.Size(), func(ctx context.Context) error {
		input := &s3.PutObjectInput{
			// The transport may still be reading for an abandoned attempt, so each gets its own offset.
			Bucket: &o.bucket, Key: &o.key, Body: io.NewSectionReader(body, 0, body.Size()), ContentLength: new(body.Size()),
			ACL: types.ObjectCannedACL(opts.ACL), StorageClass: types.StorageClass(opts.StorageClass),
			ServerSideEncryption: opts.Encryption, SSEKMSKeyId: optional(opts.KMSKeyID),
		}
		for _, edit := range edits {
			edit(input)
		}
		_, err := o.store.client.PutObject(ctx, input)
		return err
	})
}

// Upload is an object of unknown size that is being written. After a failed Write, Close fails too.
// It holds one part in memory, where the SDK's transfer manager would hold three or more.
type Upload struct {
	ctx      context.Context // io.Writer passes none
	object   Object
	partSize int
	pending  []byte
	id       *string
	parts    []types.CompletedPart
	failure  error
	closed   bool
}

// Upload begins an object that goes up with one Put, or in parts once it outgrows partSize.
func (o Object) Upload(ctx context.Context, partSize int) *Upload {
	return &Upload{ctx: ctx, object: o, partSize: partSize}
}

func (u *Upload) Write(p []byte) (n int, err error) {
	if u.closed {
		return 0, fs.ErrClosed
	}
	for n < len(p) && u.failure == nil {
		if len(u.pending) == u.partSize {
			u.failure = u.sendPart()
			continue
		}
		taken := min(len(p)-n, u.partSize-len(u.pending))
		if needed := len(u.pending) + taken; needed > cap(u.pending) {
			u.pending = append(make([]byte, 0, min(2*needed, u.partSize)), u.pending...)
		}
		u.pending = append(u.pending, p[n:n+taken]...)
		n += taken
	}
	return n, u.failure
}

// Close returns nil only once the whole object is stored.
func (u *Upload) Close() error {
	if !u.closed && u.failure == nil {
		u.failure = u.finish()
	}
	if u.failure != nil {
		u.Abort()
	}
	u.closed = true
	u.pending = nil
	return u.failure
}

// Abort discards the object. After Close it does nothing.
func (u *Upload) Abort() {
	if u.closed {
		return
	}
	u.closed = true
	u.pending = nil
	if u.failure == nil {
		u.failure = fs.ErrClosed
	}
	if u.id != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
		defer cancel()
		// Parts that stay behind are invisible, and left to AbortUploads.
		_ = u.object.abort(ctx, u.id)
	}
}

func (u *Upload) finish() error {
	o := u.object
	if u.id == nil {
		return o.Put(u.ctx, io.NewSectionReader(bytes.NewReader(u.pending), 0, int64(len(u.pending))))
	}
	if err := u.sendPart(); err != nil {
		return err
	}
	return o.call(u.ctx, "s3:PutObject", MinPartSize, func(ctx context.Context) error {
		_, err := o.store.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &o.bucket, Key: &o.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
		})
		return err
	})
}

func (u *Upload) sendPart() error {
	o := u.object
	client := o.store.client
	opts := &o.store.opts
	// S3 must be told, when the upload begins, which checksum the SDK will add to each part.
	var checksum types.ChecksumAlgorithm
	if client.Options().RequestChecksumCalculation == aws.RequestChecksumCalculationWhenSupported {
		checksum = types.ChecksumAlgorithmCrc32
	}
	return o.call(u.ctx, "s3:PutObject", int64(len(u.pending)), func(ctx context.Context) error {
		if u.id == nil {
			begun, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
				Bucket: &o.bucket, Key: &o.key, ChecksumAlgorithm: checksum,
				ACL: types.ObjectCannedACL(opts.ACL), StorageClass: types.StorageClass(opts.StorageClass),
				ServerSideEncryption: opts.Encryption, SSEKMSKeyId: optional(opts.KMSKeyID),
			})
			if err != nil {
				return err
			}
			u.id = begun.UploadId
		}
		number := new(int32(len(u.parts) + 1))
		sent, err := client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &o.bucket, Key: &o.key, UploadId: u.id, PartNumber: number, Body: bytes.NewReader(u.pending), ChecksumAlgorithm: checksum,
		})
		if err != nil {
			return err
		}
		u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: sent.ETag, ChecksumCRC32: sent.ChecksumCRC32})
		// The transport may still be reading the old buffer for an attempt that it gave up.
		u.pending = nil
		return nil
	})
}

// AbortUploads aborts the wanted ones among the unfinished uploads under the prefix, and returns how many.
func (o Object) AbortUploads(ctx context.Context, wanted func(key string, began time.Time) bool) (aborted int, _ error) {
	var found []types.MultipartUpload
	pages := s3.NewListMultipartUploadsPaginator(o.store.client, &s3.ListMultipartUploadsInput{Bucket: &o.bucket, Prefix: &o.key})
	for pages.HasMorePages() && len(found) < maxAborts {
		err := o.call(ctx, "s3:ListBucketMultipartUploads", 0, func(ctx context.Context) error {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, upload := range page.Uploads {
				if upload.Initiated != nil && wanted(aws.ToString(upload.Key), *upload.Initiated) {
					found = append(found, upload)
				}
			}
			return nil
		})
		if err != nil {
			return 0, unlessNoUpload(err) // how some stores say that the bucket has never had one
		}
	}
	for _, upload := range found {
		if err := o.store.Object(o.bucket, *upload.Key, o.send).abort(ctx, upload.UploadId); err != nil {
			return aborted, err
		}
		aborted++
	}
	return aborted, nil
}

func (o Object) abort(ctx context.Context, uploadID *string) error {
	return o.call(ctx, "s3:AbortMultipartUpload", 0, func(ctx context.Context) error {
		_, err := o.store.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &o.bucket, Key: &o.key, UploadId: uploadID})
		return unlessNoUpload(err) // another replica or a lifecycle rule came first
	})
}

func unlessNoUpload(err error) error {
	if awsclient.HasCode(err, "NoSuchUpload") {
		return nil
	}
	return err
}
