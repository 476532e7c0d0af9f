package scan

import (
	"bytes"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go/table"
)

const cacheBytes = 8 << 20

// Cache keeps small delete files that may apply to many data files, so that each is fetched once.
// The zero value is ready, and nil keeps nothing. It and its Readers are for one goroutine at a time.
type Cache struct {
	files map[string][]byte
	bytes int64
}

// Open is the package's Open, for a Reader that uses the cache.
func (c *Cache) Open(ctx context.Context, tbl *table.Table, file *File) (*Reader, error) {
	source, err := fetch(ctx, tbl, file)
	if err != nil {
		return nil, err
	}
	r, err := newReader(tbl, file, source)
	if err == nil {
		r.cache = c
	}
	return r, err
}

func (c *Cache) openDeletes(ctx context.Context, tbl *table.Table, d DeleteFile) (*Reader, error) {
	if c == nil || d.Target != "" {
		return Open(ctx, tbl, d.File)
	}
	content, kept := c.files[d.FilePath()]
	if !kept && c.bytes+d.FileSizeBytes() > cacheBytes {
		return Open(ctx, tbl, d.File)
	}
	if !kept {
		source, err := fetch(ctx, tbl, d.File)
		if err != nil {
			return nil, err
		}
		defer source.Close()
		if content, err = io.ReadAll(source); err != nil {
			return nil, err
		}
		if c.files == nil {
			c.files = map[string][]byte{}
		}
		c.files[d.FilePath()] = content
		c.bytes += int64(cap(content))
	}
	return newReader(tbl, d.File, bytes.NewReader(content))
}

type openFile interface {
	parquet.ReaderAtSeeker
	io.ReadCloser
}

func fetch(ctx context.Context, tbl *table.Table, file *File) (openFile, error) {
	storage, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	return storage.Open(file.FilePath())
}
