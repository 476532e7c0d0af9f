package wiring

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"s3-loader/internal/objectstore"
	"s3-loader/loader"
	"s3-loader/loader/files"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/sink/iceberg/mirror"
)

// Files returns the files at some paths. badRows says that they are stored bad rows.
func (w Wiring) Files(paths []string, stdin io.Reader, badRows bool) (*files.Source, error) {
	return files.NewSource(files.SourceOptions{
		Good: locationOf(w.Config.Output.Good.Path), Bad: locationOf(w.Config.Output.Bad.Path),
		Paths: paths, Stdin: stdin, Warehouse: w.Config.Iceberg.Catalog.Warehouse, BadRows: badRows,
		Retrying: func(err error) { w.Log.Warn("cannot read from S3; trying again", zap.Error(err)) },
		S3:       objectstore.New(w.Cloud, w.storage("")),
	})
}

// FileLoading is the parts of a load from files.
type FileLoading struct {
	// Options lack only Report.
	files.Options
	// BadTable is nil unless the settings name one.
	BadTable files.BadTable
	// Mirrors is nil unless the settings ask for them.
	Mirrors *mirror.Mirrors
	// These get rows. routed may be nil.
	named  []*Table
	routed *routedTables
	// lists maintain the tables that list the loaded files, by name.
	lists map[string]*maintain.Maintainer
}

// FileLoading dedicates the outputs to a source.
func (w Wiring) FileLoading(source *files.Source, out *Outputs) (*FileLoading, error) {
	plan, err := source.Narrow(out.plan)
	if err != nil {
		return nil, err
	}
	load := &FileLoading{named: out.tablesIn(plan), routed: out.routed, lists: map[string]*maintain.Maintainer{}}
	load.PipelineOptions = w.pipeline(out, plan, nil)
	load.Decoding.KeepsBriefs = source.HasBadRows()
	load.Untimed = w.Monitor.Untimed
	load.Mirrors = w.mirrors(out, nil)
	if plan.Objects != nil {
		load.ReplayNotes = out.goodPath
	}
	if out.badTable != nil {
		load.BadTable = out.badTable.Sink
	}
	addList := func(setting string, id []string, prepare func(context.Context) error) error {
		list, err := w.newTable(out, setting, strings.Join(id, "."))
		if err != nil {
			return fmt.Errorf("%s leaves no name for its list of loaded files: %w", setting, err)
		}
		maintainer := w.maintainer(out, list, nil)
		load.lists[list.Name] = maintainer
		load.Checks = append(load.Checks, loader.Check{Try: prepare, Then: maintainer.Run})
		return nil
	}
	for _, t := range load.named {
		if t != out.badTable {
			load.Table = t.files
		}
		if err := addList(t.Setting, t.files.ListID(), t.files.PrepareList); err != nil {
			return nil, err
		}
	}
	if out.routed != nil {
		load.Table = out.routed
		err = addList(goodTableSetting, out.routed.ListID(), out.routed.ReadList)
	}
	return load, err
}

// Tables are those that the settings name, and those of a rule that have had a record.
func (l *FileLoading) Tables() []*Table {
	if l.routed == nil {
		return l.named
	}
	idle := func(t *Table) bool { return !t.Sink.HasStored() }
	return slices.Concat(l.named, slices.DeleteFunc(l.routed.known(), idle))
}

// MaintainLists gives the lists of loaded files one round of maintenance.
// A running loader does not know them, and a short load ends before its first round.
func (l *FileLoading) MaintainLists(ctx context.Context) {
	for name, maintainer := range l.lists {
		if _, err := maintainer.Round(ctx); err != nil && ctx.Err() == nil {
			l.Log.Warn("table maintenance failed", zap.String("table", name), zap.Error(err))
		}
	}
}
