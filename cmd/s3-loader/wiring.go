package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awskinesis "github.com/aws/aws-sdk-go-v2/service/kinesis"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/container"
	"s3-loader/internal/layout"
	"s3-loader/internal/record"
	"s3-loader/internal/retry"
	"s3-loader/internal/telemetry"
	"s3-loader/internal/telemetry/inspect"
	"s3-loader/loader"
	"s3-loader/loader/kcl"
	"s3-loader/sink"
	"s3-loader/sink/kinesis"
	"s3-loader/sink/s3"
)

// wiring turns settings into parts. It makes no call.
type wiring struct {
	cfg     *config.Config
	cloud   aws.Config
	log     *zap.Logger
	monitor *telemetry.Monitor
}

func newMonitor(cfg *config.Config, log *zap.Logger) *telemetry.Monitor {
	return telemetry.New(telemetry.Options{Config: cfg, Version: version, Stdout: os.Stdout, Log: log})
}

// perCPU scales by the CPUs that the container may use, which the Go runtime reads from its cgroup.
func perCPU(factor float64) int { return max(1, int(math.Ceil(float64(runtime.GOMAXPROCS(0))*factor))) }

func backoff(b config.Backoff) retry.Backoff {
	return retry.Backoff{Min: b.MinBackoff, Max: b.MaxBackoff}
}

func (w wiring) loader() (*loader.Loader, error) {
	cfg := w.cfg
	objects, err := w.objects()
	if err != nil {
		return nil, err
	}
	destinations, err := w.destinations(objects)
	if err != nil {
		return nil, err
	}
	source := w.source()
	options := loader.Options{
		Source: source,
		Leases: checkpoint.NewCoordinator(w.table(), source, checkpoint.Options{
			WorkerName: cfg.Input.WorkerIdentifier, LeaseDuration: cfg.Input.LeaseDuration,
			Debounce: cfg.Input.DebounceCheckpoints, Backoff: backoff(cfg.Input.CheckpointThrottledBackoffPolicy),
			MaxForced:       perCPU(cfg.Input.MaxLeasesToStealAtOneTimeFactor),
			InitialPosition: string(cfg.Input.InitialPosition.Type), InitialTimestamp: cfg.Input.InitialPosition.Timestamp,
			Log: w.log,
		}),
		Decoder: w.decoder(objects),
		Buffer: batching.New(batching.Options{
			MaxBytes: cfg.Batching.MaxBytes, MaxDelay: cfg.Batching.MaxDelay, Level: cfg.Output.Good.CompressionLevel,
			Parallelism: perCPU(cfg.CPUParallelismFactor), Now: time.Now,
		}),
		Uploads: perCPU(cfg.UploadParallelismFactor), LeaseDuration: cfg.Input.LeaseDuration, ShutdownTimeout: cfg.ShutdownTimeout,
		Observer: w.monitor, Log: w.log,
	}
	for _, d := range destinations {
		options.Sinks, options.Checks = append(options.Sinks, d.sink), append(options.Checks, d.sink.Check)
	}
	return loader.New(options), nil
}

func (w wiring) tuning(endpoint string, attempts int) awsclient.Tuning {
	return awsclient.Tuning{Endpoint: endpoint, Attempts: attempts, AttemptFailed: w.monitor.AttemptFailed}
}

func (w wiring) inputTuning(endpoint string) awsclient.Tuning {
	tuning := w.tuning(endpoint, w.cfg.Input.MaxRetries)
	tuning.AttemptTimeout = w.cfg.Input.APICallAttemptTimeout
	return tuning
}

func (w wiring) inputClient() *awskinesis.Client {
	return awsclient.Kinesis(w.cloud, w.inputTuning(w.cfg.Input.CustomEndpoint))
}

func (w wiring) badClient() *awskinesis.Client {
	return awsclient.Kinesis(w.cloud, w.tuning(w.cfg.Output.Bad.CustomEndpoint, w.cfg.Output.Bad.MaxRetries))
}

func (w wiring) source() *kcl.Source {
	input := w.cfg.Input
	options := kcl.Options{
		StreamName: input.StreamName, MaxRecords: input.RetrievalMode.MaxRecords, IdleTime: input.RetrievalMode.IdleTimeBetweenReads,
		WindowBytes: container.ReadWindow(w.cfg.Batching.MaxBytes), Log: w.log,
	}
	if input.RetrievalMode.Type == config.FanOut {
		options.FanOutConsumer = input.AppName
	}
	return kcl.New(w.inputClient(), options)
}

