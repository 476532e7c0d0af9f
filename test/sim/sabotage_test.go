package sim_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/sink"
	"s3-loader/test/fakeaws"
)

// hastySink acknowledges a batch at once, and uploads it a lease period later.
type hastySink struct {
	sink.Destination
	world *world
}

func (s hastySink) Store(ctx context.Context, part *batching.Part) error {
	s.world.background.Go(func() {
		time.Sleep(s.world.Lease)
		_ = s.Destination.Store(ctx, part) // nobody is left to tell
	})
	return nil
}

// doubleSink uploads each batch under two keys.
type doubleSink struct{ sink.Destination }

func (s doubleSink) Store(ctx context.Context, part *batching.Part) error {
	if err := s.Destination.Store(ctx, part); err != nil {
		return err
	}
	return s.Destination.Store(ctx, &batching.Part{Objects: part.Objects, Marks: part.Marks})
}

// orphanStream lists every shard as if it had no parent.
type orphanStream struct{ checkpoint.Stream }

func (s orphanStream) Describe(ctx context.Context) (stream.Description, error) {
	description, err := s.Stream.Describe(ctx)
	for i := range description.Shards {
		description.Shards[i].Parents = nil
	}
	return description, err
}

// meddlingSource changes each reply's records on their way to the loader.
type meddlingSource struct {
	loader.Stream
	meddle func([]stream.Record) []stream.Record
}

func (s meddlingSource) Read(ctx context.Context, shardID string, from stream.Start, deliver func(stream.Fetch) error) error {
	return s.Stream.Read(ctx, shardID, from, func(fetch stream.Fetch) error {
		fetch.Records = s.meddle(fetch.Records)
		return deliver(fetch)
	})
}

func meddling(meddle func([]stream.Record) []stream.Record) sabotage {
	return sabotage{source: func(s loader.Stream) loader.Stream { return meddlingSource{s, meddle} }}
}

var firstLine = regexp.MustCompile(`\{"schema".*?\}\}`)

// The same schedule passes with sound parts, so each violation is the sabotage's doing.
func TestSabotageIsCaught(t *testing.T) {
	s := schedule{clean: true, settings: plainSettings(2), events: []event{
		{at: 5 * time.Second, do: split},
		{at: 10 * time.Second, do: start, name: "a"},
	}}
	s.MaxDelay, s.PutEvery, s.Idle, s.Aggregates = 2*time.Second, 100*time.Millisecond, 4*time.Second, true

	for name, c := range map[string]struct {
		sabotage
		want []rule
	}{
		"none": {},
		"checkpointing before the upload": {
			sabotage{sink: func(w *world, s sink.Destination) sink.Destination { return hastySink{s, w} }}, []rule{checkpointFollowsStorage},
		},
		"starting a child early": {
			sabotage{stream: func(s checkpoint.Stream) checkpoint.Stream { return orphanStream{s} }}, []rule{parentsFirst, fleetSettles},
		},
		"uploading twice": {
			sabotage{sink: func(_ *world, s sink.Destination) sink.Destination { return doubleSink{s} }}, []rule{noNeedlessDuplicate, linesOnce},
		},
		"dropping a record": {
			meddling(func(records []stream.Record) []stream.Record { return records[min(len(records)/2, 1):] }), []rule{nothingLost},
		},
		"reversing records": {
			meddling(func(records []stream.Record) []stream.Record { slices.Reverse(records); return records }), []rule{orderKept},
		},
		"cutting an aggregate short": {
			meddling(func(records []stream.Record) []stream.Record {
				for i := range records {
					records[i].Data = firstLine.Find(records[i].Data)
				}
				return records
			}), []rule{recordsStayWhole},
		},
		"leaking a goroutine": {
			sabotage{source: func(s loader.Stream) loader.Stream {
				go func() { <-make(chan struct{}) }()
				return s
			}}, []rule{noLeak},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := s.run(t, c.sabotage)
			if len(c.want) == 0 && len(o.violations) > 0 {
				t.Error(o.explain())
			}
			for _, want := range c.want {
				o.wantBroken(t, want)
			}
		})
	}
}

func TestRewoundCheckpointIsCaught(t *testing.T) {
	s := schedule{settings: plainSettings(1)}
	s.MaxDelay = time.Second
	simulate(t, s, sabotage{}, func(w *world) {
		w.start("a", 0)
		time.Sleep(2 * w.Lease)
		w.network.connect("meddler")
		_, err := dynamodb.NewFromConfig(w.cloud.Config("meddler")).UpdateItem(context.Background(), &dynamodb.UpdateItemInput{
			TableName: new(tableName), UpdateExpression: new("SET checkpoint = :start"),
			Key:                       map[string]types.AttributeValue{"leaseKey": &types.AttributeValueMemberS{Value: fakeaws.ShardID(0)}},
			ExpressionAttributeValues: map[string]types.AttributeValue{":start": &types.AttributeValueMemberS{Value: checkpoint.TrimHorizon}},
		})
		if err != nil {
			t.Error(err)
		}
	}).wantBroken(t, checkpointAdvances)
}

