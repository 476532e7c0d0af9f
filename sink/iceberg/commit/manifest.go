package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"s3-loader/sink/iceberg/catalog"
)

// ErrUnwritable is for a file whose partition spec is not Writable.
var ErrUnwritable = errors.New("a partition spec, or a column that it uses, has been dropped")

// Writable reports whether files can still be described in a spec, whose columns may have been dropped since.
// A void field is always null, so it needs no column.
func Writable(spec *iceberg.PartitionSpec, schema *iceberg.Schema) bool {
	if spec == nil {
		return false
	}
	for _, field := range spec.Fields() {
		_, isVoid := field.Transform.(iceberg.VoidTransform)
		if _, found := schema.FindFieldByID(field.SourceID()); !found && !isVoid {
			return false
		}
	}
	return true
}

// HasOnlyRemovals reports whether a manifest has no live file, so that later snapshots can leave it out.
func HasOnlyRemovals(manifest iceberg.ManifestFile) bool {
	return !manifest.HasAddedFiles() && !manifest.HasExistingFiles()
}

// EachLiveEntry reads a manifest's entries in full, and stops at visit's first error.
func EachLiveEntry(storage io.IO, manifest iceberg.ManifestFile, visit func(iceberg.ManifestEntry) error) error {
	return visitAll(manifest, manifest.Entries(storage, true), visit)
}

// EachLiveFile visits a manifest's entries without their statistics, which are most of its bulk.
func EachLiveFile(storage io.IO, manifest iceberg.ManifestFile, visit func(iceberg.ManifestEntry)) error {
	entries := iceberg.EntriesWithProjection(storage, manifest, true, iceberg.ManifestEntryProjection{})
	return visitAll(manifest, entries, func(entry iceberg.ManifestEntry) error {
		visit(entry)
		return nil
	})
}

// EachLiveFileWithBounds visits a manifest's entries with the statistics by which files are pruned.
func EachLiveFileWithBounds(storage io.IO, manifest iceberg.ManifestFile, visit func(iceberg.ManifestEntry) error) error {
	return visitAll(manifest, iceberg.EntriesWithProjection(storage, manifest, true, iceberg.ManifestEntryProjection{IncludePruningStats: true}), visit)
}

// LiveManifests lists those manifests of a table's current snapshot that have a live file.
func LiveManifests(storage io.IO, tbl *table.Table) ([]iceberg.ManifestFile, error) {
	snapshot := tbl.CurrentSnapshot()
	if snapshot == nil {
		return nil, nil
	}
	manifests, err := snapshot.Manifests(storage)
	return slices.DeleteFunc(manifests, HasOnlyRemovals), err
}

func visitAll(manifest iceberg.ManifestFile, entries iter.Seq2[iceberg.ManifestEntry, error], visit func(iceberg.ManifestEntry) error) error {
	var live int32
	for entry, err := range entries {
		if err != nil {
			return err
		}
		live++
		if err := visit(entry); err != nil {
			return err
		}
	}
	// A manifest that was cut short between two blocks reads without an error.
	if listed := manifest.AddedDataFiles() + manifest.ExistingDataFiles(); live < listed {
		return fmt.Errorf("manifest %s has %d of its %d files", path.Base(manifest.FilePath()), live, listed)
	}
	return nil
}

// ManifestWriter streams a snapshot's entries into manifests, one open for each partition spec and content.
type ManifestWriter struct {
	tbl        *table.Table
	snapshotID int64
	maxBytes   int64
	open       map[manifestKind]*openManifest
	done       []iceberg.ManifestFile
}

// manifestKind is what the entries of one manifest have in common.
type manifestKind struct {
	specID  int32
	content iceberg.ManifestContent
}

func kindOf(file iceberg.DataFile) manifestKind {
	if file.ContentType() == iceberg.EntryContentData {
		return manifestKind{file.SpecID(), iceberg.ManifestContentData}
	}
	return manifestKind{file.SpecID(), iceberg.ManifestContentDeletes}
}

