package catalog

import (
	"context"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"s3-loader/internal/awsclient"
)

// maxAbandoned bounds one call's memory and time.
const maxAbandoned = 10_000

// AbortUploads aborts the multipart uploads of the loader's own data files that began before a time,
// and returns how many. A killed loader leaves them, and S3 charges for their parts.
func (c *Catalog) AbortUploads(ctx context.Context, id table.Identifier, before time.Time) (aborted int, err error) {
	tbl, settings, err := c.load(ctx, id)
	if err != nil {
		return 0, err
	}
	bucket, prefix, onS3 := splitS3(DataFolder(tbl) + "/" + dataPrefix(tbl))
	if !onS3 {
		return 0, nil
	}
	// A role need not allow these calls, so a refusal does not count among the loader's AWS errors.
	store, err := c.newStore(settings, id, nil)
	if err != nil {
		return 0, err
	}
	abandoned, err := object{store, bucket, prefix}.uploads(ctx, func(upload types.MultipartUpload) bool {
		_, own := OwnDataFile(tbl, aws.ToString(upload.Key))
		return own && upload.Initiated != nil && upload.Initiated.Before(before)
	})
	if err != nil {
		return 0, err
	}
	for _, upload := range abandoned {
		if err := (object{store, bucket, *upload.Key}).abortUpload(ctx, upload.UploadId); err != nil {
			return aborted, err
		}
		aborted++
	}
	return aborted, nil
}

// uploads lists the wanted ones among the unfinished uploads whose keys begin with o's.
func (o object) uploads(ctx context.Context, wanted func(types.MultipartUpload) bool) (found []types.MultipartUpload, err error) {
	pages := s3.NewListMultipartUploadsPaginator(o.client, &s3.ListMultipartUploadsInput{Bucket: &o.bucket, Prefix: &o.key})
	for pages.HasMorePages() && len(found) < maxAbandoned {
		request, cancel := withDeadline(ctx, 0)
		page, err := pages.NextPage(request)
		cancel()
		if awsclient.HasCode(err, "NoSuchUpload") {
			break // how some stores say that the bucket has never had one
		}
		if err != nil {
			return nil, o.explain(err, "s3:ListBucketMultipartUploads")
		}
		for _, upload := range page.Uploads {
			if wanted(upload) {
				found = append(found, upload)
			}
		}
	}
	return found, nil
}

func (o object) abortUpload(ctx context.Context, uploadID *string) error {
	ctx, cancel := withDeadline(ctx, 0)
	defer cancel()
	_, err := o.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &o.bucket, Key: &o.key, UploadId: uploadID})
	if awsclient.HasCode(err, "NoSuchUpload") {
		return nil // another replica or a lifecycle rule came first
	}
	return o.explain(err, "s3:AbortMultipartUpload")
}
