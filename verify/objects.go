package verify

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/label"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
	"s3-loader/internal/terminal"
)

const (
	// clockSkew is how far an uploader's clock may be behind Kinesis's. S3 refuses a request from one that is further out.
	clockSkew = 15 * time.Minute
	// These are how many objects are read at once. Labels mostly wait for S3, and contents need a core and a buffer.
	parallelLabels   = 64
	parallelContents = 16
	// maxFailuresInARow ends the reading of a path that is denied, or down.
	maxFailuresInARow = 2 * parallelLabels
)

var (
	s3Backoff = retry.Backoff{Min: 200 * time.Millisecond, Max: 2 * time.Second, Tries: 5}

	errGivenUp = errors.New("too many objects before it could not be read")
)

// Path is a folder of objects.
type Path struct {
	Setting  string
	Location layout.Location
	// Part is the path's in the decoder's items, and Name is what the lease rows call it.
	Part int
	Name string
	// Apart are folders in the path that hold something else, such as tables.
	Apart []layout.Location
	S3    *objectstore.Store
	// Endpoint is empty for S3 itself.
	Endpoint string
}

func (p *Path) uri(key string) string { return "s3://" + p.Location.Bucket + "/" + key }

func (p *Path) object(key string) objectstore.Object {
	return p.S3.Object(p.Location.Bucket, key, retryBriefly)
}

// retryBriefly gives up soon, since someone is waiting for the report.
func retryBriefly(ctx context.Context, _ string, request func() error) error {
	return s3Backoff.Do(ctx, func() error {
		err := request()
		_, isAnswer := errors.AsType[smithy.APIError](err)
		var reply interface{ HTTPStatusCode() int }
		isRefusal := isAnswer && errors.As(err, &reply) && reply.HTTPStatusCode() < 500 && reply.HTTPStatusCode() != 429
		if isRefusal || fault.IsMistake(err) || errors.Is(err, objectstore.ErrChanged) {
			return retry.Final(err)
		}
		return err
	}, nil)
}

// holdsRecords leaves out empty files, the loader's own trials and oversized rows, and other destinations.
func (p *Path) holdsRecords(info objectstore.Info) bool {
	isApart := func(folder layout.Location) bool { return strings.HasPrefix(info.Key, folder.Key("")) }
	return info.Size > 0 && !p.Location.IsOwnFile(info.Key) && !slices.ContainsFunc(p.Apart, isApart)
}

// uploaded is the time in an object's name, which a copy keeps. If the name has none, it is the time of the last change.
func uploaded(info objectstore.Info) time.Time {
	if at, named := layout.UploadTime(info.Key); named {
		return at
	}
	if info.Modified.IsZero() {
		return time.Now()
	}
	return info.Modified
}

// eachObject lists the path, and visits side by side the objects that were uploaded from one time up to another, which may be zero.
// It reports whether there are older ones.
func (p *Path) eachObject(ctx context.Context, from, before time.Time, atOnce int, visit func(objectstore.Info) error) (hasOlder bool, err error) {
	visitors, ctx := errgroup.WithContext(ctx)
	visitors.SetLimit(atOnce)
	for info, failure := range p.object(p.Location.Key("")).List(ctx, "") {
		if failure != nil {
			err = &listError{awsclient.Explain(failure, "s3:ListBucket", p.Location.String())}
			break
		}
		switch at := uploaded(info); {
		case !p.holdsRecords(info):
		case at.Before(from):
			hasOlder = true
		case before.IsZero() || at.Before(before):
			visitors.Go(func() error { return visit(info) })
		}
	}
	if failure := visitors.Wait(); failure != nil {
		return hasOlder, failure
	}
	return hasOlder, err
}

// listError says that a path could not be listed to its end.
type listError struct{ error }

// objectReader reads a path's objects. It is safe for concurrent use.
type objectReader struct {
	*Path
	failuresInARow atomic.Int64
}

// readObject is what an object was found to hold.
type readObject struct {
	// label is nil if it has none.
	label *label.Label
	// isEmpty says that it has no label and no lines, as a fence has.
	isEmpty bool
	// sums has a sum for each stretch. It is nil unless the content was read, and the label says which lines are whose.
	sums []sum
	// damage is nil unless the content does not fit the label.
	damage error
}

// read takes an object's label, and its content too if fingerprint is not nil.
func (r *objectReader) read(ctx context.Context, info objectstore.Info, fingerprint fingerprinter) (found readObject, err error) {
	if r.failuresInARow.Load() >= maxFailuresInARow {
		return found, errGivenUp
	}
	wanted := int64(label.HeadBytes)
	if fingerprint != nil {
		wanted = info.Size
	}
	body := r.object(info.Key).DownloadStart(ctx, info, wanted)
	defer body.Close()
	download := &watchedReader{from: body}
	found, err = readFrom(download, info.Size, fingerprint)
	switch {
	case download.failure == nil:
		r.failuresInARow.Store(0)
		return found, err
	case !awsclient.HasCode(download.failure, "InvalidObjectState", "NoSuchKey"):
		r.failuresInARow.Add(1)
	}
	return readObject{}, awsclient.Explain(download.failure, "s3:GetObject", terminal.ShellWord(r.uri(info.Key)))
}

func readFrom(download io.Reader, size int64, fingerprint fingerprinter) (found readObject, err error) {
	var start bytes.Buffer
	if found.label, err = label.Read(io.TeeReader(download, &start)); err != nil {
		return found, err
	}
	whole := io.MultiReader(&start, download)
	switch {
	case found.label == nil && size <= label.HeadBytes:
		errHasLine := errors.New("it has a line")
		found.isEmpty = eachLine(whole, func([]byte) error { return errHasLine }) == nil
	case found.label != nil && fingerprint != nil:
		found.sums, found.damage = sumLines(whole, found.label, fingerprint)
	}
	return found, nil
}

// watchedReader tells a download's failure from damage to what was downloaded.
type watchedReader struct {
	from    io.Reader
	failure error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.from.Read(p)
	// A wrapped EOF is a lost connection.
	if err != nil && err != io.EOF {
		w.failure = err
	}
	return n, err
}

// pieceFile describes a piece's object. The inventory keeps only a name for each piece, so this is encoded as that name.
type pieceFile struct {
	pieceFacts
	key string
}

// pieceFacts sort the copy that is most worth keeping first: a sound one, a whole one, an older one.
type pieceFacts struct {
	IsDamaged bool
	// Shortness is the size with its bits inverted, so that a longer copy sorts first.
	Shortness uint64
	Modified  int64
	// Stretches is how many the object has.
	Stretches int32
	HasSum    bool
	Sum       sum
}

func (f pieceFile) name() string {
	facts, _ := binary.Append(nil, binary.BigEndian, f.pieceFacts) // the type has a fixed size
	return string(facts) + f.key
}

func fileOf(piece label.Piece) (f pieceFile) {
	size, err := binary.Decode([]byte(piece.Name), binary.BigEndian, &f.pieceFacts)
	if err != nil {
		panic(fmt.Sprintf("a piece's name is not one of ours: %v", err))
	}
	f.key = piece.Name[size:]
	return f
}
