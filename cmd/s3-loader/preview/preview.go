// Package preview shows what a sample of records would become. They go through the loader's own pipeline,
// into a path that only takes notes and a catalog that keeps its changes in memory.
package preview

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"s3-loader/batching"
	"s3-loader/cmd/s3-loader/badrows"
	"s3-loader/config"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/loader/files"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/sink/s3"
)

// Options are a preview's parts.
type Options struct {
	Config *config.Config
	// The plan has at most a Table, which is in Catalog. Tables names the good tables, once they have the sample.
	loader.PipelineOptions
	Catalog *catalog.Catalog
	Tables  func() []string
	// Path is nil without output.good.path. It is never asked to store.
	Path *s3.Sink
	// Merge is nil unless there are mirrors.
	Merge func(context.Context, func(context.Context, []mirror.Rejection) error) ([]mirror.Report, error)
}

// Take is given a lane's next records, which last until it returns. Calls for different lanes may overlap.
type Take = func(batching.Lane, []stream.Record) error

// Sample hands over some records.
type Sample func(context.Context, Take) error

// Report is what the sample became.
type Report struct {
	config *config.Config
	// Records counts those inside the envelopes, and Lanes is the number of shards or files that had any.
	Records, Lanes int
	// Taken counts the records that every good destination took.
	Taken    int
	Warnings []string

	objects *objects
	tables  []*table
	badRows badrows.Groups
	// rejecting guards badRows while the mirrors are merged.
	rejecting sync.Mutex
	// untimed counts the records with no usable time, and whyUntimed is the reason for one of them.
	untimed    int
	whyUntimed typed.Problem
}

// run is a sample as the source of a pipeline.
type run struct {
	loader.Unleased
	pipeline *loader.Pipeline
	sample   Sample

	mu      sync.Mutex // guards the fields below
	report  *Report
	reached map[batching.Lane]stream.Position
}

// Run takes the sample through the pipeline. Unlike a loader, it does not wait out an outage of the catalog at the start.
func Run(ctx context.Context, options Options, sample Sample) (*Report, error) {
	if err := options.TryChecksNow(ctx); err != nil {
		return nil, err
	}

	report := &Report{config: options.Config}
	fields := fieldsIn(options.Config)
	if options.Path != nil {
		report.objects = &objects{Sink: options.Path, byGroup: map[any]*folder{}, timeless: map[any]bool{}}
		options.Plan.Objects = fields.watch(report.objects)
	} else {
		options.Plan.Table = fields.watch(options.Plan.Table)
	}
	r := &run{pipeline: loader.NewPipeline(options.PipelineOptions), sample: sample, report: report, reached: map[batching.Lane]stream.Position{}}
	if err := r.pipeline.Run(ctx, r); err != nil {
		return nil, err
	}
	report.Lanes = len(r.reached)
	if err := report.addTables(ctx, options); err != nil {
		return nil, err
	}

	report.warnOfFields(fields, options.Decoding.Scrubbing)
	report.warnOfCrowds()
	return report, context.Cause(ctx)
}

// Read fulfils loader.Source.
func (r *run) Read(stop *loader.Stop) error {
	err := r.sample(stop.Reading, func(lane batching.Lane, records []stream.Record) error {
		r.mu.Lock()
		after := r.reached[lane]
		r.mu.Unlock()
		return r.pipeline.Decoder.Decode(stop.Reading, lane, time.Time{}, after, records, func(output *decode.Output) error {
			r.count(lane, output)
			return r.pipeline.Buffer.Append(stop.Reading, lane, output.Units)
		})
	})
	if err != nil {
		return err
	}
	r.pipeline.Buffer.Flush(nil, 0, batching.ReasonShardEnd)
	return r.pipeline.Buffer.Wait(stop.Reading, nil)
}

func (r *run) count(lane batching.Lane, output *decode.Output) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reached[lane] = output.Units[len(output.Units)-1].Position
	for i := range output.Outcomes {
		r.report.Records++
		if brief := output.Outcomes[i].Brief; brief != nil {
			r.report.badRows.Add(files.Reviewed{Brief: *brief})
		} else {
			r.report.Taken++
		}
	}
	if untimed, why := output.Untimed(); untimed > 0 {
		r.report.untimed += untimed
		r.report.whyUntimed = why
	}
}

// addTables merges any mirrors, and reads back what the tables were given.
func (r *Report) addTables(ctx context.Context, options Options) error {
	names := options.Tables()
	good := len(names)
	if options.Merge != nil {
		merged, err := options.Merge(ctx, r.addRejections)
		if err != nil {
			return fmt.Errorf("merge the mirrors: %w", err)
		}
		for _, m := range merged {
			if m.Problem != nil {
				r.warn("the mirror of %s would be stuck, unless records from before the sample give what it lacks: %v", m.Source, m.Problem)
			} else if m.Table != "" {
				names = append(names, m.Table)
			}
		}
	}
	for i, name := range names {
		t, err := readTable(ctx, options.Catalog, name)
		if errors.Is(err, catalog.ErrNoSuchTable) {
			continue // a mirror that has had no row
		}
		if err != nil {
			return fmt.Errorf("read the sample back from table %s: %w", name, err)
		}
		t.isMirror = i >= good
		t.isOfSampleAlone = options.Merge != nil
		r.tables = append(r.tables, t)
	}
	return nil
}

// addRejections fulfils mirror.Options.Reject.
func (r *Report) addRejections(_ context.Context, rejections []mirror.Rejection) error {
	r.rejecting.Lock()
	defer r.rejecting.Unlock()
	for i := range rejections {
		r.badRows.Add(files.Reviewed{Brief: rejections[i].Failure.Brief()})
	}
	return nil
}
