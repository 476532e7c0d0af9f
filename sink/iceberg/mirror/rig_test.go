package mirror_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/format"
	"s3-loader/internal/stream"
	jsontypes "s3-loader/internal/typed"
	"s3-loader/loader/decode"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/scan"
	"s3-loader/test/fakeaws"
	"s3-loader/test/fakeobserver"
	"s3-loader/test/tablerows"
)

const (
	logName    = "lake.changes"
	mirrorName = "mirror.shop_orders"
	week       = 7 * 24 * time.Hour
)

var (
	orders = change.Source{Schema: "shop", Table: "orders"}
	epoch  = time.Date(2026, 3, 4, 10, 0, 0, 0, time.UTC)
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rig is a change log in Glue, which the real sink fills.
type rig struct {
	t       testing.TB
	cloud   *fakeaws.Cloud
	catalog *catalog.Catalog
	sink    *iceberg.Sink
	opts    mirror.Options
	mirrors *mirror.Mirrors
	logs    *observer.ObservedLogs
	records int
	// folder is set for a local catalog in place of Glue.
	folder string
	// ahead is how far the clocks run ahead.
	ahead time.Duration

	mu       sync.Mutex
	rejected []mirror.Rejection
}

func newRig(t testing.TB, settings ...func(*mirror.Options)) *rig {
	r := &rig{t: t, cloud: fakeaws.New()}
	r.cloud.CreateBucket("lake")
	r.catalog = r.open("writer")
	r.sink = r.newSink()
	core, logs := observer.New(zap.InfoLevel)
	r.logs = logs
	r.opts = mirror.Options{
		Log: strings.Split(logName, "."), Names: must(mirror.ParseNames("mirror.{schema}_{table}")), Now: r.now, Logger: zap.New(core),
		Reject: func(_ context.Context, rejections []mirror.Rejection) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.rejected = append(r.rejected, rejections...)
			return nil
		},
	}
	r.restart(settings...)
	return r
}

func (r *rig) now() time.Time { return time.Now().Add(r.ahead) }

func (r *rig) open(caller string) *catalog.Catalog {
	if r.folder != "" {
		return must(catalog.New(catalog.Options{Type: catalog.Local, Warehouse: r.folder}))
	}
	return must(catalog.New(catalog.Options{
		Type: catalog.Glue, Warehouse: "s3://lake/wh", AWS: r.cloud.Config(caller), Storage: catalog.Storage{PathStyle: true},
	}))
}

func (r *rig) newSink(partitionBy ...columns.Partition) *iceberg.Sink {
	return iceberg.New(r.catalog, iceberg.Options{
		Table: strings.Split(logName, "."), Shape: columns.Changes, App: "app", Observer: new(fakeobserver.Observer), Now: r.now,
		PartitionBy: partitionBy,
	})
}

func (r *rig) restart(settings ...func(*mirror.Options)) {
	for _, set := range settings {
		set(&r.opts)
	}
	r.mirrors = mirror.New(r.open("merger"), r.opts)
}

func overriding(override mirror.Override) func(*mirror.Options) {
	override.Match = cmp.Or(override.Match, "*")
	return func(o *mirror.Options) { o.Overrides = []mirror.Override{override} }
}

func rewriting(o *mirror.Options) { o.Mode = mirror.Rewrite }

type lane struct{}

func (lane) Shard() string { return "shardId-000000000000" }

func (lane) Stream() stream.Identity {
	return stream.Identity{ARN: "arn:aws:kinesis:us-east-1:123456789012:stream/changes", Created: epoch}
}

// send stores one batch in the log.
func (r *rig) send(changes ...change.Change) {
	ctx := r.t.Context()
	sequence := func() string { return fmt.Sprintf("4959%052d", r.records) }
	after := stream.Position{Sequence: sequence()}
	var records []stream.Record
	for _, c := range changes {
		check(c.Check())
		r.records++
		records = append(records, stream.Record{Sequence: sequence(), Arrival: epoch, Data: c.AppendLine(nil), Form: stream.Unwrapped})
	}
	decoder := decode.New(decode.Options{Purpose: format.Changes, Good: []decode.Target{{Destination: r.sink}}, Parallelism: 1})
	buffer := batching.New(batching.Options{MaxBytes: 1 << 30, Parts: []batching.PartOptions{r.sink.PartOptions()}})
	check(r.sink.Prepare(ctx))
	check(decoder.Decode(ctx, lane{}, epoch, after, records, func(out *decode.Output) error { return buffer.Append(ctx, lane{}, out.Units) }))
	batch, _ := buffer.Take()
	check(r.sink.Store(ctx, batch.Parts[0]))
}

