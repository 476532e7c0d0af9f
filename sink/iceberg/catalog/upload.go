package catalog

import (
	"bytes"
	"context"
	"io/fs"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// partSize is the least that S3 accepts, and the most that an upload holds in memory.
	partSize = 5 << 20
	// abortTimeout is short because a stop may be waiting.
	abortTimeout = 3 * time.Second
)

// upload writes an object with one PutObject. A data file goes in parts once it outgrows partSize.
type upload struct {
	ctx context.Context
	object
	pending []byte
	id      *string
	parts   []types.CompletedPart
	failure error
	closed  bool
}

func (u *upload) Write(p []byte) (n int, err error) {
	if u.closed {
		return 0, fs.ErrClosed
	}
	if u.isMetadata() {
		u.pending = append(u.pending, p...)
		return len(p), nil
	}
	for n < len(p) && u.failure == nil {
		if len(u.pending) == partSize {
			u.failure = u.explain(u.sendPart(), "s3:PutObject")
			continue
		}
		taken := min(len(p)-n, partSize-len(u.pending))
		if needed := len(u.pending) + taken; needed > cap(u.pending) {
			u.pending = append(make([]byte, 0, min(2*needed, partSize)), u.pending...)
		}
		u.pending = append(u.pending, p[n:n+taken]...)
		n += taken
	}
	return n, u.failure
}

// isMetadata picks the files that never go in parts. They are small enough, and their names
// would not tell AbortUploads that an abandoned upload is the loader's.
func (u *upload) isMetadata() bool {
	return strings.HasSuffix(u.key, metadataSuffix) || strings.HasSuffix(u.key, ".avro")
}

func (u *upload) Close() error {
	if u.closed {
		return u.failure
	}
	if u.failure == nil {
		u.failure = u.explain(u.finish(), "s3:PutObject")
	}
	if u.failure != nil {
		u.Abort()
	}
	u.closed, u.pending = true, nil
	return u.failure
}

func (u *upload) Abort() {
	if u.closed {
		return
	}
	u.closed, u.pending = true, nil
	if u.failure == nil {
		u.failure = fs.ErrClosed
	}
	if u.id != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
		defer cancel()
		// Parts that stay behind are invisible, and left to AbortUploads.
		_ = u.abortUpload(ctx, u.id)
	}
}

func (u *upload) finish() error {
	ctx, cancel := withDeadline(u.ctx, len(u.pending))
	defer cancel()
	if u.id == nil {
		_, err := u.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &u.bucket, Key: &u.key, Body: bytes.NewReader(u.pending),
			ACL: types.ObjectCannedACL(u.ACL), ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey(),
		})
		return err
	}
	if err := u.sendPart(); err != nil {
		return err
	}
	ctx, cancel = withDeadline(u.ctx, partSize)
	defer cancel()
	_, err := u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &u.bucket, Key: &u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	})
	return err
}

func (u *upload) sendPart() error {
	ctx, cancel := withDeadline(u.ctx, len(u.pending))
	defer cancel()
	// S3 wants to be told at the start of the checksum that the SDK adds to each part.
	var checksum types.ChecksumAlgorithm
	if u.opts.AWS.RequestChecksumCalculation == aws.RequestChecksumCalculationWhenSupported {
		checksum = types.ChecksumAlgorithmCrc32
	}
	if u.id == nil {
		begun, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: &u.bucket, Key: &u.key, ChecksumAlgorithm: checksum,
			ACL: types.ObjectCannedACL(u.ACL), ServerSideEncryption: u.encryption, SSEKMSKeyId: u.kmsKey(),
		})
		if err != nil {
			return err
		}
		u.id = begun.UploadId
	}
	number := new(int32(len(u.parts) + 1))
	sent, err := u.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: &u.bucket, Key: &u.key, UploadId: u.id, PartNumber: number, Body: bytes.NewReader(u.pending), ChecksumAlgorithm: checksum,
	})
	if err != nil {
		return err
	}
	u.parts = append(u.parts, types.CompletedPart{PartNumber: number, ETag: sent.ETag, ChecksumCRC32: sent.ChecksumCRC32})
	// The transport may still be reading the old buffer for an attempt that it gave up.
	u.pending = nil
	return nil
}

func (u *upload) kmsKey() *string {
	if u.KMSKeyID == "" {
		return nil
	}
	return &u.KMSKeyID
}
