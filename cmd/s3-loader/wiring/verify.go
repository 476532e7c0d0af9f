package wiring

import (
	"context"
	"fmt"
	"time"

	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/loader"
	"s3-loader/verify"
)

// Verifying is what verify.New needs. command begins a command that mends a finding. The caller must call release.
func (w Wiring) Verifying(since time.Time, deep bool, command func(name string) []string) (options verify.Options, release func(), err error) {
	stream := w.Stream()
	out, err := w.Outputs(stream)
	if err != nil {
		return options, nil, err
	}
	if out.routed != nil {
		out.schemas.lookups.Table = out.routed.WouldGoTo
	}
	options = verify.Options{
		Since: since, Deep: deep, Command: command, Leases: w.LeaseTable(),
		Stream:  stream.Beside(),
		Decoder: loader.NewPipeline(w.pipeline(out, out.plan, nil)).Decoder,
	}

	output := w.Config.Output
	options.GoodPath = w.pathToVerify("output.good.path", output.Good.Path, loader.ObjectsPart)
	options.BadPath = w.pathToVerify(badPathSetting, output.Bad.Path, loader.BadPathPart)
	if out.goodTable != nil {
		options.GoodTable = &verify.GoodTable{
			Setting: goodTableSetting, Address: output.Good.Table, Name: w.Names()[loader.TablePart],
			Coverage: out.goodTable.Coverage, Tables: out.goodTablesToVerify,
			IsRouted: out.routed != nil, IsChangeLog: output.Mirror.IsSet(),
		}
		if out.routed != nil {
			options.GoodTable.Coverage = out.routed.OwnCoverage // verify reads each of the rule's tables itself
		}
	}
	if t := out.badTable; t != nil {
		options.BadTable = &verify.Table{Setting: t.Setting, Name: t.Name, Sink: t.Sink}
	}
	if output.Bad.StreamName != "" {
		options.Unseen = append(options.Unseen, fmt.Sprintf("%s %s: nothing is checked, since a stream has no positions", badStreamSetting, output.Bad.StreamName))
	}
	if output.Mirror.IsSet() {
		options.Unseen = append(options.Unseen, fmt.Sprintf("output.mirror.table %s: nothing is checked; s3-loader status shows each mirror's lag", output.Mirror.Table))
	}
	return options, out.Close, nil
}

// pathToVerify gives nil for an empty path.
func (w Wiring) pathToVerify(setting, path string, part int) *verify.Path {
	if path == "" {
		return nil
	}
	output := w.Config.Output
	p := &verify.Path{
		Setting: setting, Location: locationOf(path), Part: part, Name: w.Names()[part],
		S3: objectstore.New(w.Cloud, w.storage("")), Endpoint: output.Good.CustomEndpoint,
	}
	others := append([]string{output.Good.Path, output.Bad.Path, w.Config.Iceberg.Catalog.Warehouse}, output.Retired...)
	for _, other := range others {
		folder, err := layout.ParseLocation(other)
		if way, isInside := folder.Below(p.Location); err == nil && isInside && way != "" {
			p.Apart = append(p.Apart, folder)
		}
	}
	return p
}

func (o *Outputs) goodTablesToVerify(ctx context.Context) (tables []verify.Table, err error) {
	err = o.FindTables(ctx)
	for _, t := range o.Tables() {
		if t != o.badTable {
			tables = append(tables, verify.Table{Setting: t.Setting, Name: t.Name, Sink: t.Sink})
		}
	}
	return tables, err
}
