package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/fault"
	"s3-loader/test/fakeaws"
)

const (
	base = `
		purpose = SELF_DESCRIBING
		input { streamName = in, appName = app }
		batching.maxDelay = 1s
		output.good.pathStyle = true
		iceberg.catalog { type = glue, warehouse = "s3://bucket/lake" }
	`
	tablesOnly = `output { good.table = lake.events, bad.table = lake.failures }` + "\n"
	goodRecord = `{"schema":"iglu:com.example/click/jsonschema/1-0-0","data":{}}`
)

// site is the command's wiring on a fake cloud, inside a synctest bubble.
type site struct {
	*fakeaws.Cloud
	t       *testing.T
	in, bad *fakeaws.Stream
	// wrapClient, if set, puts a service of the test's own between the workers and the cloud.
	wrapClient func(aws.HTTPClient) aws.HTTPClient
}

func inBubble(t *testing.T, test func(*site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &site{Cloud: fakeaws.New(), t: t}
		s.CreateBucket("bucket")
		s.in, s.bad = s.CreateStream("in", 2), s.CreateStream("bad", 1)
		test(s)
	})
}

type worker struct {
	monitor *telemetry.Monitor
	logs    *observer.ObservedLogs
	// wait returns the run's error, and stop does so after a SIGTERM.
	wait, stop func() error
}

func (s *site) start(name, settings string) *worker {
	s.t.Helper()
	cfg, _, err := config.Parse("loader.hocon", []byte(base+settings), []string{"S3_LOADER_INPUT__WORKER_IDENTIFIER=" + name})
	if err != nil {
		s.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	core, logs := observer.New(zap.InfoLevel)
	parts := newWiring(cfg, zap.NewNop())
	parts.Log = zap.New(core)
	parts.Cloud = s.cloudFor(name)
	w, done := &worker{monitor: parts.Monitor, logs: logs}, make(chan error, 1)
	go func() { done <- loadStream(ctx, parts) }()
	w.wait = sync.OnceValue(func() error { return <-done })
	w.stop = func() error {
		cancel()
		return w.wait()
	}
	s.t.Cleanup(func() { _ = w.stop() })
	return w
}

func (s *site) cloudFor(caller string) aws.Config {
	cloud := s.Config(caller)
	if s.wrapClient != nil {
		cloud.HTTPClient = s.wrapClient(cloud.HTTPClient)
	}
	return cloud
}

func (w *worker) series(name string) string {
	reply := httptest.NewRecorder()
	w.monitor.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	_, rest, _ := strings.Cut(reply.Body.String(), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestBadRowsAreStoredFirstAndTheGoodTableLast(t *testing.T) {
	inBubble(t, func(s *site) {
		w := s.start("a", tablesOnly+`output { good.path = "s3://bucket/good", bad.path = "s3://bucket/bad", bad.streamName = bad }`)
		time.Sleep(time.Minute)
		var mu sync.Mutex
		var order []string
		s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			mu.Lock()
			defer mu.Unlock()
			if call.Action == "UpdateTable" || call.Action == "PutRecords" {
				order = append(order, call.Resource)
			} else if folder, _, _ := strings.Cut(call.Key, "/"); call.Action == "PutObject" && folder != "lake" {
				order = append(order, folder+"/")
			}
			return nil
		})
		s.in.Put("k", []byte(goodRecord))
		s.in.Put("k", []byte("not JSON"))
		time.Sleep(time.Minute)
		err := w.stop()
		slices.Sort(order[:2]) // these store side by side
		if want := []string{"bad/", "lake.failures", "bad", "good/", "lake.events"}; err != nil || !slices.Equal(order, want) {
			s.t.Errorf("stored in %v (%v), want %v", order, err, want)
		}
	})
}

func TestTablesTakeOneBatchAtATime(t *testing.T) {
	inBubble(t, func(s *site) {
		s.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateTable" {
				<-ctx.Done()
			}
			return nil
		})
		s.start("a", tablesOnly+`output.good.path = "s3://bucket/good", uploadParallelismFactor = 4`)
		for range 4 {
			s.in.Put("k", []byte(goodRecord))
			time.Sleep(10 * time.Second)
		}
		if objects := slices.DeleteFunc(s.Objects("bucket"), func(o fakeaws.Object) bool { return !strings.HasPrefix(o.Key, "good/") }); len(objects) != 1 {
			s.t.Errorf("%d batches reached the path while the first waited for the table", len(objects))
		}
	})
}

