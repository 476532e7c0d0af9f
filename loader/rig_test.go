package loader_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/protobuf/encoding/protowire"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/loader/kcl"
	"s3-loader/sink"
	"s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
)

const (
	leasePeriod     = 10 * time.Second
	shutdownTimeout = 25 * time.Second
)

var firstShard = fakeaws.ShardID(0)

// rig is a cloud, and the settings of the next worker to start in it.
type rig struct {
	*fakeaws.Cloud
	t      *testing.T
	stream *fakeaws.Stream
	logs   *observer.ObservedLogs
	log    *zap.Logger
	sent   []string

	streamName, consumer string
	partitionFormat      string
	initial              string
	timestamp            time.Time
	maxBytes             int64
	maxDelay             time.Duration
	exactlyOnce          s3.ExactlyOnce
	fingerprint          string
	table                sink.Destination
	decoding             decode.Options
	observer             loader.Observer

	mu     sync.Mutex
	faults map[string]fakeaws.Interceptor // by caller, service or action
}

func inMode(t *testing.T, consumer string, shards int, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		r := &rig{
			Cloud: fakeaws.New(), t: t, logs: logs, log: zap.New(core), faults: map[string]fakeaws.Interceptor{},
			streamName: "events", consumer: consumer, initial: checkpoint.TrimHorizon, maxBytes: 64 << 20, maxDelay: 20 * time.Second,
			decoding: decode.Options{Parallelism: 2}, observer: quiet{},
		}
		r.stream = r.CreateStream("events", shards)
		r.CreateBucket("archive")
		r.Intercept(r.intercept)
		test(r)
	})
}

func polling(t *testing.T, shards int, test func(*rig)) { t.Helper(); inMode(t, "", shards, test) }

func bothModes(t *testing.T, shards int, test func(*rig)) {
	t.Run("polling", func(t *testing.T) { polling(t, shards, test) })
	t.Run("fan-out", func(t *testing.T) { inMode(t, "app", shards, test) })
}

// spoil passes the calls of a worker, service or action through fault, until mend is called.
func (r *rig) spoil(target string, fault fakeaws.Interceptor) (mend func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[target] = fault
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.faults, target)
	}
}

func (r *rig) intercept(ctx context.Context, call *fakeaws.Call) error {
	for _, target := range []string{call.Caller, call.Service, call.Action} {
		r.mu.Lock()
		fault := r.faults[target]
		r.mu.Unlock()
		if fault != nil {
			return fault(ctx, call)
		}
	}
	return nil
}

func unavailable(context.Context, *fakeaws.Call) error {
	return fakeaws.Fail(503, "ServiceUnavailable")
}

func hang(ctx context.Context, _ *fakeaws.Call) error {
	<-ctx.Done()
	return ctx.Err()
}

type quiet struct{}

func (quiet) Stored(sink.Receipt)                                    {}
func (quiet) Failed(error)                                           {}
func (quiet) Fetched(stream.Fetch)                                   {}
func (quiet) Buffered(*decode.Output)                                {}
func (quiet) Flushed(*batching.Batch, batching.Tally, time.Duration) {}

