package s3

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
)

const (
	// racers is how many conditional writes the test sends to one key at once.
	racers = 8
	// testTimeout is for a whole test, and cleanUpTimeout for deleting its object. A stop may be waiting for that.
	testTimeout    = time.Minute
	cleanUpTimeout = 2 * time.Second
)

// testBackoff is for each of the test's requests.
var testBackoff = retry.Backoff{Min: backoff.Min, Max: backoff.Max, Tries: 5}

// test makes the requests that settling an intent needs, on an empty object. It fails only if a request gets no answer.
func (s *Sink) test(ctx context.Context) (Guarantee, error) {
	ctx, cancel := context.WithTimeout(ctx, testTimeout)
	defer cancel()
	ctx = awsclient.Probing(ctx, func(err error) bool {
		return isPermanent(err) || awsclient.HasCode(err, "ConditionalRequestConflict")
	})
	shared := s.testObject(checkName)

	// A role that can only write is not tested further, since it could not delete the test's object.
	var headIsDenied bool
	if s.opts.ExactlyOnce == WherePossible {
		_, err := stat(ctx, shared)
		if err != nil && !isRefusal(err) {
			return Guarantee{}, err
		}
		// S3 denies the HEAD of a missing key to a role that may not list, and may do so if listing is limited to a prefix.
		headIsDenied = err != nil && !isMissing(err)
		if headIsDenied {
			if _, err := firstKey(ctx, shared); err != nil {
				return unreadable, ignoreRefusal(err)
			}
		}
	}

	// Each start has its own object, which no other can delete in the middle of the test.
	own := s.testObject(checkName + "-" + uuid.NewString())
	err := own.Remove(ctx)
	if err == nil {
		return s.testOnOwn(ctx, own)
	}
	if !isRefusal(err) {
		return Guarantee{}, err
	}

	// A role that may not delete tests on the shared object, so that all its starts leave only that one.
	// If it may not read either, it should leave none, so reading is tried first.
	if s.opts.ExactlyOnce == WherePossible {
		found, err := s.readAnyObject(ctx)
		switch {
		case err != nil:
			return unreadable, ignoreRefusal(err)
		case !found && headIsDenied:
			return untested, nil
		}
	}
	return s.testOn(ctx, shared)
}

func (s *Sink) testObject(name string) objectstore.Object {
	return s.testObjectAt(s.opts.Layout.Location().Key(name))
}

func (s *Sink) testObjectAt(key string) objectstore.Object {
	return s.store.Object(s.opts.Layout.Location().Bucket, key, s.untilAnswered(testBackoff, key, nil))
}

// firstKey is empty if the prefix has no object.
func firstKey(ctx context.Context, prefix objectstore.Object) (string, error) {
	for info, err := range prefix.List(ctx, "") {
		return info.Key, err
	}
	return "", nil
}

// readAnyObject asks for the size of one of the path's objects, if a listing finds one.
func (s *Sink) readAnyObject(ctx context.Context) (found bool, _ error) {
	key, err := firstKey(ctx, s.testObject(""))
	if key == "" {
		return false, ignoreRefusal(err)
	}
	if _, err = stat(ctx, s.testObjectAt(key)); isMissing(err) {
		return false, nil
	}
	return true, err
}

func (s *Sink) testOnOwn(ctx context.Context, object objectstore.Object) (Guarantee, error) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		_ = object.Remove(ctx) // it is empty, and readers skip its name
	}()
	guarantee, err := s.testOn(ctx, object)
	if err != nil || guarantee != unfenced {
		return guarantee, err
	}
	// The condition is to blame only if a write works without it.
	if err := object.Put(ctx, s.fence); err != nil {
		return unwritable, ignoreRefusal(err)
	}
	return unfenced, nil
}

func (s *Sink) testOn(ctx context.Context, object objectstore.Object) (Guarantee, error) {
	// Having no winner is fine: the winner's reply may have been lost, or an earlier start may have left the object.
	if winners, err := s.race(ctx, object); err != nil || winners > 1 {
		return unfenced, ignoreRefusal(err)
	}
	if info, err := stat(ctx, object); err != nil || info.Size == 0 {
		return unreadable, ignoreRefusal(err)
	}
	return proven, nil
}

// race sends conditional writes to one key at once. A store that looks for the key first and writes later lets several win.
func (s *Sink) race(ctx context.Context, object objectstore.Object) (winners int32, _ error) {
	var won atomic.Int32
	var writes errgroup.Group
	for range racers {
		writes.Go(func() error {
			err := object.Put(ctx, s.fence, ifAbsent)
			if err == nil {
				won.Add(1)
			}
			if isTaken(err) {
				return nil
			}
			return err
		})
	}
	err := writes.Wait()
	return won.Load(), err
}