func (o outcome) wantBroken(t *testing.T, want rule) {
	t.Helper()
	if !slices.ContainsFunc(o.violations, func(v violation) bool { return v.rule == want }) {
		t.Errorf("nothing broke the rule that %s: %v", want, o.violations)
	}
}

// leakySink keeps every other batch from its table, but acknowledges it.
type leakySink struct {
	sink.Destination
	batches int
}

func (s *leakySink) Store(ctx context.Context, part *batching.Part) error {
	if s.batches++; s.batches%2 == 0 {
		return nil
	}
	return s.Destination.Store(ctx, part)
}

// lonelySink tells the table that its records are of a stream that no other worker reads.
type lonelySink struct {
	sink.Destination
	worker int
}

type lonelyLane struct {
	batching.Lane
	worker int
}

func (l lonelyLane) Stream() stream.Identity {
	return stream.Identity{ARN: l.Lane.Stream().ARN, Created: time.Unix(int64(l.worker), 0)}
}

func (s lonelySink) Store(ctx context.Context, part *batching.Part) error {
	marks := slices.Clone(part.Marks)
	for i := range marks {
		marks[i].Lane = lonelyLane{marks[i].Lane, s.worker}
	}
	return s.Destination.Store(ctx, &batching.Part{Objects: part.Objects, Marks: marks})
}

// The first worker commits on while it cannot checkpoint, so the second reads those records again.
func TestTableSabotageIsCaught(t *testing.T) {
	s := schedule{settings: plainSettings(1), events: []event{
		{do: start, name: "a"},
		{at: 3 * time.Second, do: start, process: 1, name: "b"},
		{at: 4 * time.Second, do: isolate, service: fakeaws.DynamoDB, lasts: 25 * time.Second},
	}}
	s.Tables, s.BadRecords, s.Aggregates, s.MaxDelay, s.PutEvery = true, true, true, 3*time.Second, 200*time.Millisecond

	for name, c := range map[string]struct {
		sabotage
		afterwards func(*world)
		want       rule
	}{
		"none": {},
		"checkpointing before the commit": {
			sabotage: sabotage{table: func(w *world, s sink.Destination) sink.Destination { return hastySink{s, w} }}, want: checkpointFollowsCommit,
		},
		"dropping a batch": {sabotage: sabotage{table: func(_ *world, s sink.Destination) sink.Destination { return &leakySink{Destination: s} }}, want: rowsOnce},
		"ignoring another worker's positions": {
			sabotage: sabotage{table: func(w *world, s sink.Destination) sink.Destination { return lonelySink{s, len(w.processes)} }}, want: rowsOnce,
		},
		"deleting a live file": {afterwards: deleteDataFile, want: rowsOnce},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := simulate(t, s, c.sabotage, func(w *world) {
				if w.play(s.events); c.afterwards != nil {
					c.afterwards(w)
				}
			})
			if c.want != "" {
				o.wantBroken(t, c.want)
			} else if len(o.violations) > 0 || o.counts["table rows skipped"] == 0 || o.counts["rows in the bad table"] == 0 {
				t.Errorf("want a sound run that replays rows, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}

// The tables are added, rolled back across a reshard, and added again, and another deployment tries to join.
func TestOperatorSabotageIsCaught(t *testing.T) {
	s := schedule{clean: true, settings: plainSettings(2), events: []event{
		{do: start, name: "a"},
		{at: 15 * time.Second, do: intrude, version: otherArchive},
		{at: 30 * time.Second, do: reconfigure, version: unaware},
		{at: 30 * time.Second, do: start, process: 1, name: "b"},
		{at: 31 * time.Second, do: stop, process: 0},
		{at: 45 * time.Second, do: split},
		{at: 70 * time.Second, do: reconfigure, version: usual},
		{at: 70 * time.Second, do: start, process: 2, name: "c"},
		{at: 71 * time.Second, do: stop, process: 1},
	}}
	s.Tables, s.Operator, s.BadRecords, s.MaxDelay = true, true, true, 8*time.Second

	for name, c := range map[string]struct {
		sabotage
		want rule
	}{
		"none": {},
		"not catching up": {
			sabotage{gaps: func(s loader.Stream) loader.Stream {
				return meddlingSource{s, func([]stream.Record) []stream.Record { return nil }}
			}}, rowsOnce,
		},
		"letting anyone in": {
			sabotage{leasing: func(o *checkpoint.Options) {
				o.Retired = []string{"s3://" + bucketName + "/good", namespace + "." + goodTable}
			}}, intrudersRefused,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := s.run(t, c.sabotage)
			if c.want != "" {
				o.wantBroken(t, c.want)
			} else if len(o.violations) > 0 || o.counts["intruders"] == 0 {
				t.Errorf("want a sound run with an intruder, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}

func deleteDataFile(w *world) {
	objects := w.cloud.Objects(bucketName)
	first := slices.IndexFunc(objects, func(o fakeaws.Object) bool {
		return strings.HasPrefix(o.Key, lakeFolder+namespace+".db/"+goodTable) && strings.Contains(o.Key, "/data/")
	})
	w.network.connect("meddler")
	client := s3.NewFromConfig(w.cloud.Config("meddler"), func(o *s3.Options) { o.UsePathStyle = true })
	must(client.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: new(bucketName), Key: &objects[first].Key}))
}
