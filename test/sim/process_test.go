package sim_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/layout"
	"s3-loader/internal/record"
	"s3-loader/internal/retry"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/kcl"
	"s3-loader/sink"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/sink/s3"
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
	link     *link
	cancel   context.CancelFunc
	stopping <-chan struct{}
	exited   chan struct{}
	// These are empty without tables.
	tables      []*iceberg.Sink
	maintainers []*maintain.Maintainer

	// Set before exited is closed.
	exitedAt time.Time
	err      error
	// Only the goroutine that drives the world touches this.
	stoppedAt time.Time

	mu          sync.Mutex // guards the fields below
	buffered    map[string]bool
	flushes     int
	maintenance []maintain.Report
}

func processID(number int) string { return fmt.Sprintf("p%d", number) }

// refused reports whether the process met a fleet that had moved on to the tables. It must have exited.
func (p *process) refused() bool { return p.version == archiveOnly && isRefusal(p.err) }

func (p *process) Fetched(stream.Fetch) {}

func (p *process) Buffered(units []record.Unit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, unit := range units {
		p.buffered[unit.Position.Sequence] = true
	}
}

func (p *process) Flushed(*batching.Batch, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flushes++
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
	sink   func(*world, sink.Sink) sink.Sink
	stream func(checkpoint.Stream) checkpoint.Stream
	source func(loader.Source) loader.Source
	// sink wraps the sinks of objects, and table those of tables.
	table func(*world, sink.Sink) sink.Sink
	// leasing and gaps change what a worker tells the lease table, and what it reads for a table that is behind.
	leasing func(*checkpoint.Options)
	gaps    func(loader.Source) loader.Source
}

// wire puts a loader together as the s3-loader command does, with its default retries and timeouts.
func (w *world) wire(p *process, name string, skew time.Duration) *loader.Loader {
	log := w.log.Named(p.id)
	wallClock := func() time.Time { return time.Now().Add(skew) }
	cloud := w.cloud.Config(p.id)
	cloud.HTTPClient = linkedClient{cloud.HTTPClient, p.link}
	cloud.Credentials = aws.AnonymousCredentials{} // the fake checks no signature, and signing is slow
	tuning := awsclient.Tuning{Attempts: 10, AttemptTimeout: 15 * time.Second}

	reading := kcl.Options{
		StreamName: streamName, MaxRecords: w.MaxRecords, MaxRecordsWhenBehind: 4 * w.MaxRecords, IdleTime: w.Idle, WindowBytes: 16 << 20, Log: log,
	}
	if w.FanOut {
		reading.FanOutConsumer = w.app
	}
	kinesis := kcl.New(awsclient.Kinesis(cloud, tuning), reading)
	var source loader.Source = kinesis
	if w.sabotage.source != nil {
		source = w.sabotage.source(source)
	}
	var listing checkpoint.Stream = kinesis
	if w.sabotage.stream != nil {
		listing = w.sabotage.stream(listing)
	}

	leasing := checkpoint.Options{
		WorkerName: name, LeaseDuration: w.Lease, Debounce: w.Debounce, MaxForced: 2, InitialPosition: w.Position,
		Backoff: retry.Backoff{Min: 100 * time.Millisecond, Max: time.Second}, Log: log,
	}
	if w.Position == checkpoint.AtTimestamp {
		leasing.InitialTimestamp = w.began.Add(w.Timestamp)
	}

	client := awsclient.S3(cloud, awsclient.Tuning{Attempts: 1}, func(o *awss3.Options) { o.UsePathStyle = true })
	objects := func(content s3.Content, names *layout.Layout) (*s3.Sink, sink.Sink) {
		s := s3.New(client, s3.Options{Content: content, Layout: names, Observer: failureLog{log}, Now: wallClock})
		if w.sabotage.sink != nil {
			return s, w.sabotage.sink(w, s)
		}
		return s, s
	}
	good := folder("good", "{vendor}.{schema}")
	if p.version == otherArchive {
		good = folder("other", "")
	}
	_, badRows := objects(s3.BadRows, folder("bad", ""))
	archive, goodRecords := objects(s3.GoodRecords, good)
	tables := w.Tables && (p.version == usual || p.version == tablesOnly)

	options := loader.Options{
		Source: source,
		Decoder: record.NewDecoder(record.Options{
			Purpose: record.SelfDescribing, Layout: good, Parallelism: 2, Version: "0.0.0", Table: tables, Now: wallClock,
		}),
		// The buffer's clock only measures delays, which a skewed wall clock leaves alone.
		Buffer:  batching.New(batching.Options{MaxBytes: w.MaxBytes, MaxDelay: w.MaxDelay, Level: 1, Parallelism: 1, Index: tables, Now: time.Now}),
		Sinks:   []sink.Sink{batchInspector{w.ledger, p.id}, badRows},
		Uploads: w.Uploads, LeaseDuration: w.Lease, ShutdownTimeout: shutdownTimeout, Observer: p, Log: log,
	}
	if p.version != tablesOnly {
		options.Sinks = append(options.Sinks, goodRecords)
		leasing.Destinations = []checkpoint.Destination{{Name: good.Location().String(), HasStored: archive.HasStored}}
	}
	if tables {
		table := w.addTables(p, &options, cloud, kinesis, wallClock)
		leasing.Destinations = append(leasing.Destinations, checkpoint.Destination{
			Name: checkpoint.TableName(namespace+"."+goodTable, "glue"), HasStored: table.HasStored, Coverage: table.Coverage,
		})
	}
	switch p.version {
	case tablesRetired:
		leasing.Retired = []string{namespace + "." + goodTable}
	case unaware:
		leasing.Destinations, cloud.HTTPClient = nil, blindClient{cloud.HTTPClient}
	}
	if w.sabotage.leasing != nil {
		w.sabotage.leasing(&leasing)
	}
	options.Leases = checkpoint.NewCoordinator(checkpoint.NewTable(awsclient.DynamoDB(cloud, tuning), w.app), listing, leasing)
	return loader.New(options)
}

func folder(prefix, partitionFormat string) *layout.Layout {
	return must(layout.New(layout.Location{Bucket: bucketName, Prefix: prefix}, partitionFormat, ""))
}

// batchInspector shows the ledger whole batches, of which S3 sees only single objects.
type batchInspector struct {
	ledger  *ledger
	process string
}

func (i batchInspector) Store(_ context.Context, batch *batching.Batch) error {
	i.ledger.batched(i.process, batch)
	return nil
}

type failureLog struct{ log *zap.Logger }

func (failureLog) Stored(sink.Receipt) {}

func (f failureLog) Failed(err error) { f.log.Warn("cannot store a batch", zap.Error(err)) }
