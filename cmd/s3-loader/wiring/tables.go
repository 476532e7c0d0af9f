package wiring

import (
	"context"
	"fmt"
	"slices"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
)

const goodTableSetting = "output.good.table"

// positioned is what output.good.table names: one table, or all the tables of a rule.
type positioned interface {
	loader.RewoundTable
	HasStored() bool
	Coverage(context.Context, stream.Identity) (stream.Coverage, error)
}

// Table is an Iceberg sink with the setting that asked for it.
type Table struct {
	Setting, Name string
	Sink          *iceberg.Sink
	// IsRouted says that a rule made the name.
	IsRouted bool

	id       []string
	observer *telemetry.Table
	// files is Sink with its list of loaded files. It is set only with Wiring.FromFiles.
	files iceberg.Files
}

func (w Wiring) catalog() (*catalog.Catalog, error) {
	settings, good := w.Config.Iceberg.Catalog, w.Config.Output.Good
	return catalog.New(catalog.Options{
		Type: catalog.Type(settings.Type), Warehouse: settings.Warehouse, URI: settings.URI, Properties: settings.Properties,
		AWS: w.Cloud, AttemptFailed: w.Monitor.AttemptFailed, Rehearsal: w.rehearsal,
		Storage: catalog.Storage{Endpoint: good.CustomEndpoint, PathStyle: good.PathStyle, KMSKeyID: good.KMSKeyID, ACL: good.ACL},
	})
}

// newTable returns a table with no sink yet.
func (w Wiring) newTable(out *Outputs, setting, name string) (*Table, error) {
	id, err := out.catalog.Identifier(name)
	return &Table{Setting: setting, Name: name, id: id, observer: w.Monitor.Table(setting, name)}, err
}

func (w Wiring) addTable(out *Outputs, setting, name string, options iceberg.Options) (*Table, error) {
	t, err := w.newTable(out, setting, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	options = w.completeTable(out, options)
	options.Table = t.id
	options.Observer = t.observer
	if w.FromFiles {
		t.files = iceberg.NewForFiles(out.catalog, options)
		t.Sink = t.files.Sink
	} else {
		t.Sink = iceberg.New(out.catalog, options)
	}
	t.observer.Watch(t.Sink.Stats)
	out.named = append(out.named, t)
	return t, nil
}

// completeTable adds the options that all tables share.
func (w Wiring) completeTable(out *Outputs, options iceberg.Options) iceberg.Options {
	options.Judge = w.judge(out.schemas)
	options.App = w.Config.Input.AppName
	options.Stream = out.stream
	options.Stopping = w.Stopping
	options.StopsAtMistakes = w.rehearsal != catalog.NoRehearsal
	options.Workers = w.workers()
	options.Log = w.Log
	options.Now = w.Now
	return options
}

// addGoodTable adds the one table of output.good.table, or its rule's.
func (w Wiring) addGoodTable(out *Outputs) error {
	if w.Config.Output.Good.IsRouted() {
		return w.addRouter(out)
	}
	t, err := w.addTable(out, goodTableSetting, w.Config.Output.Good.Table, w.goodTable(out.schemas))
	if err != nil {
		return err
	}
	out.goodTable = t.Sink
	out.plan.Table = t.Sink
	return nil
}

// FindTables reads the rule's list, so that Tables includes every table that the rule has made.
func (o *Outputs) FindTables(ctx context.Context) error {
	if o.routed == nil {
		return nil
	}
	return o.routed.ReadList(ctx)
}

// Release gives up the unfinished reservations of every table, and returns of how many shards in all.
func (o *Outputs) Release(ctx context.Context) (shards int, _ error) {
	if err := o.FindTables(ctx); err != nil {
		return 0, err
	}
	for _, t := range o.Tables() {
		released, err := t.Sink.Release(ctx)
		if shards += released; err != nil {
			return shards, err
		}
	}
	if o.routed == nil {
		return shards, nil
	}
	return shards, o.routed.Release(ctx)
}

// Tables gives the bad table, and then the good ones that are known so far.
func (o *Outputs) Tables() []*Table {
	if o.routed == nil {
		return o.named
	}
	return slices.Concat(o.named, o.routed.known())
}

// tablesIn leaves out a rule's tables.
func (o *Outputs) tablesIn(plan loader.Plan) []*Table {
	return slices.DeleteFunc(slices.Clone(o.named), func(t *Table) bool { return !plan.Has(t.Sink) })
}

func (w Wiring) maintainer(out *Outputs, t *Table, leads func() bool) *maintain.Maintainer {
	options := w.maintenance()
	options.Leader = leads
	options.Observe = t.observer.Maintained
	return maintain.New(out.catalog, t.id, options)
}

// maintenance is the options that all tables share.
func (w Wiring) maintenance() maintain.Options {
	settings := w.Config.Iceberg.Maintenance
	return maintain.Options{
		Mode: maintain.Mode(settings.Enabled), Interval: settings.Interval, TargetFileSize: settings.TargetFileSize,
		SnapshotMaxAge: settings.SnapshotMaxAge, MaxSnapshots: settings.MaxSnapshots, OrphanMinAge: settings.OrphanMinAge,
		Log: w.Log, Now: w.Now,
	}
}
