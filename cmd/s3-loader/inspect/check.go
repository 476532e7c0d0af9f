package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"s3-loader/checkpoint"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/registry"
	"s3-loader/internal/stream"
	"s3-loader/loader/kcl"
)

// callTimeout keeps one service that does not answer from holding up the others.
const callTimeout = 15 * time.Second

// Checklist prints a line for each thing tried, as soon as its result is known.
type Checklist struct {
	Out                     io.Writer
	passed, failed, untried int
}

// Note prints a pass or a failure, and reports which it was.
func (c *Checklist) Note(subject string, err error) (passed bool) {
	if err == nil {
		c.passed++
		c.print("ok", subject)
		return true
	}
	problem := err.Error()
	if !fault.IsMistake(err) {
		problem += "; check the network and any custom endpoint, and try again"
	}
	if !strings.HasPrefix(problem, subject) {
		problem = subject + ": " + problem
	}
	c.Fail(problem)
	return false
}

// Fail prints a failure that needs no more words.
func (c *Checklist) Fail(problem string) {
	c.failed++
	c.print("FAILED", problem)
}

// Skip prints why something was not tried.
func (c *Checklist) Skip(subject, reason string) {
	c.untried++
	c.print("untried", subject+": "+reason)
}

// Warn prints what looks like a slip, and is no failure.
func (c *Checklist) Warn(text string) { c.print("warning", text) }

// Finish prints the totals, and reports whether nothing failed.
func (c *Checklist) Finish() (passed bool) {
	fmt.Fprintf(c.Out, "\n%d ok, %d failed, %d untried\n", c.passed, c.failed, c.untried)
	return c.failed == 0
}

func (c *Checklist) print(result, text string) {
	fmt.Fprintf(c.Out, "%-8s %s\n", result, strings.ReplaceAll(text, "\n", " "))
}

// try returns false if the call failed. One that can tell nothing counts as untried.
func (c *Checklist) try(ctx context.Context, subject string, call func(context.Context) error) (passed bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := call(ctx)
	if errors.Is(err, registry.ErrUnproven) {
		c.Skip(subject, registry.ErrUnproven.Error())
		return true
	}
	return c.Note(subject, err)
}

// Check tries each resource and permission that the loader needs, and goes on after a failure.
func (d Deployment) Check(ctx context.Context, list *Checklist) {
	described := d.checkStream(ctx, list)
	rows, scanned := d.checkTable(ctx, list)
	if described && scanned {
		d.checkLeases(ctx, list, rows)
	} else {
		list.Skip(fmt.Sprintf("table %q fits stream %q", d.Config.Input.AppName, d.Config.Input.StreamName), "that can be told only once both exist and can be read")
	}
	for _, destination := range d.Destinations {
		if destination.Setting == "output.bad.streamName" {
			d.checkBadStream(ctx, list, destination)
		} else {
			checkPath(ctx, list, destination)
		}
	}
	resolved := true
	for _, check := range d.Registries {
		resolved = list.try(ctx, check.Subject, check.Run) && resolved
	}
	d.checkIcebergTables(ctx, list, resolved)
	if d.Mirrors != nil {
		d.checkMirrors(ctx, list)
	}
}

// checkStream makes its own calls, since Source.Describe stops at the first that is denied.
func (d Deployment) checkStream(ctx context.Context, list *Checklist) (described bool) {
	name := d.Config.Input.StreamName
	subject := fmt.Sprintf("stream %q", name)
	try := func(action string, call func(context.Context) error) bool {
		return list.try(ctx, action+" on "+subject, func(ctx context.Context) error {
			err := call(ctx)
			if awsclient.HasCode(err, "ResourceNotFoundException") {
				return &fault.Mistake{
					Problem: "it does not exist in " + d.Source.Client().Options().Region, Remedy: "check input.streamName, the region and the account",
				}
			}
			return awsclient.Explain(err, action, subject)
		})
	}
	var arn, shard string
	summarised := try("kinesis:DescribeStreamSummary", func(ctx context.Context) error {
		out, err := d.Source.Client().DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: &name})
		if err == nil {
			arn = aws.ToString(out.StreamDescriptionSummary.StreamARN)
		}
		return err
	})
	listed := try("kinesis:ListShards", func(ctx context.Context) error {
		out, err := d.Source.Client().ListShards(ctx, &kinesis.ListShardsInput{StreamName: &name})
		if err == nil && len(out.Shards) > 0 {
			shard = aws.ToString(out.Shards[len(out.Shards)-1].ShardId)
		}
		return err
	})
	if d.Config.Input.RetrievalMode.Type == config.FanOut {
		d.checkFanOut(ctx, list, arn)
	} else {
		d.checkPolling(ctx, list, subject, shard)
	}
	return summarised && listed
}

func (d Deployment) checkPolling(ctx context.Context, list *Checklist, subject, shard string) {
	open, read := "kinesis:GetShardIterator on "+subject, "kinesis:GetRecords on "+subject
	switch {
	case shard == "":
		list.Skip(open, "no shard is known")
		list.Skip(read, "no shard is known")
	case !list.try(ctx, open, func(ctx context.Context) error { return d.Source.Probe(ctx, shard, stream.Position{}) }):
		list.Skip(read, "it needs an iterator")
	default:
		// Reading the oldest record also tries an encrypted stream's key.
		list.try(ctx, read, func(ctx context.Context) error {
			_, err := d.Source.Lag(ctx, shard, stream.Start{}, time.Now())
			return err
		})
	}
}

