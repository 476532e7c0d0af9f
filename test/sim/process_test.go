package sim_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

const (
	streamName      = "events"
	tableName       = "leases"
	bucketName      = "archive"
	shutdownTimeout = 25 * time.Second
)

// process is one life of a worker.
type process struct {
	id       string
	version  version
	loader   *loader.Loader
	ledger   *ledger
	link     *link
	cancel   context.CancelFunc
	stopping <-chan struct{}
	exited   chan struct{}
	monitor  *telemetry.Monitor
	tables   func() []*wiring.Table
	// goodTable is zero if it has none.
	goodTable checkpoint.Destination

	// Set before exited is closed.
	exitedAt time.Time
	err      error
	// Only the goroutine that drives the world touches these.
	stoppedAt time.Time

	mu       sync.Mutex // guards the fields below
	buffered map[string]bool
	flushes  int
	// lastFlush is how long the last batch took to store.
	lastFlush time.Duration
}

func processID(number int) string { return fmt.Sprintf("p%d", number) }

// refused reports whether the process met a fleet that had moved on: to the tables, or to another rule. It must have exited.
func (p *process) refused() bool {
	return p.metOtherRule() || p.version == archiveOnly && isRefusal(p.err)
}

func (p *process) metOtherRule() bool {
	return errors.Is(p.err, sink.ErrInDoubt) && strings.Contains(p.err.Error(), "from a loader whose output.good.table is")
}

func (p *process) Fetched(stream.Fetch) {}

func (p *process) Buffered(output *decode.Output) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, unit := range output.Units {
		p.buffered[unit.Position.Sequence] = true
	}
}

// Flushed shows the ledger whole batches, of which S3 sees only single objects.
func (p *process) Flushed(batch *batching.Batch, _ batching.Tally, took time.Duration) {
	p.ledger.batched(p.id, batch)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flushes++
	p.lastFlush = took
}

func (p *process) hasBuffered(sequence string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffered[sequence]
}

func (p *process) flushCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.flushes
}

// sabotage wraps a worker's parts in faulty ones, to show that the checks can fail. Any field may be nil.
type sabotage struct {
	stream func(checkpoint.Stream) checkpoint.Stream
	source func(loader.Stream) loader.Stream
	// sink wraps the sinks of objects, and table those of tables.
	sink, table func(*world, sink.Destination) sink.Destination
	// leasing and gaps change what a worker tells the lease table, and what it reads for a table that is behind.
	leasing  func(*checkpoint.Options)
	gaps     func(loader.Stream) loader.Stream
	settings func(*config.Config)
	// client wraps all a worker's calls.
	client func(aws.HTTPClient) aws.HTTPClient
}

