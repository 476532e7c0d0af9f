package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/objectstore"
)

// File is a file that is being written. After a failed Write, Close fails too.
type File interface {
	// Close returns nil only once the whole file is durable.
	io.WriteCloser
	// Abort discards the file. After Close it does nothing.
	Abort()
}

// Create begins one of the files of a table that a Catalog has loaded.
func Create(ctx context.Context, tbl *table.Table, name string) (File, error) {
	opened, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	created, err := opened.(iceio.WriteFileIO).Create(name)
	if err != nil {
		return nil, err
	}
	return created.(File), nil
}

// files adapts a store to the library's WriteFileIO and ListableIO. Their methods take no context, so it holds one.
type files struct {
	ctx   context.Context
	store *store
}

func (f files) Open(name string) (iceio.File, error) {
	if object, onS3 := f.store.object(name); onS3 {
		reader, info, err := object.Open(f.ctx)
		if err != nil {
			return nil, err
		}
		return objectFile{reader, fileInfo{info}}, nil
	}
	file, err := iceio.LocalFS{}.Open(name)
	return file, withoutFolder(err)
}

func (f files) Remove(name string) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	if object, onS3 := f.store.object(name); onS3 {
		return object.Remove(f.ctx)
	}
	if err := (iceio.LocalFS{}).Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return withoutFolder(err)
	}
	return nil
}

// WalkDir visits only the files directly in a folder, which is where the loader writes.
func (f files) WalkDir(folder string, visit fs.WalkDirFunc) error {
	if object, onS3 := f.store.object(folder + "/"); onS3 {
		for info, err := range object.List(f.ctx, "/") {
			// A file of unknown age must not pass for an old one.
			if err == nil && !strings.HasSuffix(info.Key, "/") && !info.Modified.IsZero() {
				err = visit(folder+"/"+path.Base(info.Key), fs.FileInfoToDirEntry(fileInfo{info}), nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	entries, err := iceio.LocalFS{}.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() {
			err = visit(folder+"/"+entry.Name(), entry, nil)
		}
	}
	return err
}

func (f files) create(name string) (File, error) {
	if object, onS3 := f.store.object(name); onS3 {
		// Metadata never goes in parts. It is small enough, and its name would not tell AbortUploads that it is the loader's.
		if strings.HasSuffix(name, metadataSuffix) || strings.HasSuffix(name, ".avro") {
			return object.Upload(f.ctx, math.MaxInt), nil
		}
		return object.Upload(f.ctx, objectstore.MinPartSize), nil
	}
	switch opts := f.store.opts; opts.Type {
	case Local:
		return createOnDisk(name, opts.Warehouse)
	case REST:
		return createOnDisk(name, "")
	}
	// Spark leaves such locations on Glue databases. The files would go with the container.
	return nil, mistake(fmt.Sprintf("%s is not on S3", path.Dir(name)), "give the database or table an s3:// location")
}

func (f files) Create(name string) (iceio.FileWriter, error) {
	file, err := f.create(name)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(name, metadataSuffix) {
		file = metadataFile{file}
	}
	return fileWriter{file}, nil
}

func (f files) WriteFile(name string, content []byte) error {
	file, err := f.create(name)
	if err != nil {
		return err
	}
	_, _ = file.Write(content) // Close reports it
	return file.Close()
}

type fileWriter struct{ File }

func (w fileWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.File, r) }

// objectFile is an open object, as the library reads it.
type objectFile struct {
	*io.SectionReader
	info fileInfo
}

func (f objectFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f objectFile) Close() error               { return nil }

type fileInfo struct{ object objectstore.Info }

func (i fileInfo) Name() string       { return path.Base(i.object.Key) }
func (i fileInfo) Size() int64        { return i.object.Size }
func (i fileInfo) ModTime() time.Time { return i.object.Modified }
func (fileInfo) Mode() fs.FileMode    { return 0o444 }
func (fileInfo) IsDir() bool          { return false }
func (fileInfo) Sys() any             { return nil }

// withoutFolder drops the folders from an error, since other engines name them after partition values.
func withoutFolder(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: failure.Op, Path: path.Base(failure.Path), Err: failure.Err}
	}
	return err
}

const metadataSuffix = ".metadata.json"

// metadataFile is a metadata.json that the library writes, which it does with one call to Write.
type metadataFile struct{ File }

func (f metadataFile) Write(document []byte) (int, error) {
	if _, err := f.File.Write(withSnapshotMembers(document)); err != nil {
		return 0, err
	}
	return len(document), nil
}

// withSnapshotMembers adds the two members that the library leaves out for an empty table, and that
// Iceberg 1.0 requires. Anything else, such as a piece of a compressed file, is returned as it is.
func withSnapshotMembers(document []byte) []byte {
	if bytes.Contains(document, []byte(`"current-snapshot-id":`)) {
		return document
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(document, &members) != nil || members["table-uuid"] == nil {
		return document
	}
	members["current-snapshot-id"] = json.RawMessage("-1")
	if members["snapshots"] == nil {
		members["snapshots"] = json.RawMessage("[]")
	}
	completed, _ := json.Marshal(members) // each member was read as JSON
	return completed
}
