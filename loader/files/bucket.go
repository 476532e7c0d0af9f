package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/label"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
)

var s3Backoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}

// bucketRoot is an object or a folder, or all keys that begin alike.
type bucketRoot struct {
	opts   SourceOptions
	path   string
	bucket string
	// key may name an object. If not, the files are those under prefix.
	key, prefix string
}

// newBucketRoot takes a key as it is written, as the AWS CLI does.
func newBucketRoot(path string, opts SourceOptions) (*bucketRoot, error) {
	_, rest, _ := strings.Cut(path, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	if _, err := layout.ParseLocation("s3://" + bucket); err != nil {
		return nil, err
	}
	b := &bucketRoot{opts: opts, path: path, bucket: bucket, prefix: strings.TrimSuffix(key, "*")}
	if key != "" && !strings.HasSuffix(key, "*") && !strings.HasSuffix(key, "/") {
		b.key, b.prefix = key, key+"/"
	}
	if !opts.BadRows && (b.isBadObject(b.prefix) || b.key != "" && b.isBadObject(b.key) && strings.HasSuffix(b.key, ".gz")) {
		return nil, errors.New("that is output.bad.path; give --replay to load the records inside its bad rows")
	}
	return b, nil
}

func (b *bucketRoot) String() string { return b.path }

func (b *bucketRoot) liesIn(folder layout.Location) bool {
	return folder.Bucket == b.bucket && strings.HasPrefix(b.prefix, folder.Key(""))
}

func (b *bucketRoot) holds(folder layout.Location) bool {
	return folder.Bucket == b.bucket && strings.HasPrefix(folder.Key(""), b.prefix)
}

// isBadObject knows that the bad path has no partitions.
func (b *bucketRoot) isBadObject(key string) bool {
	return b.opts.Bad.Bucket == b.bucket && folderOf(key) == b.opts.Bad.Key("")
}

func folderOf(key string) string { return key[:strings.LastIndexByte(key, '/')+1] }

// hide goes by the names in a key that the path does not spell the start of.
func (b *bucketRoot) hide(file *File, key string) {
	start := len(b.prefix)
	if start > 0 && !strings.HasSuffix(b.prefix, "/") {
		spelt, _, isFolder := strings.Cut(key[start:], "/")
		if !isFolder {
			return
		}
		start += len(spelt) + len("/")
	}
	hide(file, strings.TrimSuffix(file.Name, key[start:]), strings.Split(key[start:], "/"), "/")
	if file.hiddenFolder != "" {
		file.hiddenFolder += "/"
	}
}

// skips passes over the loader's output of other kinds.
func (b *bucketRoot) skips(key string) bool {
	below := func(folder layout.Location) bool {
		return b.holds(folder) && !b.liesIn(folder) && strings.HasPrefix(key, folder.Key(""))
	}
	warehouse, _ := layout.ParseLocation(b.opts.Warehouse)
	switch {
	case b.isBadObject(key):
		return !b.opts.BadRows
	case below(b.opts.Good) && (b.opts.BadRows || len(b.opts.Good.Prefix) >= len(warehouse.Prefix)):
		return b.opts.BadRows
	}
	return below(warehouse)
}

func (b *bucketRoot) walk(ctx context.Context, yield func(File, error) bool) bool {
	if b.key != "" {
		info, err := b.opts.S3.Object(b.bucket, b.key, b.send).Stat(ctx)
		// A refusal may only mean that there is no such key, and some tools mark a folder with an empty object.
		if err == nil && info.Size > 0 {
			return yield(b.file(info), nil)
		}
	}
	empty := true
	for info, err := range b.opts.S3.Object(b.bucket, b.prefix, b.send).List(ctx, "") {
		if err != nil {
			return yield(File{Name: b.path}, err)
		}
		empty = false
		file := b.file(info)
		if file.skipped = b.skips(info.Key); !file.skipped {
			b.hide(&file, info.Key)
		}
		isMarker := strings.HasSuffix(info.Key, "/") && info.Size == 0
		if !isMarker && !yield(file, nil) {
			return false
		}
	}
	return !empty || yield(File{Name: b.path}, errNoSuchName)
}

var errNoSuchName = errors.New("no object or folder has that name; end it with * for all keys that begin so")

func (b *bucketRoot) file(info objectstore.Info) File {
	file := File{Name: "s3://" + b.bucket + "/" + info.Key, Size: info.Size, Modified: info.Modified}
	file.open = func(ctx context.Context) (io.ReadCloser, error) {
		return b.opts.S3.Object(b.bucket, info.Key, b.send).Download(ctx, info), nil
	}
	file.openHead = func(ctx context.Context) (io.ReadCloser, error) {
		return b.opts.S3.Object(b.bucket, info.Key, b.send).DownloadStart(ctx, info, label.HeadBytes), nil
	}
	file.openAbove = func(ctx context.Context, name string) (io.ReadCloser, error) {
		above := folderOf(strings.TrimSuffix(folderOf(info.Key), "/"))
		object := b.opts.S3.Object(b.bucket, above+name, b.send)
		found, err := object.Stat(ctx)
		if err != nil {
			return nil, err
		}
		return object.Download(ctx, found), nil
	}
	return file
}

// send waits out an outage.
func (b *bucketRoot) send(ctx context.Context, action string, request func() error) error {
	return s3Backoff.Do(ctx, func() error {
		err := request()
		if err == nil {
			return nil
		}
		if final := cmp.Or(ctx.Err(), b.refusal(action, err)); final != nil {
			return retry.Final(final)
		}
		return fmt.Errorf("%s on %s: %s", action, b.path, fault.Brief(err))
	}, b.opts.Retrying)
}

// refusal explains a failure that another try cannot mend, and is nil for any other.
func (b *bucketRoot) refusal(action string, err error) error {
	explained := awsclient.Explain(err, action, "s3://"+b.bucket)
	var reply interface{ HTTPStatusCode() int }
	status := 0
	if errors.As(err, &reply) {
		status = reply.HTTPStatusCode()
	}
	switch {
	case status == http.StatusPreconditionFailed || errors.Is(err, objectstore.ErrChanged):
		return errChanged
	case awsclient.HasCode(err, "InvalidObjectState"):
		return errors.New("it is in an archival storage class; restore it, and load it again")
	case awsclient.HasCode(err, "PermanentRedirect", "AuthorizationHeaderMalformed"):
		return errors.New("the bucket is in another region; copy the files to a bucket in the loader's region, or correct AWS_REGION")
	case fault.IsMistake(explained):
		return explained
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError && status != http.StatusTooManyRequests &&
		status != http.StatusRequestTimeout && !awsclient.HasCode(err, "RequestTimeout", "ThrottlingException", "KMS.ThrottlingException"):
		return fmt.Errorf("%s: %s", action, fault.Brief(err))
	}
	return nil
}
