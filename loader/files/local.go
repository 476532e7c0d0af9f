package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// listedNames is how many names of a folder are read at a time.
const listedNames = 256

// localRoot is a file or a folder.
type localRoot struct{ path, warehouse string }

func newLocalRoot(path string, opts SourceOptions) root {
	if path == "-" {
		return &pipe{name: "standard input", open: func() (io.ReadCloser, error) { return io.NopCloser(opts.Stdin), nil }}
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return &pipe{name: path, open: func() (io.ReadCloser, error) { return os.Open(path) }}
	}
	return localRoot{path, strings.TrimPrefix(opts.Warehouse, "file://")}
}

func (l localRoot) String() string { return l.path }

func (l localRoot) walk(_ context.Context, yield func(File, error) bool) bool {
	const separator = string(filepath.Separator)
	return l.visit(l.path, nil, func(file File, err error) bool {
		below, _ := filepath.Rel(l.path, file.Name) // visit has joined the two
		if below == "." {
			return yield(file, err)
		}
		hide(&file, strings.TrimSuffix(file.Name, below), strings.Split(below, separator), separator)
		if file.skipped {
			err = nil // what is hidden need not be readable
		}
		return yield(file, err)
	})
}

// visit follows links, but not back into one of the folders above.
func (l localRoot) visit(path string, above []fs.FileInfo, yield func(File, error) bool) bool {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return yield(File{Name: path}, withoutPath(err))
	case info.Mode().IsRegular():
		open := func(context.Context) (io.ReadCloser, error) { return openUnchanged(path, info) }
		openAbove := func(_ context.Context, name string) (io.ReadCloser, error) {
			file, err := os.Open(filepath.Join(filepath.Dir(path), "..", name))
			return file, withoutPath(err)
		}
		return yield(File{Name: path, Size: info.Size(), Modified: info.ModTime(), open: open, openAbove: openAbove}, nil)
	case !info.IsDir() || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
		return yield(File{Name: path, skipped: true}, nil)
	}
	if warehouse, err := os.Stat(l.warehouse); err == nil && len(above) > 0 && os.SameFile(warehouse, info) {
		return yield(File{Name: path, skipped: true}, nil)
	}
	folder, err := os.Open(path)
	if err != nil {
		return yield(File{Name: path}, withoutPath(err))
	}
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(listedNames)
		slices.Sort(names)
		for _, name := range names {
			if !l.visit(filepath.Join(path, name), append(above, info), yield) {
				return false
			}
		}
		if err != nil {
			return errors.Is(err, io.EOF) || yield(File{Name: path}, withoutPath(err))
		}
	}
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// unchanged is a file that fails every read once it differs from how it was listed. Its records
// could otherwise be loaded under the hash of others.
type unchanged struct {
	file   *os.File
	listed fs.FileInfo
}

func openUnchanged(path string, listed fs.FileInfo) (io.ReadCloser, error) {
	file, err := os.Open(path)
	return unchanged{file, listed}, withoutPath(err)
}

func (u unchanged) Read(p []byte) (int, error) {
	n, err := u.file.Read(p)
	switch now, err := u.file.Stat(); {
	case err != nil:
		return 0, withoutPath(err)
	case !os.SameFile(now, u.listed) || now.Size() != u.listed.Size() || !now.ModTime().Equal(u.listed.ModTime()):
		return 0, errChanged
	}
	return n, withoutPath(err)
}

func (u unchanged) Close() error { return u.file.Close() }

// pipe is input that can be read only once, and so is copied to a temporary file.
type pipe struct {
	name string
	open func() (io.ReadCloser, error)
	// isReadOnce says that it needs no copy.
	isReadOnce bool
	copy       *os.File
	file       File
}

// openInterruptibly gives a reader that ends with ctx. Nothing can interrupt the read behind it, which ends with the process.
func (p *pipe) openInterruptibly(ctx context.Context) (io.ReadCloser, error) {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		from, err := p.open()
		if err == nil {
			defer from.Close()
			_, err = io.Copy(writer, from)
		}
		writer.CloseWithError(err)
	}()
	return reader, nil
}

func (p *pipe) String() string { return p.name }

func (p *pipe) walk(ctx context.Context, yield func(File, error) bool) bool {
	if p.isReadOnce {
		return yield(File{Name: p.name, Modified: time.Now(), open: p.openInterruptibly}, nil)
	}
	if p.copy == nil {
		if err := p.drain(ctx); err != nil {
			return yield(File{Name: p.name}, fmt.Errorf("copy it to a temporary file, in the folder that TMPDIR names: %w", err))
		}
	}
	return yield(p.file, nil)
}

func (p *pipe) drain(ctx context.Context) (err error) {
	if p.copy, err = os.CreateTemp("", "s3-loader-"); err != nil {
		return err
	}
	// With no name, it goes however the process ends.
	if err := os.Remove(p.copy.Name()); err != nil {
		return err
	}
	from, _ := p.openInterruptibly(ctx) // its errors come from reading
	defer from.Close()
	size, err := io.Copy(p.copy, from)
	open := func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(p.copy, 0, size)), nil
	}
	p.file = File{Name: p.name, Size: size, Modified: time.Now(), open: open}
	return err
}
