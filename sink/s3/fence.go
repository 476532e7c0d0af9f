package s3

import (
	"context"
	"crypto/sha256"
	"io"
	"sync/atomic"
	"time"
	"unique"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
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

// A fence is known by its size. fenceSlack allows for a release whose fences are a little longer.
// An object with any lines exceeds a fence by more than this.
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

// newIntent gives random keys to a part that is not stored exactly once.
func newIntent() batching.Intent { return batching.Intent{ID: uuid.New(), Time: time.Now()} }

func ifAbsent(input *awss3.PutObjectInput) { input.IfNoneMatch = new("*") }

func isTaken(err error) bool { return awsclient.HasCode(err, "PreconditionFailed") }

// fenceOff puts a fence at a key that has no object, and says whether the key then holds records. found describes those.
func (s *Sink) fenceOff(ctx context.Context, object objectstore.Object) (_ sink.Verdict, found objectstore.Info, err error) {
	// It looks first, so that even a store that ignores If-None-Match does not replace an object that has landed.
	// S3 denies the HEAD of a missing key to a role that may not list, so a refusal does not end the attempt.
	found, err = stat(awsclient.Probing(ctx, isPermanent), object)
	if err == nil {
		return s.verdictOn(found.Size), found, nil
	}
	if !isRefusal(err) {
		return sink.Unknown, found, err
	}
	return s.putIfFree(ctx, object, sink.NotStored, func() error { return object.Put(ctx, s.fence, ifAbsent) })
}

// putIfFree makes a conditional write, and says whether the key then holds records. ifWritten is the verdict if the write wins.
// found describes the object if it was there already.
func (s *Sink) putIfFree(
	ctx context.Context, object objectstore.Object, ifWritten sink.Verdict, put func() error,
) (_ sink.Verdict, found objectstore.Info, err error) {
	for failures := 1; ; failures++ {
		// ConditionalRequestConflict, which S3 answers while another write to the key is under way, is retried like any failure.
		err = put()
		if err == nil {
			return ifWritten, found, nil
		}
		if !isTaken(err) {
			return sink.Unknown, found, err
		}
		// The object may be a fence, another worker's records, or this very file, if an earlier reply was lost.
		found, err = stat(ctx, object)
		switch {
		case err == nil:
			return s.verdictOn(found.Size), found, nil
		case !isMissing(err) || failures == maxVanishings:
			return sink.Unknown, found, ignoreRefusal(err)
		}
		if err := retry.Sleep(ctx, backoff.Delay(failures)); err != nil {
			return sink.Unknown, found, err
		}
	}
}

// maxVanishings is how often a key may be found taken and then empty, as when something deletes each new object.
const maxVanishings = 3

// verdictOn tells an object with records from a fence, by its size.
func (s *Sink) verdictOn(size int64) sink.Verdict {
	switch {
	case size == 0:
		return sink.Unknown // the store did not say
	case size > s.fence.Size()+fenceSlack:
		return sink.Stored
	}
	return sink.NotStored
}

// observeFailures runs work that stores no records, and tells the observer of its failures.
// If there were any, an empty receipt then tells the observer that they are over.
func (s *Sink) observeFailures(work func(failed func(error)) error) error {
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
