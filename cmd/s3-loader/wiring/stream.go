package wiring

import (
	"context"
	"path/filepath"
	"strings"

	"s3-loader/checkpoint"
	"s3-loader/cmd/s3-loader/inspect"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/container"
	"s3-loader/loader"
	"s3-loader/loader/kcl"
	"s3-loader/sink/iceberg/catalog"
)

func (w Wiring) inputTuning(endpoint string) awsclient.Tuning {
	tuning := w.tuning(endpoint, w.Config.Input.MaxRetries)
	tuning.AttemptTimeout = w.Config.Input.APICallAttemptTimeout
	return tuning
}

// Stream is the input stream.
func (w Wiring) Stream() *kcl.Source {
	input := w.Config.Input
	options := kcl.Options{
		StreamName: input.StreamName, MaxRecords: input.RetrievalMode.MaxRecords, IdleTime: input.RetrievalMode.IdleTimeBetweenReads,
		MaxRecordsWhenBehind: input.RetrievalMode.MaxRecordsWhenBehind, WindowBytes: container.ReadWindow(w.Config.Batching.MaxBytes), Log: w.Log,
	}
	cloud := w.Cloud
	if input.RetrievalMode.Type == config.FanOut {
		options.FanOutConsumer = input.AppName
		options.ConsumerARN = input.ConsumerARN
	} else {
		cloud = awsclient.WithoutHTTP2(cloud)
	}
	if input.RoleARN != "" {
		cloud = awsclient.WithRole(cloud, input.RoleARN, "input.roleArn")
		options.HasRole = true
	}
	return kcl.New(awsclient.Kinesis(cloud, w.inputTuning(input.CustomEndpoint)), options)
}

// LeaseTable is the table that input.appName names.
func (w Wiring) LeaseTable() *checkpoint.Table {
	input := w.Config.Input
	return checkpoint.NewTable(awsclient.DynamoDB(w.Cloud, w.inputTuning(input.DynamoDBCustomEndpoint)), input.AppName)
}

// Leasing is how this worker takes leases, and which destinations its checkpoints stand for.
func (w Wiring) Leasing(out *Outputs) checkpoint.Options {
	input := w.Config.Input
	options := checkpoint.Options{
		WorkerName: input.WorkerIdentifier, LeaseDuration: input.LeaseDuration,
		Debounce: input.DebounceCheckpoints, Backoff: backoff(input.CheckpointThrottledBackoffPolicy),
		MaxForced:       perCPU(input.MaxLeasesToStealAtOneTimeFactor),
		InitialPosition: string(input.InitialPosition.Type), InitialTimestamp: input.InitialPosition.Timestamp,
		Retired: w.Config.Output.Retired, Problem: w.Monitor.Problem, Log: w.Log,
	}
	if out.goodPath != nil {
		options.Destinations = append(options.Destinations, checkpoint.Destination{
			Name: w.Names()[loader.ObjectsPart], HasStored: out.goodPath.HasStored,
		})
	}
	if t := out.goodTable; t != nil {
		options.Destinations = append(options.Destinations, checkpoint.Destination{
			Name: w.Names()[loader.TablePart], HasStored: t.HasStored, Coverage: t.Coverage,
		})
	}
	return options
}

// Names has, by their parts, what the lease rows call the good path, the bad path and the good table, as far as the settings have them.
func (w Wiring) Names() map[int]string {
	output, names := w.Config.Output, map[int]string{}
	if output.Good.Path != "" {
		names[loader.ObjectsPart] = locationOf(output.Good.Path).String()
	}
	if output.Bad.Path != "" {
		names[loader.BadPathPart] = locationOf(output.Bad.Path).String()
	}
	if output.Good.Table != "" {
		names[loader.TablePart] = checkpoint.TableName(output.Good.Table, catalogName(w.Config.Iceberg.Catalog))
	}
	return names
}

// catalogName leaves out what can change while the tables stay the same, such as the server's address.
func catalogName(settings config.Catalog) string {
	place := strings.TrimRight(settings.Warehouse, "/")
	switch catalog.Type(settings.Type) {
	case catalog.Glue:
		place = "" // its warehouse only says where new tables go
	case catalog.Local:
		if absolute, err := filepath.Abs(place); err == nil {
			place = absolute
		}
	}
	return strings.TrimSpace(string(settings.Type) + " " + place)
}

// Loading is all that loader.New needs. The worker that leads the leases maintains the tables.
func (w Wiring) Loading(stream *kcl.Source, leases *checkpoint.Coordinator, out *Outputs) loader.Options {
	out.leased = true
	options := loader.Options{
		PipelineOptions: w.pipeline(out, out.plan, leases.Leads), Stream: stream, Leases: leases, Names: w.Names(), Paths: out.paths(),
		LeaseDuration: w.Config.Input.LeaseDuration, Observer: w.Monitor,
	}
	if mirrors := w.mirrors(out, leases.LeadsFor); mirrors != nil {
		w.Monitor.WatchLeads(leases.LeadsFor)
		// The mergers need nothing that the log's own check does not try.
		options.Checks = append(options.Checks, loader.Check{Try: func(context.Context) error { return nil }, Then: mirrors.Run})
	}
	if out.goodTable != nil {
		options.GapStream = stream.Polling()
		options.Table = out.goodTable
	}
	return options
}

// Deployment is the parts as the check and status commands see them. The caller must call release.
func (w Wiring) Deployment() (deployment inspect.Deployment, release func(), err error) {
	stream := w.Stream()
	out, err := w.Outputs(stream)
	if err != nil {
		return deployment, nil, err
	}
	deployment = inspect.Deployment{
		Config: w.Config, Source: stream, Table: w.LeaseTable(), BadKinesis: w.badClient(),
		Registries: out.schemas.checks, Leases: checkpoint.NewCoordinator(w.LeaseTable(), stream, w.Leasing(out)),
	}
	deployment.Names = map[string]string{}
	for _, part := range []int{loader.ObjectsPart, loader.TablePart} {
		deployment.Names[loader.Settings[part]] = w.Names()[part]
	}
	for _, d := range out.plain {
		deployment.Destinations = append(deployment.Destinations, d.Destination)
	}
	deployment.IcebergTables = w.inspected(out, out.named)
	deployment.Mirrors = w.mirrors(out, nil)
	if out.routed != nil {
		deployment.Router = out.routed.Router
		deployment.RoutedTables = func() []inspect.IcebergTable { return w.inspected(out, out.routed.known()) }
	}
	return deployment, out.Close, nil
}

func (w Wiring) inspected(out *Outputs, tables []*Table) (inspected []inspect.IcebergTable) {
	for _, t := range tables {
		inspected = append(inspected, inspect.IcebergTable{
			Setting: t.Setting, Name: t.Name, Check: t.Sink.Check, Columns: t.Sink.Columns, Size: t.Sink.Size,
			CheckMaintenance: w.maintainer(out, t, nil).Check,
		})
	}
	return inspected
}
