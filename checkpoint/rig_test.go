package checkpoint_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"s3-loader/checkpoint"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/loader/kcl"
	"s3-loader/test/fakeaws"
)

const period = 10 * time.Second

var firstShard = fakeaws.ShardID(0)

type rig struct {
	*fakeaws.Cloud
	t        *testing.T
	stream   *fakeaws.Stream
	debounce time.Duration
	log      *zap.Logger
}

func run(t *testing.T, shards int, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Cloud: fakeaws.New(), t: t, debounce: period, log: zap.NewNop()}
		r.stream = r.CreateStream("events", shards)
		test(r)
	})
}

// worker is a coordinator whose holder reads nothing, and does as the test says.
type worker struct {
	t           *testing.T
	cancel      context.CancelFunc
	done        chan struct{}
	coordinator *checkpoint.Coordinator

	mu      sync.Mutex
	tenures map[string]*tenure
	takes   int
}

type tenure struct {
	*checkpoint.Lease
	finish chan error
}

func (w *worker) ReadShard(ctx context.Context, lease *checkpoint.Lease) (err error) {
	held := &tenure{Lease: lease, finish: make(chan error, 1)}
	w.mu.Lock()
	w.tenures[lease.Shard()] = held
	w.takes++
	w.mu.Unlock()
	select {
	case err = <-held.finish:
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.tenures, lease.Shard())
	return err
}

func (w *worker) Fail(err error) { w.t.Errorf("the coordinator failed: %v", err) }

func (w *worker) lease(shard string) *tenure {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tenures[shard]
}

func (w *worker) counts() (held, takes int) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.tenures), w.takes
}

func (w *worker) held() int {
	held, _ := w.counts()
	return held
}

func (w *worker) stop() {
	w.cancel()
	<-w.done
}

// start runs a worker whose calls are known to the cloud as caller.
func (r *rig) start(caller, name string) *worker {
	cloud, tuning := r.Config(caller), awsclient.Tuning{Attempts: 3, AttemptTimeout: 15 * time.Second}
	source := kcl.New(awsclient.Kinesis(cloud, tuning), kcl.Options{StreamName: "events", Log: zap.NewNop()})
	coordinator := checkpoint.NewCoordinator(checkpoint.NewTable(awsclient.DynamoDB(cloud, tuning), "app"), source, checkpoint.Options{
		WorkerName: name, LeaseDuration: period, Debounce: r.debounce, Backoff: retry.Backoff{Min: 100 * time.Millisecond, Max: time.Second},
		MaxForced: 2, InitialPosition: checkpoint.TrimHorizon, Log: r.log,
	})
	ctx, cancel := context.WithCancel(r.t.Context())
	w := &worker{t: r.t, coordinator: coordinator, cancel: cancel, done: make(chan struct{}), tenures: map[string]*tenure{}}
	go func() {
		defer close(w.done)
		if err := coordinator.Start(ctx); err != nil {
			r.t.Errorf("start %s: %v", caller, err)
			return
		}
		if err := coordinator.Run(ctx, r.t.Context(), w); err != nil && r.t.Context().Err() == nil {
			r.t.Errorf("run %s: %v", caller, err)
		}
	}()
	r.t.Cleanup(func() { <-w.done })
	return w
}

// started is start, and a moment for the first round.
func (r *rig) started(name string) *worker {
	w := r.start(name, name)
	time.Sleep(2 * time.Second)
	return w
}

func (r *rig) cutOff(caller string) {
	r.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Caller == caller {
			return fakeaws.ErrDropped
		}
		return nil
	})
}

func (r *rig) want(shard, attribute, value string) {
	r.t.Helper()
	synctest.Wait()
	if got := r.Row("app", shard).Text(attribute); got != value {
		r.t.Errorf("%s of %s is %q, want %q", attribute, shard, got, value)
	}
}

// javaWrite does what any Java KCL write does: it moves the counter, and keeps unknown attributes.
func (r *rig) javaWrite(shard, owner string) {
	row := r.Row("app", shard)
	counter, err := strconv.ParseInt(row.Text("leaseCounter"), 10, 64)
	if err != nil {
		r.t.Fatal(err)
	}
	row["leaseOwner"], row["leaseCounter"] = fakeaws.String(owner), fakeaws.Number(counter+1)
	r.PutRow("app", row)
}

func javaRow(shard string) fakeaws.Item {
	return fakeaws.Item{
		"leaseKey": fakeaws.String(shard), "leaseOwner": fakeaws.String("java"), "leaseCounter": fakeaws.Number(7),
		"checkpoint": fakeaws.String(checkpoint.TrimHorizon), "ownerSwitchesSinceCheckpoint": fakeaws.Number(2),
	}
}

func at(sequence string) stream.Position { return stream.Position{Sequence: sequence} }
