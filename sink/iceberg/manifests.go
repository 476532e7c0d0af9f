package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// stage begins the transaction that appends the files.
func (s *Sink) stage(ctx context.Context, tbl *table.Table, w *written, summary ice.Properties) (*table.Transaction, error) {
	add := func(tbl *table.Table) (*table.Transaction, error) {
		tx := s.transaction(tbl, guard{s.catalog, s, w})
		// Without this, the library may replay a stale commit on top of another writer's.
		if err := tx.AssertRefSnapshotID(table.MainBranch); err != nil {
			return nil, err
		}
		return tx, tx.AddDataFiles(ctx, w.files, summary, table.WithoutDuplicateCheck(), table.WithoutAutoNameMapping())
	}
	tx, err := add(tbl)
	if !errors.Is(err, ice.ErrEmptyManifest) || tbl.CurrentSnapshot() == nil {
		return tx, err
	}
	// The library cannot merge manifests that only record removals. With merging off it would carry them along for ever.
	if tbl, err = withoutSpentManifests(ctx, tbl); err != nil {
		return nil, err
	}
	return add(tbl)
}

// withoutSpentManifests is a view of the table in which the current snapshot lists only manifests that have live files.
func withoutSpentManifests(ctx context.Context, tbl *table.Table) (*table.Table, error) {
	files, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	writable, ok := files.(io.WriteFileIO)
	if !ok {
		return nil, fmt.Errorf("%T cannot write files", files)
	}
	head := tbl.CurrentSnapshot()
	manifests, err := head.Manifests(files)
	if err != nil {
		return nil, err
	}
	manifests = slices.DeleteFunc(manifests, func(m ice.ManifestFile) bool { return !m.HasAddedFiles() && !m.HasExistingFiles() })
	var list bytes.Buffer
	if err := ice.WriteManifestList(2, &list, head.SnapshotID, head.ParentSnapshotID, &head.SequenceNumber, 0, manifests); err != nil {
		return nil, err
	}
	view := overlay{writable, head.ManifestList, list.Bytes()}
	return table.New(tbl.Identifier(), tbl.Metadata(), tbl.MetadataLocation(), func(context.Context) (io.IO, error) { return view, nil }, nil), nil
}

// overlay gives one file other content.
type overlay struct {
	io.WriteFileIO
	name    string
	content []byte
}

func (o overlay) Open(name string) (io.File, error) {
	file, err := o.WriteFileIO.Open(name)
	if err != nil || name != o.name {
		return file, err
	}
	return overlaid{bytes.NewReader(o.content), file}, nil
}

type overlaid struct {
	*bytes.Reader
	original io.File
}

func (o overlaid) Stat() (fs.FileInfo, error) { return o.original.Stat() }
func (o overlaid) Close() error               { return o.original.Close() }
