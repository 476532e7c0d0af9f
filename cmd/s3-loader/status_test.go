package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/internal/retry"
	"s3-loader/test/fakeaws"
)

func wantPatterns(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no %q in:\n%s", pattern, text)
		}
	}
}

func (f *fleet) wantStatus(settings string, patterns ...string) {
	f.t.Helper()
	cfg, _, err := config.Parse("loader.hocon", []byte(base+settings), nil)
	if err != nil {
		f.t.Fatal(err)
	}
	w := newWiring(cfg, zap.NewNop())
	w.Cloud = f.cloudFor("operator")
	deployment, release, err := w.Deployment()
	if err != nil {
		f.t.Fatal(err)
	}
	defer release()
	report, err := deployment.Status(f.t.Context())
	var text strings.Builder
	if err != nil || report.WriteText(&text) != nil {
		f.t.Fatal(err)
	}
	wantPatterns(f.t, text.String(), patterns...)
}

// startWatched starts a worker that judges its own health each second, as the command's does.
func (f *fleet) startWatched(name, settings string) *worker {
	w := f.start(name, settings)
	go w.monitor.WatchHealth(f.t.Context())
	return w
}

func TestStatusTellsALiveOwnerFromADeadOneAndFromNone(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withBoth)
		f.feed(10)
		time.Sleep(20 * time.Second)
		began := time.Now()
		f.wantStatus(withBoth, `^OK: 2 shards owned by 1 live worker\nNo record is waiting`,
			`s3://bucket/good +output.good.path +- +- +stored up to`, `lake.events +output.good.table +40 +\S+Z +stored up to`, `s3://bucket/bad .* for bad rows`)
		if took := time.Since(began); took > 5*time.Second {
			t.Errorf("a healthy fleet was watched for %s", took)
		}
		f.wantStatus(withPath, `lake.events in glue .* these settings lack it`)

		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Caller == "a" {
				return fakeaws.ErrDropped
			}
			return nil
		})
		f.feed(1)
		time.Sleep(time.Hour)
		f.wantStatus(withBoth, `^DOWN: no live worker owns 2 of 2 shards\n.* has waited 1h0m1\ds\. It leaves the stream's retention in 22h59m4\ds`, `0 +abandoned +a `)

		f.Intercept(nil)
		f.stop(w)
		f.wantStatus(withBoth, `^DOWN`, `0 +unowned +- `)
	})
}

func TestStatusCountsTwoWorkersOfOneName(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.start("a", withPath)
		f.start("a", withPath)
		time.Sleep(time.Minute)
		f.wantStatus(withPath, `^OK: 2 shards owned by 2 live workers`)
	})
}

func TestStatusWaitsForAnOwnerWithLongerLeases(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.start("a", withPath+"input.leaseDuration = 90s")
		time.Sleep(time.Minute)
		for range 5 {
			f.wantStatus(withPath, `^OK`)
		}
	})
}

func TestStatusGivesTheOwnersReasonForAsLongAsItHolds(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.startWatched("a", withPath)
		f.feed(10)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "PutObject" {
				return fakeaws.Fail(http.StatusForbidden, "AccessDenied")
			}
			return nil
		})
		f.feed(30)
		f.wantStatus(withPath, `^DEGRADED: worker a says that output.good.path has been failing .*s3:PutObject on s3://bucket/good is denied`, `\nOWNER +PROBLEM\na +output.good.path`)

		f.Intercept(nil)
		time.Sleep(30 * time.Second)
		f.wantStatus(withPath, `^OK`)
		f.stop(w)
		f.wantArchivedOnce(f.sent)
	})
}

func TestASlowS3IsBlamedAndNotTheShardsThatItHoldsUp(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.in.Delete()
		f.in = f.CreateStream("in", 40)
		w := f.start("a", withPath+"batching.maxBytes = 1024, uploadParallelismFactor = 0.01, monitoring.healthProbe.unhealthyLatency = 30s")
		time.Sleep(30 * time.Second)
		f.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Action == "PutObject" {
				return retry.Sleep(ctx, 8*time.Second)
			}
			return nil
		})
		var degraded int
		for range 180 {
			f.sent = f.sendNumbered(f.sent, 100)
			time.Sleep(time.Second)
			reply := httptest.NewRecorder()
			w.monitor.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/ready", nil))
			if reply.Code != http.StatusOK {
				degraded++
				wantPatterns(t, reply.Body.String(), `^DEGRADED: output.good.path is slow, and has taken 8s over one batch`)
			}
		}
		if degraded == 0 {
			t.Error("the worker was never unhealthy")
		}
	})
}

func TestABatchIsLoggedWithEachDestinationsOwnCount(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withBoth+`purpose = JSON, output.good.table = "lake.{.type}"`)
		for range 20 {
			f.in.Put("k", []byte(`{"untyped":1}`))
		}
		f.stop(w)
		logged := w.logs.FilterMessage("stored a batch").All()
		if len(logged) != 1 || fmt.Sprint(logged[0].ContextMap()["stored"]) != "map[output.bad.path:20 output.good.path:20 output.good.table:0]" {
			t.Errorf("logged %v", logged)
		}
	})
}

func TestStatusSaysWhenRecordsAreNearTheirExpiryOrPastIt(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withPath)
		f.feed(5)
		f.stop(w)
		f.feed(5)
		time.Sleep(13 * time.Hour)
		w = f.start("b", withPath+"batching.maxDelay = 1h")
		time.Sleep(time.Minute)
		f.wantStatus(withPath, `^DEGRADED: the oldest unstored record has used up over half`)
		f.stop(w)

		f.feed(5)
		time.Sleep(25 * time.Hour)
		f.wantStatus(withPath, `^DOWN.*\nThe checkpoints of 2 shards are older than the stream's retention`)
	})
}

func TestAQuietShardsExpiredCheckpointIsNoFault(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const slow = withPath + "input { leaseDuration = 10m, retrievalMode.idleTimeBetweenReads = 1m }"
		f.start("a", slow)
		f.feed(5)
		time.Sleep(25 * time.Hour)
		f.wantStatus(slow, `^OK.*\nNo record is waiting`)
	})
}

func TestStatusStaysOKThroughAReshard(t *testing.T) {
	for delay := range 30 {
		inFleet(t, func(f *fleet) {
			f.in.Delete()
			f.in = f.CreateStream("in", 1)
			f.start("a", withPath)
			f.Intercept(func(ctx context.Context, _ *fakeaws.Call) error { return retry.Sleep(ctx, 50*time.Millisecond) })
			f.feed(10)
			f.in.Split(fakeaws.ShardID(0))
			time.Sleep(time.Duration(delay) * 150 * time.Millisecond)
			f.wantStatus(withPath, `^OK`)
		})
	}
}
