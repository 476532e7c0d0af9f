package iceberg

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/aws/smithy-go"
	"golang.org/x/sync/errgroup"

	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/datafile"
	"s3-loader/sink/iceberg/scan"
)

// ErrBrokenFile marks a file that the table names, and that is gone or makes no sense.
var ErrBrokenFile = errors.New("a file is missing or damaged")

// Census is what reading a table's data files found.
type Census struct {
	// Rows counts the live rows of each snapshot in the History, by its Stamp in Unix milliseconds.
	Rows map[int64]int64
	// Others counts the rows with any other load_tstamp, and NewestOther is the latest of those.
	Others      int64
	NewestOther time.Time
}

// ReadFiles reads every data file that may have a row which was loaded since the given time, and counts those rows.
// It tells read of each file, and of any failure. Those calls may overlap.
func (e *Evidence) ReadFiles(ctx context.Context, since time.Time, read func(path string, failure error)) (*Census, error) {
	loadTime, exists := e.sink.rules.FieldOf(e.table, columns.LoadTime)
	if !exists {
		return nil, fmt.Errorf("it has no column %s", columns.LoadTime)
	}
	c := &counter{Evidence: e, since: since, fields: []ice.NestedField{loadTime}, census: Census{Rows: map[int64]int64{}}}
	for _, field := range e.table.Schema().Fields() {
		if field.ID != loadTime.ID && datafile.TypeOf(field.Type).Kind != typed.Unsupported {
			c.fields = append(c.fields, field)
		}
	}
	for _, snapshot := range e.History {
		c.census.Rows[snapshot.Stamp.UnixMilli()] = 0
	}

	var readers errgroup.Group
	readers.SetLimit(max(e.sink.opts.Workers, 1))
	err := c.eachFile(ctx, func(file *scan.File) {
		readers.Go(func() error {
			read(file.FilePath(), c.count(ctx, file))
			return nil
		})
	})
	_ = readers.Wait() // read has heard of every failure
	return &c.census, c.explain(ctx, err)
}

type counter struct {
	*Evidence
	since time.Time
	// fields are the columns to read. The first is load_tstamp.
	fields []ice.NestedField

	mu     sync.Mutex // guards census
	census Census
}

// eachFile holds one manifest's worth of names at a time.
func (c *counter) eachFile(ctx context.Context, visit func(*scan.File)) error {
	storage, err := c.table.FS(ctx)
	if err != nil {
		return err
	}
	manifests, err := commit.LiveManifests(storage, c.table)
	if err != nil {
		return err
	}
	deletes, err := new(scan.Lister).Deletes(storage, c.table, manifests)
	if err != nil {
		return err
	}
	isOfDeletes := func(manifest ice.ManifestFile) bool { return manifest.ManifestContent() != ice.ManifestContentData }
	for _, manifest := range slices.DeleteFunc(manifests, isOfDeletes) {
		recent := map[string]bool{}
		err := commit.EachLiveFileWithBounds(storage, manifest, func(entry ice.ManifestEntry) error {
			latest := entry.DataFile().UpperBoundValues()[c.fields[0].ID]
			if len(latest) != 8 || int64(binary.LittleEndian.Uint64(latest)) >= c.since.UnixMicro() {
				recent[entry.DataFile().FilePath()] = true
			}
			return ctx.Err()
		})
		if err == nil && len(recent) > 0 {
			err = scan.EachFile(storage, manifest, deletes, func(file *scan.File) {
				if recent[file.FilePath()] && ctx.Err() == nil {
					visit(file)
				}
			})
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// count reads one file. Opening it compares its number of rows with the manifest's.
func (c *counter) count(ctx context.Context, file *scan.File) (err error) {
	if file.FileFormat() == ice.ParquetFile {
		defer func() { err = c.explain(ctx, err) }()
	}
	reader, err := scan.Open(ctx, c.table, file)
	if err != nil {
		return err
	}
	defer reader.Close()
	// Rows with one stamp mostly follow each other.
	var stamp, rows int64
	defer func() { c.add(stamp, rows) }()
	for group := range reader.Groups() {
		err := reader.Each(ctx, group, c.fields, func(_ int64, row []typed.Value) error {
			if row[0] == nil {
				return nil
			}
			if next := time.UnixMicro(row[0].Int()).UnixMilli(); next != stamp {
				c.add(stamp, rows)
				stamp, rows = next, 0
			}
			rows++
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *counter) add(stamp, rows int64) {
	loaded := time.UnixMilli(stamp)
	if rows == 0 || loaded.Before(c.since) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isCounted := c.census.Rows[stamp]; isCounted {
		c.census.Rows[stamp] += rows
		return
	}
	c.census.Others += rows
	if loaded.After(c.census.NewestOther) {
		c.census.NewestOther = loaded
	}
}

// explain marks a failure that is the file's own with ErrBrokenFile.
func (c *counter) explain(ctx context.Context, err error) error {
	_, ofService := errors.AsType[*smithy.OperationError](err)
	_, ofNetwork := errors.AsType[*net.OpError](err)
	unreachable := ofService || ofNetwork || fault.IsMistake(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, context.DeadlineExceeded)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, fs.ErrNotExist):
		// Expiry takes the files of a snapshot that has been compacted since.
		latest, failure := c.sink.find(ctx)
		if latest == nil || latest.SnapshotByID(c.table.CurrentSnapshot().SnapshotID) == nil {
			return errors.Join(errors.New("its snapshot expired while it was being read"), failure)
		}
	case unreachable:
		return err
	}
	return fmt.Errorf("%w: %w", ErrBrokenFile, err)
}
