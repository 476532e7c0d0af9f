package loader_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

func isFence(call *fakeaws.Call) bool {
	return call.Action == "PutObject" && strings.HasSuffix(call.Key, ".gz") && len(call.S3.Body) <= fenceBytes
}

// A policy may close old folders to writes, and a fence goes to the folder of the last owner's time.
func TestAFenceThatIsRefusedStoresTheLinesAndDoesNotWait(t *testing.T) {
	exactlyOnce(t, 1, func(r *rig) {
		r.putEach("early", "late")
		r.crashInBatch("victim")
		r.spoil("survivor", func(ctx context.Context, call *fakeaws.Call) error {
			if isFence(call) {
				return denied(ctx, call)
			}
			return nil
		})
		survivor := r.start("survivor")
		time.Sleep(time.Hour)
		r.stop(survivor)
		r.wantEachOnce()
		if r.logs.FilterMessageSnippet("may now be stored twice").Len() != 1 {
			t.Error("there is no warning")
		}
	})
}

// The rig decodes on two goroutines.
func TestShardsThatSettleDoNotStallTheOthers(t *testing.T) {
	exactlyOnce(t, 3, func(r *rig) {
		shards := r.stream.OpenShards()
		for _, shard := range shards[:2] {
			r.stream.PutTo(shard, []byte(r.event("late")))
		}
		r.crashInBatch("victim")
		mend := r.spoil("survivor", func(ctx context.Context, call *fakeaws.Call) error {
			if isFence(call) {
				return fakeaws.Fail(503, "SlowDown")
			}
			return nil
		})
		survivor := r.start("survivor")
		time.Sleep(6 * leasePeriod)
		fresh := r.event("other")
		r.stream.PutTo(shards[2], []byte(fresh))
		time.Sleep(5 * time.Minute)
		if r.stored()[fresh] == 0 {
			t.Error("a shard that has nothing to settle has not been read for five minutes")
		}
		mend()
		time.Sleep(time.Minute)
		r.stop(survivor)
		r.wantEachOnce()
	})
}

func TestShardsShareWhatTheyFindOutAboutAnObject(t *testing.T) {
	exactlyOnce(t, 4, func(r *rig) {
		r.putEach("early", "late")
		r.crashInBatch("victim")
		var requests atomic.Int64
		r.spoil("survivor", func(_ context.Context, call *fakeaws.Call) error {
			if strings.HasPrefix(call.Key, "early/") {
				requests.Add(1)
			}
			return nil
		})
		r.shift("survivor")
		if r.wantEachOnce(); requests.Load() != 1 {
			t.Errorf("the object that had landed got %d requests", requests.Load())
		}
	})
}

// The store stopped honouring conditions after the new owner's test, so only looking first saves the object.
func TestNoFenceIsSentToAKeyThatHasAnObject(t *testing.T) {
	exactlyOnce(t, 1, func(r *rig) {
		r.putEach("early", "late")
		r.crashInBatch("victim")
		r.spoil("survivor", func(_ context.Context, call *fakeaws.Call) error {
			if strings.HasSuffix(call.Key, ".gz") {
				r.IgnoreConditions()
			}
			return nil
		})
		r.shift("survivor")
		r.wantEachOnce()
	})
}

// Some stores look for the key when a request begins, and write when it ends. They refuse a write that follows another.
func TestAStoreWhoseConditionIsNotAtomicLosesNoLine(t *testing.T) {
	exactlyOnce(t, 2, func(r *rig) {
		r.IgnoreConditions()
		checkThenWrite := func(call *fakeaws.Call, meanwhile func()) error {
			isThere := slices.ContainsFunc(r.Objects("archive"), func(o fakeaws.Object) bool { return o.Key == call.Key })
			if isThere && call.S3.Header.Get("If-None-Match") != "" {
				return fakeaws.Fail(412, "PreconditionFailed")
			}
			meanwhile()
			return nil
		}
		uploading, fencing := make(chan struct{}), make(chan struct{})
		beginUpload, beginFence := sync.OnceFunc(func() { close(uploading) }), sync.OnceFunc(func() { close(fencing) })
		r.spoil("a", func(ctx context.Context, call *fakeaws.Call) error {
			if call.Action != "PutObject" {
				return nil
			}
			return checkThenWrite(call, func() {
				time.Sleep(10 * time.Millisecond)
				if strings.HasPrefix(call.Key, "s/") {
					beginUpload()
					select {
					case <-fencing:
					case <-time.After(25 * time.Second):
					}
				}
			})
		})
		r.spoil("b", func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateItem" && call.Key != firstShard {
				return fakeaws.ErrDropped // so it claims nothing else
			}
			if call.Action != "PutObject" {
				return nil
			}
			return checkThenWrite(call, func() {
				if isFence(call) {
					beginFence()
				}
				time.Sleep(10 * time.Millisecond)
			})
		})
		r.putEach("s")
		a := r.start("a")
		<-uploading
		row := r.Row("app", firstShard)
		delete(row, "leaseOwner")
		row["leaseCounter"] = fakeaws.Number(100)
		r.PutRow("app", row)
		b := r.start("b")
		time.Sleep(4 * leasePeriod)
		r.stop(a, b)
		if r.logs.FilterMessageSnippet("at least once, since the store").Len() == 0 {
			t.Error("the store was not found out")
		}
		stored := r.stored()
		for _, line := range r.sent {
			if stored[line] == 0 {
				t.Errorf("%s is lost", line)
			}
		}
	})
}
