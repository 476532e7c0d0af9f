package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Small files and objects have this many lines.
const (
	smallFileLines   = 20
	smallObjectLines = 100
)

// runCommand measures a command that must exit 0, and then audits the case's destinations.
func (t trial) runCommand(ctx context.Context, s *site, args ...string) (result, error) {
	cmd, err := t.command(s, "", args...)
	if err != nil {
		return result{}, err
	}
	r, err := runToEnd(ctx, cmd)
	if err != nil {
		return r, err
	}
	return r, t.audit(ctx, s, &r)
}

// measureRoutedFile gives the load command one file, and the destinations that the case would have on a stream.
func (t trial) measureRoutedFile(ctx context.Context, dir string) (result, error) {
	path := filepath.Join(dir, "input")
	if err := os.WriteFile(path, text(t.traffic.collect()), 0o600); err != nil {
		return result{}, err
	}
	r, err := t.atSite(dir, func(s *site) (result, error) { return t.runCommand(ctx, s, "load", path) })
	if t.group == boundsGroup {
		r.wallSeconds = 0 // a whole load is no drain, so shutdownTimeout does not bound it
	}
	return r, err
}

func (t trial) measureSmallFiles(ctx context.Context, dir string) (result, error) {
	folder := filepath.Join(dir, "input")
	err := os.Mkdir(folder, 0o700)
	for i, lines := range slices.Collect(slices.Chunk(t.traffic.collect(), smallFileLines)) {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".json")), text(lines), 0o600))
	}
	if err != nil {
		return result{}, err
	}
	return t.atSite(dir, func(s *site) (result, error) { return t.runCommand(ctx, s, "load", folder) })
}

// measureSmallObjects loads an archive like the one that Firehose makes of a quiet stream.
func (t trial) measureSmallObjects(ctx context.Context, dir string) (result, error) {
	return t.atSite(dir, func(s *site) (result, error) {
		client := s3.NewFromConfig(s.cloud.Config("producer"))
		for i, lines := range slices.Collect(slices.Chunk(t.traffic.collect(), smallObjectLines)) {
			object := &s3.PutObjectInput{Bucket: new(objectBucket), Key: new(fmt.Sprint("input/", i, ".gz")), Body: bytes.NewReader(gzipLines(lines))}
			if _, err := client.PutObject(ctx, object); err != nil {
				return result{}, err
			}
		}
		return t.runCommand(ctx, s, "load", "s3://"+objectBucket+"/input/")
	})
}

// afterStream has a worker store the stream with some more settings, which is not measured.
func (t trial) afterStream(ctx context.Context, dir, settings string, measure func(*site) (result, error)) (result, error) {
	return t.atSite(dir, func(s *site) (result, error) {
		if _, err := t.loadStream(ctx, s, settings); err != nil {
			return result{}, fmt.Errorf("store the stream: %w", err)
		}
		return measure(s)
	})
}

// measureArchiveLoad fills a new table from the loader's own objects.
func (t trial) measureArchiveLoad(ctx context.Context, dir string) (result, error) {
	archiving := t
	archiving.to = objectsOnly
	return archiving.afterStream(ctx, dir, "", func(s *site) (result, error) { return t.runCommand(ctx, s, "load", goodPath+"/") })
}

// afterRejecting has a worker reject every record, by a schema that requires a member which none has.
func (t trial) afterRejecting(ctx context.Context, dir string, measure func(*site) (result, error)) (result, error) {
	t.traffic.schema = bytes.Replace(t.traffic.schema, []byte("{"), []byte(`{"required":["query","total"],`), 1)
	return t.afterStream(ctx, dir, "monitoring.logging.level = error", measure)
}

func (t trial) measureReplay(ctx context.Context, dir string) (result, error) {
	return t.afterRejecting(ctx, dir, func(s *site) (result, error) { return t.runCommand(ctx, s, "load", "--replay", badPath+"/") })
}

// measureBadRows fails unless the command counts every record.
func (t trial) measureBadRows(ctx context.Context, dir string) (result, error) {
	return t.afterRejecting(ctx, dir, func(s *site) (result, error) {
		cmd, err := t.command(s, "", "bad-rows")
		if err != nil {
			return result{}, err
		}
		var output strings.Builder
		cmd.Stdout = &output
		r, err := runToEnd(ctx, cmd)
		summary, _, _ := strings.Cut(strings.ReplaceAll(output.String(), ",", ""), "\n")
		if err == nil && !strings.HasPrefix(summary, fmt.Sprint(t.traffic.count, " bad rows")) {
			err = fmt.Errorf("%d records were rejected, and bad-rows says %q", t.traffic.count, summary)
		}
		return r, err
	})
}

// inSmallBatches makes about 25 batches of a table's rows, or 12 of objects.
func (t trial) inSmallBatches() string {
	return fmt.Sprintf("batching.maxBytes = %.0f\n", max(t.traffic.megabytes()*1e6/100, 4096))
}

func verifying(flags ...string) func(trial, context.Context, string) (result, error) {
	return func(t trial, ctx context.Context, dir string) (result, error) {
		return t.afterStream(ctx, dir, t.inSmallBatches(), func(s *site) (result, error) {
			return t.runCommand(ctx, s, append([]string{"verify"}, flags...)...)
		})
	}
}

// measureCompaction runs a worker with nothing to read, until it has merged a table's small files.
func (t trial) measureCompaction(ctx context.Context, dir string) (result, error) {
	const unpartitioned = "output.good.partitionBy = []\n"
	return t.afterStream(ctx, dir, unpartitioned+t.inSmallBatches(), func(s *site) (result, error) {
		cmd, err := t.command(s, unpartitioned+"iceberg.maintenance.interval = 1s")
		if err != nil {
			return result{}, err
		}
		r, err := t.runUntil(ctx, cmd, func(ctx context.Context) (isMerged bool, err error) {
			err = s.tables.with(ctx, func(events *table.Table) error {
				isMerged = summary(events, "total-data-files") == 1
				return nil
			})
			return isMerged, err
		})
		if err != nil {
			return r, err
		}
		return r, t.audit(ctx, s, &r)
	})
}
