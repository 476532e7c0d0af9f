package s3_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/sink"
	"s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
)

// refuseReads answers as S3 does to bad credentials, for an hour. The reply to a HEAD has no code.
func (r *rig) refuseReads(status int, code string) {
	over := time.Now().Add(time.Hour)
	r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		switch {
		case call.Action != "GetObject" || time.Now().After(over):
			return nil
		case call.S3.Header.Get("Range") == "":
			return fakeaws.Fail(status, "")
		}
		return fakeaws.Fail(status, code)
	})
}

func TestBadCredentialsAreWaitedOut(t *testing.T) {
	for code, status := range map[string]int{"ExpiredToken": 400, "InvalidAccessKeyId": 403, "RequestTimeTooSkewed": 403} {
		run(t, s3.Options{ExactlyOnce: s3.WherePossible}, func(t *testing.T, r *rig) {
			r.Allow()
			r.refuseReads(status, code)
			if guarantee, err := r.sink.Guarantee(t.Context()); err == nil {
				t.Errorf("after %s, the start decides on %v", code, guarantee)
			}
			time.Sleep(2 * time.Hour)
			if once, err := r.sink.IsExactlyOnce(t.Context()); !once || err != nil {
				t.Errorf("after %s, exactly once is %t: %v", code, once, err)
			}

			part, items := r.intended(t, good("s", "x"))
			if err := r.sink.Store(t.Context(), part); err != nil {
				t.Fatal(err)
			}
			r.refuseReads(status, code)
			if got := r.verdicts(t, part.Intent, items...); got[0] != sink.Stored {
				t.Errorf("after %s, the new owner is told %v", code, got)
			}
		})
	}
}

func TestAStoreThatGivesTheTestNoAnswerIsAtLeastOnceUntilItDoes(t *testing.T) {
	run(t, s3.Options{ExactlyOnce: s3.WherePossible}, func(t *testing.T, r *rig) {
		r.Allow()
		var mended atomic.Bool
		r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if !mended.Load() && strings.Contains(call.Key, "_check-") {
				return fakeaws.Fail(http.StatusInternalServerError, "InternalError")
			}
			return nil
		})
		began := time.Now()
		if once, err := r.sink.IsExactlyOnce(t.Context()); once || err != nil || time.Since(began) > 15*time.Second {
			t.Errorf("after %s, exactly once is %t: %v", time.Since(began), once, err)
		}
		mended.Store(true)
		time.Sleep(10 * time.Minute)
		if once, err := r.sink.IsExactlyOnce(t.Context()); !once || err != nil {
			t.Errorf("later, exactly once is %t: %v", once, err)
		}
	})
}
