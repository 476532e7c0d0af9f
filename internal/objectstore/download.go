package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"s3-loader/internal/awsclient"
)

const (
	// stallTimeout ends a read that gets nothing.
	stallTimeout = time.Minute
	// readAhead is the least that Open fetches at once. A row group's columns lie side by side, and most are small.
	readAhead = 1 << 20
	// unknownSize is an object's size until a reply tells it.
	unknownSize = -1
	// A reply that is left unread costs its connection. So Close reads up to drainBytes, which is cheaper than a TLS handshake.
	drainBytes   = 64 << 10
	drainTimeout = time.Second
)

// ErrChanged means that a store sent another version than the one asked for. S3 itself answers 412.
var ErrChanged = errors.New("the object was replaced")

// Download reads one version of the object from start to end. A reader that pauses can leave its connection
// idle until S3 closes it, so the download goes on from where it was cut.
func (o Object) Download(ctx context.Context, version Info) io.ReadCloser {
	return &download{ctx: ctx, object: o, info: version, end: version.Size}
}

// DownloadStart is Download for a reader that is likely to want no more than so many bytes. It asks for the rest only if that is read.
func (o Object) DownloadStart(ctx context.Context, version Info, likely int64) io.ReadCloser {
	start := &download{ctx: ctx, object: o, info: version, end: min(likely, version.Size)}
	rest := &download{ctx: ctx, object: o, info: version, offset: start.end, end: version.Size}
	return inTwoParts{io.MultiReader(start, rest), start, rest}
}

type inTwoParts struct {
	io.Reader
	start, rest *download
}

func (t inTwoParts) Close() error { return errors.Join(t.start.Close(), t.rest.Close()) }

// download reads the bytes from offset up to end. With no ETag in its info, it takes any version.
type download struct {
	ctx         context.Context // io.Reader passes none
	object      Object
	info        Info
	offset, end int64

	// These are nil between requests.
	body   io.ReadCloser
	cancel context.CancelFunc
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.offset >= d.end {
		return 0, io.EOF
	}
	err = d.object.send(d.ctx, "s3:GetObject", func() (err error) {
		n, err = d.attempt(p)
		d.offset += int64(n)
		if err != nil {
			_ = d.endRequest() // the next attempt makes a new request
		}
		if n > 0 || d.offset >= d.end {
			return nil
		}
		return err
	})
	return n, err
}

func (d *download) attempt(p []byte) (int, error) {
	ctx := d.ctx
	if d.body == nil {
		ctx, d.cancel = context.WithCancel(ctx)
	}
	defer time.AfterFunc(stallTimeout, d.cancel).Stop()
	if d.body == nil {
		if err := d.request(ctx); err != nil {
			return 0, err
		}
	}
	n, err := d.body.Read(p[:min(int64(len(p)), d.end-d.offset)])
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // Read ignores it if the last byte has come
	}
	return n, err
}

func (d *download) request(ctx context.Context) error {
	input := &s3.GetObjectInput{Bucket: &d.object.bucket, Key: &d.object.key, IfMatch: optional(d.info.ETag)}
	if d.offset > 0 || d.end != d.info.Size {
		input.Range = new(fmt.Sprintf("bytes=%d-%d", d.offset, d.end-1))
	}
	reply, err := d.object.store.client.GetObject(ctx, input)
	switch {
	case awsclient.HasCode(err, "InvalidRange") && d.info.Size == unknownSize:
		d.info.Size, d.end = 0, 0 // the object is empty
		return err
	case err != nil:
		return err
	}
	d.body = reply.Body
	// Some stores ignore If-Match.
	if d.info.ETag != "" && strings.Trim(aws.ToString(reply.ETag), `"`) != strings.Trim(d.info.ETag, `"`) {
		return ErrChanged
	}
	if input.Range == nil {
		return nil
	}
	_, total, _ := strings.Cut(aws.ToString(reply.ContentRange), "/")
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil || size < d.offset {
		return errors.New("the reply is not the range that was asked for")
	}
	if d.info.Size == unknownSize {
		d.info.Size = size
		d.info.Modified = aws.ToTime(reply.LastModified)
		d.end = min(d.end, size)
	}
	return nil
}

func (d *download) Close() error {
	if d.body != nil && d.end-d.offset <= drainBytes {
		defer time.AfterFunc(drainTimeout, d.cancel).Stop()
		_, _ = io.CopyN(io.Discard, d.body, drainBytes+1) // a failure only costs the connection
	}
	return d.endRequest()
}

func (d *download) endRequest() (err error) {
	if d.body != nil {
		err = d.body.Close()
	}
	if d.cancel != nil {
		d.cancel()
	}
	d.body, d.cancel = nil, nil
	return err
}

// Open reads an object that never changes, in any order. It fetches the first bytes at once, and keeps no connection.
func (o Object) Open(ctx context.Context) (*io.SectionReader, Info, error) {
	bounded, cancel := context.WithTimeout(ctx, o.timeoutFor(readAhead))
	defer cancel()
	first := &download{ctx: bounded, object: o, info: Info{Key: o.key, Size: unknownSize}, end: readAhead}
	defer first.Close()
	data, err := io.ReadAll(first)
	if err != nil {
		return nil, Info{}, err
	}
	reader := &blockReader{ctx: ctx, object: o, info: first.info}
	reader.last.Store(&block{0, data})
	return io.NewSectionReader(reader, 0, first.info.Size), first.info, nil
}

// block is a range of an object. It is never changed.
type block struct {
	offset int64
	data   []byte
}

// blockReader keeps the last block that it fetched. It is never asked for bytes past the object's end.
type blockReader struct {
	ctx    context.Context // io.ReaderAt passes none
	object Object
	info   Info
	last   atomic.Pointer[block]
}

func (r *blockReader) ReadAt(p []byte, offset int64) (int, error) {
	held := r.last.Load()
	if offset < held.offset || offset+int64(len(p)) > held.offset+int64(len(held.data)) {
		length := min(max(int64(len(p)), readAhead), r.info.Size-offset)
		ctx, cancel := context.WithTimeout(r.ctx, r.object.timeoutFor(length))
		defer cancel()
		source := &download{ctx: ctx, object: r.object, info: r.info, offset: offset, end: offset + length}
		defer source.Close()
		held = &block{offset, make([]byte, length)}
		if _, err := io.ReadFull(source, held.data); err != nil {
			return 0, err
		}
		r.last.Store(held)
	}
	return copy(p, held.data[offset-held.offset:]), nil
}
