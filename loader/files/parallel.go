package files

import (
	"bytes"
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// readers is how many files are read at once. They mostly wait, for S3 or for the decoder.
	readers = 8
	// fetchers is how many labels or small objects are fetched at once. Those take far less memory than a reader.
	fetchers         = 64
	smallObjectBytes = 256 << 10
)

func inParallel(files []*surveyed, atOnce int, do func(*surveyed)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, file := range files {
		group.Go(func() error {
			do(file)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// readEach is inParallel for work that reads every file. A small object is fetched before it takes a reader's place.
func (r *run) readEach(files []*surveyed, read func(*surveyed)) {
	places := make(chan struct{}, readers)
	atOnce := readers
	if slices.ContainsFunc(files, (*surveyed).isSmallObject) {
		atOnce = fetchers
	}
	inParallel(files, atOnce, func(file *surveyed) {
		stored := file.File
		defer func() { file.File = stored }() // or the window would keep every object's bytes
		if file.isSmallObject() {
			file.File = stored.inMemory(r.reading)
		}
		places <- struct{}{}
		defer func() { <-places }()
		read(file)
	})
}

// isSmallObject relies on only objects having an openHead.
func (f File) isSmallObject() bool { return f.openHead != nil && f.Size <= smallObjectBytes }

// inMemory leaves a file that cannot be read as it is, so that its reader meets the failure.
func (f File) inMemory(ctx context.Context) File {
	body, err := f.open(ctx)
	if err != nil {
		return f
	}
	defer body.Close()
	data := make([]byte, f.Size)
	if _, err := io.ReadFull(body, data); err != nil {
		return f
	}
	f.openHead = nil
	f.open = func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	return f
}