// configure gives a worker its settings, with the default retries and timeouts.
func (w *world) configure(v version, name string) *config.Config {
	const bucket = "s3://" + bucketName + "/"
	lines := []string{
		fmt.Sprintf("input { streamName = %s, appName = %q, workerIdentifier = %q }", streamName, w.app, name),
		fmt.Sprintf("output { good.pathStyle = true, bad.path = %q }", bucket+"bad"),
		"purpose = SELF_DESCRIBING",
	}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if w.Typed || w.Routed {
		add("purpose = JSON")
	}
	table, retired := namespace+"."+goodTable, ""
	switch {
	case v == rerouted:
		table, retired = ruleByKind, ruleByType
	case w.ChangesRule:
		table, retired = ruleByType, ruleByKind
	case w.Routed:
		table = ruleByType
	}
	if v == tablesRetired {
		retired = table
	}
	if retired != "" {
		add("output.retired = [%q]", retired)
	}
	switch v {
	case otherArchive:
		add("output.good.path = %q", bucket+"other")
	case tablesOnly:
	default:
		add("output.good.path = %q", bucket+"good")
		if w.Routed {
			add(`output.good.partitionFormat = "type={.type}"`)
		}
	}
	if w.Tables && (v == usual || v == rerouted || v == tablesOnly) {
		add("output { good.table = %q, bad.table = %s.%s }", table, namespace, badTable)
		add("iceberg.catalog { type = glue, warehouse = %q }", bucket+lakeFolder)
		if w.Typed {
			add(`output.good.schema = "testdata/record.schema.json"`)
		}
		if w.Routed {
			add("output.good.schema = infer")
		}
	}
	if w.hasMirrors() {
		add("%s", w.mirrorSettings())
	}
	cfg, _, err := config.Parse("loader.hocon", []byte(strings.Join(lines, "\n")), nil)
	if err != nil {
		panic(err)
	}

	input := &cfg.Input
	input.LeaseDuration = w.Lease
	input.DebounceCheckpoints = w.Debounce
	input.InitialPosition.Type = config.PositionType(w.Position)
	if w.Position == checkpoint.AtTimestamp {
		input.InitialPosition.Timestamp = w.began.Add(w.Timestamp)
	}
	input.RetrievalMode = config.RetrievalMode{
		Type: config.Polling, MaxRecords: w.MaxRecords, MaxRecordsWhenBehind: 4 * w.MaxRecords, IdleTimeBetweenReads: w.Idle,
	}
	if w.FanOut {
		input.RetrievalMode.Type = config.FanOut
	}
	input.MaxLeasesToStealAtOneTimeFactor = factorFor(2)
	cfg.CPUParallelismFactor = factorFor(2)
	cfg.UploadParallelismFactor = factorFor(w.Uploads)
	cfg.Batching = config.Batching{MaxBytes: w.MaxBytes, MaxDelay: w.MaxDelay}
	cfg.Output.Good.CompressionLevel = 1
	cfg.ShutdownTimeout = shutdownTimeout
	cfg.Iceberg.Maintenance.MaxSnapshots = 10
	if w.MaintainEvery > 0 {
		cfg.Iceberg.Maintenance.Interval = w.MaintainEvery
		cfg.Iceberg.Maintenance.SnapshotMaxAge = w.MaintainEvery
	}
	if v == unaware {
		cfg.Output.Good.ExactlyOnce = "false"
	}
	if w.sabotage.settings != nil {
		w.sabotage.settings(cfg)
	}
	return cfg
}

// factorFor is the factor for each CPU that gives count on this machine.
func factorFor(count int) float64 { return (float64(count) - 0.5) / float64(runtime.GOMAXPROCS(0)) }

// wire puts a loader together with the s3-loader command's wiring, and then adds any sabotage.
func (w *world) wire(p *process, name string, skew time.Duration) *loader.Loader {
	cfg, log := w.configure(p.version, name), w.log.Named(p.id)
	p.monitor = telemetry.New(telemetry.Options{Config: cfg, Log: log})
	parts := wiring.Wiring{
		Config: cfg, Cloud: w.cloud.Config(p.id), Log: log, Monitor: p.monitor, Version: "0.0.0", Stopping: p.stopping,
		Now: func() time.Time { return time.Now().Add(skew) },
	}
	parts.Cloud.HTTPClient = wrapped[aws.HTTPClient](linkedClient{parts.Cloud.HTTPClient, p.link}, w.sabotage.client)
	parts.Cloud.Credentials = aws.AnonymousCredentials{} // the fake checks no signature, and signing is slow
	kinesis := parts.Stream()
	out := must(parts.Outputs(kinesis))
	p.tables = out.Tables

	leasing := parts.Leasing(out)
	for _, destination := range leasing.Destinations {
		if destination.Coverage != nil {
			p.goodTable = destination
		}
	}
	if p.version == unaware {
		leasing.Destinations = nil
		parts.Cloud.HTTPClient = blindClient{parts.Cloud.HTTPClient} // only the lease table's client is yet to be made
	}
	if w.sabotage.leasing != nil {
		w.sabotage.leasing(&leasing)
	}
	listing := wrapped[checkpoint.Stream](kinesis, w.sabotage.stream)
	options := parts.Loading(kinesis, checkpoint.NewCoordinator(parts.LeaseTable(), listing, leasing), out)
	p.ledger = w.ledger
	options.Observer = p
	options.Stream = wrapped(options.Stream, w.sabotage.source)
	options.GapStream = wrapped(options.GapStream, w.sabotage.gaps)

	spoil := func(with func(*world, sink.Destination) sink.Destination, destinations ...*sink.Destination) {
		for _, d := range destinations {
			if with != nil && *d != nil {
				*d = with(w, *d)
			}
		}
	}
	plan := &options.Plan
	spoil(w.sabotage.sink, &plan.BadPath, &plan.Objects)
	spoil(w.sabotage.table, &plan.BadTable, &plan.Table)
	return loader.New(options)
}

func wrapped[T any](part T, wrap func(T) T) T {
	if wrap == nil {
		return part
	}
	return wrap(part)
}
