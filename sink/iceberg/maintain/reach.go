package maintain

import (
	"context"
	"hash/maphash"
	"path"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/commit"
)

// reachableFiles is the set of files that a table's metadata leads to.
//
// It holds a hash of each file's base name. That keeps it small, and treats s3a:// and s3:// alike.
// A collision can only keep a file that could have been deleted.
type reachableFiles struct {
	seed  maphash.Seed
	names map[uint64]struct{}
	// read has the manifests and manifest lists that were followed, by whole path: to skip one by mistake would lose files.
	read map[string]bool
}

func newReachableFiles() *reachableFiles {
	return &reachableFiles{seed: maphash.MakeSeed(), names: map[uint64]struct{}{}, read: map[string]bool{}}
}

func (r *reachableFiles) mark(name string) {
	r.names[maphash.String(r.seed, path.Base(name))] = struct{}{}
}

func (r *reachableFiles) has(name string) bool {
	_, found := r.names[maphash.String(r.seed, path.Base(name))]
	return found
}

// add follows every snapshot of tbl. After an error the set is incomplete, and must not be used.
func (r *reachableFiles) add(ctx context.Context, tbl *table.Table) error {
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	r.mark(tbl.MetadataLocation())
	for entry := range tbl.Metadata().PreviousFiles() {
		r.mark(entry.MetadataFile)
	}
	for _, snapshot := range tbl.Metadata().Snapshots() {
		if r.read[snapshot.ManifestList] {
			continue
		}
		manifests, err := snapshot.Manifests(files)
		if err != nil {
			return err
		}
		if snapshot.ManifestList != "" {
			r.read[snapshot.ManifestList] = true
			r.mark(snapshot.ManifestList)
		}
		for _, manifest := range manifests {
			if r.read[manifest.FilePath()] {
				continue
			}
			r.read[manifest.FilePath()] = true
			r.mark(manifest.FilePath())
			if err := commit.EachLiveFile(files, manifest, func(entry iceberg.ManifestEntry) { r.mark(entry.DataFile().FilePath()) }); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