func (w wiring) table() *checkpoint.Table {
	return checkpoint.NewTable(awsclient.DynamoDB(w.cloud, w.inputTuning(w.cfg.Input.DynamoDBCustomEndpoint)), w.cfg.Input.AppName)
}

func (w wiring) decoder(objects *layout.Layout) *record.Decoder {
	purposes := map[config.Purpose]record.Purpose{
		config.EnrichedEvents: record.Enriched, config.SelfDescribing: record.SelfDescribing, config.JSON: record.JSON,
	}
	clocks := map[config.PartitionTime]record.PartitionTime{
		config.UploadTime: record.UploadTime, config.CollectorTime: record.CollectorTime, config.ArrivalTime: record.ArrivalTime,
	}
	return record.NewDecoder(record.Options{
		Purpose: purposes[w.cfg.Purpose], PartitionTime: clocks[w.cfg.Output.Good.PartitionTime], Layout: objects,
		MaxBytesInBatch:       int64(w.cfg.Decompression.MaxBytesInBatch),
		MaxBytesSinglePayload: int64(w.cfg.Decompression.MaxBytesSinglePayload),
		MaxBytesPerRecord:     int64(w.cfg.Decompression.MaxBytesPerRecord),
		Parallelism:           perCPU(w.cfg.CPUParallelismFactor), Version: version,
	})
}

// destination is a sink with the setting that asked for it.
type destination struct {
	setting, address string
	sink             interface {
		sink.Sink
		Check(context.Context) error
	}
}

// destinations puts bad rows first. They are the likelier to stall, and until the good records are
// stored a crash cannot repeat those.
func (w wiring) destinations(objects *layout.Layout) ([]destination, error) {
	good, bad := w.cfg.Output.Good, w.cfg.Output.Bad
	// The sinks retry by themselves, with a deadline that allows for each object's size.
	client := awsclient.S3(w.cloud, w.tuning(good.CustomEndpoint, 1), func(o *awss3.Options) {
		o.UsePathStyle = o.UsePathStyle || good.PathStyle
	})
	goodSink := s3.New(client, s3.Options{
		Content: s3.GoodRecords, Layout: objects, KMSKeyID: good.KMSKeyID, StorageClass: good.StorageClass, ACL: good.ACL,
		Observer: w.monitor.Destination("output.good.path", good.Path),
	})

	var list []destination
	oversized := goodSink
	if bad.Path != "" {
		badObjects, err := newLayout(bad.Path, "", "")
		if err != nil {
			return nil, err
		}
		oversized = s3.New(client, s3.Options{
			Content: s3.BadRows, Layout: badObjects, KMSKeyID: bad.KMSKeyID, StorageClass: good.StorageClass, ACL: good.ACL,
			Observer: w.monitor.Destination("output.bad.path", bad.Path),
		})
		list = append(list, destination{"output.bad.path", bad.Path, oversized})
	}
	if bad.StreamName != "" {
		list = append(list, destination{"output.bad.streamName", bad.StreamName, kinesis.New(w.badClient(), kinesis.Options{
			Stream: bad.StreamName, RecordLimit: bad.RecordLimit, ByteLimit: bad.ByteLimit, MaxRecordSize: bad.MaxRecordSize,
			Oversized: oversized, Backoff: backoff(bad.ThrottledBackoffPolicy), Version: version,
			Observer: w.monitor.Destination("output.bad.streamName", bad.StreamName),
		})})
	}
	return append(list, destination{"output.good.path", good.Path, goodSink}), nil
}

func (w wiring) objects() (*layout.Layout, error) {
	good := w.cfg.Output.Good
	return newLayout(good.Path, good.PartitionFormat, good.FilenamePrefix)
}

func newLayout(path, partitionFormat, filenamePrefix string) (*layout.Layout, error) {
	location, err := layout.ParseLocation(path)
	if err != nil {
		return nil, fmt.Errorf("read the path %q: %w", path, err)
	}
	return layout.New(location, partitionFormat, filenamePrefix)
}

// deployment is what the check and status commands look at.
func (w wiring) deployment() (inspect.Deployment, error) {
	objects, err := w.objects()
	if err != nil {
		return inspect.Deployment{}, err
	}
	destinations, err := w.destinations(objects)
	deployment := inspect.Deployment{
		Config: w.cfg, Source: w.source(), Table: w.table(), Kinesis: w.inputClient(), BadKinesis: w.badClient(),
	}
	for _, d := range destinations {
		deployment.Destinations = append(deployment.Destinations, inspect.Destination{Setting: d.setting, Address: d.address, Check: d.sink.Check})
	}
	return deployment, err
}
