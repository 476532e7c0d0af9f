package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/change"
	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/rewrite"
	"s3-loader/sink/iceberg/schema"
)

const (
	// rowGroupRows is small, so that a change to a recent key reads little of a large file.
	rowGroupRows = "131072"
	// maxMergeTime is below the least age at which orphan removal takes a file that no snapshot names.
	maxMergeTime = 20 * time.Hour
)

var errTooOld = fmt.Errorf("the merge took more than %v, so its first files may have been removed as orphans", maxMergeTime)

// commitLoop tries one change a few times. After that, the change waits for the next round.
var commitLoop = commit.Loop{
	Backoff: retry.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second, Tries: 10},
	IsFinal: func(err error) bool {
		return errors.Is(err, errAgain) || errors.Is(err, rewrite.ErrOvertaken) || errors.Is(err, errTooOld) || fault.IsMistake(err)
	},
}

// find settles the mirror's name. It gives nil if no table has that yet.
func (m *mirror) find(ctx context.Context, log *changeLog) (*table.Table, error) {
	plain, hashed := m.opts.Names.of(m.source)
	names := []string{plain, hashed}
	if slices.Contains(log.readers[m.source.String()], hashed) {
		names = names[1:]
	}
	var owner change.Source
	for _, name := range names {
		tbl, err := m.load(ctx, name)
		if err != nil {
			return nil, err
		}
		if tbl == nil || tbl.Properties()[sourceProperty] == m.source.String() {
			m.setName(name)
			return tbl, nil
		}
		var isMirror bool
		if owner, isMirror = change.ParseSource(tbl.Properties()[sourceProperty]); !isMirror {
			return nil, &fault.Mistake{
				Problem: "table " + name + " exists, and is no mirror", Remedy: "drop or rename it, or change output.mirror.table",
			}
		}
		if !m.opts.Names.tellsApart(owner, m.source) {
			break
		}
	}
	return nil, &fault.Mistake{
		Problem: fmt.Sprintf("table %s is the mirror of %s", plain, owner),
		Remedy:  "put {database}, {schema} and {table} into output.mirror.table as needed to tell the two apart, or skip one in output.mirror.tables",
	}
}

// load gives nil if the table is absent.
func (m *Mirrors) load(ctx context.Context, name string) (*table.Table, error) {
	id, err := m.catalog.Identifier(name)
	if err != nil {
		return nil, err
	}
	tbl, err := m.catalog.LoadTable(ctx, id)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, nil
	}
	return tbl, err
}

func (j *job) create(ctx context.Context, fields []ice.NestedField) (*table.Table, error) {
	id, err := j.catalog.Identifier(j.name)
	if err != nil {
		return nil, err
	}
	columns := ice.NewSchema(0, fields...)
	spec, err := schema.NewSpec(columns, j.override.PartitionBy)
	if err != nil {
		return nil, &fault.Mistake{
			Problem: "table " + j.name + " cannot be partitioned as asked", Remedy: "correct partitionBy or columnTypes in output.mirror.tables", Cause: err,
		}
	}
	tbl, err := j.catalog.CreateTable(ctx, id, columns, spec, ice.Properties{
		sourceProperty: j.source.String(), table.ParquetCompressionKey: "zstd", table.ParquetRowGroupLimitKey: rowGroupRows,
		table.DefaultWriteMetricsModeKey: "none",
	})
	if err != nil {
		return nil, err
	}
	// The catalog chooses the fields' ids. Any other difference is the work of another merger.
	alike := func(a, b ice.NestedField) bool {
		return a.Name == b.Name && a.Doc == b.Doc && a.Type.String() == b.Type.String()
	}
	if tbl.Properties()[sourceProperty] != j.source.String() || tbl.CurrentSnapshot() != nil || !slices.EqualFunc(fields, tbl.Schema().Fields(), alike) {
		return nil, errAgain
	}
	j.log.Info("created the mirror", zap.String("location", tbl.Location()))
	return tbl, nil
}

// register has the log wait for the mirror before it is trimmed.
func (p *plan) register(ctx context.Context) error {
	log := p.history.log
	r := reader{Source: p.source.String(), Table: p.name, Key: p.next.Key, Hashing: p.hashingOf(p.next.Key), Reloaded: p.next.Reloaded}
	value, _ := json.Marshal(r) // it has only plain values
	if log.table.Properties()[r.property()] == string(value) {
		return nil
	}
	note := new(commit.Change)
	note.SetProperties(map[string]string{r.property(): string(value)})
	target := commit.Target{Catalog: p.catalog, ID: p.opts.Log, Log: p.log}
	isNoted := func() (bool, error) { return false, nil } // setting it twice does no harm
	if err := commitLoop.Run(ctx, isNoted, func() error { return target.Send(ctx, log.table, note) }); err != nil {
		return fmt.Errorf("note the mirror in the change log: %w", err)
	}
	return nil
}

