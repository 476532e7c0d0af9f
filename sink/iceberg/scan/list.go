package scan

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/commit"
)

// File is a live data file, as one snapshot has it. It is never changed, so goroutines may share it.
type File struct {
	// DataFile has the path, the format, the size, the number of rows and the partition. For statistics, see Bounds.
	iceberg.DataFile
	// Sequence is the data sequence number.
	Sequence int64
	// Deletes are the delete files that apply to it.
	Deletes []DeleteFile
	// AsOf is the sequence number of the snapshot.
	AsOf int64
	// Manifest is the one that lists it.
	Manifest iceberg.ManifestFile
	// PartitionKey is equal for two files exactly if they have the same spec and partition.
	PartitionKey string

	bounds packedBounds
}

// Lister lists a table's files. It keeps the manifests that it read last, and so reads only new ones the next time.
// The zero value is ready. Its methods must not overlap.
type Lister struct {
	// Both are by the manifest's path.
	data    map[string][]File
	deletes map[string][]DeleteFile
}

// List returns the live data files of the current snapshot.
func (l *Lister) List(ctx context.Context, tbl *table.Table) ([]*File, error) {
	storage, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	manifests, err := commit.LiveManifests(storage, tbl)
	if err != nil {
		return nil, err
	}
	return l.ListIn(storage, tbl, manifests)
}

// ListIn is List for only some of the current snapshot's manifests.
func (l *Lister) ListIn(storage io.IO, tbl *table.Table, manifests []iceberg.ManifestFile) ([]*File, error) {
	deletes, err := l.Deletes(storage, tbl, manifests)
	if err != nil {
		return nil, err
	}
	var files []*File
	data := map[string][]File{}
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentData {
			continue
		}
		listed, known := l.data[manifest.FilePath()]
		if !known {
			if listed, err = readDataManifest(storage, manifest); err != nil {
				return nil, err
			}
		}
		data[manifest.FilePath()] = listed
		for _, file := range listed {
			files = append(files, deletes.Apply(file))
		}
	}
	l.data = data
	return files, nil
}

func readDataManifest(storage io.IO, manifest iceberg.ManifestFile) (files []File, err error) {
	known := groups{}
	err = commit.EachLiveFileWithBounds(storage, manifest, func(entry iceberg.ManifestEntry) error {
		file := known.file(manifest, entry)
		file.bounds = packBounds(entry.DataFile())
		files = append(files, file)
		return nil
	})
	return files, err
}

// Deletes indexes the delete files of some manifests, which are those of the table's current snapshot.
func (l *Lister) Deletes(storage io.IO, tbl *table.Table, manifests []iceberg.ManifestFile) (*DeleteIndex, error) {
	var all []DeleteFile
	deletes := map[string][]DeleteFile{}
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentDeletes {
			continue
		}
		listed, known := l.deletes[manifest.FilePath()]
		if !known {
			var err error
			if listed, err = readDeleteManifest(storage, tbl, manifest); err != nil {
				return nil, err
			}
		}
		deletes[manifest.FilePath()] = listed
		all = append(all, listed...)
	}
	l.deletes = deletes
	index := newDeleteIndex(all)
	if snapshot := tbl.CurrentSnapshot(); snapshot != nil {
		index.asOf = snapshot.SequenceNumber
	}
	return index, nil
}

// EachFile visits the files of one data manifest, for a caller that cannot hold all of a table's. They have no Bounds.
func EachFile(storage io.IO, manifest iceberg.ManifestFile, deletes *DeleteIndex, visit func(*File)) error {
	known := groups{}
	return commit.EachLiveFile(storage, manifest, func(entry iceberg.ManifestEntry) {
		visit(deletes.Apply(known.file(manifest, entry)))
	})
}
