package s3_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/fault"
	"s3-loader/internal/format"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/stream"
	"s3-loader/sink"
	"s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
)

const put, get, list, remove = "s3:PutObject", "s3:GetObject", "s3:ListBucket", "s3:DeleteObject"

func (r *rig) keys() (keys []string) {
	for _, object := range r.Objects("archive") {
		keys = append(keys, object.Key)
	}
	return keys
}

func TestTheStartFindsOutWhichGuaranteeHolds(t *testing.T) {
	refuseConditions := func(r *rig) {
		r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.S3.Header.Get("If-None-Match") != "" {
				return fakeaws.Fail(http.StatusNotImplemented, "NotImplemented")
			}
			return nil
		})
	}
	for name, c := range map[string]struct {
		mode    s3.ExactlyOnce
		allowed []string
		store   func(*rig)
		// want is a part of the guarantee's text, or of the mistake's.
		want    string
		mistake bool
		left    []string
	}{
		"a role that may do all":       {mode: s3.WherePossible, want: "exactly once, since"},
		"a role that may not delete":   {mode: s3.WherePossible, allowed: []string{put, get, list}, want: "exactly once, since", left: []string{"raw/_check"}},
		"a write-only role":            {mode: s3.WherePossible, allowed: []string{put}, want: "at least once, since the role may not read"},
		"a role that may only list":    {mode: s3.WherePossible, allowed: []string{put, list, remove}, want: "at least once, since the role may not read"},
		"a store that ignores it":      {mode: s3.WherePossible, store: func(r *rig) { r.IgnoreConditions() }, want: "at least once, since the store"},
		"a store that refuses it":      {mode: s3.WherePossible, store: refuseConditions, want: "at least once, since the store"},
		"switched off":                 {mode: s3.Never, allowed: []string{put}, want: "at least once, since output.good.exactlyOnce is false"},
		"demanded, with no listing":    {mode: s3.Always, allowed: []string{put, get, remove}, want: "exactly once, since"},
		"demanded of a weak role":      {mode: s3.Always, allowed: []string{put, remove}, want: "allow s3:GetObject", mistake: true},
		"demanded of a heedless store": {mode: s3.Always, store: func(r *rig) { r.IgnoreConditions() }, want: "conditional writes", mistake: true},
	} {
		t.Run(name, func(t *testing.T) {
			// No answer to the test may count as a retry, which operators have alarms on.
			storage := objectstore.Options{AttemptFailed: func(_ string, err error) { t.Errorf("an attempt failed: %v", err) }}
			run(t, s3.Options{ExactlyOnce: c.mode, Storage: storage}, func(t *testing.T, r *rig) {
				r.Allow(c.allowed...)
				if c.store != nil {
					c.store(r)
				}
				guarantee, err := r.sink.Guarantee(t.Context())
				got := guarantee.String()
				if err != nil {
					got = err.Error()
				}
				if !strings.Contains(got, c.want) || fault.IsMistake(err) != c.mistake || !slices.Equal(r.keys(), c.left) {
					t.Errorf("got %q, and left %v", got, r.keys())
				}
			})
		})
	}
}

func TestAnOutageAtTheStartDoesNotWeakenTheGuarantee(t *testing.T) {
	for _, failure := range []error{fakeaws.Fail(http.StatusServiceUnavailable, "SlowDown"), fakeaws.ErrDropped, fakeaws.Fail(http.StatusForbidden, "InvalidAccessKeyId")} {
		run(t, s3.Options{ExactlyOnce: s3.WherePossible}, func(t *testing.T, r *rig) {
			r.Allow()
			over := time.Now().Add(time.Hour)
			r.Intercept(func(context.Context, *fakeaws.Call) error {
				if time.Now().Before(over) {
					return failure
				}
				return nil
			})
			if once, err := r.sink.IsExactlyOnce(t.Context()); !once || err != nil {
				t.Errorf("after %v: exactly once is %t: %v", failure, once, err)
			}
		})
	}
}

// intended gives a part with an intent, and its items.
func (r *rig) intended(t *testing.T, docs ...format.Doc) (*batching.Part, []batching.Item) {
	t.Helper()
	part := r.partOf(t, docs...)
	part.Intent = &batching.Intent{ID: uuid.New(), Time: time.Now()}
	return part, r.encode(t, docs...)
}

// verdicts are those of a new owner of the shard.
func (r *rig) verdicts(t *testing.T, intent *batching.Intent, items ...batching.Item) (verdicts []sink.Verdict) {
	t.Helper()
	settlement := r.sink.Settle(*intent)
	for _, item := range items {
		if err := settlement.Fence(t.Context(), []any{item.Group}); err != nil {
			t.Fatal(err)
		}
		verdicts = append(verdicts, settlement.Verdict(&item))
	}
	return verdicts
}