func (d Deployment) checkFanOut(ctx context.Context, list *Checklist, streamARN string) {
	input := d.Config.Input
	subject := fmt.Sprintf("consumer %q", cmp.Or(input.ConsumerARN, input.AppName))
	var registered bool
	if streamARN == "" {
		list.Skip("kinesis:DescribeStreamConsumer on "+subject, "the stream's ARN is not known")
	} else {
		list.try(ctx, "kinesis:DescribeStreamConsumer on "+subject, func(ctx context.Context) error {
			found, err := kcl.FindConsumer(ctx, d.Source.Client(), streamARN, input.AppName, input.ConsumerARN)
			registered = found != nil
			return err
		})
	}
	if !registered && input.ConsumerARN == "" {
		list.Skip("kinesis:RegisterStreamConsumer on "+subject, "no such consumer was found; the loader needs this to register it at its first start")
	}
	list.Skip("kinesis:SubscribeToShard on "+subject, "a subscription would cut off a running loader's")
}

func (d Deployment) checkTable(ctx context.Context, list *Checklist) (rows []checkpoint.Row, scanned bool) {
	subject := fmt.Sprintf("table %q", d.Config.Input.AppName)
	// DynamoDB denies a call before it looks for the table, so a missing table shows that the call is allowed.
	var missing, foreign bool
	allowed := func(err error) error {
		if errors.Is(err, checkpoint.ErrNoTable) {
			missing = true
			return nil
		}
		return err
	}
	list.try(ctx, "dynamodb:DescribeTable on "+subject, func(ctx context.Context) error {
		_, err := d.Table.Describe(ctx)
		// A mistake that no service reported is a table with other keys.
		mistake, found := errors.AsType[*fault.Mistake](err)
		foreign = found && mistake.Cause == nil
		return allowed(err)
	})
	if foreign {
		list.Skip("reading and writing "+subject, "it is not a lease table")
		return nil, false
	}
	scanned = list.try(ctx, "dynamodb:Scan on "+subject, func(ctx context.Context) (err error) {
		rows, err = d.Table.Scan(ctx)
		return allowed(err)
	})
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	d.Table.CheckWrites(ctx, func(action string, err error) { list.Note(action+" on "+subject, allowed(err)) })
	if missing {
		list.Skip("dynamodb:CreateTable on "+subject, "the table does not exist, so the loader needs this at its first start, "+
			"and will begin at input.initialPosition; if it should resume, check input.appName")
	}
	return rows, scanned && !missing
}

// checkPath also says which guarantee holds. The weaker one is a failure only if the settings demand the other.
func checkPath(ctx context.Context, list *Checklist, destination Destination) {
	subject := fmt.Sprintf("%s (%s)", destination.Address, destination.Setting)
	if !list.try(ctx, "s3:PutObject on "+subject, destination.Check) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if guarantee, err := destination.Guarantee(ctx); err != nil {
		list.Note("the guarantee of "+subject, err)
	} else {
		list.Note(fmt.Sprintf("%s gets each record %s", subject, guarantee), nil)
	}
}

// pastLastHashKey is 2^128, which belongs to no shard.
const pastLastHashKey = "340282366920938463463374607431768211456"

func (d Deployment) checkBadStream(ctx context.Context, list *Checklist, destination Destination) {
	subject := fmt.Sprintf("stream %q (%s)", destination.Address, destination.Setting)
	put := "kinesis:PutRecords on " + subject
	if !list.try(ctx, "finding "+subject, destination.Check) {
		list.Skip(put, "the stream was not found")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Emulators ignore DryRun, so the entry is also one that no shard can take.
	_, err := d.BadKinesis.PutRecords(ctx, &kinesis.PutRecordsInput{
		StreamName: &destination.Address, DryRun: new(true),
		Records: []types.PutRecordsRequestEntry{{Data: []byte("{}"), PartitionKey: new("check"), ExplicitHashKey: new(pastLastHashKey)}},
	})
	switch {
	case awsclient.HasCode(err, "DryRunOperationException"):
		list.Note(put, nil)
	case awsclient.HasCode(err, "InvalidArgumentException", "ValidationException", "SerializationException"):
		list.Skip(put, "a dry run was not denied, but only writing a row would prove it")
	default:
		list.Note(put, awsclient.Explain(err, "kinesis:PutRecords", subject))
	}
}

// checkLeases says whether the lease table's rows would refuse a start, or overrule a setting.
func (d Deployment) checkLeases(ctx context.Context, list *Checklist, rows []checkpoint.Row) {
	input := d.Config.Input
	var warning string
	fits := list.try(ctx, fmt.Sprintf("table %q fits stream %q", input.AppName, input.StreamName), func(ctx context.Context) error {
		description, err := d.Source.Describe(ctx)
		if err != nil {
			return err
		}
		if err := d.Table.Verify(ctx, d.Source, description, rows); err != nil {
			return err
		}
		warning, err = d.Leases.CheckInitialPosition(rows, description.At)
		return err
	})
	if warning != "" {
		list.Warn(warning)
	}
	if !fits {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout+2*checkpoint.RivalPatience(input.LeaseDuration))
	defer cancel()
	list.Note(fmt.Sprintf("table %q fits the destinations", input.AppName), d.Leases.Check(ctx))
}