// try merges, and gives the report of the first mirror.
func (r *rig) try() mirror.Report { return must(r.mirrors.Merge(r.t.Context()))[0] }

// merge sends a batch, if it is given one, and fails unless every mirror takes it.
func (r *rig) merge(changes ...change.Change) (total mirror.Counts) {
	r.t.Helper()
	if len(changes) > 0 {
		r.send(changes...)
	}
	for _, report := range must(r.mirrors.Merge(r.t.Context())) {
		if report.Problem != nil {
			r.t.Fatalf("%s is stuck: %v", report.Source, report.Problem)
		}
		total = report.Counts
	}
	return total
}

func (r *rig) wantStuck(words ...string) {
	r.t.Helper()
	problem, state := fmt.Sprint(r.try().Problem), must(r.mirrors.Describe(r.t.Context()))[0].State
	for _, word := range words {
		if !strings.Contains(problem, word) || !strings.Contains(state, word) {
			r.t.Fatalf("the problem is %q and the state %q; want %q in both", problem, state, word)
		}
	}
}

// trim lets the retention pass first.
func (r *rig) trim() {
	r.ahead += week + time.Hour
	check(r.mirrors.Trim(r.t.Context()))
}

func (r *rig) load(name string) *table.Table {
	return must(r.catalog.LoadTable(r.t.Context(), strings.Split(name, ".")))
}

// rows are sorted, and show the columns that are not null, without _version and _change. The library reads them.
func (r *rig) rows(name string) (rows []string) {
	for row, err := range tablerows.Read(r.t.Context(), r.load(name)) {
		check(err)
		delete(row, "_version")
		delete(row, "_change")
		rows = append(rows, show(row))
	}
	slices.Sort(rows)
	return rows
}

func show(row map[string]any) string {
	var cells []string
	for _, name := range slices.Sorted(maps.Keys(row)) {
		switch value := row[name].(type) {
		case nil:
		case time.Time:
			cells = append(cells, name+"="+value.UTC().Format(time.RFC3339Nano))
		default:
			cells = append(cells, fmt.Sprint(name, "=", value))
		}
	}
	return strings.Join(cells, " ")
}

func (r *rig) want(rows ...string) {
	r.t.Helper()
	slices.Sort(rows)
	if got := r.rows(mirrorName); !slices.Equal(got, rows) {
		r.t.Fatalf("the mirror has\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(rows, "\n  "))
	}
}

// wantBad checks the causes of the bad rows since the last call.
func (r *rig) wantBad(causes ...badrow.Cause) (rejected []mirror.Rejection) {
	r.t.Helper()
	rejected, r.rejected = r.rejected, nil
	var got []badrow.Cause
	for _, rejection := range rejected {
		got = append(got, rejection.Failure.Cause)
		must(change.ParseLine(rejection.Failure.Payload))
	}
	if !slices.Equal(got, causes) {
		r.t.Fatalf("the bad rows' causes are %v, want %v", got, causes)
	}
	return rejected
}

func (r *rig) wantTypes(want string) {
	r.t.Helper()
	var types []string
	for _, field := range r.load(mirrorName).Schema().Fields() {
		if field.Doc != "" {
			types = append(types, field.Name+":"+strings.ReplaceAll(field.Type.String(), " ", ""))
		}
	}
	if got := strings.Join(types, " "); got != want {
		r.t.Fatalf("the columns are\n  %s\nwant\n  %s", got, want)
	}
}

func (r *rig) files(name string) []*scan.File {
	return must(new(scan.Lister).List(r.t.Context(), r.load(name)))
}

func (r *rig) head(name string) int64 { return r.load(name).CurrentSnapshot().SnapshotID }

// alter commits as another engine would.
func (r *rig) alter(name string, edit func(*table.Transaction) error) {
	tx := r.load(name).NewTransaction()
	check(edit(tx))
	must(tx.Commit(r.t.Context()))
}

func (r *rig) rollBack(name string, to int64) {
	r.alter(name, func(tx *table.Transaction) error { return tx.RollbackToSnapshot(to) })
}

func (r *rig) deleteID(id int64) {
	r.alter(mirrorName, func(tx *table.Transaction) error {
		return tx.Delete(r.t.Context(), ice.EqualTo(ice.Reference("id"), id), nil)
	})
}

// expire keeps only the current snapshot.
func (r *rig) expire(name string) {
	tbl := r.load(name)
	var old []int64
	for _, snapshot := range tbl.Metadata().Snapshots() {
		if snapshot.SnapshotID != tbl.CurrentSnapshot().SnapshotID {
			old = append(old, snapshot.SnapshotID)
		}
	}
	if len(old) > 0 {
		r.commit(tbl, &commit.Change{Updates: []table.Update{table.NewRemoveSnapshotsUpdate(old, false)}})
	}
}

func (r *rig) commit(tbl *table.Table, change *commit.Change) {
	check(commit.Target{Catalog: r.catalog, ID: tbl.Identifier(), Log: zap.NewNop()}.Send(r.t.Context(), tbl, change))
}

// compact makes one file of each partition, in a snapshot that has no note of the loader's.
func (r *rig) compact(name string) {
	ctx, tbl := r.t.Context(), r.load(name)
	swap := &rewrite.Swap{Operation: table.OpReplace, Removed: r.files(name)}
	partitions := map[string][]rewrite.Input{}
	for _, file := range swap.Removed {
		key := fmt.Sprint(file.Partition())
		partitions[key] = append(partitions[key], rewrite.Input{File: file})
	}
	for _, inputs := range partitions {
		if file := must(rewrite.Copy(ctx, tbl, inputs, rewrite.CopyOptions{})); file != nil {
			swap.Added = append(swap.Added, file)
		}
	}
	r.commit(tbl, must(swap.Write(ctx, tbl)))
}

func (r *rig) drop(name string) { r.cloud.DeleteGlueTable(name) }

// beforeCommit runs act before the merger's next commit to the mirror.
func (r *rig) beforeCommit(act func(*fakeaws.Call) error) (wasReached func() bool) {
	done := false
	r.cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		if call.Caller != "merger" || call.Action != "UpdateTable" || call.Resource != mirrorName || done {
			return nil
		}
		done = true
		return act(call)
	})
	return func() bool { return done }
}