func TestAFenceAndAnUploadAgreeOnWhichCameFirst(t *testing.T) {
	run(t, s3.Options{}, func(t *testing.T, r *rig) {
		r.Allow(put, get)
		part, items := r.intended(t, good("fenced", "x"), good("landed", "y"))
		r.verdicts(t, part.Intent, items[0])

		// Each key first meets a conflict, and then loses its reply.
		tries := make(chan map[string]int, 1)
		tries <- map[string]int{}
		r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			counts := <-tries
			defer func() { tries <- counts }()
			counts[call.Key]++
			switch counts[call.Key] {
			case 1:
				return fakeaws.Fail(http.StatusConflict, "ConditionalRequestConflict")
			case 2:
				_ = call.Apply()
				return fakeaws.ErrDropped
			}
			return nil
		})
		fenced, _ := errors.AsType[*sink.FencedError](r.sink.Store(t.Context(), part))
		if fenced == nil || fenced.MayRepeat || !slices.Equal(fenced.Objects, part.Objects[:1]) {
			t.Errorf("the old owner is told %+v", fenced)
		}
		if got := r.verdicts(t, part.Intent, items...); !slices.Equal(got, []sink.Verdict{sink.NotStored, sink.Stored}) {
			t.Errorf("the new owner is told %v", got)
		}
		r.want(t, "", "y\n")
	})
}

func TestAKeyThatCannotBeReadProvesNothing(t *testing.T) {
	run(t, s3.Options{}, func(t *testing.T, r *rig) {
		part, items := r.intended(t, good("s", "x"))
		if err := r.sink.Store(t.Context(), part); err != nil {
			t.Fatal(err)
		}
		if got := r.verdicts(t, part.Intent, items...); got[0] != sink.Unknown {
			t.Errorf("the new owner is told %v", got)
		}
		if fenced, _ := errors.AsType[*sink.FencedError](r.sink.Store(t.Context(), part)); fenced == nil || !fenced.MayRepeat {
			t.Errorf("the old owner is told %+v", fenced)
		}
	})
}

func TestSettlingWaitsOutAnOutage(t *testing.T) {
	run(t, s3.Options{}, func(t *testing.T, r *rig) {
		r.Allow(put, get)
		part, items := r.intended(t, good("s", "x"))
		if err := r.sink.Store(t.Context(), part); err != nil {
			t.Fatal(err)
		}
		over := time.Now().Add(time.Hour)
		r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "GetObject" && time.Now().Before(over) {
				return fakeaws.Fail(http.StatusServiceUnavailable, "SlowDown")
			}
			return nil
		})
		if got := r.verdicts(t, part.Intent, items...); got[0] != sink.Stored {
			t.Errorf("the new owner is told %v", got)
		}
	})
}

func badRow(sequence, payload, message string) format.Doc {
	origin := stream.Origin{Shard: lane{}.Shard(), Position: stream.Position{Sequence: sequence}}
	failure := badrow.Failure{Cause: badrow.CauseInvalidJSON, Payload: []byte(payload), Message: message, Origin: origin}
	return format.Doc{Origin: origin, Line: badrow.NewWriter("1.0.0", time.Now).Append(nil, &failure)}
}

func TestOnlyTheBadRowsInTheObjectCountAsStored(t *testing.T) {
	run(t, s3.Options{Layout: layoutOf(t, ""), BadRows: true}, func(t *testing.T, r *rig) {
		r.Allow(put, get)
		part, _ := r.intended(t, badRow("1", "a", "first time"), badRow("3", "c", "first time"))
		if err := r.sink.Store(t.Context(), part); err != nil {
			t.Fatal(err)
		}
		again := r.encode(t, badRow("1", "a", "another reason"), badRow("2", "a", "good before"), badRow("3", "inside c", "good before"))
		if got := r.verdicts(t, part.Intent, again...); !slices.Equal(got, []sink.Verdict{sink.Stored, sink.NotStored, sink.Unknown}) {
			t.Errorf("the new owner is told %v", got)
		}

		time.Sleep(time.Hour) // until the sink has forgotten what it read
		// An archived object answers a HEAD, but cannot be read.
		r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.S3.Header.Get("If-Match") != "" {
				return fakeaws.Fail(http.StatusForbidden, "InvalidObjectState")
			}
			return nil
		})
		if got := r.verdicts(t, part.Intent, again[0]); got[0] != sink.Unknown {
			t.Errorf("of an archived object, the new owner is told %v", got)
		}
	})
}

func TestWhatOverflowsDependsOnTheKinesisRecordAlone(t *testing.T) {
	run(t, s3.Options{}, func(t *testing.T, r *rig) {
		docs := []format.Doc{good("common", "an earlier record")}
		for range batching.MaxObjectsPerRecord {
			docs = append(docs, good("s"+uuid.NewString(), "x"))
		}
		docs = append(docs, good("common", "one too many"))
		for i := 1; i < len(docs); i++ {
			docs[i].Origin.Sequence = "2"
		}
		for _, items := range [][]batching.Item{r.encode(t, docs...), r.encode(t, docs[1:]...)} {
			if first := slices.IndexFunc(items, func(item batching.Item) bool { return item.Group == nil }); first != len(items)-1 {
				t.Errorf("item %d of %d is the first to overflow", first, len(items))
			}
		}
	})
}
