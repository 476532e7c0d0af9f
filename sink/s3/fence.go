package s3

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
	"unique"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/google/uuid"

	"s3-loader/batching"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/label"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
	"s3-loader/sink"
)

// A fence is an object with no lines. A shard's new owner puts it at a key that the old owner may be about to use.
// Both write only if the key is free, so one of them wins for good.

// fenceSlack allows for a release that packs a fence's label differently. The label of any lines is longer by more than this.
const fenceSlack = 16

// newFence has a label with no stretches, which tells it from the objects of loaders that write none.
func newFence(options batching.PartOptions) *io.SectionReader {
	return batching.EmptyFile(options, new(label.Label).Field(options.Note))
}

// keyOf is where an intent puts a group's object. It is the same for every worker that has the path's fingerprint.
func (s *Sink) keyOf(intent batching.Intent, group any) string {
	const looksRandom = 4 // the version of a UUID
	id := func(name []byte) uuid.UUID { return uuid.NewHash(sha256.New(), intent.ID, name, looksRandom) }
	if group == nil {
		return s.opts.Layout.OverflowKey(intent.Time, id(nil))
	}
	folder := group.(unique.Handle[layout.Folder]).Value()
	name := appendPeriodAndSchema([]byte(s.opts.Layout.Location().String()+"\n"+folder.Values), &folder)
	return s.opts.Layout.Key(folder, intent.Time, id(name))
}

// newIntent is for a part that nobody will look for.
func newIntent() batching.Intent { return batching.Intent{ID: uuid.New(), Time: time.Now()} }

func ifAbsent(input *awss3.PutObjectInput) { input.IfNoneMatch = new("*") }

func isTaken(err error) bool { return awsclient.HasCode(err, "PreconditionFailed") }

// claim puts a file at a key unless another is there, and says whether the key then holds records.
// found describes the object if it was there already.
func (s *Sink) claim(ctx context.Context, key string, file *io.SectionReader, failed func(error)) (_ sink.Verdict, found objectstore.Info, err error) {
	bucket := s.opts.Layout.Location().Bucket
	for failures := 1; ; failures++ {
		// ConditionalRequestConflict, which S3 answers while another write to the key is under way, is retried like any failure.
		err = s.upload(ctx, key, file, failed, ifAbsent)
		switch {
		case err == nil && file == s.fence:
			return sink.NotStored, found, nil
		case err == nil:
			return sink.Stored, found, nil
		case !isTaken(err):
			return sink.Unknown, found, err
		}
		// The object may be a fence, another worker's records, or this very file, if an earlier reply was lost.
		found, err = s.store.Object(bucket, key, s.untilAnswered(key, failed)).Stat(ctx)
		switch {
		case err == nil && found.Size > 0:
			return s.verdictOn(found.Size), found, nil
		case !isMissing(err) || failures == maxVanishings:
			return sink.Unknown, found, unlessRefusal(err)
		}
		if err := retry.Sleep(ctx, backoff.Delay(failures)); err != nil {
			return sink.Unknown, found, err
		}
	}
}

// maxVanishings is how often a key may be found taken and then empty, as when something deletes each new object.
const maxVanishings = 3

func (s *Sink) verdictOn(size int64) sink.Verdict {
	if size > s.fence.Size()+fenceSlack {
		return sink.Stored
	}
	return sink.NotStored
}

// watched passes the failures of work that stores no records on to the observer, and then tells it that they are over.
func (s *Sink) watched(work func(failed func(error)) error) error {
	var hasFailed atomic.Bool
	err := work(func(err error) {
		hasFailed.Store(true)
		s.opts.Observer.Failed(err)
	})
	if hasFailed.Load() {
		s.opts.Observer.Stored(sink.Receipt{})
	}
	return err
}

// untilAnswered retries an outage, and returns any other failure as a refusal. key is kept out of errors.
func (s *Sink) untilAnswered(key string, failed func(error)) objectstore.Sender {
	return func(ctx context.Context, action string, request func() error) error {
		return backoff.Do(ctx, func() error {
			err := request()
			if err == nil {
				return nil
			}
			lasting := isLasting(err)
			if key != "" {
				err = s.withoutContents(err, key)
			}
			err = fmt.Errorf("%s on %s: %w", action, s.opts.Layout.Location(), err)
			if lasting {
				return retry.Final(refusal{err})
			}
			return err
		}, failed)
	}
}

// isLasting goes by the status, since the reply to a HEAD has nothing else.
func isLasting(err error) bool {
	if errors.Is(err, objectstore.ErrChanged) {
		return true
	}
	reply, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !answered || awsclient.HasCode(err, "RequestTimeout", "ExpiredToken", "KMS.ThrottlingException", "ThrottlingException") {
		return false
	}
	switch status := reply.HTTPStatusCode(); status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return status == http.StatusNotImplemented || status >= http.StatusBadRequest && status < http.StatusInternalServerError
	}
}