func loseReply(call *fakeaws.Call) error {
	_ = call.Apply() // the merger never hears how it went
	return fakeaws.ErrDropped
}

// at makes the change that the source made as its nth. Its key is id, a long.
func at(n int, op change.Op, row string, edits ...func(*change.Change)) change.Change {
	when := epoch.Add(time.Duration(n) * time.Second)
	c := change.Change{
		Source: orders, Op: op, Version: fmt.Sprintf("%s%08d", change.ChangePrefix, n), Time: when, Sent: when,
		Key: []byte(`["id"]`), Types: []byte(`{"id":"long"}`),
	}
	switch op {
	case change.Load:
		c.Version = change.LoadPrefix + c.Version[1:]
	case change.Reload, change.Define:
		c.Version = ""
	}
	if row != "" {
		c.Row = []byte(row)
	}
	for _, edit := range edits {
		edit(&c)
	}
	return c
}

func insert(n int, row string, edits ...func(*change.Change)) change.Change {
	return at(n, change.Insert, row, edits...)
}

func update(n int, row string, edits ...func(*change.Change)) change.Change {
	return at(n, change.Update, row, edits...)
}

func remove(n, id int) change.Change { return at(n, change.Delete, fmt.Sprintf(`{"id":%d}`, id)) }

func typed(types string) func(*change.Change) {
	return func(c *change.Change) { c.Types = []byte(types) }
}
func keyed(key string) func(*change.Change) { return func(c *change.Change) { c.Key = []byte(key) } }
func before(row string) func(*change.Change) {
	return func(c *change.Change) { c.Before = []byte(row) }
}
func from(s change.Source) func(*change.Change) { return func(c *change.Change) { c.Source = s } }
func memoUnchanged(c *change.Change)            { c.Unchanged = []byte(`["memo"]`) }

// bare is a change as DMS sends it, with no key and no types.
func bare(c *change.Change) { c.Key, c.Types = nil, nil }

// setCurrent can also undo a rollback.
func (r *rig) setCurrent(name string, snapshot int64) {
	r.commit(r.load(name), &commit.Change{Updates: []table.Update{table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot, table.BranchRef, 0, 0, 0)}})
}

func choosing(pairs ...string) func(*mirror.Options) {
	var types []jsontypes.Override
	for pair := range slices.Chunk(pairs, 2) {
		types = append(types, must(jsontypes.ParseOverride(pair[0], pair[1])))
	}
	return overriding(mirror.Override{ColumnTypes: types})
}

func (r *rig) editSchema(edit func([]ice.NestedField) []ice.NestedField) {
	tbl := r.load(mirrorName)
	next := ice.NewSchema(100, edit(tbl.Schema().Fields())...)
	r.commit(tbl, &commit.Change{Updates: []table.Update{table.NewAddSchemaUpdate(next), table.NewSetCurrentSchemaUpdate(-1)}})
}
