package maintain

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"s3-loader/sink/iceberg/catalog"
)

// manifestBytes is where a new manifest is begun, so that no later commit has to copy a large one.
const manifestBytes = 512 << 10

// manifestWriter streams entries into manifests, one open for each partition spec.
type manifestWriter struct {
	tbl        *table.Table
	snapshotID int64
	open       map[int32]*openManifest
	done       []iceberg.ManifestFile
}

type openManifest struct {
	path    string
	file    catalog.File
	out     counted
	entries *iceberg.ManifestWriter
}

func newManifestWriter(tbl *table.Table, snapshotID int64) *manifestWriter {
	return &manifestWriter{tbl: tbl, snapshotID: snapshotID, open: map[int32]*openManifest{}}
}

// write passes entry to as, which is the library's method for its status.
func (w *manifestWriter) write(ctx context.Context, specID int32, entry iceberg.ManifestEntry,
	as func(*iceberg.ManifestWriter, iceberg.ManifestEntry) error,
) error {
	if w.open[specID] == nil {
		if err := w.begin(ctx, specID); err != nil {
			return err
		}
	}
	if err := as(w.open[specID].entries, entry); err != nil || w.open[specID].out.bytes < manifestBytes {
		return err
	}
	return w.finish(specID)
}

func (w *manifestWriter) begin(ctx context.Context, specID int32) (err error) {
	spec := w.tbl.Metadata().PartitionSpecByID(int(specID))
	if !writable(spec, w.tbl.Schema()) {
		return errOvertaken
	}
	manifest := &openManifest{path: fmt.Sprintf("%s/%s-m0.avro", metadataFolder(w.tbl), uuid.New())}
	if manifest.file, err = catalog.Create(ctx, w.tbl, manifest.path); err != nil {
		return err
	}
	w.open[specID], manifest.out.to = manifest, manifest.file
	manifest.entries, err = iceberg.NewManifestWriter(2, &manifest.out, *spec, w.tbl.Schema(), w.snapshotID)
	return err
}

func (w *manifestWriter) finish(specID int32) error {
	manifest := w.open[specID]
	// The length is known only once the last block is out.
	if err := manifest.entries.Close(); err != nil {
		return err
	}
	described, err := manifest.entries.ToManifestFile(manifest.path, manifest.out.bytes)
	if err != nil {
		return err
	}
	delete(w.open, specID)
	w.done = append(w.done, described)
	return manifest.file.Close()
}

func (w *manifestWriter) close() error {
	for specID := range w.open {
		if err := w.finish(specID); err != nil {
			return err
		}
	}
	return nil
}

func (w *manifestWriter) abort() {
	for _, manifest := range w.open {
		manifest.file.Abort()
	}
}
