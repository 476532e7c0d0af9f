// Command demo runs the real s3-loader binary over loopback against embedded streams, buckets
// and lease tables, and checks that every record arrives, in objects and in local Iceberg tables.
// It loads Snowplow's enriched events, then plain JSON that is routed by its own fields, and then a database's changes into a mirror.
// It needs only Go.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"s3-loader/test/fakeaws"
)

//go:embed loader.hocon orders.hocon customers.hocon
var configs embed.FS

// These names match loader.hocon.
const (
	streamName = "enriched"
	leaseTable = "demo-leases"
	bucketName = "archive"
	goodFolder = "enriched/"
	warehouse  = "warehouse"
	goodTable  = "snowplow.events"
	badTable   = "snowplow.failures"
)

// These match orders.hocon.
const (
	ordersStream    = "orders"
	ordersLeases    = "orders-leases"
	ordersBucket    = "shop"
	ordersNamespace = "app"
)

const (
	orderCount     = 3000
	shards         = 4
	eventsPerRound = 5000
	loadTimeout    = 2 * time.Minute
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "s3-loader-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, configs); err != nil {
		return err
	}
	d := demo{dir: dir, binary: filepath.Join(dir, "s3-loader"), cloud: fakeaws.New()}

	step("Building s3-loader")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", d.binary, "s3-loader/cmd/s3-loader").CombinedOutput(); err != nil {
		return fmt.Errorf("build s3-loader: %w\n%s", err, output)
	}

	server := httptest.NewServer(d.cloud)
	defer server.Close()
	d.endpoint = server.URL
	if err := d.showEnriched(ctx); err != nil {
		return err
	}
	if err := d.showOrders(ctx); err != nil {
		return err
	}
	return d.showCustomers(ctx)
}

// demo is the binary, the folder that it runs in, and the embedded services.
type demo struct {
	dir, binary string
	cloud       *fakeaws.Cloud
	endpoint    string
}

func (d demo) showEnriched(ctx context.Context) error {
	d.cloud.CreateBucket(bucketName)
	stream := d.cloud.CreateStream(streamName, shards)
	step("Putting %d Snowplow events on %d shards, splitting one shard, and putting %[1]d more", eventsPerRound, shards)
	putEvents(stream, eventsPerRound)
	stream.Split(stream.OpenShards()[0])
	putEvents(stream, eventsPerRound)

	if err := d.load(ctx, "loader.hocon", func() bool { return caughtUp(d.cloud, leaseTable, stream) }); err != nil {
		return err
	}

	step("Objects in s3://%s", bucketName)
	if err := audit(os.Stdout, stream.Records(), d.cloud.Objects(bucketName)); err != nil {
		return err
	}

	step("The Iceberg tables")
	return queryTables(ctx, os.Stdout, filepath.Join(d.dir, warehouse), stream.Records())
}

func (d demo) showOrders(ctx context.Context) error {
	d.cloud.CreateBucket(ordersBucket)
	stream := d.cloud.CreateStream(ordersStream, 1)
	step("Putting %d JSON events of a shop on another stream. They have no schema", orderCount)
	orders := putOrders(stream, orderCount)
	for _, record := range stream.Records()[:len(orderTypes)] {
		fmt.Printf("%s\n", record.Data)
	}

	if err := d.load(ctx, "orders.hocon", func() bool { return caughtUp(d.cloud, ordersLeases, stream) }); err != nil {
		return err
	}

	step("A folder for each tenant and day, in s3://%s", ordersBucket)
	if err := auditFolders(os.Stdout, orders, d.cloud.Objects(ordersBucket)); err != nil {
		return err
	}

	step("A table for each type, with columns from the records")
	tables, err := readOrderTables(ctx, os.Stdout, filepath.Join(d.dir, warehouse))
	if err != nil {
		return err
	}
	return auditOrderTables(os.Stdout, orders, tables)
}

// load runs the loader until it is done, shows its status, and stops it.
func (d demo) load(ctx context.Context, config string, done func() bool) error {
	step("Running s3-loader with examples/demo/%s", config)
	return runUntil(d.command(ctx, "--config", config), done, func() error {
		step("s3-loader status")
		if err := d.command(ctx, "status", "--config", config).Run(); err != nil {
			return fmt.Errorf("s3-loader status: %w", err)
		}
		step("Sending the loader SIGTERM")
		return nil
	})
}

// command inherits no variable and no home folder, so it cannot find a real account.
func (d demo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, os.Stdout, os.Stdout
	cmd.Env = []string{
		"HOME=" + d.dir, "AWS_ENDPOINT_URL=" + d.endpoint, "AWS_REGION=" + fakeaws.Region,
		"AWS_ACCESS_KEY_ID=demo", "AWS_SECRET_ACCESS_KEY=demo", "AWS_EC2_METADATA_DISABLED=true",
	}
	return cmd
}

func step(format string, args ...any) { fmt.Printf("\n== %s\n", fmt.Sprintf(format, args...)) }

// runUntil stops the loader once it is done, and wants a clean exit.
func runUntil(loader *exec.Cmd, done func() bool, beforeStop func() error) error {
	if err := loader.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- loader.Wait() }()

	for deadline := time.After(loadTimeout); !done(); {
		select {
		case err := <-exited:
			return errors.Join(errors.New("s3-loader stopped early"), err)
		case <-deadline:
			return errors.Join(fmt.Errorf("s3-loader has not caught up after %s", loadTimeout), loader.Process.Kill(), <-exited)
		case <-time.After(100 * time.Millisecond):
		}
	}
	failure := beforeStop()
	if err := errors.Join(loader.Process.Signal(syscall.SIGTERM), <-exited); err != nil {
		return fmt.Errorf("stop s3-loader: %w", err)
	}
	return failure
}

// caughtUp reports whether every shard is checkpointed at its last record, or finished.
func caughtUp(cloud *fakeaws.Cloud, leases string, stream *fakeaws.Stream) bool {
	last := map[string]string{}
	for _, record := range stream.Records() {
		last[record.Shard] = record.Sequence
	}
	for shard, sequence := range last {
		if checkpoint := cloud.Row(leases, shard).Text("checkpoint"); checkpoint != sequence && checkpoint != "SHARD_END" {
			return false
		}
	}
	return true
}