func TestOversizedBadRowPointsToTheDestinationThatKeepsIt(t *testing.T) {
	for settings, want := range map[string]string{
		tablesOnly + `output.bad.path = "s3://bucket/bad"`:                      "s3://bucket/bad/",
		tablesOnly + `output.good.path = "s3://bucket/good"`:                    "the Iceberg table lake.failures",
		`output.good { table = lake.events, path = "s3://bucket/good" }` + "\n": "s3://bucket/good/",
	} {
		inBubble(t, func(s *site) {
			s.start("a", settings+"\noutput.bad.streamName = bad")
			s.in.Put("k", []byte(strings.Repeat("x", 1<<20)))
			time.Sleep(time.Minute)
			if rows := s.bad.Records(); len(rows) != 1 || !strings.Contains(string(rows[0].Data), want) {
				s.t.Errorf("%s: none of the stream's %d rows is the one that names %s", settings, len(rows), want)
			}
		})
	}
}

// failGlue gives every call to the catalog the error.
func (s *site) failGlue(err error) {
	s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Service == fakeaws.Glue {
			return err
		}
		return nil
	})
}

func TestCatalogsOutageIsWaitedOutWhileLoadingStarts(t *testing.T) {
	inBubble(t, func(s *site) {
		s.failGlue(fakeaws.ErrDropped)
		w := s.start("a", tablesOnly)
		s.in.Put("k", []byte(goodRecord))
		time.Sleep(5 * time.Minute)
		if leases, unhealthy := w.series("s3loader_leases"), w.series("s3loader_unhealthy"); leases != "2" || unhealthy != "1" {
			s.t.Errorf("in the outage: %s leases, unhealthy %s", leases, unhealthy)
		}
		s.failGlue(nil)
		time.Sleep(time.Minute)
		// The bad table has had no row to make it appear.
		rows, created := w.series(`s3loader_table_rows_total{table="lake.events"}`), s.Calls()["glue:CreateTable"]
		if err := w.stop(); err != nil || rows != "1" || s.GlueParameters("lake.failures")["table_type"] != "ICEBERG" {
			s.t.Errorf("after it: %v, %s rows, %d calls to create a table", err, rows, created)
		}
	})
}

func TestCatalogsMistakeEndsTheRunEvenAfterAnOutage(t *testing.T) {
	for _, outage := range []time.Duration{0, time.Minute} {
		inBubble(t, func(s *site) {
			denied := fakeaws.Fail(400, "AccessDeniedException")
			if s.failGlue(denied); outage > 0 {
				s.failGlue(fakeaws.ErrDropped)
				time.AfterFunc(outage, func() { s.failGlue(denied) })
			}
			w := s.start("a", tablesOnly)
			defer time.AfterFunc(outage+time.Minute, func() { _ = w.stop() }).Stop()
			if err := w.wait(); !fault.IsMistake(err) || !regexp.MustCompile(`^.*table lake\.\w+.*policy.*$`).MatchString(err.Error()) {
				s.t.Errorf("after an outage of %s: got %v, want one line with the table and the remedy", outage, err)
			}
			if leases := s.Rows("app"); (len(leases) > 0) != (outage > 0) {
				s.t.Errorf("after an outage of %s: %d lease rows", outage, len(leases))
			}
		})
	}
}

func TestOneWorkerMaintainsAndAStopDoesNotWaitForIt(t *testing.T) {
	inBubble(t, func(s *site) {
		const settings = tablesOnly + `iceberg.maintenance { interval = 2 minutes, snapshotMaxAge = 1s }`
		workers := []*worker{s.start("a", settings), s.start("b", settings)}
		for range 3 {
			time.Sleep(20 * time.Second)
			s.in.Put("k", []byte(goodRecord))
		}
		time.Sleep(2 * time.Minute)
		var rounds []string
		for _, w := range workers {
			rounds = append(rounds, fmt.Sprint(w.series(`s3loader_table_maintenance_rounds_total{table="lake.events"}`), " round, expired: ",
				w.series(`s3loader_table_expired_snapshots_total{table="lake.events"}`) != "0"))
		}
		if slices.Sort(rounds); !slices.Equal(rounds, []string{"0 round, expired: false", "1 round, expired: true"}) {
			s.t.Errorf("the workers made %q", rounds)
		}

		waiting := make(chan struct{}, 2)
		s.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
			if call.Service == fakeaws.Glue {
				waiting <- struct{}{}
				<-ctx.Done()
			}
			return nil
		})
		<-waiting
		began := time.Now()
		for _, w := range workers {
			if err := w.stop(); err != nil || time.Since(began) > time.Second {
				s.t.Errorf("the stop took %s: %v", time.Since(began), err)
			}
		}
	})
}
