package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

// stage begins the transaction that appends the files.
func (s *Sink) stage(ctx context.Context, tbl *table.Table, w *written, summary ice.Properties) (*table.Transaction, error) {
	add := func(tbl *table.Table) (*table.Transaction, error) {
		files, err := writableFiles(ctx, tbl)
		if err != nil {
			return nil, err
		}
		held := &heldList{WriteFileIO: files}
		tx := s.transaction(withFiles(tbl, held), guard{s.catalog, s, w})
		// Without this, the library may replay a stale commit on top of another writer's.
		if err := tx.AssertRefSnapshotID(table.MainBranch); err != nil {
			return nil, err
		}
		if err := tx.AddDataFiles(ctx, w.files, summary, table.WithoutDuplicateCheck(), table.WithoutAutoNameMapping()); err != nil {
			return nil, err
		}
		return tx, held.store(ctx, tbl, tx)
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

// heldList keeps back the manifest list that the library makes, since its bounds can be wrong.
type heldList struct {
	io.WriteFileIO
	content *bytes.Buffer
}

func (h *heldList) Create(name string) (io.FileWriter, error) {
	if h.content != nil || !strings.HasPrefix(path.Base(name), "snap-") {
		return h.WriteFileIO.Create(name)
	}
	h.content = &bytes.Buffer{}
	return memoryFile{h.content}, nil
}

// store writes the list of the transaction's snapshot.
func (h *heldList) store(ctx context.Context, tbl *table.Table, tx *table.Transaction) error {
	if h.content == nil {
		return errors.New("the library made no manifest list")
	}
	manifests, err := ice.ReadManifestList(h.content)
	if err != nil {
		return err
	}
	staged, err := tx.StagedTable()
	if err != nil {
		return err
	}
	return catalog.WriteManifestList(ctx, tbl, staged.CurrentSnapshot(), manifests)
}

type memoryFile struct{ *bytes.Buffer }

func (memoryFile) Close() error { return nil }

func writableFiles(ctx context.Context, tbl *table.Table) (io.WriteFileIO, error) {
	files, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	writable, ok := files.(io.WriteFileIO)
	if !ok {
		return nil, fmt.Errorf("%T cannot write files", files)
	}
	return writable, nil
}

func withFiles(tbl *table.Table, files io.IO) *table.Table {
	return table.New(tbl.Identifier(), tbl.Metadata(), tbl.MetadataLocation(), func(context.Context) (io.IO, error) { return files, nil }, nil)
}

// withoutSpentManifests is a view of the table in which the current snapshot lists only manifests that have live files.
func withoutSpentManifests(ctx context.Context, tbl *table.Table) (*table.Table, error) {
	files, err := writableFiles(ctx, tbl)
	if err != nil {
		return nil, err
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
	return withFiles(tbl, overlay{files, head.ManifestList, list.Bytes()}), nil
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
