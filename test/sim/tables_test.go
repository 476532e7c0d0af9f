package sim_test

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"

	"s3-loader/loader"
	"s3-loader/loader/kcl"
	"s3-loader/sink"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
)

const (
	// lakeFolder is the warehouse, beside the objects in their bucket.
	lakeFolder = "lake/"
	namespace  = "sim"
	goodTable  = "good"
	badTable   = "bad"
)

func openCatalog(cloud aws.Config) *catalog.Catalog {
	return must(catalog.New(catalog.Options{
		Type: catalog.Glue, Warehouse: "s3://" + bucketName + "/" + lakeFolder, AWS: cloud, Storage: catalog.Storage{PathStyle: true},
	}))
}

// addTables puts the bad table before the objects and the good one after, as the s3-loader command does.
// It returns the good one.
func (w *world) addTables(p *process, options *loader.Options, cloud aws.Config, source *kcl.Source, wallClock func() time.Time) *iceberg.Sink {
	glue := openCatalog(cloud)
	open := func(name string, shape iceberg.Shape) sink.Sink {
		id := []string{namespace, name}
		table := iceberg.New(glue, iceberg.Options{
			Table: id, Shape: shape, App: w.app, Stream: source, Stopping: p.stopping, Now: wallClock,
			Observer: failureLog{options.Log.With(zap.String("table", name))}, Log: options.Log,
		})
		p.tables, options.Checks = append(p.tables, table), append(options.Checks, table.Prepare)
		p.maintainers = append(p.maintainers, maintain.New(glue, id, maintain.Options{
			Interval: w.MaintainEvery, SnapshotMaxAge: w.MaintainEvery, MaxSnapshots: 10,
			Leader: func() bool { return options.Leases.Leads() }, Observe: p.maintained, Log: options.Log, Now: wallClock,
		}))
		if w.sabotage.table != nil {
			return w.sabotage.table(w, table)
		}
		return table
	}
	// The first sink only inspects.
	options.Sinks = append([]sink.Sink{options.Sinks[0], open(badTable, iceberg.BadRows)}, options.Sinks[1:]...)
	options.Sinks, options.Uploads = append(options.Sinks, open(goodTable, iceberg.SelfDescribing)), 1

	good := p.tables[1]
	options.Table, options.GapSource = good, source.Polling()
	if w.sabotage.gaps != nil {
		options.GapSource = w.sabotage.gaps(options.GapSource)
	}
	return good
}

func (p *process) maintained(report maintain.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.maintenance = append(p.maintenance, report)
}

// auditTables reads the tables as a user would, so a file that was wrongly deleted shows too.
func (w *world) auditTables(counts map[string]int) {
	w.cloud.Intercept(nil)
	ctx, glue := context.Background(), openCatalog(w.cloud.Config("audit"))
	var ids []lineID
	for name, column := range idColumns {
		table, err := glue.LoadTable(ctx, []string{namespace, name})
		if err != nil {
			// A start that meets an outage leaves a table to its first row.
			w.log.Info("cannot load a table", zap.Error(err))
			continue
		}
		for row, err := range iceberg.Rows(ctx, table, column) {
			if err != nil {
				w.ledger.report(rowsOnce, "", "the %s table cannot be read: %v", name, err)
				break
			}
			text, isBinary := row[column].([]byte)
			if !isBinary {
				text = []byte(row[column].(string))
			}
			id, _ := findID(text)
			ids = append(ids, id)
			counts["rows in the "+name+" table"]++
		}
	}
	w.ledger.auditRows(ids)

	for _, p := range w.processes {
		for _, table := range p.tables {
			stats := table.Stats()
			counts["table commits"] += int(stats.Commits)
			counts["table conflicts"] += int(stats.Conflicts)
			counts["table rows skipped"] += int(stats.SkippedRows)
			if stats.Rollbacks > 0 {
				w.ledger.report(noFalseRollback, "", "%s saw one", p.id)
			}
		}
		for _, report := range p.maintenance {
			counts["table files compacted"] += report.FilesCompacted
			counts["table files deleted"] += report.FilesDeleted
			counts["table snapshots expired"] += report.SnapshotsExpired
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