func (k manifestKind) compare(other manifestKind) int {
	return cmp.Or(cmp.Compare(k.content, other.content), cmp.Compare(k.specID, other.specID))
}

type openManifest struct {
	path    string
	file    catalog.File
	bytes   int64
	entries *iceberg.ManifestWriter
}

func (m *openManifest) Write(p []byte) (int, error) {
	n, err := m.file.Write(p)
	m.bytes += int64(n)
	return n, err
}

// NewManifestWriter returns a writer that begins another manifest once one has reached maxBytes.
func NewManifestWriter(tbl *table.Table, snapshotID, maxBytes int64) *ManifestWriter {
	return &ManifestWriter{tbl: tbl, snapshotID: snapshotID, maxBytes: maxBytes, open: map[manifestKind]*openManifest{}}
}

// Add lists data files and delete files that the snapshot adds.
func (w *ManifestWriter) Add(ctx context.Context, files ...iceberg.DataFile) error {
	for _, file := range files {
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &w.snapshotID, nil, nil, file)
		if err := w.write(ctx, entry, (*iceberg.ManifestWriter).Add); err != nil {
			return err
		}
	}
	return nil
}

// Keep lists an entry of another manifest, with the sequence numbers that it has.
func (w *ManifestWriter) Keep(ctx context.Context, entry iceberg.ManifestEntry) error {
	if entry.SnapshotID() == w.snapshotID {
		return w.Add(ctx, entry.DataFile())
	}
	return w.write(ctx, entry, (*iceberg.ManifestWriter).Existing)
}

// Remove lists an entry that the snapshot removes.
func (w *ManifestWriter) Remove(ctx context.Context, entry iceberg.ManifestEntry) error {
	return w.write(ctx, entry, (*iceberg.ManifestWriter).Delete)
}

// write passes entry to as, which is the library's method for its status.
func (w *ManifestWriter) write(ctx context.Context, entry iceberg.ManifestEntry, as func(*iceberg.ManifestWriter, iceberg.ManifestEntry) error) error {
	kind := kindOf(entry.DataFile())
	if w.open[kind] == nil {
		if err := w.begin(ctx, kind); err != nil {
			return err
		}
	}
	if err := as(w.open[kind].entries, entry); err != nil || w.open[kind].bytes < w.maxBytes {
		return err
	}
	return w.finish(kind)
}

func (w *ManifestWriter) begin(ctx context.Context, kind manifestKind) error {
	spec := w.tbl.Metadata().PartitionSpecByID(int(kind.specID))
	if !Writable(spec, w.tbl.Schema()) {
		return ErrUnwritable
	}
	schema, err := HeaderSchema(spec, w.tbl.Schema())
	if err != nil {
		return err
	}
	manifest := &openManifest{path: fmt.Sprintf("%s/%s-m0.avro", MetadataFolder(w.tbl), uuid.New())}
	if manifest.file, err = catalog.Create(ctx, w.tbl, manifest.path); err != nil {
		return err
	}
	w.open[kind] = manifest
	manifest.entries, err = iceberg.NewManifestWriter(2, manifest, *spec, schema, w.snapshotID, iceberg.WithManifestWriterContent(kind.content))
	return err
}

func (w *ManifestWriter) finish(kind manifestKind) error {
	manifest := w.open[kind]
	// The length is known only once the last block is out.
	if err := manifest.entries.Close(); err != nil {
		return err
	}
	described, err := manifest.entries.ToManifestFile(manifest.path, manifest.bytes)
	if err != nil {
		return err
	}
	delete(w.open, kind)
	w.done = append(w.done, described)
	return manifest.file.Close()
}

// Close returns all the manifests, once they are stored.
func (w *ManifestWriter) Close() ([]iceberg.ManifestFile, error) {
	for _, kind := range slices.SortedFunc(maps.Keys(w.open), manifestKind.compare) {
		if err := w.finish(kind); err != nil {
			return nil, err
		}
	}
	return w.done, nil
}

// Abort gives up the manifests that are still open.
func (w *ManifestWriter) Abort() {
	for _, manifest := range w.open {
		manifest.file.Abort()
	}
}
