package catalog

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	icesql "github.com/apache/iceberg-go/catalog/sql"
	iceio "github.com/apache/iceberg-go/io"
	_ "modernc.org/sqlite" // the driver

	"s3-loader/internal/retry"
)

// sqliteOptions make writers queue in place of failing, and a commit survive a power cut.
const sqliteOptions = "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=temp_store(MEMORY)&_txlock=immediate"

func (c *Catalog) databasePath() string { return filepath.Join(c.opts.Warehouse, "catalog.db") }

func (c *Catalog) connectLocal(ctx context.Context) (*connection, error) {
	if err := makeFolder(c.opts.Warehouse); err != nil {
		return nil, err
	}
	path := c.databasePath()
	// SQLite's own error would not say why it cannot open the file. An existing file is left to
	// SQLite, since closing it here would drop the locks that this process holds on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	db, err := sql.Open("sqlite", "file:"+path+sqliteOptions)
	if err != nil {
		return nil, err
	}
	// Writers that open a new database at once each switch it to WAL, and SQLite does not let those queue.
	var opened *icesql.Catalog
	err = retry.Backoff{Min: 5 * time.Millisecond, Max: 200 * time.Millisecond, Tries: 10}.Do(ctx, func() (err error) {
		opened, err = icesql.NewCatalog(string(Local), db, icesql.SQLite, iceberg.Properties{"warehouse": c.opts.Warehouse})
		if err != nil && !strings.Contains(err.Error(), "SQLITE_BUSY") {
			return retry.Final(err)
		}
		return err
	}, nil)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &connection{opened, db.Close}, nil
}

// makeFolder is os.MkdirAll with each new entry synced.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// diskFile is a local file that is being written.
type diskFile struct {
	file      *os.File
	warehouse string
	failure   error
	closed    bool
}

func createOnDisk(name, warehouse string) (File, error) {
	created, err := iceio.LocalFS{}.Create(name)
	if err != nil {
		return nil, err
	}
	return &diskFile{file: created.(*os.File), warehouse: warehouse}, nil
}

func (f *diskFile) Write(p []byte) (n int, err error) {
	if f.failure == nil {
		n, f.failure = f.file.Write(p)
	}
	return n, f.failure
}

func (f *diskFile) Close() error {
	if f.closed {
		return f.failure
	}
	f.closed = true
	f.failure = errors.Join(f.failure, f.file.Sync(), f.file.Close())
	// Any folder up to the warehouse may be new, and whoever made it may not have synced it yet.
	for folder := filepath.Dir(f.file.Name()); f.failure == nil; folder = filepath.Dir(folder) {
		f.failure = syncFolder(folder)
		if f.warehouse == "" || !strings.HasPrefix(folder, f.warehouse+"/") {
			break
		}
	}
	return f.failure
}

func (f *diskFile) Abort() {
	if !f.closed {
		f.closed = true
		f.failure = fs.ErrClosed
		// What cannot be removed now is an orphan, and is removed later.
		_ = f.file.Close()
		_ = os.Remove(f.file.Name())
	}
}
