package wiring

import (
	"context"

	awskinesis "github.com/aws/aws-sdk-go-v2/service/kinesis"

	"s3-loader/cmd/s3-loader/inspect"
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/columns"
	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/loader"
	"s3-loader/sink"
	"s3-loader/sink/iceberg"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/sink/kinesis"
	"s3-loader/sink/s3"
)

const (
	badTableSetting  = "output.bad.table"
	badPathSetting   = "output.bad.path"
	badStreamSetting = "output.bad.streamName"
)

// Outputs are the destinations that the settings ask for.
type Outputs struct {
	plan loader.Plan
	// named are the tables that the settings name, the bad one first. routed is nil unless a rule names more.
	named  []*Table
	routed *routedTables
	// plain are the paths and the stream.
	plain []plainDestination
	// These are among the above, or nil.
	goodPath, badPath *s3.Sink
	goodTable         positioned
	badTable          *Table
	// catalog is nil without a table.
	catalog *catalog.Catalog
	stream  iceberg.Stream
	schemas schemas
	// leased says that the records come from leased shards. Only those have a row to note an intent in.
	leased bool
	// mirrorOptions is nil unless the settings ask for mirrors.
	mirrorOptions *mirror.Options
}

type plainDestination struct {
	inspect.Destination
	sink sink.Destination
}

// checkOf is all that a start tries of a destination.
func (o *Outputs) checkOf(d plainDestination) loader.Check {
	return loader.Check{Try: func(ctx context.Context) error {
		err := d.Check(ctx)
		if err == nil && d.Guarantee != nil && o.leased {
			_, err = d.Guarantee(ctx)
		}
		return err
	}}
}

// Outputs returns destinations that the caller must Close. stream is nil for a command that reads none.
func (w Wiring) Outputs(stream iceberg.Stream) (out *Outputs, err error) {
	good, bad := w.Config.Output.Good, w.Config.Output.Bad
	out = &Outputs{stream: stream}
	if out.schemas, err = w.schemas(); err != nil {
		return nil, err
	}
	if w.Config.Output.HasTable() {
		if out.catalog, err = w.catalog(); err != nil {
			return nil, err
		}
	}

	if good.Path != "" {
		out.goodPath, err = w.newPath(good, s3.Options{
			Note: w.goodNote(), Observer: w.Monitor.Destination("output.good.path", good.Path),
			Fingerprint: w.goodFingerprint(out.schemas),
		})
		if err != nil {
			return nil, err
		}
	}
	if bad.Table != "" {
		out.badTable, err = w.addTable(out, badTableSetting, bad.Table, iceberg.Options{Shape: columns.BadRows})
		if err != nil {
			return nil, err
		}
		out.plan.BadTable = out.badTable.Sink
	}
	badPath, badStream, err := w.plainBadSinks(out, w.Monitor.Destination)
	if err != nil {
		return nil, err
	}
	if badPath != nil {
		out.badPath = badPath
		out.plan.BadPath = out.addPath(badPathSetting, bad.Path, badPath)
	}
	if badStream != nil {
		out.plan.BadStream = out.addPlain(badStreamSetting, bad.StreamName, badStream)
	}
	if out.goodPath != nil {
		out.plan.Objects = out.addPath("output.good.path", good.Path, out.goodPath)
	}
	if good.Table != "" {
		if err := w.addGoodTable(out); err != nil {
			return nil, err
		}
	}
	if w.Config.Output.Mirror.IsSet() {
		if out.mirrorOptions, err = w.mirrorOptions(out); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// plainBadSinks makes the bad path and the bad stream. Each is nil unless the settings name it.
func (w Wiring) plainBadSinks(out *Outputs, observer func(setting, address string) sink.Observer) (path *s3.Sink, stream checkedSink, err error) {
	bad := w.Config.Output.Bad
	// Of the destinations that can keep a row too large for the stream, the last one named here does.
	var oversized kinesis.Keeper
	if out.goodPath != nil {
		oversized = out.goodPath
	}
	if bad.Table != "" {
		oversized = kinesis.InTable(bad.Table)
	}
	if bad.Path != "" {
		settings := config.Good{Path: bad.Path, KMSKeyID: bad.KMSKeyID, CompressionLevel: w.Config.Output.Good.CompressionLevel}
		path, err = w.newPath(settings, s3.Options{
			Observer: observer(badPathSetting, bad.Path), Fingerprint: w.badFingerprint(), BadRows: true,
		})
		if err != nil {
			return nil, nil, err
		}
		oversized = path
	}
	if bad.StreamName != "" {
		stream = kinesis.New(w.badClient(), kinesis.Options{
			Stream: bad.StreamName, RecordLimit: bad.RecordLimit, ByteLimit: bad.ByteLimit, MaxRecordSize: bad.MaxRecordSize,
			Oversized: oversized, Backoff: backoff(bad.ThrottledBackoffPolicy), Version: w.Version,
			Observer: observer(badStreamSetting, bad.StreamName),
		})
	}
	return path, stream, nil
}

// newPath adds what the settings say to the options.
func (w Wiring) newPath(path config.Good, options s3.Options) (*s3.Sink, error) {
	keys, fields, err := path.Layout(w.Config.Purpose)
	if err != nil {
		return nil, err
	}
	options.Layout, options.Fields = keys, fields
	options.PartitionTime, options.Level = s3.PartitionTime(path.PartitionTime), path.CompressionLevel
	options.Storage, options.Log = w.storage(path.KMSKeyID), w.Log
	options.ExactlyOnce = s3.ExactlyOnce(w.Config.Output.Good.ExactlyOnce)
	return s3.New(w.Cloud, options), nil
}

// locationOf takes a path of the settings, which has been validated. An empty one gives the zero location.
func locationOf(path string) layout.Location {
	location, _ := layout.ParseLocation(path)
	return location
}

type checkedSink interface {
	sink.Destination
	Check(context.Context) error
}

func (o *Outputs) addPlain(setting, address string, s checkedSink) sink.Destination {
	o.plain = append(o.plain, plainDestination{inspect.Destination{Setting: setting, Address: address, Check: s.Check}, s})
	return s
}

func (o *Outputs) addPath(setting, address string, path *s3.Sink) sink.Destination {
	o.plain = append(o.plain, plainDestination{inspect.Destination{Setting: setting, Address: address, Check: path.Check, Guarantee: path.Guarantee}, path})
	return path
}

// paths are the good path and the bad path, by their parts.
func (o *Outputs) paths() map[int]sink.Path {
	paths := map[int]sink.Path{}
	if o.goodPath != nil {
		paths[loader.ObjectsPart] = o.goodPath
	}
	if o.badPath != nil {
		paths[loader.BadPathPart] = o.badPath
	}
	return paths
}

// storage is output.good's S3 options, which serve every path, with the given key.
func (w Wiring) storage(kmsKeyID string) objectstore.Options {
	good := w.Config.Output.Good
	return objectstore.Options{AttemptFailed: w.Monitor.AttemptFailed, Settings: objectstore.Settings{
		Endpoint: good.CustomEndpoint, PathStyle: good.PathStyle, KMSKeyID: kmsKeyID, ACL: good.ACL, StorageClass: good.StorageClass,
	}}
}

func (w Wiring) badClient() *awskinesis.Client {
	bad := w.Config.Output.Bad
	return awsclient.Kinesis(w.Cloud, w.tuning(bad.CustomEndpoint, bad.MaxRetries))
}

// Close lets go of the catalog.
func (o *Outputs) Close() {
	if o.catalog != nil {
		_ = o.catalog.Close() // every commit was durable when it returned
	}
}