type worker struct {
	*loader.Loader
	name   string
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (r *rig) start(name string) *worker {
	cloud, log := r.Config(name), r.log.Named(name)
	tuning := awsclient.Tuning{Attempts: 10, AttemptTimeout: 15 * time.Second}
	source := kcl.New(awsclient.Kinesis(cloud, tuning), kcl.Options{
		StreamName: r.streamName, FanOutConsumer: r.consumer, MaxRecords: 750, MaxRecordsWhenBehind: 10_000,
		IdleTime: 1500 * time.Millisecond, WindowBytes: 16 << 20, Log: log,
	})
	names, err := layout.New(layout.Location{Bucket: "archive"}, r.partitionFormat, "")
	if err != nil {
		r.t.Fatal(err)
	}
	objects := s3.New(cloud, s3.Options{
		Layout: names, Level: 1, Storage: objectstore.Options{Settings: objectstore.Settings{PathStyle: true}}, Observer: quiet{},
		ExactlyOnce: r.exactlyOnce, Fingerprint: r.fingerprint, Log: log,
	})
	w := &worker{name: name, done: make(chan struct{}), Loader: loader.New(loader.Options{
		Stream: source,
		Leases: checkpoint.NewCoordinator(checkpoint.NewTable(awsclient.DynamoDB(cloud, tuning), "app"), source, checkpoint.Options{
			WorkerName: name, LeaseDuration: leasePeriod, Debounce: 10 * time.Second, MaxForced: 4,
			Backoff: retry.Backoff{Min: 100 * time.Millisecond, Max: time.Second}, InitialPosition: r.initial, InitialTimestamp: r.timestamp, Log: log,
		}),
		PipelineOptions: loader.PipelineOptions{
			Plan: loader.Plan{Objects: objects, Table: r.table}, Decoding: r.decoding,
			Batching: batching.Options{MaxBytes: r.maxBytes, MaxDelay: r.maxDelay, Parallelism: 2},
			Checks:   []loader.Check{{Try: objects.Check}}, Uploads: 4, ShutdownTimeout: shutdownTimeout, Log: log,
		},
		LeaseDuration: leasePeriod, Observer: r.observer,
		Paths: map[int]sink.Path{loader.ObjectsPart: objects},
		Names: map[int]string{loader.ObjectsPart: "s3://archive", loader.TablePart: "lake.events"},
	})}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(r.t.Context())
	go func() {
		defer close(w.done)
		w.err = w.Run(ctx)
	}()
	r.t.Cleanup(func() { <-w.done })
	return w
}

func (w *worker) stop() error {
	w.cancel()
	<-w.done
	return w.err
}

func (r *rig) stop(workers ...*worker) {
	r.t.Helper()
	for _, w := range workers {
		if err := w.stop(); err != nil {
			r.t.Errorf("%s stopped with %v", w.name, err)
		}
	}
}

// kill cuts a worker off for good, so that its drain changes nothing.
func (r *rig) kill(w *worker) {
	r.spoil(w.name, func(context.Context, *fakeaws.Call) error { return fakeaws.ErrDropped })
	w.cancel()
}

func (r *rig) next() string {
	r.sent = append(r.sent, fmt.Sprintf("event %d", len(r.sent)))
	return r.sent[len(r.sent)-1]
}

// put adds count records to each open shard, and returns the last.
func (r *rig) put(count int) (last fakeaws.Record) {
	for _, shard := range r.stream.OpenShards() {
		for range count {
			last = r.stream.PutTo(shard, []byte(r.next()))
		}
	}
	return last
}

// feed adds a record to each open shard every second.
func (r *rig) feed(duration time.Duration) {
	for range duration / time.Second {
		r.put(1)
		time.Sleep(time.Second)
	}
}

func aggregate(keyIndex uint64, records ...string) []byte {
	body := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), "key")
	for _, data := range records {
		inner := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), keyIndex)
		inner = protowire.AppendString(protowire.AppendTag(inner, 3, protowire.BytesType), data)
		body = protowire.AppendBytes(protowire.AppendTag(body, 3, protowire.BytesType), inner)
	}
	return sealAggregate(body)
}

func sealAggregate(body []byte) []byte {
	sum := md5.Sum(body)
	return append(append([]byte("\xf3\x89\x9a\xc2"), body...), sum[:]...)
}

// stored counts how often each line is in the bucket.
func (r *rig) stored() map[string]int {
	r.t.Helper()
	synctest.Wait()
	counts := map[string]int{}
	for _, object := range r.Objects("archive") {
		file, err := gzip.NewReader(bytes.NewReader(object.Body))
		if err != nil {
			r.t.Fatal(err)
		}
		text, err := io.ReadAll(file)
		if err != nil {
			r.t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			counts[strings.TrimSuffix(line, "\n")]++
		}
	}
	return counts
}

// wantEachOnce demands that the bucket holds what was sent, and nothing else.
func (r *rig) wantEachOnce() {
	r.t.Helper()
	stored := r.stored()
	var lost, duplicates int
	for _, line := range r.sent {
		if stored[line] == 0 {
			lost++
		} else {
			duplicates += stored[line] - 1
		}
		delete(stored, line)
	}
	if lost+duplicates+len(stored) > 0 {
		r.t.Errorf("of %d records %d are lost and %d repeated; %d others were stored", len(r.sent), lost, duplicates, len(stored))
	}
}

func (r *rig) attribute(shard, name string) string {
	synctest.Wait()
	return r.Row("app", shard).Text(name)
}

func (r *rig) owners() map[string]int {
	synctest.Wait()
	counts := map[string]int{}
	for _, row := range r.Rows("app") {
		if owner := row.Text("leaseOwner"); owner != "" {
			counts[owner]++
		}
	}
	return counts
}

func (r *rig) wantErrorLog(snippet string) {
	r.t.Helper()
	if r.logs.FilterLevelExact(zap.ErrorLevel).FilterMessageSnippet(snippet).Len() == 0 {
		r.t.Errorf("no error was logged about %q", snippet)
	}
}

// javaRow is a lease as the Java KCL writes it.
func javaRow(shard, checkpoint string, sub int64) fakeaws.Item {
	return fakeaws.Item{
		"leaseKey": fakeaws.String(shard), "leaseOwner": fakeaws.String("java"), "leaseCounter": fakeaws.Number(41),
		"checkpoint": fakeaws.String(checkpoint), "checkpointSubSequenceNumber": fakeaws.Number(sub),
		"ownerSwitchesSinceCheckpoint": fakeaws.Number(0),
	}
}