// updatesFor gives a table the drafted fields. Its manifests get bounds for the key, and for times, by which queries filter.
func updatesFor(tbl *table.Table, fields []ice.NestedField, key []string) (updates []table.Update) {
	current := tbl.Schema()
	last := slices.MaxFunc(tbl.Metadata().Schemas(), func(a, b *ice.Schema) int { return a.ID - b.ID })
	next := ice.NewSchemaWithIdentifiers(last.ID+1, current.IdentifierFieldIDs, fields...)
	if !slices.EqualFunc(current.Fields(), fields, func(a, b ice.NestedField) bool { return a.Equals(b) }) {
		updates = append(updates, table.NewAddSchemaUpdate(next), table.NewSetCurrentSchemaUpdate(-1))
	}
	l := newLayout(next, key, nil)
	bounded := l.keyFields()
	for _, c := range l.columns {
		if !c.t.IsList && slices.Contains([]change.Kind{change.Date, change.Instant, change.LocalTime}, c.t.Kind) {
			bounded = append(bounded, c.field)
		}
	}
	lacking := ice.Properties{}
	comments := map[int]string{}
	maps.Copy(comments, notedComments(tbl))
	for _, c := range l.columns {
		comments[c.field.ID] = comment(c.source, c.t, c.isInferred)
	}
	if noted, _ := json.Marshal(comments); string(noted) != tbl.Properties()[sourcesProperty] { // it has only text
		lacking[sourcesProperty] = string(noted)
	}
	for _, field := range bounded {
		if name := table.MetricsModeColumnConfPrefix + "." + field.Name; tbl.Properties()[name] == "" {
			lacking[name] = "full"
		}
	}
	if len(lacking) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(lacking))
	}
	return updates
}

// stage gives a table as some updates will leave it. It commits nothing.
func stage(tbl *table.Table, updates []table.Update, c *catalog.Catalog) (*table.Table, error) {
	if len(updates) == 0 {
		return tbl, nil
	}
	builder, err := table.MetadataBuilderFromBase(tbl.Metadata(), tbl.MetadataLocation())
	if err != nil {
		return nil, err
	}
	for _, update := range updates {
		if err := update.Apply(builder); err != nil {
			return nil, fmt.Errorf("change the mirror's schema: %w", err)
		}
	}
	metadata, err := builder.Build()
	if err != nil {
		return nil, err
	}
	return table.New(tbl.Identifier(), metadata, tbl.MetadataLocation(), tbl.FS, c), nil
}

// commit makes the rows, the schema and the state those of the mirror, all at once.
func (j *job) commit(ctx context.Context, swap *rewrite.Swap) error {
	j.next.Merged = j.opts.Now().UTC()
	swap.Summary = map[string]string{stateKey: j.next.String()}
	swap.Operation = table.OpOverwrite
	if len(swap.Removed)+len(swap.Amended) == 0 {
		swap.Operation = table.OpAppend
	}
	now := j.table
	tries := 0
	reload := func() (landed bool, err error) {
		if tries++; tries == 1 {
			return false, nil
		}
		fresh, err := j.load(ctx, j.name)
		if err != nil {
			return false, err
		}
		if fresh == nil {
			return false, errAgain
		}
		now = fresh
		if landed, err := swap.Landed(now); landed || err != nil {
			return landed, err
		}
		return false, checkOnlyCompacted(j.table, now)
	}
	err := commitLoop.Run(ctx, reload, func() error {
		next, err := j.changeOn(ctx, now, swap)
		if err != nil {
			return err
		}
		return commit.Target{Catalog: j.catalog, ID: now.Identifier(), Log: j.log}.Send(ctx, now, next)
	})
	if errors.Is(err, rewrite.ErrOvertaken) {
		return errAgain
	}
	return err
}

func (j *job) changeOn(ctx context.Context, now *table.Table, swap *rewrite.Swap) (*commit.Change, error) {
	staged, err := stage(now, j.updates, j.catalog)
	if err != nil {
		return nil, err
	}
	next, err := swap.Write(ctx, staged)
	if err != nil {
		return nil, err
	}
	next.Updates = slices.Concat(j.updates, next.Updates)
	next.Requirements = append(next.Requirements,
		table.AssertCurrentSchemaID(now.Schema().ID), table.AssertLastAssignedFieldID(now.Metadata().LastColumnID()))
	next.SetProperties(map[string]string{stateKey: j.next.String(), snapshotProperty: fmt.Sprint(next.Snapshot.SnapshotID)})
	// The process may have been frozen. From here on, the catalog's deadline bounds any delay.
	if j.opts.Now().Round(0).Sub(j.began) > maxMergeTime {
		return nil, errTooOld
	}
	return next, nil
}

// checkOnlyCompacted fails if any writer has added or deleted rows since the merge read the mirror, as its keys may be among them.
// The swap checks the rest: that its files are still there, and have no new deletes.
func checkOnlyCompacted(read, now *table.Table) error {
	before, after := schema.VersionOf(read), schema.VersionOf(now)
	if before != after || read.Metadata().LastColumnID() != now.Metadata().LastColumnID() {
		return errAgain
	}
	base := read.CurrentSnapshot()
	for _, snapshot := range lineageOf(now) {
		if base != nil && snapshot.SnapshotID == base.SnapshotID {
			return nil
		}
		if summaryOf(snapshot).Operation != table.OpReplace {
			return errAgain
		}
	}
	if base != nil || now.CurrentSnapshot() != nil {
		return errAgain
	}
	return nil
}
