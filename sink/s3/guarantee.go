package s3

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/objectstore"
)

// ExactlyOnce says whether a path is to get each record once. Its values are those of output.good.exactlyOnce.
type ExactlyOnce string

// The zero value is Never, with no line in the log.
const (
	WherePossible ExactlyOnce = "auto"
	Always        ExactlyOnce = "true"
	Never         ExactlyOnce = "false"
)

// checkName is the key, or the start of the key, of all that the start's tests write.
const checkName = "_check"

// Guarantee is what holds for a path, and why.
type Guarantee struct {
	ExactlyOnce bool
	Reason      string
	// Remedy is what would make the path exactly once. It may be empty.
	Remedy string
}

var (
	proven      = Guarantee{ExactlyOnce: true, Reason: "the role may read the path, and the store honours If-None-Match"}
	switchedOff = Guarantee{Reason: "output.good.exactlyOnce is false"}
	unreadable  = Guarantee{Reason: "the role may not read the path", Remedy: "allow s3:GetObject and s3:ListBucket on the path"}
	unfenced    = Guarantee{Reason: "the store does not honour If-None-Match", Remedy: "use a store that has conditional writes"}
)

func (g Guarantee) String() string {
	switch {
	case g.ExactlyOnce:
		return "exactly once, since " + g.Reason
	case g.Remedy == "":
		return "at least once, since " + g.Reason
	}
	return "at least once, since " + g.Reason + "; for exactly once, " + g.Remedy
}

// Guarantee finds out, once, what holds for the path. It must follow a Check that passed, and retries an outage until ctx ends.
// With Always, anything less than exactly once is a fault.Mistake.
func (s *Sink) Guarantee(ctx context.Context) (Guarantee, error) {
	return s.decide(ctx, func() (Guarantee, error) { return s.test(ctx, nil) })
}

// IsExactlyOnce fulfils sink.Path.
func (s *Sink) IsExactlyOnce(ctx context.Context) (bool, error) {
	guarantee, err := s.decide(ctx, func() (guarantee Guarantee, err error) {
		err = s.watched(func(failed func(error)) error {
			// While S3 refuses the role altogether, a refusal to read proves nothing.
			return backoff.Do(ctx, func() (err error) {
				if err = s.Check(ctx); err == nil {
					guarantee, err = s.test(ctx, failed)
				}
				return err
			}, failed)
		})
		return guarantee, err
	})
	return guarantee.ExactlyOnce, err
}

func (s *Sink) decide(ctx context.Context, test func() (Guarantee, error)) (Guarantee, error) {
	if s.opts.ExactlyOnce == "" {
		return Guarantee{}, nil
	}
	if err := s.deciding.Acquire(ctx, 1); err != nil {
		return Guarantee{}, err
	}
	defer s.deciding.Release(1)
	if s.guarantee != nil {
		return *s.guarantee, nil
	}

	guarantee := switchedOff
	if s.opts.ExactlyOnce != Never {
		var err error
		if guarantee, err = test(); err != nil {
			return Guarantee{}, err
		}
	}
	path := s.opts.Layout.Location().String()
	if s.opts.ExactlyOnce == Always && !guarantee.ExactlyOnce {
		return Guarantee{}, &fault.Mistake{
			Problem: path + " cannot be exactly once, since " + guarantee.Reason,
			Remedy:  guarantee.Remedy + ", or set output.good.exactlyOnce to auto or false",
		}
	}
	s.guarantee = &guarantee
	s.opts.Log.Info("objects are stored "+guarantee.String(), zap.String("path", path))
	return guarantee, nil
}

// test tries what settling an intent takes, on an empty object.
func (s *Sink) test(ctx context.Context, failed func(error)) (Guarantee, error) {
	ctx = awsclient.Probing(ctx, isLasting)
	object := func(name string) objectstore.Object {
		loc := s.opts.Layout.Location()
		return s.store.Object(loc.Bucket, loc.Key(name), s.untilAnswered("", failed))
	}
	// A role that can only write could not take the object away again, so it is spared the test.
	if s.opts.ExactlyOnce == WherePossible {
		if allowed, err := seemsReadable(ctx, object(checkName)); !allowed {
			return unreadable, err
		}
	}

	// A role that may not delete leaves one object, which all its starts share.
	err := object(checkName + "-" + uuid.NewString()).Remove(ctx)
	if isRefusal(err) {
		return s.testOn(ctx, object(checkName))
	}
	if err != nil {
		return Guarantee{}, err
	}
	// Otherwise each start has its own, which no other can delete in the middle of the test.
	own := object(checkName + "-" + uuid.NewString())
	guarantee, err := s.testOn(ctx, own)
	_ = own.Remove(ctx) // it is empty, and readers skip its name
	return guarantee, err
}

// seemsReadable writes nothing. S3 denies the HEAD of a missing key to a role that may not list, so it cannot tell that role from one that may not read.
func seemsReadable(ctx context.Context, object objectstore.Object) (bool, error) {
	_, err := object.Stat(ctx)
	if err == nil || isMissing(err) {
		return true, nil
	}
	if !isRefusal(err) {
		return false, err
	}
	// A policy that limits listing to a prefix may not count for a HEAD.
	for _, err := range object.List(ctx, "") {
		return err == nil, unlessRefusal(err)
	}
	return true, nil
}

func (s *Sink) testOn(ctx context.Context, object objectstore.Object) (Guarantee, error) {
	// The first write may find the object there already.
	err := object.Put(ctx, s.fence, ifAbsent)
	if err == nil {
		err = object.Put(ctx, s.fence, ifAbsent)
	}
	switch {
	case err == nil:
		return unfenced, nil
	case isTaken(err):
	case isRefusal(err):
		// The condition is to blame only if a write works without it.
		return unfenced, s.explain(object.Put(ctx, s.fence))
	default:
		return Guarantee{}, err
	}
	info, err := object.Stat(ctx)
	if err != nil || info.Size == 0 {
		return unreadable, unlessRefusal(err)
	}
	return proven, nil
}

// refusal is an answer that asking again would not change.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isRefusal(err error) bool {
	_, found := errors.AsType[refusal](err)
	return found
}

func unlessRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

func isMissing(err error) bool { return awsclient.HasCode(err, "NotFound", "NoSuchKey") }
