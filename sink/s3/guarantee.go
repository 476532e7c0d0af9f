package s3

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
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
	unwritable  = Guarantee{Reason: "the role may not write the test's object", Remedy: "allow s3:PutObject on _check-* in the path"}
	untested    = Guarantee{
		Reason: "the role may be unable to read the path, and could not delete the test's object",
		Remedy: "allow s3:GetObject on the path, and s3:DeleteObject on _check-* in it",
	}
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

// Guarantee finds out, once, what holds for the path. It must follow a Check that passed, and fails in an outage.
// With Always, anything less than exactly once is a fault.Mistake. Nothing else is.
func (s *Sink) Guarantee(ctx context.Context) (Guarantee, error) {
	return s.decide(ctx, func() (Guarantee, error) { return s.test(ctx) })
}

// IsExactlyOnce fulfils sink.Path.
func (s *Sink) IsExactlyOnce(ctx context.Context) (bool, error) {
	guarantee, err := s.decide(ctx, func() (guarantee Guarantee, err error) {
		if time.Now().Before(s.nextTest) {
			return Guarantee{}, errUndecided
		}
		err = s.observeFailures(func(failed func(error)) error {
			guarantee, err = s.testUntilAnswered(ctx, failed)
			return err
		})
		return guarantee, err
	})
	if errors.Is(err, errUndecided) {
		return false, nil
	}
	return guarantee.ExactlyOnce, err
}

// errUndecided leaves the path at least once until its next test.
var errUndecided = errors.New("the store takes uploads, but gives the test no answer")

const (
	// maxUnansweredTests is how many tests in a row may fail although a plain upload works.
	// A single one proves nothing, since an outage may have ended between the test and the upload.
	maxUnansweredTests = 3
	retestAfter        = 5 * time.Minute
)

// testUntilAnswered waits out an outage. With WherePossible, it does not wait for a store that takes uploads.
func (s *Sink) testUntilAnswered(ctx context.Context, failed func(error)) (guarantee Guarantee, _ error) {
	var unanswered int
	err := backoff.Do(ctx, func() (err error) {
		guarantee, err = s.testIfWritable(ctx)
		if err == nil || fault.IsMistake(err) || s.opts.ExactlyOnce == Always || !s.takesUploads(ctx) {
			unanswered = 0
			return err
		}
		unanswered++
		if unanswered < maxUnansweredTests {
			return err
		}
		s.nextTest = time.Now().Add(retestAfter)
		s.opts.Log.Warn("objects are stored at least once for now, since "+errUndecided.Error(), zap.Error(err))
		return retry.Final(errUndecided)
	}, failed)
	return guarantee, err
}

// testIfWritable returns Check's fault.Mistake, since the test proves nothing while S3 refuses the role altogether.
// Other failures of Check do not count, since some stores have their own words for a wrong digest.
func (s *Sink) testIfWritable(ctx context.Context) (Guarantee, error) {
	if err := s.Check(ctx); fault.IsMistake(err) {
		return Guarantee{}, err
	}
	guarantee, err := s.test(ctx)
	if err != nil || guarantee.ExactlyOnce {
		return guarantee, err
	}
	// The refusals may have begun during the test.
	if err := s.Check(ctx); fault.IsMistake(err) {
		return Guarantee{}, err
	}
	return guarantee, nil
}

func (s *Sink) takesUploads(ctx context.Context) bool {
	return s.checkObject().Put(ctx, s.fence) == nil
}

// decide returns the path's guarantee. It runs test only if no earlier call has got an answer.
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
