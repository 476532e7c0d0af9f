// Package verify shows that each destination holds each stretch of the stream once, up to the checkpoints.
// It changes nothing, and takes no lease. docs/verify.md says what it can and cannot see.
package verify

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
	"s3-loader/loader"
	"s3-loader/loader/decode"
)

// Stream is the stream that was loaded.
type Stream interface {
	checkpoint.Stream
	loader.Stream
	// FirstFrom gives the sequence number of a shard's first record at or after the given one, or "" if it finds none.
	FirstFrom(ctx context.Context, shard, sequence string) (string, error)
}

// Options say what to verify.
type Options struct {
	// Since begins the window: only records that arrived at or after it are looked for.
	Since time.Time
	// Deep reads the data too, and not only the metadata.
	Deep bool

	Stream Stream
	Leases *checkpoint.Table
	// Decoder is the loader's own, with every destination's encoder.
	Decoder *decode.Decoder

	// Each of these is nil unless the settings name it.
	GoodPath, BadPath *Path
	GoodTable         *GoodTable
	BadTable          *Table
	// Unseen has a line for the report about each destination that cannot be checked at all.
	Unseen []string

	// Command gives the first words of an s3-loader command that uses the same settings, such as "s3-loader rewind --config FILE".
	Command func(name string) []string
}

// Job is one verification.
type Job struct {
	Options
	report *Report
	shards *checkpoints
	// horizon is the time from which the stream still has every record. It is zero if none has expired.
	horizon time.Time
	began   time.Time
	stage   atomic.Pointer[stage]
}

// New calls nothing yet.
func New(options Options) *Job {
	j := &Job{Options: options, began: time.Now()}
	j.begin("reading the leases", "", 0)
	return j
}

// edgeMargin keeps a window that is as long as the stream's retention clear of the records that expire meanwhile.
const edgeMargin = 5 * time.Minute

// Run may be called once. It fails only if ctx ends, or TMPDIR fails. What it cannot read is in the report.
func (j *Job) Run(ctx context.Context) (*Report, error) {
	j.Since = j.Since.UTC().Truncate(time.Second)
	j.report = newReport(j.Deep)
	err := j.run(ctx)
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	j.report.finish(j.Since)
	return j.report, err
}

func (j *Job) run(ctx context.Context) (err error) {
	// The checkpoints are read first, so that every record up to them is stored by the time that anything is listed.
	if j.shards, err = j.readCheckpoints(ctx); err != nil {
		j.report.unchecked(nil, NotReadable, "nothing was checked: "+fault.Brief(err))
		return nil
	}
	j.report.Stream = j.shards.stream.ARN
	j.horizon = j.shards.stream.At.Add(-j.shards.stream.Retention)
	if j.Since.Sub(j.horizon).Abs() < edgeMargin {
		j.Since = j.horizon.Add(edgeMargin).UTC().Truncate(time.Second)
	}
	if j.shards.stream.Created.After(j.horizon) {
		j.horizon = time.Time{}
	}

	var paths []*pathCheck
	var archive *pathCheck
	for _, path := range []*Path{j.GoodPath, j.BadPath} {
		if path == nil {
			continue
		}
		p := j.newPathCheck(path)
		defer p.inventory.Close()
		if err := p.run(ctx); err != nil {
			return err
		}
		if path == j.GoodPath {
			archive = p
		}
		paths = append(paths, p)
	}
	tables := j.checkTables(ctx, archive)
	if j.Deep {
		j.compare(ctx, paths, tables)
	}
	j.report.Limits = slices.Concat(j.report.Limits, j.Unseen)
	return nil
}

// streamHoldsWindow reports whether the stream still has every record of the window.
func (j *Job) streamHoldsWindow() bool { return !j.Since.Before(j.horizon) }

// stage is one step of the job, and how far it has got.
type stage struct {
	doing, unit string
	// total is 0 if it is unknown.
	total int64
	done  atomic.Int64
}

func (j *Job) begin(doing, unit string, total int) *stage {
	s := &stage{doing: doing, unit: unit, total: int64(total)}
	j.stage.Store(s)
	return s
}

// Progress gives the share of the present step that is done, and says so in words. It may be called at any time.
func (j *Job) Progress() (share float64, text string) {
	s := j.stage.Load()
	done := s.done.Load()
	switch {
	case s.unit == "":
		return 0, s.doing
	case s.total == 0:
		return 0, fmt.Sprintf("%s: %s", s.doing, terminal.Count(done, s.unit))
	}
	return float64(done) / float64(s.total), fmt.Sprintf("%s: %d of %s", s.doing, done, terminal.Count(s.total, s.unit))
}

// isBeforeRecord reports whether a position lies just before a record. It then marks where reading began, and not where a stretch ended.
func isBeforeRecord(p stream.Position) bool { return p.Sub < 0 }

func earlier(a, b stream.Position) stream.Position {
	if a.Compare(b) < 0 {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
